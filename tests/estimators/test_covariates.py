"""Covariates are fitted without shrinkage, counted in the DoF and never tested."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import KFold
from support import METHODS, assert_close, assert_close_relative, make_regression_data

import kpls

ADJUSTED_MODELS = {
    name: clone(model).set_params(covariates=[1, 4])
    for name, model in METHODS.items()
    if "covariates" in model.get_params()
}
parametrize_models = pytest.mark.parametrize("model", ADJUSTED_MODELS.values(), ids=ADJUSTED_MODELS)


def residualize(values, covariates):
    """Return the least-squares residuals of `values` on an intercept and `covariates`."""
    design = sm.add_constant(covariates)
    return values - design @ np.linalg.lstsq(design, values)[0]


@parametrize_models
def test_jacobians_match_finite_differences(model, rng):
    X, y = make_regression_data(40, 6)
    weights = rng.uniform(0.5, 2, 40)
    assert kpls.check_jacobian(model, X, y, X[:3] + 1, sample_weight=weights) < 1e-5


@parametrize_models
def test_covariates_are_not_shrunk(model, rng):
    X, y = make_regression_data(40, 6)
    X_new = rng.normal(size=(5, 6))
    slopes = np.array([0, 30, 0, 0, -20, 0])
    result = clone(model).fit(X, y).result_
    shifted_result = clone(model).fit(X, y + X @ slopes).result_
    for interval in ("mean", "observation"):
        expected = result.predict(X_new, interval)
        shifted = shifted_result.predict(X_new, interval)
        assert_close(shifted.estimate - X_new @ slopes, expected.estimate, 1e-6)
        assert_close(shifted.upper - X_new @ slopes, expected.upper, 1e-4)
    assert_close(shifted_result.dof, result.dof, 1e-6)
    assert_close(shifted_result.cv.error, result.cv.error, 1e-6)
    assert_close(result.values(X), result.fitted)


def test_pls_equals_pls_on_the_residuals_from_the_covariates():
    X, y = make_regression_data(50, 8)
    result = kpls.PLS(2, covariates=[0, 1], scale=False).fit(X, y).result_
    X_residuals = residualize(X[:, 2:], X[:, :2])
    y_residuals = residualize(y, X[:, :2])
    expected_coef = PLSRegression(2, scale=False).fit(X_residuals, y_residuals).coef_.ravel()
    residual_result = kpls.PLS(2, scale=False).fit(X_residuals, y_residuals).result_
    assert_close(result.coef[2:], expected_coef)
    assert_close(result.dof, 2 + residual_result.dof)
    assert_close(result.intercept + X @ result.coef.values, result.fitted)
    assert result.at(0).dof == 3
    assert not result.vip[:2].any()


@pytest.mark.parametrize("shape", [(40, 5), (12, 400)])
def test_ridge_solves_its_normal_equations(shape):
    X, y = make_regression_data(*shape)
    result = kpls.Ridge(700.0, covariates=[2], noise="dof").fit(X + 9, y).result_
    design = sm.add_constant(X + 9)
    penalties = np.r_[0, 700 * X.var(axis=0, ddof=1)]
    penalties[3] = 0
    coef_jacobian = np.linalg.solve(design.T @ design + np.diag(penalties), design.T)
    table = result.conf_int(intercept=True, target="estimate", adjust="none")
    assert_close(table.estimate, coef_jacobian @ y, 1e-7)
    assert_close(result.dof, np.trace(design @ coef_jacobian))
    assert_close_relative(table.se, result.sigma * np.linalg.norm(coef_jacobian, axis=1), 1e-6)


@pytest.mark.parametrize("solver_options", [{}, {"tol": 0}], ids=["exact", "nystrom"])
def test_kernel_ridge_equals_the_partially_linear_model(solver_options, rng):
    X, y = make_regression_data(40, 3)
    X_new = rng.normal(size=(6, 3))
    alpha = 0.3
    model = kpls.KernelRidge(alpha, gamma=0.5, scale=False, covariates=[2], **solver_options)
    result = model.fit(X, y).result_

    K = np.exp(-0.5 * cdist(X[:, :2], X[:, :2], "sqeuclidean"))
    K_new = np.exp(-0.5 * cdist(X_new[:, :2], X[:, :2], "sqeuclidean"))
    C = sm.add_constant(X[:, 2])
    C_new = sm.add_constant(X_new[:, 2])
    kriging_system = np.block([[K + alpha * np.eye(40), C], [C.T, np.zeros((2, 2))]])
    right_hand_sides = np.hstack([K_new, C_new])
    kriging_weights = np.linalg.solve(kriging_system, right_hand_sides.T)
    assert_close(result.values(X_new), y @ kriging_weights[:40], 1e-6)

    # The variance of universal kriging checks the prior after the covariates are projected out.
    basis = result.fit.path.get_prior_basis()
    functionals = basis.build_value_functionals(X_new)
    g = 1 / (basis.spectrum.values + alpha)
    posterior_variances = (
        functionals.compute_prior_variances()
        - functionals(np.eye(len(g))) ** 2 @ g
        + alpha * (functionals.unpenalized**2).sum(axis=1) / 40
    )
    assert_close(posterior_variances, 1 - np.vecdot(right_hand_sides, kriging_weights.T), 1e-6)


def test_cross_validation_and_bootstrap_refit_the_covariates():
    X, y = make_regression_data(40, 6)
    result = kpls.PLS(2, covariates=[0], cv=KFold(4)).fit(X, y).result_
    for train, test in KFold(4).split(X):
        refitted = kpls.PLS(2, covariates=[0]).fit(X[train], y[train])
        assert_close(result.cv.prediction[test, 2], refitted.predict(X[test]))
    bootstrap = result.bootstrap(n_resamples=400)
    assert_close_relative(bootstrap.se, result.conf_int().se, 0.3)
    assert bootstrap.p_value[0].isnull()


def test_covariates_have_intervals_but_no_tests(ozone):
    X, y = ozone
    covariates = ["month", "humidity"]
    result = kpls.PLS(covariates=covariates, noise="dof").fit(X, y).result_
    table = result.conf_int(adjust="none")
    assert_close(table.upper, sm.OLS(y, sm.add_constant(X)).fit().conf_int()[1][1:])
    assert table.feature[table.p_value.isnull()].values.tolist() == covariates
    tested_count = 10
    adjusted_p_values = result.conf_int(adjust="bonferroni").p_value
    assert_close_relative(adjusted_p_values.min(), tested_count * table.p_value.min())
    for is_selected in (result.select_variables().selected, result.regions().member.any("region")):
        assert is_selected.any()
        assert not is_selected.sel(feature=covariates).any()
    assert result.select_variables(groups=2).group[0] == "day_of_month–temp_sandburg"


def test_columns_correlated_with_a_confounder_are_not_selected(rng):
    X = rng.normal(size=(80, 200))
    age = rng.normal(size=80)
    X[:, :20] += 2 * age[:, None]
    y = 3 * age + X[:, 100] + 0.5 * rng.normal(size=80)
    result = kpls.PLS(2, covariates=[200]).fit(np.column_stack([X, age]), y).result_
    assert result.regions()["first"].values.tolist() == [100]
    for assume in ("sparse", "dense"):
        interval = result.conf_int(assume=assume, adjust="sidak").sel(feature=200)
        assert interval.lower < 3 < interval.upper < 8


def test_collinear_dummies_and_folds_without_a_level_are_fitted():
    X, y = make_regression_data(60, 4)
    batches = np.arange(60) // 10
    y = y + batches
    dummies = pd.get_dummies(batches, prefix="batch")
    frame = pd.DataFrame(X).add_prefix("x").join(dummies)
    result = kpls.PLS(2, covariates=dummies.columns).fit(frame, y, groups=batches).result_
    full_rank_model = kpls.PLS(2, covariates=dummies.columns[1:])
    expected = full_rank_model.fit(frame.drop(columns="batch_0"), y).result_
    assert_close(result.fitted, expected.fitted)
    assert_close(result.dof, expected.dof)
    assert np.isfinite(result.cv.error).all()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (kpls.PLS(covariates=["age"]), "unknown columns"),
        (kpls.PLS(covariates=range(8)), "Every column of X is in covariates"),
        (kpls.Ridge(covariates=range(7)), "covariates use 8 degrees of freedom of 8 rows"),
        (kpls.KernelRidge(kernel="precomputed", covariates=[0]), "no columns for covariates"),
    ],
)
def test_invalid_covariates_are_rejected(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*make_regression_data(8, 8))


def test_group_of_only_covariates_has_no_estimate(ozone):
    result = kpls.PLS(2, covariates="month").fit(*ozone).result_
    table = result.select_variables(groups={"covariate": ["month"], "tested": ["humidity"]})
    assert table.estimate.isnull().values.tolist() == [True, False]


@parametrize_models
def test_baseline_is_least_squares_on_the_covariates(model, rng):
    X, y = make_regression_data(40, 6)
    weights = rng.uniform(0.5, 2, 40)
    cv = KFold(4)
    result = clone(model).set_params(cv=cv).fit(X, y, sample_weight=weights).result_
    expected = kpls.OLS(cv=cv).fit(X[:, [1, 4]], y, sample_weight=weights).result_.metrics()
    assert_close(result.metrics().baseline_rmsecv, expected.rmsecv)
    assert_close(result.metrics().baseline_q2_se, expected.q2_se)
    assert "baseline_q2" not in expected


def test_leave_one_out_baseline_allows_a_dummy_for_one_row(rng, tmp_path):
    X, y = make_regression_data(40, 6)
    X[:, 4] = np.arange(40) == 7
    Y = np.column_stack([y, rng.normal(size=40)])
    weights = rng.uniform(0.5, 2, 40)
    model = kpls.PLS2(covariates=[1, 4], select="loo")
    result = model.fit(X, Y, sample_weight=weights).result_
    expected = kpls.OLS(cv=KFold(40)).fit(X[:, [1, 4]], Y, sample_weight=weights).result_
    assert_close(result.metrics().baseline_rmsecv, expected.metrics().rmsecv)
    assert "baseline RMSECV" in result.summary().facts
    result.save(tmp_path / "model.nc")
    assert kpls.load(tmp_path / "model.nc").metrics().equals(result.metrics())


def test_spline_has_no_baseline():
    X, y = make_regression_data(40, 6)
    assert "baseline_q2" not in kpls.SmoothingSpline().fit(X[:, 0], y).result_.metrics()
