"""Every supported container and dtype gives the same fit, and invalid input names its cause."""

import datetime

import dask.array as da
import dask.dataframe as dd
import netCDF4
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from sklearn.base import clone
from support import METHODS, assert_close, make_regression_data

import kpls

# Conversions of a pandas DataFrame to each other container.
CONVERTERS = {
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "dask": lambda frame: dd.from_pandas(frame, npartitions=3),
    "records": lambda frame: frame.to_records(index=False),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
}


@pytest.fixture(params=METHODS)
def model_and_data(request):
    model = clone(METHODS[request.param])
    X, y = make_regression_data(p=1 if model.one_input else 3)
    return model, pd.DataFrame(X, columns=list("abc")[: X.shape[1]]), y


def fit_coefficients(X, y):
    return kpls.PLS(2).fit(X, y).coef_


def test_column_dtype_does_not_change_coefficients():
    X, y = make_regression_data()
    X = np.c_[X[:, 0] > 0, (9 * X[:, 1:]).round()]
    frame = pd.DataFrame(X)
    tables = [
        X.tolist(),
        X.astype("int8"),
        X.astype(object),
        frame.astype("float32"),
        frame.convert_dtypes(),
        frame.astype({0: "boolean", 1: "Int64"}),
        frame.astype({0: bool}),
        np.ma.array(X),
        xr.DataArray(X),
    ]
    expected = fit_coefficients(X, y)
    for table in tables:
        assert_close(fit_coefficients(table, y), expected)
    assert_close(fit_coefficients(X, (9 * y).astype("int8")), fit_coefficients(X, np.trunc(9 * y)))


def test_container_type_does_not_change_predictions(model_and_data):
    model, X, y = model_and_data
    expected = model.fit(X.to_numpy(), y).predict(X.to_numpy())
    for convert in CONVERTERS.values():
        model.fit(convert(X), pl.Series("fat", y))
        assert_close(model.predict(convert(X.iloc[:, ::-1])), expected)
        assert list(model.feature_names_in_) == list(X)
        assert model.result_.labels.response == "fat"
    chunked_X = da.from_array(X.to_numpy(), chunks=((15, 0, 25, 0), X.shape[1]))
    chunked_y = pa.chunked_array([y[:9], y[9:]])
    assert_close(model.fit(chunked_X, chunked_y).predict(chunked_X), expected)


@pytest.mark.parametrize("container", CONVERTERS)
def test_compare_accepts_every_container(container, ozone):
    X, y = ozone
    actual = kpls.compare([kpls.OLS()], CONVERTERS[container](X), y, n_repeats=2)
    expected = kpls.compare([kpls.OLS()], X, y, n_repeats=2)
    assert_close(actual.test_error, expected.test_error)


def test_pandas_index_in_arrow_table_is_not_a_column(ozone):
    X = ozone[0].sample(frac=1, random_state=0)
    y = ozone[1].to_numpy()
    assert_close(kpls.OLS().fit(pa.table(X), y).coef_, kpls.OLS().fit(X, y).coef_)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (
            lambda X: X.assign(month=X.month.where(X.index % 50 != 9)),
            "4 of 203 rows, in columns 'month'",
        ),
        (lambda X: X.assign(humidity=np.inf), "infinity .* 'humidity'"),
        (lambda X: X.convert_dtypes().assign(month=pd.NA), "'month'"),
        (lambda X: X.assign(site="north"), "text in columns 'site'"),
        (lambda X: X.astype({"month": "category"}), "categorical.* 'month'"),
        (lambda X: X.assign(day=pd.Timestamp("2020")), "date columns: 'day'"),
        (lambda X: X.astype({"month": str}), "numbers held as text in columns 'month'"),
        (lambda X: X.assign(month="1,5"), "decimal="),
        (lambda X: X.reindex(range(-1, 206)), "1 leading and 3 trailing empty rows"),
        (lambda X: np.ma.masked_equal(X.to_numpy(), 5000), "NaN"),
        (lambda X: X[1:], "202 rows but y has 203"),
    ],
)
def test_invalid_table_error_names_the_cause(ozone, corrupt, message):
    X, y = ozone
    with pytest.raises(ValueError, match=message):
        fit_coefficients(corrupt(X), y)


@pytest.mark.parametrize("container", CONVERTERS)
@pytest.mark.parametrize(
    ("column", "message"),
    [
        (np.r_[np.nan, np.ones(39)], "NaN .* 'bad'"),
        (pd.date_range("2020", periods=40), "date columns: 'bad'"),
        (pd.date_range("2020", periods=40).date, "date columns: 'bad'"),
        (pd.to_timedelta(range(40), "s"), "date columns: 'bad'"),
        (["a", "b"] * 20, "text in columns 'bad'"),
    ],
)
def test_invalid_column_is_named_in_every_container(container, column, message):
    X, y = make_regression_data(p=2)
    if container == "dask" and isinstance(column[0], datetime.date):
        message = "'bad'"  # Dask may convert the dates to strings
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(bad=column)
    with pytest.raises(ValueError, match=message):
        kpls.OLS().fit(CONVERTERS[container](frame), y)


def test_period_column_is_rejected_by_name():
    X, y = make_regression_data(p=2)
    frame = pd.DataFrame(X).assign(bad=pd.period_range("2020", periods=40, freq="M"))
    with pytest.raises(ValueError, match="date columns: 'bad'"):
        kpls.OLS().fit(frame, y)


def test_masked_entries_and_fill_values_are_rejected_as_nan(model_and_data, tmp_path):
    model, X, y = model_and_data
    is_maximum = X.max().max() == X
    masked = np.ma.masked_equal(np.where(is_maximum, -999, X), -999)
    path = tmp_path / "X.nc"
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("n", X.shape[0])
        file.createDimension("p", X.shape[1])
        file.createVariable("explicit_fill", "f8", ("n", "p"), fill_value=-999)[:] = masked
        file.createVariable("default_fill", "f8", ("n", "p"), fill_value=None)[:] = masked
    with netCDF4.Dataset(path) as file:
        tables = [
            da.from_array(masked, chunks=20, asarray=False),
            list(masked),
            *file.variables.values(),
            *xr.load_dataset(path, mask_and_scale=False).values(),
        ]
        for table in tables:
            with pytest.raises(ValueError, match="NaN"):
                model.fit(table, y)


def test_invalid_responses_and_weights_are_rejected():
    X, y = make_regression_data()
    with pytest.raises(ValueError, match="y has NaN"):
        kpls.PLS().fit(X, np.r_[np.nan, y[1:]])
    with pytest.raises(ValueError, match="Too few rows"):
        kpls.PLS().fit(X[:2], y[:2])
    with pytest.raises(ValueError, match="negative"):
        kpls.PLS().fit(X, y, sample_weight=-np.ones(40))
    with pytest.raises(ValueError, match="positive weight"):
        kpls.PLS().fit(X, y, sample_weight=np.eye(40)[0])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("magnitude", [1e-200, 1e-100, 1e100, 1e200])
@pytest.mark.parametrize("scale", [True, False])
def test_magnitudes_that_would_overflow_or_underflow_are_rejected(magnitude, scale):
    X, y = make_regression_data()
    for arguments in ((X * magnitude, y), (X, y * magnitude)):
        with pytest.raises(ValueError, match="Change its units"):
            kpls.PLS(2, scale=scale).fit(*arguments)
