"""Which rows are exchangeable under the null hypothesis of a permutation test.

A *unit* is a set of rows that move together: one row, or a set of replicates. *Repeated scans* are
several measurements of X on one physical sample, which share its y.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import special

from ..core.data import Data
from ..utils.arrays import Array, divide_or_zero
from .groups import Groups, find_identical_rows

# Statistical constants
# The log of the number of arrangements that resolves the smallest p-value, 1/1000, of the default
# n_permutations.
_MIN_LOG_ARRANGEMENTS = np.log(1000)
# Heuristic: the variance between repeated scans is below this fraction of that between samples.
_MAX_SCAN_VARIANCE_RATIO = 0.1


class PermutationScheme(Protocol):
    """A distribution over the rearrangements of values, one row of them for each unit."""

    @property
    def units(self) -> Groups:
        """The partition of the rows into units."""

    @property
    def values(self) -> Array:
        """The observed values, of shape (units, responses)."""

    @property
    def description(self) -> str:
        """What is permuted, as reported to the user."""

    def draw_values(self, rng: np.random.Generator) -> Array:
        """Return one random rearrangement of `values`."""


@dataclass(frozen=True, eq=False)
class FreePermutation:
    """The `PermutationScheme` of independent units, in which all permutations are valid."""

    units: Groups
    values: Array

    @property
    def description(self) -> str:
        """What is permuted, as reported to the user."""
        return _describe_units(self.units)

    def draw_values(self, rng: np.random.Generator) -> Array:
        """Return the rows of `values` in random order."""
        return rng.permutation(self.values)


@dataclass(frozen=True, eq=False)
class NestedPermutation:
    """The `PermutationScheme` that exchanges whole groups, and the units within each group.

    Attributes
    ----------
    units : Groups
        The partition of the rows into units.
    values : ndarray of shape (units, responses)
        The class labels or residuals to permute.
    unit_groups : Groups
        The partition of the units into groups.
    class_count : int or None
        The number of classes if `values` are class labels, and None if they are residuals.
    """

    units: Groups
    values: Array
    unit_groups: Groups
    class_count: int | None

    @property
    def description(self) -> str:
        """What is permuted, as reported to the user."""
        return f"groups, and the {_describe_units(self.units)} within them"

    def draw_values(self, rng: np.random.Generator) -> Array:
        """Return one rearrangement of `values`, redrawing class labels until all classes occur."""
        while True:
            permuted = self._permute_strata(rng)
            if self.class_count is None or len(np.unique(permuted, axis=0)) >= self.class_count:
                return permuted

    @cached_property
    def _strata(self) -> list[list[Array]]:
        """The unit indices of each group, in strata of groups that exchange their values.

        Only groups of equal size are exactly exchangeable. Adjacent sizes are pooled until a
        stratum has enough arrangements to show an effect between its groups.
        """
        strata: list[list[Array]] = []
        pending: list[Array] = []
        for members in self.unit_groups.iter_rows_by_size():
            pending.extend(members)
            if special.gammaln(len(pending) + 1) >= _MIN_LOG_ARRANGEMENTS:
                strata.append(pending)
                pending = []
        if not strata:
            return [pending]
        strata[-1].extend(pending)
        return strata

    def _permute_strata(self, rng: np.random.Generator) -> Array:
        """Give each group the values of a random donor group of its stratum, in random order."""
        permuted = np.empty_like(self.values)
        for stratum in self._strata:
            has_equal_sizes = len(stratum[0]) == len(stratum[-1])
            if has_equal_sizes:
                members = np.array(stratum)
                permuted[members] = self.values[rng.permuted(rng.permutation(members), axis=1)]
                continue
            transfer = self._transfer_mean if self.class_count is None else self._transfer_labels
            for recipients, donor_index in zip(stratum, rng.permutation(len(stratum)), strict=True):
                permuted[recipients] = transfer(stratum[donor_index], recipients, rng)
        return permuted

    def _transfer_labels(self, donors: Array, recipients: Array, rng: np.random.Generator) -> Array:
        """Return the class labels of `donors`, repeated or subsampled to the size of `recipients`.

        Each of the two arrays has the unit indices of one group.
        """
        source_indices = np.resize(rng.permutation(donors), len(recipients))
        return self.values[rng.permutation(source_indices)]

    def _transfer_mean(self, donors: Array, recipients: Array, rng: np.random.Generator) -> Array:
        """Return the values of the units `recipients`, permuted and shifted to the donors' mean.

        `donors` and `recipients` each have the unit indices of one group. The donors' mean is
        rescaled to the standard deviation of the mean of a group of the recipients' size.
        """
        means, standard_deviations = self._group_means
        donor = donors[0]
        recipient = recipients[0]
        ratio = divide_or_zero(standard_deviations[recipient], standard_deviations[donor])
        shift = ratio * means[donor] - means[recipient]
        return self.values[rng.permutation(recipients)] + shift

    @cached_property
    def _group_means(self) -> tuple[Array, Array]:
        """For each unit, the centered mean of its group and that mean's standard deviation.

        The variance is τ² + σ²/size, with moment estimates of the variances τ² between groups and
        σ² within them.
        """
        groups = self.unit_groups
        means = groups.compute_means(self.values)
        within_ss = ((self.values - means[groups.codes]) ** 2).sum(axis=0)
        sampling_variances = within_ss / (len(self.values) - groups.count) / groups.sizes[:, None]
        between_variance = (means.var(axis=0, ddof=1) - sampling_variances.mean(axis=0)).clip(0)
        standard_deviations = np.sqrt(between_variance + sampling_variances)
        return (means - means.mean(axis=0))[groups.codes], standard_deviations[groups.codes]


def _describe_units(units: Groups) -> str:
    return "rows" if units.count == len(units.codes) else "replicates"


def find_units_within_groups(groups: Groups, data: Data, Y: Array, permutes_labels: bool) -> Groups:
    """Return the sets of rows, each within one of `groups`, that must be permuted together.

    They are the rows with equal `Y`, of shape (n, responses), if these can be taken for repeated
    scans; else the replicates common to all responses; else the rows equal in both X and Y.
    `permutes_labels` is true if the rows of `Y` are class labels.
    """
    value_codes = np.unique(Y, axis=0, return_inverse=True)[1]
    ties = groups.split_by(value_codes)
    if ties.count == groups.count or _has_exchangeable_ties(groups, ties):
        return ties
    if permutes_labels and _detect_repeated_scans(groups, ties, data):
        return ties
    units = groups
    is_varying = np.ptp(Y, axis=0) > 0
    for y in Y.T[is_varying]:
        replicates = groups.find_replicates(y)
        if replicates is None:
            return find_identical_rows(ties, data)
        units = units.split_by(replicates.codes)
    return units


def _has_exchangeable_ties(groups: Groups, ties: Groups) -> bool:
    """Return whether `ties`, the sets of rows with equal y in a group, can be permuted whole.

    The ties may be repeated scans, as in pairs that are measured in triplicate. Whether or not they
    are, keeping them whole is valid, given equal sizes within each group and enough arrangements.
    """
    tie_groups = groups.subset(ties.first_rows)
    is_balanced = not tie_groups.center_within_groups(ties.sizes).any()
    log_arrangements = special.gammaln(tie_groups.sizes + 1).sum()
    return bool(is_balanced and log_arrangements >= _MIN_LOG_ARRANGEMENTS)


def _detect_repeated_scans(groups: Groups, ties: Groups, data: Data) -> bool:
    """Return whether the median column of X varies far less within `ties` than within `groups`.

    `ties` are the rows of one class in one group. Permuting repeated scans singly would reject
    too often, whereas moving distinct samples together can only lose power.
    """
    if ties.count == data.n:
        return False
    X = data.X
    scan_variances = _compute_pooled_variances(X, ties)
    group_variances = _compute_pooled_variances(X, groups)
    ratios = divide_or_zero(scan_variances, group_variances)[group_variances > 0]
    return bool(ratios.size and np.median(ratios) < _MAX_SCAN_VARIANCE_RATIO)


def _compute_pooled_variances(X: Array, groups: Groups) -> Array:
    """Return the pooled variance of each column of `X` within `groups`."""
    deviations = X - groups.compute_means(X)[groups.codes]
    return (deviations**2).sum(axis=0) / (len(X) - groups.count)
