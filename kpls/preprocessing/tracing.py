"""Black-box tests of which input column each output column of a transformer corresponds to.

They let outputs keep the labels of X. A *probe* is a synthetic input row. A transformer may reject
one with any exception, in which case no correspondence is established. An *impulse* is a small
perturbation of one input column, and its *response* is the change in the outputs (not y).
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from .. import limits
from ..utils.arrays import Array
from ..variable_selection.candidates import MIN_SPECTRUM_COLUMNS

type Transform = Callable[[Array], Array]

# Numerical tolerances
_IMPULSE_SIZE = 1e-4  # perturbation of one column, relative to the largest value of the spectrum
# Fractions of the peak of an impulse response at which its extent is measured. A high one ignores
# the small global terms of a normalization; a low one includes all of a filter's window.
_RESPONSE_THRESHOLDS = (0.5, 0.1, 0.01)

# Cost thresholds
_MAX_PROBE_ROWS = 256  # rows of X that `trace_columnwise` transforms
_MAX_IMPULSE_COUNT = 2048  # columns that `is_aligned_filter` perturbs

# Statistical constants
# Heuristic: the number of inputs that may affect most outputs, as in a min-max normalization.
_MAX_GLOBAL_INPUT_COUNT = 2


def trace_copies(X: Array, transformed: Array) -> Array | None:
    """Return the index in X of each column of `transformed`; None unless each is a unique copy."""
    if X.dtype == object or X.dtype != transformed.dtype:
        return None
    if np.array_equal(X, transformed, equal_nan=True):
        return np.arange(X.shape[1])
    indices: dict[bytes, int] = {}
    for index, column in enumerate(X.T):
        key = column.tobytes()
        indices[key] = -1 if key in indices else index  # equal inputs are ambiguous
    source_indices = np.array([indices.get(column.tobytes(), -1) for column in transformed.T])
    return source_indices if _is_one_to_one(source_indices) else None


def trace_columnwise(transform: Transform, X: Array) -> Array | None:
    """Return the index of the one column of X on which each output of `transform` depends.

    Return None unless that map is one-to-one. For each bit of the column index, the columns with
    the bit set are altered, and then the columns with it clear. An output of a single input changes
    in exactly one of the two trials, which gives that bit of the input's index.
    """
    rows, altered = _build_probe_rows(X)
    indices = np.arange(X.shape[1])
    try:
        baseline = transform(rows)
        source_indices = np.zeros(baseline.shape[1], int)
        is_responsive = _find_changed_columns(transform(altered), baseline)
        for bit in range(X.shape[1].bit_length()):
            has_bit = (indices >> bit) % 2 == 1
            is_set = _find_changed_columns(transform(np.where(has_bit, altered, rows)), baseline)
            is_clear = _find_changed_columns(transform(np.where(has_bit, rows, altered)), baseline)
            if (is_set & is_clear).any() or ((is_set | is_clear) != is_responsive).any():
                return None
            source_indices += is_set.astype(int) << bit
    except Exception:
        return None
    if (
        len(source_indices) == len(indices)
        and is_responsive.any()
        and (source_indices == indices)[is_responsive].all()
    ):
        return indices  # the outputs that never respond are constant, and have no effect
    return source_indices if is_responsive.all() and _is_one_to_one(source_indices) else None


def is_aligned_filter(transform: Transform, X: Array) -> bool:
    """Return whether the response of `transform` to an impulse is centered on the same column.

    The impulses perturb the first finite row of X, which is read as a spectrum. The test
    passes for smoothing, derivatives and normalizations that keep the columns in order.
    """
    column_count = X.shape[1]
    if X.dtype.kind != "f" or column_count < MIN_SPECTRUM_COLUMNS:
        return False
    impulse_columns = np.linspace(0, column_count - 1, min(column_count, _MAX_IMPULSE_COUNT))
    impulse_columns = impulse_columns.round().astype(int)
    spectrum = X[np.isfinite(X).all(axis=1).argmax()]  # the first finite row
    try:
        chunk_extents = [
            _measure_responses(transform, spectrum, impulse_columns[chunk])
            for chunk in limits.split_rows(len(impulse_columns), column_count)
        ]
    except Exception:
        return False
    extents = np.concatenate(chunk_extents, axis=2)
    return any(_is_centered(impulse_columns, extent, column_count) for extent in extents)


def _build_probe_rows(X: Array) -> tuple[Array, Array]:
    """Return a sample of rows of X, and a copy with every column altered where possible."""
    rows = X[np.linspace(0, len(X) - 1, min(len(X), _MAX_PROBE_ROWS)).astype(int)]
    altered = np.roll(rows, 1, axis=0)
    for index in np.flatnonzero(~_find_changed_columns(altered, rows)):
        is_other = X[:, index] != rows[0, index]
        if is_other.any():
            altered[0, index] = X[is_other.argmax(), index]
        elif X.dtype.kind == "f":
            altered[0, index] += 1 + abs(altered[0, index])
    return rows, altered


def _find_changed_columns(first: Array, second: Array) -> Array:
    """Return the mask of the columns in which two arrays differ. Missing values are equal."""
    return ((first != second) & ~(pd.isna(first) & pd.isna(second))).any(axis=0)


def _is_one_to_one(source_indices: Array) -> bool:
    """Return whether the input column indices are all known (not -1) and distinct."""
    return bool((source_indices >= 0).all()) and len(np.unique(source_indices)) == len(
        source_indices
    )


def _measure_responses(transform: Transform, spectrum: Array, impulse_columns: Array) -> Array:
    """Perturb `spectrum` in each of `impulse_columns`, and measure the extent of the response.

    Return an array of shape (thresholds, 3, impulses): the first index, the last index and the
    count of the outputs whose response reaches each of `_RESPONSE_THRESHOLDS`.
    """
    rows = np.tile(spectrum, (len(impulse_columns) + 1, 1))
    rows[np.arange(len(impulse_columns)), impulse_columns] += _IMPULSE_SIZE * np.abs(spectrum).max()
    transformed = transform(rows)
    responses = np.abs(transformed[:-1] - transformed[-1])
    peaks = responses.max(axis=1, keepdims=True)
    extents = []
    for threshold in _RESPONSE_THRESHOLDS:
        is_responsive = responses >= threshold * peaks
        last = len(spectrum) - 1 - is_responsive[:, ::-1].argmax(axis=1)
        extents.append([is_responsive.argmax(axis=1), last, is_responsive.sum(axis=1)])
    return np.array(extents)


def _is_centered(impulse_columns: Array, extent: Array, column_count: int) -> bool:
    """Return whether the responses to `impulse_columns` are local and centered on them.

    `extent` has the first index, last index and count of the responding outputs, each an array
    with one entry per impulse. There are `column_count` outputs.
    """
    first, last, count = extent
    is_global = count > column_count / 2
    if is_global.sum() > _MAX_GLOBAL_INPUT_COUNT:
        return False
    span = np.median(last - first)
    offsets = (first + last) / 2 - impulse_columns
    # Near each end a filter is one-sided, so the response need only be local.
    is_interior = (impulse_columns > span) & (impulse_columns < column_count - 1 - span)
    is_local = np.maximum(impulse_columns - first, last - impulse_columns) <= 2 * span
    is_aligned = is_local & (~is_interior | (np.abs(offsets) <= 1))
    if not is_interior.any() or not (is_aligned | is_global).all():
        return False
    return bool(abs(np.median(offsets[is_interior])) <= 0.5)
