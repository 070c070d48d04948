"""Figures of the path draw the result's degrees of freedom, scores and filter factors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plot_support import MCYCLE, X, find_artist, get_band_vertices, get_legend_text, y

import kpls


@pytest.fixture(scope="module")
def pls():
    return kpls.PLS(4).fit(X, y).result_


def test_dof_shows_naive_line_and_lower_bound(pls):
    ax = pls.plot.dof()
    assert_allclose(find_artist(ax, "DoF").get_ydata(), pls.path.dof)
    assert_allclose(find_artist(ax, "naive").get_ydata(), [1, 2, 3, 4, 5])
    bound = kpls.dof_lower_bound(X).bound
    assert_allclose(find_artist(ax, "lower bound").get_xydata(), [[1, bound]])


@pytest.mark.parametrize(
    "model", [kpls.PCR(3), kpls.PLS(3, scale=False), kpls.SparsePLS(2, sparsity=0.5)], ids=repr
)
def test_dof_omits_lower_bound_where_it_does_not_hold(model):
    assert "bound" not in get_legend_text(model.fit(X, y).result_.plot.dof())


def test_selection_shows_rmsecv_with_its_standard_error(pls):
    ax = pls.plot.selection()
    rmse = np.sqrt(pls.cv.error)
    assert_allclose(find_artist(ax, "cv").get_ydata(), rmse)
    band_top = get_band_vertices(ax, "± 1")[:, 1].max()
    assert_allclose(band_top, (rmse + pls.cv.error_se / (2 * rmse))[0])


def test_selection_shows_information_criterion(pls):
    bic = pls.select("bic")
    curve = find_artist(pls.plot.selection(["cv", "bic"]), "bic")
    assert_allclose(curve.get_ydata(), bic.scores_by_step)
    assert find_artist(bic.plot.selection(), "chosen").get_xdata() == bic.step
    with pytest.raises(ValueError, match="not on one scale"):
        pls.plot.selection(["bic", "gmdl"])


def test_surface_shows_a_curve_for_each_grid_value():
    result = kpls.KernelPLS(gamma=[0.5, 3], max_components=6).fit(*MCYCLE).result_
    curve = find_artist(result.plot.dof(surface=True), "gamma 3")
    assert_allclose(curve.get_ydata(), result.surface.dof.sel(gamma=3))
    circle = find_artist(result.plot.selection(surface=True), "this fit")
    assert_allclose(circle.get_ydata(), result.surface.score.min())
    sparse = kpls.SparsePLS(max_components=3).fit(X, y).result_
    assert "sparsity 0.5" in get_legend_text(sparse.plot.selection(surface=True))


def test_filter_factors_are_drawn_against_eigenvalues(pls):
    points = find_artist(pls.plot.filter_factors(), "this fit").get_xydata()
    assert_allclose(points, np.c_[pls.filter_factors.eigenvalue, pls.filter_factors])


def test_joint_fit_shows_pooled_error_and_each_response_its_own():
    result = kpls.PLS2(max_components=4).fit(X, np.c_[y, y**2]).result_
    pooled_rmse = find_artist(result.plot.selection(), "cv").get_ydata()
    assert_allclose(pooled_rmse**2, result.scores_by_step)
    response_rmse = find_artist(result[1].plot.selection(), "cv").get_ydata()
    assert_allclose(response_rmse**2, result[1].cv.error)
