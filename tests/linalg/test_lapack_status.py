"""The status code of a LAPACK routine is checked."""

import numpy as np
import pytest

from kpls.linalg.lapack import call_lapack


def test_lapack_failure_raises():
    indefinite_matrix = np.array([[1.0, 2.0], [2.0, 1.0]])
    with pytest.raises(np.linalg.LinAlgError, match="dpotrf failed with info=2"):
        call_lapack("dpotrf", indefinite_matrix)
