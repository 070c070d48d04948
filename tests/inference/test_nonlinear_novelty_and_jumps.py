"""The novelty test and the partial-effect bands of nonlinear models keep their levels."""

import numpy as np
import pytest

import kpls


def test_novelty_flags_rows_outside_training_data_at_nominal_rate(rng):
    X = rng.normal(size=(2300, 1)) + 0.3 * rng.normal(size=(2300, 2))
    y = np.sin(2 * X[:, 0]) * X[:, 1] + 0.1 * rng.normal(size=2300)
    result = kpls.KernelPLS().fit(X[:300], y[:300]).result_
    assert result.outliers(X[300:]).outlier.mean() == pytest.approx(0.05, abs=0.025)
    assert result.outliers([[1, -1], [9, 9], [0, 0]]).outlier.values.tolist() == [True, True, False]
    assert result.outliers().outlier.sum() <= 15


def test_partial_effect_band_covers_step_function(rng):
    covered_count = 0
    for _ in range(10):
        X = rng.normal(size=(150, 3))
        y = 2.0 * (X[:, 0] > 0) + X[:, 1] + 0.3 * rng.normal(size=150)
        effect = kpls.KNN(5).fit(X, y).result_.effects(0)
        true_effect = 2.0 * (effect.point.values > 0)
        true_effect -= np.interp(X[:, 0], effect.point, true_effect).mean()
        covered_count += bool(((effect.lower < true_effect) & (true_effect < effect.upper)).all())
    assert covered_count >= 9
