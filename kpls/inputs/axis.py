"""The labels along one dimension of a table, and the spectra that column labels describe.

A *spectrum* is a set of columns whose labels differ only in a number, the wavelength. A *key* is an
index, or a coordinate without duplicates, by which entries can be identified.
"""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..utils.arrays import Array
from .wavelengths import Spectrum, find_spectra, match_wavelengths

_MAX_FORMATTED_LABELS = 5  # labels that a message lists before it abbreviates


@dataclass(frozen=True)
class Axis:
    """The labels of the rows or of the columns of a table.

    Attributes
    ----------
    size : int
        The number of entries (rows or columns).
    index : pandas.Index or None
        The label of each entry, or None if the table had no labels.
    name : hashable
        The name of the dimension, if the table was a DataArray.
    coordinates : mapping
        One-dimensional coordinates by name, each with a value for every entry.
    """

    size: int
    index: pd.Index | None = None
    name: Hashable = None
    coordinates: Mapping[Hashable, Any] = field(default_factory=dict)

    @property
    def labels(self) -> pd.Index:
        """The index, or 0, 1, 2, … if there is none."""
        return pd.RangeIndex(self.size) if self.index is None else self.index

    @property
    def candidate_keys(self) -> dict[Hashable, pd.Index]:
        """The indexes that identify entries: ``{None: index}``, else the unique coordinates."""
        if self.index is not None:
            return {None: self.index}
        indexes = {name: pd.Index(values) for name, values in self.coordinates.items()}
        return {name: index for name, index in indexes.items() if index.is_unique}

    @property
    def names(self) -> pd.Index:
        """The index, else the first coordinate without duplicates, else 0, 1, 2, …."""
        return next(iter(self.candidate_keys.values()), self.labels)

    @cached_property
    def spectra(self) -> list[Spectrum]:
        """The sets of columns whose `names` differ only in a number, such as "nm900", "nm902"."""
        return find_spectra(self.names.to_flat_index())

    @cached_property
    def wavelengths(self) -> Array:
        """The wavelength of each column; NaN for a column that has none."""
        wavelengths = np.full(self.size, np.nan)
        for spectrum in self.spectra:
            wavelengths[spectrum.indices] = spectrum.wavelengths
        return wavelengths

    @cached_property
    def spectrum_codes(self) -> Array:
        """For each column, the index of its spectrum in `spectra`.

        A column outside every spectrum has a unique larger code. If there are no spectra, all
        columns have the code 0.
        """
        if not self.spectra:
            return np.zeros(self.size, int)
        codes = len(self.spectra) + np.arange(self.size)
        for code, spectrum in enumerate(self.spectra):
            codes[spectrum.indices] = code
        return codes

    @property
    def is_non_spectral(self) -> Array:
        """The mask of the columns outside every spectrum, such as "age"; False without spectra."""
        return (self.spectrum_codes >= len(self.spectra)) & bool(self.spectra)

    @property
    def spectral_order(self) -> Array:
        """The column indices: each spectrum by ascending wavelength, then the other columns."""
        return np.lexsort([self.wavelengths, self.spectrum_codes])

    def match_labels(self, labels: pd.Index | list[Any], key: pd.Index | None = None) -> Array:
        """Return, for each label, the index of the first column with that label, or -1.

        A label without an exact match is matched by wavelength, so "X1100" finds 1100. `key` is
        the entry of `candidate_keys` to search, and defaults to `names`.
        """
        if key is None:
            key = self.names
        first_indices = np.flatnonzero(~key.duplicated())
        # get_indexer returns -1 for an unknown label, which selects the appended -1.
        indices = np.r_[first_indices, -1][key[first_indices].get_indexer(labels)]
        is_unknown = indices < 0
        if is_unknown.any():
            spectra = self.spectra if key.equals(self.names) else find_spectra(key.to_flat_index())
            flat_labels = pd.Index(list(labels), tupleize_cols=False)
            indices[is_unknown] = match_wavelengths(spectra, flat_labels)[is_unknown]
        return indices

    def find_shared_keys(self, other: Axis) -> tuple[pd.Index, pd.Index] | None:
        """Return a candidate key of this axis and a comparable one of `other`, or None.

        Keys are comparable if they have the same name, or if each axis has a single key and one
        of the two is an index.
        """
        keys = self.candidate_keys
        other_keys = other.candidate_keys
        for name, key in keys.items():
            if name in other_keys:
                return key, other_keys[name]
        if len(keys) == len(other_keys) == 1 and (None in keys or None in other_keys):
            return next(iter(keys.values())), next(iter(other_keys.values()))
        return None

    def take(self, indices: Array) -> Axis:
        """Return the entries at `indices`. Without an index, their positions become labels."""
        coordinates = {name: values[indices] for name, values in self.coordinates.items()}
        return Axis(len(indices), self.labels[indices], self.name, coordinates)

    def select(self, indices: Array) -> Axis:
        """Return ``take(indices)``, or this axis itself if `indices` is all entries in order."""
        return self if np.array_equal(indices, np.arange(self.size)) else self.take(indices)


def format_labels(labels: Iterable[Any]) -> str:
    """Return the first few labels and a count of the omitted ones, for use in a message."""
    labels = list(labels)
    text = ", ".join(
        repr(label.item() if isinstance(label, np.generic) else label)
        for label in labels[:_MAX_FORMATTED_LABELS]
    )
    omitted_count = len(labels) - _MAX_FORMATTED_LABELS
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text
