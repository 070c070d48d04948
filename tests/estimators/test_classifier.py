"""PLSDA: labels, calibrated probabilities, metrics and tests of variables."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from sklearn import metrics
from sklearn.datasets import make_circles
from sklearn.feature_selection import SelectKBest, f_classif
from support import assert_close, assert_close_in_norm

import kpls


def make_gaussian_classes(fractions, n=120, p=8, separation=2.0, seed=0):
    """Return X and class codes. Class k has the mean `separation` in column k and 0 elsewhere."""
    rng = np.random.default_rng(seed)
    class_sizes = np.round(np.multiply(fractions, n)).astype(int)
    classes = rng.permutation(np.repeat(range(len(fractions)), class_sizes))
    class_means = separation * np.eye(len(fractions), p)
    return rng.normal(size=(len(classes), p)) + class_means[classes], classes


BINARY_X, BINARY_Y = make_gaussian_classes([0.5, 0.5])


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["a", "b"])[BINARY_Y],
        BINARY_Y == 1,
        BINARY_Y / 2 + 0.25,
        [("x", code) for code in BINARY_Y],
        [[1, "b"][code] for code in BINARY_Y],
        pd.Series(pd.Categorical.from_codes(BINARY_Y, ["a", "z", "unused"])),
        pd.Series(pd.date_range("2020", periods=2)[BINARY_Y]),
        pl.Series(np.array(["a", "b"])[BINARY_Y]),
        xr.DataArray(np.array(["a", "b"])[BINARY_Y]),
    ],
    ids=lambda labels: f"{type(labels).__name__} of {type(list(labels)[0]).__name__}",
)
def test_labels_of_any_type_give_the_same_model(labels, tmp_path):
    X = BINARY_X
    model = kpls.PLSDA().fit(X, labels)
    integer_model = kpls.PLSDA().fit(X, BINARY_Y)
    assert_close(model.predict_proba(X), integer_model.predict_proba(X))
    assert model.score(X, labels) == integer_model.score(X, BINARY_Y) > 0.85
    model.result_.save(tmp_path / "classes.nc")
    assert kpls.load(tmp_path / "classes.nc").predict(X).equals(model.result_.predict(X))


@pytest.mark.parametrize("fractions", [(0.9, 0.1), (0.7, 0.2, 0.1)])
def test_probabilities_approach_those_of_bayes_rule(fractions):
    def fit_classifier(seed, priors=None):
        X, y = make_gaussian_classes(fractions, n=600, separation=1.5, seed=seed)
        return kpls.PLSDA(priors=priors).fit(X, y)

    X_test, y_test = make_gaussian_classes(fractions, n=9000, separation=1.5, seed=1)
    odds = np.exp(1.5 * X_test[:, : len(fractions)]) * fractions
    bayes_loss = metrics.log_loss(y_test, odds / odds.sum(axis=1, keepdims=True))
    assert metrics.log_loss(y_test, fit_classifier(0).predict_proba(X_test)) < 1.06 * bayes_loss

    probabilities = [fit_classifier(seed).predict_proba(X_test) for seed in range(2, 12)]
    assert_close_in_norm(np.mean(probabilities, axis=(0, 1)), fractions, 0.02)

    predictions = fit_classifier(0, priors="equal").predict(X_test)
    assert np.ptp(metrics.recall_score(y_test, predictions, average=None)) < 0.12


def test_scorers_are_correct_for_unsorted_categories():
    labels = pd.Series(pd.Categorical.from_codes(BINARY_Y, ["z", "a"]))
    model = kpls.PLSDA().fit(BINARY_X, labels)
    assert metrics.get_scorer("roc_auc")(model, BINARY_X, labels) > 0.9


def test_selected_step_is_averaged_with_others_but_a_fixed_step_is_not():
    X, y = make_gaussian_classes([0.5, 0.5], n=80, p=30, separation=1.5)

    def uses_one_step(result):
        log_odds = np.diff(result.log_probabilities(X))[:, 0]
        return np.corrcoef(log_odds, X @ result.coef.values)[0, 1] > 1 - 1e-12

    selected = kpls.PLSDA().fit(X, y).result_
    assert not uses_one_step(selected)
    assert uses_one_step(selected.at(selected.step))


def test_class_between_two_others_is_not_masked(rng):
    classes = np.arange(150) % 3
    X = rng.normal(size=(150, 3)) + np.outer(classes, [5, 0, 0])
    assert kpls.PLSDA().fit(X, classes).result_.metrics().balanced_accuracy > 0.95


def test_pure_noise_gives_uninformative_probabilities(rng):
    for seed in range(5):
        X, y = make_gaussian_classes([0.5, 0.5], n=60, p=400, separation=0, seed=seed)
        model = kpls.PLSDA().fit(X, y)
        assert model.result_.metrics().auc_lower < 0.5
        assert model.predict_proba(rng.normal(size=(200, 400))).std() < 0.2
    assert metrics.roc_auc_score(y, model.result_.scores[:, 0]) == 1
    assert metrics.roc_auc_score(y, model.result_.held_out_scores[:, 0]) < 0.7


@pytest.mark.parametrize("fractions", [(0.7, 0.3), (0.5, 0.3, 0.2)])
def test_metrics_agree_with_scikit_learn(fractions):
    model = kpls.PLSDA().fit(*make_gaussian_classes(fractions, separation=1))
    X_test, y_test = make_gaussian_classes(fractions, separation=1, seed=1)
    table = model.result_.metrics(X_test, y_test)
    predictions = model.predict(X_test)
    probabilities = model.predict_proba(X_test)
    assert (table.confusion == metrics.confusion_matrix(y_test, predictions)).all()
    assert_close(table.balanced_accuracy, metrics.balanced_accuracy_score(y_test, predictions))
    assert_close(table.log_loss, metrics.log_loss(y_test, probabilities))
    scores = probabilities[:, 1] if len(fractions) == 2 else probabilities
    assert_close(table.auc, metrics.roc_auc_score(y_test, scores, multi_class="ovr"))

    jackknife_rows = [np.delete(np.arange(120), row) for row in range(120)]
    jackknife_aucs = [
        metrics.roc_auc_score(y_test[rows], scores[rows], multi_class="ovr")
        for rows in jackknife_rows
    ]
    assert_close(table.auc_se, np.sqrt(119 * np.var(jackknife_aucs)), 0.03)

    rows = np.arange(120).repeat(3)
    replicated_table = model.result_.metrics(X_test[rows], y_test[rows], groups=rows)
    assert_close(replicated_table.auc_lower, table.auc_lower)


def test_perfect_classifier_has_lower_limits_below_one():
    X, y = make_gaussian_classes([0.5, 0.5], n=20, separation=30)
    table = kpls.PLSDA().fit(X, y).result_.metrics()
    assert table.auc == 1
    assert 0.5 < table.auc_lower < 0.9
    assert table.balanced_accuracy_lower < 0.9


def test_folds_are_stratified_and_keep_groups_together():
    X, y = make_gaussian_classes([0.8, 0.2], n=50)
    rows = np.arange(50).repeat(3)
    folds = kpls.PLSDA().fit(X[rows], y[rows], groups=rows).result_.cv.held_out_in.values
    assert not np.ptp(folds.reshape(50, 3), axis=1).any()
    assert (pd.crosstab(folds, y[rows]) == [12, 3]).all(axis=None)


@pytest.mark.parametrize("class_count", [2, 3])
def test_kernel_separates_concentric_circles(class_count, tmp_path):
    X, y = make_circles(200, noise=0.05, factor=0.4, random_state=0)
    if class_count == 3:  # halve the inner circle
        y = y + y * (X[:, 0] > 0)
    result = kpls.PLSDA(kernel="rbf").fit(X, y).result_
    assert result.metrics().accuracy > 0.95
    assert kpls.PLSDA().fit(X, y).score(X, y) < 0.8
    result.save(tmp_path / "circles.nc")
    loaded = kpls.load(tmp_path / "circles.nc")
    assert_close(loaded.predict(X).probability, result.predict(X).probability, 1e-10)
    assert loaded.metrics().equals(result.metrics())
    assert_close(loaded.outliers(2 * X).novelty, result.outliers(2 * X).novelty)


def test_supervised_preprocessing_receives_the_classes():
    X, y = make_gaussian_classes([0.4, 0.3, 0.3], p=30)
    result = kpls.PLSDA(preprocess=SelectKBest(f_classif, k=3)).fit(X, y).result_
    assert result.vip.feature.values.tolist() == [0, 1, 2]
    assert result.metrics().auc > 0.9


def test_variables_are_tested_only_between_two_classes():
    regions = kpls.PLSDA().fit(BINARY_X, BINARY_Y).result_.regions()
    assert regions["first"].values.tolist() == [0, 1]
    assert regions["sign"].values.tolist() == [-1, 1]
    three_class_result = kpls.PLSDA().fit(*make_gaussian_classes([0.4, 0.3, 0.3])).result_
    with pytest.raises(ValueError, match="between two classes"):
        three_class_result.regions()


@pytest.mark.parametrize("model", [kpls.PLSDA(1), kpls.PLS(1), kpls.Ridge()])
def test_nonlinearity_of_the_logistic_link_causes_no_false_selection(model, rng):
    false_selection_count = 0
    for _ in range(20):
        x = rng.normal(size=400)
        X = np.column_stack([x, x**3 - 3 * x, rng.normal(size=400)])
        y = 3 * x + rng.logistic(size=400) > 0
        table = model.fit(X, y).result_.select_variables()
        assert table.selected[0]
        assert "log odds" in table.assumption
        false_selection_count += bool(table.selected[1:].any())
    assert false_selection_count <= 3


def test_any_two_values_of_y_are_tested_as_classes(rng):
    X = rng.normal(size=(300, 4))
    y = X[:, 0] + rng.logistic(size=300) > 0
    expected = kpls.PLSDA(1).fit(X, y).result_.select_variables()
    result = kpls.PLS(1).fit(X, 3 * y - 7.5, sample_weight=1.0 + y).result_
    xr.testing.assert_allclose(result.select_variables(), expected)
    assert_close(result.summary().to_frame().p_value, expected.p_value)
    # A y that is an exact linear function of X is not treated as a random class.
    exact_table = kpls.OLS().fit(np.column_stack([X, y]), y).result_.select_variables()
    assert exact_table.selected.values.tolist() == [False] * 4 + [True]


def test_small_classes_are_fitted_and_a_singleton_class_gets_a_note():
    X, y = make_gaussian_classes([0.5, 0.45, 0.05], n=60, separation=6)
    assert kpls.PLSDA().fit(X, y).result_.metrics().confusion[2, 2] >= 2
    y[0] = 7
    assert "all of 7" in " ".join(kpls.PLSDA().fit(X, y).result_.summary().notes)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (0 * BINARY_Y, {}, "one class"),
        (BINARY_X[:, 0], {}, "continuous"),
        ([None, *BINARY_Y[1:]], {}, "missing"),
        (np.eye(2)[BINARY_Y], {}, "idxmax"),
        (pd.Series(BINARY_Y)[::-1], {}, "another order"),
        (BINARY_Y, {"priors": {0: 1}}, "priors must name each class"),
        (BINARY_Y, {"gamma": 2}, "gamma=2 would have no effect"),
        (BINARY_Y, {"cv": 500}, "Cannot make cv=500 folds"),
    ],
)
def test_invalid_input_names_its_cause(labels, options, message):
    with pytest.raises(ValueError, match=message):
        kpls.PLSDA(**options).fit(pd.DataFrame(BINARY_X), labels)
