"""Ridge and principal component regression against scikit-learn and closed forms."""

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from support import assert_close, make_regression_data

import kpls

pytestmark = pytest.mark.parametrize("shape", [(40, 6), (20, 50)])


def test_weighted_ridge_matches_scikit_learn(shape, rng):
    X, y = make_regression_data(*shape)
    weights = rng.uniform(0.5, 2, len(y))
    model = kpls.Ridge(2.0, scale=False).fit(X, y, weights)
    assert_close(model.coef_, Ridge(2.0).fit(X, y, weights).coef_)


def test_ridge_dof_is_the_sum_of_its_filter_factors(shape):
    X, y = make_regression_data(*shape)
    eigenvalues = np.linalg.eigvalsh(np.corrcoef(X.T)) * (len(y) - 1)
    expected_dof = 1 + np.sum(eigenvalues / (eigenvalues + 2))
    assert_close(kpls.Ridge(2.0).fit(X, y).result_.dof, expected_dof)


def test_pcr_matches_scikit_learn_with_one_dof_per_component(shape):
    X, y = make_regression_data(*shape)
    model = kpls.PCR(5, scale=False).fit(X, y)
    pipeline = make_pipeline(PCA(5), LinearRegression()).fit(X, y)
    assert_close(model.result_.path.dof, np.arange(6) + 1)
    assert_close(model.predict(X + 1), pipeline.predict(X + 1))
