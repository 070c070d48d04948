"""Responses that are cross-validated together get the same results as each does alone."""

import pytest
from sklearn.base import clone
from support import METHODS, assert_close, make_regression_data


@pytest.mark.parametrize("name", ["PLS", "PCR", "Ridge", "KernelPLS", "KNN", "SparsePLS"])
def test_held_out_predictions_match_single_response_fit(name, rng):
    X, _ = make_regression_data()
    Y = rng.normal(size=(40, 11))
    results = clone(METHODS[name]).fit(X, Y).result_
    expected = clone(METHODS[name]).fit(X, Y[:, 7]).result_
    assert_close(results[7].cv.prediction, expected.cv.prediction)
