"""Figures of coefficients, loadings and VIP, along a spectrum and for unordered columns."""

import numpy as np
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from plot_support import X, find_artist, get_band_vertices, get_legend_text, y

import kpls


def test_forest_highlights_selected_variables_and_not_intervals_that_exclude_zero():
    result = kpls.PLS(1).fit(X, y).result_
    ax = result.plot.coefficients(per_sd=True)
    table = result.conf_int()
    interval_ends = np.array(find_artist(ax, "95%").get_segments())[:, :, 0]
    assert_allclose(interval_ends, np.c_[table.lower, table.upper] * X.std().values[:, None])
    selected = np.flatnonzero(result.select_variables().selected)
    assert_allclose(find_artist(ax, "selected").get_ydata(), selected)
    assert len(selected) < (result.conf_int(target="estimate").p_value < 0.05).sum()


def test_band_is_sorted_by_wavelength_and_shades_selected_groups(rng):
    spectra = kpls.datasets.load("gasoline")[0].iloc[:, 49::-1].copy()
    spectra[:] = rng.normal(size=spectra.shape)
    result = kpls.OLS().fit(spectra, 50 * spectra[924] + rng.normal(size=60)).result_
    ax = result.plot.coefficients(level=0.999, groups=5, ordered=True)
    (span,) = find_artist(ax, "selected").get_paths()
    assert (span.vertices[:, 0].min(), span.vertices[:, 0].max()) == (919, 939)
    assert_allclose(ax.lines[-1].get_ydata(), result.coef.sortby("feature"))
    assert ax.get_xlabel() == "wavelength"


def test_spectrum_has_a_band_under_robust_noise():
    result = kpls.PLS(3, noise="robust").fit(*kpls.datasets.load("gasoline")).result_
    ax = result.plot.coefficients(adjust="none")
    assert get_legend_text(ax).startswith("95% pointwise, true value")


def test_envelope_of_a_long_band_keeps_its_extremes(rng):
    wide = rng.normal(size=(12, 2500))
    result = kpls.PLS(1, noise=1.0).fit(wide, wide[:, 0]).result_
    ax = result.plot.coefficients(adjust="none", select=False, ordered=True)
    table = result.conf_int(adjust="none")
    vertices = get_band_vertices(ax, "95% pointwise")
    assert_allclose(vertices.min(0), [0, table.lower.min()])
    assert_allclose(vertices.max(0), [2499, table.upper.max()])


def test_axis_follows_coefficients_when_the_band_is_much_wider():
    result = kpls.PLS(4).fit(*kpls.datasets.load("gasoline")).result_
    ax = result.plot.coefficients(select=False, ax=Figure().subplots())
    assert np.ptp(result.coef.values) > 0.8 * np.ptp(ax.get_ylim())
    assert "off the scale" in get_legend_text(ax)


def test_unordered_variables_are_not_joined_by_lines(rng):
    wide = rng.normal(size=(150, 60))
    result = kpls.PLS(3).fit(wide, 5 * wide[:, 47] + rng.normal(size=150)).result_
    for plot in (result.plot.coefficients, result.plot.vip, result.plot.selectivity_ratio):
        ax = plot()
        assert ax.get_yticklabels()[0].get_text() == "47"
        assert "25 of 60" in ax.get_xlabel()
        assert all(line.get_linestyle() in ("None", "--") for line in ax.lines)


def test_profiles_of_a_spectrum_show_the_values_of_the_result():
    result = kpls.PLS(3).fit(*kpls.datasets.load("gasoline")).result_
    loading_line = find_artist(result.plot.loadings(3), "component 3")
    assert_allclose(loading_line.get_ydata(), result.loadings[:, 2])
    assert_allclose(result.plot.vip().lines[-1].get_ydata(), result.vip)
    assert_allclose(result.plot.selectivity_ratio().lines[-1].get_ydata(), result.selectivity_ratio)
