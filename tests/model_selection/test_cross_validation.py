"""Cross-validation equals refitting on each fold, for any splitter."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import KFold, LeaveOneOut, PredefinedSplit, RepeatedKFold, ShuffleSplit
from support import assert_close, assert_close_relative, load_reference, make_regression_data

import kpls


def predict_by_refitting(model, X, y, cv, weights=None):
    if weights is None:
        weights = np.ones(len(y))
    predictions = np.empty(len(y))
    for train, test in cv.split(X):
        predictions[test] = clone(model).fit(X[train], y[train], weights[train]).predict(X[test])
    return predictions


def test_tecator_errors_match_r_and_refitting():
    X, y = (table.to_numpy() for table in kpls.datasets.load("tecator"))
    cv = PredefinedSplit(np.arange(len(y)) % 10)
    table = kpls.PLS(30, cv=cv).fit(X, y).result_.cv
    assert_close_relative(table.error[1:], load_reference("peers")["tecator_cv_error"], rtol=1e-6)
    expected = predict_by_refitting(kpls.PLS(30), X, y, cv)
    assert_close_relative(table.prediction[:, 30], expected, rtol=1e-6)
    squared_errors = (table.prediction.values - y[:, None]) ** 2
    assert_close(table.fold_error.sel(fold=3), squared_errors[3::10].mean(axis=0))


@pytest.mark.parametrize(
    "model", [kpls.PLS(6), kpls.PLS(6, scale=False), kpls.PCR(6), kpls.Ridge(5.0)]
)
@pytest.mark.parametrize("degeneracy", ["none", "collinear", "rare", "constant", "duplicate"])
@pytest.mark.parametrize("n", [60, 60000])
def test_fast_folds_equal_refitting(model, degeneracy, n, rng):
    X, y = make_regression_data(n, 10)
    weights = rng.uniform(0.5, 2, n)
    X += 50
    match degeneracy:
        case "collinear":
            X[:, 1] = X[:, 0] + 1e-6 * X[:, 1]
        case "rare":
            X[:, 2] = np.arange(n) == 5
            X[:, 3] = 7.0
        case "constant":
            X[:, 3] = 7.0
        case "duplicate":
            X[:, 3] = X[:, 4]
    cv = KFold(3, shuffle=True, random_state=1)
    result = clone(model).set_params(cv=cv).fit(X, y, weights).result_
    expected = predict_by_refitting(model, X, y, cv, weights)
    assert_close(result.cv.prediction[:, -1], expected, rtol=1e-7)


def test_fold_of_lower_rank_repeats_its_last_step():
    X, y = make_regression_data(12, 30)
    table = kpls.PLS(11, cv=KFold(3)).fit(X, y).result_.cv
    assert_close(table.prediction[:, 11], predict_by_refitting(kpls.PLS(11), X, y, KFold(3)))


@pytest.mark.parametrize(
    ("model", "p"),
    [
        (kpls.Ridge(2.0, scale=False), 4),
        (kpls.Ridge(1e-4, scale=False), 60),
        (kpls.KernelRidge(0.1, gamma=0.3, scale=False), 4),
        (kpls.SmoothingSpline(0.05, scale=False), 1),
        (kpls.OLS(), 4),
        (kpls.PLS(3), 8),
        (kpls.LocalPolynomial(span=0.5), 1),
    ],
)
def test_leave_one_out_equals_refitting(model, p, rng):
    X, y = make_regression_data(30, p)
    weights = rng.uniform(0.5, 2, 30)
    held_out = clone(model).fit(X, y, weights).result_.fit.loo
    expected = predict_by_refitting(model, X, y, LeaveOneOut(), weights)
    assert_close(held_out.get_predictions(-1), expected, rtol=1e-7)


@pytest.mark.parametrize(
    "cv",
    [
        RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
        ShuffleSplit(3, train_size=0.5, test_size=0.2, random_state=0),
    ],
)
@pytest.mark.parametrize("n", [50, 60000])
def test_fold_errors_equal_refitting_if_the_folds_are_not_a_partition(cv, n):
    X, y = make_regression_data(n, 10)
    expected = []
    for train, test in cv.split(X):
        predictions = kpls.PLS(2).fit(X[train], y[train]).predict(X[test])
        expected.append(np.mean((predictions - y[test]) ** 2))
    assert_close(kpls.PLS(2, cv=cv).fit(X, y).result_.cv.fold_error[:, 2], expected)


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize("model", [kpls.PLS(), kpls.Ridge(), kpls.Ridge(select="loo")])
def test_groups_prevent_leakage_between_replicates(model, rng):
    X = np.repeat(rng.normal(size=(25, 40)), 3, axis=0)
    y = np.repeat(rng.normal(size=25), 3)
    groups = np.repeat([f"sample {index}" for index in range(25)], 3)
    assert model.fit(X, y).result_.cv.error.min() < 0.3 * y.var()
    table = model.fit(X, y, groups=groups).result_.cv
    assert table.error.min() > 0.6 * y.var()
    folds_by_group = table.held_out_in.values.reshape(25, 3)
    assert (np.ptp(folds_by_group, axis=1) == 0).all()
    with pytest.raises(ValueError, match="both sides"):
        kpls.PLS(cv=KFold(4)).fit(X, y, groups=groups)


def test_fold_error_is_finite_if_the_target_dof_exceeds_the_fold_rank():
    result = kpls.Ridge(dof=[5, 38], cv=4).fit(*make_regression_data(40, 60)).result_
    assert np.isfinite(result.cv.error).all()


def test_unseeded_splitter_gives_every_response_the_same_folds():
    X, y = make_regression_data()
    errors = kpls.PLS(2, cv=KFold(5, shuffle=True)).fit(X, np.c_[y, y]).result_.cv.error
    assert_close(errors[0], errors[1])


@pytest.mark.parametrize(("n", "fold_count"), [(53, 10), (40, 3)])
def test_integer_cv_gives_the_folds_of_scikit_learn(n, fold_count, rng):
    X = rng.normal(size=(n, 4))
    y = rng.normal(size=n)
    fold_indices = kpls.PLS(cv=fold_count).fit(X, y).result_.cv.held_out_in.values
    splitter = KFold(fold_count, shuffle=True, random_state=0)
    for fold, (_, test) in enumerate(splitter.split(X)):
        assert np.flatnonzero(fold_indices == fold).tolist() == test.tolist()
