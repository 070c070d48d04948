"""The general solvers, which are correct for every basis and filter family.

There is one for each task of a `SpectralDesign`: fitting paths, cross-validation and resampling.
Each specialized solver is a subclass that returns the same numbers faster in a special case.
`dispatch.select_solvers` chooses among them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..bases.basis import Basis
from ..core.data import Data
from ..core.design import Design, Split
from ..core.path import Path
from ..filters.families import FilterFamily
from ..utils.arrays import Array
from .spectral_path import SpectralPath

if TYPE_CHECKING:
    from .dispatch import SpectralDesign


@dataclass(eq=False)
class SpectralSolver:
    """Fit paths by decomposing `basis` and applying the filters of `family`."""

    basis: Basis
    family: FilterFamily

    def fit_paths(self, Y: Array) -> list[Path]:
        """Return the path of each column of `Y`, which has shape (rows, responses)."""
        responses = self.basis.project_response(Y)
        filters = self.family.build_filters(self.basis.spectrum, responses)
        return [
            SpectralPath(self.basis, self.family, y, response=response, filter_=filter_)
            for y, response, filter_ in zip(
                np.ascontiguousarray(Y.T), responses.split_responses(), filters, strict=True
            )
        ]

    def fit_predict(self, Y: Array, new_data: Data, step_count: int) -> Array:
        """Fit each column of `Y` and predict `new_data`, without building any path.

        The result covers the first `step_count` steps: (responses, new rows, step_count).
        """
        responses = self.basis.project_response(Y)
        solutions = self.family.compute_solutions(self.basis.spectrum, responses, step_count)
        unpenalized_coef = responses.unpenalized_coef.repeat(step_count, axis=1)
        predictor = self.basis.build_predictor(unpenalized_coef, np.concatenate(solutions).T)
        predictions = np.concatenate([predictor(X) for _, X in new_data.iter_blocks()])
        return predictions.reshape(new_data.n, -1, step_count).transpose(1, 0, 2)


@dataclass(eq=False)
class FoldSolver:
    """Cross-validate by refitting `design` on the training rows of each split.

    In every method, `Y` has shape (rows, responses), a split is a pair of training and test row
    indices, and `step_count` is the number of leading steps of the path to evaluate.
    """

    design: SpectralDesign

    def predict_folds(self, Y: Array, splits: Iterable[Split], step_count: int) -> Iterator[Array]:
        """Yield the predictions of each split, of shape (responses, test rows, step_count)."""
        return Design.predict_all_held_out(self.design, Y, splits, step_count)

    def sum_squared_errors(
        self, Y: Array, splits: Iterable[Split], step_count: int
    ) -> Iterator[Array] | None:
        """Yield the weighted test sums of squares of each split, (responses, step_count).

        Return None if the solver can obtain the sums only from the predictions.
        """
        return None

    def refit_fold(self, Y: Array, step_count: int, split: Split) -> Array:
        """Return the predictions of one split by refitting, as a fallback for subclasses."""
        return next(Design.predict_all_held_out(self.design, Y, [split], step_count))


@dataclass(eq=False)
class ResamplingSolver:
    """Fit `design` to many simulated or resampled responses, one at a time."""

    design: Design

    def estimate_responses(self, responses: Array, step: int, X: Array | None) -> Array:
        """Return one row of estimates at `step` for each row of `responses`.

        The estimates are the predictions at `X` or, if it is None, the intercept and coefficients.
        """
        return Design.estimate_responses(self.design, responses, step, X)
