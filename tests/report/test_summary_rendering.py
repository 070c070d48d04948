"""The text, HTML and LaTeX forms of a summary."""

import numpy as np
import pandas as pd
from support import assert_close, make_regression_data

import kpls


def test_labels_are_escaped_in_html_and_latex_but_not_in_text():
    X, y = make_regression_data(p=2)
    summary = kpls.OLS().fit(pd.DataFrame(X, columns=["<b>&", "$a_1$ 5%"]), y).result_.summary()
    assert "&lt;b&gt;&amp;" in summary._repr_html_()
    assert r"\$a\_1\$ 5\%" in summary.to_latex()
    assert "<b>&" in str(summary)
    assert "cover the true value" in " ".join(str(summary).split())


def test_summary_of_spectra_shows_metrics_and_regions():
    summary = kpls.PLS().fit(*kpls.datasets.load("gasoline")).result_.summary()
    lines = str(summary).splitlines()
    assert lines[1].startswith("RMSECV")
    assert "±" in lines[1]
    assert len(lines) < 25
    assert "n_columns" in str(summary)
    assert len(summary.to_frame()) == 401


def test_latex_rounds_to_the_standard_error_and_aligns_decimals():
    table = pd.DataFrame(
        {
            "estimate": [12.3456, -0.0123456, 45678.9, 1.23456e-9],
            "se": [0.234, 0.00456, 1234.0, 2.3e-11],
            "lower": [11.891, np.nan, -0.1, 1e-9],
            "p_value": [1e-9, 0.0456, 1.0, np.nan],
        },
        index=["a_1", "βΛ", "c", "d"],
    )
    latex = kpls.Summary("", {}, table, table, (), "They cover 95%.", "Variable").to_latex()
    cells = [line.removesuffix(r" \\").split(" & ") for line in latex.splitlines()]
    assert cells[2][0] == "Variable"
    assert "{Lower}" in cells[2][3]
    assert cells[4][:2] == [r"a\_1", r"$12.35\phantom{00}$"]
    assert cells[4][4] == "$< 0.001$"
    assert cells[5] == [r"$\beta$$\Lambda$", "$-0.0123$", "$0.0046$", "--", "$0.046$"]
    assert cells[6][1:4] == [
        r"$45700\phantom{.0000}$",
        r"$1200\phantom{.0000}$",
        r"$0\phantom{.00}$",
    ]
    assert cells[7][1] == r"$1.235 \times 10^{-9}$"
    assert r"They cover 95\%." in cells[-2][0]


def test_latex_caption_describes_the_inference(ozone):
    latex = kpls.PLS(2).fit(*ozone).result_.summary().to_latex()
    assert "simultaneous (max-t) intervals cover the true value" in latex
    assert "Corrected" not in latex
    spectral_summary = kpls.PLS(2).fit(*kpls.datasets.load("gasoline")).result_.summary()
    assert "search" in spectral_summary.to_latex(rows=[900])


def test_kernel_summary_shows_the_error_that_selected_its_step(mcycle):
    result = kpls.KernelRidge().fit(*mcycle).result_
    summary = result.summary()
    assert_close(summary.to_frame().rmsecv ** 2, result.scores_by_step)
    latex = summary.to_latex()
    assert "RMSECV" in latex
    assert "AIC" not in latex
    assert len(latex.splitlines()) < 35
    assert len(summary.to_latex([0, 1], ["aic"]).splitlines()) == 9


def test_caption_attributes_each_note_to_its_response(ozone):
    X, y = ozone
    Y = pd.DataFrame({"high": y > 10, "ozone": y})
    caption = kpls.PLS(2).fit(X, Y).result_.summary().caption
    binary_note, continuous_note = caption.split("ozone: ")
    assert binary_note.startswith("high: ")
    assert "log odds" in binary_note
    assert "log odds" not in continuous_note
