"""Figures of one fit draw its curve, effects, predictions, residuals and Jacobian."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plot_support import MCYCLE, X, find_artist, get_band_vertices, y

import kpls


@pytest.fixture(scope="module")
def pls():
    return kpls.PLS(4).fit(X, y).result_


def assert_general_figures_show(result):
    """Check the figures that every method has against the tables of `result`."""
    assert_allclose(find_artist(result.plot.dof(), "DoF").get_ydata(), result.path.dof)
    assert_allclose(result.plot.predicted().lines[0].get_ydata(), result.fitted)
    assert_allclose(result.plot.residuals().lines[0].get_xdata(), result.fitted)
    image = result.plot.jacobian().images[0].get_array()
    assert_allclose(image.trace(), result.dof)
    rmse = find_artist(result.plot.selection("cv"), "cv").get_ydata()
    assert_allclose(rmse**2, result.select("cv").scores_by_step)


@pytest.mark.parametrize(
    "model",
    [
        kpls.OLS(),
        kpls.KNN(),
        kpls.SmoothingSpline(),
        kpls.LocalPolynomial(),
        kpls.KernelRidge(),
        kpls.KernelPLS(3, solver="iterative"),
    ],
    ids=repr,
)
def test_general_figures_of_every_method(model):
    result = model.fit(*MCYCLE, sample_weight=np.linspace(1, 2, 133)).result_
    assert_general_figures_show(result)
    grid, curve = find_artist(result.plot.smoother(label="curve"), "curve").get_data()
    assert_allclose(curve, model.predict(grid[:, None]))


@pytest.mark.parametrize("response", [y, 0 * y], ids=["ordinary", "constant"])
def test_figures_of_the_intercept_only_model(response):
    result = kpls.PLS().fit(X, response).result_.at(0)
    assert_general_figures_show(result)
    assert not find_artist(result.plot.coefficients(select=False), "this fit").get_xdata().any()
    assert not find_artist(result.plot.filter_factors(), "this fit").get_ydata().any()
    assert not result.plot.outliers().lines[0].get_xdata().any()  # T² without components
    with pytest.raises(ValueError, match="this step has 0"):
        result.plot.scores()


def test_smoother_shows_pointwise_and_simultaneous_bands(pls):
    result = kpls.SmoothingSpline(dof=12).fit(*MCYCLE).result_
    ax = result.plot.smoother()
    grid = np.linspace(2.4, 57.6, 200)
    for label, adjust in (("95% pointwise", "none"), ("simultaneous", "max-t")):
        band_top = get_band_vertices(ax, label)[:, 1].max()
        assert_allclose(band_top, result.predict(grid, adjust=adjust).upper.max())
    with pytest.raises(ValueError, match="one input"):
        pls.plot.smoother()


def test_smoother_given_as_a_matrix_is_drawn_at_its_training_rows():
    spline = kpls.SmoothingSpline(dof=12).fit(*MCYCLE).result_
    result = kpls.LinearSmoother(spline.jacobian().to_dense()).fit(*MCYCLE).result_
    curve = find_artist(result.plot.smoother(label="curve"), "curve")
    assert_allclose(curve.get_ydata(), spline.fitted)  # mcycle is sorted by time


def test_effect_of_a_dummy_variable_is_two_intervals(rng):
    inputs = np.column_stack([rng.normal(size=60), np.arange(60) % 2])
    result = kpls.KernelRidge().fit(inputs, inputs.sum(1) + rng.normal(size=60)).result_
    ax = result.plot.effects(1)
    table = result.effects(1)
    assert ax.get_xticks().tolist() == [0, 1]
    interval_ends = np.array(ax.collections[0].get_segments())[:, :, 1]
    assert_allclose(interval_ends, np.c_[table.lower, table.upper])


def test_predicted_and_residuals_show_the_values_of_the_result(pls):
    assert_allclose(pls.plot.predicted().lines[0].get_xydata(), np.c_[y, pls.fitted])
    assert_allclose(pls.plot.predicted(X[:9], y[:9]).lines[0].get_ydata(), pls.fitted[:9])
    observed, held_out = pls.plot.predicted(cv=True).lines[0].get_data()
    assert_allclose(np.mean((observed - held_out) ** 2), pls.cv.error[4])
    assert_allclose(pls.plot.residuals().lines[0].get_ydata(), pls.residuals)


@pytest.mark.parametrize(
    ("name", "options"),
    [("rmsec", {}), ("rmsecv", {"cv": True}), ("rmsep", {"X": X[:50], "y": y[:50]})],
)
def test_predicted_is_annotated_with_its_metrics(pls, name, options):
    expected = float(pls.metrics(X[:50], y[:50])[name])
    (annotation,) = pls.plot.predicted(**options).texts
    assert annotation.get_text().startswith(f"{name.upper()} {expected:.3g} ± ")


def test_jacobian_image_is_exact_and_limited_in_size(pls, rng):
    assert_allclose(pls.plot.jacobian().images[0].get_array(), pls.jacobian().to_dense())
    tall = rng.normal(size=(40_000, 3))
    result = kpls.OLS().fit(tall[:, 1:], tall[:, 0]).result_
    image = result.plot.jacobian().images[0].get_array()
    assert image.shape == (250, 250)
    assert_allclose(image.diagonal()[[0, -1]], result.leverage[[0, -1]])
