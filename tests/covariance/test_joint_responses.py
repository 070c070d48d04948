"""The error covariance between the responses of a joint fit."""

import numpy as np
import pytest
from support import assert_close

import kpls


@pytest.mark.parametrize("response_scales", [(1, 100), (100, 1)])
def test_noise_covariance_under_replicates_has_the_sigma_of_each_response(response_scales, rng):
    samples = np.arange(90) // 3
    sample_X = rng.normal(size=(30, 4))
    sample_Y = (sample_X[:, :2] + rng.normal(size=(30, 2))) * response_scales
    X = sample_X[samples] + 0.05 * rng.normal(size=(90, 4))
    result = kpls.PLS2(2).fit(X, sample_Y[samples], groups=samples).result_
    assert_close(np.sqrt(np.diag(result.noise_cov)), result.sigma)
