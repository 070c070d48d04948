"""Model selection: the step of each candidate design's path, and then the best candidate.

A *candidate* is the design at one *searched value*: a value of a second hyperparameter, such as
gamma or sparsity. A *model* is one response, or several that are fitted jointly.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import batched

import numpy as np
import xarray as xr

from ..core.design import Design
from ..core.path import Path
from ..inference.bias_correction import BiasCorrectedInference
from ..inference.fit import Fit, FitConfig
from ..inputs.fit_labels import Labels
from ..model_selection.criteria import StepSelection, select_joint_step
from ..preprocessing.preprocessed_design import PreprocessedDesign
from ..results.permutation import RefitSpec
from ..results.result import Result
from ..results.steps import SelectionRule, apply_rule
from ..solvers.dispatch import limit_threads_for
from ..solvers.pls2_path import SingleResponseDesign
from ..utils.arrays import Array
from .config import CandidateSet, MethodConfig
from .problem import Problem


@dataclass(frozen=True, eq=False)
class SearchConfig:
    """Everything but the data that model selection needs. A result keeps it for refits.

    Attributes
    ----------
    method : MethodConfig
        The builder of the candidate designs.
    rule : str or callable
        The rule that scores the steps of a path. It is never "auto".
    fit_config : FitConfig
        The noise model, the cross-validation splits and the groups.
    """

    method: MethodConfig
    rule: SelectionRule
    fit_config: FitConfig


@dataclass
class ModelSearch:
    """The best candidate so far for one model.

    Attributes
    ----------
    config : SearchConfig
        The method, the selection rule and the folds.
    Y : ndarray of shape (n, responses_per_model)
        The responses of the model. They share one step.
    is_classification : bool
        Whether they are class indicators.
    best_score : float
        The rule's score for the best candidate, at its selected step. Lower is better.
    fits, selections : list of Fit, list of StepSelection
        The best candidate's fit and selected step, for each response.
    score_tables : list of Dataset
        The score, DoF and complexity parameter over `step`, for each searched value so far.
    """

    config: SearchConfig
    Y: Array
    is_classification: bool
    best_score: float = np.inf
    fits: list[Fit] = field(default_factory=list)
    selections: list[StepSelection] = field(default_factory=list)
    score_tables: list[xr.Dataset] = field(default_factory=list)

    def add_candidate(self, searched_value: float | None, fits: list[Fit]) -> None:
        """Select the step of a candidate, and keep the candidate if it scores best so far.

        `searched_value` is its value of the searched hyperparameter, or None if it is the only
        candidate. `fits` has its fit to each column of `Y`.
        """
        fits, selections = self._select_and_refine(fits)
        score = 0.0
        if searched_value is not None:
            step = selections[0].step
            scores = self._compute_step_scores(fits, selections)
            score = scores[step] if fits[0].is_valid[step] else np.inf
            self.score_tables.append(self._build_score_table(fits[0].path, scores, searched_value))
        if not self.fits or score < self.best_score:
            self.best_score = np.fmin(score, np.inf)  # NaN would block all later candidates
            self.fits = fits
            self.selections = selections

    def build_results(self, labels: Sequence[Labels], refit_spec: RefitSpec) -> list[Result]:
        """Return the best candidate's result for each response.

        `labels` has each response's row and column labels. `refit_spec` lets a result repeat this
        search on permuted responses.
        """
        fits = self.fits
        if len(fits) > 1:
            self._validate_unique_components()
            fits = [
                replace(fit, design=_build_single_response_design(fit.design, self.Y, column))
                for column, fit in enumerate(fits)
            ]
        surface = None
        if self.score_tables:
            dimension = self.config.method.searched_parameter
            surface = xr.concat(self.score_tables, dimension, join="outer")
        results = []
        for fit, response_labels, selection in zip(fits, labels, self.selections, strict=True):
            inference = BiasCorrectedInference.from_fit(fit)
            results.append(Result(fit, response_labels, selection, inference, refit_spec, surface))
        return results

    def _select_and_refine(self, fits: list[Fit]) -> tuple[list[Fit], list[StepSelection]]:
        """Select a step, and refit until the design needs no longer or finer path at that step."""
        while True:
            path = fits[0].path
            if self._is_step_fixed(path):
                selections = [StepSelection(len(path) - 1, "fixed")] * len(fits)
            else:
                selections = self._apply_rule(fits)
            refined_design = fits[0].design.refine(path, selections[0].step)
            if refined_design is None:
                return fits, selections
            fits = self.config.fit_config.fit_responses(refined_design, self.Y)

    def _is_step_fixed(self, path: Path) -> bool:
        """Return whether the last step of `path` is used without applying the rule."""
        return self.config.method.has_fixed_complexity or len(path) == 1

    def _apply_rule(self, fits: list[Fit]) -> list[StepSelection]:
        """Select one step for all of `fits`, and return the selection for each."""
        if len(fits) > 1 or self.is_classification:
            return select_joint_step(fits, self.config.rule, self.is_classification)
        return [apply_rule(fits[0], self.config.rule)]

    def _compute_step_scores(self, fits: list[Fit], selections: list[StepSelection]) -> Array:
        """Return the rule's score at each step: from `selections`, or anew for a fixed step."""
        if self._is_step_fixed(fits[0].path):
            selections = self._apply_rule(fits)
        scores = selections[0].scores
        if scores is None:
            raise ValueError(
                f"To choose among values of {self.config.method.searched_parameter}, select must "
                f"return scores, one per step, but select={self.config.rule!r} returned a step."
            )
        return scores

    def _build_score_table(self, path: Path, scores: Array, searched_value: float) -> xr.Dataset:
        """Tabulate one candidate's score, DoF and parameter by step, for ``result_.surface``."""
        columns = {"score": scores, "dof": path.dof, path.parameter: path.values}
        variables = {name: ("step", column) for name, column in columns.items()}
        searched_parameter = self.config.method.searched_parameter
        coordinates = {"step": np.arange(len(path)), searched_parameter: searched_value}
        return xr.Dataset(variables, coordinates)

    def _validate_unique_components(self) -> None:
        """Raise if a selected PLS2 component has a tied leading singular value."""
        first_tied_component = self.fits[0].path.joint_fit.components.first_tied_component
        if first_tied_component <= self.selections[0].step:
            raise ValueError(
                f"Component {first_tied_component} is not unique: the two largest singular values "
                "of the cross-covariance of X and y are tied, as in a perfectly balanced design. "
                "Use fewer components, or fit each response separately with PLS."
            )


def run_searches(config: SearchConfig, problem: Problem, Y: Array) -> list[ModelSearch]:
    """Fit every model to its candidate designs, and return the completed search of each.

    `Y` has shape (n, n_models * problem.responses_per_model), with the responses of each model
    in adjacent columns. ``problem.responses`` is not read, so `Y` may hold permuted responses.
    """
    model_responses = np.hsplit(Y, Y.shape[1] // problem.responses_per_model)
    searches = [
        ModelSearch(config, responses, problem.is_classification) for responses in model_responses
    ]
    method = config.method
    with limit_threads_for(problem.data) if method.limits_blas_threads else nullcontext():
        for candidate_set in method.iter_candidate_sets(problem, model_responses):
            members = [searches[index] for index in candidate_set.model_indices]
            has_all_models = len(members) == len(searches)
            member_Y = Y if has_all_models else np.hstack([search.Y for search in members])
            _compare_candidates(candidate_set, members, member_Y, problem, config.fit_config)
    return searches


def _compare_candidates(
    candidate_set: CandidateSet,
    searches: list[ModelSearch],
    Y: Array,
    problem: Problem,
    fit_config: FitConfig,
) -> None:
    """Fit each candidate once to `Y`, the stacked responses of `searches`.

    `problem` supplies the preprocessing and the number of responses in each model. Each search is
    updated in place, and ``candidate_set.notes``, messages for the user, go to its best path.
    """
    for searched_value, design in candidate_set.candidates:
        fits = fit_config.fit_responses(problem.attach_preprocessing(design), Y)
        fits_by_model = batched(fits, problem.responses_per_model, strict=True)
        for search, model_fits in zip(searches, fits_by_model, strict=True):
            search.add_candidate(searched_value, list(model_fits))
    if candidate_set.notes:
        for search in searches:
            search.fits[0].path.notes += candidate_set.notes


def _build_single_response_design(design: Design, Y: Array, column: int) -> Design:
    """Adapt a joint design to refit ``Y[:, column]`` with the other columns held fixed."""
    if isinstance(design, PreprocessedDesign):
        inner = _build_single_response_design(design.inner, Y, column)
        return replace(design, inner=inner, targets=Y)
    return SingleResponseDesign(design.data, design, Y, column)
