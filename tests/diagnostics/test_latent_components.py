"""Scores, loadings, VIP and OPLS, against R's pls, scikit-learn and their definitions."""

import pickle

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA, KernelPCA
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from support import assert_close, load_reference

import kpls
from kpls.core.path import UnavailableError

RTOL = 1e-9
X, y = kpls.datasets.load("ozone")
X_SCALED = ((X - X.mean()) / X.std()).to_numpy()


def compute_aligning_signs(actual, expected):
    """Return the sign that aligns each column of `actual` with that of `expected`."""
    return np.sign(np.sum(np.asarray(actual) * expected, axis=0))


@pytest.mark.parametrize(
    ("dataset", "method", "model"),
    [
        ("ozone", "pls", kpls.PLS(4)),
        ("ozone", "pcr", kpls.PCR(4)),
        ("gasoline", "pls", kpls.PLS(4, scale=False)),
    ],
)
def test_components_match_r(dataset, method, model):
    X, y = kpls.datasets.load(dataset)
    result = model.fit(X[:40], y[:40]).result_
    expected = load_reference("diagnostics")[f"{dataset}_{method}"]
    # R's PLS has the same sign convention, but its principal components have LAPACK's signs.
    signs = compute_aligning_signs(result.scores, expected["scores"]) if method == "pcr" else 1
    assert_close(result.scores * signs, expected["scores"], RTOL)
    assert_close(result.loadings * signs, expected["loadings"], RTOL)
    assert_close(result.weights * signs, expected["weights"], RTOL)
    assert_close(result.transform(X[40:50]) * signs, expected["new_scores"], RTOL)
    assert_close(result.explained_variance.X, expected["explained_x"], RTOL)
    assert_close(result.explained_variance.y, expected["explained_y"], RTOL)
    assert_close(result.outliers().t2, expected["t2"], RTOL)
    assert_close(result.outliers().q, expected["q"], RTOL)
    assert_close(result.outliers(X[40:50]).t2, expected["new_t2"], RTOL)


def test_pls_components_match_scikit_learn():
    result = kpls.PLS(5).fit(X, y).result_
    reference = PLSRegression(5).fit(X, y)
    signs = np.sign(reference.y_loadings_[0])
    assert_close(result.scores, reference.x_scores_ * signs, RTOL)
    assert_close(result.weights, reference.x_weights_ * signs, RTOL)
    assert_close(result.loadings, reference.x_loadings_ * signs, RTOL)
    explained_ss = reference.y_loadings_[0] ** 2 * (reference.x_scores_**2).sum(axis=0)
    expected_vip = np.sqrt(12 * reference.x_weights_**2 @ explained_ss / explained_ss.sum())
    assert_close(result.vip, expected_vip, RTOL)


def test_principal_components_match_scikit_learn():
    result = kpls.PCR(5).fit(X, y).result_
    reference = PCA(5).fit(X_SCALED)
    signs = compute_aligning_signs(result.weights, reference.components_.T)
    assert_close(result.scores * signs, reference.transform(X_SCALED), RTOL)
    assert_close(result.explained_variance.X, reference.explained_variance_ratio_, RTOL)


def test_kernel_principal_components_match_scikit_learn():
    scores = kpls.KernelPCR(3, gamma=0.05).fit_transform(X, y)
    expected = KernelPCA(3, kernel="rbf", gamma=0.05, eigen_solver="dense").fit_transform(X_SCALED)
    expected /= expected.std(axis=0, ddof=1)
    assert_close(scores * compute_aligning_signs(scores, expected), expected, RTOL)


@pytest.mark.filterwarnings("ignore:A Nyström factor")
@pytest.mark.parametrize(
    "model",
    [
        kpls.PLS(3),
        kpls.PCR(3),
        kpls.SparsePLS(3, sparsity=0.7),
        kpls.KernelPLS(3),
        kpls.KernelPLS(3, solver="iterative"),
        kpls.KernelPLS(3, solver="nystrom", rank=40),
        kpls.KernelPCR(3),
    ],
    ids=repr,
)
def test_weighted_regression_on_the_scores_reproduces_the_fit(model, rng):
    weights = rng.uniform(0.2, 5, len(y))
    result = model.fit(X, y, sample_weight=weights).result_
    regression = LinearRegression().fit(result.scores.values, y, weights)
    assert_close(regression.predict(result.transform(X).values), result.fitted, RTOL)
    expected_r2 = regression.score(result.scores.values, y, weights)
    assert_close(result.explained_variance.y.sum(), expected_r2, RTOL)
    assert (regression.coef_ > 0).all()
    assert result.scores.component.values.tolist() == [1, 2, 3]


def test_integer_weights_are_equivalent_to_repeated_rows(rng):
    counts = rng.integers(1, 4, len(y))
    weighted = kpls.PLS(3).fit(X, y, sample_weight=counts).result_
    repeated = kpls.PLS(3).fit(X.values.repeat(counts, axis=0), y.values.repeat(counts)).result_
    assert_close(weighted.weights, repeated.weights, RTOL)
    assert_close(weighted.loadings, repeated.loadings, RTOL)
    assert_close(weighted.vip, repeated.vip, RTOL)
    assert_close(weighted.explained_variance.X, repeated.explained_variance.X, RTOL)


def test_blockwise_loadings_and_q_match_scikit_learn(rng):
    X = rng.normal(size=(9000, 130))
    y = X[:, 0] + rng.normal(size=9000)
    result = kpls.PLS(2).fit(X, y).result_
    reference = PLSRegression(2).fit(X, y)
    assert len(list(result.fit.data.iter_blocks())) > 1
    assert_close(result.loadings, reference.x_loadings_ * np.sign(reference.y_loadings_), RTOL)
    X_scaled = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    residuals = X_scaled - reference.x_scores_ @ reference.x_loadings_.T
    assert_close(result.outliers().q, (residuals**2).sum(axis=1), RTOL)


@pytest.mark.parametrize(("dataset", "rank"), [("ozone", 12), ("tecator", 100), ("gasoline", 59)])
def test_q_is_zero_at_full_rank(dataset, rank):
    result = kpls.PCR(rank).fit(*kpls.datasets.load(dataset)).result_
    table = result.outliers()
    assert not table.q.any()
    assert not table.q_outlier.any()
    assert np.isfinite(table.t2_limit)
    assert_close(result.explained_variance.X.sum(), 1, RTOL)


def test_step_zero_has_no_components():
    result = kpls.PLS(2).fit(X, y).result_.at(0)
    assert result.scores.shape == (203, 0)
    assert result.weights.shape == (12, 0)
    assert not result.vip.any()
    assert not result.outliers(X[:5]).t2_outlier.any()
    assert_close(result.outliers().q, (X_SCALED**2).sum(axis=1), RTOL)


def test_constant_column_does_not_change_vip_or_q():
    expected = kpls.PLS(3).fit(X, y).result_
    result = kpls.PLS(3).fit(X.assign(constant=7.1).iloc[:, ::-1], y).result_
    assert_close(result.vip.sel(feature=list(X)), expected.vip, RTOL)
    assert_close(result.outliers().q, expected.outliers().q, RTOL)
    assert result.vip.sel(feature="constant") == 0


def test_ridge_filter_factors_match_their_formula():
    result = kpls.Ridge(alpha=30.0).fit(X, y).result_
    eigenvalues = np.linalg.svd(X_SCALED, compute_uv=False) ** 2
    assert_close(result.filter_factors.eigenvalue, eigenvalues, RTOL)
    assert_close(result.filter_factors, eigenvalues / (eigenvalues + 30), RTOL)


def test_unavailable_diagnostic_raises_with_its_cause():
    kernel_result = kpls.KernelPLS(2).fit(X, y).result_
    for name in ("weights", "loadings", "vip"):
        with pytest.raises(UnavailableError, match="columns of X"):
            getattr(kernel_result, name)
    with pytest.raises(UnavailableError, match="no latent components"):
        kpls.Ridge().fit(X, y).result_.transform(X)


def test_scores_are_unchanged_by_mutating_a_table_and_by_pickling():
    model = kpls.PLS(2).fit(X, y)
    expected = model.transform(X)
    model.result_.scores[:] = 0
    model.result_.outliers(X[:3])
    assert_close(pickle.loads(pickle.dumps(model)).result_.scores, expected, RTOL)


def test_transform_supports_pipelines_and_pandas_output():
    pipeline = make_pipeline(kpls.PLS(3), LinearRegression()).fit(X, y)
    assert_close(pipeline.predict(X), pipeline[0].predict(X), RTOL)
    scores = kpls.PLS(2).set_output(transform="pandas").fit_transform(X, np.c_[y, y**2])
    assert list(scores) == ["pls0", "pls1", "pls2", "pls3"]
    assert_close(scores.values[:, 2:], kpls.PLS(2).fit_transform(X, y**2), RTOL)
    assert kpls.PLS().fit_transform(X, np.ones(len(y))).shape == (203, 0)


@pytest.mark.parametrize("model", [kpls.PLS(), kpls.PCR(), kpls.KernelPLS()], ids=repr)
def test_component_models_pass_scikit_learn_transformer_checks(model):
    estimator_checks.check_transformer_general(type(model).__name__, model)
    estimator_checks.check_transformers_unfitted(type(model).__name__, model)


def test_inverse_transform_matches_scikit_learn_and_is_exact_at_full_rank():
    model = kpls.PLS(3).fit(X, y)
    reference = PLSRegression(3).fit(X, y)
    expected = reference.inverse_transform(reference.transform(X))
    assert_close(model.inverse_transform(model.transform(X)), expected)
    result = kpls.PLS(12).fit(X, y).result_
    assert_close(result.inverse_transform(result.scores).sel(feature=list(X)), X)


def test_opls_matches_the_algorithm_of_trygg_and_wold():
    X, y = kpls.datasets.load("gasoline")
    result = kpls.PLS(4).fit(X, y).result_
    opls = result.opls
    X_scaled = ((X - X.mean()) / X.std()).to_numpy()
    y_centered = (y - y.mean()).to_numpy()
    predictive_weight = y_centered @ X_scaled / np.linalg.norm(y_centered @ X_scaled)
    deflated = X_scaled
    for component in (1, 2, 3):
        predictive_loading = deflated @ predictive_weight @ deflated
        weight = predictive_loading - predictive_weight @ predictive_loading * predictive_weight
        weight /= np.linalg.norm(weight)
        score = deflated @ weight
        loading = score @ deflated / (score @ score)
        assert_close(opls.orthogonal_weight.sel(component=component), weight)
        assert_close(opls.orthogonal_score.sel(component=component), score)
        assert_close(opls.orthogonal_loading.sel(component=component), loading)
        deflated = deflated - np.outer(score, loading)

    score = deflated @ predictive_weight
    assert_close(opls.predictive_score, score)
    assert_close(opls.predictive_weight, predictive_weight)
    assert_close(score * (score @ y_centered) / (score @ score), result.fitted - y.mean())
    explained = np.outer(score, score @ X_scaled / (score @ score))
    expected_ratio = (explained**2).sum(axis=0) / ((X_scaled - explained) ** 2).sum(axis=0)
    assert_close(result.selectivity_ratio, expected_ratio)
