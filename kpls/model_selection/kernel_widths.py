"""The search for one kernel width, `gamma`, by REML or by cross-validation.

Candidates are identified by an integer *exponent*: gamma is 2**exponent times its value under the
median heuristic.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ..bases.kernel import KernelBasis
from ..core.capabilities import SupportsLeaveOneOut, supports
from ..core.data import Data
from ..core.design import Design
from ..covariance.dependence import RowDependence
from ..covariance.groups import Groups, split_group_folds
from ..inference.mixed_model import diagonalize_whitened
from ..kernels.functions import Kernel, compute_sort_keys, select_representative_rows
from ..kernels.matrix import KernelMatrix
from ..utils.arrays import TINY, Array, divide_or_zero
from .cross_validation import CrossValidationResult, cross_validate, cross_validate_loo

# Cost thresholds
_MAX_SEARCH_ROWS = 800  # the default size of the subsample
_MAX_REML_ROWS = 400  # each width costs an eigendecomposition on these rows

# Statistical constants
_INITIAL_EXPONENTS = range(-4, 9, 2)
_MAX_ABS_EXPONENT = 16  # of the coarse search
_FOLD_COUNT = 5
_DEVIANCE_TIE_MARGIN = 0.5  # a smaller difference in deviance is no evidence for either width
# Subtracted for each step of a path. It outweighs any deviance, so a width loses if its path ends
# before the requested complexity.
_PATH_LENGTH_REWARD = 1e7


def _search_exponent(compute_deviance: Callable[[int], float]) -> int:
    """Return the exponent with the least deviance; among near ties, the one closest to zero.

    Search in steps of 2, extend the range while an end is best, and then try steps of 1.
    """
    deviances: dict[int, float] = {}

    def evaluate_exponents(*exponents: int) -> None:
        for exponent in exponents:
            try:
                deviances[exponent] = compute_deviance(exponent)
            except ValueError:  # such as an overflow, or a DoF that this width cannot reach
                deviances[exponent] = np.inf

    def find_best_exponent() -> int:
        threshold = min(deviances.values()) + _DEVIANCE_TIE_MARGIN
        return min((key for key, value in deviances.items() if value <= threshold), key=abs)

    evaluate_exponents(*_INITIAL_EXPONENTS)
    best = find_best_exponent()
    while best in (min(deviances), max(deviances)) and abs(best) < _MAX_ABS_EXPONENT:
        evaluate_exponents(best + 2 if best > 0 else best - 2)
        best = find_best_exponent()
    evaluate_exponents(best - 1, best + 1)
    return find_best_exponent()


class WidthSearch:
    """A subsample of the rows on which widths are compared. Responses share its decompositions.

    An argument `y` of a method is the response at all n rows, not only the subsample.

    Parameters
    ----------
    data : Data
        All n training rows.
    kernel : Kernel
        The kernel, whose own width is ignored.
    scale : float
        The power of its standard deviation by which each column is divided.
    dependence : RowDependence
        The dependence between the n rows.
    max_rows : int
        The largest size of the subsample.

    Attributes
    ----------
    rows : ndarray
        The ascending indices of the subsample.
    data : Data
        The subsample.
    kernel : Kernel
        The kernel with the gamma of the median heuristic.
    """

    def __init__(
        self,
        data: Data,
        kernel: Kernel,
        scale: float,
        dependence: RowDependence,
        max_rows: int = _MAX_SEARCH_ROWS,
    ):
        full_matrix = KernelMatrix(data, replace(kernel, gamma=None, gammas=None), scale)
        self.kernel = full_matrix.kernel
        self.scale = scale
        self.dependence = dependence.simplify()
        self.rows = np.sort(select_representative_rows(full_matrix.points, max_rows))
        self.data = data.subset(self.rows)
        self.data.raw = None  # widths are tuned without refitting the preprocessing in each fold
        self._sort_keys = compute_sort_keys(full_matrix.points[self.rows])
        self._bases: dict[int, KernelBasis] = {}  # by exponent

    def compute_gamma(self, exponent: int) -> float:
        """Return 2**`exponent` times the gamma of the median heuristic."""
        assert self.kernel.gamma is not None
        return self.kernel.gamma * 2.0**exponent

    def build_kernel(self, exponent: int) -> Kernel:
        """Return the kernel with the gamma of `exponent`."""
        return replace(self.kernel, gamma=self.compute_gamma(exponent))

    def maximize_reml(self, y: Array) -> float:
        """Return the gamma whose Gaussian process has the highest restricted likelihood."""
        rows, data = self._reml_subsample
        dependence = self.dependence.identify_replicates(y).subset(rows)

        def compute_deviance(exponent: int) -> float:
            if exponent not in self._bases:
                matrix = KernelMatrix(data, self.build_kernel(exponent), self.scale)
                self._bases[exponent] = KernelBasis(matrix)
            model = diagonalize_whitened(self._bases[exponent], y[rows], dependence)
            _, deviance = model.maximize_reml()
            return deviance

        return self.compute_gamma(_search_exponent(compute_deviance))

    @cached_property
    def _reml_subsample(self) -> tuple[Array, Data]:
        """A smaller subsample: its indices among all n rows, and its data."""
        positions = np.sort(select_representative_rows(self._sort_keys[:, None], _MAX_REML_ROWS))
        return self.rows[positions], self.data.subset(positions)

    def find_units(self, y: Array) -> Groups:
        """Return the sets of replicates in the subsample, or else each of its rows alone."""
        return self.dependence.identify_replicates(y).subset(self.rows).units

    def minimize_cv_error(self, build_design: Callable[[Kernel], Design], y: Array) -> float:
        """Return the gamma with the least cross-validated error at the last step of the path.

        `build_design` returns the method on the subsample for a kernel.
        """
        unit_count = self.find_units(y).count

        def compute_deviance(exponent: int) -> float:
            design = build_design(self.build_kernel(exponent))
            errors = self.cross_validate_design(design, y).error.clip(TINY)
            return unit_count * np.log(errors[-1]) - _PATH_LENGTH_REWARD * len(errors)

        return self.compute_gamma(_search_exponent(compute_deviance))

    def cross_validate_design(self, design: Design, y: Array) -> CrossValidationResult:
        """Cross-validate a `design` on the subsample, extending its path if that is too short."""
        y = y[self.rows]
        path = design.fit(y)
        if self.dependence.is_independent and supports(path, SupportsLeaveOneOut):
            return cross_validate_loo(path)
        # Rank the rows by value, so that the folds depend on neither their order nor rounding.
        keys = divide_or_zero(self._sort_keys, self._sort_keys.std()).round(6)
        ranks = np.lexsort([y, keys]).argsort()
        blocks = self.dependence.subset(self.rows).order_blocks(ranks)
        splits = partial(split_group_folds, blocks, _FOLD_COUNT)
        while True:
            held_out = cross_validate(design, y, splits, len(path))
            refined_design = design.refine(path, int(held_out.error.argmin()))
            if refined_design is None:
                return held_out
            design = refined_design
            path = design.fit(y)
