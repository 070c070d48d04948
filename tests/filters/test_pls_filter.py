"""The PLS filter against high-precision arithmetic, R and a stored result."""

import numpy as np
import pytest
import xarray as xr
from support import REFERENCE_DIRECTORY, assert_close, load_reference

import kpls


@pytest.mark.parametrize("dataset_name", ["ozone", "tecator", "gasoline", "cookie"])
def test_path_matches_high_precision_reference(dataset_name):
    X, y = kpls.datasets.load(dataset_name)
    expected = load_reference(f"pls_{dataset_name}")
    result = kpls.PLS(len(expected["dof"]) - 1, noise=1.0).fit(X, y).result_
    np.testing.assert_allclose(result.path.dof, expected["dof"], rtol=0, atol=1e-6)
    np.testing.assert_allclose(result.path.rss, expected["rss"], rtol=1e-6)
    residual_traces = result.fit.path.compute_residual_traces()
    np.testing.assert_allclose(residual_traces, expected["residual_trace"], rtol=1e-6)
    for step, expected_coef in expected["coef"].items():
        step_result = result.at(int(step))
        assert_close(step_result.coef, expected_coef, rtol=1e-6)
        se = step_result.conf_int(adjust="none").se
        np.testing.assert_allclose(se, expected["se_per_sigma"][step], rtol=1e-6)


@pytest.mark.parametrize("dataset_name", ["ozone", "gasoline"])
def test_linear_kernel_has_dof_of_linear_pls(dataset_name):
    X, y = kpls.datasets.load(dataset_name)
    expected_dof = load_reference(f"pls_{dataset_name}")["dof"]
    result = kpls.KernelPLS(len(expected_dof) - 1, kernel="linear").fit(X, y).result_
    np.testing.assert_allclose(result.path.dof, expected_dof, rtol=0, atol=1e-6)


def test_fitted_values_match_r():
    result = kpls.PLS(30).fit(*kpls.datasets.load("tecator")).result_
    fitted = [result.at(step).fitted[:20] for step in (1, 5, 14, 30)]
    assert_close(np.transpose(fitted), load_reference("peers")["tecator_fitted"])


def test_path_beyond_rank_ends_at_least_squares(ozone):
    result = kpls.PLS(50).fit(*ozone).result_
    assert result.step == 12
    assert "rank" in result.notes[0]
    assert_close(result.coef, kpls.OLS().fit(*ozone).coef_)


def test_dof_above_row_count_is_reported_with_remedy():
    X, y = kpls.datasets.load("cookie")
    result = kpls.PLS(26).fit(X, y).result_
    assert result.dof > len(y)
    assert np.isnan(result.sigma)
    assert "not valid" in str(result.summary())
    with pytest.raises(ValueError, match="known σ"):
        result.conf_int()


def test_result_matches_dataset_stored_in_format_1(ozone):
    stored = xr.load_dataset(REFERENCE_DIRECTORY / "format_1.nc")
    current = kpls.PLS(4, noise="dof").fit(*ozone).result_.to_dataset()
    assert stored.format_version == current.format_version == 1
    xr.testing.assert_allclose(current[list(stored)], stored)
