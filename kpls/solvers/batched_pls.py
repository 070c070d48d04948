"""Linear PLS on many responses in one batched recursion, for the bootstrap and simulation."""

from dataclasses import dataclass
from typing import override

import numpy as np

from ..bases.linear import LinearBasis
from ..linalg.krylov import run_pls_on_spectrum
from ..utils.arrays import Array, center_columns
from .base import ResamplingSolver


@dataclass(eq=False)
class BatchedPLSSolver(ResamplingSolver):
    """Fit all the responses at once on the spectrum of `basis`, with no covariates.

    Only the filter g of the requested step is formed, and no path is built.
    """

    basis: LinearBasis

    @override
    def estimate_responses(self, responses: Array, step: int, X: Array | None) -> Array:
        """Return one row of estimates with `step` components for each row of `responses`.

        The estimates are the predictions at `X` or, if it is None, the intercept and coefficients.
        """
        basis = self.basis
        data = self.design.data
        means, centered_Y = center_columns(responses.T, data.weights)
        z = basis.compute_coordinates(centered_Y * data.sqrt_weights[:, None]).T
        eigenvalues = basis.spectrum.values
        if step >= len(eigenvalues):  # least squares
            g = 1 / eigenvalues
        else:
            krylov = run_pls_on_spectrum(eigenvalues, np.ascontiguousarray(z), step)
            g = (krylov.loadings[:, None] @ krylov.preimages)[:, 0]
        predictor = basis.build_predictor(means[None], (g * z).T)
        if X is None:
            return basis.scaling.compute_raw_coefficients(predictor).T
        return predictor(X).T
