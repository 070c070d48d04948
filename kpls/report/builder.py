"""Assembly of a `Summary` from finished tables: its wording, and the rows that it displays.

A region is a set of columns that contains a nonzero true coefficient. A table `regions` has one
entry for each, with the flag `member` over `region` and `feature`.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.capabilities import SupportsComponents, supports
from ..diagnostics.metrics import Metrics
from ..utils.arrays import Array
from .facts import (
    BASELINE_NOTE,
    MAX_DISPLAYED_ROWS,
    NOISE_DESCRIPTIONS,
    format_regions,
    format_regression_facts,
    format_settings,
    format_step,
)
from .summary import Summary
lazy from ..results.class_result import ClassResult
lazy from ..results.result import Result

# A long table displays the rows of lowest rank. A coefficient's rank is its p-value, except:
_REGION_MEMBER_RANK = 0.5  # the maximum rank of a few columns of each region
_UNTESTED_RANK = 2  # the rank of a coefficient with no p-value

_INTERVAL_KINDS = {"none": "pointwise", "bh": "false-coverage-rate"}  # else simultaneous
_SIGN_NAMES = {0: "unknown", 1: "+", -1: "-"}
_CLASS_METRIC_TITLES = {
    "balanced_accuracy": "bal. accuracy",
    "auc": "AUC",
    "log_loss": "log loss",
    "baseline_balanced_accuracy": "baseline bal. accuracy",
    "baseline_auc": "baseline AUC",
    "baseline_log_loss": "baseline log loss",
}


@dataclass(frozen=True, eq=False)
class CoefficientTable:
    """The coefficient table of a summary, and how it was computed.

    Attributes
    ----------
    frame : DataFrame
        One row for each coefficient, with `estimate`, `se`, `lower`, `upper`, `p_value`, and any
        `corrected` and `selected`.
    attrs : mapping
        The intervals' "level", "adjust", "covers" and "noise", and any "assumption" and "note".
    target : {"truth", "estimate"}
        What the intervals cover.
    t_ratios : ndarray of shape (coefficients,)
        Estimate over standard error, which breaks ties between p-values in the display order.
    is_sampled : bool
        Whether the p-values come from the posterior sampler, and not from the intervals.
    is_log_odds : bool
        Whether the p-values are those of a logistic model of a binary y.
    """

    frame: pd.DataFrame
    attrs: Mapping[Hashable, Any]
    target: str
    t_ratios: Array
    is_sampled: bool
    is_log_odds: bool


def format_coefficient_summary(
    result: Result, metrics: Metrics, coefficients: CoefficientTable, regions: xr.Dataset | None
) -> Summary:
    """Return the summary of a linear model, with any `regions`.

    A long table of a spectrum's coefficients is displayed as its regions instead.
    """
    frame = coefficients.frame
    facts = format_regression_facts(result, metrics)
    facts["intercept"] = f"{result.intercept:.6g}"
    notes = _collect_notes(result, metrics)
    table_notes = _describe_coefficient_table(coefficients)
    region_notes = []
    if regions is not None:
        facts["regions"] = format_regions(regions)
        region_notes = _describe_regions(regions)

    if regions is not None and regions.columns == "ordered" and len(frame) > MAX_DISPLAYED_ROWS:
        displayed_table = _format_region_frame(regions)
        notes += ["summary().to_frame() has the coefficients.", *region_notes]
    else:
        ranks = frame["p_value"].fillna(_UNTESTED_RANK).to_numpy()
        if regions is not None and result.inference.uses_model_columns:
            ranks = np.minimum(ranks, _rank_region_members(regions["member"].to_numpy()))
        display_order = np.lexsort([-np.abs(coefficients.t_ratios), ranks])
        displayed_table, truncation_notes = _truncate_table(frame, display_order)
        notes += [*table_notes, *region_notes, *truncation_notes]
    caption = " ".join(table_notes)
    title = _format_title(result)
    return Summary(title, facts, frame, displayed_table, tuple(notes), caption, "Variable")


def format_path_summary(result: Result, metrics: Metrics, frame: pd.DataFrame) -> Summary:
    """Return the summary of a model without coefficient intervals.

    `frame` has one row for each step. The rows nearest the selected step are displayed.
    """
    facts = format_regression_facts(result, metrics)
    caption = f"Step {result.step} was chosen ({result.selection.rule})."
    if supports(result.fit.path, SupportsComponents):
        caption += " Each step adds a component."
    display_order = np.argsort(np.abs(frame.index.to_numpy() - result.step), kind="stable")
    displayed_table, truncation_notes = _truncate_table(frame, display_order)
    notes = (*_collect_notes(result, metrics), *truncation_notes)
    return Summary(_format_title(result), facts, frame, displayed_table, notes, caption, "Step")


def format_class_summary(
    result: ClassResult,
    metrics: xr.Dataset,
    priors: Array | None,
    regions: xr.Dataset | None,
) -> Summary:
    """Return the summary of a classifier, whose table is the held-out confusion matrix.

    `metrics` holds that matrix as `confusion`, and the scalar metrics with their limits. `priors`
    holds the user's prior probability of each class, if any were passed.
    """
    first_indicator = result.indicators._first_result
    percentage = f"{100 * metrics.attrs['level']:g}%"
    facts = {
        title: _format_with_limits(metrics, name)
        for name, title in _CLASS_METRIC_TITLES.items()
        if name in metrics
    }
    metrics_text = "; ".join(f"{title} {text}" for title, text in facts.items())
    facts["components"] = format_step(first_indicator)
    facts |= format_settings(first_indicator)
    if priors is not None:
        facts["priors"] = ", ".join(f"{prior:.3g}" for prior in priors)
    if regions is not None:
        facts["regions"] = format_regions(regions)

    table_note = "Held-out rows, by true class (rows) and predicted class (columns)."
    notes = [table_note, f"In brackets are {percentage} limits."]
    if "baseline_accuracy" in metrics:
        notes.append(BASELINE_NOTE)
    notes += result.notes
    data = first_indicator.fit.data
    title = f"PLSDA fit on {data.n} rows and {data.p} columns"
    caption = f"{table_note} With {percentage} limits: {metrics_text}."
    table = pd.DataFrame(metrics["confusion"].data, result.classes, result.classes)
    return Summary(title, facts, table, table, tuple(notes), caption, "Class")


def merge_summaries(summaries: Sequence[Summary], responses: pd.Index, method: str) -> Summary:
    """Combine the `summaries` of separate `responses`, fitted by the estimator named `method`.

    A fact, note or caption that all responses share appears once.
    """
    facts = {}
    for name in summaries[0].facts:
        values = [summary.facts.get(name, "-") for summary in summaries]
        facts[name] = values[0] if len(set(values)) == 1 else " | ".join(values)

    notes = []
    responses_by_caption: dict[str, list[str]] = {}
    for response, summary in zip(responses, summaries, strict=True):
        responses_by_caption.setdefault(summary.caption, []).append(str(response))
        for note in summary.notes:
            is_shared = all(note in other.notes for other in summaries)
            notes.append(note if is_shared else f"{response}: {note}")
    if len(responses_by_caption) == 1:
        caption = summaries[0].caption
    else:
        caption = " ".join(
            f"{', '.join(names)}: {text}" for text, names in responses_by_caption.items()
        )
    return Summary(
        title=f"{method} fits of {' | '.join(map(str, responses))}",
        facts=facts,
        table=pd.concat([summary.table for summary in summaries], keys=responses),
        displayed_table=pd.concat(
            [summary.displayed_table for summary in summaries], keys=responses
        ),
        notes=tuple(dict.fromkeys(notes)),
        caption=caption,
        index_header=summaries[0].index_header,
    )


def _format_title(result: Result) -> str:
    labels = result.labels
    data = result.fit.data
    response = "" if labels.response is None else f" of {labels.response}"
    return f"{labels.method} fit{response} on {data.n} rows and {data.p} columns"


def _collect_notes(result: Result, metrics: Metrics) -> list[str]:
    """Return the notes of `result`, and an explanation of any baseline among `metrics`."""
    notes = list(result.notes)
    if "baseline_rmsecv" in metrics:
        notes.append(BASELINE_NOTE)
    return notes


def _describe_coefficient_table(coefficients: CoefficientTable) -> list[str]:
    """Return the notes that state what the intervals cover, and where the p-values come from."""
    attrs = coefficients.attrs
    kind = _INTERVAL_KINDS.get(attrs["adjust"], f"simultaneous ({attrs['adjust']})")
    coverage = f"The {100 * attrs['level']:g}% {kind} intervals cover {attrs['covers']}."
    if coefficients.target == "estimate":
        notes = [f"{coverage} One that excludes zero does not show that the variable matters."]
    else:
        noise = "constant" if attrs["noise"] in ("dof", "residual") else attrs["noise"]
        notes = [
            f"{coverage} They assume {attrs['assumption']}, and are centred on the estimate "
            f"corrected for shrinkage. They take the noise to be "
            f"{NOISE_DESCRIPTIONS.get(noise, noise)}."
        ]
    if "note" in attrs:
        notes.append(attrs["note"])
    if coefficients.is_sampled:
        notes.append(
            "The p-values and the selection come from a search that assumes few effects, "
            "which can select a variable whose limits include zero."
        )
    if coefficients.is_log_odds:
        notes.append(
            "y has two values, so the p-values and the selection are for its log odds. The "
            "estimates and limits are for a linear model of y itself."
        )
    return notes


def _describe_regions(regions: xr.Dataset) -> list[str]:
    """Return the guarantee of a table of regions, unless it is empty, and any note of its own."""
    notes = []
    if regions.sizes["region"]:
        notes.append(
            f"The regions all hold a true effect with probability {regions.attrs['level']:g}, "
            f"assuming {regions.attrs['assumption']}."
        )
    if regions.attrs["note"]:
        notes.append(regions.attrs["note"])
    return notes


def _format_region_frame(regions: xr.Dataset) -> pd.DataFrame:
    """Return one row for each region, with its end labels and its sign as text."""
    frame = regions.drop_dims("feature").to_dataframe()
    return frame.assign(
        first=frame["first"].astype(str),
        last=frame["last"].astype(str),
        sign=[_SIGN_NAMES[sign] for sign in frame["sign"]],
    )


def _rank_region_members(is_member: Array) -> Array:
    """Return display ranks that favour evenly spaced columns of each region; infinite elsewhere.

    `is_member` has shape (regions, columns), and the ranks have shape (columns,).
    """
    region_count, column_count = is_member.shape
    ranks = np.full(column_count, np.inf)
    for member_indices in map(np.flatnonzero, is_member):
        rows_per_region = max(MAX_DISPLAYED_ROWS // region_count, 1)
        indices = np.linspace(0, len(member_indices) - 1, rows_per_region).astype(int)
        ranks[member_indices[indices]] = _REGION_MEMBER_RANK
    return ranks


def _truncate_table(frame: pd.DataFrame, display_order: Array) -> tuple[pd.DataFrame, list[str]]:
    """Keep the first rows in `display_order`, in their original order, and note any omission."""
    displayed_table = frame.iloc[np.sort(display_order[:MAX_DISPLAYED_ROWS])]
    if len(displayed_table) == len(frame):
        return displayed_table, []
    note = (
        f"{len(displayed_table)} of {len(frame)} rows are shown; summary().to_frame() has them all."
    )
    return displayed_table, [note]


def _format_with_limits(metrics: xr.Dataset, name: str) -> str:
    """Format the metric `name` as "value (lower to upper)"."""
    value = float(metrics[name])
    lower = float(metrics[f"{name}_lower"])
    upper = float(metrics[f"{name}_upper"])
    return f"{value:.3f} ({lower:.3f} to {upper:.3f})"
