"""Information criteria, REML, and the rules that select a step."""

import numpy as np
import pytest
from scipy.linalg import null_space
from support import (
    assert_close,
    assert_close_in_norm,
    assert_close_relative,
    load_reference,
    make_regression_data,
)

import kpls
from kpls.model_selection.criteria import RULES


@pytest.fixture(scope="module")
def cookie_result():
    return kpls.PLS(30).fit(*kpls.datasets.load("cookie")).result_


def test_criteria_match_their_formulas(ozone):
    X, y = ozone
    path = kpls.PLS(8).fit(X, y).result_.path
    n = len(y)
    tss = y.var() * (n - 1)
    variance = path.sigma**2
    assert_close(path.aic, (path.rss + 2 * variance * path.dof) / n)
    assert_close(path.bic, (path.rss + np.log(n) * variance * path.dof) / n)
    assert_close(path.gcv, path.rss / n / (1 - path.dof / n) ** 2)
    f_ratio = ((tss - path.rss) / (path.dof * variance))[1:]
    expected_gmdl = n / 2 * np.log(variance) + path.dof / 2 * np.log(f_ratio) + np.log(n)
    assert_close(path.gmdl[1:], expected_gmdl)
    assert_close(path.gmdl[0], n / 2 * np.log(tss / n) + np.log(n) / 2)


def test_unguarded_criterion_selects_the_first_local_minimum(cookie_result):
    expected = np.argmax(np.diff(cookie_result.path.bic) > 0)
    assert cookie_result.select("bic-unguarded").step == expected


def test_naive_criterion_counts_components_as_dof(cookie_result):
    path = cookie_result.path
    n = 70
    dof = path.step + 1
    expected = path.rss / n * (1 + np.log(n) * dof / (n - dof))
    assert_close(cookie_result.select("bic-naive").scores_by_step[:20], expected[:20])


def test_one_standard_error_rule_selects_the_first_step_within_the_threshold(cookie_result):
    cv = cookie_result.cv
    threshold = float((cv.error + cv.error_se)[cookie_result.select("cv").step])
    assert cookie_result.select("cv-1se").step == np.argmax(cv.error.values <= threshold)


def test_custom_rule_selects_a_valid_step_from_scores_or_an_index(cookie_result):
    def compute_penalized_rss(path):
        return path.rss + 0.5 * path.dof

    expected = compute_penalized_rss(cookie_result.path).argmin("step")
    assert cookie_result.select(compute_penalized_rss).step == expected
    assert cookie_result.select(lambda path: 3).step == 3
    is_valid = cookie_result.path.valid
    assert not is_valid.all()
    assert is_valid[cookie_result.select(lambda path: path.rss).step]


def test_guarded_criterion_charges_at_least_one_dof_per_pls_step():
    X, y = kpls.datasets.load("cookie")
    n = 39
    result = kpls.PLS(20).fit(X[:n], y[:n]).result_
    path = result.path
    guarded_dof = np.ones(len(path.dof))
    for step in range(1, len(guarded_dof)):
        step_dof = path.dof.values[step] if path.valid[step] else 0
        guarded_dof[step] = max(step_dof, guarded_dof[step - 1] + 1)
    has_score = path.valid.values & (guarded_dof < n)
    assert (guarded_dof > path.dof + 1)[has_score].any()

    bic = (path.rss / n * (1 + np.log(n) * guarded_dof / (n - guarded_dof))).values[has_score]
    selected = result.select("bic")
    assert_close_relative(selected.scores_by_step[has_score], bic)
    first_minimum = next(index for index in range(len(bic)) if bic[index] <= bic[: index + 3].min())
    assert selected.step == np.flatnonzero(has_score)[first_minimum]


@pytest.mark.parametrize(
    "model",
    [
        kpls.PLS(),
        kpls.PCR(),
        kpls.Ridge(),
        kpls.KernelPLS(),
        kpls.KernelRidge(),
        kpls.SparsePLS(sparsity=0.5),
        kpls.SmoothingSpline(),
        kpls.LocalPolynomial(),
        kpls.KNN(),
    ],
    ids=repr,
)
def test_every_rule_selects_a_predictive_model(model):
    X, y = make_regression_data(460, 1 if model.one_input else 3)
    result = model.fit(X[:60], y[:60]).result_
    for rule in RULES:
        predictions = result.select(rule).values(X[60:])
        assert np.mean((predictions - y[60:]) ** 2) < 0.5 * y.var()


def test_selecting_the_last_step_extends_the_path_or_adds_a_note(rng):
    X = rng.normal(size=(300, 50))
    y = X.sum(axis=1) + 0.1 * rng.normal(size=300)
    assert kpls.PCR().fit(X, y).result_.step == 50
    assert "end of the path" in kpls.PCR(max_components=5).fit(X, y).result_.notes[0]


def test_shorter_path_of_a_second_response_is_padded(rng):
    X = rng.normal(size=(300, 50))
    result = kpls.PCR().fit(X, np.c_[X.sum(axis=1), np.ones(300)]).result_
    assert result.path.dof[1, 31:].isnull().all()
    assert not result.path.valid[1, 31:].any()
    assert result.to_dataset().selected_step.values.tolist() == [50, 0]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (kpls.PLS(cv=41), "from 2 to 40"),
        (kpls.PLS(select="best"), "cv, cv-1se, loo"),
        (kpls.Ridge([1e-9, 1e-8]), "No step of the path is valid"),
        (kpls.Ridge(dof=77), r"dof must be in \[1, 40\].*dof=77"),
        (kpls.PLS(-1), "n_components"),
        (kpls.PLS(noise=-1.0), "noise"),
    ],
)
def test_invalid_selection_parameter_raises_with_its_cause(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*make_regression_data(40, 60))


@pytest.mark.parametrize("noise", ["dof", 0.1])
@pytest.mark.parametrize("rule", ["aic", "bic", "gmdl", "gcv"])
def test_criteria_select_high_dof_for_a_dense_signal(rule, noise, rng):
    X = rng.normal(size=(40, 31))
    y = X @ rng.normal(size=31) + 0.1 * rng.normal(size=40)
    assert kpls.Ridge(select=rule, noise=noise).fit(X, y).result_.dof > 30


def test_spline_reml_matches_mgcv(mcycle):
    expected = load_reference("noise")["spline"]
    default_penalty = kpls.SmoothingSpline().fit(*mcycle).result_.parameter
    penalties = default_penalty * np.geomspace(0.7, 1.4, 300)
    result = kpls.SmoothingSpline(penalties).fit(*mcycle).result_
    assert result.selection.rule == "reml"
    assert result.dof == pytest.approx(expected["dof"], abs=0.01)
    # The penalty is optimized on a grid, and that error does not scale with each fitted value.
    assert_close_in_norm(result.fitted, expected["fitted"], rtol=1e-4)


@pytest.mark.parametrize("noise", ["dof", 0.4])
def test_reml_scores_equal_the_dense_restricted_deviance(noise):
    X, y = make_regression_data(25, 6)
    alphas = [30, 3, 0.3]
    error_contrasts = null_space(np.ones((1, 25)))
    Z = error_contrasts.T @ X
    response = error_contrasts.T @ y
    expected = []
    for alpha in alphas:
        covariance = np.eye(24) + Z @ Z.T / alpha
        quadratic_form = response @ np.linalg.solve(covariance, response)
        misfit = 24 * np.log(quadratic_form / 24) if noise == "dof" else quadratic_form / noise**2
        expected.append(misfit + np.linalg.slogdet(covariance).logabsdet)
    result = kpls.Ridge(alphas, select="reml", scale=False, noise=noise).fit(X, y).result_
    assert_close(result.scores_by_step, expected)
    with pytest.raises(ValueError, match="SmoothingSpline"):
        kpls.PLS(select="reml").fit(X, y)
