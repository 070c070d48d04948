"""The design that refits its preprocessing in each cross-validation fold and each resample."""

from dataclasses import dataclass, replace
from typing import override

import numpy as np

from .. import limits
from ..core.data import Data
from ..core.design import Design, Split
from ..core.path import Path
from ..utils.arrays import Array
from .chain import PreprocessingChain


@dataclass(frozen=True, eq=False)
class PreprocessedDesign(Design):
    """A design on the output of a preprocessing that is estimated from the training rows.

    Refitting the preprocessing on each subset of rows prevents leakage from the held-out rows.

    Attributes
    ----------
    inner : Design
        The method, on the preprocessed training rows.
    chain : PreprocessingChain
        The preprocessing, fitted to all training rows.
    targets : ndarray of shape (n, k) or None
        All responses of a joint fit, if `inner` fits only one of them. The chain is refitted
        with `targets` in place of the single response.
    """

    inner: Design
    chain: PreprocessingChain
    targets: Array | None = None

    @override
    def fit(self, y: Array) -> Path:
        return self.fit_all(y[:, None])[0]

    @override
    def fit_all(self, Y: Array) -> list[Path]:
        """Fit each column of Y.

        If the chain uses y, each path is marked `conditional`: its Jacobians hold the chain fixed.
        """
        paths = self.inner.fit_all(Y)
        for path in paths:
            path.conditional = path.conditional or self.chain.uses_y
        return paths

    @override
    def refine(self, path: Path, step: int) -> Design | None:
        """Return this design with `inner` refined, or None if `step` of `path` is adequate."""
        inner = self.inner.refine(path, step)
        return None if inner is None else replace(self, data=inner.data, inner=inner)

    @override
    def part(self, split: Split, y: Array) -> tuple[Design, Data]:
        """Return a fold's design and its test rows, both transformed by a refitted chain.

        `split` has the training and the test row indices, and `y` the response of every row.
        """
        design, chain = self._refit_chain(split[0], y)
        return design, chain(self.data.subset(split[1]).raw_rows)

    @override
    def estimate_resampled(
        self, rows: Array | None, responses: Array, step: int, new: Data | None
    ) -> Array:
        """Refit the chain and the method on the row indices `rows` (None for all), for each y.

        `responses`, of shape (k, n), has one y in each row. Return one row for each y: the
        predictions of `step` at the rows `new` or, without `new`, its intercept and coefficients.
        """
        if rows is None:
            if not self.chain.uses_y:  # same rows and no use of y: the chain cannot change
                return self.inner.estimate_resampled(None, responses, step, new)
            rows = np.arange(self.data.n)
        estimates = []
        for y in limits.show_progress(responses, "Refitting"):
            design, chain = self._refit_chain(rows, y)
            new_data = None if new is None else chain(new.raw_rows)
            estimate = design.estimate_resampled(None, y[None, rows], step, new_data)[0]
            estimates.append(self._align_coefficients(estimate, chain) if new is None else estimate)
        return np.array(estimates)

    def _refit_chain(self, rows: Array, y: Array) -> tuple[Design, PreprocessingChain]:
        """Refit the chain on the row indices `rows`. Return `inner` on its output, and the chain.

        `y` has the response of every training row.
        """
        subset = self.data.subset(rows)
        targets = y if self.targets is None else self.targets
        chain, data = self.chain.refit_stages(subset.raw_rows, targets[rows], subset.index)
        return self.inner.on(data.with_row_metadata(subset)), chain

    def _align_coefficients(self, coefficients: Array, refitted_chain: PreprocessingChain) -> Array:
        """Reorder (intercept, slopes) from the columns of `refitted_chain` to those of `chain`.

        A column that the refitted chain dropped gets the slope 0.
        """
        labels = self.chain.layout.columns.labels
        refitted_labels = refitted_chain.layout.columns.labels
        if labels.equals(refitted_labels):
            return coefficients
        # get_indexer returns -1 for a dropped column, which selects the appended 0.
        slopes = np.r_[coefficients[1:], 0][refitted_labels.get_indexer(labels)]
        return np.r_[coefficients[0], slopes]
