"""The estimators pass scikit-learn's checks, and work in its pipelines and searches."""

import numpy as np
import pytest
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import check_is_fitted, validate_data
from support import assert_close, compute_gaussian_weights, compute_landweber_filter

import kpls

EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "weights are precisions, not counts"
}


class UnivariateAdapter(RegressorMixin, BaseEstimator):
    """Fits a univariate smoother to every column, so that each is validated, and keeps the best."""

    def __init__(self, smoother):
        self.smoother = smoother

    def fit(self, X, y):
        smoothers = [clone(self.smoother).fit(column, y) for column in split_columns(X)]
        validate_data(self, X, skip_check_array=True)
        self.n_features_in_ = len(smoothers)
        self.column_index_ = np.argmin(
            [smoother.result_.path.rss[..., 0].sum() for smoother in smoothers]
        )
        self.smoother_ = smoothers[self.column_index_]
        return self

    def predict(self, X):
        check_is_fitted(self)
        predictions = [self.smoother_.predict(column) for column in split_columns(X)]
        validate_data(self, X, reset=False, skip_check_array=True)
        return predictions[self.column_index_]

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def split_columns(X):
    """Return the columns of X; or X itself if it is sparse or empty, for the smoother to reject."""
    X = X if issparse(X) else np.asarray(X)
    if X.ndim == 1:
        raise ValueError("Reshape your data: the adapter takes a table.")
    return [X] if issparse(X) or not X.shape[1] else np.hsplit(X, X.shape[1])


@pytest.mark.parametrize(
    "model",
    [
        kpls.PLS(),
        kpls.PLS(2),
        kpls.PLS2(),
        kpls.PLSDA(),
        kpls.PLSDA(kernel="rbf", max_components=5),
        kpls.PCR(),
        kpls.SparsePLS(sparsity=0.5, max_components=3),
        kpls.Ridge(),
        kpls.OLS(),
        kpls.KernelPLS(max_components=5),
        kpls.KernelPCR(),
        kpls.KernelRidge(),
        kpls.KernelFilter(compute_landweber_filter, [1, 100]),
        kpls.LinearFilter(compute_landweber_filter, [10, 1000]),
        kpls.KNN(),
        kpls.LinearSmoother(compute_gaussian_weights),
        kpls.NumericalJacobian(LinearRegression()),
        UnivariateAdapter(kpls.SmoothingSpline()),
        UnivariateAdapter(kpls.LocalPolynomial()),
    ],
    ids=lambda model: repr(model)[:40],
)
def test_estimator_passes_scikit_learn_checks(model):
    checks = check_estimator(
        model, expected_failed_checks=EXPECTED_FAILURES, on_fail=None, on_skip=None
    )
    failures = [
        (check["check_name"], check["exception"]) for check in checks if check["status"] == "failed"
    ]
    assert failures == []


def test_grid_search_of_a_pipeline_equals_a_direct_fit(ozone):
    X, y = ozone
    pipeline = make_pipeline(StandardScaler(), kpls.PLS(scale=False))
    search = GridSearchCV(pipeline, {"pls__n_components": [0, 3]}).fit(X, y)
    assert_close(search.predict(X), kpls.PLS(3).fit(X, y).predict(X))
