"""The cubic smoothing spline against R and SciPy, and its invariances."""

import numpy as np
import pytest
from scipy.interpolate import make_smoothing_spline
from support import assert_close, assert_close_in_norm, load_reference

import kpls
from kpls.bases.spline import SplineBasis
from kpls.filters.ridge import RidgeFamily
from kpls.solvers.dispatch import SpectralDesign

IS_SCALED = True  # the default of `SmoothingSpline`'s parameter `scale`


def test_spline_and_its_derivatives_match_r(mcycle):
    reference = load_reference("peers")
    result = kpls.SmoothingSpline(dof=reference["spline_dof"]).fit(*mcycle).result_
    expected = np.array(reference["spline"])
    # R writes 1/3 as 0.333 in its penalty, so its curve is accurate to about four digits in norm.
    for order, rtol in enumerate([1e-4, 1e-3, 1e-3]):
        estimates = result.predict(reference["grid"], derivative=order).estimate
        assert_close_in_norm(estimates, expected[:, order], rtol)


@pytest.mark.parametrize("alpha", [1e-3, 1.0, 1e3])
def test_spline_and_its_derivatives_match_scipy(alpha, rng):
    x = np.arange(120) / 10 + rng.uniform(0, 0.08, 120)
    weights = rng.uniform(0.5, 2, 120)
    y = np.sin(x) + rng.normal(size=120)
    grid = np.linspace(x[0], x[-1], 77)
    scipy_spline = make_smoothing_spline(x, y, weights, alpha)
    result = kpls.SmoothingSpline(alpha, scale=False).fit(x, y, weights).result_
    for order in range(3):
        estimates = result.predict(grid, derivative=order).estimate
        assert_close(estimates, scipy_spline(grid, order), rtol=1e-7)


def test_spline_is_linear_beyond_the_data(mcycle):
    result = kpls.SmoothingSpline(noise="dof").fit(*mcycle).result_
    second_difference = np.diff(result.values([60, 70, 80]), n=2)
    assert abs(second_difference) < 1e-9


def test_standard_error_of_the_slope_matches_finite_differences(mcycle):
    result = kpls.SmoothingSpline(noise="dof").fit(*mcycle).result_
    h = 1e-4
    J = result.jacobian([20 - h, 20 + h]).to_dense()
    slope_jacobian = (J[1] - J[0]) / (2 * h)
    expected_se = result.sigma * np.linalg.norm(slope_jacobian)
    assert_close(result.predict([20], derivative=1).se, expected_se, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"dof": 9}, {"alpha": 1e-4}])
def test_spline_is_invariant_to_the_units_of_x(mcycle, options):
    X, y = mcycle
    original = kpls.SmoothingSpline(**options).fit(X, y).result_
    transformed = kpls.SmoothingSpline(**options).fit(1e9 - 1e5 * X, y).result_
    assert_close(original.fitted, transformed.fitted)


@pytest.mark.parametrize(
    ("distribution", "frequency"), [("uniform", 6), ("uniform", 150), ("lognormal", 1)]
)
def test_thinned_knots_approximate_a_knot_at_every_x(distribution, frequency, rng):
    x = getattr(rng, distribution)(size=1100)
    y = np.sin(frequency * x) + 0.2 * rng.normal(size=len(x))
    result = kpls.SmoothingSpline().fit(x, y).result_
    full_basis = SplineBasis(kpls.Data(x[:, None]), IS_SCALED, x)
    family = RidgeFamily(np.array([result.parameter]))
    full_path = SpectralDesign(full_basis.data, family, full_basis).fit(y)
    assert (abs(result.fitted - full_path.fitted(0)) < 0.1 * result.predict().se).all()


def test_each_x_is_located_in_its_polynomial_piece(rng):
    features = SplineBasis(kpls.Data(rng.lognormal(size=(300, 1))), IS_SCALED).features
    x = np.r_[rng.lognormal(size=70_000) - 0.5, features.starts, 1e30, -1e30]
    piece_indices, _ = features.locate_pieces(x[:, None])
    expected = np.searchsorted(features.starts[1:], x, side="right")
    np.testing.assert_array_equal(piece_indices, expected)
