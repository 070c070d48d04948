"""The text of the notes on variable selection. `results.selection_notes` chooses among them.

An effect is a nonzero true coefficient, and the search is posterior sampling of sparse models.
"""

DENSE_EFFECTS = (
    "Many small effects explain y far better than a few large ones, so the search was made more "
    "cautious, and another random_state may move the regions a good deal."
)
F_TESTS_AVAILABLE = 'assume="nothing" gives exact F-tests, which do not assume sparsity.'
LIMITS_DISAGREE = (
    "The selection comes from the search, which assumes few effects. The limits come from "
    "another fit, so they can include zero for a selected variable, or exclude it for another."
)
UNIDENTIFIED_COLUMNS = (
    "{count} columns are linear combinations of others, so are not identifiable. regions() tests "
    "them as sets."
)
UNTESTED_GROUPS = "{count} groups add nothing to the other columns and were not tested."

# Reasons for an empty selection.
NO_VARYING_COLUMN = "No column varies, apart from any covariates. Add one that does."
NO_RESIDUAL_VARIANCE = (
    "y is constant, or the covariates explain all of it. There is nothing to select for."
)
TOO_FEW_DRAWS = "{count} draws are too few to resolve a level of {level:g}. Use a lower one."
NO_DEPENDENCE = (
    "The data do not show that y depends linearly on any column. More rows may help or, for a "
    "nonlinear relation, a kernel model."
)
NO_SIGNIFICANT_INPUT = (
    "No input has a significant effect given the others. If some are nearly collinear, drop "
    "those; if the function is nearly linear, the tests of PLS have more power."
)
ONLY_REGIONS_SELECTED = (
    "There are effects, but no single variable can be distinguished from those correlated with "
    "it. regions() gives the bands or sets that contain them."
)
WEAK_EFFECTS = (
    "y depends on X, but the effects are too weak or too widely spread to locate in this way. "
    "Try a lower level, or {alternative}."
)

# Values of `alternative` in WEAK_EFFECTS.
GROUPS_ALTERNATIVE = "sets that you choose, with select_variables(groups=...)"
REGIONS_ALTERNATIVE = "regions()"
