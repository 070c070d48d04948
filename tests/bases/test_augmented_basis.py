"""A basis with extra vectors of eigenvalue zero."""

import numpy as np
from support import assert_close, make_regression_data

import kpls
from kpls.bases.augmented import AugmentedBasis
from kpls.bases.linear import DenseBasis


def test_rebuild_returns_inner_basis_of_new_rows():
    data = kpls.Data(make_regression_data()[0])
    augmented = AugmentedBasis(DenseBasis(data, scale_power=1), np.empty((data.n, 0)))
    subset = data.subset(np.arange(20))
    expected = DenseBasis(subset, scale_power=1)
    assert_close(augmented.rebuild(subset).spectrum.values, expected.spectrum.values)
