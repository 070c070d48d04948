"""Information criteria, and the rules that select one step of a fit's path.

The steps of a path are models of increasing complexity, such as numbers of components. A step is
valid if it leaves residual degrees of freedom (DoF) from which to estimate the noise. Arrays of
scores, DoF and masks have one entry for each step. On a *guarded* path, such as that of PLS, the
criteria assign each step at least one DoF more than the previous step.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..core.capabilities import SupportsComponents, supports
from ..inference.fit import Fit
from ..utils.arrays import CANCELLATION_RTOL, TINY, Array, divide_or_zero
from ..utils.validation import validate_choice
from .cross_validation import CrossValidationResult

CRITERIA = ("aic", "bic", "gmdl", "gcv")
CROSS_VALIDATION_RULES = ("cv", "cv-1se", "loo")
RULES = (*CROSS_VALIDATION_RULES, *CRITERIA)  # those that every method supports
# Suffixes of a criterion, as in "bic-naive". Both select its first local minimum: "unguarded" with
# the DoF as computed, and "naive" with the number of components plus one.
_VARIANTS = ("unguarded", "naive")
_ALL_RULES = (*RULES, "reml", *(f"{name}-{variant}" for name in CRITERIA for variant in _VARIANTS))

# Statistical constants
# Criteria decrease again as a fit approaches interpolation. So, as a heuristic, if the DoF on a
# path exceed `_INTERPOLATION_DOF_FRACTION` of the row count, the DoF of the candidates are capped.
_INTERPOLATION_DOF_FRACTION = 0.9
_MAX_GCV_DOF_FRACTION = 0.9
_MAX_DOF_FRACTION = 0.5  # for AIC, BIC and gMDL
_GUARDED_LOOKAHEAD = 2  # later steps that must fail to improve on a local minimum


@dataclass(frozen=True)
class StepSelection:
    """A selected step, with the evidence for it.

    Attributes
    ----------
    step : int
        The index on the path.
    rule : str
        The name of the rule; "fixed" if the user set the step, or "custom" for a user's function.
    scores : ndarray of shape (step_count,) or None
        The criterion or held-out error that the rule minimized.
    held_out : CrossValidationResult or None
        This response's cross-validation, if the rule used one.
    is_capped : bool
        Whether the step is the last one below the rule's cap on the DoF.
    pooled : CrossValidationResult or None
        The pooled errors of all the responses, if they share the step.
    """

    step: int
    rule: str
    scores: Array | None = None
    held_out: CrossValidationResult | None = None
    is_capped: bool = False
    pooled: CrossValidationResult | None = None


def compute_criteria(fit: Fit, dof: Array, is_valid: Array) -> dict[str, Array]:
    """Return each of `CRITERIA` at every step of `fit`, given the `dof` of each step.

    A step gets NaN if `is_valid` is false or it has at least as many DoF as there are rows.
    """
    n = fit.data.n
    dof = np.where(is_valid & (dof < n), dof, np.nan)
    # Below the rounding error all fits are equally exact, so they tie and the simplest is selected.
    min_ss = n * fit.sigma_floor**2
    rss = np.maximum(fit.path.rss, min_ss)
    tss = max(fit.tss, min_ss)
    residual_variance = rss / (n - dof)
    noise_variance = fit.sigma**2 if fit.noise_spec.known_sigma else residual_variance
    f_ratio = (tss - rss) / (np.maximum(dof, TINY) * residual_variance)
    gmdl = n / 2 * np.log(residual_variance) + dof / 2 * np.log(np.maximum(f_ratio, 1)) + np.log(n)
    null_gmdl = n / 2 * np.log(tss / n) + np.log(n) / 2
    return {
        "aic": rss / n + 2 * noise_variance * dof / n,
        "bic": rss / n + np.log(n) * noise_variance * dof / n,
        "gmdl": np.where(f_ratio < 1, null_gmdl, gmdl),
        "gcv": rss / n / (1 - dof / n) ** 2,
    }


def validate_rule(rule: object, argument_name: str = "rule") -> None:
    """Raise `ValueError` unless `rule`, passed as `argument_name`, names a selection rule."""
    validate_choice(argument_name, rule, _ALL_RULES, ", or pass a function of the path")


def select_step(fit: Fit, rule: str) -> StepSelection:
    """Select a valid step of `fit` by a named `rule`.

    `rule` is "cv" or "loo" (the lowest cross-validated or leave-one-out error), "cv-1se" (the first
    step within one standard error of the lowest), "reml" (restricted likelihood), or one of
    `CRITERIA` with an optional suffix "-unguarded" or "-naive".
    """
    validate_rule(rule)
    name, _, variant = rule.partition("-")
    if name in CRITERIA:
        return _select_by_criterion(fit, name, variant)
    if name == "reml":
        return _select_by_reml(fit)
    held_out = fit.loo if name == "loo" else fit.cv
    step = select_step_by_error(held_out, rule, fit.is_valid, fit.sigma_floor**2)
    return StepSelection(step, rule, held_out.error, held_out)


def select_joint_step(
    fits: list[Fit], rule: object, is_classification: bool
) -> list[StepSelection]:
    """Select one step for jointly fitted responses, and return the selection for each of `fits`.

    `rule` must be "cv", "cv-1se" or "loo". It is applied to the mean, over the responses,
    of the held-out error divided by the variance.

    `is_classification` is true if y holds class indicators. The step then need not be valid,
    since a classifier does not estimate the noise, but it must include a component or a covariate.
    """
    validate_choice("rule", rule, CROSS_VALIDATION_RULES, ": one step serves all the responses")
    name = str(rule)
    held_outs = [fit.loo if name == "loo" else fit.cv for fit in fits]
    weights = divide_or_zero(fits[0].data.n / len(fits), np.array([fit.tss for fit in fits]))
    pooled = pool_errors(held_outs, weights)
    min_error = float(weights @ [fit.sigma_floor**2 for fit in fits])
    min_step = get_min_class_step(fits[0]) if is_classification else 0
    is_allowed = np.arange(len(fits[0].path)) >= min_step
    step = select_step_by_error(pooled, name, is_allowed, min_error)
    # The DoF of the whole path are far more expensive, and matter only if this step is not valid.
    if not (
        is_classification or all(fit.is_valid_dof(fit.path.compute_dof_at(step)) for fit in fits)
    ):
        is_valid = np.all([fit.is_valid for fit in fits], axis=0)
        step = select_step_by_error(pooled, name, is_valid, min_error)
    return [
        StepSelection(step, name, pooled.error, held_out, pooled=pooled) for held_out in held_outs
    ]


def get_min_class_step(fit: Fit) -> int:
    """Return a classifier's lowest step: 1, or 0 if it has covariates or only one step."""
    has_covariates = fit.data.unpenalized.size > 1  # the first term is the intercept
    return 0 if has_covariates else min(1, len(fit.path) - 1)


def pool_errors(held_outs: list[CrossValidationResult], weights: Array) -> CrossValidationResult:
    """Sum the errors of several responses on the same folds, with one of `weights` for each.

    Only the errors of the result are pooled. Its predictions are those of the first response.
    """
    fold_errors = np.tensordot(weights, [held_out.fold_errors for held_out in held_outs], axes=1)
    return replace(held_outs[0], fold_sse=fold_errors * held_outs[0].fold_sizes[:, None])


def select_step_by_error(
    held_out: CrossValidationResult, rule: str, is_allowed: Array, min_error: float
) -> int:
    """Return the step with the lowest held-out error among those with `is_allowed`.

    With rule="cv-1se", return the first such step within one standard error of that minimum.
    Errors below `min_error` are rounding error, and tie.
    """
    errors = np.maximum(held_out.error, min_error)
    best_step = find_lowest_score(errors, is_allowed)
    if rule != "cv-1se":
        return best_step
    standard_error = held_out.error_se[best_step]
    if np.isnan(standard_error):
        raise ValueError(
            'select="cv-1se" needs at least two folds with different test rows to estimate a '
            f'standard error, got {len(held_out.fold_sizes)} fold(s). Use select="cv".'
        )
    return int(np.argmax(is_allowed & (errors <= errors[best_step] + standard_error)))


def select_custom_step(fit: Fit, rule_output: Array) -> StepSelection:
    """Select a step from the output of a user's rule: a score for each step, or a step index."""
    step_count = len(fit.path)
    if rule_output.shape == (step_count,) and rule_output.dtype.kind != "b":
        scores = rule_output.astype(float)
        return StepSelection(find_lowest_score(scores, fit.is_valid), "custom", scores)
    valid_steps = np.flatnonzero(fit.is_valid)
    is_integer = rule_output.ndim == 0 and rule_output.dtype.kind in "iu"
    if not is_integer or rule_output not in valid_steps:
        raise ValueError(
            f"A selection rule must return a score for each of the {step_count} steps, or the "
            f"index of a valid step ({valid_steps.tolist()}), got {rule_output!r}."
        )
    return StepSelection(int(rule_output), "custom")


def find_lowest_score(scores: Array, is_valid: Array) -> int:
    """Return the first index with `is_valid` whose score is the minimum, up to rounding error."""
    _require_valid_score(scores, is_valid)
    scores = np.where(is_valid & ~np.isnan(scores), scores, np.inf)
    lowest = scores.min()
    return int(np.argmax(scores <= lowest + CANCELLATION_RTOL * abs(lowest)))


def _require_valid_score(scores: Array, is_valid: Array) -> None:
    """Raise `ValueError` unless a step with `is_valid` has a score that is not NaN or +inf."""
    if not np.any(is_valid & (scores < np.inf)):
        raise ValueError(
            f"No step of the path is valid: each of its {len(scores)} steps leaves fewer than one "
            "residual degree of freedom or has no score. Allow simpler fits, use more rows, or fix "
            "the complexity parameter and pass a known σ as noise=."
        )


def _select_by_reml(fit: Fit) -> StepSelection:
    """Select the valid step with the highest restricted likelihood."""
    deviances = fit.path.restricted_deviance(fit.noise_spec.known_sigma)
    # The likelihood of an exact fit increases as it fits rounding error, so take the simplest.
    is_exact = fit.is_valid & fit.is_exact
    step = int(is_exact.argmax()) if is_exact.any() else find_lowest_score(deviances, fit.is_valid)
    return StepSelection(step, "reml", deviances)


def _select_by_criterion(fit: Fit, name: str, variant: str) -> StepSelection:
    """Select by the criterion `name`, with a `variant` from `_VARIANTS` or "" for the default.

    The variants take the first local minimum. So do the criteria other than GCV on a guarded path.
    Otherwise the global minimum is taken, below a cap on the DoF.
    """
    dof = _compute_criterion_dof(fit, name, variant)
    scores = compute_criteria(fit, dof, fit.is_valid)[name]
    _require_valid_score(scores, fit.is_valid)
    scored_steps = np.flatnonzero(~np.isnan(scores))
    rule = f"{name}-{variant}" if variant else name
    if variant or (name != "gcv" and fit.path.guarded):
        lookahead = 1 if variant else _GUARDED_LOOKAHEAD
        step = scored_steps[_find_first_minimum(scores[scored_steps], lookahead)]
        return StepSelection(int(step), rule, scores)
    max_dof = max(_compute_dof_limit(fit, name, dof), dof[scored_steps[0]])
    allowed_steps = scored_steps[dof[scored_steps] <= max_dof]
    step = allowed_steps[find_lowest_score(scores[allowed_steps], fit.is_valid[allowed_steps])]
    is_capped = bool(step == allowed_steps[-1] < scored_steps[-1])
    return StepSelection(int(step), rule, scores, is_capped=is_capped)


def _compute_criterion_dof(fit: Fit, name: str, variant: str) -> Array:
    """Return the DoF that `variant` of the criterion `name` assigns to each step."""
    path = fit.path
    if variant == "naive":
        if not supports(path, SupportsComponents):
            raise ValueError(
                f'select="{name}-naive" takes the number of components plus one as the degrees of '
                f'freedom, but this method has no components. Use select="{name}".'
            )
        return path.values + 1.0
    if variant or not path.guarded:
        return path.dof
    # The smallest sequence that bounds the DoF of the valid steps and rises by at least 1 per step.
    steps = np.arange(len(path.dof))
    return np.maximum.accumulate(np.where(fit.is_valid, path.dof - steps, 0)) + steps


def _compute_dof_limit(fit: Fit, name: str, dof: Array) -> float:
    """Return the largest DoF that the criterion `name` may select on a path with these `dof`."""
    n = fit.data.n
    approaches_interpolation = dof.max() > _INTERPOLATION_DOF_FRACTION * n
    uses_known_sigma = fit.noise_spec.known_sigma and name in ("aic", "bic")
    if uses_known_sigma or not approaches_interpolation:
        return np.inf
    return (_MAX_GCV_DOF_FRACTION if name == "gcv" else _MAX_DOF_FRACTION) * n


def _find_first_minimum(scores: Array, lookahead: int) -> int:
    """Return the first index whose score is the minimum up to `lookahead` indices past it."""
    best_index = 0
    for index in range(1, len(scores)):
        if scores[index] < scores[best_index]:
            best_index = index
        elif index - best_index >= lookahead:
            break
    return best_index
