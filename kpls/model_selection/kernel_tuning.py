"""The choice of a method's kernel: its type, and either one gamma or one for each input.

An argument `rule` is one of `GAMMA_RULES`, or None if the user specified gamma.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from statistics import geometric_mean

import numpy as np

from ..core.data import Data
from ..core.design import Design
from ..covariance.dependence import RowDependence
from ..kernels.functions import Kernel
from ..utils.arrays import TINY, Array
from .kernel_scales import MAX_SCALED_INPUTS, learn_scales
from .kernel_widths import WidthSearch

GAMMA_RULES = "auto", "shared", "learned", "median"

# Numerical tolerances
_FAILED_FIT_LOSS = 1e120  # a squared error above any that the limits on the magnitude of y allow

# Statistical constants, all heuristic
# The deviance added for each learned scale, since it was fitted to the rows that are held out.
_LEARNED_SCALE_PENALTY = 2.0
_MIN_UNITS_FOR_SCALES = 20  # the independent observations that "auto" needs to learn scales
# The multiples of the REML gamma that are also tried. A larger gamma can extrapolate erratically
# on spectra.
_GAMMA_FACTORS = 1 / 16, 1 / 4, 4
_MIN_DEVIANCE_GAIN = 4  # by which such a multiple must be better
_NEAR_LINEAR_EXPONENT = -14  # at 2**this times the median heuristic, a fit is almost linear
_NONLINEARITY_Z_SCORE = 1.5  # by which a fit to many inputs must beat the almost linear fit


@dataclass(frozen=True, eq=False)
class KernelTuner:
    """Compares kernels by cross-validation on a subsample, whose decompositions responses share.

    Attributes
    ----------
    data : Data
        The n training rows.
    dependence : RowDependence
        The dependence between them.
    get_scale_power : callable
        For a kernel, the power of its standard deviation by which each column is divided.
    build_design : callable
        Returns the method for some data and a kernel.
    has_fixed_complexity : bool
        Whether the user set the complexity, so that only the last step of a path counts.
    """

    data: Data
    dependence: RowDependence
    get_scale_power: Callable[[Kernel], float]
    build_design: Callable[[Data, Kernel], Design]
    has_fixed_complexity: bool
    _searches: dict[Kernel, WidthSearch] = field(default_factory=dict, init=False)
    _subset_tuners: dict[bytes, KernelTuner] = field(default_factory=dict, init=False)

    def select_joint_kernel(self, kernels: list[Kernel], rule: str | None, Y: Array) -> Kernel:
        """Return one tuned kernel from `kernels` for all columns of `Y` (n, responses).

        If the responses disagree, it is the first one's with the geometric mean of their gammas.
        """
        rows = self.dependence.identify_replicates(Y[:, 0]).find_distinct_rows(self.data, Y)
        if rows is not None:
            return self._get_subset_tuner(rows).select_joint_kernel(kernels, rule, Y[rows])
        selected = [self._select_kernel(kernels, rule, y) for y in np.ascontiguousarray(Y.T)]
        first = selected[0]
        if all(kernel == first for kernel in selected[1:]):
            return first
        return replace(first, gamma=geometric_mean(kernel.gamma or 1 for kernel in selected))

    def _get_subset_tuner(self, rows: Array) -> KernelTuner:
        """Return the cached tuner on `rows`, the indices of one row from each set of copies."""
        key = rows.tobytes()
        if key not in self._subset_tuners:
            data = self.data.subset(rows).with_copy_count(1)
            dependence = self.dependence.subset(rows)
            self._subset_tuners[key] = replace(self, data=data, dependence=dependence)
        return self._subset_tuners[key]

    def _select_kernel(self, kernels: list[Kernel], rule: str | None, y: Array) -> Kernel:
        """Return the candidate, over `kernels` and the gammas of `rule`, that predicts `y` best."""

        @cache
        def get_losses(kernel: Kernel) -> Array:
            return self._compute_losses(self._get_search(kernels[0]), y, kernel)

        def compute_deviance(kernel: Kernel) -> float:
            losses = get_losses(kernel)
            penalty = _LEARNED_SCALE_PENALTY * kernel.is_learned * len(kernel.gammas or ())
            return len(losses) * np.log(losses.mean()) + penalty

        def is_significantly_better(kernel: Kernel, baseline: Kernel, z_score: float) -> bool:
            gains = get_losses(baseline) - get_losses(kernel)
            return bool(gains.sum() > z_score * np.sqrt(len(gains)) * gains.std())

        candidates = [tuned for kernel in kernels for tuned in self._tune_gamma(kernel, rule, y)]
        best = candidates[0] if len(candidates) == 1 else min(candidates, key=compute_deviance)
        uses_reml_width = rule in ("auto", "shared") and not self.has_fixed_complexity
        if not uses_reml_width or best.is_learned or not best.has_width:
            return best

        # The REML width suits a Gaussian process. The method's own path may end before it reaches
        # that fit, and outliers distort a likelihood, so prefer a width that predicts much better.
        neighbors = (replace(best, gamma=(best.gamma or 1) * factor) for factor in _GAMMA_FACTORS)
        improvements = [
            kernel
            for kernel in neighbors
            if compute_deviance(kernel) < compute_deviance(best) - _MIN_DEVIANCE_GAIN
            and is_significantly_better(kernel, best, z_score=1)
        ]
        best = min(improvements, key=compute_deviance, default=best)
        if self._input_count <= MAX_SCALED_INPUTS:
            return best

        # With many inputs new rows often lie outside the data, where a nonlinear fit is unstable.
        search = self._get_search(replace(best, gamma=None))
        linear_gamma = min(search.compute_gamma(_NEAR_LINEAR_EXPONENT), best.gamma or 1)
        near_linear = replace(best, gamma=linear_gamma)
        is_nonlinear = is_significantly_better(best, near_linear, _NONLINEARITY_Z_SCORE)
        return best if is_nonlinear else near_linear

    @property
    def _input_count(self) -> int:
        """The number of columns that enter the kernel."""
        return self.data.p - len(self.data.covariates)

    def _get_search(self, kernel: Kernel) -> WidthSearch:
        if kernel not in self._searches:
            scale_power = self.get_scale_power(kernel)
            self._searches[kernel] = WidthSearch(self.data, kernel, scale_power, self.dependence)
        return self._searches[kernel]

    def _tune_gamma(self, kernel: Kernel, rule: str | None, y: Array) -> list[Kernel]:
        """Return the candidates of `rule`: `kernel` with one gamma, one for each input, or both."""
        if rule in (None, "median") or not kernel.has_width:
            return [kernel]
        search = self._get_search(kernel)
        if rule == "learned" and kernel.is_local:
            return [learn_scales(search, y)]
        if self.has_fixed_complexity:  # the REML width suits only the REML complexity
            gamma = search.minimize_cv_error(partial(self.build_design, search.data), y)
        else:
            gamma = search.maximize_reml(y)
        candidates = [replace(kernel, gamma=gamma)]
        if (
            rule == "auto"
            and kernel.is_local
            and 1 < self._input_count <= MAX_SCALED_INPUTS
            and self.dependence.identify_replicates(y).unit_count >= _MIN_UNITS_FOR_SCALES
        ):
            candidates.append(learn_scales(search, y))
        return candidates

    def _compute_losses(self, search: WidthSearch, y: Array, kernel: Kernel) -> Array:
        """Return the held-out squared error of each row, or set of replicates, of the subsample.

        It is taken at the best step of the path, or at the last if the complexity is fixed.
        """
        units = search.find_units(y)
        try:
            held_out = search.cross_validate_design(self.build_design(search.data, kernel), y)
            step = -1 if self.has_fixed_complexity else int(np.nanargmin(held_out.error))
        except ValueError:  # such as a DoF that this kernel cannot reach
            return np.full(units.count, _FAILED_FIT_LOSS)
        losses = np.nan_to_num(held_out.compute_losses(step), nan=_FAILED_FIT_LOSS)
        return units.compute_means(losses[np.argsort(held_out.rows)]) + TINY
