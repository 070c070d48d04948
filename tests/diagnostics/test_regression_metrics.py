"""Regression metrics and their jackknife standard errors."""

import numpy as np
import pytest
import xarray as xr
from sklearn.model_selection import PredefinedSplit
from support import assert_close_relative, load_reference

import kpls

X, y = kpls.datasets.load("gasoline")


@pytest.mark.parametrize(("case", "preprocess"), [("plain", None), ("msc", kpls.MSC())])
def test_metrics_match_r(case, preprocess):
    model = kpls.PLS(4, scale=False, preprocess=preprocess, cv=PredefinedSplit(np.arange(50) % 5))
    table = model.fit(X[:50], y[:50]).result_.metrics(X[50:], y[50:])
    expected = load_reference("metrics")[case]
    assert_close_relative([table[name] for name in expected], list(expected.values()), rtol=1e-7)


def test_prediction_metrics_and_standard_errors_match_their_definitions():
    result = kpls.PLS(3).fit(X[::2], y[::2]).result_
    X_test = X[1::2]
    y_test = y[1::2].to_numpy()
    groups = np.arange(30) // 3
    predictions = result.predict(X_test, "observation", level=0.5)
    names = ["rmsep", "bias", "sep", "slope", "rpd"]

    def compute_metrics(rows):
        observed = y_test[rows]
        predicted = predictions.estimate.values[rows]
        errors = predicted - observed
        rmsep = np.sqrt(np.mean(errors**2))
        slope, _ = np.polyfit(observed, predicted, deg=1)
        return [rmsep, errors.mean(), errors.std(ddof=1), slope, observed.std(ddof=1) / rmsep]

    table = result.metrics(X_test, y_test, level=0.5, groups=groups)
    assert_close_relative([table[name] for name in names], compute_metrics(slice(None)))
    jackknife_values = [compute_metrics(groups != group) for group in range(10)]
    expected_se = np.sqrt(10 - 1) * np.std(jackknife_values, axis=0)
    assert_close_relative([table[f"{name}_se"] for name in names], expected_se)
    assert table.coverage == np.mean((predictions.lower < y_test) & (y_test < predictions.upper))
    assert result.metrics(X_test, y_test, level=0.9999).coverage_se > 0.02


def test_replicated_rows_do_not_change_metrics_or_standard_errors():
    rows = np.arange(180) // 3
    folds = np.arange(60) % 5
    original = kpls.PLS(3, cv=PredefinedSplit(folds)).fit(X, y)
    replicated = kpls.PLS(3, cv=PredefinedSplit(folds[rows]))
    replicated.fit(X.values[rows], y.values[rows], groups=rows)
    xr.testing.assert_allclose(replicated.result_.metrics(), original.result_.metrics())
