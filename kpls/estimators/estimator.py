"""The scikit-learn base class of all regression methods."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Self, override

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted
lazy from sklearn.metrics import r2_score

from ..core.data import Data
from ..core.design import Design
from ..core.path import UnavailableError
from ..inputs.alignment import order_responses, read_aligned, read_weights
from ..inputs.xarray_output import set_feature_attributes
from ..model_selection.criteria import validate_rule
from ..preprocessing.affine import NotAffineError
from ..preprocessing.stages import flatten_transformers
from ..results.multi import MultiResult
from ..results.result import Result
from ..results.steps import SelectionRule
from ..utils.arrays import Array
from ..utils.validation import validate_flags
from .config import Candidate, CandidateSet, EstimatorConfig, MethodConfig
from .fitting import fit_problem, read_problem
from .problem import Problem


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(RegressorMixin, BaseEstimator):
    """The base class of all regression methods.

    A subclass implements `design`. It may also set `one_input`, `default_rule`,
    `fixed_complexity` and `searched`, and implement `searched_values`.

    Parameters
    ----------
    select : str or callable, default="auto"
        The rule that selects a step of the path when the complexity is not fixed: "cv", "cv-1se",
        "loo", "reml", "gcv", "aic", "bic", "gmdl", or a function from ``result_.path`` to scores or
        to a step. "auto" is "cv" if there are `cv`, `groups` or a `preprocess` that learns from the
        rows, and otherwise the method's `default_rule`.
    cv : int, splitter or list of splits, optional
        The cross-validation folds. By default there are 10, shuffled with a fixed seed; up to 30
        rows, or 30 groups, each row or group is one fold.
    noise : {"auto", "dof", "residual", "robust"} or float, default="auto"
        The estimator of the noise variance σ²: RSS/(n − DoF) for "dof", and
        RSS/trace((I − J)(I − J)ᵀ) for "residual", where J is the Jacobian of the fitted values.
        "robust" allows heteroskedasticity, and a number is a known σ. "auto" is "dof" unless
        the residuals reject constant variance.
    preprocess : transformer, pipeline or list, optional
        Transformers that are applied to X and to new rows, and refitted in every fold and
        resample. Coefficients and regions refer to their output columns. Covariates are not
        transformed.

    Attributes
    ----------
    result_ : Result or MultiResult
        The fit and all its inference. It is a `MultiResult` if y has two dimensions.
    coef_ : ndarray of shape (n_features,) or (n_responses, n_features)
        The coefficients: ``X @ coef_.T + intercept_`` is the prediction, for the columns of X as
        passed. They exist for linear methods whose `preprocess` is affine; ``result_.coef``
        refers to the columns after `preprocess`.
    intercept_ : float or ndarray of shape (n_responses,)
        The intercept that goes with `coef_`.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if all are strings.
    one_input : bool
        Whether X must be a single column, which may then have one dimension.
    default_rule : str
        The selection rule for ``select="auto"``.
    fixed_complexity : bool
        Whether the user set the complexity, so that the last step of the path is used.
    searched : str
        The name of a second parameter, selected with the step if `searched_values` lists any.
    joint : bool
        Whether all columns of y form one model.

    Examples
    --------
    >>> import kpls
    >>> X, y = kpls.datasets.load("ozone")
    >>> kpls.PLS(select="bic").fit(X, y).predict(X[:2]).shape
    (2,)
    """

    select: SelectionRule = "auto"
    cv: Any = None
    noise: str | float = "auto"
    preprocess: Any = None

    # Under metadata routing, `groups` reaches `fit` without a call to `set_fit_request`.
    __metadata_request__fit: ClassVar = {"groups": True}

    one_input: ClassVar[bool] = False
    default_rule: ClassVar[str] = "cv"
    searched: ClassVar[str] = ""
    joint: ClassVar[bool] = False
    # Whether BLAS gets one thread on tall data, whose row chunks are then processed in parallel.
    _limits_blas_threads: ClassVar[bool] = False

    @property
    def fixed_complexity(self) -> bool:
        """Whether the user set the complexity, so that the last step of the path is used."""
        return False

    def design(self, data: Data) -> Design:
        """Prepare the method for a set of training rows, before it sees y.

        Parameters
        ----------
        data : Data
            The training rows and their weights.

        Returns
        -------
        Design
            The method on those rows, at the first of any `searched_values`. Its ``fit(y)``
            returns the path of fits.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement design(data).")

    def searched_values(self) -> list[float]:
        """Return the candidate values of the parameter that `searched` names.

        Returns
        -------
        list of float
            The values to select from; empty if only the step is selected.
        """
        return []

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the whole path and select a step.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The inputs: an array, data frame, DataArray, memory map or Dask array.
        y : array-like of shape (n_samples,) or (n_samples, n_responses)
            The response. With two dimensions, each column is fitted on the rows where it is not
            NaN; `PLS2` fits all columns jointly.
        sample_weight : array-like of shape (n_samples,), optional
            Precision weights: row i has noise variance σ²/wᵢ. Rows of weight zero are dropped.
        groups : array-like of shape (n_samples,), optional
            Group labels. Rows of one group, such as a batch or replicates, stay together in
            folds and resamples. Intervals and tests allow for their dependence.

        Returns
        -------
        self
            The fitted estimator.
        """
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        config = self._build_config()
        problem = read_problem(config, X, y, sample_weight, groups)
        self._validate_problem(problem)
        self.result_: Any = fit_problem(config, problem)  # its type depends on the shape of y
        set_feature_attributes(self, problem.table.columns)
        return self

    def _build_config(self) -> EstimatorConfig:
        """Freeze the current parameters for one fit."""
        if not callable(self.select) and str(self.select) != "auto":
            validate_rule(self.select, "select")
        return EstimatorConfig(
            name=type(self).__name__,
            method=self._build_method_config(),
            select=self.select,
            default_rule=self.default_rule,
            cv=self.cv,
            noise=self.noise,
            transformers=flatten_transformers(self.preprocess),
            is_univariate=self.one_input,
            is_precomputed=get_tags(self).input_tags.pairwise,
        )

    def _build_method_config(self) -> MethodConfig:
        """Freeze the parameters that determine the designs."""
        return _EstimatorMethodConfig.from_estimator(self)

    def _validate_problem(self, problem: Problem) -> None:
        """Raise if a parameter conflicts with the type of the user's inputs."""

    def _reject_design_override(self, base_class: type[Estimator]) -> None:
        """Raise if a subclass overrides the `design` of `base_class`, whose fit bypasses it."""
        if type(self).design is not base_class.design:
            raise TypeError(
                f"{type(self).__name__} overrides design, but the designs of kernel and joint "
                "methods depend on y, so their fit does not call it. Subclass kpls.Estimator."
            )

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Predict as an array. ``result_.predict`` adds labels and intervals.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The new rows.
        return_std : bool, default=False
            Whether to return standard deviations too.

        Returns
        -------
        predictions : ndarray of shape (n_samples,) or (n_samples, n_responses)
            The predictions at the selected step.
        std : ndarray of the same shape
            Only with `return_std`: the standard deviation of a new observation about each
            prediction, which includes the noise, the model's variance and its bias.
        """
        check_is_fitted(self)
        validate_flags(return_std=return_std)
        if not return_std:
            return self.result_.values(X)
        pairs = [result.values_and_spread(X) for result in self._response_results]
        predictions, deviations = np.array(pairs).transpose(1, 2, 0)
        if isinstance(self.result_, Result):
            return predictions[:, 0], deviations[:, 0]
        return predictions, deviations

    @override
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute R², pairing the rows of X, y and `sample_weight` by position.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The test rows.
        y : array-like of shape (n_samples,) or (n_samples, n_responses)
            Their observed responses. In two dimensions, NaN entries are skipped.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.

        Returns
        -------
        float
            The coefficient of determination, averaged over the responses.
        """
        check_is_fitted(self)
        _, rows = self._response_results[0].labels.read_new_rows(X)
        response_table = read_aligned(y, rows, "y", allow_missing=True)
        is_multi_response = isinstance(self.result_, MultiResult)
        response_names = self.result_.responses if is_multi_response else pd.RangeIndex(1)
        observations = order_responses(response_table, response_names)
        weights = read_weights(sample_weight, rows)
        predictions = np.reshape(self.predict(X), (rows.size, -1))
        scores = []
        for observed, predicted in zip(observations.T, predictions.T, strict=True):
            is_known = ~np.isnan(observed)
            known_weights = None if weights is None else weights[is_known]
            scores.append(
                r2_score(observed[is_known], predicted[is_known], sample_weight=known_weights)
            )
        return float(np.mean(scores))

    @property
    def _response_results(self) -> list[Result]:
        """The result of each response, whether y had one dimension or two."""
        return [self.result_] if isinstance(self.result_, Result) else list(self.result_)

    @property
    def coef_(self) -> Array:
        """The coefficients of the columns of X as passed, with a row for each response."""
        return self._stack_coefficients(slice(1, None))

    @property
    def intercept_(self) -> Array | float:
        """The intercept that goes with `coef_`, for each response."""
        intercepts = self._stack_coefficients(0)
        return intercepts if intercepts.ndim else float(intercepts)

    def _stack_coefficients(self, index: int | slice) -> Array:
        """Return the entries `index` of (intercept, coefficients of the raw X), for each response.

        A y of one dimension gives no response axis. Raise `UnavailableError` if `preprocess` is not
        affine.
        """
        results = self._response_results
        try:
            stacked = np.array([result._raw_coefficients[index] for result in results])
        except NotAffineError as error:
            raise UnavailableError(
                f"coef_ and intercept_ require an affine preprocess that keeps the columns, got "
                f"preprocess={results[0].labels.chain}: {error}. result_.coef and "
                "result_.intercept refer to the columns after preprocess."
            ) from error
        return stacked[0] if isinstance(self.result_, Result) else stacked

    @override
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@dataclass(frozen=True, eq=False, kw_only=True)
class _EstimatorMethodConfig(MethodConfig):
    """The adapter for a method that is defined by `Estimator.design` and `searched_values`.

    Both methods read their parameters from ``self``, so `snapshot` is a shallow copy of the
    estimator, taken at the start of the fit and not modified afterwards.
    """

    snapshot: Estimator

    @classmethod
    def from_estimator(cls, estimator: Estimator) -> Self:
        """Freeze the current parameters of `estimator`."""
        snapshot = copy(estimator)
        # The result keeps the snapshot, which must not retain or pickle these three attributes.
        snapshot.cv = snapshot.preprocess = snapshot.result_ = None
        return cls(
            snapshot=snapshot,
            has_fixed_complexity=estimator.fixed_complexity,
            searched_parameter=estimator.searched,
            limits_blas_threads=estimator._limits_blas_threads,
        )

    @override
    def iter_candidate_sets(
        self, problem: Problem, model_responses: list[Array]
    ) -> Iterator[CandidateSet]:
        yield CandidateSet(range(len(model_responses)), self._iter_candidates(problem.data))

    def _iter_candidates(self, data: Data) -> Iterator[Candidate]:
        """Yield the design at each searched value, or the only design if there are none."""
        searched_values = self.snapshot.searched_values()
        if not searched_values:
            yield Candidate(searched_value=None, design=self.snapshot.design(data))
        for value in searched_values:
            estimator = copy(self.snapshot).set_params(**{self.searched_parameter: value})
            yield Candidate(value, estimator.design(data))
