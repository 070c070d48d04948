"""Tables of the regions and variables that have a true effect.

An effect is a nonzero true coefficient, and a region is a set of columns that contains one. The
tables depend on X and y alone, and not on the selected step. A selector uses least squares if
`is_exact`, and otherwise a "search": posterior sampling of sparse linear models.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.capabilities import SupportsCoefficients, supports
from ..inference.bias_correction import ASSUMPTIONS
from ..inputs.axis import Axis
from ..inputs.xarray_output import build_coordinates, build_dataset
from ..report import selection_messages
from ..utils.arrays import Array
from ..utils.validation import make_generator, validate_choice, validate_level
from ..variable_selection import variables
from ..variable_selection.dispatch import VariableSelector
from ..variable_selection.regions import Region
from .interval_tables import COVERAGE_DESCRIPTIONS
from .selection_notes import build_region_note, build_selection_note
lazy from .result import Result

# Values of the attribute "assumption".
_SPARSE_REGIONS_ASSUMPTION = "a linear model in which few regions have effects"
_SMOOTH_FUNCTION_ASSUMPTION = (
    "y is a smooth function of the inputs, with any interactions, plus noise"
)


def build_selector(result: Result, ordered: bool | str, random_state: Any) -> VariableSelector:
    """Return the selector for the columns as they were before any preprocessing that uses y.

    `ordered` says whether they form a spectrum, or is "auto". `random_state` seeds the sampler.
    """
    validate_choice("ordered", ordered, ("auto", True, False))
    make_generator(random_state)  # rejects an invalid seed even if no sampling follows
    is_declared_ordered = None if ordered == "auto" else bool(ordered)
    features = result.labels.before_selection.features
    return VariableSelector(
        result.inference.selection_inference,
        features.spectral_order,
        features.spectrum_codes,
        is_declared_ordered,
        random_state,
    )


def uses_log_odds(result: Result, selector: VariableSelector) -> bool:
    """Return whether `selector` tests a logistic model, as it does if y has two values."""
    return selector.inference is not result.inference


def build_region_table(
    result: Result, level: float, ordered: bool | str, random_state: Any
) -> xr.Dataset:
    """Return disjoint regions that all contain an effect, with joint probability `level`.

    `ordered` says whether the columns form a spectrum, or is "auto" to decide from X.
    `random_state` seeds the sampler.
    """
    validate_level(level)
    selector = build_selector(result, ordered, random_state)
    features = result.labels.before_selection.features
    regions, draws = selector.find_regions(level)
    column_ranks = np.argsort(features.spectral_order)
    regions = sorted(regions, key=lambda region: column_ranks[region.columns[0]])
    assumption = ASSUMPTIONS["nothing"] if selector.is_exact else _SPARSE_REGIONS_ASSUMPTION
    attrs = {
        "level": level,
        "method": "least squares" if selector.is_exact else "search",
        "columns": "ordered" if selector.is_ordered else "unordered",
        "assumption": _qualify_assumption(result, selector, assumption),
        "noise": selector.get_noise_name(draws),
        "note": build_region_note(selector, level, regions, draws),
    }
    coords = {"region": np.arange(len(regions))} | build_coordinates(features, "feature")
    return xr.Dataset(_build_region_variables(regions, features), coords, attrs)


def build_variable_table(
    result: Result,
    *,
    level: float,
    groups: int | Mapping[Any, Any] | None,
    assume: str,
    error: str,
    random_state: Any,
) -> xr.Dataset:
    """Test each column, or each column group, for an effect, at the error rate 1 − `level`.

    `groups` is a number of contiguous bands, named sets of columns, or None for single columns.
    `assume` is the assumption about the true coefficients: "auto", "nothing", "sparse" or "dense".
    `error` is "fwer" (family-wise error rate) or "fdr" (false discovery rate). `random_state` seeds
    the sampler. For a model without coefficients, the test is of any dependence on each input, and
    `assume` must be "auto".
    """
    covariate_indices = result.inference.fit.data.covariates
    indices_by_group, axis = result.labels.before_selection.read_column_groups(
        groups, covariate_indices
    )
    is_grouped = groups is not None
    if supports(result.fit.path, SupportsCoefficients):
        selector = build_selector(result, "auto", random_state)
        tests = variables.select_variables(selector, level, indices_by_group, assume, error)
        assumption = _qualify_assumption(result, selector, ASSUMPTIONS[tests.assume])
        note = build_selection_note(selector, level, tests, is_grouped=is_grouped)
    else:
        if result.labels.is_kernel_matrix:
            raise ValueError(
                "select_variables requires X to be a numeric matrix, but the model was fitted "
                "to a kernel matrix or to non-numeric inputs."
            )
        validate_choice("assume", assume, ["auto"], ": other values require a linear model")
        tests = variables.select_inputs(result.inference, level, indices_by_group, error)
        assumption = _SMOOTH_FUNCTION_ASSUMPTION
        note = "" if tests.table["selected"].any() else selection_messages.NO_SIGNIFICANT_INPUT
    attrs = {
        "level": level,
        "error": error,
        "covers": COVERAGE_DESCRIPTIONS["truth"],
        "assume": tests.assume,
        "assumption": assumption,
        "noise": tests.noise_name,
        "note": note,
    }
    return build_dataset(tests.table, axis, "group" if is_grouped else "feature", attrs)


def _qualify_assumption(result: Result, selector: VariableSelector, assumption: str) -> str:
    """Return `assumption`, with a prefix if it is about the log odds of a binary y."""
    return f"for the log odds, {assumption}" if uses_log_odds(result, selector) else assumption


def _build_region_variables(regions: list[Region], features: Axis) -> dict[str, tuple[Any, Array]]:
    """Return the dimensions and values of each variable of the table of regions."""
    is_member = np.zeros((len(regions), features.size), dtype=bool)
    for index, region in enumerate(regions):
        is_member[index, region.columns] = True
    names = features.names.to_flat_index()
    return {
        "first": ("region", _take_labels(names, [region.columns[0] for region in regions])),
        "last": ("region", _take_labels(names, [region.columns[-1] for region in regions])),
        "n_columns": ("region", is_member.sum(axis=1)),
        "probability": ("region", np.array([region.probability for region in regions], float)),
        "sign": ("region", np.array([region.sign for region in regions], int)),
        "member": (("region", "feature"), is_member),
    }


def _take_labels(names: pd.Index, indices: list[int]) -> Array:
    """Return the labels at `indices`, in a numeric type if those labels are all numbers."""
    return names[indices].infer_objects().to_numpy()
