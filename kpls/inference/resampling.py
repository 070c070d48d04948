"""Bootstrap and jackknife covariances of the coefficients or predictions at a fixed step.

In every function `new_data` holds the rows to predict. If it is None, the estimates are the
intercept and the coefficients. Refits return an array with a row of estimates for each resample.
"""

import itertools
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from .. import limits
from ..core.capabilities import SupportsJointResponses, supports
from ..core.data import Data
from ..core.path import compute_estimate
from ..covariance.structures import CovarianceStructure
from ..utils import parallel
from ..utils.arrays import Array
from ..utils.validation import validate_choice
from .estimates import Estimates
from .fit import Fit

# Cost thresholds
# The most resamples in one parallel job. Each job of a bootstrap has its own random stream, so
# changing its batch size changes the results for a given seed.
_MAX_RESIDUAL_BATCH_SIZE = 250
_MAX_PAIRS_BATCH_SIZE = 50
_JACKKNIFE_BATCH_SIZE = 25


def run_bootstrap(
    fit: Fit,
    step: int,
    new_data: Data | None,
    kind: str,
    resamples: int,
    seed: Any,
    n_jobs: int | None,
) -> Estimates:
    """Return the estimates of `fit` at `step`, with their bootstrap covariance.

    With `kind` "residual", errors from the fit's covariance structure are added to the fitted
    values. With "pairs", independent blocks of rows (rows or groups) are drawn with replacement.
    `resamples` is the number of refits, `seed` a random state, and `n_jobs` the number of workers.
    """
    validate_choice("kind", kind, ("residual", "pairs"))
    if kind == "residual" and supports(fit.path, SupportsJointResponses):
        raise ValueError(
            'kind="residual" resamples one response, but the responses of this model are fitted '
            'jointly and must be resampled together. Use kind="pairs".'
        )
    value = _compute_point_estimate(fit, step, new_data)
    limits.require_memory(resamples * len(value), "Storing the resamples", "Lower n_resamples.")
    batch_size = int(np.clip(4 * limits.BLOCK_SIZE // fit.data.n, 1, _MAX_RESIDUAL_BATCH_SIZE))
    if kind == "residual":
        covariance = fit.get_covariance(step)
        fitted = fit.path.fitted(step)
        job = partial(_refit_residual_samples, fit, step, new_data, fitted, covariance)
        df = covariance.df
    else:
        job = partial(_refit_pairs_samples, fit, step, new_data)
        df = fit.dependence.blocks.count - 1.0
        batch_size = min(batch_size, _MAX_PAIRS_BATCH_SIZE)
    batches = parallel.run_seeded_batches(job, resamples, batch_size, seed, n_jobs, "Bootstrap")
    refits = np.vstack(batches)
    factor = (refits - refits.mean(axis=0)).T / np.sqrt(resamples - 1)
    return Estimates.from_factor(value, factor, df)


def run_jackknife(fit: Fit, step: int, new_data: Data | None, n_jobs: int | None) -> Estimates:
    """Return the estimates of `fit` at `step`, with their jackknife covariance.

    Each refit leaves out one independent block: a row or a group. `n_jobs` is the worker count.
    """
    value = _compute_point_estimate(fit, step, new_data)
    block_row_indices = fit.dependence.blocks.members
    job = partial(_refit_without_blocks, fit, step, new_data)
    batches = itertools.batched(block_row_indices, _JACKKNIFE_BATCH_SIZE, strict=False)
    job_arguments = [(batch,) for batch in batches]
    refits = np.vstack(parallel.run_jobs(job, job_arguments, n_jobs, "Jackknife"))
    df = len(block_row_indices) - 1.0
    factor = (refits - refits.mean(axis=0)).T * np.sqrt(df / len(block_row_indices))
    return Estimates.from_factor(value, factor, df)


def _compute_point_estimate(fit: Fit, step: int, new_data: Data | None) -> Array:
    return compute_estimate(fit.path, step, None if new_data is None else new_data.X)


def _refit_residual_samples(
    fit: Fit,
    step: int,
    new_data: Data | None,
    fitted: Array,
    covariance: CovarianceStructure,
    count: int,
    rng: Generator,
) -> Array:
    """Refit to `count` responses, each the `fitted` values plus errors drawn from `covariance`."""
    sqrt_weights = fit.data.sqrt_weights
    errors = covariance.draw_errors(sqrt_weights * (fit.y - fitted), count, rng)
    return fit.design.estimate_resampled(None, fitted + errors / sqrt_weights, step, new_data)


def _refit_pairs_samples(
    fit: Fit, step: int, new_data: Data | None, count: int, rng: Generator
) -> Array:
    """Refit to `count` bootstrap samples of the rows."""
    return _refit_rows(fit, step, new_data, fit.dependence.draw_bootstrap_rows(count, rng))


def _refit_without_blocks(
    fit: Fit, step: int, new_data: Data | None, blocks: Iterable[Array]
) -> Array:
    """Refit once for each array of row indices in `blocks`, on all the other rows."""
    samples = (np.delete(np.arange(fit.data.n), block) for block in blocks)
    return _refit_rows(fit, step, new_data, samples)


def _refit_rows(fit: Fit, step: int, new_data: Data | None, samples: Iterable[Array]) -> Array:
    """Refit to each array of row indices in `samples`."""
    responses = fit.y[None]
    return np.vstack(
        [fit.design.estimate_resampled(rows, responses, step, new_data) for rows in samples]
    )
