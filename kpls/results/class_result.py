"""`ClassResult`, the public interface to a fit of PLS discriminant analysis."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd
import xarray as xr

from ..core.capabilities import SupportsCoefficients, supports
from ..core.predictor import FeatureMap
from ..diagnostics.class_metrics import HELD_OUT_VARIANCE_INFLATION
from ..inference.class_calibration import ClassCalibration
from ..inputs.fit_labels import Labels
from ..report.builder import format_class_summary
from ..report.notes import describe_classes, describe_columns
from ..report.summary import Summary
from ..utils.arrays import Array
from .classifier_model import ClassifierModel, ClassPredictions
from .data_checks import find_row_number_columns
from .joint_result import JointResult, select_shared_step
from .outlier_tables import build_outlier_table
from .result import Result
from .steps import SelectionRule
lazy from ..io.storage import save
lazy from ..plot import Plots


@dataclass(frozen=True, eq=False, repr=False)
class ClassResult:
    """The result of `PLSDA`: a regression on class indicators, calibrated to give probabilities.

    Components, coefficients and tests are those of `indicators`. With two classes, a positive
    score, coefficient or sign favours the second. With more, the tables that differ between the
    indicators also have the dimension `response`, which holds the classes.

    Attributes
    ----------
    indicators : Result or JointResult
        The regression on the 0/1 class indicators. With two classes it has only the second's.

    Examples
    --------
    >>> import kpls
    >>> X, octane = kpls.datasets.load("gasoline")
    >>> result = kpls.PLSDA().fit(X, octane > 87).result_
    >>> bool(result.metrics().auc > 0.95)
    True
    """

    indicators: Result | JointResult
    _model: ClassifierModel
    _class_codes: Array  # the index in `classes` of each training row's class
    _calibration: ClassCalibration

    @classmethod
    def from_indicators(
        cls,
        indicators: Result | JointResult,
        classes: pd.Index,
        codes: Array,
        priors: Array | None,
    ) -> ClassResult:
        """Calibrate a regression on class indicators.

        Parameters
        ----------
        indicators : Result or JointResult
            The regression, at its selected step.
        classes : Index
            The names of the classes.
        codes : ndarray of shape (rows,)
            The index in `classes` of each training row's class.
        priors : ndarray of shape (classes,) or None
            The prior probabilities, up to a factor. None keeps the training frequencies.

        Returns
        -------
        ClassResult
        """
        results = _split_responses(indicators)
        fits = [result.fit for result in results]
        selections = [result.selection for result in results]
        calibration = ClassCalibration(fits, selections, codes, len(classes), priors)
        step_weights, calibrator = calibration.calibrate()
        predictors = []
        for fit in fits:
            predictor = fit.path.build_predictor(range(len(step_weights)))
            # All steps have the same unpenalised part, and the weights sum to 1.
            averaged = predictor.penalized.combine(step_weights[:, None])
            predictors.append(replace(predictor, penalized=averaged))
        model = ClassifierModel(classes, results[0].labels, predictors, calibrator)
        return cls(indicators, model, codes, calibration)

    def __repr__(self) -> str:
        return repr(self.indicators)

    @property
    def classes(self) -> pd.Index:
        """The names of the classes."""
        return self._model.classes

    @property
    def labels(self) -> Labels:
        """The row and column labels, and the fitted preprocessing."""
        return self._model.labels

    def log_probabilities(self, X: Any) -> Array:
        """Return the logarithms of the class probabilities, unlabelled.

        Parameters
        ----------
        X : array-like
            The rows to classify.

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        return self._model.predict_log_probabilities(X)

    def predict(self, X: Any) -> xr.Dataset:
        """Return the class probabilities, and the most probable class.

        Parameters
        ----------
        X : array-like
            The rows to classify.

        Returns
        -------
        Dataset
            `probability` over `sample` and `class`, and `predicted` over `sample`.
        """
        return self._model.build_prediction_table(X)

    def metrics(
        self, X: Any = None, y: Any = None, *, level: float = 0.95, groups: Any = None
    ) -> xr.Dataset:
        """Return the figures of merit of the training rows when held out, or of a test set.

        Parameters
        ----------
        X, y : array-like, optional
            The rows of a test set, and their classes.
        level : float, default 0.95
            The confidence level of the limits.
        groups : array-like, optional
            The group of each test row. Rows of one group are not counted as independent.

        Returns
        -------
        Dataset
            The counts `confusion`, over `class` and `predicted`; and the scalars `accuracy`,
            `balanced_accuracy` (the mean over the classes), `auc` (the mean of each class against
            the others) and `log_loss`, each also with ``_se``, ``_lower`` and ``_upper``. With
            covariates, the held-out figures of the covariates alone have the prefix ``baseline_``.
        """
        return self._model.build_metrics_table(X, y, level, groups, lambda: self._held_out)

    def outliers(self, X: Any = None, level: float = 0.95) -> xr.Dataset:
        """Flag rows with unusual inputs.

        Parameters
        ----------
        X : array-like, optional
            New rows; by default the training rows.
        level : float, default 0.95
            The fraction of inliers that `outlier` leaves unflagged.

        Returns
        -------
        Dataset
            The flag `outlier` over `sample`; and Hotelling's `t2` and the squared residual `q`, or
            else `novelty`, with their limits.
        """
        tests = self.indicators._first_result._outlier_tests
        return build_outlier_table(tests, self.labels, X, level, include_response=False)

    @property
    def notes(self) -> tuple[str, ...]:
        """Caveats about the path, the training data and the calibration."""
        fit = self.indicators._first_result.fit
        unit_codes = self._block_codes
        is_singleton = [
            len(set(unit_codes[self._class_codes == code])) < 2 for code in range(len(self.classes))
        ]
        is_discriminating = bool(self._model.calibrator.slopes.any())
        return (
            *fit.path.notes,
            *describe_columns(self.labels, find_row_number_columns(fit, self.labels)),
            *describe_classes(self.classes[is_singleton], is_discriminating=is_discriminating),
        )

    @property
    def step(self) -> int:
        """The number of components."""
        return self.indicators.step

    @property
    def parameter(self) -> float:
        """The complexity parameter, `n_components`."""
        return self.indicators.parameter

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that the method chose, such as a kernel's "solver" and "gamma"."""
        return self.indicators.settings

    @property
    def scores_by_step(self) -> xr.DataArray:
        """The indicators' held-out error that the selection rule minimised, over `step`."""
        return self.indicators.scores_by_step

    @property
    def scores(self) -> xr.DataArray:
        """The training rows' scores, over `sample` and `component`."""
        return self.indicators.scores

    @property
    def held_out_scores(self) -> xr.DataArray:
        """The cross-validated scores, over `sample` and `component`."""
        return self.indicators.held_out_scores

    @property
    def weights(self) -> xr.DataArray:
        """The weight vectors, over `feature` and `component`."""
        return self.indicators.weights

    @property
    def loadings(self) -> xr.DataArray:
        """The loadings of the scaled columns, over `feature` and `component`."""
        return self.indicators.loadings

    @property
    def dof(self) -> float | xr.DataArray:
        """The degrees of freedom of the regression on each indicator."""
        return self.indicators.dof

    @property
    def coef(self) -> xr.DataArray:
        """The coefficients of each indicator, over `feature`."""
        return self.indicators.coef

    @property
    def intercept(self) -> float | xr.DataArray:
        """The intercept of each indicator."""
        return self.indicators.intercept

    @property
    def cv(self) -> xr.Dataset:
        """The cross-validated errors and predictions of each indicator, over `step`."""
        return self.indicators.cv

    @property
    def y_loadings(self) -> xr.DataArray:
        """The slopes of each indicator on the scores, over `component`."""
        return self.indicators.y_loadings

    @property
    def explained_variance(self) -> xr.Dataset:
        """The explained fractions of the variance of `X` and the indicators `y`, by `component`."""
        return self.indicators.explained_variance

    @property
    def vip(self) -> xr.DataArray:
        """Variable importance in projection for all the indicators together, over `feature`."""
        return self.indicators.vip

    @property
    def selectivity_ratio(self) -> xr.DataArray:
        """The selectivity ratios of each indicator, over `feature`."""
        return self.indicators.selectivity_ratio

    @property
    def opls(self) -> xr.Dataset:
        """The predictive and y-orthogonal (OPLS) scores, weights and loadings of each indicator."""
        return self.indicators.opls

    @property
    def plot(self) -> Plots:
        """The figures of the components, with the scores coloured by class."""
        return Plots(self.indicators, pd.Categorical.from_codes(self._class_codes, self.classes))

    def at(self, step: int) -> ClassResult:
        """Move to another step, and calibrate the probabilities from that step alone.

        Parameters
        ----------
        step : int
            The number of components.

        Returns
        -------
        ClassResult
        """
        return self._recalibrate(self.indicators.at(step))

    def select(self, rule: SelectionRule) -> ClassResult:
        """Move to the step that a rule selects, and calibrate the probabilities again.

        Parameters
        ----------
        rule : {"cv", "cv-1se", "loo"}
            The least held-out squared error of the indicators, by the folds ("cv") or leaving one
            out ("loo"). "cv-1se" takes the fewest components within one standard error of it.

        Returns
        -------
        ClassResult
        """
        results = select_shared_step(_split_responses(self.indicators), rule)
        if isinstance(self.indicators, Result):
            return self._recalibrate(results[0])
        return self._recalibrate(replace(self.indicators, results=results))

    def transform(self, X: Any) -> xr.DataArray:
        """Project new rows onto the components.

        Parameters
        ----------
        X : array-like
            The rows, with the columns that were passed to ``fit``.

        Returns
        -------
        DataArray
            The scores, over `sample` and `component`.
        """
        return self.indicators.transform(X)

    def regions(
        self, level: float = 0.95, *, ordered: bool | str = "auto", random_state: Any = 0
    ) -> xr.Dataset:
        """Find the sets of columns that contain an effect on the log odds of two classes.

        Parameters
        ----------
        level : float, default 0.95
            The probability that every region has a column whose true coefficient is not zero.
        ordered : "auto" or bool, default "auto"
            Whether the columns form a spectrum. "auto" decides from X.
        random_state : int, default 0
            The seed of the posterior sampler, used unless least squares separates the columns.

        Returns
        -------
        Dataset
            Over `region`: the labels `first` and `last`, `n_columns`, the `probability` of an
            effect and its `sign`. Over `region` and `feature`: the flag `member`.
        """
        return self._get_binary_result().regions(level, ordered=ordered, random_state=random_state)

    def select_variables(
        self,
        level: float = 0.95,
        groups: int | Mapping[Any, Any] | None = None,
        assume: str = "auto",
        error: str = "fwer",
        *,
        random_state: Any = 0,
    ) -> xr.Dataset:
        """Test which variables have a true effect on the log odds of two classes.

        Parameters
        ----------
        level : float, default 0.95
            One minus the error rate.
        groups : int or dict, optional
            Column groups to test: a number of contiguous bands, or named sets of columns.
        assume : {"auto", "nothing", "sparse", "dense"}, default "auto"
            The assumption about the true coefficients: "nothing" (least squares), "sparse" (few are
            nonzero) or "dense" (a normal prior). "auto" chooses by what X can identify.
        error : {"fwer", "fdr"}, default "fwer"
            Whether to control the family-wise error rate or the false discovery rate.
        random_state : int, default 0
            The seed of the posterior sampler, used unless least squares separates the columns.

        Returns
        -------
        Dataset
            `p_value`, `selected` and, for a linear model, `estimate`, `se`, `lower` and `upper`,
            over `feature` or `group`.
        """
        return self._get_binary_result().select_variables(
            level, groups, assume, error, random_state=random_state
        )

    def permutation_test(
        self, n_permutations: int = 999, *, random_state: Any = 0, n_jobs: int | None = None
    ) -> xr.Dataset:
        """Test whether X predicts the classes at all, by repeating the fit with them permuted.

        Parameters
        ----------
        n_permutations : int, default 999
            The number of permutations.
        random_state : int or Generator, default 0
            The random seed.
        n_jobs : int, optional
            The number of parallel jobs; -1 uses every core.

        Returns
        -------
        Dataset
            The scalars `statistic` and `p_value`, and `permuted` and `permuted_step` over
            `permutation`. The statistic is the fraction of the mean's cross-validated error that
            the model removes, averaged over the class indicators.
        """
        return self.indicators.permutation_test(
            n_permutations, random_state=random_state, n_jobs=n_jobs
        )

    def summary(self, level: float = 0.95) -> Summary:
        """Return a report for text, notebooks and LaTeX.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level of the metrics' limits, and of the regions.

        Returns
        -------
        Summary
            Its table is the held-out confusion matrix.
        """
        metrics = self.metrics(level=level)
        priors = self._calibration.priors
        if priors is not None:
            priors = priors / priors.sum()
        is_linear = supports(self.indicators._first_result.fit.path, SupportsCoefficients)
        regions = self.regions(level) if is_linear and len(self.classes) == 2 else None
        return format_class_summary(self, metrics, priors, regions)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the classifier to one netCDF file, which `kpls.load` opens.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing one is replaced atomically.
        """
        save(self, path)

    @property
    def _predictors(self) -> Sequence[FeatureMap]:
        """The predicted indicators as functions of X, averaged over steps by the calibration."""
        return self._model.predictors

    @property
    def _block_codes(self) -> Array:
        """The code of each training row's independent block: its group, or the row itself."""
        return self.indicators._first_result.fit.declared_dependence.blocks.codes

    @cached_property
    def _held_out(self) -> ClassPredictions:
        """The predictions of the training rows from nested cross-validation."""
        row_indices = self.indicators._first_result.held_out.rows
        (log_probabilities, scores), baseline = self._calibration.cross_validate()
        predictions = ClassPredictions(
            classes=self._class_codes[row_indices],
            log_probabilities=log_probabilities,
            units=self._block_codes[row_indices],
            variance_inflation=HELD_OUT_VARIANCE_INFLATION,
            scores=scores,
        )
        if baseline is None:
            return predictions
        baseline_log_probabilities, baseline_scores = baseline
        baseline_predictions = replace(
            predictions, log_probabilities=baseline_log_probabilities, scores=baseline_scores
        )
        return replace(predictions, baseline=baseline_predictions)

    def _predict_test_set(self, X: Any, y: Any, groups: Any) -> ClassPredictions:
        """Predict the rows of `X`, given each row's class name in `y` and any group in `groups`."""
        return self._model.predict_test_set(X, y, groups)

    def _recalibrate(self, indicators: Result | JointResult) -> ClassResult:
        """Return the classifier for `indicators`, the same regression at another step."""
        return ClassResult.from_indicators(
            indicators, self.classes, self._class_codes, self._calibration.priors
        )

    def _get_binary_result(self) -> Result:
        """Return the regression on the one indicator, or raise ValueError if there are more."""
        if not isinstance(self.indicators, Result):
            raise ValueError(
                f"Variables are tested between two classes, but there are {len(self.classes)}. "
                "Fit only the rows of two classes, or one class against the rest."
            )
        return self.indicators


def _split_responses(indicators: Result | JointResult) -> tuple[Result, ...]:
    """Return one result for each indicator column."""
    return (indicators,) if isinstance(indicators, Result) else indicators.results
