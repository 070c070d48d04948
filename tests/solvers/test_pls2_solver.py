"""PLS2: its fit, its Jacobian with respect to all responses, and the selection of its step."""

import numpy as np
import pandas as pd
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.model_selection import KFold, cross_val_predict
from support import assert_close, assert_close_relative, load_reference, make_regression_data

import kpls

TECATOR_X, TECATOR_Y = kpls.datasets.load("tecator", ["water", "fat", "protein"])
FAT = TECATOR_Y.fat
RESPONSE_SCALES = [1, 30, 0.2]


def make_multiresponse_data(n=30, p=6, seed=0):
    """Return X and three responses with correlated noise and very different scales."""
    rng = np.random.default_rng(seed + 1)
    X, _ = make_regression_data(n, p, seed)
    noise = rng.normal(size=(n, 3)) @ [[1, 0.6, 0], [0, 1, -0.5], [0, 0, 1]]
    signal = X[:, :4] @ rng.normal(size=(4, 3))
    return X, (signal + noise) * RESPONSE_SCALES


def differentiate_numerically(function, Y, relative_step=1e-6):
    """Return ∂vec(function(Y))/∂vec(Y) by central differences, where vec stacks the columns."""
    unit_matrices = np.eye(Y.size).reshape(Y.size, *Y.shape[::-1]).mT
    perturbations = relative_step * unit_matrices * Y.std(0)
    derivatives = [
        (function(Y + perturbation) - function(Y - perturbation)) / (2 * perturbation.max())
        for perturbation in perturbations
    ]
    return np.column_stack([np.ravel(derivative, order="F") for derivative in derivatives])


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("dataset_name", ["tecator", "cookie"])
def test_components_match_scikit_learn(dataset_name, scale):
    X, Y = kpls.datasets.load(dataset_name, kpls.datasets._RESPONSES[dataset_name])
    X_test, X_train = np.split(X.to_numpy(), [5])
    Y_train = Y.to_numpy()[5:]
    reference = PLSRegression(10, scale=scale, tol=1e-28, max_iter=10_000).fit(X_train, Y_train)
    model = kpls.PLS2(10, scale=scale).fit(X_train, Y_train)
    assert_close(model.predict(X_test), reference.predict(X_test))

    result = model.result_
    signs = np.sign(np.sum(model.transform(X_train) * reference.x_scores_, axis=0))
    assert_close(result.scores * signs, reference.x_scores_, rtol=1e-7)
    assert_close(result.weights * signs, reference.x_weights_, rtol=1e-6)
    assert_close(result.loadings * signs, reference.x_loadings_, rtol=1e-7)
    response_sd = Y_train.std(0, ddof=1)[:, None] if scale else 1
    assert_close(result.y_loadings * signs, reference.y_loadings_ * response_sd, rtol=1e-7)
    explained_ss = (reference.x_scores_**2).sum(0) * (reference.y_loadings_**2).sum(0)
    squared_vip = X.shape[1] * reference.x_weights_**2 @ explained_ss / explained_ss.sum()
    assert_close(result.vip**2, squared_vip, rtol=1e-6)


@pytest.mark.parametrize("scaling", ["scaled", "unscaled"])
def test_predictions_match_r(scaling):
    model = kpls.PLS2(12, scale=scaling == "scaled", scale_y=False)
    predictions = model.fit(TECATOR_X[:200], TECATOR_Y[:200]).predict(TECATOR_X[200:205])
    assert_close(predictions.ravel(order="F"), load_reference("pls2")[scaling])


@pytest.mark.parametrize(
    ("column_count", "options"),
    [(6, {}), (40, {}), (6, {"scale_y": False}), (6, {"covariates": [1]}), (40, {"scale": False})],
)
def test_jacobian_and_standard_errors_match_finite_differences(column_count, options, rng):
    row_count = 14
    X, Y = make_multiresponse_data(row_count, column_count)
    X_new = rng.normal(size=(3, column_count))
    weights = rng.uniform(0.5, 2, size=row_count)

    def fit_model(Y):
        return kpls.PLS2(3, noise="dof", **options).fit(X, Y, weights)

    result = fit_model(Y).result_
    J = differentiate_numerically(lambda Y: fit_model(Y).predict(np.r_[X, X_new]), Y)
    J = J.reshape(Y.shape[1], -1, Y.size)  # (responses, training and new rows, entries of Y)
    J_fitted = J[:, :row_count].reshape(-1, Y.size)
    J_new = J[:, row_count:].reshape(-1, Y.size)
    entry_sd = Y.std(0).repeat(row_count)
    scale_ratios = np.outer(entry_sd, 1 / entry_sd)
    assert_close(result.jacobian().to_dense() / scale_ratios, J_fitted / scale_ratios, rtol=1e-6)
    stacked_Y = Y.ravel(order="F")
    assert_close(result.jacobian(X_new) @ stacked_Y, J_new @ stacked_Y, rtol=1e-6)
    assert_close(result.dof, J_fitted.diagonal().reshape(-1, row_count).sum(1), rtol=1e-6)
    assert_close(result.jacobian().trace(), result.dof.sum())

    noise_cov = np.kron(result.noise_cov, np.diag(1 / weights))
    se = result.predict(X_new, target="estimate").se.values.ravel()
    assert_close_relative(se, np.sqrt(np.vecdot(J_new @ noise_cov, J_new)), rtol=1e-6)
    J_coef = differentiate_numerically(lambda Y: fit_model(Y).coef_[1], Y)
    assert_close(result[1].cov(), J_coef @ noise_cov @ J_coef.T, rtol=1e-6)
    contrast_se = result[0].predict(X_new, contrasts=[1, -1, 0], target="estimate").se
    J_contrast = J_new[0] - J_new[1]
    assert_close(contrast_se, np.sqrt(J_contrast @ noise_cov @ J_contrast), rtol=1e-6)


@pytest.mark.parametrize("response_index", range(3))
def test_jacobian_is_accurate_on_ill_conditioned_spectra(response_index):
    component_count = 25
    result = kpls.PLS2(component_count).fit(TECATOR_X, TECATOR_Y).result_.results[response_index]
    perturbation = np.random.default_rng(0).normal(size=len(TECATOR_X)) * 1e-5
    design = result.fit.design
    forward = design.fit(result.fit.y + perturbation).fitted(component_count)
    backward = design.fit(result.fit.y - perturbation).fitted(component_count)
    assert_close(result.jacobian() @ perturbation, (forward - backward) / 2, rtol=1e-6)
    assert_close(result.dof, result.leverage.sum())


def test_check_jacobian_accepts_several_responses():
    X, Y = make_multiresponse_data()
    assert 0 < kpls.check_jacobian(kpls.PLS2(3), X, Y, X[:2] + 1) < 1e-6


def test_noise_covariance_at_full_rank_is_ols_residual_covariance():
    X, Y = make_multiresponse_data(n=60, p=6)
    residuals = Y - kpls.OLS().fit(X, Y).predict(X)
    residual_df = 60 - 6 - 1
    result = kpls.PLS2(6).fit(X, Y).result_
    assert_close_relative(result.noise_cov, residuals.T @ residuals / residual_df)


def test_replicated_rows_leave_standard_errors_unchanged():
    X, Y = make_multiresponse_data(n=20)
    original = kpls.PLS2(2, noise=1.0).fit(X, Y).result_
    rows = np.arange(20).repeat(3)
    replicated = kpls.PLS2(2, noise=1.0).fit(X[rows], Y[rows], groups=rows).result_
    assert_close_relative(
        replicated.conf_int(target="estimate").se, original.conf_int(target="estimate").se
    )


def test_dof_matches_simulation():
    X, true_mean = make_multiresponse_data(n=25, p=8)
    simulation = kpls.simulate_dof(
        kpls.PLS2(2), X, true_mean, RESPONSE_SCALES, n_runs=300, analytic=True
    )
    assert (abs(simulation.dof - simulation.analytic) < 3 * simulation.dof_se).all()
    assert simulation.dof.min() > 3.5


def test_single_response_equals_pls():
    pls2_result = kpls.PLS2().fit(TECATOR_X, FAT).result_
    pls_result = kpls.PLS().fit(TECATOR_X, FAT).result_
    assert pls2_result.to_dataset().equals(pls_result.to_dataset())

    X, _ = make_regression_data(n=30)
    true_mean = np.zeros(30)
    sigma = 1
    assert_close(
        kpls.simulate_dof(kpls.PLS2(1), X, true_mean, sigma, n_runs=9).dof,
        kpls.simulate_dof(kpls.PLS(1), X, true_mean, sigma, n_runs=9).dof,
    )


@pytest.mark.parametrize("second_response", [FAT, 100 - FAT, 3 * FAT + 1, 0 * FAT + 7.1])
def test_collinear_second_response_leaves_first_unchanged(second_response):
    joint = kpls.PLS2(noise="dof").fit(TECATOR_X, np.c_[FAT, second_response]).result_
    single = kpls.PLS(noise="dof").fit(TECATOR_X, FAT).result_
    assert joint.step == single.step
    assert_close(joint[0].coef, single.coef, rtol=1e-7)
    assert_close(joint[0].dof, single.dof, rtol=1e-7)
    assert_close(
        joint[0].conf_int(target="estimate").se, single.conf_int(target="estimate").se, rtol=1e-6
    )
    affine_coef = np.polyfit(FAT, second_response, deg=1)
    assert_close(joint[1].fitted, np.polyval(affine_coef, single.fitted))
    assert joint.summary()
    assert np.isfinite(joint.noise_cov).all()


def test_predictions_preserve_constant_sum_of_responses():
    proportions = TECATOR_Y.div(TECATOR_Y.sum(axis=1), axis=0)
    result = kpls.PLS2(8).fit(TECATOR_X, proportions).result_
    assert_close(result.values(TECATOR_X[:9] * 1.1).sum(1), np.ones(9))
    relative_row_sums = result.noise_cov.sum("response") / result.noise_cov.max()
    np.testing.assert_allclose(relative_row_sums, 0, atol=0.02)


def make_factorial_design():
    """Return two replicates of the 2³ factorial design."""
    levels = (-1.0, 1.0)
    return np.array([[a, b, c] for a in levels for b in levels for c in levels] * 2)


def test_tied_response_weights_are_rejected():
    X = make_factorial_design()
    with pytest.raises(ValueError, match="Component 1 is not unique"):
        kpls.PLS2(1).fit(X, X[:, :2] + X[:, :2] * X[:, 2:])


def test_missing_response_value_is_rejected():
    X = make_factorial_design()
    Y = X[:, :2].copy()
    Y[0, 0] = np.nan
    with pytest.raises(ValueError, match="NaN in 1 rows"):
        kpls.PLS2().fit(X, Y)


def test_information_criterion_is_rejected():
    with pytest.raises(ValueError, match="one step serves all"):
        kpls.PLS2(select="bic").fit(*make_multiresponse_data())


def test_residual_bootstrap_is_rejected():
    result = kpls.PLS2(2).fit(*make_multiresponse_data()).result_
    with pytest.raises(ValueError, match="pairs"):
        result.bootstrap()


@pytest.mark.parametrize(
    ("row_count", "column_count", "preprocess"),
    [(40, 60, None), (70_000, 8, None), (40, 9, PCA(5)), (40, 9, kpls.MSC())],
)
def test_cross_validation_selects_one_step_for_all_responses(row_count, column_count, preprocess):
    X, Y = make_multiresponse_data(row_count, column_count)
    X = X + np.arange(column_count)
    splitter = KFold(4)
    options = {"preprocess": preprocess, "scale": not isinstance(preprocess, PCA)}
    result = kpls.PLS2(max_components=4, cv=splitter, **options).fit(X, Y).result_
    models = [kpls.PLS2(step, **options) for step in range(5)]
    predictions = np.array([cross_val_predict(model, X, Y, cv=splitter) for model in models])
    mse = ((predictions - Y) ** 2).mean(1)
    assert_close_relative(result.cv.error.T, mse)
    assert_close(result.cv.prediction.transpose("step", "sample", ...), predictions)
    assert_close(result.scores_by_step, (mse / Y.var(0)).mean(1))
    assert result.step == result.scores_by_step.argmin("step")
    assert result.step >= result.select("cv-1se").step


def test_leave_one_out_equals_one_fold_per_row():
    X, Y = make_multiresponse_data(n=35)
    result = kpls.PLS2(select="loo").fit(X, Y).result_
    assert_close(result.scores_by_step, kpls.PLS2(cv=35).fit(X, Y).result_.scores_by_step)
    assert result.select("cv").select("loo").step == result.step
    assert kpls.PLSDA(select="loo").fit(X, Y.argmax(1)).result_.step


def test_invalid_step_is_not_selected(rng):
    X = rng.normal(size=(24, 3000))
    signal = rng.normal(size=(24, 1))
    X[:, :600] += 0.35 * signal
    Y = signal + 0.3 * rng.normal(size=(24, 2))
    result = kpls.PLS2().fit(X, Y).result_
    assert result.step < result.scores_by_step.argmin("step")
    assert result.path.valid.sel(step=result.step).all()


def test_jackknife_refits_all_responses():
    row_count = 12
    X, Y = make_multiresponse_data(row_count)
    subsets = [np.delete(np.arange(row_count), row) for row in range(row_count)]
    subset_coef = np.array([kpls.PLS2(2).fit(X[rows], Y[rows]).coef_ for rows in subsets])
    expected_se = np.sqrt((row_count - 1) * subset_coef.var(0))
    assert_close_relative(kpls.PLS2(2).fit(X, Y).result_.jackknife().se, expected_se)


@pytest.mark.parametrize("noise", ["dof", "robust"])
def test_loaded_model_reproduces_intervals_and_outliers(noise, tmp_path):
    model = kpls.PLS2(6, preprocess=kpls.SNV(), noise=noise)
    result = model.fit(TECATOR_X[9:], TECATOR_Y[9:]).result_
    result.save(tmp_path / "joint.nc")
    loaded = kpls.load(tmp_path / "joint.nc")
    X_new = TECATOR_X[:9]
    for compute_table in (
        lambda model: model.predict(X_new, "observation"),
        lambda model: model.predict(X_new, target="estimate"),
        lambda model: model.outliers(X_new),
    ):
        pd.testing.assert_frame_equal(
            compute_table(loaded).to_dataframe(), compute_table(result).to_dataframe(), rtol=1e-10
        )


def test_observation_intervals_have_nominal_coverage():
    coverages = []
    for train_rows, test_rows in KFold(5, shuffle=True, random_state=0).split(TECATOR_X):
        result = kpls.PLS2().fit(TECATOR_X.iloc[train_rows], TECATOR_Y.iloc[train_rows]).result_
        metrics = result.metrics(TECATOR_X.iloc[test_rows], TECATOR_Y.iloc[test_rows])
        coverages.append(metrics.coverage)
    assert 0.93 < np.mean(coverages) < 0.975
