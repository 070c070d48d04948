"""`compare` keeps groups together in the inner folds of any regressor."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.ensemble import AdaBoostRegressor, StackingRegressor, VotingRegressor
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LassoCV, LinearRegression, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import make_regression_data

import kpls
from kpls.studies.grouped_fit import fit_with_groups


@pytest.mark.parametrize("has_routing", [False, True])
def test_compare_passes_groups_to_nested_models(has_routing, rng):
    """On replicated noise, folds that split the replicates select too many components."""
    groups = np.arange(90) // 3
    X = rng.normal(size=(30, 40))[groups]
    y = rng.normal(size=30)[groups]
    models = {
        "plain": kpls.PLS(),
        "nested": make_pipeline(StandardScaler(), make_pipeline(kpls.PLS())),
        "searched": GridSearchCV(make_pipeline(kpls.PLS()), {"pls__scale": [True]}),
        "tuned": GridSearchCV(kpls.PLS(), {"n_components": [0, 20]}),
        "other": LinearRegression(),
    }
    self_tuning = ["plain", "nested", "searched"]
    with config_context(enable_metadata_routing=has_routing):
        grouped_steps = kpls.compare(models, X, y, groups=groups, n_repeats=3).parameter
    plain_steps = grouped_steps.sel(model="plain")
    assert (grouped_steps.sel(model=self_tuning) == plain_steps).all()
    assert plain_steps.median() < 3
    assert grouped_steps.sel(model="tuned").median() == 0
    ungrouped_steps = kpls.compare(models, X, y, n_repeats=3).parameter
    assert ungrouped_steps.sel(model=self_tuning).min() >= 3


@pytest.mark.parametrize(
    "model",
    [
        AdaBoostRegressor(RidgeCV(), n_estimators=2),
        StackingRegressor([("a", LassoCV(alphas=3)), ("b", kpls.PLS(1))], RidgeCV()),
        VotingRegressor([("a", LassoCV(alphas=3)), ("b", Ridge())]),
        make_pipeline(SelectFromModel(LassoCV(alphas=3)), AdaBoostRegressor(n_estimators=2)),
        GridSearchCV(LassoCV(alphas=3), {"eps": [0.1, 0.01]}, cv=2),
        kpls.PLS(1, preprocess=SelectFromModel(LassoCV(alphas=3))),
        kpls.NumericalJacobian(RidgeCV()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_compare_with_groups_accepts_any_regressor(model):
    X, y = make_regression_data(40)
    table = kpls.compare([model], X, y, groups=np.arange(40) // 2, n_repeats=1)
    assert np.isfinite(table.test_error).all()


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_inner_folds_keep_replicates_together(cv, rng):
    """One neighbour is exact if a replicate is in the training fold, and poor otherwise."""
    groups = np.tile(np.arange(30), 3)
    X = rng.normal(size=(30, 3))[groups]
    y = rng.normal(size=30)[groups]
    search = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1, 30]}, cv=cv)
    fit_with_groups(make_pipeline(StandardScaler(), search), X, y, groups)
    assert search.best_params_ == {"n_neighbors": 30}
