"""Rounding error in the output of a preprocessing step is not amplified into a signal."""

import numpy as np
import pytest
from scipy.signal import savgol_filter
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from support import assert_close, make_regression_data

import kpls

DERIVATIVES = {
    "kpls": kpls.SavitzkyGolay(11, 2, 1),
    "kpls_wide": kpls.SavitzkyGolay(31, 5, 2),
    "scipy": FunctionTransformer(lambda X: savgol_filter(X, 11, 2, 1)),
    "scipy_per_unit": FunctionTransformer(lambda X: savgol_filter(X, 15, 3, 2, delta=0.01)),
}


def make_saturated_spectra(rng):
    """Return spectra whose columns 50 to 94 are 4.0 in every row, and y."""
    X = 1 + 0.05 * rng.normal(size=(40, 120)).cumsum(axis=1)
    X[:, 50:95] = 4.0
    return X, X[:, 20] - X[:, 10] + 0.01 * rng.normal(size=40)


@pytest.mark.parametrize("later_steps", [[], [StandardScaler()]], ids=repr)
@pytest.mark.parametrize("name", DERIVATIVES)
@pytest.mark.parametrize("correction", [kpls.SNV(), kpls.MSC()], ids=repr)
def test_saturated_band_has_no_coefficients(correction, name, later_steps, rng):
    X, y = make_saturated_spectra(rng)
    model = kpls.PLS(3, preprocess=[correction, DERIVATIVES[name], *later_steps], cv=KFold(4))
    assert not model.fit(X, y).result_.coef[66:79].any()
    X[0, 72] = 3.999  # the band is now constant only in the fold that leaves out row 0
    assert model.fit(X, y).result_.metrics().rmsecv < 2 * y.std()


def test_saturated_band_is_ignored_by_pipeline_and_loaded_model(rng, tmp_path):
    X, y = make_saturated_spectra(rng)
    steps = [kpls.SNV(), kpls.SavitzkyGolay(11, 2, 1), StandardScaler()]
    pipeline = make_pipeline(*map(clone, steps), kpls.PLS(3)).fit(X, y)
    assert not pipeline[-1].coef_[55:90].any()
    kpls.PLS(3, preprocess=steps).fit(X, y).result_.save(tmp_path / "model.nc")
    X[:, 72] = 3.999
    assert_close(kpls.load(tmp_path / "model.nc").values(X), pipeline.predict(X))


@pytest.mark.parametrize("name", ["kpls", "scipy"])
def test_constant_slope_on_varying_offsets_has_no_coefficients(name, rng):
    X, y = make_saturated_spectra(rng)
    X[:, 50:95] = rng.uniform(3, 4, (40, 1)) + 0.001 * np.arange(45)
    model = kpls.PLS(3, preprocess=[DERIVATIVES[name], StandardScaler()]).fit(X, y)
    assert not model.result_.coef[55:90].any()


def test_derivative_of_constant_is_zero_with_ill_conditioned_weights():
    assert not kpls.SavitzkyGolay(51, 6, 2).fit_transform(np.full((1, 120), 4.0)).any()


@pytest.mark.parametrize(("offset", "slope"), [(2.1, 0), (65535.0, 0), (2.1, 1e-6)])
@pytest.mark.parametrize("name", DERIVATIVES)
@pytest.mark.parametrize("correction", [kpls.SNV(), kpls.MSC()], ids=repr)
def test_spectrum_that_is_flat_after_derivative_is_rejected(correction, name, offset, slope, rng):
    X, y = make_saturated_spectra(rng)
    model = kpls.PLS(3, preprocess=[DERIVATIVES[name], correction]).fit(X, y)
    with pytest.raises(ValueError, match="flat"):
        model.predict(offset + slope * np.arange(120.0)[None])


@pytest.mark.parametrize(
    "step",
    [
        FunctionTransformer(lambda X: X * [1e-20, 1, 1, 1]),
        FunctionTransformer(lambda X: X * [1e-3, 1, 1, 1] + [1e6, 0, 0, 0]),
        [FunctionTransformer(lambda X: X * [1e-20, 1, 1, 1]), kpls.SavitzkyGolay(1, 0)],
    ],
)
def test_small_scale_column_keeps_its_effect(step):
    X, y = make_regression_data(p=4)
    expected = kpls.OLS().fit(X, y).predict(X)
    assert_close(kpls.OLS(preprocess=step).fit(X, y).predict(X), expected, rtol=1e-5)


def test_large_missing_value_code_is_not_a_magnitude():
    X, y = make_regression_data()
    X[::7, 0] = 9.97e36
    step = FunctionTransformer(lambda X: np.where(X == 9.97e36, 0.5, X))
    expected = kpls.OLS().fit(step.func(X), y).coef_
    assert_close(kpls.OLS(preprocess=step).fit(X, y).result_.coef, expected)
