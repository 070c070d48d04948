"""Wald tests of which inputs a nonlinear function depends on, from a Gaussian process posterior."""

from typing import cast

import numpy as np
from scipy import special

from ..bases.kernel import KernelFeatureBasis
from ..inference.posterior import Posterior
from ..inference.reference import ReferenceGaussianProcess
from ..kernels.functions import select_representative_rows
from ..utils.arrays import CANCELLATION_RTOL, Array

# Cost thresholds
_MAX_TEST_ROWS = 300  # at which the change in the function is evaluated

# Statistical constants
# Both are heuristics.
_TEST_DIMENSIONS = (1, 4, 12)  # for a trend, for curvature or an interaction, and for finer shapes
_VARIANCE_INFLATION_PER_SNR = 0.45  # for each unit of the ratio of signal sd to noise sd


def compute_input_p_values(reference: ReferenceGaussianProcess, groups: list[Array]) -> Array:
    """Return a p-value for each of the `groups` of column indices, for having no effect.

    It is NaN for a group that has only covariates and constant columns.
    """
    data = reference.basis.data
    posterior = reference.posterior
    _, X = data.sample
    is_varying = np.ptp(X, axis=0) > data.resolution
    testable_columns = np.setdiff1d(np.flatnonzero(is_varying), data.covariates)
    df = min(reference.compute_df(), posterior.mixed_model.contrast_count / 2)
    p_values = np.full(len(groups), np.nan)
    for index, group in enumerate(groups):
        columns = np.intersect1d(group, testable_columns)
        if not columns.size:
            continue
        # The baseline is the row nearest the medians, so dummies and near copies stay consistent.
        values = X[:, columns]
        medians = np.quantile(values, 0.5, axis=0, method="lower")
        baseline = values[(np.abs(values - medians) / values.std(0)).sum(1).argmin()]
        is_different = (np.abs(values - baseline) > data.resolution[columns] / 2).any(1)
        rows = X[is_different]
        rows = rows[select_representative_rows(rows, _MAX_TEST_ROWS)]
        p_values[index] = _compute_wald_p_value(posterior, rows, columns, baseline, df)
    return p_values


def _compute_wald_p_value(
    posterior: Posterior, X: Array, columns: Array, baseline: Array, df: float
) -> float:
    """Test that the function at the rows of X is unchanged when `columns` are set to `baseline`.

    A derivative would miss the effect of a dummy. The changes are projected on the directions in
    which the data reduce their variance most. Each of `_TEST_DIMENSIONS` gives an F-test with `df`
    denominator degrees of freedom, and Bonferroni's correction combines them.
    """
    mixed_model = posterior.mixed_model
    basis = cast(KernelFeatureBasis, mixed_model.basis)
    paired_rows = np.vstack([X, X])
    paired_rows[len(X) :, columns] = baseline
    _, coordinates = mixed_model.map_to_basis(np.eye(len(mixed_model.z)))
    values = basis.build_value_functionals(paired_rows)(coordinates)
    changes = values[: len(X)] - values[len(X) :]

    variance_reduction = changes * (posterior.prior_variance - posterior.variances) @ changes.T
    eigenvalues, eigenvectors = np.linalg.eigh(variance_reduction)
    is_resolved = eigenvalues > CANCELLATION_RTOL * eigenvalues[-1]
    directions = eigenvectors[:, is_resolved][:, ::-1][:, : _TEST_DIMENSIONS[-1]]
    mean = directions.T @ (changes @ posterior.mean)
    if not len(mean):
        return 1.0

    contrasts = np.vstack([directions, -directions])
    points = basis.kernel_features.transform(paired_rows)
    kernel = basis.kernel_features.compute_covariance(points, points)
    prior_covariance = posterior.prior_variance * contrasts.T @ kernel @ contrasts
    posterior_covariance = prior_covariance - directions.T @ variance_reduction @ directions
    # Correlated inputs absorb the kernel's lack of fit, which grows with the signal.
    total_ss = mixed_model.z @ mixed_model.z + mixed_model.remainder_ss
    variance_ratio = total_ss / mixed_model.contrast_count / posterior.noise_variance
    inflation = 1 + _VARIANCE_INFLATION_PER_SNR * max(variance_ratio - 1, 0) ** 0.5
    jitter = CANCELLATION_RTOL * np.diag(prior_covariance.diagonal())
    covariance = inflation * posterior_covariance + jitter

    dimensions = np.unique(np.minimum(_TEST_DIMENSIONS, len(mean)))
    wald = np.array([mean[:k] @ np.linalg.solve(covariance[:k, :k], mean[:k]) for k in dimensions])
    return min(len(dimensions) * special.fdtrc(dimensions, df, wald / dimensions).min(), 1)
