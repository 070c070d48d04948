"""Regression methods that are linear in the columns of X."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, override

import numpy as np

from ..bases.tall import get_linear_basis
from ..core.data import Data
from ..core.design import Design
from ..filters.families import FilterFamily, PrincipalComponentFamily, build_user_family
from ..filters.pls import PLSFamily
from ..filters.ridge import LEAST_SQUARES, build_ridge_family
from ..solvers.dispatch import SpectralDesign
from ..solvers.sparse_pls import SparseDesign
from ..utils.arrays import Array
from ..utils.validation import parse_scale_power, validate_numbers
from .component_models import ComponentEstimator
from .covariates import AdjustedEstimator
from .filter_specs import build_component_family

# Cost thresholds
_INITIAL_SPARSE_COMPONENT_COUNT = 10  # the heuristic length of a path before any extension

# Statistical constants
_DEFAULT_SPARSITIES = (0.1, 0.3, 0.5, 0.7, 0.9)  # the grid of thresholds to select from
_MAX_SPARSITY = 0.999999  # a threshold of 1 would remove every variable


def build_linear_design(data: Data, family: FilterFamily, scale: bool | str) -> SpectralDesign:
    """Apply the filters of `family` to the spectrum of the centred and scaled X.

    `scale` divides each column by its standard deviation sd (True), by √sd ("pareto") or by 1.
    """
    basis = get_linear_basis(data, parse_scale_power(scale))
    return SpectralDesign(data, family, basis)


@dataclass(eq=False, repr=False, kw_only=True)
class LinearEstimator(AdjustedEstimator):
    """A linear method. `scale` is True (standardise the columns), False or "pareto"."""

    scale: bool | str = True

    _limits_blas_threads = True


@dataclass(eq=False, repr=False)
class PLS(ComponentEstimator, LinearEstimator):
    """Partial least squares regression.

    Parameters
    ----------
    n_components : int, optional
        The number of components; the path is then 0 … n_components. By default it is selected.
    max_components : int, optional
        The largest number to select from. By default 30, doubled while the largest is selected.
    scale : bool or "pareto", default=True
        Divide each column by its standard deviation (sd) or, for "pareto", by √sd.
    covariates : list of labels, optional
        Columns of X, such as age or batch dummies, that are fitted without shrinkage, counted in
        the DoF and excluded from tests. The components are computed from the residuals of X and y
        on these columns.
    select : str or callable, default="cv"
        The rule that selects the number of components: "cv", "cv-1se", "loo", "gcv", "aic", "bic",
        "gmdl", or a function from ``result_.path`` to scores or to a step.
    cv : int, splitter or list of splits, optional
        The cross-validation folds. By default 10, or leave-one-out for up to 30 rows or groups.
    noise : str or float, default="auto"
        A known σ, or the estimator of σ²: "dof" is RSS/(n − DoF), "residual" divides RSS by its
        expectation for unit noise, "robust" allows heteroskedasticity, and "auto" is "dof" unless
        the residuals reject constant variance.
    preprocess : transformer, pipeline or list, optional
        Transformers that are applied to X and to new rows, and refitted in each fold.

    Attributes
    ----------
    result_ : Result or MultiResult
        The fit and all its inference. It is a `MultiResult` if y has two dimensions.
    coef_ : ndarray of shape (n_features,) or (n_responses, n_features)
        The coefficients of the columns of X as passed. They require an affine `preprocess`.
    intercept_ : float or ndarray of shape (n_responses,)
        The intercept: ``X @ coef_.T + intercept_`` is the prediction.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if all are strings.

    Examples
    --------
    >>> from kpls import datasets
    >>> result = PLS(n_components=2).fit(*datasets.load("ozone")).result_
    >>> round(result.dof, 3)
    6.456
    """

    @override
    def design(self, data: Data) -> Design:
        family = build_component_family(PLSFamily, self.n_components, self.max_components)
        return build_linear_design(data, family, self.scale)


@dataclass(eq=False, repr=False)
class PCR(ComponentEstimator, LinearEstimator):
    """Principal components regression.

    Parameters
    ----------
    n_components : int, optional
        The number of components; the path is then 0 … n_components. By default it is selected.
    max_components : int, optional
        The largest number to select from. By default 30, doubled while the largest is selected.
    scale : bool or "pareto", default=True
        Divide each column by its standard deviation (sd) or, for "pareto", by √sd.
    covariates : list of labels, optional
        Columns of X that are fitted without shrinkage, counted in the DoF and excluded from tests.
    select : str or callable, default="cv"
        The rule that selects the number of components: "cv", "cv-1se", "loo", "gcv", "aic", "bic",
        "gmdl", or a function from ``result_.path`` to scores or to a step.
    cv : int, splitter or list of splits, optional
        The cross-validation folds. By default 10, or leave-one-out for up to 30 rows or groups.
    noise : str or float, default="auto"
        A known σ, or the estimator of σ²: "dof" is RSS/(n − DoF), "residual" divides RSS by its
        expectation for unit noise, "robust" allows heteroskedasticity, and "auto" is "dof" unless
        the residuals reject constant variance.
    preprocess : transformer, pipeline or list, optional
        Transformers that are applied to X and to new rows, and refitted in each fold.

    Attributes
    ----------
    result_ : Result or MultiResult
        The fit and all its inference. It is a `MultiResult` if y has two dimensions.
    coef_ : ndarray of shape (n_features,) or (n_responses, n_features)
        The coefficients of the columns of X as passed. They require an affine `preprocess`.
    intercept_ : float or ndarray of shape (n_responses,)
        The intercept: ``X @ coef_.T + intercept_`` is the prediction.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if all are strings.

    Examples
    --------
    >>> from kpls import datasets
    >>> round(PCR(n_components=2).fit(*datasets.load("ozone")).result_.dof, 3)
    3.0
    """

    @override
    def design(self, data: Data) -> Design:
        family = build_component_family(
            PrincipalComponentFamily, self.n_components, self.max_components
        )
        return build_linear_design(data, family, self.scale)


@dataclass(eq=False, repr=False)
class SparsePLS(ComponentEstimator, LinearEstimator):
    """PLS on the variables whose weights exceed a soft threshold (Chun and Keleş, 2010).

    Its DoF and intervals are conditional on the selected variables.

    Parameters
    ----------
    n_components : int, optional
        The number of components. By default it is selected.
    max_components : int, optional
        The largest number to select from. By default 10, doubled while the largest is selected.
    sparsity : float or list of float, optional
        The threshold, as a fraction in [0, 1) of the largest weight. A list is selected from,
        together with the number of components; the default is 0.1, 0.3, … 0.9.
    scale : bool or "pareto", default=True
        Divide each column by its standard deviation (sd) or, for "pareto", by √sd.
    covariates : list of labels, optional
        Columns of X that are fitted without shrinkage, counted in the DoF and excluded from tests.
    select : str or callable, default="cv"
        The rule that selects the number of components: "cv", "cv-1se", "loo", "gcv", "aic", "bic",
        "gmdl", or a function from ``result_.path`` to scores or to a step.
    cv : int, splitter or list of splits, optional
        The cross-validation folds. By default 10, or leave-one-out for up to 30 rows or groups.
    noise : str or float, default="auto"
        A known σ, or the estimator of σ²: "dof" is RSS/(n − DoF), "residual" divides RSS by its
        expectation for unit noise, "robust" allows heteroskedasticity, and "auto" is "dof" unless
        the residuals reject constant variance.
    preprocess : transformer, pipeline or list, optional
        Transformers that are applied to X and to new rows, and refitted in each fold.

    Attributes
    ----------
    result_ : Result or MultiResult
        The fit and all its inference. It is a `MultiResult` if y has two dimensions.
    coef_ : ndarray of shape (n_features,) or (n_responses, n_features)
        The coefficients of the columns of X as passed. They require an affine `preprocess`.
    intercept_ : float or ndarray of shape (n_responses,)
        The intercept: ``X @ coef_.T + intercept_`` is the prediction.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if all are strings.

    Examples
    --------
    >>> from kpls import datasets
    >>> int((SparsePLS(1, sparsity=0.9).fit(*datasets.load("ozone")).coef_ != 0).sum())
    3
    """

    _: KW_ONLY
    sparsity: Any = None

    searched = "sparsity"

    @override
    def searched_values(self) -> list[float]:
        is_single_value = self.sparsity is not None and np.ndim(self.sparsity) == 0
        return [] if is_single_value else self._parse_sparsities()

    @override
    def design(self, data: Data) -> Design:
        family = build_component_family(
            PLSFamily, self.n_components, self.max_components, _INITIAL_SPARSE_COMPONENT_COUNT
        )
        sparsity = self._parse_sparsities()[0]
        return SparseDesign(data, family, sparsity, parse_scale_power(self.scale))

    def _parse_sparsities(self) -> list[float]:
        """Return the validated thresholds, from the sparsest model to the densest."""
        sparsities = _DEFAULT_SPARSITIES if self.sparsity is None else self.sparsity
        ascending = validate_numbers("sparsity", sparsities, high=_MAX_SPARSITY, include_low=True)
        return ascending[::-1].tolist()


@dataclass(eq=False, repr=False)
class Ridge(LinearEstimator):
    """Ridge regression: minimise Σ w (y − f)² + alpha ‖β‖² on the scaled columns.

    Parameters
    ----------
    alpha : float or list of float, optional
        The penalty. A list is selected from; by default, a grid of 100 set from the spectrum.
    dof : float or list of float, optional
        The DoF that the penalty should give, instead of `alpha`. A list is selected from.
    scale : bool or "pareto", default=True
        Divide each column by its standard deviation (sd) or, for "pareto", by √sd.
    covariates : list of labels, optional
        Columns of X that are fitted without shrinkage, counted in the DoF and excluded from tests.
    select : str or callable, default="auto"
        The rule that selects the step: "cv", "cv-1se", "loo", "gcv", "aic", "bic", "gmdl", "reml",
        or a function from ``result_.path`` to scores or to a step. "auto" is "loo", or "cv" if
        there are `cv`, `groups` or a `preprocess` that learns from the rows.
    cv : int, splitter or list of splits, optional
        The cross-validation folds. By default 10, or leave-one-out for up to 30 rows or groups.
    noise : str or float, default="auto"
        A known σ, or the estimator of σ²: "dof" is RSS/(n − DoF), "residual" divides RSS by its
        expectation for unit noise, "robust" allows heteroskedasticity, and "auto" is "dof" unless
        the residuals reject constant variance.
    preprocess : transformer, pipeline or list, optional
        Transformers that are applied to X and to new rows, and refitted in each fold.

    Attributes
    ----------
    result_ : Result or MultiResult
        The fit and all its inference. It is a `MultiResult` if y has two dimensions.
    coef_ : ndarray of shape (n_features,) or (n_responses, n_features)
        The coefficients of the columns of X as passed. They require an affine `preprocess`.
    intercept_ : float or ndarray of shape (n_responses,)
        The intercept: ``X @ coef_.T + intercept_`` is the prediction.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if all are strings.

    Examples
    --------
    >>> from kpls import datasets
    >>> round(Ridge(dof=6).fit(*datasets.load("ozone")).result_.dof, 6)
    6.0
    """

    alpha: Any = None
    _: KW_ONLY
    dof: Any = None

    default_rule = "loo"

    @override
    def design(self, data: Data) -> Design:
        family = build_ridge_family(self.alpha, self.dof, data)
        return build_linear_design(data, family, self.scale)


@dataclass(eq=False, repr=False)
class LinearFilter(LinearEstimator):
    """A user-defined spectral filter on ZᵀZ, where Z is the centred and scaled X.

    Parameters
    ----------
    factors : callable
        ``factors(eigenvalues, value)`` returns the filter factor of each eigenvector: the fraction
        of its least-squares fit that is retained. The eigenvalues are positive, in descending
        order, and not divided by n.
    values : float or list of float
        The values to select from. They are ordered from the simplest fit to the most complex.
    scale : bool or "pareto", default=True
        Divide each column by its standard deviation (sd) or, for "pareto", by √sd.
    covariates : list of labels, optional
        Columns of X that are fitted without shrinkage, counted in the DoF and excluded from tests.
    select : str or callable, default="auto"
        The rule that selects the step: "cv", "cv-1se", "loo", "gcv", "aic", "bic", "gmdl", or a
        function from ``result_.path`` to scores or to a step. "auto" is "cv".
    cv : int, splitter or list of splits, optional
        The cross-validation folds. By default 10, or leave-one-out for up to 30 rows or groups.
    noise : str or float, default="auto"
        A known σ, or the estimator of σ²: "dof" is RSS/(n − DoF), "residual" divides RSS by its
        expectation for unit noise, "robust" allows heteroskedasticity, and "auto" is "dof" unless
        the residuals reject constant variance.
    preprocess : transformer, pipeline or list, optional
        Transformers that are applied to X and to new rows, and refitted in each fold.

    Attributes
    ----------
    result_ : Result or MultiResult
        The fit and all its inference. It is a `MultiResult` if y has two dimensions.
    coef_ : ndarray of shape (n_features,) or (n_responses, n_features)
        The coefficients of the columns of X as passed. They require an affine `preprocess`.
    intercept_ : float or ndarray of shape (n_responses,)
        The intercept: ``X @ coef_.T + intercept_`` is the prediction.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if all are strings.

    Examples
    --------
    >>> from kpls import datasets
    >>> cutoff = LinearFilter(lambda eigenvalues, threshold: eigenvalues >= threshold, 200)
    >>> round(cutoff.fit(*datasets.load("ozone")).result_.dof, 6)
    5.0
    """

    factors: Callable[[Array, Any], Any]
    values: Any

    @override
    def design(self, data: Data) -> Design:
        family = build_user_family(self.factors, self.values)
        return build_linear_design(data, family, self.scale).order_steps()


class OLS(LinearEstimator):
    """Ordinary least squares.

    If columns are collinear, the fit is the minimum-norm solution on the scaled columns.

    Parameters
    ----------
    scale : bool or "pareto", default=True
        Divide each column by its standard deviation (sd) or, for "pareto", by √sd.
        It affects the fit only if columns are collinear.
    covariates : list of labels, optional
        Columns of X that are fitted without shrinkage, counted in the DoF and excluded from tests.
    select : str or callable, default="auto"
        The rule that selects the step. It has no effect, since the path has one step.
    cv : int, splitter or list of splits, optional
        The cross-validation folds. By default 10, or leave-one-out for up to 30 rows or groups.
    noise : str or float, default="auto"
        A known σ, or the estimator of σ²: "dof" is RSS/(n − DoF), "residual" divides RSS by its
        expectation for unit noise, "robust" allows heteroskedasticity, and "auto" is "dof" unless
        the residuals reject constant variance.
    preprocess : transformer, pipeline or list, optional
        Transformers that are applied to X and to new rows, and refitted in each fold.

    Attributes
    ----------
    result_ : Result or MultiResult
        The fit and all its inference. It is a `MultiResult` if y has two dimensions.
    coef_ : ndarray of shape (n_features,) or (n_responses, n_features)
        The coefficients of the columns of X as passed. They require an affine `preprocess`.
    intercept_ : float or ndarray of shape (n_responses,)
        The intercept: ``X @ coef_.T + intercept_`` is the prediction.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if all are strings.

    Examples
    --------
    >>> from kpls import datasets
    >>> round(OLS().fit(*datasets.load("ozone")).result_.dof, 6)
    13.0
    """

    @property
    @override
    def fixed_complexity(self) -> bool:
        return True

    @override
    def design(self, data: Data) -> Design:
        # Standardised columns give the most reliable numerical rank, and at full rank the
        # solution does not depend on the scaling.
        basis = get_linear_basis(data, scale=True)
        scale_power = parse_scale_power(self.scale)
        if scale_power != 1 and basis.spectrum.rank < np.count_nonzero(basis.scaling.multiplier):
            basis = get_linear_basis(data, scale_power)
        return SpectralDesign(data, LEAST_SQUARES, basis)
