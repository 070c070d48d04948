"""SNV, MSC and Savitzky–Golay filtering, as scikit-learn transformers that preserve labels.

SNV is the standard normal variate, and MSC is multiplicative scatter correction.
"""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, Self, override

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..inputs.axis import Axis, format_labels
from ..inputs.fit_labels import Labels
from ..inputs.reading import read_inputs, validate_finite
from ..inputs.xarray_output import set_feature_attributes
from ..utils.arrays import CANCELLATION_RTOL, Array
from ..utils.validation import validate_integer
from .operations import ArrayStep, Operation, ScatterCorrection, StandardNormalVariate
from .savitzky_golay import build_filter

# Statistical constants
# Heuristic: in fewer rows than this, a column may hold consecutive integers by chance.
_MIN_COUNTER_LENGTH = 5


class Correction(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Base class of the transformers that map each spectrum (row of X) to one of equal length.

    A subclass implements `_build_operation`, and sets `_requires_fit` if that estimates anything
    from the training spectra.
    """

    _requires_fit: ClassVar[bool] = False
    _labels: Labels | None = None  # set by `fit`

    def _build_operation(self, X: Array, columns: Axis) -> Operation:
        """Validate the parameters, and fit the correction to spectra X with labels `columns`."""
        raise NotImplementedError

    def fit_array_step(self, X: Array, columns: Axis) -> ArrayStep:
        """Fit the correction to validated rows. Estimators call this in place of `fit`.

        Parameters
        ----------
        X : ndarray of shape (n, p)
            Finite spectra, one in each row.
        columns : Axis
            The labels of the columns of X.

        Returns
        -------
        ArrayStep
            The fitted correction, which skips any named variables among the wavelengths.
        """
        name = type(self).__name__
        spectral_indices = np.flatnonzero(~columns.is_non_spectral)
        if _starts_with_row_numbers(X[:, spectral_indices[:2]]):
            first_label = format_labels(columns.names[spectral_indices[:1]])
            raise ValueError(
                f"{name} cannot correct the column {first_label}, "
                "which holds row numbers. Drop it, or read the file with index_col=0."
            )
        if len(spectral_indices) == columns.size:
            return ArrayStep(name, self._build_operation(X, columns))
        operation = self._build_operation(X[:, spectral_indices], columns.select(spectral_indices))
        return ArrayStep(name, operation, column_indices=spectral_indices)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the correction to the spectra X.

        Named columns among the wavelengths, such as "temperature", are not corrected. A warning
        names them, and ``skipped_columns_`` lists them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            One spectrum in each row. Column labels are read as wavelengths.
        y : None
            Ignored. It is accepted for use in a pipeline.

        Returns
        -------
        self
            The fitted transformer.
        """
        table = read_inputs(X, one_input=False)
        columns = table.columns
        self._step = self.fit_array_step(validate_finite(table, "X").X, columns)
        # Of the rows, only the dimension name is needed, to orient a DataArray.
        self._labels = Labels(type(self).__name__, Axis(0, name=table.rows.name), columns)
        set_feature_attributes(self, columns)
        self.skipped_columns_ = columns.names[columns.is_non_spectral].tolist()
        if self.skipped_columns_:
            warnings.warn(describe_skipped_columns(self._step, columns), stacklevel=2)
        return self

    def transform(self, X: Any) -> Any:
        """Correct the spectra X.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            One spectrum in each row. Labeled columns are matched to those at fit.

        Returns
        -------
        ndarray, DataFrame or DataArray of shape (n_samples, n_features)
            The corrected spectra, with the columns in the order at fit. A pandas DataFrame or a
            two-dimensional DataArray keeps its type and labels, and a DataArray its orientation.
        """
        check_is_fitted(self)
        # A correction that requires no fit may be unfitted, and `transform` must not modify it.
        fitted = type(self)(**self.get_params()).fit(X) if self._labels is None else self
        labels = fitted._labels
        assert labels is not None
        data, rows = labels.read_new_rows(X)
        corrected = fitted._step.transform(data.X)
        if isinstance(X, pd.DataFrame):
            columns = X.columns if labels.features.index is None else labels.features.index
            return pd.DataFrame(corrected, index=X.index, columns=columns)
        if not isinstance(X, xr.DataArray) or X.ndim == 1:
            return corrected
        template = X.transpose(rows.name, ...)
        new_columns = read_inputs(template, one_input=False, row_dim=rows.name).columns
        column_order = labels.match_columns(new_columns)
        if column_order is not None:
            template = template[:, column_order]
        return template.copy(data=corrected).transpose(*X.dims)

    @override
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the column labels as strings, so that ``set_output`` keeps the wavelengths.

        Parameters
        ----------
        input_features : array-like of str, optional
            Names to validate and return in place of the labels at fit.

        Returns
        -------
        ndarray of str
            One name for each column: "x0", "x1", … if X had no labels.
        """
        names = super().get_feature_names_out(input_features)
        if input_features is not None or self._labels is None:
            return names
        columns = self._labels.features
        if not columns.candidate_keys:
            return names
        return np.array([str(label) for label in columns.names], dtype=object)

    @override
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = self._requires_fit
        return tags


class SNV(Correction):
    """Standard normal variate: center each spectrum and divide it by its standard deviation.

    The standard deviation of a spectrum with p columns has the divisor p − 1.

    Attributes
    ----------
    skipped_columns_ : list
        The labels of the named columns among the wavelengths, which are not corrected.

    Examples
    --------
    >>> SNV().fit_transform([[1, 2, 3], [10, 30, 50]]).tolist()
    [[-1.0, 0.0, 1.0], [-1.0, 0.0, 1.0]]
    """

    @override
    def _build_operation(self, X: Array, columns: Axis) -> Operation:
        _require_columns(X, min_count=2, requirer="SNV")
        return StandardNormalVariate()


class MSC(Correction):
    """Multiplicative scatter correction: remove each spectrum's offset and gain.

    A spectrum x becomes (x − a) / b, where a + b · ``reference_`` is its least-squares fit.

    Attributes
    ----------
    reference_ : ndarray
        The mean of the training spectra.
    skipped_columns_ : list
        The labels of the named columns among the wavelengths, which are not corrected.

    Examples
    --------
    >>> MSC().fit_transform([[1, 2, 4], [3, 6, 12]]).round(6).tolist()
    [[2.0, 4.0, 8.0], [2.0, 4.0, 8.0]]
    """

    _requires_fit = True

    @override
    def _build_operation(self, X: Array, columns: Axis) -> Operation:
        _require_columns(X, min_count=2, requirer="MSC")
        self.reference_ = X.mean(axis=0)
        max_magnitude = max(X.max(), -X.min())
        if np.ptp(self.reference_) <= CANCELLATION_RTOL * max_magnitude:
            raise ValueError(
                "MSC needs a mean spectrum that is not flat, but the column means of X are all "
                "equal. Do not center X before MSC."
            )
        return ScatterCorrection(self.reference_)


@dataclass(eq=False, repr=False)
class SavitzkyGolay(Correction):
    """Smooth or differentiate each spectrum by a moving polynomial, as ``savgol_filter`` does.

    The polynomial is in the wavelengths, so they may be unevenly spaced. A derivative is per
    median spacing of the wavelengths, in the direction of the columns: on even spacing, per column.
    Values near each end come from the polynomial of the first or last window, so no column is
    lost. Where the labels show that a band was removed, each side is filtered separately.

    Parameters
    ----------
    window_length : int, default 11
        The number of columns in each window. It must be odd and exceed `polyorder`.
    polyorder : int, default 2
        The degree of the polynomial. It must be at least `derivative`.
    derivative : int, default 0
        The order of the derivative; 0 only smooths.

    Attributes
    ----------
    skipped_columns_ : list
        The labels of the named columns among the wavelengths, which are not filtered.

    Examples
    --------
    >>> SavitzkyGolay(3, 2, derivative=1).fit_transform([[1, 4, 9, 16]]).round(6).tolist()
    [[2.0, 4.0, 6.0, 8.0]]
    """

    window_length: int = 11
    polyorder: int = 2
    derivative: int = 0

    @override
    def _build_operation(self, X: Array, columns: Axis) -> Operation:
        derivative = validate_integer("derivative", self.derivative, 0)
        degree = validate_integer("polyorder", self.polyorder, derivative)
        window_length = validate_integer("window_length", self.window_length, degree + 1)
        if window_length % 2 == 0:
            raise ValueError(
                f"window_length must be odd, got {window_length}: an even window would shift the "
                "spectrum by half a column."
            )
        _require_columns(X, min_count=window_length, requirer=f"window_length={window_length}")
        return build_filter(columns, window_length, degree, derivative)


def describe_skipped_columns(step: ArrayStep, columns: Axis) -> str:
    """Return a message that names the `columns` that the fitted correction `step` skips."""
    skipped_labels = columns.names.delete(step.column_indices)
    return (
        f"{step.name} is not applied to the columns {format_labels(skipped_labels)}, whose labels "
        "are not wavelengths. To correct them too, label them with wavelengths."
    )


def _starts_with_row_numbers(X: Array) -> bool:
    """Return whether column 0 numbers the rows, and column 1 shows that X is not count data."""
    if len(X) < _MIN_COUNTER_LENGTH or X.shape[1] < 2 or X[0, 0] not in (0, 1):
        return False
    return bool((np.diff(X[:, 0]) == 1).all() and (X[:, 1] % 1).any())


def _require_columns(X: Array, min_count: int, requirer: str) -> None:
    """Raise ValueError if X has fewer than `min_count` columns. `requirer` starts the message."""
    if X.shape[1] < min_count:
        raise ValueError(
            f"{requirer} needs {min_count} columns, but X has {X.shape[1]} feature(s)."
        )
