"""Figures of comparisons, calibration studies and permutation tests."""

import numpy as np
from numpy.testing import assert_allclose
from plot_support import X, find_artist, y

import kpls


def test_comparison_shows_each_split_and_omits_methods_without_the_measure():
    table = kpls.compare([kpls.PLS(2), kpls.OLS()], X, y, n_repeats=4)
    assert_allclose(kpls.plot.comparison(table).lines[1].get_xdata(), table.test_error[1])
    ticks = kpls.plot.comparison(table, "parameter").get_yticklabels()
    assert "mean" not in [tick.get_text() for tick in ticks]


def test_calibration_shows_the_rates():
    rates = kpls.calibrate(kpls.PLS(2), X, coef={"humidity": 0.1}, sigma=2.0, n_runs=4)
    ax = kpls.plot.calibration(rates)
    assert_allclose(find_artist(ax, "coverage").get_xdata(), rates.coverage)
    assert_allclose(find_artist(ax, "power").get_xdata(), rates.power)


def test_permutation_histogram_counts_every_permutation():
    result = kpls.PLS2(max_components=4).fit(X, np.c_[y, y**2]).result_
    ax = result.plot.permutation_test(19)
    observed_line = find_artist(ax, "real y: p = 0.05")
    assert observed_line.get_xdata()[0] == result.permutation_test(1).statistic
    assert sum(bar.get_height() for bar in ax.patches) == 19
