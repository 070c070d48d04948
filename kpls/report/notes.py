"""The text of a result's notes: caveats about its step, its standard errors and its data."""

from collections.abc import Sequence

import pandas as pd

from ..core.capabilities import SupportsComponents, supports
from ..inference.fit import Fit
from ..inputs.axis import format_labels
from ..inputs.fit_labels import Labels
from ..model_selection.criteria import StepSelection
from ..preprocessing.corrections import describe_skipped_columns


def describe_fit(
    fit: Fit, selection: StepSelection, *, has_undeclared_replicates: bool
) -> list[str]:
    """Return the notes on a regression fit at the step of `selection`.

    `has_undeclared_replicates` is true if rows look like replicates, but `fit` has no groups.
    """
    notes = [*fit.path.notes, *_describe_step_selection(fit, selection)]
    if fit.path.conditional:
        notes.append(
            "The DoF and standard errors are conditional on the structure found, such as the "
            "variables kept, and miss the cost of finding it. kpls.simulate_dof measures that."
        )
    if fit.replicates:
        notes.append(
            "Some rows repeat one measurement of y, so the information criteria, which count "
            "rows, are optimistic. Intervals and sigma count each set of replicates once."
        )
    if has_undeclared_replicates:
        notes.append(
            "Rows with one label share one y. If they are replicates, pass groups=X.index to fit, "
            "or the held-out errors and the intervals will be too small."
        )
    if not fit.is_valid[selection.step]:
        notes.append("This step is not valid: its DoF leaves no estimate of the noise.")
    if fit.tss == 0:
        notes.append("y is constant.")
    elif fit.is_exact[selection.step]:
        notes.append("The fit is exact: the residuals are rounding error.")
    return notes


def describe_columns(labels: Labels, row_number_labels: Sequence[object]) -> list[str]:
    """Return the notes on columns that a spectral correction skipped, or that number the rows.

    `row_number_labels` are the labels of the columns that number the rows.
    """
    stages = labels.chain.stages if labels.chain else ()
    notes = [
        describe_skipped_columns(stage.array_step, stage.input_columns)
        for stage in stages
        if stage.array_step and stage.array_step.column_indices is not None
    ]
    if row_number_labels:
        notes.append(
            "X has row numbers, not measurements, in the columns "
            f"{format_labels(row_number_labels)}, so the fit can use the order of the rows. "
            "Drop them, or read the file with index_col=0."
        )
    return list(dict.fromkeys(notes))  # several corrections may skip the same columns


def describe_classes(singleton_classes: pd.Index, *, is_discriminating: bool) -> list[str]:
    """Return the notes on a classifier.

    `singleton_classes` occur in only one row or group. `is_discriminating` is false if the
    calibrated probabilities do not depend on X.
    """
    notes = []
    if len(singleton_classes):
        notes.append(
            f"One row or group holds all of {format_labels(singleton_classes)}, so no fold can "
            "learn it."
        )
    if not is_discriminating:
        notes.append(
            "Held-out scores do not separate the classes, so all rows get the same probabilities."
        )
    return notes


def _describe_step_selection(fit: Fit, selection: StepSelection) -> list[str]:
    """Return the notes on a rule whose choice was limited by the range of the path."""
    notes = []
    last_step = len(fit.path) - 1
    if selection.scores is not None and last_step > 0:
        is_most_complex = selection.step == last_step
        # No model is simpler than zero components, so that end of a path limits nothing.
        is_simplest = selection.step == 0 and not supports(fit.path, SupportsComponents)
        if is_most_complex or is_simplest:
            end = "most complex" if is_most_complex else "simplest"
            notes.append(f"The choice is at the end of the path: it is the {end} fit tried.")
    if selection.is_capped:  # the step is the last one below the rule's limit on the DoF
        notes.append('The rule was stopped short of interpolation. "cv" may go further.')
    return notes
