"""The `preprocess` parameter: its use in fitting, cross-validation, resampling and inference."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import METHODS, assert_close, make_regression_data

import kpls
from kpls.preprocessing.operations import StandardNormalVariate

SPECTRA, OCTANE = kpls.datasets.load("gasoline")
SELECTOR = SelectKBest(f_regression, k=10)


class ColumnSlicer(TransformerMixin, BaseEstimator):
    """A transformer that keeps columns 100 to 149, and reports no feature names."""

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return np.asarray(X)[:, 100:150]


@pytest.mark.parametrize(
    ("preprocess", "X", "message"),
    [
        (StandardScaler(), SPECTRA.mask(SPECTRA > 1.29), "after preprocess.*NaN"),
        (kpls.SNV, SPECTRA, "transformer such as"),
        (np.log, SPECTRA, "FunctionTransformer"),
    ],
)
def test_invalid_preprocess_or_output_is_rejected(preprocess, X, message):
    with pytest.raises(ValueError, match=message):
        kpls.PLS(2, preprocess=preprocess).fit(X, OCTANE)


@pytest.mark.parametrize("name", METHODS)
def test_every_method_preprocesses_without_modifying_arguments(name):
    method = METHODS[name]
    X, y = make_regression_data(p=1 if method.one_input else 4)
    raw = 5 + 2 * X
    scaler = StandardScaler(copy=False)
    result = clone(method).set_params(preprocess=scaler).fit(raw, y).result_
    standardized = (X - X.mean(axis=0)) / X.std(axis=0)
    expected = clone(method).fit(standardized, y).result_.predict(standardized[:3])
    xr.testing.assert_allclose(result.predict(raw[:3]), expected, rtol=1e-4)
    np.testing.assert_array_equal(raw, 5 + 2 * X)
    assert not hasattr(scaler, "mean_")


@pytest.mark.parametrize("step", [kpls.MSC(), SELECTOR, make_pipeline(kpls.SNV(), PCA(8))])
@pytest.mark.parametrize("model", [kpls.PLS(3), kpls.Ridge(1.0), kpls.KernelPLS(3, gamma=0.01)])
def test_cross_validation_matches_pipeline(step, model):
    cv = KFold(4)
    result = clone(model).set_params(preprocess=step, cv=cv).fit(SPECTRA, OCTANE).result_
    expected = cross_val_predict(make_pipeline(step, model), SPECTRA.values, OCTANE, cv=cv)
    assert_close(result.cv.prediction[:, -1], expected)
    assert result.fit.path.conditional == (step is SELECTOR)


def test_leave_one_out_refits_stateful_step():
    X = SPECTRA[:20]
    y = OCTANE[:20]
    result = kpls.Ridge(1.0, preprocess=SELECTOR).fit(X, y).result_.select("loo")
    pipeline = make_pipeline(SELECTOR, kpls.Ridge(1.0))
    assert_close(result.cv.prediction[:, 0], cross_val_predict(pipeline, X, y, cv=LeaveOneOut()))


def test_stateless_steps_are_applied_once(monkeypatch):
    row_counts = []

    def record_call(self, X):
        row_counts.append(len(X))
        return X

    monkeypatch.setattr(StandardNormalVariate, "__call__", record_call)
    result = kpls.PLS(preprocess=[kpls.SNV(), kpls.SavitzkyGolay()]).fit(SPECTRA, OCTANE).result_
    assert row_counts == [60]
    assert result.coef.feature.to_index().equals(SPECTRA.columns)


def test_jackknife_refits_selector():
    row_count = 25
    X_new = SPECTRA[30:33]

    def fit_rows(rows):
        return kpls.PLS(2, preprocess=SELECTOR).fit(SPECTRA.iloc[rows], OCTANE.iloc[rows]).result_

    rows = np.arange(row_count)
    result = fit_rows(rows)
    refits = [fit_rows(np.delete(rows, row)) for row in rows]
    coefficients = [refit.coef.reindex_like(result.coef, fill_value=0) for refit in refits]
    predictions = [refit.values(X_new) for refit in refits]
    jackknife_factor = np.sqrt(row_count - 1)
    assert_close(result.jackknife().se, jackknife_factor * np.std(coefficients, axis=0))
    assert_close(result.jackknife(X=X_new).se, jackknife_factor * np.std(predictions, axis=0))


def test_bootstrap_refits_selector_to_each_resampled_response():
    responses = []

    def score_and_record(X, y):
        responses.append(tuple(y))
        return f_regression(X, y)

    result = kpls.PLS(2, preprocess=SelectKBest(score_and_record)).fit(SPECTRA, OCTANE).result_
    responses.clear()
    result.bootstrap(n_resamples=7)
    assert len(set(responses)) == 7


def test_selector_causes_no_selection_bias_on_pure_noise(rng):
    q2_values = []
    coverages = []
    for _ in range(6):
        X = rng.normal(size=(250, 300))
        y = rng.normal(size=250)
        result = kpls.PLS(3, preprocess=SELECTOR).fit(X[:50], y[:50]).result_
        metrics = result.metrics(X[50:], y[50:])
        q2_values.append(metrics.q2)
        coverages.append(metrics.coverage)
        assert not (result.conf_int().p_value < 0.05).any()
        assert result.regions().sizes["region"] == 0
    assert np.mean(q2_values) < 0.05
    assert np.mean(coverages) > 0.93
    assert "conditional" in str(result.summary())
    assert result.coef.size == 10
    # The plots must handle coefficients and tests that refer to different sets of columns.
    result.plot.coefficients()
    result.plot.regions()


def test_inference_on_supervised_projection_is_rejected():
    result = kpls.OLS(preprocess=kpls.PLS(3)).fit(SPECTRA, OCTANE).result_
    with pytest.raises(ValueError, match="used y"):
        result.conf_int()
    with pytest.raises(ValueError, match="used y"):
        result.effects("pls0")
    assert "conditional" in str(result.summary())


def test_coefficient_labels_follow_selected_and_generated_columns():
    def fit_labels(preprocess):
        result = kpls.PLS(2, preprocess=preprocess).fit(SPECTRA, OCTANE).result_
        return result.coef.feature.to_index().tolist()

    is_selected = clone(SELECTOR).fit(SPECTRA, OCTANE).get_support()
    assert fit_labels([kpls.SNV(), ColumnSlicer()]) == SPECTRA.columns[100:150].tolist()
    assert fit_labels(SELECTOR) == SPECTRA.columns[is_selected].tolist()
    assert fit_labels(PCA(2)) == ["pca0", "pca1"]


def test_missing_values_and_categories_are_passed_to_transformers(ozone):
    X, y = ozone
    X = X.assign(humidity=X.humidity.mask(X.humidity > 70), month=X.month.map("m{:g}".format))
    encoder = make_column_transformer((OneHotEncoder(), ["month"]), remainder=SimpleImputer())
    model = kpls.PLS(3, preprocess=encoder).fit(X, y)
    expected = make_pipeline(encoder, kpls.PLS(3)).fit(X, y).predict(X)
    assert_close(model.predict(X.iloc[:, ::-1]), expected)
    assert not model.result_.fit.path.conditional
    assert model.n_features_in_ == 12


def test_covariates_bypass_preprocessing(rng):
    age = pd.Series(rng.normal(40, 9, 60), name="age")
    raw = pd.concat([age, SPECTRA], axis=1)
    corrected = pd.concat([age, kpls.MSC().fit_transform(SPECTRA)], axis=1)
    actual = kpls.PLS(3, covariates=["age"], preprocess=kpls.MSC()).fit(raw, OCTANE).result_
    expected = kpls.PLS(3, covariates=["age"]).fit(corrected, OCTANE).result_
    xr.testing.assert_allclose(actual.coef, expected.coef)
    assert 0.8 < actual.metrics().rmsecv / expected.metrics().rmsecv < 1.2


def test_preprocess_supports_grid_search_and_pickling():
    model = kpls.PLS(3, preprocess=make_pipeline(kpls.MSC(), kpls.SavitzkyGolay()))
    grid = {"preprocess__savitzkygolay__derivative": [0, 1]}
    best_model = GridSearchCV(model, grid, cv=3).fit(SPECTRA, OCTANE).best_estimator_
    best_model.result_.outliers()  # fills caches, which must be picklable too
    unpickled = pickle.loads(pickle.dumps(best_model))
    assert_close(unpickled.predict(SPECTRA), best_model.predict(SPECTRA))


def test_return_std_agrees_between_pipeline_and_preprocess():
    X_train = SPECTRA[:50]
    y_train = OCTANE[:50]
    X_new = SPECTRA[50:]
    pipeline = make_pipeline(kpls.SNV(), kpls.PLS(4)).fit(X_train, y_train)
    mean, sd = pipeline.predict(X_new, return_std=True)
    table = pipeline[-1].result_.predict(kpls.SNV().transform(X_new), "observation")
    assert_close([mean, mean + table.critical_value * sd], [table.estimate, table.upper])

    model = kpls.PLS(4, preprocess=kpls.SNV()).fit(X_train, np.c_[y_train, -2 * y_train])
    _, response_sds = model.predict(X_new, return_std=True)
    assert_close(response_sds, np.c_[sd, 2 * sd])


def test_predictive_sd_of_unscaled_derivative_spectra_matches_test_error(rng):
    X = SPECTRA + rng.normal(0, 0.001, SPECTRA.shape)
    model = kpls.PLS(preprocess=kpls.SavitzkyGolay(15, 2, 1), scale=False).fit(X[::2], OCTANE[::2])
    _, sd = model.predict(X[1::2], return_std=True)
    assert 0.7 < np.median(sd) / model.result_.metrics(X[1::2], OCTANE[1::2]).rmsep < 1.4


def test_labeled_vector_is_read_as_one_row():
    result = kpls.PLS(3, preprocess=kpls.SNV()).fit(SPECTRA, OCTANE).result_
    assert_close(result.predict(SPECTRA.iloc[5, ::-1]).upper, result.predict(SPECTRA[5:6]).upper)
    array = xr.DataArray(SPECTRA, dims=("scan", "nm"))
    model = kpls.PLS(3).fit(array, OCTANE.to_numpy())
    assert_close(model.predict(array[5]), model.predict(array[5:6]))


def test_inverse_transform_matches_components_by_label():
    result = kpls.PLS(3, preprocess=kpls.SNV()).fit(SPECTRA, OCTANE).result_
    expected = result.inverse_transform(result.scores)
    assert_close(result.inverse_transform(result.scores[:, ::-1]), expected)


def test_replicates_without_groups_produce_a_note():
    rows = SPECTRA.index.repeat(2)
    replicated = kpls.PLS(3).fit(SPECTRA.loc[rows], OCTANE.loc[rows]).result_
    assert "groups=X.index" in " ".join(replicated.notes)
    # Repeated row labels with different responses are not replicates.
    relabeled = kpls.PLS(3).fit(SPECTRA.set_axis(SPECTRA.index // 2), OCTANE.to_numpy()).result_
    assert not relabeled.notes
