"""`Result`, the public interface to a fit of one response.

Its methods document the tables, and delegate their construction to the other modules here.
"""

import os
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import xarray as xr

from ..core.capabilities import SupportsJointResponses, supports
from ..core.data import Data
from ..core.jacobians import Jacobian
from ..diagnostics.components import LatentComponents
from ..diagnostics.metrics import Metrics
from ..diagnostics.outlier_limits import OutlierColumns
from ..diagnostics.outliers import OutlierScreening
from ..inference import resampling
from ..inference.bias_correction import BiasCorrectedInference
from ..inference.fit import Fit
from ..inputs.fit_labels import Labels
from ..inputs.xarray_output import build_data_array
from ..model_selection.criteria import StepSelection
from ..model_selection.cross_validation import CrossValidationResult
from ..report.notes import describe_columns, describe_fit
from ..report.summary import Summary
from ..utils.arrays import Array
from ..utils.validation import validate_integer
from ..variable_selection.dispatch import VariableSelector
from . import coefficient_tables, component_tables, functional_tables, selection_tables, steps
from .component_tables import label_component_matrix
from .data_checks import find_row_number_columns, has_undeclared_replicates
from .export import build_result_dataset
from .input_mapping import InputMapping
from .model_parts import FittedParts
from .outlier_tables import flag_inputs
from .permutation import RefitSpec, run_permutation_test
from .prediction_model import PredictionModel
from .resampling_tables import build_resampling_table
from .steps import SelectionRule
from .summary_tables import build_summary
lazy from ..io.storage import save
lazy from ..plot import Plots


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A model of one response: a path of fits from simple to complex, at one selected step.

    An estimator's ``result_`` is one. It is immutable, and every table that it returns is a new
    xarray object. Tables use the dimensions `sample` (rows), `feature` (columns, after any
    preprocessing), `step` and `component`. At step 0 the dimension `component` is empty.

    Attributes
    ----------
    fit : Fit
        The path, the response and the noise model, as unlabelled arrays.
    labels : Labels
        The row and column labels, and the fitted preprocessing.
    selection : StepSelection
        The selected step, and the rule and scores that selected it.
    inference : BiasCorrectedInference
        The source of limits for true values. It does not depend on the step, so the results
        that `at` and `select` return share it.

    Examples
    --------
    >>> import kpls
    >>> X, y = kpls.datasets.load("ozone")
    >>> result = kpls.PLS(n_components=4).fit(X, y).result_
    >>> round(result.dof, 3), round(result.at(1).dof, 3)
    (12.157, 3.712)
    >>> result.scores.shape, result.loadings.dims
    ((203, 4), ('feature', 'component'))
    """

    fit: Fit
    labels: Labels
    selection: StepSelection
    inference: BiasCorrectedInference
    _refit_spec: RefitSpec
    _surface: xr.Dataset | None = None

    def __repr__(self) -> str:
        return (
            f"<kpls result: {self.labels.method} at step {self.step}, "
            f"chosen by {self.selection.rule}>"
        )

    # The path, and the selected step

    @property
    def step(self) -> int:
        """The index of the selected fit on the path."""
        return self.selection.step

    @property
    def parameter(self) -> float:
        """The complexity parameter at this step, such as `n_components` or `alpha`."""
        return self.fit.path.values[self.step].item()

    @property
    def dof(self) -> float:
        """The degrees of freedom, trace ∂ŷ/∂y, intercept included and not clipped."""
        return float(self.fit.path.dof[self.step])

    @property
    def sigma(self) -> float:
        """The standard deviation of the noise at unit weight; NaN if the step is not valid."""
        return self._model.parts.sigma

    @property
    def noise(self) -> str:
        """The name of the error covariance model behind `cov` and `se`.

        It is "dof", "residual", "known" or "robust"; or, with groups, "clustered", "correlated"
        or "replicates". A table with ``target="truth"`` names its own in the attribute `noise`.
        """
        return self.fit.get_covariance(self.step).name

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that the method chose: solver, gamma, rank, trace_left_out, knots."""
        return deepcopy(dict(self.fit.path.settings))

    @property
    def notes(self) -> tuple[str, ...]:
        """Caveats about the selected step, the standard errors and the training data."""
        has_replicates = has_undeclared_replicates(self.fit, self.labels.samples)
        return (
            *describe_fit(self.fit, self.selection, has_undeclared_replicates=has_replicates),
            *describe_columns(self.labels, find_row_number_columns(self.fit, self.labels)),
        )

    @property
    def path(self) -> xr.Dataset:
        """The variables `dof`, `rss`, `sigma`, `valid`, `aic`, `bic`, `gmdl`, `gcv` over `step`.

        The complexity parameter is a coordinate. An approximate solver adds its error estimates.
        """
        return steps.build_path_dataset(self.fit, notes=" ".join(self.fit.path.notes))

    @property
    def cv(self) -> xr.Dataset:
        """The cross-validation of every step.

        It has the mean squared `error` and `error_se` over `step`, `fold_error` over `fold` and
        `step`, the held-out `prediction` over `sample` and `step`, and each row's fold as
        `held_out_in` over `sample`.
        """
        return steps.build_cv_dataset(self.fit, self.held_out, self.labels.samples)

    @property
    def held_out(self) -> CrossValidationResult:
        """The unlabelled arrays behind `cv`."""
        return steps.get_cross_validation(self.fit, self.selection)

    @property
    def scores_by_step(self) -> xr.DataArray:
        """The criterion that the selection rule minimised, over `step`."""
        return steps.label_step_scores(self.fit, self.selection)

    @property
    def surface(self) -> xr.Dataset:
        """The `score`, `dof` and parameter of a grid, over `gamma` (or `sparsity`) and `step`."""
        if self._surface is None:
            raise ValueError(
                "There is a surface only if gamma or sparsity is a list, and this "
                f"{self.labels.method} was fitted without one."
            )
        return self._surface.copy(deep=True)

    def at(self, step: int) -> Result:
        """Move to another step of the same path, without refitting.

        Parameters
        ----------
        step : int
            The index on the path. For a method with components, it is their number.

        Returns
        -------
        Result
            A new result, whose selection rule is "fixed".
        """
        step = steps.validate_step(self.fit, step)
        selection = StepSelection(step, "fixed", held_out=self.selection.held_out)
        return self._replace_selection(selection, step)

    def select(self, rule: SelectionRule) -> Result:
        """Move to the step that a rule selects, without refitting.

        Parameters
        ----------
        rule : str or callable
            "cv", "cv-1se", "loo", "reml", "gcv", "aic", "bic" or "gmdl"; a criterion followed by
            "-unguarded" or "-naive"; or a function from `path` to scores or to a step.

        Returns
        -------
        Result
            A new result at that step.
        """
        return self._replace_selection(steps.apply_rule(self.fit, rule), rule)

    # Fitted values and coefficients

    @property
    def fitted(self) -> xr.DataArray:
        """The fitted values ŷ, over `sample`."""
        return self._label_samples(self.fit.path.fitted(self.step), "fitted")

    @property
    def residuals(self) -> xr.DataArray:
        """The residuals y − ŷ, over `sample`."""
        return self._label_samples(self.fit.y - self.fit.path.fitted(self.step), "residual")

    @property
    def leverage(self) -> xr.DataArray:
        """The leverages ∂ŷᵢ/∂yᵢ, over `sample`. They sum to `dof`."""
        return self._label_samples(self.jacobian().diagonal(), "leverage")

    @property
    def coef(self) -> xr.DataArray:
        """The coefficients over `feature`, in the units of y and of X after any preprocessing."""
        return self._label_features(self.fit.path.coefficients(self.step)[1:], "coef")

    @property
    def intercept(self) -> float:
        """The intercept: ``X @ coef + intercept`` is the prediction."""
        return float(self.fit.path.coefficients(self.step)[0])

    def jacobian(self, X: Any = None) -> Jacobian:
        """Return the derivative of the fitted values, or of predictions, with respect to y.

        Parameters
        ----------
        X : array-like, optional
            The rows to predict; by default the training rows.

        Returns
        -------
        Jacobian
            A linear operator of shape (rows of X, training rows). ``to_dense()`` gives the matrix.
        """
        training_data = self.fit.data
        if X is None:
            jacobian = self.fit.get_jacobian(self.step)
            row_scale = 1 / training_data.sqrt_weights
        else:
            data, _ = self.labels.read_new_rows(X)
            jacobian = self.fit.get_prediction_jacobian(self.step, data.X)
            row_scale = None
        if not training_data.is_weighted:
            return jacobian
        # The fit's Jacobians act on y times the square root of the weights.
        return jacobian.scale_axes(row_scale, training_data.sqrt_weights)

    def cov(self, intercept: bool = False) -> xr.DataArray:
        """Return the delta-method covariance of the model's coefficients.

        Parameters
        ----------
        intercept : bool, default False
            Whether to include the intercept, as the first entry.

        Returns
        -------
        DataArray
            Over `feature` and `feature_2`. With constant noise it is σ²AAᵀ, where A = ∂coef/∂y.
        """
        return coefficient_tables.build_covariance_table(self, intercept)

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
        """Return confidence intervals for the true coefficients, corrected for shrinkage bias.

        A coefficient that is not identifiable has NaN limits. It is left out of the family of
        tests, as covariates are.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level: of the whole family, unless `adjust` is "none".
        adjust : {"max-t", "sidak", "bonferroni", "holm", "bh", "none"}, default "max-t"
            The multiplicity adjustment. "holm" (with Bonferroni limits) and "bh"
            (Benjamini–Hochberg, with false-coverage-rate limits) are meant for p-values.
        intercept : bool, default False
            Whether to include the intercept, as the first entry.
        contrasts : array-like, DataFrame or dict, optional
            Linear combinations of the coefficients, one in each row, such as
            ``{"gap": {"a": 1, "b": -1}}``.
        target : {"truth", "estimate"}, default "truth"
            "estimate" gives estimate ± critical value × se, which covers the mean of the shrunken
            estimate. Such an interval can exclude zero for a true coefficient of zero.
        assume : {"auto", "nothing", "sparse", "dense"}, default "auto"
            The assumption about the true coefficients. "auto" is "nothing" (least squares) if that
            leaves residual degrees of freedom, and otherwise "sparse".

        Returns
        -------
        Dataset
            Over `feature`, or over `contrast`: the model's `estimate` and its `se`; the
            bias-corrected centre `corrected` (for the target "truth" only); and `lower`, `upper`
            and `p_value`. The attributes are `level`, `adjust`, `covers`, `noise`,
            `critical_value`, `df` and, for "truth", `assumption`.

        Examples
        --------
        >>> import kpls
        >>> result = kpls.PLS(2).fit(*kpls.datasets.load("ozone")).result_
        >>> list(result.conf_int())
        ['estimate', 'se', 'corrected', 'lower', 'upper', 'p_value']
        """
        return coefficient_tables.build_coefficient_table(
            self,
            level=level,
            adjust=adjust,
            intercept=intercept,
            contrasts=contrasts,
            target=target,
            assume=assume,
        )

    # Predictions

    def values(self, X: Any) -> Array:
        """Return unlabelled predictions, as the estimator's ``predict`` does.

        Parameters
        ----------
        X : array-like
            The rows to predict.

        Returns
        -------
        ndarray of shape (rows,)
        """
        return self._model.predict_values(X)

    def values_and_spread(self, X: Any) -> tuple[Array, Array]:
        """Return unlabelled predictions, and the standard deviation of a new observation.

        Parameters
        ----------
        X : array-like
            The rows to predict.

        Returns
        -------
        predictions : ndarray of shape (rows,)
        std : ndarray of shape (rows,)
            It counts the noise at unit weight, the model's variance and its estimated bias.
        """
        return self._model.predict_with_std(X)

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
        """Return predictions with intervals for the true function, or for new observations.

        Parameters
        ----------
        X : array-like, optional
            The rows to predict; by default the training rows.
        interval : {"mean", "observation", "cv"}, default "mean"
            A confidence interval for the function; a prediction interval for a new observation;
            or the latter from the cross-validated residuals, with no model of the noise.
        level : float, default 0.95
            The confidence level.
        adjust : str, default "none"
            The multiplicity adjustment, as in `conf_int`. "max-t" gives a simultaneous band.
        target : {"truth", "estimate"}, default "truth"
            "estimate" gives estimate ± critical value × se, with no bias correction.
        derivative : int, default 0
            1 for the slope along `feature`, per unit of it; or 2, for a spline.
        feature : label, optional
            The column of X to differentiate by, if X has several. Any `preprocess` must be affine
            in it.
        contrasts : array-like or DataFrame, optional
            Linear combinations of the predictions, one in each row, with a column for each row
            of X.
        sample_weight : float or array-like, optional
            The precision weights of the new observations; by default 1.

        Returns
        -------
        Dataset
            Over `sample`: the model's `estimate` and its `se`, and the limits `lower` and `upper`.
            For the target "truth" the limits account for bias, and their centre is `corrected`,
            which for a new observation equals `estimate`; "cv" has no `corrected`. With
            `contrasts` the table is over `contrast`, and has `p_value`. The attribute `covers`
            states what the intervals are for.

        Examples
        --------
        >>> import kpls
        >>> X, y = kpls.datasets.load("ozone")
        >>> table = kpls.PLS(2).fit(X, y).result_.predict(X[:3], "observation")
        >>> list(table), table.sizes["sample"], table.covers
        (['estimate', 'se', 'corrected', 'lower', 'upper'], 3, 'a new observation')
        """
        functional_tables.validate_functional_arguments(
            derivative, feature, contrasts, interval, sample_weight
        )
        if X is None:
            data = self.fit.data
            samples = self.labels.samples
        else:
            data, samples = self.labels.read_new_rows(X)
        if derivative or contrasts is not None:
            return functional_tables.build_functional_table(
                self,
                data,
                samples,
                derivative=derivative,
                feature=feature,
                contrasts=contrasts,
                level=level,
                adjust=adjust,
                target=target,
            )
        return self._model.build_prediction_table(
            data,
            samples,
            interval=interval,
            level=level,
            adjust=adjust,
            target=target,
            sample_weight=sample_weight,
        )

    def effects(
        self,
        feature: Any = None,
        level: float = 0.95,
        adjust: str = "max-t",
        *,
        target: str = "truth",
    ) -> xr.Dataset:
        """Return the effect of one input on y with other inputs fixed, with a confidence band.

        It is the accumulated local effect: each row is moved a little along the input, and the
        mean changes in the prediction are summed. So it stays within the data even if inputs are
        correlated. Its mean over the rows is zero.

        Parameters
        ----------
        feature : label or list of two labels, optional
            The input, if X has several. Two give their partial dependence: the mean prediction
            over the other inputs on a grid of both, centred, and NaN where the grid has no data.
        level, adjust, target
            As in `predict`, but the band is simultaneous by default.

        Returns
        -------
        Dataset
            `estimate`, `se`, `corrected`, `lower` and `upper` as in `predict`, over `point`: the
            values of the input. A second input's are `point_2`. If `preprocess` does more than
            rescale an input, the values are the transformed ones, and the attribute `feature` ends
            in "(after preprocess)".

        Examples
        --------
        >>> import kpls
        >>> result = kpls.KernelRidge().fit(*kpls.datasets.load("boston")).result_
        >>> effect = result.effects("rm").sel(point=[5.7, 8], method="nearest")
        >>> bool(effect.upper[0] < 0 < effect.lower[1])
        True
        """
        return functional_tables.build_effect_table(self, feature, level, adjust, target)

    def metrics(
        self,
        X: Any = None,
        y: Any = None,
        *,
        level: float = 0.95,
        groups: Any = None,
        sample_weight: Any = None,
    ) -> xr.Dataset:
        """Return the figures of merit on the training rows, and on any test set.

        Parameters
        ----------
        X, y : array-like, optional
            A test set.
        level : float, default 0.95
            The level of the prediction intervals whose coverage of the test set is counted.
        groups, sample_weight : array-like, optional
            The group and the precision weight of each test row. Pass replicates as groups, or the
            standard errors will be too small.

        Returns
        -------
        Dataset
            Scalars, each with its standard error under the suffix ``_se``: `rmsec` and `r2` for
            the training rows, and `rmsecv` and `q2` for them held out. For a test set also
            `rmsep`, `r2p`, `bias` (predicted less observed), `sep` (the errors' standard
            deviation), `slope` (of predicted on observed), `rpd` (the standard deviation of y
            over rmsep) and `coverage`. With covariates, `baseline_rmsecv` and `baseline_q2` are
            those of the covariates alone, on the same folds.

        Examples
        --------
        >>> import kpls
        >>> X, y = kpls.datasets.load("gasoline")
        >>> table = kpls.PLS(3).fit(X[:50], y[:50]).result_.metrics(X[50:], y[50:])
        >>> bool(table.rmsec < table.rmsecv < table.rmsep)
        True
        """
        return self._model.build_metrics_table(X, y, level, groups, sample_weight)

    def outliers(self, X: Any = None, level: float = 0.95) -> xr.Dataset:
        """Flag rows with unusual inputs, and training rows with an unusual response.

        Parameters
        ----------
        X : array-like, optional
            New rows; by default the training rows.
        level : float, default 0.95
            The fraction of inliers that `outlier` leaves unflagged.

        Returns
        -------
        Dataset
            The flag `outlier` over `sample`, and the statistics behind it. A model with linear
            components has Hotelling's `t2` and the squared residual `q`. Each has a scalar
            ``_limit`` and an ``_outlier`` flag for `level` by itself, and the ``_strict_limit``
            that `outlier` uses. Ridge, OLS, spline and kernel models have `novelty` and
            `novelty_limit`. Training rows of any model have the held-out `y_residual`, `y_limit`
            and `y_outlier`; that limit holds for all their residuals simultaneously, with
            probability `level`.

        Raises
        ------
        ValueError
            If `X` is passed, but the method has neither components nor novelty, as with `KNN`.

        Examples
        --------
        >>> import kpls
        >>> X, y = kpls.datasets.load("ozone")
        >>> kpls.PLS(2).fit(X, y).result_.outliers(X[:5]).outlier.shape
        (5,)
        """
        return self._model.build_outlier_table(X, level)

    # Variable selection

    def regions(
        self, level: float = 0.95, *, ordered: bool | str = "auto", random_state: Any = 0
    ) -> xr.Dataset:
        """Find disjoint sets of columns, as small as the data allow, that all contain an effect.

        In a spectrum they are ranges. Otherwise they are sets of correlated columns, any of which
        may be the one that matters. A column outside every region may still have an effect. The
        regions depend on X and y alone, and not on the step.

        Parameters
        ----------
        level : float, default 0.95
            The probability that every region has a column whose true coefficient is not zero.
        ordered : "auto" or bool, default "auto"
            Whether the columns form a spectrum. "auto" checks whether X changes gradually along
            them, or has smooth peaks on an empty baseline.
        random_state : int, default 0
            The seed of the search: posterior sampling of sparse models, which is used unless least
            squares can separate the columns.

        Returns
        -------
        Dataset
            Over `region`: the labels `first` and `last`, `n_columns`, `probability`, and `sign`
            (of the sum of its standardised coefficients, or 0 if that is not known). Over `region`
            and `feature`: the flag `member`. The attributes give the `method`, the `assumption`
            and, in `note`, why a table is empty.

        Examples
        --------
        >>> import kpls
        >>> regions = kpls.PLS().fit(*kpls.datasets.load("gasoline")).result_.regions()
        >>> bool(regions.member.sel(feature=1210).any())
        True
        """
        return selection_tables.build_region_table(self, level, ordered, random_state)

    def select_variables(
        self,
        level: float = 0.95,
        groups: int | Mapping[Any, Any] | None = None,
        assume: str = "auto",
        error: str = "fwer",
        *,
        random_state: Any = 0,
    ) -> xr.Dataset:
        """Test which variables have a true effect.

        Under "sparse" the selection comes from the search behind `regions`, and can include a
        variable whose limits contain zero. If y has two values, the tests and limits are those of
        a logistic model, in log odds of the larger. For a model without coefficients, the test is
        of any dependence on each input: linear or not, alone or in an interaction.

        Parameters
        ----------
        level : float, default 0.95
            One minus the error rate.
        groups : int or dict, optional
            A number of contiguous bands, or named sets of columns: each a list of labels, or a
            slice from one label to another. The interval is then for the sum of a group's
            coefficients, and the test (unless "dense") is of all being zero.
        assume : {"auto", "nothing", "sparse", "dense"}, default "auto"
            The assumption about the true coefficients. "auto" is "nothing" if least
            squares can separate the columns, and otherwise "sparse".
        error : {"fwer", "fdr"}, default "fwer"
            Whether to control the family-wise error rate or the false discovery rate.
        random_state : int, default 0
            The seed of the search.

        Returns
        -------
        Dataset
            Over `feature`, or over `group`: the flag `selected`, and `p_value`, the least error
            rate that selects it. A model with coefficients also has `estimate` (which
            `conf_int` calls `corrected`), `se`, `lower` and `upper`. The attributes state the
            `assumption` and, in `note`, why nothing was selected.

        Examples
        --------
        >>> import kpls
        >>> table = kpls.PLS(2).fit(*kpls.datasets.load("ozone")).result_.select_variables()
        >>> bool(table.selected.sel(feature="temp_el_monte"))
        True
        """
        return selection_tables.build_variable_table(
            self, level=level, groups=groups, assume=assume, error=error, random_state=random_state
        )

    # Resampling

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
        """Return bootstrap intervals for the estimator at this step, with no bias correction.

        Parameters
        ----------
        kind : {"residual", "pairs"}, default "residual"
            Resample residuals (flip their signs, if the noise varies), or rows (or groups).
        n_resamples : int, default 1000
            The number of bootstrap samples.
        level, adjust
            As in `conf_int`.
        X : array-like, optional
            If passed, the intervals are for the predictions at these rows.
        random_state : int or Generator, default 0
            The seed of the resampling.
        n_jobs : int, optional
            The number of parallel jobs; -1 uses every core.

        Returns
        -------
        Dataset
            `estimate`, `se`, `lower`, `upper` and `p_value` over `feature`. With `X`, the first
            four over `sample`.
        """
        resample = partial(
            resampling.run_bootstrap,
            kind=kind,
            resamples=validate_integer("n_resamples", n_resamples, 2),
            seed=random_state,
            n_jobs=n_jobs,
        )
        return build_resampling_table(self, resample, level, adjust, X)

    def jackknife(
        self,
        level: float = 0.95,
        adjust: str = "max-t",
        *,
        X: Any = None,
        n_jobs: int | None = None,
    ) -> xr.Dataset:
        """Return intervals from leaving out each row (or group), with no bias correction.

        Parameters
        ----------
        level, adjust, X, n_jobs
            As in `bootstrap`.

        Returns
        -------
        Dataset
            `estimate`, `se`, `lower`, `upper` and `p_value` over `feature`. With `X`, the first
            four over `sample`.
        """
        resample = partial(resampling.run_jackknife, n_jobs=n_jobs)
        return build_resampling_table(self, resample, level, adjust, X)

    def permutation_test(
        self, n_permutations: int = 999, *, random_state: Any = 0, n_jobs: int | None = None
    ) -> xr.Dataset:
        """Test whether X predicts y at all, by repeating the whole fit on permuted y.

        Every choice is made again: the step, a kernel's widths, and any preprocessing that uses
        y. With row groups, y is permuted between and within them. Covariates keep their effect.

        Parameters
        ----------
        n_permutations : int, default 999
            The number of permutations. The smallest possible p-value is 1 / (n_permutations + 1).
        random_state : int or Generator, default 0
            The seed of the permutations.
        n_jobs : int, optional
            The number of parallel jobs; -1 uses every core.

        Returns
        -------
        Dataset
            The scalars `statistic`, the fraction of the cross-validated error of the mean that the
            model removes, which is close to Q², and its `p_value`. Over `permutation`, the
            `permuted` statistics and each one's `permuted_step`.

        Examples
        --------
        >>> import kpls
        >>> result = kpls.PLS().fit(*kpls.datasets.load("gasoline")).result_
        >>> float(result.permutation_test(99).p_value)
        0.01
        """
        if supports(self.fit.path, SupportsJointResponses):
            raise ValueError(
                "These responses share one fit. Test it as a whole, not by response: call "
                f"result.permutation_test(), not result[{self.labels.response!r}]'s."
            )
        return run_permutation_test([self], n_permutations, random_state, n_jobs)

    # Latent components

    @property
    def scores(self) -> xr.DataArray:
        """The training rows' scores over `sample` and `component`, each signed to rise with y.

        They are those of NIPALS. A kernel has no weight vectors, so its scores have variance 1.
        """
        return label_component_matrix(
            self._components.scores, self.labels.samples, "sample", "score"
        )

    @property
    def held_out_scores(self) -> xr.DataArray:
        """Each row's scores from the fold that leaves it out, over `sample` and `component`."""
        scores = self._components.compute_held_out_scores(self.fit.design, self.fit.splits())
        return label_component_matrix(scores, self.labels.samples, "sample", "score")

    @property
    def weights(self) -> xr.DataArray:
        """The orthonormal weight vectors, over `feature` and `component`.

        They act on the scaled and deflated columns.
        """
        weights = self._components.weights
        return label_component_matrix(weights, self.labels.features, "feature", "weight")

    @property
    def loadings(self) -> xr.DataArray:
        """The slopes of the scaled columns on the scores, over `feature` and `component`."""
        loadings = self._components.loadings
        return label_component_matrix(loadings, self.labels.features, "feature", "loading")

    @property
    def y_loadings(self) -> xr.DataArray:
        """The slopes of y, in its own units, on the scores, over `component`."""
        slopes = self._components.y_loadings
        coords = component_tables.build_component_coordinates(len(slopes))
        return xr.DataArray(slopes, coords, name="y_loading")

    @property
    def explained_variance(self) -> xr.Dataset:
        """The fractions of the variance of `y` and of the scaled `X` over `component`.

        A kernel model has `y` only.
        """
        return component_tables.build_explained_variance_table(self._components, self.fit.tss)

    @property
    def vip(self) -> xr.DataArray:
        """Variable importance in projection, over `feature`. It is a ranking, and not a test.

        Its mean square over the columns that vary is 1, or 0 if nothing of y is explained.
        """
        components = self._components
        return self._label_features(components.compute_vip(components.explained_y), "vip")

    @property
    def selectivity_ratio(self) -> xr.DataArray:
        """Each column's variance explained by the fitted values, over its residual variance.

        It is over `feature`, and is a ranking, not a test.
        """
        return self._label_features(self._components.selectivity_ratio, "selectivity_ratio")

    @property
    def opls(self) -> xr.Dataset:
        """The same fit as one predictive component, and others that are orthogonal to y (OPLS).

        It has `predictive_score` over `sample`, and `predictive_weight` and `predictive_loading`
        over `feature`. The three with the prefix ``orthogonal_`` are also over `component`. The
        predictive score is proportional to the centred fitted values.
        """
        return component_tables.build_opls_table(self._components, self.labels)

    @property
    def filter_factors(self) -> xr.DataArray:
        """The shrinkage factor of each eigenvector of the design, over `component`.

        The coordinate `eigenvalue` goes with it. Least squares has factors of 1. Those of PLS can
        be more than 1, or less than 0.
        """
        return component_tables.label_filter_factors(*self.fit.path.filter_factors(self.step))

    def transform(self, X: Any) -> xr.DataArray:
        """Project new rows onto the components.

        Parameters
        ----------
        X : array-like
            The rows, with the columns that were passed to ``fit``.

        Returns
        -------
        DataArray
            The scores, over `sample` and `component`.
        """
        data, samples = self.labels.read_new_rows(X)
        return label_component_matrix(self._components.transform(data), samples, "sample", "score")

    def inverse_transform(self, scores: Any) -> xr.DataArray:
        """Reconstruct rows from their scores.

        Variation outside the components is lost, and covariates are set to their means.

        Parameters
        ----------
        scores : array-like of shape (rows, components)
            Scores such as `transform` returns.

        Returns
        -------
        DataArray
            Over `sample` and `feature`, in the units of X after any preprocessing.
        """
        return component_tables.reconstruct_rows(self._components, self.labels.features, scores)

    # Reports and files

    @property
    def plot(self) -> Plots:
        """The figures of this result, such as ``result.plot.dof()``."""
        return Plots(self)

    def summary(
        self, level: float = 0.95, adjust: str = "max-t", *, target: str = "truth"
    ) -> Summary:
        """Return a report for text, notebooks and LaTeX.

        Parameters
        ----------
        level, adjust, target
            As in `conf_int`.

        Returns
        -------
        Summary
            The metrics, the settings, the notes, and a table of the coefficients or, if there are
            none, of the path. For the target "truth" it also has the `regions`; and where
            `select_variables` uses the search or a logistic model, it has those p-values.
        """
        return build_summary(self, level, adjust, target)

    def to_dataset(self) -> xr.Dataset:
        """Return the path, the fit and the standard errors as one Dataset that netCDF can store.

        Returns
        -------
        Dataset
            The variables of `path` and any selection `score` over `step`; `observed`, `fitted` and
            `weight` over `sample`; and the scalar `selected_step`. A linear model adds `coef` and
            `se` over `feature`, `intercept` and `intercept_se`. Any `surface` is included with the
            prefix ``surface_``, and one gamma for each input as `input_gamma` over `input`.
        """
        return build_result_dataset(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model at this step to one netCDF file, which `kpls.load` opens.

        Parameters
        ----------
        path : str or path-like
            The file to write. An existing one is replaced atomically, so a failure leaves it as it
            was, and the new file keeps its permissions.

        Examples
        --------
        >>> import kpls, tempfile
        >>> X, y = kpls.datasets.load("gasoline")
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     path = f"{directory}/octane.nc"
        ...     kpls.PLS(4, preprocess=kpls.SNV()).fit(X, y).result_.save(path)
        ...     kpls.load(path).predict(X[:2], "observation").lower.shape
        (2,)
        """
        save(self, path)

    # Internal members, for the table builders, the estimators, the figures and the codecs

    @cached_property
    def _model(self) -> PredictionModel[FittedParts]:
        """The prediction model at this step, which holds the cached limits and metrics."""
        return PredictionModel(FittedParts(self.fit, self.labels, self.selection, self.inference))

    @cached_property
    def _input_mapping(self) -> InputMapping:
        """The conversion between the user's columns and the model (preprocessed) columns."""
        return InputMapping(self.fit.data, self.labels)

    @property
    def _components(self) -> LatentComponents:
        return self._model.parts.components

    @property
    def _outlier_tests(self) -> OutlierScreening:
        return self._model.parts.outlier_tests

    @property
    def _training_metrics(self) -> Metrics:
        """The in-sample and cross-validated metrics, as floats."""
        return self._model.parts.training_metrics

    @property
    def _first_result(self) -> Result:
        """The result itself. `JointResult` has the same property, so a figure can take either."""
        return self

    @property
    def _row_indices(self) -> Array:
        """The index of each training row among all the rows that the user passed."""
        return self.fit.data.index

    @cached_property
    def _candidate_indices(self) -> Array | None:
        """Each model column's index among the columns before any stage that uses y.

        It is None if such a stage changed the values, and did not merely select columns.
        """
        return coefficient_tables.find_candidate_indices(self)

    @cached_property
    def _raw_coefficients(self) -> Array:
        """The intercept and the slopes on the columns of X as the user passes them."""
        return self._input_mapping.compute_raw_coefficients(self.fit.path.coefficients(self.step))

    def _replace_selection(self, selection: StepSelection, request: int | SelectionRule) -> Result:
        """Return the result at `selection`. Refits repeat the user's `request`, a step or rule."""
        refit_spec = replace(self._refit_spec, step_override=request)
        return replace(self, selection=selection, _refit_spec=refit_spec)

    def _find_model_columns(self, feature: Any, max_count: int) -> list[int]:
        """Return the indices of the at most `max_count` model columns that `feature` names."""
        return self._input_mapping.find_model_columns(feature, max_count)

    def _find_raw_values(self, column: int, values: Array) -> Array | None:
        """Return `values` of model column `column` in the units of X; None if not convertible."""
        return self._input_mapping.find_raw_values(column, values)

    def _convert_points(self, column: int, values: Array) -> Array:
        """Return `values` of model column `column` in the units of X, or else unchanged."""
        return self._input_mapping.convert_points(column, values)

    def _flag_inputs(self, data: Data | None, level: float) -> OutlierColumns:
        """Return the outlier statistics of X alone, for `data` or, if None, the training rows."""
        return flag_inputs(self._outlier_tests, data, level)

    def _build_selector(self) -> VariableSelector:
        """Return the variable selector that `regions` uses with its default arguments."""
        return selection_tables.build_selector(self, "auto", random_state=0)

    def _label_samples(self, values: Array, name: str) -> xr.DataArray:
        return build_data_array(values, self.labels.samples, "sample", name)

    def _label_features(self, values: Array, name: str) -> xr.DataArray:
        return build_data_array(values, self.labels.features, "feature", name)
