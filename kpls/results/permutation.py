"""The permutation test of a whole fit, which repeats tuning and step selection."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import xarray as xr

from ..core.data import Data
from ..inference.fit import Fit
from ..inference.permutation import ResponsePermuter
from ..model_selection.criteria import select_joint_step
from ..utils import parallel
from ..utils.arrays import TIE_RTOL, Array
from ..utils.validation import validate_integer
from .steps import SelectionRule, apply_rule
lazy from .result import Result

# Cost thresholds
# Permutations are fitted in batches, which share the work on X. A batch holds about this many
# response values, within the two bounds on its number of permutations. All three are heuristics.
_BATCH_VALUE_COUNT = 2**14
_MIN_BATCH_SIZE = 10
_MAX_BATCH_SIZE = 250


class SupportsRefit(Protocol):
    """Repeats an estimator's whole fit on other responses."""

    @property
    def data(self) -> Data:
        """The training inputs."""

    def __call__(self, responses: list[Array], /) -> Sequence[tuple[list[Fit], int]]:
        """Fit each array of shape (rows, responses), and return its fits and its selected step."""


@dataclass(frozen=True, eq=False)
class RefitSpec:
    """The procedure that produced a result, so that it can be repeated on other responses.

    Attributes
    ----------
    refit : SupportsRefit
        Repeats the estimator's fit.
    is_classifier : bool
        Whether the responses are class indicators.
    step_override : int, str, callable or None
        The step that the user passed to `at`, or the rule passed to `select`, after the fit.
    """

    refit: SupportsRefit
    is_classifier: bool = False
    step_override: int | SelectionRule | None = None

    def __call__(self, responses: list[Array]) -> tuple[list[Fit], list[int]]:
        """Fit each array of shape (rows, responses).

        Return the fits to all their columns in one flat list, and one step for each array.
        """
        models = self.refit(responses)
        steps = [self._select_step(fits, step) for fits, step in models]
        return [fit for fits, _ in models for fit in fits], steps

    def _select_step(self, fits: list[Fit], estimator_step: int) -> int:
        """Return the step of `step_override` for the fits of one model, else `estimator_step`."""
        if self.step_override is None:
            return estimator_step
        if isinstance(self.step_override, int):
            return fits[0].path.clip_step(self.step_override)
        if len(fits) > 1 or self.is_classifier:
            return select_joint_step(fits, self.step_override, self.is_classifier)[0].step
        return apply_rule(fits[0], self.step_override).step


def run_permutation_test(
    results: Sequence[Result], n_permutations: int, random_state: Any, n_jobs: int | None
) -> xr.Dataset:
    """Test whether X predicts y, by repeating the whole fit on `n_permutations` permutations of y.

    `results` holds one result for each response of a single model. The statistic is the fraction of
    the cross-validated error of the intercept and covariates alone that the model removes.
    `random_state` is the seed, and `n_jobs` the number of parallel jobs.
    """
    permutation_count = validate_integer("n_permutations", n_permutations, 1)
    spec = results[0]._refit_spec
    Y = np.column_stack([result.fit.y for result in results])
    permuter = ResponsePermuter(spec.refit.data, Y, results[0].fit, spec.is_classifier)
    cv_errors = np.array([result.fit.cv.error[result.step] for result in results])
    statistic = permuter.compute_error_reduction(Y, cv_errors)[0]

    batch_size = int(np.clip(_BATCH_VALUE_COUNT // Y.size, _MIN_BATCH_SIZE, _MAX_BATCH_SIZE))
    job = _PermutationJob(permuter, spec)
    batches = parallel.run_seeded_batches(
        job, permutation_count, batch_size, random_state, n_jobs, "Permutations"
    )
    permuted_statistics, permuted_steps = np.hstack(batches)
    exceedance_count = np.count_nonzero(permuted_statistics >= statistic - TIE_RTOL)
    variables = {
        "statistic": statistic,
        "p_value": (1 + exceedance_count) / (1 + permutation_count),
        "permuted": ("permutation", permuted_statistics),
        "permuted_step": ("permutation", permuted_steps.astype(int)),
    }
    coords = {"permutation": np.arange(permutation_count)}
    return xr.Dataset(variables, coords, {"shuffled": permuter.scheme})


@dataclass(frozen=True, eq=False)
class _PermutationJob:
    """A picklable job that draws and refits one batch of permutations."""

    permuter: ResponsePermuter
    refit_spec: RefitSpec

    def __call__(self, batch_size: int, rng: np.random.Generator) -> Array:
        """Return the test statistics and the selected steps, of shape (2, batch_size)."""
        responses = [self.permuter.draw_responses(rng) for _ in range(batch_size)]
        fits, steps = self.refit_spec(responses)
        step_by_fit = np.repeat(steps, len(fits) // batch_size)
        cv_errors = [fit.cv.error[step] for fit, step in zip(fits, step_by_fit, strict=True)]
        statistics = self.permuter.compute_error_reduction(
            np.hstack(responses), np.array(cv_errors)
        )
        return np.array([statistics, steps])
