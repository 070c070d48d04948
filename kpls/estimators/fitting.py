"""The fit that all estimators share: from a configuration and the user's data to results."""

from dataclasses import replace
from itertools import batched
from typing import Any

import numpy as np

from ..covariance.dependence import build_dependence
from ..covariance.structures import NoiseSpec
from ..inference.fit import FitConfig
from ..inputs.fit_labels import Labels
from ..results.joint_result import JointResult
from ..results.multi import MultiResult
from ..results.permutation import RefitSpec
from ..results.result import Result
from .config import EstimatorConfig
from .problem import Problem
from .refit import Refitter
from .search import SearchConfig, run_searches
from .splitters import build_splitter


def read_problem(
    config: EstimatorConfig, X: Any, y: Any, sample_weight: Any, groups: Any
) -> Problem:
    """Validate the user's arguments of `fit` for `config`, and align their rows.

    `sample_weight` holds the rows' precision weights and `groups` their group labels, or None.
    """
    object_kernel = config.method.build_object_kernel(X)
    if config.transformers and (config.is_precomputed or object_kernel):
        raise ValueError(
            "A precomputed kernel matrix, or an X of non-numeric objects, cannot be preprocessed, "
            f"got preprocess={config.transformers!r}. Set preprocess=None."
        )
    problem = Problem.from_arguments(
        X,
        y,
        sample_weight,
        groups,
        is_univariate=config.is_univariate,
        has_preprocessing=bool(config.transformers),
        is_joint=config.is_joint,
        is_classification=config.is_classification,
        object_kernel=object_kernel,
    )
    if config.is_precomputed and problem.table.rows.size != problem.data.p:
        raise ValueError(
            f'X must be square for kernel="precomputed", got shape {problem.table.values.shape}.'
        )
    return problem


def fit_problem(config: EstimatorConfig, problem: Problem) -> Result | JointResult | MultiResult:
    """Fit all responses of `problem`, and return what the estimator stores as ``result_``."""
    covariate_indices = _find_covariate_indices(config, problem)
    response_names = problem.response_names
    results_by_index: dict[int, Result] = {}
    for indices, subproblem in problem.iter_subproblems(config.transformers, covariate_indices):
        shared_labels = _build_labels(config, subproblem)
        labels = [replace(shared_labels, response=response_names[index]) for index in indices]
        results_by_index |= zip(indices, _fit_subproblem(config, subproblem, labels), strict=True)

    results = tuple(results_by_index[index] for index in range(len(response_names)))
    if problem.responses.is_flat:
        return results[0]
    result_type = JointResult if problem.responses_per_model > 1 else MultiResult
    return result_type(results, problem.responses.columns.labels, problem.table.rows)


def _has_kernel_matrix(config: EstimatorConfig, problem: Problem) -> bool:
    """Return whether the columns of ``problem.table`` are training rows rather than variables."""
    return config.is_precomputed or problem.object_kernel is not None


def _find_covariate_indices(config: EstimatorConfig, problem: Problem) -> list[int]:
    """Return the sorted indices in X of the columns that ``config.covariates`` names."""
    if config.covariates is None:
        return []
    if np.size(config.covariates) and _has_kernel_matrix(config, problem):
        raise ValueError(
            "A precomputed kernel matrix, or an X of non-numeric objects, has no columns for "
            f"covariates, got covariates={config.covariates!r}. Set covariates=None."
        )
    labels = Labels("", problem.table.rows, problem.table.columns)
    indices = np.unique(labels.find_columns(config.covariates, "covariates")).tolist()
    if len(indices) == problem.data.p:
        raise ValueError(
            f"Every column of X is in covariates={config.covariates!r}, so none remains for "
            f"{config.name}. Use OLS()."
        )
    return indices


def _build_labels(config: EstimatorConfig, problem: Problem) -> Labels:
    """Build the row and column labels that `problem`'s responses share, with no response name."""
    response_name = None
    return Labels(
        config.name,
        problem.samples,
        problem.features,
        response_name,
        config.is_univariate,
        _has_kernel_matrix(config, problem),
        problem.table.time_encoder,
        problem.object_kernel,
        problem.chain,
    )


def _fit_subproblem(
    config: EstimatorConfig, problem: Problem, labels: list[Labels]
) -> list[Result]:
    """Fit the responses of `problem`, which share their rows and preprocessing.

    `labels` and the returned list have one entry for each response. Later reads of X raise an error
    if it is the user's own memory and has been modified.
    """
    if config.is_univariate and problem.data.p != 1:
        raise ValueError(
            f"{config.name} takes one input, but X has {problem.data.p} columns. "
            "Select one column, or use KernelRidge or KNN."
        )
    dependence = build_dependence(problem.training_groups, problem.data.n)
    fit_config = FitConfig(NoiseSpec(config.noise), build_splitter(config.cv, problem), dependence)
    search_config = SearchConfig(config.method, config.resolve_rule(problem), fit_config)
    searches = run_searches(search_config, problem, problem.Y)
    problem.enable_change_detection()

    refitter = Refitter(search_config, problem.drop_user_tables())
    refit_spec = RefitSpec(refitter, problem.is_classification)
    labels_by_model = batched(labels, problem.responses_per_model, strict=True)
    results = []
    for search, model_labels in zip(searches, labels_by_model, strict=True):
        results += search.build_results(model_labels, refit_spec)
    return results
