"""`select_variables` for nonlinear models, which tests for any dependence on each input."""

import numpy as np
import pandas as pd

import kpls


def test_nonlinear_effects_interactions_and_dummies_are_selected(rng):
    X = pd.DataFrame(rng.normal(size=(120, 6)), columns=list("abcdef"))
    y = np.sin(2 * X.a) + X.b * X.c + 0.1 * rng.normal(size=120)
    X = X.assign(d=X.d > 0, e=X.a + 0.5 * X.e, constant=1.0)
    result = kpls.KernelPLS(covariates=["f"]).fit(X, y + X.d + X.f).result_
    table = result.select_variables()
    assert table.feature[table.selected].values.tolist() == list("abcd")
    assert table.p_value[-2:].isnull().all()  # the covariate and the constant
    groups = {"interaction": ["b", "c"], "inactive": ["e", "constant"]}
    assert result.select_variables(groups=groups).selected.values.tolist() == [True, False]


def test_duplicate_inputs_are_selected_only_as_group(rng):
    x = rng.normal(size=80)
    X = np.c_[x, x, rng.normal(size=80)]
    y = np.sin(2 * x) + 0.2 * rng.normal(size=80)
    result = kpls.KernelRidge().fit(X, y).result_
    assert not result.select_variables().selected.any()
    assert result.select_variables(groups={"both": [0, 1]}).p_value < 1e-6
    assert kpls.SmoothingSpline().fit(x, y).result_.select_variables().selected.all()


def test_nonlinear_effect_is_not_attributed_to_proxy_input(rng):
    X = rng.normal(size=(100, 4))
    X[:, 1] = X[:, 0] ** 2 + 0.7 * X[:, 1]
    Y = X[:, :1] ** 2 + 0.3 * rng.normal(size=(100, 20))
    nonlinear = kpls.KNN(5).fit(X, Y).result_.select_variables()
    linear = kpls.OLS().fit(X, Y).result_.select_variables()
    assert linear.selected[:, 1].all()
    assert nonlinear.selected[:, 0].all()
    assert nonlinear.selected[:, 1:].any("feature").mean() <= 0.1
