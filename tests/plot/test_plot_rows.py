"""The score plot and the outlier map."""

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from plot_support import X, find_artist, y

import kpls
from kpls.core.path import UnavailableError

SEASON = np.where(X.month > 6, "late", "early")


@pytest.fixture(scope="module")
def pls():
    return kpls.PLS(4).fit(X, y).result_


def test_score_ellipse_is_the_t2_limit(pls):
    result = pls.at(2)
    ellipse = find_artist(result.plot.scores(), "95%").get_xydata()
    t2 = (ellipse**2 / result.scores.values.var(0, ddof=1)).sum(1)
    assert_allclose(t2, result.outliers().t2_limit)


def test_method_without_components_raises_before_creating_a_figure():
    with pytest.raises(UnavailableError, match="component"):
        kpls.Ridge().fit(X, y).result_.plot.scores()
    assert not pyplot.get_fignums()


def test_scores_are_colored_by_label_or_number(pls):
    late_points = find_artist(pls.plot.scores(by=SEASON), "late")
    assert_allclose(late_points.get_xdata(), pls.scores[SEASON == "late", 0])
    assert_allclose(pls.plot.scores(by=y).collections[0].get_array(), y)
    with pytest.raises(ValueError, match="lengths differ"):
        pls.plot.scores(by=SEASON[1:])


def test_classifier_scores_are_colored_by_class():
    one_component = kpls.PLSDA(1, max_components=None).fit(X, SEASON).result_
    with pytest.raises(ValueError, match="two different"):
        one_component.plot.scores()
    result = kpls.PLSDA().fit(X, SEASON).result_.at(1)
    late_points = find_artist(result.plot.scores(cv=True), "late")
    assert_allclose(late_points.get_xdata(), result.held_out_scores[SEASON == "late", 0])


def test_outlier_map_marks_and_labels_flagged_rows(pls):
    ax = pls.plot.outliers(named=2)
    table = pls.outliers()
    is_x_outlier = table.outlier & ~table.y_outlier
    assert_allclose(find_artist(ax, "unusual X").get_ydata(), table.q[is_x_outlier])
    assert len(ax.texts) == 2
    assert all(table.outlier.sel(sample=int(text.get_text())) for text in ax.texts)


def test_largest_response_outlier_is_labelled_first():
    contaminated = y + 30 * (y.index == 7) + 60 * (y.index == 100)
    (annotation,) = kpls.PLS(4).fit(X, contaminated).result_.plot.outliers(named=1).texts
    assert annotation.get_text() == "100"


def test_joint_fit_has_only_the_figures_of_its_shared_components():
    result = kpls.PLS2(max_components=4).fit(X, np.c_[y, y**2]).result_
    assert_allclose(result.plot.scores().lines[0].get_xydata(), result.scores[:, :2])
    assert_allclose(result.plot.vip().lines[-1].get_xdata(), result.vip)
    table = result.outliers()
    is_ordinary = ~table.outlier.any("response")
    assert_allclose(result.plot.outliers().lines[0].get_xdata(), table.t2[0, is_ordinary])
    with pytest.raises(ValueError, match=r"result\[name\].plot.predicted"):
        result.plot.predicted()
