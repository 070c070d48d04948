"""`JointResult`, the public interface to a fit whose responses share their components."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self, override

import numpy as np
import xarray as xr

from ..core.jacobians import Jacobian
from ..covariance.joint_responses import estimate_noise_correlation
from ..inputs.fit_labels import Labels
from ..inputs.xarray_output import build_data_array
from ..model_selection.criteria import select_joint_step
from .multi import MultiResult
from .permutation import run_permutation_test
from .result import Result
from .steps import SelectionRule
lazy from ..plot import Plots


def select_shared_step(results: Sequence[Result], rule: SelectionRule) -> tuple[Result, ...]:
    """Move the `results` of one model's responses to the step that `rule` selects for all."""
    fits = [result.fit for result in results]
    selections = select_joint_step(fits, rule, results[0]._refit_spec.is_classifier)
    return tuple(
        result._replace_selection(selection, rule)
        for result, selection in zip(results, selections, strict=True)
    )


class JointResult(MultiResult):
    """The result of `PLS2`: a `MultiResult` whose step and components are shared by the responses.

    The shared members have no dimension `response`. Each score is signed to rise with the first
    response. Standard errors count the noise of all the responses, since each shapes the
    components.

    Examples
    --------
    >>> import kpls
    >>> X, Y = kpls.datasets.load("tecator", response=["fat", "water"])
    >>> result = kpls.PLS2(n_components=5).fit(X, Y).result_
    >>> result.step, result.scores.shape, result.y_loadings.shape
    (5, (215, 5), (2, 5))
    """

    @override
    def __repr__(self) -> str:
        return repr(self._first_result)

    @property
    def _first_result(self) -> Result:
        """The result of the first response, which supplies the shared members."""
        return self.results[0]

    @property
    def labels(self) -> Labels:
        """The row and column labels, and the fitted preprocessing."""
        return self._first_result.labels

    @property
    @override
    def step(self) -> int:
        """The number of components."""
        return self._first_result.step

    @property
    @override
    def parameter(self) -> float:
        """The complexity parameter, `n_components`."""
        return self._first_result.parameter

    @property
    @override
    def settings(self) -> dict[str, Any]:
        """The settings that the method chose, by name."""
        return self._first_result.settings

    @property
    @override
    def scores_by_step(self) -> xr.DataArray:
        """The pooled held-out error that the selection rule minimised, over `step`."""
        return self._first_result.scores_by_step

    @property
    @override
    def scores(self) -> xr.DataArray:
        """The training rows' scores, over `sample` and `component`."""
        return self._first_result.scores

    @property
    @override
    def held_out_scores(self) -> xr.DataArray:
        """The cross-validated scores, over `sample` and `component`."""
        return self._first_result.held_out_scores

    @property
    @override
    def weights(self) -> xr.DataArray:
        """The weight vectors, over `feature` and `component`."""
        return self._first_result.weights

    @property
    @override
    def loadings(self) -> xr.DataArray:
        """The loadings of the scaled columns, over `feature` and `component`."""
        return self._first_result.loadings

    @property
    @override
    def explained_variance(self) -> xr.Dataset:
        """The fractions of variance explained, over `component`.

        `X` is for the scaled columns. `y` is also over `response`.
        """
        y_fractions = self._stack([result.explained_variance["y"] for result in self])
        return self._first_result.explained_variance.assign(y=y_fractions)

    @property
    @override
    def vip(self) -> xr.DataArray:
        """Variable importance in projection for the scaled responses together, over `feature`.

        ``result[name].vip`` is the importance for one response.
        """
        multipliers = self._first_result.fit.path.joint_fit.components.response_multipliers
        explained_ss = multipliers**2 @ [result._components.explained_y for result in self]
        vip = self._first_result._components.compute_vip(explained_ss)
        return build_data_array(vip, self.labels.features, "feature", "vip")

    @property
    def noise_cov(self) -> xr.DataArray:
        """The covariance of the responses' noise, over `response` and `response_2`."""
        sigmas, correlation = estimate_noise_correlation(self._first_result.fit, self.step)
        covariance = correlation * np.outer(sigmas, sigmas)
        names = self.responses.to_flat_index().to_numpy()
        coords = {"response": names, "response_2": names}
        return xr.DataArray(covariance, coords, list(coords), "noise_cov")

    @property
    @override
    def plot(self) -> Plots:
        """The figures of the shared components. ``result[name].plot`` has those of a response."""
        return Plots(self)

    @override
    def at(self, step: Any) -> Self:
        """Move all the responses to another step, without refitting.

        Parameters
        ----------
        step : int
            The number of components.

        Returns
        -------
        JointResult
        """
        return replace(self, results=tuple(result.at(step) for result in self))

    @override
    def select(self, rule: SelectionRule) -> Self:
        """Move to the step that a rule selects for all the responses, without refitting.

        Parameters
        ----------
        rule : {"cv", "cv-1se", "loo"}
            It is applied to the mean of the held-out errors, each relative to the variance of its
            response.

        Returns
        -------
        JointResult
        """
        return replace(self, results=select_shared_step(self.results, rule))

    @override
    def transform(self, X: Any) -> xr.DataArray:
        """Project new rows onto the shared components.

        Parameters
        ----------
        X : array-like
            The rows, with the columns that were passed to ``fit``.

        Returns
        -------
        DataArray
            The scores, over `sample` and `component`.
        """
        return self._first_result.transform(X)

    @override
    def inverse_transform(self, scores: Any) -> xr.DataArray:
        """Reconstruct rows from their scores. Variation outside the components is lost.

        Parameters
        ----------
        scores : array-like of shape (rows, components)
            Scores such as `transform` returns.

        Returns
        -------
        DataArray
            Over `sample` and `feature`, in the units of X after any preprocessing.
        """
        return self._first_result.inverse_transform(scores)

    @override
    def jacobian(self, X: Any = None) -> Jacobian:
        """Return the derivative of all the fitted values, or of predictions, with respect to Y.

        Parameters
        ----------
        X : array-like, optional
            The rows to predict; by default the training rows.

        Returns
        -------
        Jacobian
            A linear operator of shape (responses × rows of X, responses × training rows). Its rows
            and columns run through one response and then the next, as ``Y.ravel("F")`` does.
        """
        new_X = None if X is None else self.labels.read_new_rows(X)[0].X
        return self._first_result.fit.path.joint_fit.build_jacobian(self.step, new_X)

    @override
    def permutation_test(
        self, n_permutations: int = 999, *, random_state: Any = 0, n_jobs: int | None = None
    ) -> xr.Dataset:
        """Test whether X predicts Y at all, by repeating the whole fit with the rows of Y permuted.

        Parameters
        ----------
        n_permutations : int, default 999
            The number of permutations.
        random_state : int or Generator, default 0
            The random seed.
        n_jobs : int, optional
            The number of parallel jobs; -1 uses every core.

        Returns
        -------
        Dataset
            The scalars `statistic` (its mean over the responses) and `p_value`, and `permuted` and
            `permuted_step` over `permutation`.
        """
        return run_permutation_test(self.results, n_permutations, random_state, n_jobs)
