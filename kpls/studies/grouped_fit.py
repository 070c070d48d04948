"""Fitting any scikit-learn regressor so that its inner folds keep groups together."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import get_routing_for_object
lazy from sklearn.ensemble import StackingRegressor
lazy from sklearn.model_selection import GroupKFold
lazy from sklearn.pipeline import Pipeline

from ..estimators.estimator import Estimator
from ..utils.arrays import Array

# Statistical constants
_DEFAULT_FOLD_COUNT = 5  # scikit-learn's number of folds for cv=None

_PROBE_ALIAS = "probe"  # a metadata name that only the splitter under test requests


def fit_with_groups(model: BaseEstimator, X: Any, y: Array, groups: Array) -> None:
    """Fit `model` to X and y, after changing its `cv` parameters in place to respect `groups`.

    `groups` has the group code of each row. An estimator that is fitted to all the rows gets its
    folds as a list. One that is fitted to a subset gets `groups` by metadata routing, if the
    estimators that enclose it support that.
    """
    group_count = len(np.unique(groups))
    outer_estimators = list(_iter_outer_estimators(model))
    for estimator in _find_cross_validated_estimators(model):
        is_outer = any(estimator is outer for outer in outer_estimators)
        is_fold_count = estimator.cv is None or isinstance(estimator.cv, Integral)
        if is_fold_count and (is_outer or _can_route_groups_to_cv(model, estimator)):
            estimator.cv = GroupKFold(min(estimator.cv or _DEFAULT_FOLD_COUNT, group_count))
        is_splitter = hasattr(estimator.cv, "get_n_splits")
        if is_outer and is_splitter and _consumes_metadata(estimator.cv, "split", "groups"):
            estimator.cv = list(estimator.cv.split(X, y, groups))

    if _is_routed_by_fit(model, "groups"):
        with config_context(enable_metadata_routing=True):
            model.fit(X, y, groups=groups)
    else:
        model.fit(X, y)


def _iter_outer_estimators(model: BaseEstimator) -> Iterator[BaseEstimator]:
    """Yield the estimators that are fitted to all the rows: the model, or a pipeline's stages."""
    if not isinstance(model, Pipeline):
        yield model
        return
    for _, stage in model.steps:
        yield from _iter_outer_estimators(stage)


def _list_nested_objects(model: BaseEstimator) -> list[Any]:
    """Return `model` and the values of all its parameters, at any depth."""
    return [model, *model.get_params().values()]


def _find_cross_validated_estimators(model: BaseEstimator) -> list[BaseEstimator]:
    """Return the estimators in `model` that have a `cv` parameter, except those of kpls."""
    return [
        estimator
        for estimator in _list_nested_objects(model)
        if hasattr(estimator, "get_params")
        and hasattr(estimator, "cv")
        and not isinstance(estimator, Estimator)
    ]


def _can_route_groups_to_cv(model: BaseEstimator, estimator: BaseEstimator) -> bool:
    """Return whether ``model.fit`` can pass groups to the splitter of the nested `estimator`.

    The test temporarily replaces ``estimator.cv`` by a splitter that requests `_PROBE_ALIAS`.
    """
    original_cv = estimator.cv
    with config_context(enable_metadata_routing=True):
        estimator.cv = GroupKFold().set_split_request(groups=_PROBE_ALIAS)
    is_routed = _is_routed_by_fit(model, _PROBE_ALIAS)
    estimator.cv = original_cv
    return is_routed


def _is_routed_by_fit(model: BaseEstimator, parameter: str) -> bool:
    """Return whether ``model.fit`` can pass `parameter` to an object that requests it."""
    # Stacking passes all metadata to its final estimator, which rejects any it did not request.
    has_stacking = any(
        isinstance(nested, StackingRegressor) for nested in _list_nested_objects(model)
    )
    return not has_stacking and _consumes_metadata(model, "fit", parameter)


def _consumes_metadata(consumer: object, method: str, parameter: str) -> bool:
    """Return whether `method` of `consumer` requests `parameter`, or routes it to a requester."""
    with config_context(enable_metadata_routing=True):
        try:
            return bool(get_routing_for_object(consumer).consumes(method, [parameter]))
        except NotImplementedError:  # a meta-estimator without routing, such as AdaBoostRegressor
            return False
