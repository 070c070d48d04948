"""Frozen configurations, which an estimator builds from its parameters once per fit.

The fitting code reads these and not the estimator, so a later ``set_params`` cannot change a
result or its refits.

A *model* is a set of responses that share one selected step: one column of y, or all the columns in
a joint method such as PLS2.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..core.design import Design
from ..inputs.object_kernel import ObjectKernel
from ..results.steps import SelectionRule
from ..utils.arrays import Array
from .problem import Problem


class Candidate(NamedTuple):
    """A design, and its value of the searched hyperparameter (None if there is no search)."""

    searched_value: float | None
    design: Design


class CandidateSet(NamedTuple):
    """The candidate designs that some of a problem's models share.

    Attributes
    ----------
    model_indices : sequence of int
        The indices of the models in the `model_responses` of `iter_candidate_sets`.
    candidates : iterator of Candidate
        The designs, built one at a time so that only the selected ones stay in memory.
    notes : tuple of str
        Notes for the user, which are added to the selected path of each model.
    """

    model_indices: Sequence[int]
    candidates: Iterator[Candidate]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class MethodConfig(ABC):
    """The parameters of a regression method, from which it builds its designs.

    Attributes
    ----------
    has_fixed_complexity : bool
        Whether the user set the complexity, so that the last step of the path is used.
    searched_parameter : str
        The name of a second hyperparameter that is selected together with the step, or "".
    limits_blas_threads : bool
        Whether BLAS is limited to one thread on tall data, whose row chunks the method then
        processes in parallel.
    """

    has_fixed_complexity: bool
    searched_parameter: str = ""
    limits_blas_threads: bool = False

    @abstractmethod
    def iter_candidate_sets(
        self, problem: Problem, model_responses: list[Array]
    ) -> Iterator[CandidateSet]:
        """Yield the designs to compare on ``problem.data``, so that each model is in one set.

        `model_responses` has an array of shape (n, problem.responses_per_model) for each model.
        """

    def build_object_kernel(self, X: Any) -> ObjectKernel | None:
        """Return the map from X to a kernel matrix, if X holds objects that the method accepts."""
        return None


@dataclass(frozen=True, eq=False, kw_only=True)
class EstimatorConfig:
    """Everything that a fit needs from an estimator.

    Attributes
    ----------
    name : str
        The name of the method, as summaries and error messages show it.
    method : MethodConfig
        The builder of the designs.
    select : str or callable
        The rule that selects the step, or "auto".
    default_rule : str
        The rule for "auto", unless `cv`, row groups or preprocessing require cross-validation.
    cv : int, splitter, list of splits or None
        The cross-validation folds, as the user passed them.
    noise : str or float
        The estimator of the noise variance ("auto", "dof", "residual" or "robust"), or a known σ.
    transformers : list
        The unfitted transformers of `preprocess`, in order.
    covariates : list of labels or None
        The columns of X that are fitted without shrinkage.
    is_univariate : bool
        Whether X must be a single column.
    is_precomputed : bool
        Whether X is a kernel matrix.
    is_joint : bool
        Whether all columns of y form one model, rather than one model each.
    is_classification : bool
        Whether the columns of y are class indicators.
    """

    name: str
    method: MethodConfig
    select: SelectionRule
    default_rule: str = "cv"
    cv: Any
    noise: str | float = "auto"
    transformers: list[Any]
    covariates: Any = None
    is_univariate: bool = False
    is_precomputed: bool = False
    is_joint: bool = False
    is_classification: bool = False

    def resolve_rule(self, problem: Problem) -> SelectionRule:
        """Return the selection rule for `problem`, with "auto" resolved.

        "auto" is "cv" if there are `cv`, row groups, or raw rows that were kept to refit or impute
        in preprocessing. Otherwise it is `default_rule`.
        """
        if self.select != "auto":
            return self.select
        has_refitted_preprocessing = problem.data.raw is not None
        if self.cv is not None or problem.groups is not None or has_refitted_preprocessing:
            return "cv"
        return self.default_rule
