"""SNV, MSC and SavitzkyGolay: their definitions, labels and errors."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.signal import savgol_filter
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import assert_close

import kpls

SPECTRA, OCTANE = kpls.datasets.load("gasoline")


def test_snv_standardizes_each_row():
    X = SPECTRA.to_numpy()
    expected = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, ddof=1, keepdims=True)
    assert_close(kpls.SNV().transform(X), expected)


def test_msc_inverts_regression_on_mean_training_spectrum():
    X_train, X_new = np.split(SPECTRA.to_numpy(), [40])
    slopes, offsets = np.polyfit(X_train.mean(axis=0), X_new.T, deg=1)
    expected = (X_new - offsets[:, None]) / slopes[:, None]
    assert_close(kpls.MSC().fit(X_train).transform(X_new), expected)


@pytest.mark.parametrize("parameters", [(11, 2, 1), (15, 3, 2), (5, 2, 0), (1, 0, 0)], ids=str)
def test_savitzky_golay_matches_scipy(parameters):
    X = SPECTRA.to_numpy()
    assert_close(kpls.SavitzkyGolay(*parameters).fit_transform(X), savgol_filter(X, *parameters))


@parametrize_with_checks([kpls.SNV(), kpls.MSC(), kpls.SavitzkyGolay(1, 0)])
def test_correction_passes_sklearn_checks(estimator, check):
    try:
        check(estimator)
    except ValueError as error:  # some checks generate a constant row, or center the columns
        assert "flat" in str(error)


@pytest.mark.parametrize("correction", [kpls.SNV(), kpls.MSC(), kpls.SavitzkyGolay(derivative=1)])
def test_correction_preserves_labels(correction):
    frame = clone(correction).fit_transform(SPECTRA)
    assert frame.columns.equals(SPECTRA.columns)
    assert frame.index.equals(SPECTRA.index)
    from_reversed = clone(correction).fit(SPECTRA).transform(SPECTRA.iloc[:, ::-1])
    pd.testing.assert_frame_equal(from_reversed, frame)

    array = xr.DataArray(SPECTRA.to_numpy(), {"nm": SPECTRA.columns.to_numpy()}, dims=("row", "nm"))
    from_transposed = clone(correction).fit(array).transform(array.T)
    xr.testing.assert_allclose(from_transposed, array.copy(data=frame.to_numpy()).T)


@pytest.mark.parametrize(
    ("correction", "X", "message"),
    [
        (kpls.SNV(), SPECTRA.mul(np.arange(60) != 7, axis=0), "flat spectrum.*7"),
        (kpls.MSC(), SPECTRA - SPECTRA.mean(), "not flat"),
        (kpls.SNV(), SPECTRA.mask(SPECTRA > 1), "reaches SNV.*NaN"),
        (kpls.SavitzkyGolay(10), SPECTRA, "window_length must be odd, got 10"),
        (kpls.SavitzkyGolay(5, 1, 2), SPECTRA, "polyorder"),
        (kpls.SavitzkyGolay(), SPECTRA[sorted(SPECTRA, key=str)], "wavelengths in order"),
    ],
)
def test_invalid_spectra_and_parameters_are_rejected(correction, X, message):
    with pytest.raises(ValueError, match=message):
        kpls.PLS(2, preprocess=correction).fit(X, OCTANE)


def test_savitzky_golay_window_does_not_cross_removed_band(tmp_path):
    correction = kpls.SavitzkyGolay(11, 2, 1)
    segments = [SPECTRA.iloc[:, :150], SPECTRA.iloc[:, 200:]]
    X = pd.concat(segments, axis=1)
    expected = np.hstack([savgol_filter(segment, 11, 2, 1) for segment in segments])
    assert_close(correction.transform(X), expected)

    kpls.PLS(3, preprocess=correction).fit(X, OCTANE).result_.save(tmp_path / "model.nc")
    loaded = kpls.load(tmp_path / "model.nc")
    assert_close(loaded.values(X), kpls.PLS(3).fit(expected, OCTANE).predict(expected))

    with pytest.raises(ValueError, match="between two gaps"):
        correction.fit(SPECTRA.iloc[:, [*range(50), 100, 101, 102, *range(200, 250)]])


def test_savitzky_golay_filters_adjacent_spectra_separately(rng):
    spectra = [
        pd.DataFrame(rng.normal(size=(5, 20))).add_prefix(prefix) for prefix in ("nir_", "mir_")
    ]
    expected = np.hstack([kpls.SavitzkyGolay().fit_transform(spectrum) for spectrum in spectra])
    assert_close(kpls.SavitzkyGolay().fit_transform(pd.concat(spectra, axis=1)), expected)


@pytest.mark.parametrize("relabel", [int, "nm{}".format])
@pytest.mark.parametrize(
    "correction", [kpls.SNV(), kpls.MSC(), kpls.SavitzkyGolay(7, 2, 1)], ids=repr
)
def test_named_column_among_wavelengths_is_not_corrected(correction, relabel, rng):
    X = SPECTRA.rename(columns=relabel)
    expected = clone(correction).fit_transform(X)
    temperature = rng.normal(22, 3, 60)
    X.insert(100, "temperature", temperature)
    expected.insert(100, "temperature", temperature)
    with pytest.warns(UserWarning, match="not applied to the columns 'temperature'"):
        assert_close(clone(correction).fit_transform(X), expected)
    predictions = kpls.PLS(3, preprocess=correction).fit(X, OCTANE).predict(X)
    assert_close(predictions, kpls.PLS(3).fit(expected, OCTANE).predict(expected))
