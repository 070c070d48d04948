"""Limits at rows whose inputs are imputed, and at complete rows of the same model."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.compose import make_column_transformer
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import kpls

NOISE_SD = 0.5
TRAIN = slice(300)
COMPLETE = slice(300, 800)
IMPUTED = slice(800, None)


def make_data(missing_value=np.nan, missing_rate=0.1):
    """Return X, y and the true function. The IMPUTED rows lack columns a and b."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, 5))
    true_mean = 3 * X[:, 0] + 2 * X[:, 1] + X[:, 2]
    X[TRAIN, :2][rng.random((300, 2)) < missing_rate] = missing_value
    X[IMPUTED, :2] = missing_value
    y = true_mean + NOISE_SD * rng.normal(size=1300)
    return pd.DataFrame(X, columns=[*"abcde"]), y, true_mean


def compute_coverage(table, values):
    return np.mean((table.lower.values <= values) & (values <= table.upper.values))


def fit_result(model, X, y):
    return model.fit(X[TRAIN], y[TRAIN]).result_


NESTED = make_pipeline(SimpleImputer(missing_values=-999), StandardScaler())
CASES = {
    "simple": (SimpleImputer(), np.nan),
    "sentinel": (SimpleImputer(missing_values=-999), -999),
    "nested": (make_column_transformer((NESTED, ["b", "a"]), remainder="passthrough"), -999),
    "scaled_first": ([StandardScaler(), SimpleImputer()], np.nan),
    "recoded": ([FunctionTransformer(lambda X: X.mask(X == -999)), SimpleImputer()], -999),
    "nearest": (KNNImputer(weights="distance"), np.nan),
    "iterative": (IterativeImputer(), np.nan),
}


@pytest.mark.parametrize(("steps", "missing_value"), CASES.values(), ids=CASES)
def test_intervals_cover_imputed_and_complete_rows(steps, missing_value):
    X, y, true_mean = make_data(missing_value)
    result = fit_result(kpls.PLS(preprocess=steps), X, y)
    assert 0.9 < compute_coverage(result.predict(X[IMPUTED]), true_mean[IMPUTED]) < 0.995
    for interval in ("observation", "cv"):
        assert 0.9 < compute_coverage(result.predict(X[IMPUTED], interval), y[IMPUTED]) < 0.995
        table = result.predict(X[COMPLETE], interval)
        assert compute_coverage(table, y[COMPLETE]) > 0.9
        # The pooled noise, which includes the imputed training rows, is 2.5 times NOISE_SD.
        assert (table.upper - table.estimate).mean() < 1.6 * 1.96 * NOISE_SD


@pytest.mark.parametrize("method", [kpls.Ridge, kpls.KernelRidge])
def test_intervals_cover_imputed_rows_after_complete_training_rows(method):
    X, y, _ = make_data(missing_rate=0)
    model = method(preprocess=SimpleImputer())
    result = fit_result(model, X, y)
    assert result.metrics(X[IMPUTED], y[IMPUTED]).coverage > 0.9
    table = result.predict(X[IMPUTED], "observation", target="estimate")
    assert compute_coverage(table, y[IMPUTED]) > 0.9
    _, sd = model.predict(X[IMPUTED], return_std=True)
    assert sd.mean() == pytest.approx(np.sqrt(9 + 4 + NOISE_SD**2), rel=0.15)


def test_sentinel_counts_only_in_the_columns_of_its_imputer():
    X, y, _ = make_data(missing_rate=0)
    steps = make_column_transformer((SimpleImputer(missing_values=0), [0]), remainder="passthrough")
    result = fit_result(kpls.PLS(preprocess=steps), X, y)
    table = result.predict(np.array([[1, 0, 1, 1, 1], [0, 1, 1, 1, 1]]), "observation")
    np.testing.assert_allclose((table.upper - table.estimate) / 1.96, [NOISE_SD, 3], rtol=0.2)


def test_intervals_cover_with_categorical_columns_and_several_responses():
    X, y, _ = make_data()
    X["e"] = np.where(X.e > 0, "high", "low")
    steps = make_column_transformer((OneHotEncoder(), ["e"]), remainder=KNNImputer())
    Y = np.c_[y, -10 * y]
    result = fit_result(kpls.PLS(preprocess=steps), X, Y)
    assert (result.metrics(X[IMPUTED], Y[IMPUTED]).coverage > 0.9).all()


def test_contrasts_include_imputation_error_and_kernel_derivatives_reject_it():
    X, y, _ = make_data()
    result = fit_result(kpls.KernelRidge(preprocess=SimpleImputer()), X, y)
    assert result.predict(X[-2:], contrasts=[1, -1]).upper > 1.96 * np.sqrt(9 + 4)
    with pytest.raises(ValueError, match="preprocess imputes"):
        result.predict(X[-2:], derivative=1, feature="c")


def test_wide_rows_with_distinct_patterns_do_not_depend_on_their_batch():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(160, 1)) + 0.5 * rng.normal(size=(160, 200))
    y = X[:, 0] + 0.2 * rng.normal(size=160)
    X[rng.random(X.shape) < 0.1] = np.nan
    result = kpls.PLS(preprocess=SimpleImputer()).fit(X[:60], y[:60]).result_
    table = result.predict(X[60:], "observation")
    assert compute_coverage(table, y[60:]) > 0.88
    np.testing.assert_allclose(result.predict(X[-1:], "observation").upper, table.upper[-1])


@pytest.mark.parametrize("name", ["simple", "sentinel", "scaled_first"])
def test_loaded_and_unpickled_models_give_the_same_limits(name, tmp_path):
    steps, missing_value = CASES[name]
    X, y, _ = make_data(missing_value)
    original = fit_result(kpls.PLS(preprocess=steps, covariates=["c"]), X, y)
    unpickled = pickle.loads(pickle.dumps(original))
    original.save(tmp_path / "model.nc")
    for restored in (kpls.load(tmp_path / "model.nc"), unpickled):
        for interval in ("mean", "observation", "cv"):
            expected = original.predict(X[795:805], interval)
            xr.testing.assert_allclose(restored.predict(X[795:805], interval), expected, rtol=1e-10)


def test_coef_exists_unless_a_number_marks_missing_entries():
    X, y, _ = make_data()
    model = kpls.PLS(preprocess=SimpleImputer(add_indicator=True)).fit(X[TRAIN], y[TRAIN])
    expected = model.predict(X[COMPLETE])
    np.testing.assert_allclose(X[COMPLETE] @ model.coef_ + model.intercept_, expected, atol=1e-10)
    model = kpls.PLS(preprocess=SimpleImputer(missing_values=-999)).fit(X.fillna(-999), y)
    assert not hasattr(model, "coef_")
