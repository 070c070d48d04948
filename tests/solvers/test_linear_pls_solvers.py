"""The accuracy and resource use of linear PLS on small, large, tall and wide data."""

import tracemalloc

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from support import assert_close, make_regression_data

import kpls


@pytest.mark.parametrize("shape", [(50, 8), (30, 300), (400, 350), (30000, 20), (60, 12000)])
@pytest.mark.parametrize("scale", [True, False])
def test_every_solver_matches_scikit_learn(shape, scale):
    X, y = make_regression_data(*shape)
    X = X * np.linspace(1, 5, shape[1]) + 20
    X_new = X[:20] + 1
    model = kpls.PLS(4, scale=scale).fit(X, y)
    assert_close(model.predict(X_new), PLSRegression(4, scale=scale).fit(X, y).predict(X_new))
    assert_close(X @ model.coef_ + model.intercept_, model.result_.fitted)
    jacobian = model.result_.fit.path.coefficient_jacobian(4)
    assert_close(jacobian.row_norms(), np.linalg.norm(jacobian.factor(), axis=1))


def test_large_fit_with_fixed_components_defers_decomposition(monkeypatch):
    X, y = make_regression_data(n=400, p=350)
    with monkeypatch.context() as patch:
        for function_name in ("svd", "eigh"):
            patch.setattr(
                np.linalg, function_name, lambda *_, **__: pytest.fail("X was decomposed")
            )
        model = kpls.PLS(5).fit(X, y)
        assert_close(model.predict(X), X @ model.coef_ + model.intercept_)
    assert kpls.check_jacobian(model, X, y, X[:3]) < 1e-6


@pytest.mark.parametrize("shape", [(20000, 10), (20, 20000)])
@pytest.mark.parametrize("model", [kpls.PLS(max_components=5), kpls.Ridge([1e4, 1e5])])
def test_memory_is_not_quadratic_in_larger_dimension(shape, model):
    X, y = make_regression_data(*shape)
    tracemalloc.start()
    result = model.fit(X, y).result_
    _outputs = [
        result.conf_int(adjust="sidak"),
        result.leverage,
        result.predict(X),
        result.to_dataset(),
    ]
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    square_matrix_bytes = 8 * max(shape) ** 2
    assert peak_bytes < square_matrix_bytes / 40
