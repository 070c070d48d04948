"""Format 2's preprocessing steps as operations on arrays.

Release 0.2.0 read the column labels each time that it corrected a spectrum. Its rules for that are
frozen here, since a stored model's coefficients are for the columns that those rules produced.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy import ndimage
lazy from scipy.signal import savgol_filter

from ...utils.arrays import Array
from ..schema import FormatError, Part
from .tree import Node

_NUMBER_PATTERN = r"[-+.,\d\s]+(?:e[-+.]?\d+)?"
_MIN_SPECTRUM_LENGTH = 16  # the fewest consecutive labels of one pattern that form a spectrum
_MIN_GAP_RATIO = 2.5  # of a step between wavelengths to the median of the five steps around it


def convert_operation(transformer: Node, columns: Node) -> tuple[str, Part, Array | None]:
    """Return a step's name, its operation, and the indices of its columns unless that is all."""
    if transformer.class_name == "Columnwise":
        return *_convert_columnwise(transformer, columns.size), None
    names = _get_names(columns.size, columns.index, columns.extra)
    segments = _find_segments(names)
    is_wavelength = (np.bincount(segments)[segments] > 1) | (columns.size == 1)
    indices = None if is_wavelength.all() else np.flatnonzero(is_wavelength)
    if indices is not None:  # the subset was labelled by the index or by positions
        names = (pd.RangeIndex(columns.size) if columns.index is None else columns.index)[indices]
    match transformer.class_name:
        case "SNV":
            return "SNV", Part("snv"), indices
        case "MSC":
            return "MSC", Part("msc", reference=transformer.reference_), indices
        case "SavitzkyGolay":
            return "SavitzkyGolay", _convert_filter(transformer, names), indices
    raise FormatError(f"it has the unknown tag {transformer.class_name!r}")


def _convert_columnwise(step: Node, column_count: int) -> tuple[str, Part]:
    """Return the name and the operation of a `Columnwise` node: an imputer, scaler or selector."""
    if np.ndim(step.fill):
        fields = {"missing_value": np.nan, "fill": step.fill, "indicator_indices": np.arange(0)}
        return "SimpleImputer", Part("impute", **fields)
    if isinstance(step.kept, slice):
        ones = np.ones(column_count)
        return "StandardScaler", Part("rescale", shift=step.shift * ones, divisor=step.scale * ones)
    return "the feature selector", Part("select", column_indices=step.kept)


def _convert_filter(step: Node, names: pd.Index) -> Part:
    """Return a Savitzky–Golay step as a banded filter over the columns labelled `names`.

    The columns are treated as evenly spaced, and no window crosses a gap in the wavelengths.
    """
    length = step.window_length
    spacing = np.abs(np.diff(_parse_numbers(names)))
    local_spacing = ndimage.median_filter(np.nan_to_num(spacing, nan=np.inf), 5)
    is_gap = (spacing > _MIN_GAP_RATIO * local_spacing) | (np.diff(_find_segments(names)) != 0)
    indices = np.arange(len(names))
    starts = indices - length // 2
    for start, stop in pairwise([0, *(np.flatnonzero(is_gap) + 1), len(names)]):
        starts[start:stop] = starts[start:stop].clip(start, stop - length)
    weights = savgol_filter(np.eye(length), length, step.polyorder, step.derivative)
    return Part("banded_filter", starts=starts, weights=weights.T[indices - starts])


def _get_names(size: int, index: pd.Index | None, coordinates: dict[Any, Any]) -> pd.Index:
    """Return the index, else the first coordinate without repeats, else positions."""
    if index is not None:
        return index
    candidates = map(pd.Index, coordinates.values())
    return next((names for names in candidates if names.is_unique), pd.RangeIndex(size))


def _parse_numbers(names: pd.Index) -> Array:
    """Return the labels as numbers, with NaN for the others, or all NaN unless most are numbers."""
    labels = names.to_flat_index()
    if labels.dtype.kind in "iuf":
        return labels.to_numpy(float)
    numbers = pd.to_numeric(labels.astype(str), errors="coerce").to_numpy(float)
    is_mostly_numeric = 2 * np.isfinite(numbers).sum() > len(names)
    return numbers if is_mostly_numeric else np.full(len(names), np.nan)


def _find_segments(names: pd.Index) -> Array:
    """Return a segment code for each label: one per spectrum, and one per non-spectral label."""
    numbers = _parse_numbers(names)
    if np.isfinite(numbers).all():
        return np.zeros(len(names), int)
    order = np.argsort(numbers, kind="stable")
    templates = names.to_flat_index().astype(str).str.replace(_NUMBER_PATTERN, "0", regex=True)
    # Numeric labels all have the code -2, which `factorize` never returns.
    codes = np.where(np.isnan(numbers), templates.factorize()[0], -2)[order]
    is_start = np.r_[True, codes[1:] != codes[:-1]]
    runs = is_start.cumsum()
    is_long = np.bincount(runs)[runs] >= _MIN_SPECTRUM_LENGTH
    # Unless most labels are in long runs, all columns form one segment.
    is_segment_start = (is_start | ~is_long) & (is_long.mean() > 0.5)
    return np.cumsum(is_segment_start)[np.argsort(order)]
