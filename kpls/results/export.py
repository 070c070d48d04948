"""Export of a result as one Dataset that netCDF can store. docs/file-format.md defines it."""

import re
from typing import Any

import numpy as np
import xarray as xr

from ..core.capabilities import SupportsCoefficients, supports
from ..inference.estimates import estimate_coefficients
from ..inputs.xarray_output import build_dataset
lazy from .result import Result

FORMAT_VERSION = 1
# What netCDF refuses in a name: leading punctuation, "/", control characters, a trailing space,
# and the empty string.
_INVALID_NAME_PATTERN = re.compile(r"^[^\w\x80-\U0010ffff]|[/\x00-\x1f\x7f]| $|^$")
_INTEGER_BOUND = 2**31  # the classic netCDF format has no integers wider than 32 bits


def build_result_dataset(result: Result) -> xr.Dataset:
    """Return the path, the fitted values, and any coefficients, scores and tuning grid."""
    fit = result.fit
    row_variables = {
        "observed": fit.y,
        "fitted": fit.path.fitted(result.step),
        "weight": fit.data.weights,
    }
    dataset = result.path.merge(build_dataset(row_variables, result.labels.samples, "sample", {}))
    dataset["selected_step"] = result.step
    if supports(fit.path, SupportsCoefficients):
        dataset = _add_coefficients(dataset, result)
    if result.selection.scores is not None:
        dataset["score"] = ("step", result.selection.scores.copy())
    if result._surface is not None:
        dataset = _add_surface(dataset, result._surface)
    settings = result.settings
    if isinstance(settings.get("gamma"), dict):  # an attribute cannot hold a mapping
        gamma_by_input = settings.pop("gamma")
        input_names = np.array([str(name) for name in gamma_by_input], dtype=object)
        gammas = list(gamma_by_input.values())
        dataset["input_gamma"] = xr.DataArray(gammas, {"input": input_names}, "input")
    dataset.attrs = _build_attributes(result, settings)
    return make_netcdf_compatible(dataset)


def make_netcdf_compatible(dataset: xr.Dataset) -> xr.Dataset:
    """Convert labels that netCDF cannot store, such as tuples or zoned times, to strings.

    Characters that it refuses in the name of a coordinate, such as "/", become "_".
    """
    for name in list(dataset.coords):
        valid_name = _INVALID_NAME_PATTERN.sub("_", str(name))
        while valid_name != name and valid_name in dataset.variables:
            valid_name += "_"
        if valid_name != name:
            dataset = dataset.rename({name: valid_name})
    string_coords = {
        name: (labels.dims, np.array([str(label) for label in labels.to_numpy()], dtype=object))
        for name, labels in dataset.coords.items()
        if not _is_storable(labels)
    }
    return dataset.assign_coords(string_coords)


def _add_coefficients(dataset: xr.Dataset, result: Result) -> xr.Dataset:
    """Return `dataset` with coef, se, intercept and intercept_se. The SEs are NaN if σ is."""
    if np.isnan(result.sigma):
        se = np.full(result.fit.data.p + 1, np.nan)
    else:
        se = estimate_coefficients(result.fit, result.step).se
    columns = {"coef": result.coef.to_numpy(), "se": se[1:]}
    dataset = dataset.merge(build_dataset(columns, result.labels.features, "feature", {}))
    dataset["intercept"] = result.intercept
    dataset["intercept_se"] = se[0]
    return dataset


def _add_surface(dataset: xr.Dataset, surface: xr.Dataset) -> xr.Dataset:
    """Add `surface`, the tuning grid over gamma or sparsity and step, prefixed "surface_".

    `dataset` is modified in place; the returned Dataset also has the grid coordinate.
    """
    grid_name = next(dim for dim in surface.dims if dim != "step")
    dims = (f"surface_{grid_name}", "surface_step")
    for name, values in surface.data_vars.items():
        dataset[f"surface_{name}"] = (dims, values.to_numpy().copy())
    return dataset.assign_coords({dims[0]: surface[grid_name].to_numpy()})


def _build_attributes(result: Result, settings: dict[str, Any]) -> dict[str, Any]:
    """Return the Dataset's attributes, which include the method's scalar `settings`."""
    fit = result.fit
    labels = result.labels
    noise: float | str
    if fit.noise_spec.known_sigma:
        noise = fit.noise_spec.known_sigma
    elif fit.is_valid[result.step]:
        noise = result.noise
    else:
        noise = "dof"
    attrs = {
        "format_version": FORMAT_VERSION,
        "method": labels.method,
        "parameter": fit.path.parameter,
        "rule": result.selection.rule,
        "noise": noise,
        "notes": " ".join(result.notes),
        **settings,
    }
    if labels.chain:
        attrs["preprocess"] = str(labels.chain)
    if labels.response is not None:
        attrs["response_name"] = str(labels.response)
    return attrs


def _is_storable(labels: xr.DataArray) -> bool:
    """Return whether every netCDF format can store `labels` in their own type."""
    if not isinstance(labels.dtype, np.dtype):
        return False
    if labels.dtype.kind in "iu":
        return bool(np.abs(labels.to_numpy()).max(initial=0) < _INTEGER_BOUND)
    return labels.dtype.kind in "fbUMm"  # floats, booleans, strings, times and durations
