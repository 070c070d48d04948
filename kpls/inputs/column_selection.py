"""Resolution of column labels, slices of wavelengths and groups of columns to column indices.

A *band* is a range of columns that is contiguous in wavelength. A *spelling* is the text around the
wavelength in a label, as in "X1100" or "1100 nm". A *named variable* is a column beside a spectrum
whose label is not a wavelength, such as "age".
"""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..utils.arrays import Array
from .axis import Axis, format_labels
from .wavelengths import parse_labels, select_spectra


def resolve_columns(columns: Axis, selection: Any, argument_name: str) -> Array:
    """Return the indices of the selected columns.

    Parameters
    ----------
    columns : Axis
        The labels of all columns.
    selection : label, iterable of labels, or slice of labels
        Wavelengths match in any spelling. A slice includes both ends, in either direction.
    argument_name : str
        The name of `selection` in error messages.

    Returns
    -------
    ndarray of int
        One index for each label, or the indices in the slice in column order.
    """
    if isinstance(selection, slice):
        return _resolve_slice(columns, selection, argument_name)
    labels = _list_labels(columns, selection, argument_name)
    key = _select_key(columns, labels)
    if any(isinstance(label, bool | np.bool_) for label in labels):
        raise ValueError(
            f"{argument_name} is a boolean mask. Pass labels instead: X.columns[mask]."
        )
    if not key.is_unique:
        raise ValueError(
            f"{argument_name} selects columns by label, but X repeats a column name: "
            f"{format_labels(key[key.duplicated()].unique())}. Rename the duplicates."
        )
    indices = columns.match_labels(labels, key)
    if (indices < 0).any():
        unknown_labels = [label for label, index in zip(labels, indices, strict=True) if index < 0]
        raise ValueError(
            f"{argument_name} has unknown columns: {format_labels(unknown_labels)}. "
            f"Use labels: X has {format_labels(columns.names)}."
        )
    return indices


def resolve_column_groups(
    columns: Axis, groups: Any, covariate_indices: list[int]
) -> tuple[list[Array], Axis]:
    """Return the column indices of each of the disjoint column groups, and the groups' names.

    Parameters
    ----------
    columns : Axis
        The labels of all columns.
    groups : int or dict
        A number of contiguous bands of nearly equal size, or a dict from each group's name to its
        columns: a label, an iterable of labels, or a slice of labels that includes both ends.
    covariate_indices : list of int
        Columns that no band includes. Bands also exclude named variables beside a spectrum.
    """
    if isinstance(groups, Integral) and not isinstance(groups, bool):
        member_indices = _split_into_bands(columns, int(groups), covariate_indices)
        column_names = columns.names
        names = [f"{column_names[band[0]]}–{column_names[band[-1]]}" for band in member_indices]
    elif isinstance(groups, Mapping) and groups:
        names = list(groups)
        member_indices = [
            resolve_columns(columns, groups[name], f"Group {name!r}") for name in names
        ]
    else:
        raise ValueError(
            f"groups must be a number of bands, or a dict from names to columns, got {groups!r}."
        )

    empty_names = [
        name for name, indices in zip(names, member_indices, strict=True) if not len(indices)
    ]
    if empty_names:
        raise ValueError(
            f"These groups are empty: {format_labels(empty_names)}. Remove them from groups."
        )
    membership_counts = np.bincount(np.concatenate(member_indices), minlength=columns.size)
    if membership_counts.max() > 1:
        raise ValueError(
            f"The groups overlap in {format_labels(columns.names[membership_counts > 1])}. "
            "Put each column in at most one group."
        )
    return member_indices, Axis(len(names), pd.Index(names, tupleize_cols=False))


def _split_into_bands(columns: Axis, band_count: int, covariate_indices: list[int]) -> list[Array]:
    """Return the column indices of `band_count` bands that are contiguous in wavelength.

    The bands exclude named variables and the columns at `covariate_indices`.
    """
    order = columns.spectral_order
    is_excluded = np.isin(order, covariate_indices) | columns.is_non_spectral[order]
    indices = order[~is_excluded]
    if not 1 <= band_count <= len(indices):
        raise ValueError(
            f"The number of bands must be from 1 to {len(indices)}, got groups={band_count}."
        )
    return np.array_split(indices, band_count)


def _list_labels(columns: Axis, selection: Any, argument_name: str) -> list[Any]:
    """Return `selection` as a list. A tuple is one label if it is in `columns` (a MultiIndex)."""
    if isinstance(selection, tuple):
        if selection in columns.labels:
            return [selection]
        if len(selection) == 2:
            raise ValueError(
                f"{argument_name} is a pair, which could mean a band or two columns. "
                f"Pass slice{selection} for the band, or a list for the two columns."
            )
    if np.isscalar(selection):
        return [selection]
    if isinstance(selection, xr.DataArray):
        return np.asarray(selection).tolist()
    return list(selection)


def _select_key(columns: Axis, labels: list[Any]) -> pd.Index:
    """Return the first index or coordinate that has all `labels`; by default `columns.names`."""
    keys = columns.candidate_keys
    if not keys:
        return columns.labels
    for key in [*keys.values(), columns.labels]:
        if set(labels) <= set(key):
            return key
    return columns.names


def _resolve_slice(columns: Axis, band: slice, argument_name: str) -> Array:
    """Return the indices of the columns between the ends of `band`, inclusive.

    Ends that are wavelengths of a spectrum need not be column labels. Other ends must be.
    """
    if band.step is not None:
        raise ValueError(
            f"{argument_name} is a slice with a step, got {band}. List those columns instead."
        )
    ends = [end for end in (band.start, band.stop) if end is not None]
    spellings, end_wavelengths = parse_labels(pd.Index(ends, dtype=object, tupleize_cols=False))
    spectra = columns.spectra
    for spelling in spellings:
        compatible_spectra = select_spectra(columns.spectra, spelling)
        spectra = [spectrum for spectrum in compatible_spectra if spectrum in spectra]
    if not ends or not spectra or np.isnan(end_wavelengths).any():
        end_indices = [resolve_columns(columns, [end], argument_name)[0] for end in ends]
        return _find_columns_between(columns, band, end_indices)

    low, high = _sort_bounds(band, end_wavelengths)
    matches = [spectrum.find_band(low, high) for spectrum in spectra]
    if sum(indices.size > 0 for indices in matches) > 1:
        raise ValueError(
            f"{argument_name} is {band}, which matches wavelengths of several spectra. Specify "
            f"its ends as labels, such as {format_labels(columns.names[:1])}."
        )
    return np.concatenate(matches)


def _find_columns_between(columns: Axis, band: slice, end_indices: list[int]) -> Array:
    """Return the indices between the columns `end_indices`, the ends of `band` that are not None.

    If an end is a named variable beside a spectrum, the range is in table order. Otherwise it
    is in wavelength order, and skips such variables.
    """
    if columns.is_non_spectral[end_indices].any():
        order = np.arange(columns.size)
    else:
        order = columns.spectral_order[~columns.is_non_spectral[columns.spectral_order]]
    ranks = np.arange(len(order))
    end_ranks = [int(ranks[order == index][0]) for index in end_indices]
    low, high = _sort_bounds(band, end_ranks)
    return np.sort(order[(low <= ranks) & (ranks <= high)])


def _sort_bounds(band: slice, bounds: Array | Sequence[float]) -> tuple[float, float]:
    """Return the lower and upper bound of `band`, with infinity for an end that is None.

    `bounds` has a number, such as a wavelength or a rank, for each end that is not None.
    """
    start = -np.inf if band.start is None else bounds[0]
    stop = np.inf if band.stop is None else bounds[-1]
    return min(start, stop), max(start, stop)
