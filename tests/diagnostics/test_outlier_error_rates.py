"""The false positive rates and the power of the outlier flags."""

import numpy as np
import pytest

import kpls


@pytest.mark.parametrize(("n", "p"), [(100, 10), (40, 200)])
def test_t2_and_q_flags_have_the_nominal_false_positive_rate(n, p, rng):
    rates = []
    for _ in range(25):
        factors = rng.normal(size=(n + 200, 3))
        X = factors @ rng.normal(size=(3, p)) + 0.5 * rng.normal(size=(n + 200, p))
        y = factors[:n].sum(axis=1) + rng.normal(size=n)
        result = kpls.PLS(3).fit(X[:n], y).result_
        tables = [result.outliers(), result.outliers(X[n:])]
        rates.append(
            [table[flag].mean() for table in tables for flag in ("t2_outlier", "q_outlier")]
        )
    np.testing.assert_allclose(np.mean(rates, axis=0), 0.05, atol=0.025)


def test_t2_flags_rows_in_the_component_span_and_q_rows_orthogonal_to_it(ozone):
    X, y = ozone
    result = kpls.PCR(2).fit(X, y).result_
    first_and_third_directions = kpls.PCR(3).fit(X, y).result_.weights.values.T[[0, 2]]
    table = result.outliers(X.mean().values + 20 * X.std().values * first_and_third_directions)
    assert table.t2_outlier.values.tolist() == [True, False]
    assert table.q_outlier.values.tolist() == [False, True]


@pytest.mark.parametrize("model", [kpls.PLS(), kpls.Ridge(), kpls.KernelPLS(), kpls.SparsePLS(4)])
def test_corrupted_responses_are_flagged(model):
    X, y = kpls.datasets.load("gasoline")
    result = model.fit(X, y).result_
    shift = 20 * float(result.metrics().rmsecv)
    assert result.outliers().y_outlier.sum() <= 1
    for rows in ([3], [41], [10, 30, 50]):
        table = model.fit(X, y + shift * np.isin(np.arange(60), rows)).result_.outliers()
        assert table.y_outlier[rows].all()
        assert table.outlier[rows].all()
        assert table.y_outlier.sum() <= len(rows) + 1


def test_combined_flag_has_the_nominal_false_positive_rate_under_weights(rng):
    rates = []
    for _ in range(60):
        factors = rng.normal(size=(280, 3))
        X = factors @ rng.normal(size=(3, 10)) + 0.5 * rng.normal(size=(280, 10))
        weights = rng.uniform(0.2, 5, 80)
        y = factors[:80].sum(axis=1) + 3 * rng.normal(size=80) / weights**0.5
        result = kpls.PCR(3).fit(X[:80], y, weights).result_
        training = result.outliers()
        new_rows = result.outliers(X[80:])
        rates.append([training.outlier.mean(), new_rows.outlier.mean(), training.y_outlier.any()])
    training_rate, new_row_rate, response_family_rate = np.mean(rates, axis=0)
    assert abs(training_rate - 0.05) < 0.02
    assert abs(new_row_rate - 0.05) < 0.02
    assert response_family_rate <= 0.1


def test_response_flag_accounts_for_heteroskedasticity(rng):
    false_positives = []
    detections = []
    for _ in range(30):
        X = rng.lognormal(0, 0.7, (200, 3))
        y = X[:, 0] * (1 + 0.05 * rng.normal(size=200))
        false_positives.append(kpls.OLS().fit(X, y).result_.outliers().y_outlier.any())
        lowest_noise_row = X[:, 0].argmin()
        y[lowest_noise_row] += 0.3  # far above this row's noise, but not that of the largest y
        detections.append(kpls.OLS().fit(X, y).result_.outliers().y_outlier[lowest_noise_row])
    assert np.mean(false_positives) <= 0.2
    assert np.mean(detections) >= 0.7
