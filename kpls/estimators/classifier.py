"""PLS discriminant analysis: PLS2 on class indicators, with calibrated probabilities."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self, cast, override

import numpy as np
import pandas as pd
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..inputs.axis import format_labels
from ..inputs.classes import encode_classes, find_classes, read_classes, wrap_like_target
from ..inputs.xarray_output import set_feature_attributes
from ..model_selection.criteria import CROSS_VALIDATION_RULES
from ..preprocessing.stages import flatten_transformers
from ..results.class_result import ClassResult
from ..results.joint_result import JointResult
from ..results.result import Result
from ..utils.arrays import Array
from ..utils.validation import validate_choice, validate_number
from .config import EstimatorConfig, MethodConfig
from .filter_specs import JointPLSSpec
from .fitting import fit_problem, read_problem
from .joint_models import PLS2MethodConfig
from .kernel_config import KernelMethodConfig
from .kernel_options import KernelOptions, SolverOptions


@dataclass(eq=False, repr=False)
class PLSDA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClassifierMixin, BaseEstimator):
    """PLS discriminant analysis, for two or more classes.

    Parameters
    ----------
    n_components : int, optional
        The number of components; the path is then 0 … n_components. By default it is selected.
    max_components : int, optional
        The largest number to select from. By default 30, doubled while the largest is selected.
    kernel : str or callable, optional
        "rbf", "linear", "polynomial", "laplacian", "matern", "precomputed", or a function of two
        tables that returns their kernel matrix. By default the model is linear.
    gamma : {"shared", "median"} or float, default="shared"
        The inverse width of the kernel: tuned to X and y, from the median heuristic, or fixed.
    priors : "equal" or dict, optional
        The relative frequency of each class where the model will be used. By default, its
        frequency in the training data.
    select : {"cv", "cv-1se", "loo"}, default="cv"
        The rule that selects the step from the held-out errors of the indicators: the minimum over
        the folds, the simplest step within one standard error of it, or the leave-one-out minimum.
        It takes at least one component, unless there are covariates.
    cv : int, splitter or list of splits, optional
        The cross-validation folds, which also calibrate the probabilities. By default there are
        10, stratified by class.
    scale : "auto", bool or "pareto", default="auto"
        Divide each column by its standard deviation (sd) or, for "pareto", by √sd.
        "auto" is True, except for a callable or precomputed kernel.
    covariates : list of labels, optional
        Columns of X that are fitted without shrinkage, counted in the DoF and excluded from tests.
    preprocess : transformer, pipeline or list, optional
        Transformers that are applied to X and to new rows, and refitted in each fold.

    Attributes
    ----------
    result_ : ClassResult
        The fit, its calibration and all its inference.
    classes_ : ndarray of shape (n_classes,)
        The class labels, in the order of the columns of `predict_proba`.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if all are strings.

    Examples
    --------
    >>> from kpls import datasets
    >>> X, octane = datasets.load("gasoline")
    >>> PLSDA().fit(X, np.where(octane > 87, "high", "low")).predict(X[:2]).tolist()
    ['low', 'low']
    """

    n_components: int | None = None
    _: KW_ONLY
    max_components: int | None = None
    kernel: Any = None
    gamma: Any = "shared"
    priors: Any = None
    select: str = "cv"
    cv: Any = None
    scale: bool | str = "auto"
    covariates: Any = None
    preprocess: Any = None

    # Under metadata routing, `groups` reaches `fit` without a call to `set_fit_request`.
    __metadata_request__fit: ClassVar = {"groups": True}

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the path to the class indicators, select a step and calibrate its probabilities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The inputs.
        y : array-like of shape (n_samples,)
            The class labels, of any type.
        groups : array-like of shape (n_samples,), optional
            Group labels. Rows of one group stay in one fold.

        Returns
        -------
        self
            The fitted estimator.
        """
        if y is None:
            raise ValueError("PLSDA requires y to be passed, but the target y is None.")
        config = self._build_config()
        row_classes = read_classes(y)
        classes = find_classes(row_classes)
        class_codes = encode_classes(row_classes, classes)
        # Two classes need only the indicator of the second.
        indicator_columns = slice(1, None) if len(classes) == 2 else slice(None)
        indicator_values = np.eye(len(classes))[:, indicator_columns][class_codes]
        indicators = wrap_like_target(y, row_classes, indicator_values, classes[indicator_columns])
        priors = self._parse_priors(classes)

        problem = read_problem(config, X, indicators, sample_weight=None, groups=groups)
        regression_result = cast(Result | JointResult, fit_problem(config, problem))
        self.result_ = ClassResult.from_indicators(regression_result, classes, class_codes, priors)
        self.classes_ = classes.to_numpy(dtype=y.dtype if isinstance(y, np.ndarray) else None)
        set_feature_attributes(self, problem.table.columns)
        return self

    def _build_config(self) -> EstimatorConfig:
        """Freeze the current parameters as those of a joint regression on the indicators."""
        validate_choice("select", self.select, CROSS_VALIDATION_RULES)
        return EstimatorConfig(
            name="PLSDA",
            method=self._build_method_config(),
            select=self.select,
            cv=self.cv,
            transformers=flatten_transformers(self.preprocess),
            covariates=self.covariates,
            is_precomputed=self._is_precomputed,
            is_joint=True,
            is_classification=True,
        )

    def _build_method_config(self) -> MethodConfig:
        """Return the configuration of linear or kernel PLS2 on standardised indicators."""
        filter_spec = JointPLSSpec(self.n_components, self.max_components, scales_responses=True)
        has_fixed_complexity = self.n_components is not None
        if self.kernel is None:
            if self.gamma != "shared":
                raise ValueError(
                    f"gamma={self.gamma!r} would have no effect with kernel=None. Omit gamma."
                )
            return PLS2MethodConfig(
                filter_spec=filter_spec,
                scale=True if self.scale == "auto" else self.scale,
                has_fixed_complexity=has_fixed_complexity,
            )
        if isinstance(self.kernel, list | tuple):
            raise ValueError(
                f"PLSDA takes one kernel, got kernel={self.kernel!r}. Select among several with "
                "GridSearchCV."
            )
        if self.gamma not in ("shared", "median"):
            validate_number("gamma", self.gamma)
        return KernelMethodConfig(
            filter_spec=filter_spec,
            kernel_options=KernelOptions(kernel=self.kernel, gamma=self.gamma, scale=self.scale),
            solver_options=SolverOptions(),
            has_fixed_complexity=has_fixed_complexity,
        )

    def _parse_priors(self, classes: pd.Index) -> Array | None:
        """Return the unnormalised prior of each of `classes`, or None for the training priors."""
        if self.priors is None:
            return None
        if not isinstance(self.priors, Mapping | pd.Series):
            validate_choice("priors", self.priors, ["equal"], ", or pass a dict by class")
            return np.ones(len(classes))
        if set(self.priors.keys()) != set(classes):
            raise ValueError(
                f"priors must name each class once ({format_labels(classes)}), "
                f"got priors={dict(self.priors)!r}."
            )
        return np.array([validate_number("priors", self.priors[label]) for label in classes])

    def predict_log_proba(self, X: Any) -> Array:
        """Predict the logarithms of the class probabilities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The new rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The log-probabilities, in the order of ``classes_``.
        """
        check_is_fitted(self)
        return self.result_.log_probabilities(X)

    def predict_proba(self, X: Any) -> Array:
        """Predict the class probabilities as an array. ``result_.predict`` adds labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The new rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The calibrated probabilities, in the order of ``classes_``.
        """
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Array:
        """Predict the most probable class of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The new rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The class labels.
        """
        class_codes = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[class_codes]

    @override
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy, pairing the rows of X, y and `sample_weight` by position.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The test rows.
        y : array-like of shape (n_samples,)
            Their true classes.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.

        Returns
        -------
        float
            The weighted fraction of rows that are classified correctly.
        """
        check_is_fitted(self)
        predictions = self.result_._predict_test_set(X, y, groups=None)
        is_correct = predictions.log_probabilities.argmax(axis=1) == predictions.classes
        return float(np.average(is_correct, weights=sample_weight))

    def transform(self, X: Any) -> Array:
        """Compute the component scores as an array. ``result_.transform`` adds labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to project.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            A column for each component of the selected step.
        """
        check_is_fitted(self)
        return self.result_.transform(X).to_numpy()

    @property
    def _n_features_out(self) -> int:
        """The number of columns of `transform`, for scikit-learn's ``get_feature_names_out``."""
        return self.result_.scores.sizes["component"]

    @property
    def _is_precomputed(self) -> bool:
        """Whether X is a kernel matrix."""
        return str(self.kernel) == "precomputed"

    @override
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._is_precomputed
        return tags
