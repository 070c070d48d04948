"""Parsing of column labels as wavelengths, and detection of the spectra among a table's columns.

The labels 1100, " 1100 ", "X1100" and "1100 nm" are all the wavelength 1100. A *spelling* is the
text around the number in a label. A *family* is the set of columns with one spelling; it is a
*spectrum* if it is long enough or its spelling and spacing show that the numbers are wavelengths.
A *step* is the difference between adjacent wavelengths. A *counter* enumerates variables: x1, x2.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..utils.arrays import Array
from ..variable_selection.candidates import MIN_SPECTRUM_COLUMNS

# Numerical tolerances
_SPACING_RTOL = 0.05  # two labels match within this fraction of the local wavelength spacing
_WAVELENGTH_RTOL = 5e-4  # cap, relative to the largest wavelength: rounding to 4 significant digits
_PEAK_RTOL = float(np.finfo("f4").eps)  # for an isolated peak: rounding to single precision

# Statistical constants (heuristics that distinguish wavelengths from other numbers in labels)
_MIN_WAVELENGTH = 100  # integers after a prefix that start below this may be a counter: x1, x2
_MIN_SHORT_LENGTH = 8  # minimum column count of a spectrum that is inferred from its even spacing
_MIN_REGULAR_FRACTION = 0.8  # fraction of equal steps at which integers are a grid, not identifiers
_FINE_SPACING_QUANTILE = 0.05  # the quantile of the steps that is taken as the finest spacing

_UNITS = r"nm|[uµμ]m|cm\^?[-−.]1|cm⁻¹|1/cm|ppm|m/?z|da|k?ev|[kmgt]?hz"
_UNIT_SUFFIX = re.compile(rf"(?<=\d)[\s_.(\[]*({_UNITS})[\s.)\]]*$", re.IGNORECASE)
_AXIS_NAME = re.compile(r"w[lnv]|wave(length|number)?|lambda|λ|band|ch(annel)?", re.IGNORECASE)
_DIGITS = r"\d+(?:,\d+)?(?:\.\d+)?(?:[eE][-+]?\d+)?"
# A hyphen is a sign in "-0.5", "X-0.5" and "ppm_-0.5", and a separator in "wl-1100".
_NUMBER = re.compile(rf"(?:(?:^|(?<=^X)|(?<=[\s_]))-)?(?:^\.)?{_DIGITS}")
_THOUSANDS = re.compile(r"\D*[1-9]\d?,\d{3}(?!\d).*")
_DUPLICATE_SUFFIX = re.compile(r"(\.|_duplicated_)\d+$")  # as added by pandas and Polars
_PLACEHOLDER = re.compile(r"\.\.\.\d+")  # readr's name for a column without a header
_SEPARATORS = " \t_.:=+-"


class Spelling(NamedTuple):
    """The text around the number in a label, without separators.

    For example, "nir_1100_raw" has the prefix "nir" and the suffix "raw", and "1100 nm" has the
    unit "nm". A bare number has the empty spelling.
    """

    prefix: str = ""
    suffix: str = ""
    unit: str = ""

    @property
    def is_spectral(self) -> bool:
        """Whether the text itself names a spectral axis, as "wl" and "nm" do."""
        return bool(self.unit or _AXIS_NAME.fullmatch(self.prefix))

    @property
    def is_generic(self) -> bool:
        """Whether the text names no quantity or instrument. R prefixes numbers with "X"."""
        is_neutral = self.prefix in ("", "X", "x") or _AXIS_NAME.fullmatch(self.prefix)
        return bool(is_neutral) and not self.suffix


@lru_cache(maxsize=2**14)
def _parse_text(text: str, has_thousands_separator: bool) -> tuple[Spelling, float]:
    """Return the spelling and the last number of the label `text`; NaN if it has no number.

    `has_thousands_separator` says whether a comma groups digits or is a decimal comma.
    """
    if _PLACEHOLDER.fullmatch(text):
        return Spelling(text), np.nan
    unit = ""
    if unit_match := _UNIT_SUFFIX.search(text):
        unit = unit_match[1]
        text = text[: unit_match.start()]
    matches = list(_NUMBER.finditer(text))
    if not matches:
        return Spelling(text), np.nan
    match = matches[-1]
    prefix = text[: match.start()].strip(_SEPARATORS)
    suffix = text[match.end() :].strip(_SEPARATORS)
    if re.fullmatch(r"[xX]?[-\d.,]*\d", prefix):  # a bin "1100-1102", or a decimal "x1100_5"
        return Spelling(text), np.nan
    if not unit and re.fullmatch(_UNITS, prefix, re.IGNORECASE):
        unit = prefix
        prefix = ""
    is_grouped = has_thousands_separator or "." in match[0]
    number = float(match[0].replace(",", "" if is_grouped else "."))
    return Spelling(prefix, suffix, _normalize_unit(unit)), number


def _normalize_unit(unit: str) -> str:
    """Return one spelling for each unit, such as "1/cm" for both "cm-1" and "cm⁻¹"."""
    unit = re.sub("[µμ]", "u", unit.lower())
    return "1/cm" if "cm" in unit else unit.replace("/", "")


def parse_labels(labels: pd.Index) -> tuple[list[Spelling], Array]:
    """Return the spelling and the number of each label. The number is NaN if there is none."""
    if labels.dtype.kind in "iuf":
        return [Spelling()] * len(labels), labels.to_numpy(float, na_value=np.nan)
    texts = [str(label).strip() for label in labels]
    has_thousands_separator = all(_THOUSANDS.fullmatch(text) for text in texts if "," in text)
    distinct_texts = set(texts)
    spellings = []
    numbers = np.empty(len(texts))
    for index, text in enumerate(texts):
        original = _DUPLICATE_SUFFIX.sub("", text)
        if original in distinct_texts and len(_NUMBER.findall(text)) > 1:
            text = original  # "1198.0.1" is a second "1198.0", but "1198.1" is a number
        spelling, numbers[index] = _parse_text(text, has_thousands_separator)
        spellings.append(spelling)
    return spellings, np.where(np.isfinite(numbers), numbers, np.nan)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Columns whose labels differ only in their numbers.

    Attributes
    ----------
    spelling : Spelling
        The text that the labels have in common.
    indices : ndarray of int
        The index of each column in the table.
    wavelengths : ndarray
        The number in each label; NaN if the numbers are identifiers, or each label has several.
    """

    spelling: Spelling
    indices: Array
    wavelengths: Array

    @cached_property
    def tolerances(self) -> Array:
        """For each column, the largest difference at which a number is the same wavelength."""
        distinct, inverse = np.unique(self.wavelengths, return_inverse=True)
        steps = np.diff(distinct)
        if not steps.size:
            return _PEAK_RTOL * np.abs(self.wavelengths)
        local_spacing = np.minimum(np.r_[np.inf, steps], np.r_[steps, np.inf])
        tolerances = _SPACING_RTOL * local_spacing
        # In a list of peaks, an isolated peak must not match a neighbor that was filtered out.
        fine_spacing = np.quantile(steps, _FINE_SPACING_QUANTILE)
        peak_limits = np.maximum(_SPACING_RTOL * fine_spacing, _PEAK_RTOL * np.abs(distinct))
        limit = _WAVELENGTH_RTOL * np.abs(distinct).max()
        return np.minimum(tolerances, peak_limits).clip(max=limit)[inverse]

    def accepts_spelling(self, spelling: Spelling) -> bool:
        """Return whether a label with a different `spelling` can refer to these wavelengths."""
        pair = self.spelling, spelling
        if self.spelling.unit and spelling.unit and self.spelling.unit != spelling.unit:
            return False
        if _is_counter(self.wavelengths):  # "x1" is neither "z1" nor the column at index 1
            return all(
                item == Spelling() or (item.is_spectral and item.is_generic) for item in pair
            )
        return self.spelling.is_generic or spelling.is_generic

    def find_columns(self, numbers: Array) -> Array:
        """Return the index of the column at each wavelength in `numbers`, or -1."""
        distinct, first_indices = np.unique(self.wavelengths, return_index=True)
        midpoints = (distinct[:-1] + distinct[1:]) / 2
        nearest = first_indices[np.searchsorted(midpoints, numbers)]
        is_match = np.abs(numbers - self.wavelengths[nearest]) <= self.tolerances[nearest]
        return np.where(is_match, self.indices[nearest], -1)

    def find_band(self, low: float, high: float) -> Array:
        """Return the indices of the columns from wavelength `low` to `high`, both included."""
        is_above = self.wavelengths + self.tolerances >= low
        is_below = self.wavelengths - self.tolerances <= high
        return self.indices[is_above & is_below]


def find_spectra(labels: pd.Index) -> list[Spectrum]:
    """Return the spectra among columns with these `labels`, in column order; possibly none."""
    spellings, numbers = parse_labels(labels)
    indices_by_spelling = defaultdict(list)
    for index in np.flatnonzero(~np.isnan(numbers)):
        indices_by_spelling[spellings[index]].append(index)
    families = [
        Spectrum(spelling, np.array(indices), numbers[indices])
        for spelling, indices in indices_by_spelling.items()
    ]
    spectra = [
        _mask_identifiers(family)
        for family in families
        if len(family.indices) >= MIN_SPECTRUM_COLUMNS
    ]
    spectra += _find_compound_spectra(labels, spectra)
    if not spectra:  # accept at most one short spectrum: the longest
        short_spectra = [family for family in families if _is_short_spectrum(family)]
        spectra = sorted(short_spectra, key=lambda spectrum: len(spectrum.indices))[-1:]
    if 2 * sum(len(spectrum.indices) for spectrum in spectra) <= len(labels):
        spectra = [spectrum for spectrum in spectra if _is_minority_spectrum(spectrum)]
    spectra.sort(key=lambda spectrum: spectrum.indices[0])
    if len(spectra) > 1 and _is_interleaved(spectra):
        # Families as in a1, b1, a2, b2 are named variables, unless one has most of the columns.
        return [spectrum for spectrum in spectra if 2 * len(spectrum.indices) > len(labels)]
    return spectra


def select_spectra(spectra: list[Spectrum], spelling: Spelling) -> list[Spectrum]:
    """Return the `spectra` with this `spelling` or, if there are none, with a compatible one."""
    numbered = [spectrum for spectrum in spectra if not np.isnan(spectrum.wavelengths[0])]
    identical = [spectrum for spectrum in numbered if spectrum.spelling == spelling]
    return identical or [spectrum for spectrum in numbered if spectrum.accepts_spelling(spelling)]


def match_wavelengths(spectra: list[Spectrum], labels: pd.Index) -> Array:
    """Return the index of the column at each label's wavelength; -1 if none or several match."""
    spellings, numbers = parse_labels(labels)
    indices_by_spelling = defaultdict(list)
    for index, spelling in enumerate(spellings):
        indices_by_spelling[spelling].append(index)
    column_indices = np.full(len(labels), -1)
    for spelling, indices in indices_by_spelling.items():
        if candidates := select_spectra(spectra, spelling):
            matches = np.array([spectrum.find_columns(numbers[indices]) for spectrum in candidates])
            is_unambiguous = (matches >= 0).sum(axis=0) == 1
            column_indices[indices] = np.where(is_unambiguous, matches.max(axis=0), -1)
    return column_indices


def _is_interleaved(spectra: list[Spectrum]) -> bool:
    """Return whether a spectrum starts before the previous one in the list ends."""
    indices = np.concatenate([spectrum.indices for spectrum in spectra])
    return bool((np.diff(indices) < 0).any())


def _is_integral(numbers: Array) -> bool:
    return bool((numbers == numbers.round()).all())


def _is_counter(numbers: Array) -> bool:
    """Return whether the numbers in labels may enumerate variables, as in x1, x2, x3."""
    is_consecutive = np.ptp(numbers) < len(numbers)
    is_enumeration = numbers.min() <= 1 or is_consecutive or numbers.max() < _MIN_WAVELENGTH
    return _is_integral(numbers) and bool(numbers.min() < _MIN_WAVELENGTH and is_enumeration)


def _is_grid(numbers: Array) -> bool:
    """Return whether the sorted numbers are mostly evenly spaced, up to rounding to integers."""
    step_changes = np.abs(np.diff(np.sort(numbers), 2))
    return step_changes.size > 0 and bool(np.mean(step_changes <= 1) >= _MIN_REGULAR_FRACTION)


def _is_explicit(family: Spectrum) -> bool:
    """Return whether the spelling implies wavelengths: 1100, "wl3" or "X1100", but not "x3"."""
    if family.spelling == Spelling() or family.spelling.is_spectral:
        return True
    return family.spelling.is_generic and not _is_counter(family.wavelengths)


def _mask_identifiers(family: Spectrum) -> Spectrum:
    """Replace irregular integers after an arbitrary prefix, such as sensor ids, by NaN."""
    numbers = family.wavelengths
    if _is_explicit(family) or not _is_integral(numbers) or _is_grid(numbers):
        return family
    return Spectrum(family.spelling, family.indices, np.full(len(numbers), np.nan))


def _is_short_spectrum(family: Spectrum) -> bool:
    """Return whether a `family` of fewer than `MIN_SPECTRUM_COLUMNS` columns is a spectrum."""
    numbers = family.wavelengths
    if _is_explicit(family):
        return True
    is_long_enough = len(numbers) >= _MIN_SHORT_LENGTH
    return is_long_enough and numbers.min() >= _MIN_WAVELENGTH and _is_grid(numbers)


def _is_minority_spectrum(family: Spectrum) -> bool:
    """Return whether `family` is a spectrum even if most columns are named variables."""
    numbers = family.wavelengths
    if len(numbers) < _MIN_SHORT_LENGTH or np.isnan(numbers[0]):
        return False
    return _is_explicit(family) and not _is_counter(numbers) and _is_grid(numbers)


def _find_compound_spectra(labels: pd.Index, spectra: list[Spectrum]) -> list[Spectrum]:
    """Return the families outside `spectra` in which several numbers vary, as in "1100-1102"."""
    is_remaining = np.ones(len(labels), bool)
    for spectrum in spectra:
        is_remaining[spectrum.indices] = False
    indices_by_template = defaultdict(list)
    for index in np.flatnonzero(is_remaining):
        indices_by_template[_NUMBER.sub("0", str(labels[index]).strip())].append(index)
    return [
        Spectrum(Spelling(template), np.array(indices), np.full(len(indices), np.nan))
        for template, indices in indices_by_template.items()
        if len(indices) >= MIN_SPECTRUM_COLUMNS
    ]
