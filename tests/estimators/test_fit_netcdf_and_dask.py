"""Fitting to netCDF variables with fill values, and to Dask arrays with sparse chunks."""

import dask.array as da
import netCDF4
import numpy as np
import pytest
import xarray as xr
from scipy.sparse import csr_array
from support import make_regression_data

import kpls


@pytest.mark.parametrize("is_masked", [True, False])
def test_fill_value_refers_to_packed_values(is_masked, tmp_path):
    X, y = make_regression_data()
    y = np.r_[0, np.round(2 * y[1:]) / 2]
    with netCDF4.Dataset(tmp_path / "y.nc", "w") as file:
        file.createDimension("row", 40)
        variable = file.createVariable("y", "u1", ("row",), fill_value=0)
        variable.scale_factor = 0.5
        variable.add_offset = -20.0
        variable[1:] = y[1:]
        variable.set_auto_mask(is_masked)
        with pytest.raises(ValueError, match="NaN or infinity in 1 of 40"):
            kpls.OLS().fit(X, variable)
        variable[0] = 0
        np.testing.assert_allclose(kpls.OLS().fit(X, variable).coef_, kpls.OLS().fit(X, y).coef_)


@pytest.mark.parametrize("scale", [None, 0.01, np.float32(0.1)])
@pytest.mark.parametrize("dtype", ["i2", "u2", "i4", "f4", "f8"])
def test_unwritten_netcdf_entries_are_missing(dtype, scale, tmp_path):
    X, y = make_regression_data()
    with netCDF4.Dataset(tmp_path / "y.nc", "w") as file:
        file.createDimension("row", 40)
        variable = file.createVariable("y", dtype, ("row",))
        if scale:
            variable.scale_factor = scale
        variable[:35] = np.abs(y[:35])
    with pytest.raises(ValueError, match="NaN or infinity in 5 of 40"):
        kpls.OLS().fit(X, xr.load_dataset(tmp_path / "y.nc").y)


def test_exported_coordinate_names_are_valid_in_netcdf(tmp_path):
    X, y = make_regression_data()
    names = ["m/z", "m_z", "%w", 3]
    coords = {name: ("channel", np.arange(4.0) + index) for index, name in enumerate(names)}
    result = kpls.OLS().fit(xr.DataArray(X, coords, ("row", "channel")), y).result_
    result.to_dataset().to_netcdf(tmp_path / "tables.nc")
    tables = xr.load_dataset(tmp_path / "tables.nc")
    assert [tables[name].values[0] for name in ("m_z_", "m_z", "_w", "3")] == [0, 1, 2, 3]


def test_sparse_dask_chunks_are_rejected():
    X, y = make_regression_data()
    with pytest.raises(TypeError, match="sparse chunks"):
        kpls.PLS(2).fit(da.from_array(X, chunks=(20, 4)).map_blocks(csr_array), y)
