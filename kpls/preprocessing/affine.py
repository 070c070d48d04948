"""Conversion of coefficients and derivatives to the units of X, through an affine preprocessing.

*Raw* columns are those that the user passes; *transformed* columns are the chain's output.
scikit-learn has no tag for affine transformers, so the chain is *probed*: evaluated at synthetic
raw rows, called probes, to test that it is affine and to measure its slopes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from .. import limits
from ..utils.arrays import TIE_RTOL, Array
from .chain import PreprocessingChain
from .imputation_error import sample_complete_rows
from .missing_values import find_missing

# Cost thresholds
_SYNTHETIC_ROW_COUNT = 16  # random probe rows, used if the raw training rows were not kept

# Numerical tolerances
# Displacements of the probes, in units of a column's magnitude. The large ones detect clipping.
_PROBE_SCALES = np.array([1.0, -1.0, 1e3, -1e3, 1e6, -1e6])


class NotAffineError(ValueError):
    """The chain is not affine in the columns that were probed."""


@dataclass(frozen=True, eq=False)
class AffineProbe:
    """Finite differences of a chain. Each method raises `NotAffineError` if it is not affine.

    Attributes
    ----------
    chain : PreprocessingChain
        The fitted preprocessing.
    training_rows : ndarray of shape (n, p) or None
        The raw training rows, around which the chain is probed. None selects random rows.
    """

    chain: PreprocessingChain
    training_rows: Array | None

    def pull_back(self, coefficients: Array) -> Array:
        """Convert `coefficients`, (intercept, slopes), from transformed columns to raw columns."""
        rows = self._convert_to_float(self._probe_rows)
        origin = rows[np.isfinite(rows).sum(axis=1).argmax()]  # the most complete row
        origin = np.where(np.isfinite(origin), origin, 0.0)  # a column that was never observed
        rows = np.where(np.isnan(rows), origin, rows)
        increments = _compute_magnitudes(rows)
        self._require_no_sentinel()
        rng = np.random.default_rng(0)
        displacements = _PROBE_SCALES[:, None] * increments * rng.normal(size=len(increments))
        probes = np.vstack([rows, origin + displacements])
        transformed = self._transform(probes)
        baseline = self._transform(origin[None])
        # Midpoints reject most nonlinear chains before the p evaluations below.
        scales = np.abs(transformed).max(axis=1, keepdims=True) + np.abs(baseline).max()
        _require_close(self._transform((probes + origin) / 2), (transformed + baseline) / 2, scales)

        slopes = coefficients[1:]
        raw_slopes = self._compute_raw_slopes(slopes, origin, baseline, increments)
        offset = baseline[0] @ slopes - origin @ raw_slopes
        # The raw coefficients must reproduce the predictions at every probe.
        scales = (np.abs(transformed) + np.abs(baseline)) @ np.abs(slopes)
        scales += (np.abs(probes) + increments) @ np.abs(raw_slopes)
        _require_close(probes @ raw_slopes + offset, transformed @ slopes, scales)
        return np.r_[coefficients[0] + offset, raw_slopes]

    def _compute_raw_slopes(
        self, slopes: Array, origin: Array, baseline: Array, increments: Array
    ) -> Array:
        """Return the forward difference of ``transformed @ slopes`` in each raw column.

        It is taken at the raw row `origin`, whose transformed row is `baseline`, by adding
        ``increments[j]`` to column j. Raise `NotAffineError` if a stage combines several raw
        columns into a column with a new label, as PCA does.
        """
        column_count = len(origin)
        raw_slopes = np.empty(column_count)
        input_counts = np.zeros(baseline.shape[1], int)  # raw columns that affect each output
        for chunk in limits.split_rows(column_count, column_count):
            column_indices = np.arange(column_count)[chunk]
            perturbed = np.tile(origin, (len(column_indices), 1))
            perturbed[np.arange(len(column_indices)), column_indices] += increments[column_indices]
            changes = self._transform(perturbed) - baseline
            raw_slopes[chunk] = changes @ slopes / increments[column_indices]
            input_counts += np.count_nonzero(changes, axis=0)
        # After a projection the slopes follow its loadings, so ranking by them would mislead.
        is_new = ~self.chain.layout.columns.labels.isin(self.chain.inputs.labels)
        if (input_counts[is_new] > 1).any():
            raise NotAffineError("a stage combines several columns into a new one")
        return raw_slopes

    def compute_direction(self, column: int) -> Array:
        """Return the constant derivative of a transformed row by the raw column at `column`."""
        raw_values = self._convert_to_float(self._probe_rows[:, column])
        increment = _compute_magnitudes(raw_values)
        baseline = self._transform(self._probe_rows)
        perturbed = self._transform_with_column(column, raw_values + increment)
        direction = (perturbed[0] - baseline[0]) / increment
        scales = np.abs(baseline).max(axis=0) + np.abs(perturbed).max(axis=0)
        direction[np.abs(direction) * increment <= TIE_RTOL * scales] = 0
        fractions = np.random.default_rng(0).uniform(size=len(raw_values))
        for scale in _PROBE_SCALES:
            shifts = scale * increment * fractions
            actual = self._transform_with_column(column, raw_values + shifts)
            _require_close(
                actual, baseline + np.outer(shifts, direction), scales * (1 + abs(scale))
            )
        return direction

    def convert_to_raw(self, column: int, output: int, values: Array) -> Array:
        """Convert `values` of a transformed column to the units of a raw column.

        `output` is the index of the transformed column, and `column` of the raw one. `output` must
        be an affine function of `column` alone, and the only output that depends on `column`.
        """
        direction = self.compute_direction(column)
        if np.flatnonzero(direction).tolist() != [output]:
            raise NotAffineError(f"column {column} does not map to output {output} alone")
        raw = self._convert_to_float(self._probe_rows[:, column])
        transformed = self._transform(self._probe_rows)[:, output]
        offset = transformed[0] - direction[output] * raw[0]
        scales = np.abs(transformed).max() + abs(offset)
        _require_close(transformed, offset + direction[output] * raw, scales)
        converted = (values - offset) / direction[output]
        if self.training_rows is None:
            return converted
        # Restore the exact training values, so that points can be selected by label.
        training_values = pd.Index(self._convert_to_float(self.training_rows[:, column]))
        distinct = training_values.dropna().unique().sort_values()
        nearest = distinct.to_numpy()[distinct.get_indexer(converted, method="nearest")]
        return np.where(np.abs(nearest - converted) <= TIE_RTOL * np.ptp(raw), nearest, converted)

    @cached_property
    def _probe_rows(self) -> Array:
        """The raw rows at which the chain is probed, with missing entries filled."""
        if self.training_rows is not None:
            return sample_complete_rows(self.chain, self.training_rows)[1]
        return np.random.default_rng(0).normal(size=(_SYNTHETIC_ROW_COUNT, self.chain.inputs.size))

    def _require_no_sentinel(self) -> None:
        """Reject a missing-value code such as -999, at which an imputer is discontinuous."""
        X = self.training_rows
        if X is not None and (find_missing(self.chain, X) & ~pd.isna(X)).any():
            raise NotAffineError("an imputer replaces a number that marks missing entries")

    def _transform_with_column(self, column: int, values: Array) -> Array:
        """Transform the probe rows with the raw column `column` replaced by `values`."""
        rows = self._probe_rows.copy()
        rows[:, column] = values
        return self._transform(rows)

    def _transform(self, rows: Array) -> Array:
        """Transform raw `rows`. A stage that rejects any of them is not affine."""
        try:
            with np.errstate(all="ignore"):
                return self.chain(rows).X
        except (ValueError, TypeError, IndexError) as error:
            raise NotAffineError("a probe row is outside the domain of a stage") from error

    @staticmethod
    def _convert_to_float(values: Array) -> Array:
        try:
            return values.astype(float)
        except (ValueError, TypeError) as error:
            raise NotAffineError("X has a column that is not numeric") from error


def _compute_magnitudes(values: Array) -> Array:
    """Return the largest absolute value of each column, or 1 for a column of zeros."""
    magnitudes = np.abs(values).max(axis=0)
    return np.where(magnitudes > 0, magnitudes, 1.0)


def _require_close(actual: Array, expected: Array, scales: Array) -> None:
    """Raise `NotAffineError` unless the arrays agree up to rounding relative to `scales`."""
    if not (np.abs(actual - expected) <= TIE_RTOL * scales).all():
        raise NotAffineError("the transformed rows are not affine in the raw rows")
