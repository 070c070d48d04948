"""Estimators that wrap a user's smoother matrix or scikit-learn regressor."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from inspect import Parameter, signature
from typing import Any, override

import pandas as pd
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
lazy from sklearn.pipeline import Pipeline

from ..core.data import Data
from ..core.design import Design
from ..preprocessing.stages import clone_with_seed
from ..smoothers.user_defined import NumericalDesign, SmootherDesign, TrainingOnlySmoother
from ..utils.arrays import Array
from ..utils.validation import validate_number
from .estimator import Estimator


@dataclass(eq=False, repr=False)
class LinearSmoother(Estimator):
    """The fit ŷ = S y for a user-defined smoother matrix S.

    Sample weights describe the noise variance, and do not change S.

    Parameters
    ----------
    smoother : matrix or callable
        S itself, dense or sparse; a function ``smoother(X)`` that builds it; or, to predict and
        cross-validate too, ``smoother(X_train, X_new)``, with a row for each new row.
    select : str or callable, default="auto"
        The rule that selects the step. It has no effect, since the path has one step.
    cv : int, splitter or list of splits, optional
        The cross-validation folds. By default 10, or leave-one-out for up to 30 rows or groups.
    noise : str or float, default="auto"
        A known σ, or the estimator of σ²: "dof" is RSS/(n − DoF), "residual" divides RSS by its
        expectation for unit noise, "robust" allows heteroskedasticity, and "auto" is "dof" unless
        the residuals reject constant variance.
    preprocess : transformer, pipeline or list, optional
        Transformers that are applied to X and to new rows, and refitted in each fold.

    Attributes
    ----------
    result_ : Result or MultiResult
        The fit and all its inference. It is a `MultiResult` if y has two dimensions.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if all are strings.

    Examples
    --------
    >>> import numpy as np
    >>> S = np.full((4, 4), 0.25)
    >>> LinearSmoother(S).fit([[0], [1], [2], [3]], [1, 3, 2, 6]).result_.dof
    1.0
    """

    smoother: Any

    @override
    def design(self, data: Data) -> Design:
        smoother = self.smoother
        if isinstance(smoother, str):
            raise ValueError(f"smoother must be a matrix or a function, got smoother={smoother!r}.")
        if not _accepts_new_rows(smoother):
            smoother = TrainingOnlySmoother(smoother)
        design = SmootherDesign(data, smoother)
        # Validate and copy the matrix now, before the user can modify it.
        _ = design.training_matrix
        return design


def _accepts_new_rows(smoother: Any) -> bool:
    """Return whether `smoother` has a second parameter that is required or defaults to None."""
    if not callable(smoother):
        return False
    parameters = list(signature(smoother).parameters.values())
    return len(parameters) > 1 and parameters[1].default in (Parameter.empty, None)


@dataclass(eq=False, repr=False)
class NumericalJacobian(Estimator):
    """Any scikit-learn regressor, differentiated by finite differences at 2n refits a Jacobian.

    The DoF is conditional on the fitted structure: it omits the cost of discontinuities in y,
    such as the splits of a tree.

    Parameters
    ----------
    estimator : regressor
        The regressor. It is cloned, and any ``random_state`` left at None is fixed. A pipeline
        receives the column names, and its final estimator the sample weights.
    step_size : float, default=1e-4
        The finite-difference increment, relative to the standard deviation of y. An iterative
        regressor's tolerance must be well below it.
    select : str or callable, default="auto"
        The rule that selects the step. It has no effect, since the path has one step.
    cv : int, splitter or list of splits, optional
        The cross-validation folds. By default 10, or leave-one-out for up to 30 rows or groups.
    noise : str or float, default="auto"
        A known σ, or the estimator of σ²: "dof" is RSS/(n − DoF), "residual" divides RSS by its
        expectation for unit noise, "robust" allows heteroskedasticity, and "auto" is "dof" unless
        the residuals reject constant variance.
    preprocess : transformer, pipeline or list, optional
        Transformers that are applied to X and to new rows, and refitted in each fold.

    Attributes
    ----------
    result_ : Result or MultiResult
        The fit and all its inference. It is a `MultiResult` if y has two dimensions.
    coef_, intercept_ : ndarray, float
        The coefficients and intercept, if the regressor has a ``coef_`` for the columns of X.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from kpls import datasets
    >>> round(NumericalJacobian(LinearRegression()).fit(*datasets.load("mcycle")).result_.dof, 4)
    2.0
    """

    estimator: Any
    _: KW_ONLY
    step_size: float = 1e-4

    @override
    def design(self, data: Data) -> Design:
        if not (hasattr(self.estimator, "get_params") and hasattr(self.estimator, "predict")):
            raise ValueError(
                f"estimator must be a scikit-learn regressor, got estimator={self.estimator!r}."
            )
        fit_regressor = partial(_FittedRegressor, clone_with_seed(self.estimator))
        return NumericalDesign(data, fit_regressor, validate_number("step_size", self.step_size))


class _FittedRegressor:
    """A clone of `estimator`, fitted on construction to `data` and `y`, of shape (n,).

    The regressor receives copies, since it may modify its arguments, and X as a data frame if
    the columns have string names.

    Attributes
    ----------
    column_names : list of str or None
        The names that X is given.
    regressor : regressor
        The fitted clone.
    coef_ : array-like
        Its coefficients; empty if it has none.
    """

    def __init__(self, estimator: BaseEstimator, data: Data, y: Array):
        has_names = data.names is not None and all(isinstance(name, str) for name in data.names)
        self.column_names = data.names if has_names else None
        self.regressor = clone(estimator)
        fit_params = {}
        if data.is_weighted:
            fit_params[_find_weight_keyword(self.regressor)] = data.weights.copy()
        # Keywords such as "ridge__sample_weight" work only without metadata routing.
        with config_context(enable_metadata_routing=False):
            self.regressor.fit(self._copy_with_names(data.X), y.copy(), **fit_params)
        self.coef_ = getattr(self.regressor, "coef_", ())

    def predict(self, X: Array) -> Array:
        """Predict at the rows of `X`, of shape (n_samples, n_features)."""
        return self.regressor.predict(self._copy_with_names(X))

    def _copy_with_names(self, X: Array) -> Array | pd.DataFrame:
        """Return a copy of X, as a data frame if there are `column_names`."""
        if self.column_names is None:
            return X.copy()
        return pd.DataFrame(X, columns=self.column_names, copy=True)


def _find_weight_keyword(regressor: BaseEstimator) -> str:
    """Return the keyword of ``fit`` that passes weights to `regressor` or its last estimator."""
    final_step = regressor
    prefix = ""
    while isinstance(final_step, Pipeline):
        step_name, final_step = final_step.steps[-1]
        prefix += f"{step_name}__"
    accepts_weights = any(
        parameter.name == "sample_weight" or parameter.kind is Parameter.VAR_KEYWORD
        for parameter in signature(final_step.fit).parameters.values()
    )
    if not accepts_weights:
        raise ValueError(
            f"{type(final_step).__name__} takes no sample_weight. Omit sample_weight, or pass an "
            "estimator that supports it."
        )
    return f"{prefix}sample_weight"
