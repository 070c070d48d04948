"""Labelled tables of latent components. Components are numbered from 1."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from ..diagnostics.components import LatentComponents
from ..inputs.axis import Axis
from ..inputs.fit_labels import Labels
from ..inputs.reading import read_table, validate_finite
from ..inputs.xarray_output import build_coordinates
from ..utils.arrays import Array


def build_component_coordinates(component_count: int) -> dict[Hashable, Any]:
    """Return the coordinate `component`, which runs from 1 to `component_count`."""
    return {"component": np.arange(1, component_count + 1)}


def label_component_matrix(values: Array, axis: Axis, dim: str, name: str) -> xr.DataArray:
    """Return a copy of `values`, of shape (axis.size, components), over `dim` and `component`."""
    coords = build_coordinates(axis, dim) | build_component_coordinates(values.shape[1])
    return xr.DataArray(values.copy(), coords, (dim, "component"), name)


def build_explained_variance_table(components: LatentComponents, total_ss: float) -> xr.Dataset:
    """Return the fractions of variance explained. `total_ss` is the total sum of squares of y."""
    fractions = components.compute_explained_fractions(total_ss)
    variables = {name: ("component", values) for name, values in fractions.items()}
    return xr.Dataset(variables, build_component_coordinates(len(fractions["y"])))


def build_opls_table(components: LatentComponents, labels: Labels) -> xr.Dataset:
    """Return the OPLS rotation: one component that predicts y, and others orthogonal to y."""
    matrices = components.compute_opls() if components.explained_y.any() else ()
    if not matrices:
        raise ValueError(
            "OPLS needs a component that explains some of y, but this step has none. "
            "Use result.at(1)."
        )
    dims = {"score": "sample", "weight": "feature", "loading": "feature"}
    variables = {}
    for (name, dim), matrix in zip(dims.items(), matrices, strict=True):
        # The last column is the predictive component.
        variables[f"predictive_{name}"] = xr.Variable(dim, matrix[:, -1])
        variables[f"orthogonal_{name}"] = xr.Variable((dim, "component"), matrix[:, :-1])
    coords = build_coordinates(labels.samples, "sample")
    coords |= build_coordinates(labels.features, "feature")
    coords |= build_component_coordinates(matrices[0].shape[1] - 1)
    return xr.Dataset(variables, coords)


def label_filter_factors(eigenvalues: Array, factors: Array) -> xr.DataArray:
    """Return the filter `factors` over `component`, with their `eigenvalues` as a coordinate."""
    coords = build_component_coordinates(len(factors))
    coords["eigenvalue"] = ("component", eigenvalues)
    return xr.DataArray(factors, coords, "component", "filter_factor")


def reconstruct_rows(components: LatentComponents, features: Axis, scores: Any) -> xr.DataArray:
    """Return the rows of X that the user's `scores`, of shape (rows, components), represent.

    Columns of `scores` that are labelled with the component numbers may be in any order.
    """
    table = read_table(scores, "scores", column_dim="component")
    component_count = len(components.score_ss)
    if table.columns.size != component_count:
        raise ValueError(
            f"scores needs rows of {component_count} columns, one for each component, but has "
            f"{table.columns.size} column(s)."
        )
    column_labels = table.columns.labels
    has_component_labels = set(column_labels) == set(range(1, component_count + 1))
    order = np.argsort(column_labels) if has_component_labels else slice(None)
    X = components.inverse_transform(validate_finite(table, "scores").X[:, order])
    coords = build_coordinates(table.rows, "sample") | build_coordinates(features, "feature")
    return xr.DataArray(X, coords, ("sample", "feature"))
