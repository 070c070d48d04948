"""The two operations of the benchmarks that the public API of kpls does not offer."""

import kpls
from kpls.inference import max_t
from kpls.inference.functionals import build_accumulated_local_effect


def clear_max_t_cache():
    """Discard the cached max-t distributions, so that each timed run includes their simulation."""
    max_t._simulate_cached.cache_clear()


def compute_true_effect(true_function, X, column_index):
    """Return the accumulated local effect of one column of `X` on `true_function`.

    It is evaluated at the points that `Result.effects` uses for a model fitted on `X`.
    `true_function` maps an array of shape (rows, columns) to one of shape (rows,).
    """
    functional = build_accumulated_local_effect(kpls.Data(X), column_index)
    return functional.contrasts @ true_function(functional.X)
