"""Smoothing splines, local polynomial regression and nearest-neighbour regression."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, override

import numpy as np

from ..bases.spline import MAX_KNOT_COUNT, SplineBasis
from ..core.data import Data
from ..core.design import Design
from ..filters.ridge import build_ridge_family
from ..inputs.times import convert_to_days
from ..smoothers.local import LocalDesign, build_default_spans
from ..smoothers.neighbors import NeighborDesign, build_default_neighbor_counts
from ..solvers.spline import SplineDesign
from ..utils.validation import (
    parse_scale_power,
    validate_choice,
    validate_flags,
    validate_integer,
    validate_numbers,
)
from .estimator import Estimator
from .problem import Problem

# Cost thresholds
# Both are heuristics for the first spline basis, which the fit refines where it needs more knots.
_MIN_INITIAL_KNOT_COUNT = 200  # the number of knots if no larger `dof` is requested
_INITIAL_KNOTS_PER_DOF = 6  # the number of knots for each requested degree of freedom


@dataclass(eq=False, repr=False)
class SmoothingSpline(Estimator):
    """The natural cubic smoothing spline in one input: minimise Σ w (y − f)² + alpha ∫ f″².

    Parameters
    ----------
    alpha : float or list of float, optional
        The roughness penalty. A list is selected from; by default, a grid set from the spectrum.
    dof : float or list of float, optional
        The DoF that the penalty should give, instead of `alpha`. A straight line has 2.
    scale : bool, default=True
        Whether to measure x in units of its range, as R's smooth.spline does, so that `alpha` is
        dimensionless. With False, `alpha` is the ``lam`` of SciPy's make_smoothing_spline.
    select : str or callable, default="auto"
        The rule that selects the step: "cv", "cv-1se", "loo", "gcv", "aic", "bic", "gmdl", "reml",
        or a function from ``result_.path`` to scores or to a step. "auto" is "reml", or "cv" if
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
    >>> result = SmoothingSpline(dof=12).fit(*datasets.load("mcycle")).result_
    >>> bool(result.predict([17.0], derivative=1).upper[0] < 0)
    True
    """

    alpha: Any = None
    _: KW_ONLY
    dof: Any = None
    scale: bool = True

    one_input = True
    default_rule = "reml"

    @override
    def design(self, data: Data) -> Design:
        validate_flags(scale=self.scale)
        family = build_ridge_family(self.alpha, self.dof, data)
        max_dof = 0 if family.dofs is None else family.dofs.max()
        knot_count = np.clip(
            _INITIAL_KNOTS_PER_DOF * max_dof, _MIN_INITIAL_KNOT_COUNT, MAX_KNOT_COUNT
        )
        basis = SplineBasis(data, self.scale, int(knot_count))
        return SplineDesign(basis.data, family, basis)


@dataclass(eq=False, repr=False)
class LocalPolynomial(Estimator):
    """Local polynomial regression in one input, with tricube weights as in loess.

    A window with too few distinct x for its polynomial is widened until it has enough.

    Parameters
    ----------
    degree : {0, 1, 2, 3}, default=1
        The degree of the polynomial. 0 gives the Nadaraya–Watson estimator.
    bandwidth : float or list of float, optional
        The half-width of the window in the units of x (for dates, days or a Timedelta), instead
        of `span`. A list is selected from.
    span : float or list of float, optional
        The fraction of the rows in each window. A list is selected from; by default, 20 spans.
    select : str or callable, default="auto"
        The rule that selects the step: "cv", "cv-1se", "loo", "gcv", "aic", "bic", "gmdl", or a
        function from ``result_.path`` to scores or to a step. "auto" is "gcv", or "cv" if there are
        `cv`, `groups` or a `preprocess` that learns from the rows.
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
    >>> round(LocalPolynomial(2, span=0.3).fit(*datasets.load("mcycle")).result_.dof)
    13
    """

    degree: int = 1
    _: KW_ONLY
    bandwidth: Any = None
    span: Any = None

    one_input = True
    default_rule = "gcv"

    @override
    def _validate_problem(self, problem: Problem) -> None:
        # `convert_to_days` returns its argument itself unless that holds durations.
        is_duration = convert_to_days(self.bandwidth) is not self.bandwidth
        if is_duration and problem.table.time_encoder is None:
            raise ValueError(
                f"bandwidth={self.bandwidth!r} is a duration, but X holds plain numbers, not "
                "dates. Pass a number in the units of X."
            )

    @override
    def design(self, data: Data) -> Design:
        validate_choice("degree", validate_integer("degree", self.degree, 0), range(4))
        # The path starts at the widest window, which gives the simplest fit.
        if self.bandwidth is None:
            spans = build_default_spans(data.n, self.degree) if self.span is None else self.span
            descending_spans = validate_numbers("span", spans, high=1)[::-1]
            return LocalDesign(data, self.degree, "span", descending_spans)
        if self.span is not None:
            raise ValueError(
                f"Pass bandwidth or span, not both, got bandwidth={self.bandwidth!r} and "
                f"span={self.span!r}."
            )
        descending_bandwidths = validate_numbers("bandwidth", convert_to_days(self.bandwidth))[::-1]
        return LocalDesign(data, self.degree, "bandwidth", descending_bandwidths)


@dataclass(eq=False, repr=False)
class KNN(Estimator):
    """Nearest-neighbour regression: the weighted mean of y over the nearest training rows.

    Rows that are tied at the largest distance divide the remaining neighbour count equally.

    Parameters
    ----------
    n_neighbors : int or list of int, optional
        The number of neighbours. A list is selected from; by default, up to 20 values from 1 to
        the smaller of n/2 and 500.
    scale : bool or "pareto", default=True
        Divide each column by its standard deviation (sd) or, for "pareto", by √sd.
    select : str or callable, default="auto"
        The rule that selects the step: "cv", "cv-1se", "loo", "gcv", "aic", "bic", "gmdl", or a
        function from ``result_.path`` to scores or to a step. "auto" is "aic", or "cv" if there are
        `cv`, `groups` or a `preprocess` that learns from the rows.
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
    >>> round(KNN(7).fit(*datasets.load("ozone")).result_.dof, 6)
    29.0
    """

    n_neighbors: Any = None
    _: KW_ONLY
    scale: bool | str = True

    default_rule = "aic"

    @override
    def design(self, data: Data) -> Design:
        n_neighbors = self.n_neighbors
        if n_neighbors is None:
            n_neighbors = build_default_neighbor_counts(data.n)
        counts = [
            validate_integer("n_neighbors", count, 1)
            for count in np.atleast_1d(n_neighbors).tolist()
        ]
        # The path starts at the most neighbours, which give the simplest fit.
        descending_counts = validate_numbers("n_neighbors", counts, high=data.n)[::-1].astype(int)
        return NeighborDesign(data, descending_counts, parse_scale_power(self.scale))
