"""`MultiResult`, the public interface to separate fits of several responses."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Never, Self

import numpy as np
import pandas as pd
import xarray as xr

from ..inputs.axis import format_labels
from ..report.builder import merge_summaries
from ..report.summary import Summary
from .responses import ResponseCollection
from .result import Result
from .stacking import stack_scalars
from .steps import SelectionRule
lazy from ..io.storage import save


def _build_unavailable_property(name: str) -> Any:
    """Return a property whose AttributeError points to the member `name` of a single response."""

    def raise_error(self: object) -> Never:
        raise AttributeError(f"{name} is for one response at a time: use result[response].{name}.")

    return property(raise_error)


@dataclass(frozen=True, eq=False)
class MultiResult(ResponseCollection[Result]):
    """One model for each response. ``result[name]`` is that response's `Result`.

    Its members are those of `Result`, with the extra dimension `response`. Shorter paths, and rows
    where a response is missing, are padded with NaN (flags with False). Any multiplicity adjustment
    is made separately for each response.

    Examples
    --------
    >>> import kpls
    >>> X, Y = kpls.datasets.load("tecator", response=["fat", "water"])
    >>> result = kpls.PLS(n_components=5).fit(X, Y).result_
    >>> result.coef.dims, result["fat"].step
    (('response', 'feature'), 5)
    """

    # The members of `Result` that cannot be stacked.
    filter_factors = _build_unavailable_property("filter_factors")
    held_out = _build_unavailable_property("held_out")
    inverse_transform = _build_unavailable_property("inverse_transform")
    jacobian = _build_unavailable_property("jacobian")
    plot = _build_unavailable_property("plot")
    settings = _build_unavailable_property("settings")
    values_and_spread = _build_unavailable_property("values_and_spread")

    @property
    def noise(self) -> xr.DataArray:
        """The name of the error covariance model, over `response`."""
        return stack_scalars([result.noise for result in self], self.responses)

    @property
    def path(self) -> xr.Dataset:
        """The DoF, RSS, sigma and information criteria, over `response` and `step`."""
        return self._stack([result.path for result in self])

    @property
    def cv(self) -> xr.Dataset:
        """The cross-validated errors and predictions of every step, also over `response`."""
        return self._stack([result.cv for result in self])

    @property
    def scores_by_step(self) -> xr.DataArray:
        """The criterion that the selection rule minimised, over `response` and `step`."""
        return self._stack([result.scores_by_step for result in self])

    @property
    def surface(self) -> xr.Dataset:
        """The `score`, `dof` and parameter over `response`, `gamma` (or `sparsity`) and `step`."""
        return self._stack([result.surface for result in self])

    @property
    def fitted(self) -> xr.DataArray:
        """The fitted values, over `response` and `sample`."""
        return self._stack([result.fitted for result in self])

    @property
    def residuals(self) -> xr.DataArray:
        """The residuals, over `response` and `sample`."""
        return self._stack([result.residuals for result in self])

    @property
    def leverage(self) -> xr.DataArray:
        """The leverages, over `response` and `sample`."""
        return self._stack([result.leverage for result in self])

    @property
    def scores(self) -> xr.DataArray:
        """The training rows' scores, over `response`, `sample` and `component`."""
        return self._stack([result.scores for result in self])

    @property
    def held_out_scores(self) -> xr.DataArray:
        """The cross-validated scores, over `response`, `sample` and `component`."""
        return self._stack([result.held_out_scores for result in self])

    @property
    def weights(self) -> xr.DataArray:
        """The weight vectors, over `response`, `feature` and `component`."""
        return self._stack([result.weights for result in self])

    @property
    def loadings(self) -> xr.DataArray:
        """The loadings of the scaled columns, over `response`, `feature` and `component`."""
        return self._stack([result.loadings for result in self])

    @property
    def y_loadings(self) -> xr.DataArray:
        """The slopes of y on the scores, over `response` and `component`."""
        return self._stack([result.y_loadings for result in self])

    @property
    def explained_variance(self) -> xr.Dataset:
        """The explained fractions of variance, `X` and `y`, over `response` and `component`."""
        return self._stack([result.explained_variance for result in self])

    @property
    def vip(self) -> xr.DataArray:
        """Variable importance in projection, over `response` and `feature`."""
        return self._stack([result.vip for result in self])

    @property
    def selectivity_ratio(self) -> xr.DataArray:
        """The selectivity ratios, over `response` and `feature`."""
        return self._stack([result.selectivity_ratio for result in self])

    @property
    def opls(self) -> xr.Dataset:
        """The predictive and y-orthogonal (OPLS) scores, weights and loadings of each response."""
        return self._stack([result.opls for result in self])

    def at(self, step: Any) -> Self:
        """Move to other steps of the same paths, without refitting.

        Parameters
        ----------
        step : int, sequence of int, dict, Series or DataArray
            One step for all the responses, or a step for each: in order, or by name.

        Returns
        -------
        MultiResult
        """
        steps = self._read_steps(step)
        results = tuple(result.at(step) for result, step in zip(self, steps, strict=True))
        return replace(self, results=results)

    def select(self, rule: SelectionRule) -> Self:
        """Move each response to the step that a rule selects for it, without refitting.

        Parameters
        ----------
        rule : str or callable
            A rule name, such as "cv", "cv-1se", "loo" or "bic", or a function from one response's
            `path` to scores or to a step.

        Returns
        -------
        MultiResult
        """
        return replace(self, results=tuple(result.select(rule) for result in self))

    def cov(self, intercept: bool = False) -> xr.DataArray:
        """Return the covariance of each response's coefficients.

        Parameters
        ----------
        intercept : bool, default False
            Whether to include the intercept, as the first entry.

        Returns
        -------
        DataArray
            Over `response`, `feature` and `feature_2`.
        """
        tables = [result.cov(intercept) for result in self]
        return self._stack(tables)

    def conf_int(
        self,
        level: float = 0.95,
        adjust: str = "max-t",
        *,
        intercept: bool = False,
        contrasts: Any = None,
        target: str = "truth",
        assume: str = "auto",
    ) -> xr.Dataset:
        """Return confidence intervals for each response's true coefficients.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level.
        adjust : {"max-t", "sidak", "bonferroni", "holm", "bh", "none"}, default "max-t"
            The multiplicity adjustment.
        intercept : bool, default False
            Whether to include the intercept, as the first entry.
        contrasts : array-like, DataFrame or dict, optional
            Linear combinations of the coefficients, one in each row.
        target : {"truth", "estimate"}, default "truth"
            Whether the intervals cover the true value, or the mean of the shrunken estimate.
        assume : {"auto", "nothing", "sparse", "dense"}, default "auto"
            The assumption about the true coefficients: "nothing" (least squares), "sparse" (few are
            nonzero) or "dense" (a normal prior). "auto" chooses by what X can identify.

        Returns
        -------
        Dataset
            `estimate`, `se`, any `corrected`, `lower`, `upper` and `p_value`, over `response` and
            either `feature` or `contrast`.
        """
        tables = [
            result.conf_int(
                level,
                adjust,
                intercept=intercept,
                contrasts=contrasts,
                target=target,
                assume=assume,
            )
            for result in self
        ]
        return self._stack(tables)

    def predict(
        self,
        X: Any = None,
        interval: str = "mean",
        level: float = 0.95,
        adjust: str = "none",
        *,
        target: str = "truth",
        derivative: int = 0,
        feature: Any = None,
        contrasts: Any = None,
        sample_weight: Any = None,
    ) -> xr.Dataset:
        """Return the predictions of each response, with intervals.

        Parameters
        ----------
        X : array-like, optional
            The rows to predict; by default the training rows.
        interval : {"mean", "observation", "cv"}, default "mean"
            An interval for the function; for a new observation; or for a new observation from the
            cross-validated residuals.
        level : float, default 0.95
            The confidence level.
        adjust : {"max-t", "sidak", "bonferroni", "holm", "bh", "none"}, default "none"
            The multiplicity adjustment. "max-t" gives a simultaneous band.
        target : {"truth", "estimate"}, default "truth"
            Whether the intervals cover the true value, or the mean of the shrunken estimate.
        derivative : int, default 0
            The order of the derivative along `feature`: 1, or 2 for a spline.
        feature : label, optional
            The column of X to differentiate by, if X has several.
        contrasts : array-like or DataFrame, optional
            Linear combinations of the predictions, one in each row.
        sample_weight : float or array-like, optional
            The precision weights of the new observations; by default 1.

        Returns
        -------
        Dataset
            `estimate`, `se`, any `corrected`, `lower` and `upper`, over `response` and `sample`.
            With `contrasts`, also `p_value`, and over `response` and `contrast`.
        """
        tables = [
            result.predict(
                X,
                interval,
                level,
                adjust,
                target=target,
                derivative=derivative,
                feature=feature,
                contrasts=contrasts,
                sample_weight=sample_weight,
            )
            for result in self
        ]
        return self._stack(tables, has_new_rows=X is not None)

    def effects(
        self,
        feature: Any = None,
        level: float = 0.95,
        adjust: str = "max-t",
        *,
        target: str = "truth",
    ) -> xr.Dataset:
        """Return the effect of one or two inputs on each response, with a confidence band.

        Parameters
        ----------
        feature : label or list of two labels, optional
            The input, if X has several. One gives its accumulated local effect, and two their
            partial dependence.
        level : float, default 0.95
            The confidence level.
        adjust : {"max-t", "sidak", "bonferroni", "holm", "bh", "none"}, default "max-t"
            The multiplicity adjustment.
        target : {"truth", "estimate"}, default "truth"
            Whether the intervals cover the true value, or the mean of the shrunken estimate.

        Returns
        -------
        Dataset
            `estimate`, `se`, any `corrected`, `lower` and `upper`, over `response`, `point` and any
            `point_2`. A response is NaN at the points of other responses.
        """
        tables = [result.effects(feature, level, adjust, target=target) for result in self]
        return self._stack(tables)

    def regions(
        self, level: float = 0.95, *, ordered: bool | str = "auto", random_state: Any = 0
    ) -> xr.Dataset:
        """Find the sets of columns that contain an effect on each response.

        Parameters
        ----------
        level : float, default 0.95
            The probability that every region has a column whose true coefficient is not zero.
        ordered : "auto" or bool, default "auto"
            Whether the columns form a spectrum. "auto" decides from X.
        random_state : int, default 0
            The seed of the posterior sampler, used unless least squares separates the columns.

        Returns
        -------
        Dataset
            `first`, `last`, `n_columns`, `probability` and `sign` over `response` and `region`, and
            `member` also over `feature`. Padding regions have an `n_columns` of 0.
        """
        tables = [
            result.regions(level, ordered=ordered, random_state=random_state) for result in self
        ]
        return self._stack(tables)

    def select_variables(
        self,
        level: float = 0.95,
        groups: int | Mapping[Any, Any] | None = None,
        assume: str = "auto",
        error: str = "fwer",
        *,
        random_state: Any = 0,
    ) -> xr.Dataset:
        """Test which variables have a true effect on each response.

        Parameters
        ----------
        level : float, default 0.95
            One minus the error rate.
        groups : int or dict, optional
            Column groups to test: a number of contiguous bands, or named sets of columns.
        assume : {"auto", "nothing", "sparse", "dense"}, default "auto"
            The assumption about the true coefficients: "nothing" (least squares), "sparse" (few are
            nonzero) or "dense" (a normal prior). "auto" chooses by what X can identify.
        error : {"fwer", "fdr"}, default "fwer"
            Whether to control the family-wise error rate or the false discovery rate.
        random_state : int, default 0
            The seed of the posterior sampler, used unless least squares separates the columns.

        Returns
        -------
        Dataset
            `p_value`, `selected` and, with coefficients, `estimate`, `se`, `lower` and `upper`,
            over `response` and either `feature` or `group`.
        """
        tables = [
            result.select_variables(level, groups, assume, error, random_state=random_state)
            for result in self
        ]
        return self._stack(tables)

    def bootstrap(
        self,
        kind: str = "residual",
        n_resamples: int = 1000,
        level: float = 0.95,
        adjust: str = "max-t",
        *,
        X: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> xr.Dataset:
        """Return bootstrap intervals for each response, with no bias correction.

        Parameters
        ----------
        kind : {"residual", "pairs"}, default "residual"
            Whether to resample residuals or rows.
        n_resamples : int, default 1000
            The number of bootstrap samples.
        level : float, default 0.95
            The confidence level.
        adjust : {"max-t", "sidak", "bonferroni", "holm", "bh", "none"}, default "max-t"
            The multiplicity adjustment.
        X : array-like, optional
            If passed, the intervals are for the predictions at these rows.
        random_state : int or Generator, default 0
            The random seed.
        n_jobs : int, optional
            The number of parallel jobs; -1 uses every core.

        Returns
        -------
        Dataset
            `estimate`, `se`, `lower`, `upper` and `p_value` over `response` and `feature`. With
            `X`, the first four over `response` and `sample`.
        """
        tables = [
            result.bootstrap(
                kind, n_resamples, level, adjust, X=X, random_state=random_state, n_jobs=n_jobs
            )
            for result in self
        ]
        return self._stack(tables, has_new_rows=X is not None)

    def jackknife(
        self,
        level: float = 0.95,
        adjust: str = "max-t",
        *,
        X: Any = None,
        n_jobs: int | None = None,
    ) -> xr.Dataset:
        """Return jackknife intervals for each response, with no bias correction.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level.
        adjust : {"max-t", "sidak", "bonferroni", "holm", "bh", "none"}, default "max-t"
            The multiplicity adjustment.
        X : array-like, optional
            If passed, the intervals are for the predictions at these rows.
        n_jobs : int, optional
            The number of parallel jobs; -1 uses every core.

        Returns
        -------
        Dataset
            `estimate`, `se`, `lower`, `upper` and `p_value` over `response` and `feature`. With
            `X`, the first four over `response` and `sample`.
        """
        tables = [result.jackknife(level, adjust, X=X, n_jobs=n_jobs) for result in self]
        return self._stack(tables, has_new_rows=X is not None)

    def permutation_test(
        self, n_permutations: int = 999, *, random_state: Any = 0, n_jobs: int | None = None
    ) -> xr.Dataset:
        """Test separately whether X predicts each response.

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
            `statistic` and `p_value` over `response`, and `permuted` and `permuted_step` over
            `response` and `permutation`.
        """
        tables = [
            result.permutation_test(n_permutations, random_state=random_state, n_jobs=n_jobs)
            for result in self
        ]
        return self._stack(tables)

    def transform(self, X: Any) -> xr.DataArray:
        """Project new rows onto each response's components.

        Parameters
        ----------
        X : array-like
            The rows, with the columns that were passed to ``fit``.

        Returns
        -------
        DataArray
            The scores, over `response`, `sample` and `component`.
        """
        tables = [result.transform(X) for result in self]
        return self._stack(tables, has_new_rows=True)

    def summary(
        self, level: float = 0.95, adjust: str = "max-t", *, target: str = "truth"
    ) -> Summary:
        """Return one report on all the responses.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level.
        adjust : {"max-t", "sidak", "bonferroni", "holm", "bh", "none"}, default "max-t"
            The multiplicity adjustment.
        target : {"truth", "estimate"}, default "truth"
            Whether the intervals cover the true value, or the mean of the shrunken estimate.

        Returns
        -------
        Summary
            Its table has the response as the outer level of its index. Facts that differ between
            the responses are separated by "|".
        """
        summaries = [result.summary(level, adjust, target=target) for result in self]
        return merge_summaries(summaries, self.responses, self.results[0].labels.method)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the models of all the responses to one netCDF file, which `kpls.load` opens.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing one is replaced atomically.
        """
        save(self, path)

    def _read_steps(self, step: Any) -> list[int]:
        """Return the argument of `at` as one step for each response, in order."""
        response_count = len(self.results)
        if isinstance(step, xr.DataArray) and step.indexes:
            step = step.to_series()
        if isinstance(step, Mapping | pd.Series):
            if len(step) != response_count or set(step.keys()) != set(self.responses):
                raise ValueError(
                    f"step must name each response once ({format_labels(self.responses)}), "
                    f"got {format_labels(step.keys())}."
                )
            step = [step[name] for name in self.responses]
        if np.shape(step) not in ((), (response_count,)):
            raise ValueError(
                f"step must be one number, or {response_count}: one for each response; "
                f"got shape {np.shape(step)}."
            )
        return np.broadcast_to(step, response_count).tolist()
