"""PLSDA's nested cross-validation, covariates and replicates."""

import pickle

import numpy as np
import pytest
from sklearn.model_selection import RepeatedKFold, ShuffleSplit
from support import assert_close

import kpls


def make_confounded_classes(class_count=2, effect=0.0):
    """Return X and classes. Column 0 is a confounder; columns 1 to 5 shift by `effect`."""
    rng = np.random.default_rng(0)
    classes = np.arange(120) % class_count
    X = rng.normal(size=(120, 60))
    X[:, 0] += 2 * classes
    X[:, 1:6] += effect * classes[:, None]
    return X, classes


@pytest.mark.parametrize(
    ("class_sizes", "options"), [((10, 10), {"n_components": 2}), ((15, 6), {"max_components": 4})]
)
def test_metrics_are_unbiased_on_noise(class_sizes, options):
    classes = np.repeat(range(len(class_sizes)), class_sizes)
    metrics_by_seed = []
    for seed in range(100):
        X = np.random.default_rng(seed).normal(size=(len(classes), 100))
        metrics = kpls.PLSDA(**options).fit(X, classes).result_.metrics()
        metrics_by_seed.append([metrics.auc, metrics.balanced_accuracy, metrics.log_loss])
    auc, balanced_accuracy, log_loss = np.mean(metrics_by_seed, axis=0)
    fractions = np.divide(class_sizes, len(classes))
    assert auc == pytest.approx(0.5, abs=0.04)
    assert balanced_accuracy == pytest.approx(0.5, abs=0.04)
    assert log_loss > -fractions @ np.log(fractions)


@pytest.mark.parametrize("class_count", [2, 3])
def test_predictions_of_a_fold_do_not_depend_on_its_labels(class_count):
    X, classes = make_confounded_classes(class_count, effect=1)
    folds = [(np.delete(np.arange(120), test), test) for test in np.split(np.arange(120), 4)]
    permuted = classes.copy()
    permuted[:30] = np.roll(classes[:30], 1)
    model = kpls.PLSDA(cv=folds, max_components=5)
    expected = model.fit(X, classes).result_._held_out
    actual = model.fit(X, permuted).result_._held_out
    assert_close(actual.log_probabilities[:30], expected.log_probabilities[:30], 1e-5)


@pytest.mark.parametrize("select", ["cv", "loo"])
def test_leave_one_out_is_not_pessimistic_without_components(select):
    X, classes = make_confounded_classes()
    metrics = kpls.PLSDA(select=select).fit(X[:21], classes[:21]).result_.at(0).metrics()
    assert metrics.auc == metrics.balanced_accuracy == 0.5


def test_nested_cross_validation_is_deferred():
    result = kpls.PLSDA().fit(*make_confounded_classes()).result_
    assert "_held_out" not in vars(result)
    assert "baseline_auc" not in result.metrics()
    assert pickle.loads(pickle.dumps(result)).metrics().equals(result.metrics())


@pytest.mark.parametrize("class_count", [2, 3])
def test_step_zero_predicts_from_the_covariates(class_count, tmp_path):
    X, classes = make_confounded_classes(class_count)
    model = kpls.PLSDA(covariates=[0]).fit(X, classes)
    assert model.result_.step == 0
    covariates_only = X * (np.arange(60) == 0)
    assert_close(model.predict_proba(covariates_only), model.predict_proba(X))
    assert model.transform(X).shape == (120, 0)
    assert "baseline AUC" in model.result_.summary().facts
    model.result_.save(tmp_path / "model.nc")
    loaded = kpls.load(tmp_path / "model.nc")
    assert_close(loaded.predict(X).probability, model.predict_proba(X))
    assert loaded.metrics().equals(model.result_.metrics())


@pytest.mark.parametrize("kernel", [None, "rbf"])
@pytest.mark.parametrize("class_count", [2, 3])
def test_baseline_is_step_zero_and_predictors_average_the_steps(class_count, kernel):
    X, classes = make_confounded_classes(class_count, effect=2)
    options = {"kernel": kernel, "gamma": "median"} if kernel else {}
    result = kpls.PLSDA(covariates=[0], max_components=4, **options).fit(X, classes).result_
    metrics = result.metrics()
    assert metrics.auc > metrics.baseline_auc > 0.8
    assert_close(metrics.baseline_log_loss, result.at(0).metrics().log_loss)
    step_weights = result._calibration.calibrate()[0]
    for fit, predictor in zip(result._calibration.fits, result._predictors, strict=True):
        step_predictions = fit.path.predict(X, range(len(step_weights)))
        assert_close(predictor(X)[:, 0], step_predictions @ step_weights)


@pytest.mark.parametrize("group_size", [1, 2], ids=["samples", "pairs"])
@pytest.mark.parametrize("class_count", [2, 3])
def test_identical_replicates_count_once(class_count, group_size):
    X, classes = make_confounded_classes(class_count, effect=1)
    model = kpls.PLSDA(max_components=4, priors="equal")
    rows = np.arange(24)
    expected = model.fit(X[rows], classes[rows], groups=rows // group_size).result_
    rows = rows.repeat(5)
    actual = model.fit(X[rows], classes[rows], groups=rows // group_size).result_
    assert_close(actual.predict(X[24:]).probability, expected.predict(X[24:]).probability, 1e-3)
    assert_close(actual.metrics().log_loss, expected.metrics().log_loss, 1e-3)
    assert_close(actual.metrics().auc_lower, expected.metrics().auc_lower, 1e-3)


@pytest.mark.parametrize(
    ("options", "groups"),
    [
        ({"cv": RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)}, None),
        ({"cv": ShuffleSplit(1, test_size=0.3, random_state=0)}, None),
        ({"select": "cv-1se"}, None),
        ({}, np.arange(120) // 60),
    ],
    ids=["repeated", "single split", "cv-1se", "two batches"],
)
def test_nested_cross_validation_supports_any_splits(options, groups):
    X, classes = make_confounded_classes(effect=2)
    result = kpls.PLSDA(**options).fit(X, classes, groups=groups).result_
    assert result.metrics().balanced_accuracy > 0.9
