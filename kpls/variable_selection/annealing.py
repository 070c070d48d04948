"""Sequential Monte Carlo for the posterior of a sparse linear model (docs/formulas.md, "Regions").

A round runs independent populations of Gibbs chains. Each population is annealed from the prior to
the posterior with resampling, which also estimates the log evidence (marginal likelihood).

An *effect* is one regressor in a model: a column, or a run of adjacent columns that share one
coefficient. A model has a fixed number of *slots*, each empty or holding one effect. A *sweep*
redraws every slot once. The likelihood is *tempered* if it is raised to a power below 1, which
flattens the posterior. A *stage* is one power in the annealing schedule (not a transformer).
`level` is one minus the error rate of a selection.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import special

from .. import limits
from ..inference.debiased_lasso import compute_right_vectors
from ..inference.reference import ReferenceGaussianProcess
from ..utils.arrays import TIE_RTOL, Array, divide_or_zero
from .candidates import Candidates
from .chains import GibbsChains, SparseRegression

# Cost thresholds
# The cost of a round is candidate_count × (rank + _COST_RANK_OFFSET) at the smallest slot count.
_COST_RANK_OFFSET = 100
_FAST_COST_BUDGET = 7e5  # a total cost that takes under a second
_MAX_COST_BUDGET = 1e7  # a total cost that takes about ten seconds
_ROUND_LIMIT_RANGE = (3, 6)  # the limit on the number of rounds: if each is slow, and if fast

# Statistical constants
# All are heuristics.
_POPULATION_COUNT = 16  # in one round
_CHAINS_PER_POPULATION = 4
_DRAWS_PER_CHAIN = 4  # one sweep apart
_ANNEALING_STAGE_COUNT = 7
_MIN_SCHEDULE_EXPONENT = 2.3  # the likelihood's power at a stage is (stage / stage count) ** this
_TEMPERED_BURN_IN_SWEEPS = 3  # after the likelihood's power has been lowered
_SLOT_COUNTS = (8, 16, 32)  # the limits on the number of effects, tried in order
_MAX_SLOT_OCCUPANCY = 0.9  # with a larger fraction in use, there may be more effects than slots
_TOP_POPULATION_COUNT = 4  # the populations of highest evidence, which are always retained
# A population this far below all the top populations in log evidence is dropped.
_MAX_LOG_EVIDENCE_DEFICIT = 8
# Each multiple of this in the variance of the log evidence adds a round, to find further modes.
_LOG_EVIDENCE_VARIANCE_PER_ROUND = 1.5
# If a dense model leads by more than this in log evidence, the likelihood is tempered.
_MAX_DENSE_LOG_BAYES_FACTOR = 5
_MAX_TEMPERED_POWER = 0.75  # draws at a lower mean power of the likelihood are reported as tempered
# The Monte Carlo error of a log error rate is taken to be at most this / √(round count + 1).
_LOG_ERROR_RATE_SCALE = 1.0
# The loose level of `PosteriorDraws.get_level_bounds` multiplies the error rate by the Monte Carlo
# error factor to this power, so that it includes what another seed may find at the level itself.
_MONTE_CARLO_ERROR_EXPONENT = 3
_MIN_TAIL_DRAW_COUNT = 5  # convergence needs more draws than this / (1 − level)


@dataclass(frozen=True, eq=False)
class PosteriorDraws:
    """Sparse models drawn from the posterior. Each slot of a draw is empty or holds one effect.

    Attributes
    ----------
    columns : ndarray of shape (column_count,)
        The indices in X of the candidate columns. A position is an index into this array.
    spectrum_codes : ndarray of shape (column_count,)
        The spectrum code of each position. A selected range must stay within one spectrum.
    first, last : ndarray of shape (draw_count, slot_count)
        The first and last position of each effect, inclusive, or −1 for an empty slot.
    coefficients : ndarray of shape (draw_count, slot_count)
        The coefficient on each scaled column of the effect, up to one positive factor.
    is_tempered : bool
        Whether a dense model fitted so much better that the likelihood was tempered.
    monte_carlo_error_factor : float
        The factor by which an error rate that is estimated from these draws may be wrong.
    noise_name : str
        The name of the noise model by which the rows were whitened.
    """

    columns: Array
    spectrum_codes: Array
    first: Array
    last: Array
    coefficients: Array
    is_tempered: bool
    monte_carlo_error_factor: float
    noise_name: str = "constant"

    @property
    def draw_count(self) -> int:
        """The number of models drawn."""
        return len(self.first)

    def get_level_bounds(self, level: float) -> tuple[float, float]:
        """Return a stricter and a looser level that bracket `level` by the Monte Carlo error.

        What another seed would select at `level` should lie between what these draws select at
        the two bounds.
        """
        factor = self.monte_carlo_error_factor
        strict_level = 1 - (1 - level) / factor
        loose_level = max(1 - (1 - level) * factor**_MONTE_CARLO_ERROR_EXPONENT, level / 2)
        return strict_level, loose_level


# Takes draws and a level, and returns what is selected, as one array of indices for each set.
type SelectSets = Callable[[PosteriorDraws, float], list[Array]]


class _Round(NamedTuple):
    """The output of one or more rounds. The first axis of each array is the population."""

    log_evidence: Array
    powers: Array  # of the likelihood, at which the population's draws were made
    slots: Array  # candidate indices, of shape (population_count, draw_count, slot_count)
    coefficients: Array  # of the same shape, as in `PosteriorDraws`


class AnnealedSampler:
    """A sampler that stores its rounds, so that every query uses the same draws.

    Parameters
    ----------
    reference : ReferenceGaussianProcess
        The dense (ridge) model of y on the scaled X. It supplies the whitened data.
    candidates : Candidates
        The effects that a model may hold, and their prior.
    rng : Generator
        The source of all random draws.
    """

    def __init__(self, reference: ReferenceGaussianProcess, candidates: Candidates, rng: Generator):
        self.candidates = candidates
        self.rng = rng
        self._noise_name = reference.noise_name
        self._rounds: list[_Round] = []
        self._slot_count = 0  # chosen by the first round

        mixed_model = reference.posterior.mixed_model
        column_coordinates = compute_right_vectors(mixed_model) * np.sqrt(mixed_model.eigenvalues)
        # The added row of zeros stands for an empty slot.
        regressors = np.pad(candidates.sum_rows(column_coordinates), [(0, 1), (0, 0)])
        norms = np.linalg.norm(regressors, axis=1)
        self._inverse_norms = divide_or_zero(norms > TIE_RTOL * norms.max(), norms)
        regressors *= self._inverse_norms[:, None]

        known_sigma = reference.fit.noise_spec.known_sigma
        total_ss = float(mixed_model.z @ mixed_model.z + mixed_model.remainder_ss)
        self._regression = SparseRegression(
            regressors,
            z=mixed_model.z / np.sqrt(total_ss),
            df=mixed_model.contrast_count,
            noise_variance=known_sigma**2 / total_ss if known_sigma else None,
        )
        # Converts a fit of the unit response to the mixed model's random effects.
        self._random_effect_scales = np.sqrt(total_ss / mixed_model.eigenvalues)
        # The dense model's likelihood, averaged over its variance ratios, relative to no signal.
        deviances = mixed_model.compute_deviances(known_sigma)[0]
        log_likelihoods = (deviances[0] - deviances) / 2
        self._dense_log_evidence = special.logsumexp(log_likelihoods, b=1 / len(deviances))

    def sample_until_converged(self, select_sets: SelectSets, level: float) -> PosteriorDraws:
        """Add rounds until the selection at `level` is stable, and return the pooled draws.

        `select_sets` maps draws and a level to the selected sets of indices. The selection is
        stable once its sets overlap at both levels of `PosteriorDraws.get_level_bounds`. Sampling
        also stops at a round limit that depends on the size of the problem.
        """
        first_round = self._get_rounds(1)[0]  # this also chooses the slot count
        min_round_count = 1 + int(first_round.log_evidence.var() / _LOG_EVIDENCE_VARIANCE_PER_ROUND)
        max_round_count = self._compute_round_limit()
        draws_per_round = _POPULATION_COUNT * _CHAINS_PER_POPULATION * _DRAWS_PER_CHAIN
        for round_count in range(min_round_count, max_round_count):
            draws = self._pool_rounds(round_count)
            if draws.draw_count <= max(draws_per_round / 2, _MIN_TAIL_DRAW_COUNT / (1 - level)):
                continue
            strict_level, loose_level = draws.get_level_bounds(level)
            if _are_overlapping(select_sets(draws, strict_level), select_sets(draws, loose_level)):
                return draws
        return self._pool_rounds(max_round_count)

    def compute_pilot_fit(self) -> tuple[Array, float]:
        """Return the first round's mean fit, and its mean number of effects.

        The fit is expressed as the random effects u of the reference's mixed model: its
        coordinates in that model's basis, each divided by √λ.
        """
        first_round = self._get_rounds(1)[0]
        slots = first_round.slots.ravel()
        draw_count = len(slots) / self._slot_count
        coefficient_sums = np.bincount(
            slots, weights=first_round.coefficients.ravel(), minlength=len(self._inverse_norms)
        )
        mean_coefficients = divide_or_zero(coefficient_sums, self._inverse_norms) / draw_count
        mean_fit = mean_coefficients @ self._regression.regressors
        mean_effect_count = np.sum(slots != self._regression.empty_index) / draw_count
        return mean_fit * self._random_effect_scales, mean_effect_count

    def _compute_round_limit(self) -> int:
        """Return the most rounds that the cost budgets allow, which is at least one."""
        regression = self._regression
        slot_factor = (self._slot_count / _SLOT_COUNTS[0]) ** 2
        cost = regression.candidate_count * (len(regression.z) + _COST_RANK_OFFSET) * slot_factor
        round_limit = int(np.clip(_FAST_COST_BUDGET / cost, *_ROUND_LIMIT_RANGE))
        return max(min(round_limit, int(_MAX_COST_BUDGET / cost)), 1)

    def _get_rounds(self, round_count: int) -> list[_Round]:
        """Return the first `round_count` rounds, running any that are missing."""
        while len(self._rounds) < round_count:
            self._rounds.append(self._run_round())
        return self._rounds[:round_count]

    def _pool_rounds(self, round_count: int) -> PosteriorDraws:
        """Pool the draws of the first `round_count` rounds, without populations of low evidence.

        The retained populations have equal weights, not their evidence, so that a mode that only
        a few have found does not make the posterior overconfident.
        """
        pooled = _Round(*map(np.concatenate, zip(*self._get_rounds(round_count), strict=True)))
        threshold = _get_top_log_evidence(pooled.log_evidence) - _MAX_LOG_EVIDENCE_DEFICIT
        is_retained = pooled.log_evidence > threshold
        slots = np.concatenate(pooled.slots[is_retained])
        candidates = self.candidates
        return PosteriorDraws(
            columns=candidates.columns,
            spectrum_codes=candidates.spectrum_codes,
            first=np.r_[candidates.first, -1][slots],
            last=np.r_[candidates.last, -1][slots],
            coefficients=np.concatenate(pooled.coefficients[is_retained]),
            is_tempered=bool(pooled.powers[is_retained].mean() < _MAX_TEMPERED_POWER),
            monte_carlo_error_factor=np.exp(_LOG_ERROR_RATE_SCALE / np.sqrt(round_count + 1)),
            noise_name=self._noise_name,
        )

    def _run_round(self) -> _Round:
        """Anneal new populations and draw from them, tempered if the dense model fits better."""
        chains, log_evidence = self._anneal_with_enough_slots()
        # If the dense model explains y far better, the best sparse models are chance fits.
        # Tempering the likelihood then spreads the draws over more of them.
        dense_lead = self._dense_log_evidence - _get_top_log_evidence(log_evidence)
        power = _MAX_DENSE_LOG_BAYES_FACTOR / max(dense_lead, _MAX_DENSE_LOG_BAYES_FACTOR)
        slots, coefficients = self._draw_models(chains, power)
        return _Round(log_evidence, np.full(_POPULATION_COUNT, power), slots, coefficients)

    def _anneal_with_enough_slots(self) -> tuple[GibbsChains, Array]:
        """Return annealed chains and the log evidence of each population.

        The first round sets `_slot_count`, by doubling the slots while nearly all are occupied.
        """
        regression = self._regression
        max_slot_count = min(regression.df / 3, 2 * regression.candidate_count)
        for slot_count in [self._slot_count] if self._slot_count else _SLOT_COUNTS:
            slot_prior = self.candidates.compute_slot_prior(slot_count)
            chains, log_evidence = _anneal_populations(regression, slot_prior, slot_count, self.rng)
            top_populations = np.argsort(log_evidence)[-_TOP_POPULATION_COUNT:]
            top_slots = chains.slots.reshape(_POPULATION_COUNT, -1)[top_populations]
            occupancy = np.mean(top_slots != regression.empty_index)
            if occupancy <= _MAX_SLOT_OCCUPANCY or 2 * slot_count > max_slot_count:
                break
        self._slot_count = slot_count
        return chains, log_evidence

    def _draw_models(self, chains: GibbsChains, power: float) -> tuple[Array, Array]:
        """Draw from annealed `chains` at this `power` of the likelihood.

        Return the candidate index and the coefficient in each slot, as two arrays of shape
        (population_count, draw_count, slot_count).
        """
        is_tempered = power < 1
        burn_in_count = _TEMPERED_BURN_IN_SWEEPS if is_tempered else 0
        shape = (_POPULATION_COUNT, _CHAINS_PER_POPULATION, self._slot_count)
        slots = []
        coefficients = []
        sweeps = range(burn_in_count + _DRAWS_PER_CHAIN)
        for sweep in limits.show_progress(sweeps, "Drawing effects"):
            if sweep > 0 or is_tempered:  # annealing has already made the first posterior draw
                chains.sweep_slots(power)
                chains.sample_penalties(power)
            scaled = chains.draw_coefficients(power) * self._inverse_norms[chains.slots]
            slots.append(chains.slots.reshape(shape).copy())
            coefficients.append(scaled.reshape(shape))
        return (
            np.concatenate(slots[burn_in_count:], axis=1),
            np.concatenate(coefficients[burn_in_count:], axis=1),
        )


def _get_top_log_evidence(log_evidence: Array) -> float:
    """Return the lowest log evidence among the `_TOP_POPULATION_COUNT` best populations."""
    return np.sort(log_evidence)[-_TOP_POPULATION_COUNT]


def _are_overlapping(first_sets: list[Array], second_sets: list[Array]) -> bool:
    """Return whether every set of indices in each list intersects some set in the other."""
    first_union = np.concatenate([[], *first_sets])
    second_union = np.concatenate([[], *second_sets])
    return all(np.isin(indices, second_union).any() for indices in first_sets) and all(
        np.isin(indices, first_union).any() for indices in second_sets
    )


def _anneal_populations(
    regression: SparseRegression, slot_prior: Array, slot_count: int, rng: Generator
) -> tuple[GibbsChains, Array]:
    """Move new chains from the prior to the posterior, by raising the likelihood's power to 1.

    `slot_prior` is the prior distribution of each of the `slot_count` slots. Return the chains,
    ordered by population, and each population's estimate of the log evidence.
    """
    chain_count = _POPULATION_COUNT * _CHAINS_PER_POPULATION
    chains = GibbsChains(regression, slot_prior, chain_count, slot_count, rng)
    # The first power is at most 1 / df, which is the information in one row.
    exponent = max(_MIN_SCHEDULE_EXPONENT, np.log(regression.df) / np.log(_ANNEALING_STAGE_COUNT))
    powers = np.linspace(0, 1, _ANNEALING_STAGE_COUNT + 1) ** exponent
    log_likelihoods = chains.sample_penalties(power=0)
    log_evidence = np.zeros(_POPULATION_COUNT)
    stages = range(1, _ANNEALING_STAGE_COUNT + 1)
    for stage in limits.show_progress(stages, "Searching for effects"):
        power_increment = powers[stage] - powers[stage - 1]
        log_weights = power_increment * log_likelihoods.reshape(_POPULATION_COUNT, -1)
        max_log_weights = log_weights.max(axis=1)
        weights = np.exp(log_weights - max_log_weights[:, None])
        log_evidence += max_log_weights + np.log(weights.mean(axis=1))
        parent_indices = _resample_systematically(weights, rng)
        chains.slots = chains.slots[parent_indices]
        chains.alpha = chains.alpha[parent_indices]
        chains.sweep_slots(powers[stage])
        log_likelihoods = chains.sample_penalties(powers[stage])
    return chains, log_evidence


def _resample_systematically(weights: Array, rng: Generator) -> Array:
    """Resample within each row of `weights`, and return indices into the flattened array."""
    row_count, row_size = weights.shape
    cumulative = weights.cumsum(axis=1)
    thresholds = (rng.random((row_count, 1)) + np.arange(row_size)) / row_size * cumulative[:, -1:]
    indices_in_row = (cumulative[:, None] < thresholds[..., None]).sum(axis=2)
    return (indices_in_row + row_size * np.arange(row_count)[:, None]).ravel()
