"""Detection of likely mistakes in the training data, which a result reports in its notes."""

import re

import numpy as np

from ..covariance.groups import Groups
from ..inference.fit import Fit
from ..inputs.axis import Axis
from ..inputs.fit_labels import Labels
from ..utils.arrays import Array
from ..variable_selection.candidates import MIN_SPECTRUM_COLUMNS

# The names that pandas, Polars, Arrow and R give to a row index that became a column.
_GENERATED_NAME_PATTERN = re.compile(
    r"|Unnamed: 0(\.\d+)?|level_0|__index_level_0__|\.\.\.1|row_nr"
)
# The names that users commonly give to a column of row identifiers.
_IDENTIFIER_NAME_PATTERN = re.compile(
    r"index|idx|id|no\.?|nr|#|(row|obs|sample)[ _.]?(id|index|names?|no\.?|nr|num|number)?",
    re.IGNORECASE,
)


def has_undeclared_replicates(fit: Fit, samples: Axis) -> bool:
    """Return whether rows with the same label share one y, though `fit` has no groups."""
    if fit.groups is not None or samples.labels.is_unique:
        return False
    label_codes, _ = samples.labels.factorize()
    groups = Groups(label_codes)
    return groups.find_replicates(fit.y) is groups


def find_row_number_columns(fit: Fit, labels: Labels) -> list[object]:
    """Return the labels of the user's columns, other than covariates, that number the rows."""
    data = fit.data
    if labels.is_kernel_matrix or labels.inputs.size == 1:
        return []
    if data.raw is None:
        columns = labels.features
        covariate_indices = data.covariates
    else:
        columns = labels.inputs
        covariate_indices = labels.chain.covariate_indices
    # A counter is a column equal to the row index, from 0 or 1. Under an ordinary name it may be a
    # genuine input, such as a time, so it is suspect only beside a spectrum, or as the first column
    # of a wide table.
    may_be_counter = columns.is_non_spectral
    may_be_counter[0] |= columns.size > MIN_SPECTRUM_COLUMNS
    row_number_labels = []
    for index, label in enumerate(columns.names.tolist()):
        name = str(label).strip()
        has_generated_name = _GENERATED_NAME_PATTERN.fullmatch(name)
        has_identifier_name = _IDENTIFIER_NAME_PATTERN.fullmatch(name)
        is_suspect = has_generated_name or has_identifier_name or may_be_counter[index]
        if index in covariate_indices or not is_suspect:
            continue
        row_indices, X = data.sample
        values = X[:, index] if data.raw is None else data.raw[row_indices, index]
        if not _has_only_integers(values):
            continue
        is_unique = len(set(values)) == len(values)
        is_counter = set(values - data.index[row_indices]) in ({0}, {1})
        if has_generated_name or (has_identifier_name and is_unique) or is_counter:
            row_number_labels.append(label)
    return row_number_labels


def _has_only_integers(values: Array) -> bool:
    """Return whether all `values` are integers. A raw column may hold text or NaN."""
    values = np.array(values.tolist())
    return values.dtype.kind in "iuf" and bool(np.all(values == values.round()))
