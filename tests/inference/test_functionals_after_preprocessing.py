"""Coefficients, derivatives and effects are in the units of X before `preprocess`."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from support import assert_close

import kpls

AFFINE_STEPS = {
    "scaler": StandardScaler(),
    "selector": [StandardScaler(), SelectKBest(f_regression, k=3)],
    "savitzky_golay": kpls.SavitzkyGolay(3, 1),
    "imputer": [SimpleImputer(add_indicator=True), MinMaxScaler()],
    "reordering": make_column_transformer((StandardScaler(), ["c", "a"]), remainder="passthrough"),
    "negation": FunctionTransformer(lambda X: 1 - 2 * X),
}
NONLINEAR_STEPS = {
    "snv": kpls.SNV(),
    "msc": kpls.MSC(),
    "log": FunctionTransformer(np.log),
    "clipping": MinMaxScaler(clip=True),
    "polynomial": PolynomialFeatures(include_bias=False),
}


def make_unscaled_data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal([50, 9, 20, 7, 30], [8, 1, 3, 1, 2], (70, 5)), columns=[*"abcde"])
    return X, 2 * X.a + 5 * X.b + rng.normal(size=70)


@pytest.mark.parametrize("steps", AFFINE_STEPS.values(), ids=AFFINE_STEPS)
def test_coef_and_derivative_refer_to_raw_columns(steps):
    X, y = make_unscaled_data()
    model = kpls.PLS(2, preprocess=steps).fit(X, y)
    assert_close(X.to_numpy() @ model.coef_ + model.intercept_, model.predict(X))
    for name, expected in zip(X, model.coef_, strict=True):
        table = model.result_.predict(X[:2], derivative=1, feature=name, target="estimate")
        np.testing.assert_allclose(table.estimate, expected, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize(
    ("method", "second_step"),
    [(kpls.PLS, SelectKBest(f_regression, k=2)), (kpls.PLS2, MinMaxScaler())],
)
def test_coef_of_several_responses_with_a_covariate_reproduces_predictions(method, second_step):
    X, y = make_unscaled_data()
    model = method(2, preprocess=[StandardScaler(), second_step], covariates=["c"])
    model.fit(X, np.c_[y, X.d + X.e])
    assert_close(X.to_numpy() @ model.coef_.T + model.intercept_, model.predict(X))


@pytest.mark.parametrize("steps", NONLINEAR_STEPS.values(), ids=NONLINEAR_STEPS)
def test_nonlinear_preprocess_has_no_raw_slopes(steps):
    X, y = make_unscaled_data()
    model = kpls.PLS(2, preprocess=steps).fit(X, y)
    for name in ("coef_", "intercept_"):
        with pytest.raises(AttributeError, match=r"result_\.coef"):
            getattr(model, name)
    with pytest.raises(ValueError, match="preprocess"):
        model.result_.predict(X[:2], derivative=1, feature="a")
    assert model.result_.effects("a").feature == "a (after preprocess)"


@pytest.mark.parametrize("model", [kpls.OLS(), kpls.KernelRidge(select="gcv")])
def test_derivatives_and_effects_are_invariant_to_standardization(model):
    X, y = make_unscaled_data()
    unscaled = clone(model).fit(X, y).result_
    scaled = clone(model).set_params(preprocess=StandardScaler()).fit(X, y).result_
    table_builders = [
        lambda result: result.predict(X[:3], derivative=1, feature="a"),
        lambda result: result.predict(X[:2], derivative=1, feature="a", contrasts=[0.5, 0.5]),
        lambda result: result.effects("a", adjust="none"),
        lambda result: result.effects(["a", "b"], adjust="none", target="estimate"),
    ]
    for build_table in table_builders:
        xr.testing.assert_allclose(build_table(scaled), build_table(unscaled), rtol=1e-3, atol=1e-3)
    assert scaled.effects("a").point.isin(X.a.to_numpy()).all()


def test_second_derivative_is_per_raw_unit():
    X, y = make_unscaled_data()
    y = np.sin(X.a / 5) + (y - 2 * X.a) / 50
    X = X[["a"]]
    unscaled = kpls.SmoothingSpline(dof=6).fit(X, y).result_
    scaled = kpls.SmoothingSpline(dof=6, preprocess=StandardScaler()).fit(X, y).result_
    expected = unscaled.predict(X[:3], derivative=2)
    xr.testing.assert_allclose(scaled.predict(X[:3], derivative=2), expected, rtol=1e-3)


def test_numeric_column_has_a_derivative_when_another_is_categorical():
    X, y = make_unscaled_data()
    X["e"] = np.where(X.e > 30, "high", "low")
    steps = make_column_transformer((OneHotEncoder(drop="first"), ["e"]), remainder=MinMaxScaler())
    model = kpls.PLS(3, preprocess=steps).fit(X, y)
    expected = model.predict(X.assign(a=X.a + 1)) - model.predict(X)
    assert_close(model.result_.predict(X, derivative=1, feature="a").estimate, expected)
    assert not hasattr(model, "coef_")


def test_projection_has_raw_derivatives_but_no_coef():
    X, y = make_unscaled_data()
    model = kpls.PLS(2, preprocess=PCA(3)).fit(X, y)
    expected = model.predict(X.assign(a=X.a + 1)) - model.predict(X)
    assert_close(model.result_.predict(X, derivative=1, feature="a").estimate, expected)
    with pytest.raises(AttributeError, match="combines several columns"):
        _ = model.coef_


def test_kernel_derivative_after_pca_requires_a_component():
    X, y = make_unscaled_data()
    result = kpls.KernelRidge(preprocess=PCA(2)).fit(X, y).result_
    with pytest.raises(ValueError, match="preprocess maps"):
        result.predict(X[:2], derivative=1, feature="a")
    assert result.predict(X[:2], derivative=1, feature="pca0").estimate.size == 2


@pytest.mark.parametrize("name", ["scaler", "negation", "log"])
def test_plot_axis_is_in_raw_units_or_labeled_as_preprocessed(name):
    X, y = make_unscaled_data()
    steps = (AFFINE_STEPS | NONLINEAR_STEPS)[name]
    result = kpls.SmoothingSpline(preprocess=steps).fit(X[["a"]], y).result_
    expected_values = np.log(X.a) if name == "log" else X.a
    expected_label = "a (after preprocess)" if name == "log" else "a"
    for plot in (result.plot.smoother, result.plot.effects):
        ax = plot(ax=Figure().subplots())
        assert ax.get_xlabel() == expected_label
        assert_close(ax.dataLim.intervalx, [expected_values.min(), expected_values.max()])
    assert result.effects().indexes["point"].is_monotonic_increasing


def test_effect_after_column_transformer_is_in_raw_units():
    X, y = make_unscaled_data()
    step = make_column_transformer((StandardScaler(), ["a"]), remainder="passthrough")
    expected = kpls.OLS().fit(X, y).result_.effects("a", adjust="none")
    actual = kpls.OLS(preprocess=step).fit(X, y).result_.effects("a", adjust="none")
    xr.testing.assert_allclose(actual, expected)
