"""Row, column and response labels: their propagation to results, and matching by label."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.base import clone
from support import METHODS, assert_close, make_regression_data

import kpls


@pytest.fixture(params=METHODS)
def model_and_data(request):
    model = clone(METHODS[request.param])
    X, y = make_regression_data(p=1 if model.one_input else 3)
    return model, pd.DataFrame(X, columns=list("abc")[: X.shape[1]]), y


def test_data_array_keeps_coordinates_in_either_orientation():
    X, y = make_regression_data(n=4, p=4)
    coords = {"jar": list("abcd"), "nm": [900, 902, 904, 906], "batch": ("jar", [1, 1, 2, 2])}
    spectra = xr.DataArray(X, coords, dims=("jar", "nm"))
    response = xr.DataArray(y, {"jar": list("abcd")})
    result = kpls.PLS(1, noise=1.0).fit(spectra.T, response).result_
    assert_close(result.coef, kpls.PLS(1).fit(X, y).coef_)
    assert result.coef.nm.values.tolist() == coords["nm"]
    assert result.coef.feature.values.tolist() == coords["nm"]
    predictions = result.predict(spectra.T[::-1])
    assert_close(predictions.estimate, result.fitted)
    assert predictions.batch.values.tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020", periods=40, tz="CET"),
        pd.date_range("2020", periods=40),
        pd.period_range("2020", periods=40, freq="M"),
        pd.MultiIndex.from_product([range(20), list("ab")]),
        pd.CategoricalIndex(list("ab") * 20),
        pd.Index([7] * 40),
        pd.Index([*range(39), "last"]),
        pd.Index(np.arange(40) + 2**40, name="step"),
        pd.Index(range(40), dtype="Int64"),
        pd.interval_range(0, 40),
    ],
    ids=lambda index: str(index.dtype),
)
def test_any_index_type_can_label_rows_and_columns(index, tmp_path):
    X, y = make_regression_data()
    frame = pd.DataFrame(X, index=index, columns=index[:4])
    result = kpls.PLS().fit(frame, pd.Series(y, index)).result_
    assert_close(result.predict(frame).estimate, kpls.PLS().fit(X, y).predict(X))
    assert result.cv.sizes["sample"] == 40
    assert result.cov(intercept=True).shape == (5, 5)
    assert str(result.summary())
    result.to_dataset().to_netcdf(tmp_path / "fit.nc", engine="scipy")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "fit.nc"), result.to_dataset())


def test_result_tables_share_no_mutable_state(rng):
    result = kpls.PLS(2).fit(rng.normal(size=(30, 4)), rng.normal(size=30)).result_
    table = result.conf_int()
    expected = result.conf_int().copy(deep=True)
    table["se"][:] = 0
    table.attrs["level"] = 0
    table.se.attrs["units"] = "nm"
    table.feature.attrs["units"] = "nm"
    table.feature.encoding["dtype"] = "int16"
    xr.testing.assert_identical(result.conf_int(), expected)
    assert not result.conf_int().feature.encoding


def test_misaligned_row_labels_are_rejected(model_and_data):
    model, X, y = model_and_data
    X.index += 100
    response = pd.Series(y, X.index)
    misaligned_arguments = [
        {"y": response[::-1]},
        {"y": response, "sample_weight": pd.Series(1.0, X.index)[::-1]},
        {"y": response, "groups": response[::-1] > 0},
        {"y": response.set_axis(X.index + 1)},
    ]
    for arguments in misaligned_arguments:
        with pytest.raises(ValueError, match=r"another order.*\.loc\[X.index\].*to_numpy"):
            model.fit(X, **arguments)
    with pytest.raises(ValueError, match="another order"):
        model.fit(X, response).score(X, response[::-1])

    coords = {"jar": ("row", X.index.to_numpy())}  # a coordinate that is not an index
    X_array = xr.DataArray(X.to_numpy(), coords, dims=("row", "nm"))
    y_array = xr.DataArray(y, coords, dims="row")
    with pytest.raises(ValueError, match="another order"):
        model.fit(X_array, y_array[::-1])


def test_predict_rejects_renamed_column(ozone):
    X, y = ozone
    with pytest.raises(ValueError, match="Missing: 'month'. Unknown: 'Month'"):
        kpls.OLS().fit(X, y).predict(X.rename(columns={"month": "Month"}))


def test_columns_are_matched_on_non_index_coordinate(model_and_data):
    model, X, y = model_and_data
    wavelengths = 400.0 + np.arange(X.shape[1])
    spectra = xr.DataArray(X.to_numpy(), {"nm": ("channel", wavelengths)}, dims=("row", "channel"))
    expected = model.fit(spectra, y).predict(spectra)
    assert_close(model.predict(spectra[:, ::-1]), expected)
    assert_close(model.predict(X.set_axis(wavelengths, axis=1).iloc[:, ::-1]), expected)
    with pytest.raises(ValueError, match="differ from those at fit"):
        model.predict(spectra.assign_coords(nm=spectra.nm + 50))


def test_contrasts_and_bands_are_matched_on_non_index_coordinate():
    X, y = make_regression_data(p=6)
    wavelengths = np.arange(450.0, 399, -10)
    spectra = xr.DataArray(X, {"nm": ("channel", wavelengths)}, dims=("row", "channel"))
    labeled = kpls.OLS().fit(spectra, y).result_
    unlabeled = kpls.OLS().fit(X, y).result_

    expected = unlabeled.conf_int(contrasts=X[0])
    for contrast in (spectra[0, ::-1], dict(zip(wavelengths, X[0], strict=True))):
        assert_close(labeled.conf_int(contrasts=contrast).upper, expected.upper)

    actual = labeled.select_variables(groups={"a": slice(405, 430), "b": slice(450, 440)})
    expected = unlabeled.select_variables(groups={"a": [2, 3, 4], "b": [0, 1]})
    assert_close(actual.upper, expected.upper)


def test_band_is_a_slice_and_a_pair_is_rejected(ozone):
    X, y = ozone
    result = kpls.OLS().fit(X, y).result_
    by_slice = result.select_variables(groups={"g": slice(None, "day_of_week")})
    by_labels = result.select_variables(groups={"g": X.columns[:3]})
    xr.testing.assert_identical(by_slice, by_labels)
    with pytest.raises(ValueError, match="is a pair.*slice"):
        result.select_variables(groups={"g": ("month", "day_of_week")})


def test_score_matches_responses_by_label():
    X, Y = kpls.datasets.load("tecator", ["fat", "water"])
    model = kpls.PLS(5).fit(X, Y)
    assert model.score(X, Y[["water", "fat"]]) == model.score(X, Y.to_numpy())


def test_steps_are_matched_to_responses_by_label():
    X, y = make_regression_data()
    results = kpls.PLS(3).fit(X, pd.DataFrame({"u": y, "v": -y})).result_
    series = pd.Series({"v": 1, "u": 3})
    for steps in (series, dict(series), series.rename_axis("response").to_xarray(), [3, 1]):
        assert results.at(steps).step.values.tolist() == [3, 1]
    for steps in ({"u": 1, "w": 2}, [1, 2, 3]):
        with pytest.raises(ValueError, match="each response"):
            results.at(steps)
