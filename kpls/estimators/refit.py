"""Refitting a model to new responses, with its preprocessing, tuning and selection repeated."""

from dataclasses import dataclass, replace

import numpy as np

from ..core.data import Data
from ..inference.fit import Fit
from ..preprocessing.chain import PreprocessingChain
from ..utils.arrays import Array
from .problem import Problem
from .search import SearchConfig, run_searches


@dataclass(frozen=True, eq=False)
class Refitter:
    """A function that repeats a whole fit on the same X, as a permutation test requires.

    Attributes
    ----------
    config : SearchConfig
        The method, selection rule and folds of the original fit.
    problem : Problem
        Its training rows and fitted preprocessing.
    """

    config: SearchConfig
    problem: Problem

    @property
    def data(self) -> Data:
        """The preprocessed training rows."""
        return self.problem.data

    def __call__(self, responses: list[Array]) -> list[tuple[list[Fit], int]]:
        """Refit to each array in `responses`, of shape (n, responses_per_model).

        Return a pair for each array: the fit of each of its columns, and the selected step.
        """
        chain = self.problem.chain
        if chain and chain.uses_y:
            searches = []
            for Y in responses:
                searches += run_searches(self.config, self._refit_preprocessing(chain, Y), Y)
        else:
            searches = run_searches(self.config, self.problem, np.hstack(responses))
        return [(search.fits, search.selections[0].step) for search in searches]

    def _refit_preprocessing(self, chain: PreprocessingChain, Y: Array) -> Problem:
        """Return the problem with the supervised preprocessing `chain` refitted to `Y`."""
        refitted_chain, data = chain.refit_stages(self.data.raw_rows, Y, self.data.index)
        return replace(self.problem, data=data.with_row_metadata(self.data), chain=refitted_chain)
