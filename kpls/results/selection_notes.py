"""Diagnosis of a weak or empty variable selection, for the attribute "note" of its table.

An effect is a nonzero true coefficient, and a region is a set of columns that contains one. `level`
is one minus the error rate. `draws` are samples from the posterior of a sparse linear model. They
are tempered (the likelihood is raised to a power below 1) if a dense model fits y much better, so
`is_tempered` indicates many small effects.
"""

import numpy as np

from ..report import selection_messages as messages
from ..variable_selection.annealing import PosteriorDraws
from ..variable_selection.dispatch import VariableSelector
from ..variable_selection.regions import Region
from ..variable_selection.variables import VariableTestResult

# Statistical constants
# A level counts as unresolved if fewer posterior draws than this are expected in its tail.
_MIN_TAIL_DRAW_COUNT = 2


def build_region_note(
    selector: VariableSelector, level: float, regions: list[Region], draws: PosteriorDraws | None
) -> str:
    """Return the note on the `regions` at `level`. `draws` is None if there was no sampling."""
    notes = []
    if draws and draws.is_tempered:
        notes.append(messages.DENSE_EFFECTS)
    if not regions:
        notes.append(_explain_empty_selection(selector, level, draws, messages.GROUPS_ALTERNATIVE))
    return " ".join(notes)


def build_selection_note(
    selector: VariableSelector, level: float, tests: VariableTestResult, *, is_grouped: bool
) -> str:
    """Return the note on `tests` at `level`: of column groups if `is_grouped`, else of columns."""
    table = tests.table
    draws = tests.draws
    notes = []
    if is_grouped:
        if untested_count := np.count_nonzero(np.isnan(table["p_value"])):
            notes.append(messages.UNTESTED_GROUPS.format(count=untested_count))
    elif untested_count := np.count_nonzero(np.isnan(table["lower"][selector.testable_columns])):
        notes.append(messages.UNIDENTIFIED_COLUMNS.format(count=untested_count))

    excludes_zero = table["lower"] * table["upper"] > 0
    if draws and (excludes_zero != table["selected"]).any():
        notes.append(messages.LIMITS_DISAGREE)
    if draws and draws.is_tempered:
        notes.append(messages.DENSE_EFFECTS)
        if is_grouped and selector.inference.least_squares.is_feasible:
            notes.append(messages.F_TESTS_AVAILABLE)

    if not (table["p_value"] < 1 - level).any():
        # `is_exact` means that the selector uses least squares, which needs no draws.
        may_have_regions = not is_grouped and (draws or selector.is_exact)
        if may_have_regions and selector.find_regions(level)[0]:
            notes.append(messages.ONLY_REGIONS_SELECTED)
        else:
            alternative = messages.REGIONS_ALTERNATIVE
            notes.append(_explain_empty_selection(selector, level, draws, alternative))
    return " ".join(notes)


def _explain_empty_selection(
    selector: VariableSelector, level: float, draws: PosteriorDraws | None, alternative: str
) -> str:
    """Return why nothing was selected. `alternative` is the call to suggest for weak effects."""
    if not len(selector.testable_columns):
        return messages.NO_VARYING_COLUMN
    if selector.inference.is_explained_by_covariates:
        return messages.NO_RESIDUAL_VARIANCE
    if draws and (1 - level) * draws.draw_count < _MIN_TAIL_DRAW_COUNT:
        return messages.TOO_FEW_DRAWS.format(count=draws.draw_count, level=level)
    if not selector.inference.detect_dependence(level):
        return messages.NO_DEPENDENCE
    return messages.WEAK_EFFECTS.format(alternative=alternative)
