"""Verification of a method's Jacobians against finite differences and their dense forms."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from ..core.capabilities import SupportsCoefficients, supports
from ..core.jacobians import Jacobian
from ..core.path import Path, compute_estimate
from ..estimators.estimator import Estimator
from ..results.result import Result
from ..utils.arrays import Array
from ..utils.validation import validate_number

# Cost thresholds
_DIRECTION_COUNT = 3  # the number of random directions in y, each of which costs two refits

_FITTED_VALUES = "fitted values"  # the name of the only output whose Jacobian is square


def check_jacobian(
    model: Estimator,
    X: Any,
    y: Any,
    X_new: Any = None,
    *,
    sample_weight: Any = None,
    rtol: float = 1e-5,
    step_size: float = 1e-6,
) -> float:
    """Check a model's Jacobians at its selected step, and return the largest relative error.

    The Jacobians of the fitted values, of the predictions at `X_new` and of the coefficients are
    compared with central differences along random directions. Each one's transpose, row norms,
    factor, diagonal and trace are compared with its dense form, so keep the data small.

    Parameters
    ----------
    model : Estimator
        Any kpls regressor. It is cloned.
    X : array-like of shape (n_samples, n_features)
        The training inputs.
    y : array-like of shape (n_samples,) or (n_samples, n_responses)
        The response. Of several, each is perturbed in turn with the others held fixed.
    X_new : array-like of shape (n_new, n_features), optional
        The rows at which to check predictions.
    sample_weight : array-like of shape (n_samples,), optional
        Precision weights: row i has noise variance σ²/wᵢ.
    rtol : float, default=1e-5
        The largest error allowed, relative to the largest entry of the expected value.
    step_size : float, default=1e-6
        The finite-difference increment, relative to the standard deviation of y.

    Returns
    -------
    float
        The largest relative error of all comparisons.

    Raises
    ------
    AssertionError
        If an error exceeds `rtol`. The message names the first such quantity.

    Examples
    --------
    >>> import kpls
    >>> X, y = kpls.datasets.load("ozone")
    >>> kpls.check_jacobian(kpls.PLS(n_components=3), X, y, X[:5]) < 1e-6
    True
    """
    rtol = validate_number("rtol", rtol)
    step_size = validate_number("step_size", step_size)
    fitted_model = clone(model).fit(X, y, sample_weight=sample_weight)
    errors = []
    for result in fitted_model._response_results:
        for quantity, (actual, expected) in _collect_comparisons(result, X_new, step_size).items():
            error = float(np.max(np.abs(actual - expected)) / (np.max(np.abs(expected)) or 1))
            if not error <= rtol:  # NaN also fails
                raise AssertionError(
                    f"The Jacobian is off by {error:.2g} (relative error, rtol={rtol:g}) in: "
                    f"{quantity}."
                )
            errors.append(error)
    return max(errors)


class _Output(NamedTuple):
    """A vector that depends on y: its Jacobian in √w·y, and a function from a path to its value."""

    jacobian: Jacobian
    evaluate: Callable[[Path], Array]


def _collect_outputs(result: Result, X_new: Any) -> dict[str, _Output]:
    """Return the fitted values, and any predictions at `X_new` and coefficients, by name."""
    fit = result.fit
    step = result.step
    outputs = {
        _FITTED_VALUES: _Output(
            fit.get_jacobian(step), lambda path: fit.data.sqrt_weights * path.fitted(step)
        )
    }
    if X_new is not None:
        new_rows = result.labels.read_new_rows(X_new)[0].X
        outputs["predictions"] = _Output(
            fit.get_prediction_jacobian(step, new_rows),
            lambda path: compute_estimate(path, step, new_rows),
        )
    if supports(fit.path, SupportsCoefficients):
        outputs["coefficients"] = _Output(
            fit.get_coefficient_jacobian(step), lambda path: compute_estimate(path, step, None)
        )
    return outputs


def _collect_comparisons(
    result: Result, X_new: Any, step_size: float
) -> dict[str, tuple[Any, Any]]:
    """Return the (actual, expected) values of each quantity that is checked for one response.

    `X_new` holds the rows at which to check predictions, or is None. `step_size` is the
    finite-difference increment, relative to the standard deviation of y.
    """
    fit = result.fit
    outputs = _collect_outputs(result, X_new)
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(fit.data.n, _DIRECTION_COUNT))
    increment = step_size * (fit.y.std() or 1.0)
    perturbed_paths = []
    for direction in directions.T:
        shift = increment * direction / fit.data.sqrt_weights
        perturbed_paths.append((fit.design.fit(fit.y + shift), fit.design.fit(fit.y - shift)))

    comparisons = {}
    if "dof_se" not in fit.approximation_errors:  # a Monte Carlo DoF is not the exact trace
        dense_trace = np.trace(outputs[_FITTED_VALUES].jacobian.to_dense())
        comparisons["DoF"] = (fit.path.dof[result.step], dense_trace)
    for name, (jacobian, evaluate) in outputs.items():
        dense = jacobian.to_dense()
        factor = jacobian.factor()
        random_vector = rng.normal(size=jacobian.shape[0])
        differences = [evaluate(upper) - evaluate(lower) for upper, lower in perturbed_paths]
        slopes = np.transpose(differences) / 2 / increment
        comparisons |= {
            f"apply of the {name}, against finite differences": (
                jacobian.apply(directions),
                slopes,
            ),
            f"to_dense of the {name}": (dense @ directions, slopes),
            f"apply_transposed of the {name}": (
                jacobian.apply_transposed(random_vector),
                random_vector @ dense,
            ),
            f"row_norms of the {name}": (jacobian.row_norms(), np.linalg.norm(dense, axis=1)),
            f"factor of the {name}": (
                factor @ (random_vector @ factor),
                dense @ (random_vector @ dense),
            ),
        }
        if name == _FITTED_VALUES:
            comparisons["diagonal"] = (jacobian.diagonal(), dense.diagonal())
            comparisons["trace"] = (jacobian.trace(), dense.trace())
    return comparisons
