"""Calls of LAPACK routines that check the status code, which SciPy only returns."""

from typing import Any

import numpy as np
from scipy.linalg import lapack


def call_lapack(routine: str, *arguments: Any, **options: Any) -> list[Any]:
    """Call the function of `scipy.linalg.lapack` named `routine`, such as "dpotrf".

    Return its outputs without the status code `info`, or raise LinAlgError if that is not 0.
    """
    *outputs, info = getattr(lapack, routine)(*arguments, **options)
    if info:
        raise np.linalg.LinAlgError(
            f"LAPACK's {routine} failed with info={info}: the matrix is singular or not positive "
            "definite, or an argument is invalid."
        )
    return outputs
