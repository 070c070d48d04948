"""Tests of columns, or groups of columns, for a true effect, adjusted for multiplicity."""

from dataclasses import dataclass

import numpy as np

from ..inference.bias_correction import BiasCorrectedInference
from ..inference.intervals import adjust_p_values, compute_intervals
from ..model_selection.kernel_scales import MAX_SCALED_INPUTS
from ..utils.arrays import Array
from ..utils.validation import validate_choice, validate_level
from .annealing import PosteriorDraws
from .dispatch import VariableSelector
from .input_tests import compute_input_p_values

# The multiplicity adjustment for each kind of error rate: of estimates with a joint covariance,
# and of p-values alone.
_INTERVAL_ADJUSTMENTS = {"fwer": "max-t", "fdr": "bh"}
_P_VALUE_ADJUSTMENTS = {"fwer": "holm", "fdr": "bh"}


@dataclass(frozen=True)
class VariableTestResult:
    """The outcome of testing each column or group of columns.

    Attributes
    ----------
    table : dict of ndarray
        The variables by name, with one entry for each test. It has "p_value" and "selected"
        and, for a linear model, the estimates and their limits.
    assume : {"nothing", "sparse", "dense", "smooth"}
        The assumption under which the p-values hold: none (least squares), few nonzero
        coefficients, a normal prior on the coefficients, or a smooth nonlinear function.
    noise_name : str
        The name of the noise model.
    draws : PosteriorDraws or None
        The posterior draws, if the p-values were estimated from them.
    """

    table: dict[str, Array]
    assume: str
    noise_name: str
    draws: PosteriorDraws | None


def select_variables(
    selector: VariableSelector, level: float, groups: list[Array] | None, assume: str, error: str
) -> VariableTestResult:
    """Test each column, or each group of columns, for a true linear effect.

    Parameters
    ----------
    selector : VariableSelector
        Supplies the inference for the true coefficients, and the sparse posterior.
    level : float
        One minus the error rate.
    groups : list of ndarray or None
        Disjoint sets of column indices, or None to test each column. A group's interval is for the
        sum of its coefficients, without any covariates.
    assume : {"auto", "nothing", "sparse", "dense"}
        The assumption about the true coefficients: "nothing" uses least squares, "sparse" assumes
        that few are nonzero, and "dense" gives them a normal prior. "auto" is "nothing" if least
        squares can separate the columns, and otherwise "sparse".
    error : {"fwer", "fdr"}
        Control the familywise error rate, or the false discovery rate.
    """
    validate_level(level)
    validate_choice("error", error, _INTERVAL_ADJUSTMENTS)
    inference = selector.inference
    data = inference.fit.data
    interval_assumption = inference.resolve_assumption(assume, groups is None)
    if groups is None:
        coefficients = inference.estimate_coefficients(assume)
        estimates = coefficients.estimates.take(slice(1, None))  # without the intercept
    else:
        groups = [np.setdiff1d(members, data.covariates) for members in groups]
        contrasts = np.zeros((len(groups), data.p + 1))
        for contrast, members in zip(contrasts, groups, strict=True):
            contrast[members + 1] = 1
        sum_assumption = "nothing" if interval_assumption == "nothing" else "dense"
        coefficients = inference.estimate_coefficients(sum_assumption, contrasts)
        is_empty = contrasts.sum(axis=1) == 0
        estimates = coefficients.estimates.mask_unidentified(is_empty)
    table, _ = compute_intervals(estimates, level, _INTERVAL_ADJUSTMENTS[error])

    if assume == "auto":
        assume = "nothing" if selector.is_exact else "sparse"
    draws = None
    noise_name = coefficients.noise_name
    if assume == "sparse":
        table["p_value"], draws = selector.estimate_error_rates(level, groups, error)
        noise_name = selector.get_noise_name(draws)
    elif assume == "nothing" and groups is not None:
        # Test that all of a group's coefficients are zero, not only their sum.
        p_values = inference.least_squares.compute_f_tests(groups)
        table["p_value"] = adjust_p_values(p_values, _P_VALUE_ADJUSTMENTS[error])
    table["selected"] = table["p_value"] < 1 - level
    return VariableTestResult(table, assume, noise_name, draws)


def select_inputs(
    inference: BiasCorrectedInference, level: float, groups: list[Array] | None, error: str
) -> VariableTestResult:
    """Test whether a possibly nonlinear function depends on each column or group in any way.

    Parameters
    ----------
    inference : BiasCorrectedInference
        Supplies the Matérn Gaussian process that the tests use.
    level : float
        One minus the error rate.
    groups : list of ndarray or None
        Disjoint sets of column indices, or None to test each column.
    error : {"fwer", "fdr"}
        Control the familywise error rate, or the false discovery rate.
    """
    validate_level(level)
    validate_choice("error", error, _P_VALUE_ADJUSTMENTS)
    data = inference.fit.data
    input_count = data.p - len(data.covariates)
    if input_count > MAX_SCALED_INPUTS:
        raise ValueError(
            f"select_variables() can test up to {MAX_SCALED_INPUTS} inputs of a nonlinear model, "
            f"but X has {input_count}. For a spectrum, fit PLS and call regions()."
        )
    groups = groups or list(np.arange(data.p)[:, None])
    is_constant = not inference.fit.tss
    if is_constant or (input_count and inference.is_explained_by_covariates):
        p_values = np.ones(len(groups))
    else:
        p_values = compute_input_p_values(inference.matern_reference, groups)
    p_values = adjust_p_values(p_values, _P_VALUE_ADJUSTMENTS[error])
    table = {"p_value": p_values, "selected": p_values < 1 - level}
    return VariableTestResult(table, "smooth", inference.matern_reference.noise_name, draws=None)
