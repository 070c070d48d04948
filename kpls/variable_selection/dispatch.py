"""Locating the true effects of a linear model, by least squares or by the sparse posterior.

Least squares is used if X lets it separate the columns. Otherwise the answer comes from posterior
draws of a model with few effects, which the manual calls the search.

An *effect* is a column, or a run of adjacent columns, with a nonzero coefficient. A *region* is a
set of columns that contains one: a *range* of adjacent columns if they are ordered like a spectrum,
and otherwise a set of correlated columns. Groups and blocks in this module are of columns.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from ..inference.bias_correction import BiasCorrectedInference
from ..utils.arrays import Array, normalize_columns
from ..utils.validation import make_generator
from .annealing import AnnealedSampler, PosteriorDraws, SelectSets
from .candidates import Candidates, is_ordered
from .correlated_sets import find_correlated_sets
from .exact_regions import find_exact_regions
from .ranges import find_ranges, stabilize_regions
from .regions import Region, compute_error_rates

# Statistical constants
# All are heuristics. VIF is the median variance inflation factor of the columns.
# Least squares is used for up to this many columns with up to this VIF, since a sparse prior gains
# little by ruling out most of so few.
_MAX_SMALL_COLUMN_COUNT = 20
_MAX_SMALL_VIF = 5
# It is also used if n / VIF reaches this, at which it detects three effects of size σ.
_MIN_ROWS_PER_VIF = 120
_BANDS_PER_SPECTRUM = 10  # an effect may be spread over one of this many bands of a spectrum
# Multiplies the error rates of ordered columns, whose prior only approximates real effects.
_ORDERED_ERROR_RATE_INFLATION = 1.4


@dataclass(frozen=True, eq=False)
class VariableSelector:
    """Finds the regions, columns or groups of columns that have a true effect on y.

    In every method, `level` is one minus the error rate.

    Attributes
    ----------
    inference : BiasCorrectedInference
        Supplies the least-squares fit and the dense reference model, and caches the sampler.
    column_order : ndarray of shape (p,)
        The indices of the columns of X, sorted along their axis, such as by wavelength.
    spectrum_codes : ndarray of shape (p,)
        The spectrum code of each column of X. A range must stay within one spectrum.
    is_declared_ordered : bool or None
        Whether the user says that the columns are ordered, or None to detect that from X.
    random_state : int, Generator, RandomState or None
        The seed of the sampler. Its draws are reused between calls only for an integer.
    """

    inference: BiasCorrectedInference
    column_order: Array
    spectrum_codes: Array
    is_declared_ordered: bool | None = None
    random_state: Any = 0

    @cached_property
    def testable_columns(self) -> Array:
        """The indices of the penalised columns that vary, in the order of `column_order`."""
        is_varying = self.inference.least_squares.is_varying
        return self.column_order[is_varying[self.column_order]]

    @cached_property
    def _correlation_factor(self) -> Array:
        """A matrix Z of shape (rank, p) for which ZᵀZ is the correlation matrix of X."""
        least_squares = self.inference.least_squares
        s, _ = least_squares.basis.right_factors
        return normalize_columns((least_squares.V * s).T)

    @cached_property
    def is_ordered(self) -> bool:
        """Whether the columns are ordered like a spectrum, so that regions are ranges."""
        if self.is_declared_ordered is not None:
            return self.is_declared_ordered
        return is_ordered(self._correlation_factor[:, self.testable_columns])

    @cached_property
    def is_exact(self) -> bool:
        """Whether least squares has the power to separate the columns. It depends on X alone."""
        least_squares = self.inference.least_squares
        column_count = len(self.testable_columns)
        if not column_count:
            return True
        if not least_squares.is_feasible:
            return False
        vifs = least_squares.variance_inflation[self.testable_columns]
        # A minority of inestimable columns, such as copies or full sets of dummies, is ignored.
        is_estimable = np.isfinite(vifs)
        median_vif = float(np.median(vifs[is_estimable] if is_estimable.mean() > 0.5 else vifs))
        is_small = column_count <= _MAX_SMALL_COLUMN_COUNT and median_vif <= _MAX_SMALL_VIF
        # An effect that is spread over a band has a smaller coefficient on each column.
        band_width = max(column_count / _BANDS_PER_SPECTRUM, 1) if self.is_ordered else 1
        required_row_count = _MIN_ROWS_PER_VIF * band_width**2 * median_vif
        return is_small or least_squares.fit.data.n >= required_row_count

    def get_noise_name(self, draws: PosteriorDraws | None) -> str:
        """Return the noise model's name for `draws`, which is None if none were sampled."""
        if draws is not None:
            return draws.noise_name
        if self.is_exact:
            return self.inference.least_squares.fit.get_covariance(0).name
        return self.inference.reference.noise_name

    def find_regions(self, level: float) -> tuple[list[Region], PosteriorDraws | None]:
        """Return disjoint regions that all contain an effect, and any posterior draws used."""
        if self.is_exact:
            return find_exact_regions(self.inference.least_squares, level), None
        draws = self._sample_for_regions(level)
        if draws is None:
            return [], None
        return self._extract_regions(draws, level, stabilize_regions), draws

    def estimate_error_rates(
        self, level: float, groups: list[Array] | None, error: str
    ) -> tuple[Array, PosteriorDraws | None]:
        """Estimate the lowest posterior error rate at which each column or group is selected.

        Parameters
        ----------
        level : float
            Sampling continues until the selection at this level is stable.
        groups : list of ndarray or None
            Disjoint sets of column indices, or None to test each column. Columns in no group are
            fitted, but get no error rate.
        error : {"fwer", "fdr"}
            The familywise error rate, or the false discovery rate.

        Returns
        -------
        error_rates : ndarray of shape (p,) or (group_count,)
            NaN for a column or group that cannot be tested.
        draws : PosteriorDraws or None
            None if there was nothing to sample.
        """
        p = len(self.column_order)
        if groups is None:
            draws = self._sample_for_regions(level)
            return self._compute_group_error_rates(draws, np.arange(p), p, error), draws

        group_count = len(groups)
        group_codes = np.full(p, group_count)
        for code, members in enumerate(groups):
            group_codes[members] = code
        testable_codes = group_codes[self.testable_columns]
        blocks = [
            self.testable_columns[testable_codes == code] for code in np.unique(testable_codes)
        ]

        def select_groups(draws: PosteriorDraws, level: float) -> list[Array]:
            rates = self._compute_group_error_rates(draws, group_codes, group_count, error)
            return list(np.argwhere(rates < 1 - level))

        draws = self._sample_posterior(blocks, select_groups, level)
        return self._compute_group_error_rates(draws, group_codes, group_count, error), draws

    def _compute_group_error_rates(
        self, draws: PosteriorDraws | None, group_codes: Array, group_count: int, error: str
    ) -> Array:
        """Return each group's error rate, counting only effects that lie wholly inside it.

        `group_codes` holds the group of each column of X, or `group_count` if it is in none.
        `error` is "fwer" or "fdr". A group with no effect in any of the `draws` has the rate 1, and
        a group with no testable column has NaN.
        """
        is_testable = np.isin(np.arange(group_count), group_codes[self.testable_columns])
        rates = np.where(is_testable, 1.0, np.nan)
        if draws is None:
            return rates
        first_codes = group_codes[draws.columns[draws.first]]
        last_codes = group_codes[draws.columns[draws.last]]
        is_occupied = draws.first >= 0
        is_in_one_group = is_occupied & (first_codes == last_codes) & (first_codes < group_count)
        draw_indices, _ = np.nonzero(is_in_one_group)
        drawn_codes, row_indices = np.unique(first_codes[is_in_one_group], return_inverse=True)
        has_effect = np.zeros((len(drawn_codes), draws.draw_count), dtype=bool)
        has_effect[row_indices, draw_indices] = True
        inflation = _ORDERED_ERROR_RATE_INFLATION if self.is_ordered else 1
        rates[drawn_codes] = (compute_error_rates(has_effect, error) * inflation).clip(max=1)
        return rates

    def _extract_regions(
        self,
        draws: PosteriorDraws,
        level: float,
        extract_ranges: Callable[[PosteriorDraws, float], list[Region]],
    ) -> list[Region]:
        """Return ranges by `extract_ranges` if the columns are ordered, or else correlated sets.

        For ranges, the error rate 1 − `level` is divided by `_ORDERED_ERROR_RATE_INFLATION`.
        """
        if self.is_ordered:
            return extract_ranges(draws, 1 - (1 - level) / _ORDERED_ERROR_RATE_INFLATION)
        return find_correlated_sets(draws, self._correlation_factor, level)

    def _sample_for_regions(self, level: float) -> PosteriorDraws | None:
        """Sample over all the testable columns until the regions at `level` are stable."""

        def select_regions(draws: PosteriorDraws, level: float) -> list[Array]:
            return [region.columns for region in self._extract_regions(draws, level, find_ranges)]

        return self._sample_posterior([self.testable_columns], select_regions, level)

    def _sample_posterior(
        self, blocks: list[Array], select_sets: SelectSets, level: float
    ) -> PosteriorDraws | None:
        """Sample effects inside `blocks` of columns until `select_sets` is stable at `level`.

        `blocks` are disjoint arrays of column indices, and `select_sets` maps draws and a level to
        the selected sets. The sampler is cached in `inference`, replacing any other. Return None if
        no column is testable, or if the covariates explain all of y.
        """
        if not len(self.testable_columns) or self.inference.is_explained_by_covariates:
            return None
        # Only an integer seed is reproducible, so any other gets a key that never matches.
        seed_key = self.random_state if isinstance(self.random_state, Integral) else object()
        key = (self.is_ordered, seed_key, *(block.tobytes() for block in blocks))
        samplers = self.inference.searches
        with self.inference.search_lock.lock:
            if key not in samplers:
                samplers.clear()  # each sampler is as large as X, so only one is cached
                candidates = Candidates.from_blocks(blocks, self.is_ordered, self.spectrum_codes)
                samplers[key] = self._build_sampler(candidates)
            return samplers[key].sample_until_converged(select_sets, level)

    def _build_sampler(self, candidates: Candidates) -> AnnealedSampler:
        """Build a sampler on the rows as whitened by the dense reference model.

        If that model has too many DoF for its residuals to show heteroskedasticity, the residuals
        of a sparse pilot fit are used. The sampler restarts if they give a variance function.
        """
        reference = self.inference.reference
        sampler = AnnealedSampler(reference, candidates, make_generator(self.random_state))
        if reference.is_saturated:
            reference = reference.reestimate_variance_function(*sampler.compute_pilot_fit())
            if reference.relative_variance is not None:
                return AnnealedSampler(reference, candidates, sampler.rng)
        return sampler
