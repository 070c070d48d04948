"""The classes that `kpls.load` returns. They predict with intervals, but hold no fit."""

from dataclasses import dataclass
from typing import Any, override

import pandas as pd
import xarray as xr

from ..core.path import UnavailableError
from ..inputs.fit_labels import Labels
from ..inputs.xarray_output import build_data_array
from ..utils.arrays import Array
from .classifier_model import ClassifierModel, ClassPredictions
from .model_parts import StoredParts
from .outlier_tables import OutlierTests, build_outlier_table
from .prediction_model import PredictionModel
from .responses import ResponseCollection


@dataclass(frozen=True, eq=False, repr=False)
class SavedModel:
    """A loaded model of one response. It predicts, tests and flags rows as its `Result` did.

    Attributes
    ----------
    step : int
        The index of the selected fit on the path.
    parameter : float
        The complexity parameter at that step, such as `n_components` or `alpha`.
    dof : float
        The degrees of freedom, intercept included.
    settings : dict
        The settings that the method chose, such as `solver` and `gamma`.
    notes : tuple of str
        Caveats about the step, the standard errors and the training data.
    release : str
        The version of kpls that saved it.
    """

    step: int
    parameter: float
    dof: float
    settings: dict[str, Any]
    notes: tuple[str, ...]
    release: str
    _model: PredictionModel[StoredParts]
    _row_indices: Array  # the index of each training row among all the rows that the user passed
    _dataset: xr.Dataset  # from `Result.to_dataset`

    def __repr__(self) -> str:
        return f"<kpls model: {self.labels.method} at step {self.step}, saved by {self.release}>"

    @property
    def labels(self) -> Labels:
        """The row and column labels, and the fitted preprocessing."""
        return self._model.parts.labels

    @property
    def sigma(self) -> float:
        """The standard deviation of the noise at unit weight."""
        return self._model.parts.sigma

    @property
    def coef(self) -> xr.DataArray:
        """The coefficients over `feature`, in the units of y and of X after any preprocessing."""
        slopes = get_coefficient_variable(self._dataset, "coef").to_numpy()
        return build_data_array(slopes, self.labels.features, "feature", "coef")

    @property
    def intercept(self) -> float:
        """The intercept: ``X @ coef + intercept`` is the prediction."""
        return float(get_coefficient_variable(self._dataset, "intercept"))

    def values(self, X: Any) -> Array:
        """Return unlabelled predictions, as the estimator's ``predict`` does.

        Parameters
        ----------
        X : array-like
            The rows to predict.

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self._model.predict_values(X)

    def values_and_spread(self, X: Any) -> tuple[Array, Array]:
        """Return unlabelled predictions, and the standard deviation of a new observation.

        Parameters
        ----------
        X : array-like
            The rows to predict.

        Returns
        -------
        predictions : ndarray of shape (rows,)
        std : ndarray of shape (rows,)
            It counts the noise at unit weight, the model's variance and its estimated bias.
        """
        return self._model.predict_with_std(X)

    def predict(
        self,
        X: Any,
        interval: str = "mean",
        level: float = 0.95,
        adjust: str = "none",
        *,
        target: str = "truth",
        sample_weight: Any = None,
    ) -> xr.Dataset:
        """Return predictions with intervals for the true function, or for new observations.

        Parameters
        ----------
        X : array-like
            The rows to predict.
        interval : {"mean", "observation", "cv"}, default "mean"
            An interval for the function; for a new observation; or for a new observation from the
            cross-validated residuals.
        level : float, default 0.95
            The confidence level.
        adjust : {"max-t", "sidak", "bonferroni", "holm", "bh", "none"}, default "none"
            The multiplicity adjustment. "max-t" gives a simultaneous band.
        target : {"truth", "estimate"}, default "truth"
            Whether the intervals cover the true value, or the mean of the shrunken estimate.
        sample_weight : float or array-like, optional
            The precision weights of the new observations; by default 1.

        Returns
        -------
        Dataset
            Over `sample`: `estimate`, its `se`, the limits `lower` and `upper`, and any
            bias-corrected centre `corrected`.
        """
        data, samples = self.labels.read_new_rows(X)
        return self._model.build_prediction_table(
            data,
            samples,
            interval=interval,
            level=level,
            adjust=adjust,
            target=target,
            sample_weight=sample_weight,
        )

    def metrics(
        self,
        X: Any = None,
        y: Any = None,
        *,
        level: float = 0.95,
        groups: Any = None,
        sample_weight: Any = None,
    ) -> xr.Dataset:
        """Return the stored figures of merit of the training rows, and those of any test set.

        Parameters
        ----------
        X : array-like, optional
            The rows of a test set.
        y : array-like, optional
            Their responses.
        level : float, default 0.95
            The level of the prediction intervals whose coverage of the test set is counted.
        groups : array-like, optional
            The group of each test row. Rows of one group are not counted as independent.
        sample_weight : array-like, optional
            The precision weights of the test rows.

        Returns
        -------
        Dataset
            The scalars of `Result.metrics`, such as `rmsecv` and, for a test set, `rmsep`.
        """
        return self._model.build_metrics_table(X, y, level, groups, sample_weight)

    def outliers(self, X: Any = None, level: float = 0.95) -> xr.Dataset:
        """Flag rows with unusual inputs, and training rows with an unusual response.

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
            else `novelty`, with their limits. Training rows also have the held-out `y_residual`.
        """
        return self._model.build_outlier_table(X, level)

    def to_dataset(self) -> xr.Dataset:
        """Return a copy of the stored path, fit and standard errors.

        Returns
        -------
        Dataset
            The variables of `Result.to_dataset`, over `step`, `sample` and `feature`.
        """
        return self._dataset.copy(deep=True)


class SavedModels(ResponseCollection[SavedModel]):
    """A loaded `MultiResult`. ``models[name]`` is the `SavedModel` of one response."""

    @override
    def __repr__(self) -> str:
        return f"<kpls models of {', '.join(map(str, self.responses))}>"

    @property
    def release(self) -> str:
        """The version of kpls that saved the models."""
        return self.results[0].release

    def predict(
        self,
        X: Any,
        interval: str = "mean",
        level: float = 0.95,
        adjust: str = "none",
        *,
        target: str = "truth",
        sample_weight: Any = None,
    ) -> xr.Dataset:
        """Return the predictions of each response, with intervals.

        Parameters
        ----------
        X, interval, level, adjust, target, sample_weight
            As in `SavedModel.predict`.

        Returns
        -------
        Dataset
            The variables of `SavedModel.predict`, over `response` and `sample`.
        """
        tables = [
            model.predict(X, interval, level, adjust, target=target, sample_weight=sample_weight)
            for model in self
        ]
        return self._stack(tables, has_new_rows=True)


class SavedJointModels(SavedModels):
    """A loaded `JointResult`, whose responses share one step."""

    @property
    @override
    def step(self) -> int:
        """The number of components."""
        return self.results[0].step

    @property
    @override
    def parameter(self) -> float:
        """The complexity parameter, `n_components`."""
        return self.results[0].parameter


@dataclass(frozen=True, eq=False, repr=False)
class SavedClassifier:
    """A loaded `ClassResult`.

    Attributes
    ----------
    release : str
        The version of kpls that saved it.
    """

    release: str
    _model: ClassifierModel
    _held_out: ClassPredictions  # of the training rows
    _outlier_tests: OutlierTests

    def __repr__(self) -> str:
        return f"<kpls classifier of {', '.join(map(str, self.classes))}, saved by {self.release}>"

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
        X : array-like, optional
            The rows of a test set.
        y : array-like, optional
            Their classes.
        level : float, default 0.95
            The confidence level.
        groups : array-like, optional
            The group of each test row. Rows of one group are not counted as independent.

        Returns
        -------
        Dataset
            `confusion` over `class` and `predicted`, and the scalars of `ClassResult.metrics`.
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
        tests = self._outlier_tests
        return build_outlier_table(tests, self.labels, X, level, include_response=False)


def get_coefficient_variable(dataset: xr.Dataset, name: str) -> xr.DataArray:
    """Return "coef" or "intercept" from a stored Dataset, or raise UnavailableError."""
    if name not in dataset:
        raise UnavailableError(f"This {dataset.method} model has no coefficients, so no {name}.")
    return dataset[name]
