"""Kernel regression methods."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, override

import numpy as np
from sklearn.utils import Tags

from ..core.data import Data
from ..core.design import Design
from ..filters.families import PrincipalComponentFamily
from ..filters.pls import PLSFamily
from ..utils.arrays import Array
from .component_models import ComponentEstimator
from .config import EstimatorConfig
from .covariates import AdjustedEstimator
from .filter_specs import ComponentSpec, FilterSpec, RidgeSpec, UserFilterSpec
from .kernel_config import KernelMethodConfig
from .kernel_options import KernelOptions, SolverOptions


@dataclass(eq=False, repr=False, kw_only=True)
class KernelEstimator(AdjustedEstimator):
    """A spectral filter on a kernel matrix.

    `kernel`, its inverse width `gamma`, the polynomial's `degree` and `coef0`, and the Matérn
    smoothness `nu` define the kernel. `solver`, and the Nyström factor's largest `rank` and omitted
    trace fraction `tol`, define the computation. `scale` is the scaling of the columns of X.

    A subclass implements `_build_filter_spec`.
    """

    kernel: Any = "rbf"
    gamma: Any = "auto"
    degree: int = 3
    coef0: float = 1.0
    nu: float = 1.5
    solver: str = "auto"
    rank: int | None = None
    tol: float | None = None
    scale: bool | str = "auto"

    searched = "gamma"

    @override
    def searched_values(self) -> list[float]:
        return self._build_kernel_options().parse_gamma_grid()

    @override
    def design(self, data: Data) -> Design:
        return self._build_method_config().build_untuned_design(data)

    @override
    def _build_config(self) -> EstimatorConfig:
        self._reject_design_override(KernelEstimator)  # the fit would bypass a subclass's `design`
        return super()._build_config()

    @override
    def _build_method_config(self) -> KernelMethodConfig:
        return KernelMethodConfig(
            filter_spec=self._build_filter_spec(),
            kernel_options=self._build_kernel_options(),
            solver_options=self._build_solver_options(),
            has_fixed_complexity=self.fixed_complexity,
        )

    def _build_filter_spec(self) -> FilterSpec:
        """Freeze the parameters of the filter that the method applies to the kernel matrix."""
        raise NotImplementedError

    def _build_kernel_options(self) -> KernelOptions:
        return KernelOptions(
            kernel=self.kernel,
            gamma=self.gamma,
            scale=self.scale,
            degree=self.degree,
            coef0=self.coef0,
            nu=self.nu,
        )

    def _build_solver_options(self) -> SolverOptions:
        return SolverOptions(solver=self.solver, rank=self.rank, tol=self.tol)

    @override
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = str(self.kernel) == "precomputed"
        return tags


@dataclass(eq=False, repr=False)
class KernelPLS(ComponentEstimator, KernelEstimator):
    """Partial least squares in the feature space of a kernel.

    Parameters
    ----------
    n_components : int, optional
        The number of components; the path is then 0 … n_components. By default it is selected.
    max_components : int, optional
        The largest number to select from. By default 30, doubled while the largest is selected.
    kernel : str, callable or list of those, default="rbf"
        "rbf", "linear", "polynomial", "laplacian", "matern", "precomputed", or a function of two
        tables that returns their kernel matrix. With a function, X may hold any objects, such as
        strings. A list is selected from by held-out error.
    gamma : str, float, list or set of float, or dict, default="auto"
        The inverse width on the scaled columns. "shared" tunes one for all inputs and "learned"
        one for each, both from X and y; up to 40 inputs, "auto" takes whichever predicts better.
        "median" is the median heuristic. A list or set is selected from, together with the step.
        A dict, such as ``result_.settings["gamma"]``, gives each column its own value.
    degree : int, default=3
        The exponent of the polynomial kernel, (gamma x·x′ + coef0) ** degree.
    coef0 : float, default=1.0
        The constant term of the polynomial kernel.
    nu : {0.5, 1.5, 2.5}, default=1.5
        The smoothness of the Matérn kernel. Its length scale is 1 / gamma.
    solver : {"auto", "exact", "iterative", "nystrom"}, default="auto"
        "auto" chooses by the size and the spectrum of the kernel matrix, and
        ``result_.settings`` records the choice.
    rank : int, optional
        The largest rank of the Nyström factor. It implies solver="nystrom". By default the factor
        grows until the omitted part has a negligible effect on the DoF, up to rank 2,000.
    tol : float, optional
        The fraction of the trace that the Nyström factor may omit. It implies solver="nystrom".
    dof_method : {"probes", "lanczos"}, default="probes"
        The iterative solver's estimator of the DoF. "probes" estimates the Jacobian's trace from
        its products with random vectors. "lanczos" is the estimate of Krämer, Sugiyama and Braun
        (2009), which is biased, and is for comparison.
    scale : "auto", bool or "pareto", default="auto"
        Divide each column by its standard deviation (sd) or, for "pareto", by √sd.
        "auto" is True for a built-in kernel, and otherwise False.
    covariates : list of labels, optional
        Columns of X that are excluded from the kernel, and enter linearly without shrinkage.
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
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if all are strings.

    Examples
    --------
    >>> from kpls import datasets
    >>> X, y = datasets.load("mcycle")
    >>> list(KernelPLS(n_components=4).fit(X, y).result_.predict(X[:3]))
    ['estimate', 'se', 'corrected', 'lower', 'upper']
    """

    _: KW_ONLY
    dof_method: str = "probes"

    @override
    def _build_filter_spec(self) -> FilterSpec:
        return ComponentSpec(PLSFamily, self.n_components, self.max_components)

    @override
    def _build_solver_options(self) -> SolverOptions:
        return replace(super()._build_solver_options(), dof_method=self.dof_method)


@dataclass(eq=False, repr=False)
class KernelPCR(ComponentEstimator, KernelEstimator):
    """Regression on kernel principal components.

    Parameters
    ----------
    n_components : int, optional
        The number of components; the path is then 0 … n_components. By default it is selected.
    max_components : int, optional
        The largest number to select from. By default 30, doubled while the largest is selected.
    kernel : str, callable or list of those, default="rbf"
        "rbf", "linear", "polynomial", "laplacian", "matern", "precomputed", a function of two
        tables that returns their kernel matrix, or a list to select from.
    gamma : str, float, list or set of float, or dict, default="auto"
        The inverse width: a value, a list or set to select from, a dict by column, or a rule.
        "shared" tunes one value, "learned" one for each input, "auto" chooses between the two, and
        "median" is the median heuristic.
    degree : int, default=3
        The exponent of the polynomial kernel, (gamma x·x′ + coef0) ** degree.
    coef0 : float, default=1.0
        The constant term of the polynomial kernel.
    nu : {0.5, 1.5, 2.5}, default=1.5
        The smoothness of the Matérn kernel.
    solver : {"auto", "exact", "nystrom"}, default="auto"
        "auto" chooses by the size and the spectrum of the kernel matrix.
    rank : int, optional
        The largest rank of the Nyström factor. It implies solver="nystrom".
    tol : float, optional
        The fraction of the trace that the Nyström factor may omit. It implies solver="nystrom".
    scale : "auto", bool or "pareto", default="auto"
        Divide each column by its standard deviation (sd) or, for "pareto", by √sd.
        "auto" is True for a built-in kernel, and otherwise False.
    covariates : list of labels, optional
        Columns of X that are excluded from the kernel, and enter linearly without shrinkage.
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
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if all are strings.

    Examples
    --------
    >>> from kpls import datasets
    >>> round(KernelPCR(n_components=8).fit(*datasets.load("mcycle")).result_.dof, 6)
    9.0
    """

    @override
    def _build_filter_spec(self) -> FilterSpec:
        return ComponentSpec(PrincipalComponentFamily, self.n_components, self.max_components)


@dataclass(eq=False, repr=False)
class KernelRidge(KernelEstimator):
    """Kernel ridge regression with an unpenalised intercept.

    Parameters
    ----------
    alpha : float or list of float, optional
        The penalty. A list is selected from; by default, a grid of 100 set from the spectrum.
    dof : float or list of float, optional
        The DoF that the penalty should give, instead of `alpha`. A list is selected from.
    kernel : str, callable or list of those, default="rbf"
        "rbf", "linear", "polynomial", "laplacian", "matern", "precomputed", a function of two
        tables that returns their kernel matrix, or a list to select from.
    gamma : str, float, list or set of float, or dict, default="auto"
        The inverse width: a value, a list or set to select from, a dict by column, or a rule.
        "shared" tunes one value, "learned" one for each input, "auto" chooses between the two, and
        "median" is the median heuristic.
    degree : int, default=3
        The exponent of the polynomial kernel, (gamma x·x′ + coef0) ** degree.
    coef0 : float, default=1.0
        The constant term of the polynomial kernel.
    nu : {0.5, 1.5, 2.5}, default=1.5
        The smoothness of the Matérn kernel.
    solver : {"auto", "exact", "nystrom"}, default="auto"
        "auto" chooses by the size and the spectrum of the kernel matrix.
    rank : int, optional
        The largest rank of the Nyström factor. It implies solver="nystrom".
    tol : float, optional
        The fraction of the trace that the Nyström factor may omit. It implies solver="nystrom".
    scale : "auto", bool or "pareto", default="auto"
        Divide each column by its standard deviation (sd) or, for "pareto", by √sd.
        "auto" is True for a built-in kernel, and otherwise False.
    covariates : list of labels, optional
        Columns of X that are excluded from the kernel, and enter linearly without shrinkage.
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
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if all are strings.

    Examples
    --------
    >>> from kpls import datasets
    >>> round(KernelRidge(dof=9).fit(*datasets.load("mcycle")).result_.dof, 6)
    9.0
    """

    alpha: Any = None
    _: KW_ONLY
    dof: Any = None

    default_rule = "loo"

    @property
    @override
    def fixed_complexity(self) -> bool:
        return any(value is not None and np.size(value) == 1 for value in (self.alpha, self.dof))

    @override
    def _build_filter_spec(self) -> FilterSpec:
        return RidgeSpec(self.alpha, self.dof)


@dataclass(eq=False, repr=False)
class KernelFilter(KernelEstimator):
    """A user-defined spectral filter on the centred kernel matrix.

    Parameters
    ----------
    factors : callable
        ``factors(eigenvalues, value)`` returns the filter factor of each eigenvector: the fraction
        of its least-squares fit that is retained. The eigenvalues are positive, in descending
        order, and not divided by n.
    values : float or list of float
        The values to select from. They are ordered from the simplest fit to the most complex.
    kernel : str, callable or list of those, default="rbf"
        "rbf", "linear", "polynomial", "laplacian", "matern", "precomputed", a function of two
        tables that returns their kernel matrix, or a list to select from.
    gamma : str, float, list or set of float, or dict, default="auto"
        The inverse width: a value, a list or set to select from, a dict by column, or a rule.
        "shared" tunes one value, "learned" one for each input, "auto" chooses between the two, and
        "median" is the median heuristic.
    degree : int, default=3
        The exponent of the polynomial kernel, (gamma x·x′ + coef0) ** degree.
    coef0 : float, default=1.0
        The constant term of the polynomial kernel.
    nu : {0.5, 1.5, 2.5}, default=1.5
        The smoothness of the Matérn kernel.
    solver : {"auto", "exact", "nystrom"}, default="auto"
        "auto" chooses by the size and the spectrum of the kernel matrix.
    rank : int, optional
        The largest rank of the Nyström factor. It implies solver="nystrom".
    tol : float, optional
        The fraction of the trace that the Nyström factor may omit. It implies solver="nystrom".
    scale : "auto", bool or "pareto", default="auto"
        Divide each column by its standard deviation (sd) or, for "pareto", by √sd.
        "auto" is True for a built-in kernel, and otherwise False.
    covariates : list of labels, optional
        Columns of X that are excluded from the kernel, and enter linearly without shrinkage.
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
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if all are strings.

    Examples
    --------
    >>> from kpls import datasets
    >>> landweber = KernelFilter(lambda lam, k: 1 - (1 - lam / lam[0]) ** k, [10, 100, 1000])
    >>> landweber.fit(*datasets.load("mcycle")).result_.path.value.values.tolist()
    [10, 100, 1000]
    """

    factors: Callable[[Array, Any], Any]
    values: Any

    @property
    @override
    def fixed_complexity(self) -> bool:
        return np.size(self.values) == 1

    @override
    def _build_filter_spec(self) -> FilterSpec:
        return UserFilterSpec(self.factors, self.values)
