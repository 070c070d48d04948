"""Multiplicity adjustments ignore missing p-values."""

import numpy as np
import pytest

from kpls.inference.intervals import adjust_p_values


@pytest.mark.parametrize("adjust", ["bh", "holm", "sidak", "bonferroni"])
def test_nan_p_value_is_excluded_from_the_family(adjust):
    expected = np.insert(adjust_p_values(np.array([0.01, 0.04]), adjust), 1, np.nan)
    actual = adjust_p_values(np.array([0.01, np.nan, 0.04]), adjust)
    np.testing.assert_array_equal(actual, expected)
