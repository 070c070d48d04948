"""Axes, colors, fonts and labels: figures can be shared, and global state is never changed."""

import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from plot_support import MCYCLE, X, find_artist, get_legend_text, render_figure, y

import kpls
from kpls.plot.text import truncate_label

LINE_FIGURES = [
    "dof",
    "selection",
    "filter_factors",
    "coefficients",
    "predicted",
    "residuals",
    "scores",
    "outliers",
    "loadings",
    "vip",
    "selectivity_ratio",
    "regions",
]


@pytest.fixture(scope="module")
def pls():
    return kpls.PLS(4).fit(X, y).result_


def test_importing_kpls_does_not_import_matplotlib():
    code = "import sys, kpls; kpls.plot.comparison; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", [*LINE_FIGURES, "jacobian"])
def test_given_axes_get_the_same_data_as_new_axes_and_no_global_state_changes(pls, name):
    plot = getattr(pls.plot, name)
    rc_before = dict(matplotlib.rcParams)
    ax = Figure().subplots()
    assert plot(ax=ax) is ax
    render_figure(ax)
    assert not pyplot.get_fignums()
    assert dict(matplotlib.rcParams) == rc_before

    new_ax = plot()
    assert ax.lines or ax.images
    for line, expected in zip(ax.lines, new_ax.lines, strict=True):
        assert_array_equal(line.get_xydata(), expected.get_xydata())
    for image, expected in zip(ax.images, new_ax.images, strict=True):
        assert_array_equal(image.get_array(), expected.get_array())


@pytest.mark.parametrize("name", LINE_FIGURES)
def test_two_fits_share_axes(name, pls):
    ax = getattr(pls.plot, name)(color="red", label="first $x$", lw=3, zorder=7)
    assert getattr(pls.at(2).plot, name)(ax=ax, label="second") is ax

    first_lines = [line for line in ax.lines if line.get_zorder() == 7]
    assert {(line.get_color(), line.get_linewidth()) for line in first_lines} == {("red", 3)}
    second_lines = [line for line in ax.lines if line.get_label().startswith("second")]
    assert second_lines
    assert all(line.get_color() != "red" for line in second_lines)

    texts = ax.get_legend().get_texts()
    entries = [text.get_text() for text in texts]
    assert len(set(entries)) == len(entries)
    assert "first $x$" in " ".join(entries)
    assert not any(text.get_parse_math() for text in texts)


def test_each_fit_gets_the_next_color_until_the_axes_are_cleared(pls):
    ax = pls.plot.residuals(label="first")
    first_color = find_artist(ax, "first").get_color()
    assert (
        find_artist(pls.plot.residuals(ax=ax, label="second"), "second").get_color() != first_color
    )
    ax.clear()
    assert find_artist(pls.plot.residuals(ax=ax, label="third"), "third").get_color() == first_color


def test_band_takes_the_color_of_its_curve():
    plots = kpls.SmoothingSpline(dof=9).fit(*MCYCLE).result_.plot
    for ax in (plots.smoother(color="red", label="spline"), plots.effects(c="red", label="spline")):
        assert find_artist(ax, "spline").get_color() == "red"
        assert tuple(find_artist(ax, "95%").get_facecolor()[0, :3]) == (1, 0, 0)


def test_labels_of_shared_axes_hold_for_every_fit(pls):
    pcr = kpls.PCR(4).fit(X, y).result_
    assert pcr.plot.scores(ax=pls.plot.scores()).get_xlabel() == "component 1"
    assert pls.plot.predicted(cv=True, ax=pls.plot.predicted()).get_ylabel() == "predicted"
    with pytest.raises(ValueError, match="show components"):
        kpls.Ridge().fit(X, y).result_.plot.selection(ax=pls.plot.selection())


def test_categories_take_colors_from_a_dict_and_may_start_with_an_underscore(pls):
    ax = pls.plot.scores(by=np.where(y > 9, "_high", "low"), color={"low": "red"})
    assert find_artist(ax, "low").get_color() == "red"
    assert "_high" in get_legend_text(ax)


def test_labels_are_not_parsed_as_mathematics():
    invalid_math = r"$\frac{$"
    row_labels = [f"{invalid_math}{index}" for index in range(len(y))]
    inputs = X.set_axis(row_labels).rename(columns={"month": invalid_math})
    response = y.set_axis(row_labels).rename(invalid_math)
    result = kpls.PLS(2).fit(inputs, response).result_
    for name in ("coefficients", "predicted", "residuals", "outliers"):
        render_figure(getattr(result.plot, name)())
    assert result.plot.coefficients().get_yticklabels()[0].get_text() == invalid_math
    render_figure(kpls.OLS().fit(inputs[[invalid_math]], response).result_.plot.smoother())
    render_figure(kpls.plot.comparison(kpls.compare({invalid_math: kpls.OLS()}, X, y, n_repeats=2)))


def test_long_labels_are_truncated_but_stay_distinct():
    assert truncate_label("温度" * 20, 10) == "温度…温度"
    inputs = X.add_prefix("a" * 30).add_suffix("z" * 30)
    ticks = kpls.PLS(2).fit(inputs, y).result_.plot.coefficients().get_yticklabels()
    assert len({tick.get_text() for tick in ticks}) == 12
    assert max(len(tick.get_text()) for tick in ticks) < 30


def test_legend_with_long_labels_fits_the_width_of_its_axes(pls):
    ax = Figure((4, 3)).subplots()
    for label in ("with the covariates", "without them"):
        pls.plot.loadings(ax=ax, label=label)
    assert ax.get_legend().get_window_extent().width < 1.2 * ax.bbox.width


@pytest.mark.parametrize("passes_axes", [False, True])
def test_pdf_has_no_type_3_font(passes_axes, pls, tmp_path):
    pls.plot.dof(ax=pyplot.subplots()[1] if passes_axes else None)
    pyplot.savefig(tmp_path / "dof.pdf")
    content = (tmp_path / "dof.pdf").read_bytes()
    assert b"/Type3" not in content
    assert b"/FontFile2" in content
    assert pyplot.rcParams["pdf.fonttype"] == 3


@pytest.mark.parametrize("fonttype", [3, 42])
def test_multipage_pdf_encodes_text_for_the_font_type_of_the_file(pls, fonttype, tmp_path):
    ax = pls.plot.vip(ax=Figure().subplots())
    ax.set_title("llll")
    settings = {"pdf.fonttype": fonttype, "pdf.compression": 0}
    with matplotlib.rc_context(settings), PdfPages(tmp_path / "pages.pdf") as pages:
        pages.savefig(ax.figure)
    content = (tmp_path / "pages.pdf").read_bytes()
    assert (b"/Type3" in content) == (fonttype == 3)
    assert (b"\0l\0l" in content) == (fonttype == 42)  # TrueType text has two bytes a character
