"""Comparison of regressors on repeated random training and test splits."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags
lazy from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit
lazy from sklearn.pipeline import Pipeline

from ..core.data import is_dask_array
from ..estimators.estimator import Estimator
from ..inputs.alignment import read_aligned, read_groups
from ..inputs.reading import Table, read_table
from ..utils import parallel
from ..utils.arrays import Array
from ..utils.validation import make_generator, validate_integer
from .grouped_fit import fit_with_groups

_BASELINE_NAME = "mean"  # the label of the model that predicts the training mean of y
_SEED_LIMIT = 2**32  # scikit-learn accepts integer seeds below this


def compare(
    models: Mapping[str, BaseEstimator] | Sequence[BaseEstimator],
    X: Any,
    y: Any,
    *,
    n_repeats: int = 20,
    train_size: float | int = 0.75,
    groups: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> xr.Dataset:
    """Fit each model on the same random training sets, and test it on the remaining rows.

    Parameters
    ----------
    models : dict or list of estimators
        Any regressors, by name if in a dict. They are cloned.
    X : array-like of shape (n_samples, n_features)
        The inputs.
    y : array-like of shape (n_samples,)
        The response.
    n_repeats : int, default=20
        The number of splits.
    train_size : float or int, default=0.75
        The fraction or number of rows (of groups, if there are `groups`) to train on.
    groups : array-like of shape (n_samples,), optional
        Group labels. Rows of one group stay together, in the splits and in the folds of models,
        pipelines and searches. An integer `cv` of a model gives that many folds of groups.
    random_state : int, Generator or None, default=0
        The seed of the splits.
    n_jobs : int, optional
        The number of parallel workers, as in joblib. It changes only the times.

    Returns
    -------
    Dataset
        test_error and train_error (mean squared), parameter (the selected complexity), dof and
        time (seconds to fit) over `model` and `repeat`. The model "mean" predicts the training
        mean of y. For regressors that are not from kpls, parameter and dof are NaN.

    Examples
    --------
    >>> import kpls
    >>> table = compare([kpls.PLS(), kpls.Ridge()], *kpls.datasets.load("ozone"), n_repeats=3)
    >>> table.model.values.tolist()
    ['PLS', 'Ridge', 'mean']
    """
    models_by_name = models if isinstance(models, Mapping) else _name_models(models)
    validate_integer("n_repeats", n_repeats, 1)
    if _BASELINE_NAME in models_by_name:
        raise ValueError(
            f'models has the key "{_BASELINE_NAME}", which is reserved for the baseline. '
            "Rename that model."
        )
    row_dim = y.dims[0] if isinstance(y, xr.DataArray) else None
    table = read_table(X, "X", row_dim, time_encoding=True)
    Y = read_aligned(y, table.rows, "y").values
    group_codes = read_groups(groups, table.rows)
    if Y.shape[1] != 1:
        raise ValueError(f"compare takes one response at a time, but y has {Y.shape[1]} columns.")

    if not (isinstance(random_state, Integral) and 0 <= int(random_state) < _SEED_LIMIT):
        random_state = int(make_generator(random_state).integers(_SEED_LIMIT))
    splitter_type = ShuffleSplit if groups is None else GroupShuffleSplit
    splitter = splitter_type(n_repeats, train_size=train_size, random_state=random_state)
    splits = list(splitter.split(Y, groups=group_codes))

    inputs = _build_model_inputs(X, table)
    job = partial(_evaluate_split, list(models_by_name.values()), inputs, Y[:, 0], group_codes)
    measurements = np.array(parallel.run_jobs(job, splits, n_jobs, "Comparing"))
    # The dimension is not called "method", which is a keyword of xarray's `sel`.
    variables = {
        name: (("model", "repeat"), values)
        for name, values in zip(_Measurements._fields, measurements.T, strict=True)
    }
    coordinates = {"model": [*models_by_name, _BASELINE_NAME], "repeat": np.arange(n_repeats)}
    return xr.Dataset(variables, coordinates)


class _Measurements(NamedTuple):
    """The performance of one model on one split.

    Attributes
    ----------
    test_error, train_error : float
        The mean squared errors.
    parameter, dof : float
        The selected complexity parameter and its degrees of freedom; NaN if unknown.
    time : float
        The duration of the fit, in seconds.
    """

    test_error: float
    train_error: float
    parameter: float
    dof: float
    time: float


def _name_models(models: Sequence[BaseEstimator]) -> dict[str, BaseEstimator]:
    """Key the models by class name or, if those are not unique, by `repr`."""
    names = [type(model).__name__ for model in models]
    if len(set(names)) < len(names):
        names = [repr(model) for model in models]
    if len(set(names)) < len(names):
        raise ValueError(f"models has entries with the same repr: {names}. Name them in a dict.")
    return dict(zip(names, models, strict=True))


def _build_model_inputs(X: Any, table: Table) -> Any:
    """Return X, which was read as `table`, in a form whose rows can be indexed by position.

    Labelled columns give a pandas data frame, for pipelines that select columns by name.
    """
    if isinstance(X, pd.DataFrame):
        return X
    if table.columns.index is None or table.is_flat or is_dask_array(table.values):
        return table.values
    return pd.DataFrame(table.values, columns=table.columns.index)


def _evaluate_split(
    models: list[BaseEstimator],
    X: Any,
    y: Array,
    group_codes: Array | None,
    train_indices: Array,
    test_indices: Array,
) -> list[_Measurements]:
    """Measure a clone of each model on one split, and last the baseline that predicts the mean."""
    measurements = [
        _evaluate_model(clone(model), X, y, group_codes, train_indices, test_indices)
        for model in models
    ]
    baseline = _Measurements(
        test_error=np.mean((y[test_indices] - y[train_indices].mean()) ** 2),
        train_error=y[train_indices].var(),
        parameter=np.nan,
        dof=1.0,
        time=0.0,
    )
    return [*measurements, baseline]


def _evaluate_model(
    model: BaseEstimator,
    X: Any,
    y: Array,
    group_codes: Array | None,
    train_indices: Array,
    test_indices: Array,
) -> _Measurements:
    """Fit `model` in place to the rows `train_indices`, and measure its training and test errors.

    `group_codes` has the group of every row of X, or is None.
    """
    X_train = _take_rows(X, train_indices)
    X_test = _take_rows(X, test_indices)
    if get_tags(model).input_tags.pairwise:  # the columns of a kernel matrix are training rows
        X_train = np.asarray(X_train)[:, train_indices]
        X_test = np.asarray(X_test)[:, train_indices]

    start_time = time.perf_counter()
    if group_codes is None:
        model.fit(X_train, y[train_indices])
    else:
        fit_with_groups(model, X_train, y[train_indices], group_codes[train_indices])
    fit_time = time.perf_counter() - start_time

    test_error = _compute_mean_squared_error(model, X_test, y[test_indices])
    train_error = _compute_mean_squared_error(model, X_train, y[train_indices])
    final_estimator = _find_final_estimator(model)
    parameter = dof = np.nan
    if isinstance(final_estimator, Estimator):
        parameter = final_estimator.result_.parameter
        dof = final_estimator.result_.dof
    return _Measurements(test_error, train_error, parameter, dof, fit_time)


def _take_rows(X: Any, row_indices: Array) -> Any:
    return X.iloc[row_indices] if isinstance(X, pd.DataFrame) else X[row_indices]


def _compute_mean_squared_error(model: BaseEstimator, X: Any, y: Array) -> float:
    return np.mean((y - np.ravel(model.predict(X))) ** 2)


def _find_final_estimator(model: BaseEstimator) -> BaseEstimator:
    """Return the fitted regressor inside any pipelines and hyperparameter searches."""
    inner = model[-1] if isinstance(model, Pipeline) else getattr(model, "best_estimator_", None)
    return model if inner is None else _find_final_estimator(inner)
