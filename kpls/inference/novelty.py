"""Novelty: the posterior variance of the regression function at a row, in units of σ².

It measures how far a row lies from the training rows, under the method's own kernel.
"""

from dataclasses import dataclass

import numpy as np

from .. import limits
from ..core.data import Data
from ..covariance.dependence import RowDependence
from ..covariance.groups import Groups
from ..utils.arrays import TIE_RTOL, Array, divide_or_zero, scale_rows, sum_row_squares
from .posterior import Posterior
from .process import GaussianProcess


@dataclass(frozen=True, eq=False)
class Novelty:
    """The variance of the posterior `process`, divided by the `noise_variance` σ²."""

    process: GaussianProcess
    noise_variance: float

    def __call__(self, X: Array) -> dict[str, Array]:
        """Return the novelty of each row of `X`, under the key "novelty"."""
        return {"novelty": self.process.estimate(X, np.inf).se ** 2 / self.noise_variance}


def compute_held_out_novelty(posterior: Posterior, data: Data, dependence: RowDependence) -> Array:
    """Return the novelty that each training row in `data` would have if it were left out.

    A row is left out with its whole block of `dependence`, such as its group. `posterior` must
    treat the units of `dependence` as independent observations.
    """
    compute_novelty = Novelty(posterior.process, posterior.noise_variance)
    novelty = np.empty(data.n)
    if dependence.is_independent:
        for row_slice, X in data.iter_blocks():
            leverages = posterior.compute_leverages(X, data.weights[row_slice])
            novelty[row_slice] = compute_novelty(X)["novelty"] / (1 - leverages).clip(TIE_RTOL)
        return novelty

    blocks = dependence.blocks
    if blocks.count < 2:
        raise ValueError(
            "groups must have at least 2 distinct labels to hold a group out, got 1 for "
            f"{data.n} rows."
        )
    # Bound the memory by processing batches of whole blocks.
    values_per_row = max(data.p, len(posterior.mean))
    batch_indices = np.cumsum(blocks.sizes) * values_per_row // limits.BLOCK_SIZE
    for rows in Groups(batch_indices[blocks.codes]).members:
        X = data.subset(rows).X
        inflation = _compute_inflation(posterior, X, data.weights[rows], dependence.subset(rows))
        novelty[rows] = compute_novelty(X)["novelty"] * inflation
    return novelty


def _compute_inflation(
    posterior: Posterior, X: Array, weights: Array, dependence: RowDependence
) -> Array:
    """Return the factor by which each row's posterior variance grows without its block.

    `X`, `weights` and `dependence` describe the training rows of some whole blocks. Let F Fᵀ be
    the posterior covariance at the rows of a block, and G the same factor for its whitened
    observations. Without the block, the covariance is F (I − GᵀG)⁻¹ Fᵀ (Woodbury's identity).
    """
    model = posterior.mixed_model
    functionals = model.basis.build_value_functionals(X)
    penalty = posterior.noise_variance / posterior.prior_variance
    standard_deviations = (model.eigenvalues + penalty) ** -0.5
    coef_change, coordinates = model.map_to_basis(np.diag(standard_deviations))
    penalized = functionals(coordinates) + functionals.unpenalized @ coef_change
    F = np.column_stack([functionals.unpenalized @ model.unpenalized_factor, penalized])

    # A unit is observed as its weighted mean, with the mean of its weights, which its rows share.
    units = dependence.units
    total_weights = units.sum_by_group(weights)[units.codes]
    unit_means = units.build_indicator_matrix(weights / total_weights).T @ F
    G = scale_rows(np.sqrt(total_weights) / units.sizes[units.codes], unit_means[units.codes])

    variance_increase = np.empty(len(X))
    for member_indices in dependence.blocks.iter_rows_by_size():
        _, singular_values, directions = np.linalg.svd(G[member_indices], full_matrices=False)
        gains = singular_values**2 / (1 - singular_values**2).clip(TIE_RTOL)
        variance_increase[member_indices] = np.matvec(
            (F[member_indices] @ directions.mT) ** 2, gains
        )
    unspanned_variances = (
        posterior.compute_unspanned_variances(functionals)
        * posterior.prior_variance
        / posterior.noise_variance
    )
    return 1 + divide_or_zero(variance_increase, sum_row_squares(F) + unspanned_variances)
