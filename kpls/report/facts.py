"""Formatting of the named values at the top of a summary."""

import numpy as np
import xarray as xr

from ..diagnostics.metrics import Metrics
from ..inputs.axis import format_labels
lazy from ..results.result import Result

MAX_DISPLAYED_ROWS = 25  # of a printed table, and of regions listed in one line
BASELINE_NOTE = "The baseline is the model of the covariates alone, on the same folds."
NOISE_DESCRIPTIONS = {
    "dof": "dof (constant variance)",
    "residual": "residual (constant variance)",
    "known": "known",
    "robust": "robust (the variance differs between rows)",
    "clustered": "clustered (any dependence within groups)",
    "correlated": "correlated (equally within groups)",
    "replicates": "replicates (one error for each group)",
}
_METRIC_TITLES = {
    "rmsecv": "RMSECV",
    "q2": "Q²",
    "baseline_rmsecv": "baseline RMSECV",
    "baseline_q2": "baseline Q²",
    "rmsec": "RMSEC",
    "r2": "R²",
}
_SIGN_SUFFIXES = {0: "", 1: " (+)", -1: " (-)"}


def format_regression_facts(result: Result, metrics: Metrics) -> dict[str, str]:
    """Format `metrics` with their standard errors, and the step, DoF, noise and settings."""
    fit = result.fit
    facts = {
        title: f"{metrics[name]:.4g} ± {metrics[f'{name}_se']:.2g}"
        for name, title in _METRIC_TITLES.items()
        if name in metrics
    }
    facts["step"] = format_step(result)
    if fit.path.parameter != "parameter":  # the default name, of a method with no parameter
        facts[fit.path.parameter] = f"{result.parameter:.4g}"
    facts["DoF"] = f"{result.dof:.2f}"
    for name, errors in fit.approximation_errors.items():
        facts["DoF"] += f" ({name} {errors[result.step]:.2g})"
    facts["sigma"] = f"{result.sigma:.4g}"
    if not np.isnan(result.sigma):
        facts["noise"] = NOISE_DESCRIPTIONS[result.noise]
    return facts | format_settings(result)


def format_step(result: Result) -> str:
    """Return the selected step, the last step and the rule, as in "4 of 12 (cv)"."""
    return f"{result.step} of {len(result.fit.path) - 1} ({result.selection.rule})"


def format_settings(result: Result) -> dict[str, str]:
    """Format the preprocessing, the method's settings and the covariates, by name."""
    labels = result.labels
    covariate_indices = result.fit.data.covariates
    facts = {"preprocess": str(labels.chain)} if labels.chain else {}
    facts |= {name: _format_setting(value) for name, value in result.settings.items()}
    if covariate_indices and not labels.is_univariate:
        facts["covariates"] = format_labels(labels.features.names[covariate_indices])
    return facts


def format_regions(regions: xr.Dataset) -> str:
    """Format the regions (sets of columns with a nonzero coefficient) as one line, with signs.

    Regions that the posterior sampler found in a spectrum are contiguous, and are written as
    ranges.
    """
    region_count = regions.sizes["region"]
    if not region_count:
        return "none"
    has_ranges = regions.columns == "ordered" and regions.method == "search"
    descriptions = []
    for index in range(min(region_count, MAX_DISPLAYED_ROWS)):
        is_member = regions["member"].data[index]
        first_label = regions["first"].data[index]
        if is_member.sum() == 1:
            description = str(first_label)
        elif has_ranges:
            description = f"{first_label} to {regions['last'].data[index]}"
        else:
            description = f"one or more of {format_labels(regions['feature'].data[is_member])}"
        descriptions.append(description + _SIGN_SUFFIXES[regions["sign"].data[index]])
    if region_count > MAX_DISPLAYED_ROWS:
        descriptions.append(f"and {region_count - MAX_DISPLAYED_ROWS} more")
    return "; ".join(descriptions)


def _format_setting(value: object) -> str:
    if isinstance(value, dict):  # one gamma for each input
        return ", ".join(f"{name} {number:.2g}" for name, number in value.items())
    return f"{value:.4g}" if isinstance(value, float) else str(value)
