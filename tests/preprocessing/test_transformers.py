"""Third-party transformers in `preprocess`: labels, row independence and cross-fitting."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.signal import savgol_filter
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    TargetEncoder,
)
from support import assert_close

import kpls

SPECTRA, OCTANE = kpls.datasets.load("gasoline")


def make_table(labels="abcdef"):
    """Return X, and a y that depends on its columns 0 and 3."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 6))
    y = X[:, 0] + X[:, 3] + 0.3 * rng.normal(size=60)
    return X if labels is None else pd.DataFrame(X, columns=list(labels)), y


def make_lots(row_count=300):
    """Return X with a category `lot` that is independent of y, and y."""
    rng = np.random.default_rng(0)
    lots = rng.integers(row_count, size=row_count).astype(str)
    X = pd.DataFrame({"lot": lots, "x": rng.normal(size=row_count)})
    return X, X.x.to_numpy() + 0.5 * rng.normal(size=row_count)


def make_lot_encoder(**options):
    encoder = TargetEncoder(**{"target_type": "continuous", **options})
    return make_column_transformer((encoder, ["lot"]), remainder="passthrough")


def fit_feature_labels(step, X, y):
    return kpls.PLS(2, preprocess=step).fit(X, y).result_.coef.feature.values.tolist()


def differentiate(X):
    return savgol_filter(X, 11, 2, 1)


def standardize_rows(X):
    return (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)


@pytest.mark.parametrize("labels", ["abcdef", range(1100, 1112, 2), None], ids=str)
@pytest.mark.parametrize(
    "step",
    [
        FunctionTransformer(lambda X: np.asarray(X)[:, ::-1]),
        FunctionTransformer(lambda X: pd.DataFrame(2 * np.asarray(X)[:, ::-1])),
        FunctionTransformer(lambda X: np.tanh(np.asarray(X)[:, [3, 5, 0]])),
        FunctionTransformer(lambda X: np.asarray(X - X.mean(axis=0))[:, ::-1]),
        make_column_transformer((FunctionTransformer(np.tanh), [3]), remainder="passthrough"),
    ],
)
def test_labels_follow_reordered_columns(step, labels):
    X, y = make_table(labels)
    coef = kpls.OLS(preprocess=step).fit(X, y).result_.coef.to_pandas()
    labels = list(labels or range(6))
    assert set(coef.abs().nlargest(2).index) == {labels[0], labels[3]}


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_returned_column_names_are_used(frame_type):
    step = FunctionTransformer(lambda X: frame_type({"d": X.d.values, "sum": (X.a + X.b).values}))
    assert fit_feature_labels(step, *make_table()) == ["d", "sum"]


def test_generated_names_refer_to_the_columns_of_x():
    steps = [FunctionTransformer(lambda X: X[:, [3, 1]]), PolynomialFeatures(include_bias=False)]
    assert fit_feature_labels(steps, *make_table(None)) == ["x3", "x1", "x3^2", "x3 x1", "x1^2"]


def test_labels_are_traced_beside_text_columns():
    X, y = make_table()
    X["a"] = np.where(X.a > 0, "yes", "no")
    encode = FunctionTransformer(lambda X: np.c_[X.d, X.a == "yes"])
    assert fit_feature_labels(encode, X, y) == ["d", "a"]


@pytest.mark.parametrize("labels", ["abcdef", None])
def test_mixed_columns_get_new_labels(labels):
    step = FunctionTransformer(lambda X: np.asarray(X).cumsum(1))
    expected = [f"functiontransformer{index}" for index in range(6)]
    assert fit_feature_labels(step, *make_table(labels)) == expected


@pytest.mark.parametrize(
    "function",
    [
        lambda X: np.log(X + 1),
        differentiate,
        lambda X: savgol_filter(X, 21, 3, 2),
        lambda X: savgol_filter(X, 15, 2, 1, mode="nearest"),
        lambda X: savgol_filter(X, 15, 2),
        lambda X: np.gradient(X, axis=1),
        lambda X: np.diff(X, prepend=X[:, :1]),
        standardize_rows,
        lambda X: differentiate(standardize_rows(X)),
        lambda X: standardize_rows(differentiate(X)),
        lambda X: X - X.min(1, keepdims=True),
    ],
)
def test_row_wise_functions_keep_wavelengths_and_are_not_refitted(function):
    result = kpls.PLS(2, preprocess=FunctionTransformer(function)).fit(SPECTRA, OCTANE).result_
    assert result.coef.feature.to_index().equals(SPECTRA.columns)
    assert not result.labels.chain.depends_on_rows


@pytest.mark.parametrize(
    "function",
    [
        lambda X: differentiate(X)[:, ::-1],
        lambda X: np.roll(differentiate(X), 2, axis=1),
        lambda X: differentiate(X)[:, np.r_[:100, 150:200, 100:150, 200:401]],
        lambda X: standardize_rows(X)[:, np.r_[:100, 101, 100, 102:401]],
        lambda X: np.abs(np.fft.fft(X)),
        lambda X: X.cumsum(1),
    ],
)
def test_misaligned_filters_get_new_labels(function):
    assert (
        fit_feature_labels(FunctionTransformer(function), SPECTRA, OCTANE)[0]
        == "functiontransformer0"
    )


class SortByVariance(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.order_ = np.asarray(X).var(0).argsort()
        return self

    def transform(self, X):
        return 2 * np.asarray(X)[:, self.order_]


def test_resamples_align_columns_that_each_refit_reorders():
    X, y = make_table()
    X /= X.std()
    actual = kpls.OLS(preprocess=SortByVariance()).fit(X, y).result_.jackknife().se
    expected = kpls.OLS().fit(2 * X, y).result_.jackknife().se
    assert_close(actual, expected.sel(feature=actual.feature))


@pytest.mark.parametrize(
    "function",
    [
        lambda X: X - X.mean(axis=0),
        lambda X: X.rank(pct=True),
        lambda X: X.clip(upper=X.quantile(0.95), axis=1),
        lambda X: X.cumsum(),
        lambda X: X.assign(a=X.a / X.a.abs().max()),
    ],
)
def test_functions_of_several_rows_are_applied_in_each_fold(function):
    X, y = make_table()
    step = FunctionTransformer(function)
    folds = KFold(6)
    result = kpls.PLS(2, preprocess=step, cv=folds).fit(X, y).result_
    expected = cross_val_predict(make_pipeline(step, kpls.PLS(2)), X, y, cv=folds)
    assert_close(result.cv.prediction[:, -1], expected)


def test_target_encoder_matches_pipeline_in_fit_and_folds():
    X, y = make_lots()
    step = make_lot_encoder(cv=KFold(5))
    folds = KFold(3)
    model = kpls.OLS(preprocess=step, cv=folds)
    pipeline = make_pipeline(step, kpls.OLS())
    assert_close(model.fit(X, y).predict(X), pipeline.fit(X, y).predict(X))
    assert_close(model.result_.cv.prediction[:, -1], cross_val_predict(pipeline, X, y, cv=folds))


def test_target_encoder_is_seeded():
    X, y = make_lots()
    model = kpls.OLS(preprocess=make_lot_encoder())
    expected = model.fit(X, y).predict(X)
    assert (pickle.loads(pickle.dumps(model)).fit(X, y).predict(X) == expected).all()
    assert "CrossFitSplitter" not in str(model.result_.labels.chain)


def test_target_encoder_does_not_leak_between_replicates():
    X, y = make_lots()
    groups = np.arange(300).repeat(3)
    model = kpls.OLS(preprocess=make_lot_encoder()).fit(X.iloc[groups], y[groups], groups=groups)
    assert abs(model.result_.coef[0]) < 0.15


def test_target_encoder_does_not_leak_between_copies_of_a_resampled_row():
    X, y = make_lots()
    rows = np.arange(300).repeat(2)
    result = kpls.OLS(preprocess=make_lot_encoder()).fit(X, y).result_
    coefficients = result.fit.design.estimate_resampled(rows, y[None], result.step, None)[0]
    assert abs(coefficients[1]) < 0.15  # the slope of the encoded lot


def test_target_encoder_does_not_leak_classes():
    X, y = make_lots()
    model = kpls.PLSDA(2, preprocess=make_lot_encoder(target_type="auto")).fit(X, y > 0)
    assert np.mean(model.predict(X) == (X.x > 0)) > 0.9


def test_fit_transform_may_return_scores_of_y_too():
    assert len(fit_feature_labels(PLSRegression(3), *make_table())) == 3


@pytest.mark.filterwarnings("error")
def test_one_hot_columns_beside_timestamps_are_kept():
    X, y = make_table()
    X = X.assign(a=np.sign(X.a), b=1e18 + 1e15 * X.b)
    encoder = OneHotEncoder(handle_unknown="ignore", drop="first")
    step = make_column_transformer((encoder, ["a"]), remainder="passthrough")
    expected = make_pipeline(step, kpls.OLS()).fit(X, y).predict(X)
    assert_close(kpls.OLS(preprocess=step).fit(X, y).predict(X), expected)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda frozen: kpls.PLS(2, preprocess=frozen),
        lambda frozen: kpls.PLS(2, preprocess=make_column_transformer((frozen, list("abcdef")))),
        lambda frozen: kpls.NumericalJacobian(make_pipeline(frozen, Ridge())),
    ],
)
def test_frozen_estimator_is_copied(wrap):
    X, y = make_table()
    frozen = FrozenEstimator(PCA(3).fit(X))
    before = pickle.dumps(frozen)
    model = wrap(frozen).fit(X, y)
    assert pickle.dumps(frozen) == before
    expected = model.predict(X)
    frozen.estimator.fit(X[:10])
    assert_close(model.predict(X), expected)
