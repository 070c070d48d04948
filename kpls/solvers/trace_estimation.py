"""Stochastic estimates of the traces of the Jacobian J of kernel PLS, at every step.

This is Hutchinson's estimator with deflation. The trace is computed without sampling on a subspace
that approximates the leading eigenvectors of the kernel matrix. On the complement it is the mean of
vᵀJv over probes: random ±1 vectors v. Probes are drawn in batches, called rounds.
"""

from typing import NamedTuple

import numpy as np

from .. import limits
from ..kernels.matrix import KernelMatrix
from ..utils.arrays import Array, sum_row_squares
from .kernel_pls_tangents import KernelPLSTangents

# Numerical tolerances
# Rounds continue until the DoF's margin of error is within the larger of these two tolerances.
_DOF_RTOL = 0.02
_DOF_ATOL = 1

# Cost thresholds
# Dimension of the subspace on which the trace is computed without sampling.
_SUBSPACE_SIZE = 32
# Number of probes in the first round, and the minimum in a later one. Rounds are few and large,
# because reading the kernel matrix is a large part of the cost of each product.
_MIN_ROUND_PROBES = 56
# Maximum number of probes in a round.
_MAX_ROUND_PROBES = 3 * _MIN_ROUND_PROBES
# No further round starts once this many probes have been drawn.
_MAX_TOTAL_PROBES = 600
# Heuristic: a round has this multiple of the median number of probes that the steps still need.
_ROUND_OVERSAMPLING = 1.3

# Statistical constants
# The margin of error, in standard errors. A heuristic, slightly above three.
_MARGIN_Z_SCORE = 3.25


class TraceEstimates(NamedTuple):
    """Estimates with one entry for each step, starting from zero components."""

    dof: Array  # trace(J)
    dof_se: Array  # its Monte Carlo standard error
    residual_traces: Array  # trace((I − J)(I − J)ᵀ)


def estimate_traces(tangents: KernelPLSTangents) -> TraceEstimates:
    """Estimate the traces for the fit that `tangents` differentiates, with a fixed seed."""
    data = tangents.matrix.data
    unpenalized_count = data.unpenalized.size
    component_count = len(tangents.scores)
    rng = np.random.default_rng(0)
    subspace = _build_exact_subspace(tangents.matrix, rng)

    def draw_probes(count: int) -> Array:
        """Return `count` Rademacher vectors as rows, projected on the subspace's complement."""
        signs = rng.choice([-1.0, 1.0], size=(count, data.n))
        return signs - signs @ subspace.T @ subspace

    first_vectors = np.vstack([subspace[unpenalized_count:], draw_probes(_MIN_ROUND_PROBES)])
    forms = _compute_quadratic_forms(tangents, first_vectors, component_count)
    subspace_traces = forms[..., :-_MIN_ROUND_PROBES].sum(2)
    # The shape is (2, components, probes), with NaN where a round stopped at an earlier step.
    samples = forms[..., -_MIN_ROUND_PROBES:]
    while True:
        traces, squared_norms = subspace_traces + np.nanmean(samples, axis=2)
        probe_counts = np.isfinite(samples[0]).sum(1)
        trace_se = np.nanstd(samples[0], axis=1, ddof=1) / np.sqrt(probe_counts)
        tolerances = np.maximum(_DOF_RTOL * traces, _DOF_ATOL)
        extra_probe_counts = probe_counts * ((_MARGIN_Z_SCORE * trace_se / tolerances) ** 2 - 1)
        unconverged_indices = np.flatnonzero(extra_probe_counts > 0)
        if not unconverged_indices.size or samples.shape[2] >= _MAX_TOTAL_PROBES:
            break

        unclipped_size = _ROUND_OVERSAMPLING * np.median(extra_probe_counts[unconverged_indices])
        round_size = int(np.clip(unclipped_size, _MIN_ROUND_PROBES, _MAX_ROUND_PROBES))
        round_component_count = int(unconverged_indices[-1]) + 1
        forms = np.full((2, component_count, round_size), np.nan)
        forms[:, :round_component_count] = _compute_quadratic_forms(
            tangents, draw_probes(round_size), round_component_count
        )
        samples = np.concatenate([samples, forms], axis=2)

    contrast_count = data.n - unpenalized_count
    return TraceEstimates(
        dof=unpenalized_count + np.r_[0, traces],
        dof_se=np.r_[0, trace_se],
        residual_traces=np.r_[contrast_count, contrast_count - 2 * traces + squared_norms],
    )


def _build_exact_subspace(matrix: KernelMatrix, rng: np.random.Generator) -> Array:
    """Return orthonormal rows: the unpenalized terms, then approximate leading eigenvectors.

    The eigenvectors of the kernel `matrix` come from two randomized subspace iterations.
    """
    n = matrix.data.n
    # On few rows, a basis of the whole space needs fewer products than the probes would.
    size = n if n <= _SUBSPACE_SIZE + 2 * _MIN_ROUND_PROBES else _SUBSPACE_SIZE
    sketch = rng.normal(size=(size, n))
    for _ in range(2):
        sketch = np.linalg.qr(matrix.multiply_rows(sketch).T).Q.T
    return np.linalg.qr(np.hstack([matrix.data.unpenalized.vectors, sketch.T])).Q.T


def _compute_quadratic_forms(
    tangents: KernelPLSTangents, vectors: Array, component_count: int
) -> Array:
    """Return vᵀJv and ‖Jv‖² for each row v of `vectors`, of shape (2, component_count, vectors).

    The vectors must be orthogonal to the unpenalized terms.
    """
    step_tangents = limits.show_progress(
        tangents.propagate_tangents(vectors, component_count), "DoF probes", component_count
    )
    products = (vectors - d_residual for d_residual, _ in step_tangents)
    forms = [[np.vecdot(vectors, product), sum_row_squares(product)] for product in products]
    return np.reshape(forms, (component_count, 2, len(vectors))).transpose(1, 0, 2)
