"""The figures of a result, gathered under ``result.plot``."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate

lazy from matplotlib.axes import Axes

from . import studies
from .coefficients import plot_coefficients
from .effects import plot_effects
from .fits import plot_jacobian, plot_predicted, plot_residuals, plot_smoother
from .outliers import plot_outliers
from .paths import plot_dof, plot_filter_factors, plot_selection
from .profiles import plot_loadings, plot_selectivity_ratio, plot_vip
from .regions import plot_regions
from .scores import plot_scores


def _make_method[**P](
    plot: Callable[Concatenate[Any, P], Axes], *, allows_joint_fit: bool = False
) -> Callable[Concatenate[Plots, P], Axes]:
    """Turn ``plot(result, ...)`` into a method of `Plots` with the same docstring.

    Unless `allows_joint_fit`, the method refuses a result that has several responses.
    """

    @wraps(plot)
    def method(self: Plots, /, *args: P.args, **kwargs: P.kwargs) -> Axes:
        # A single-response result is its own `_first_result`.
        is_joint = self.result._first_result is not self.result
        if is_joint and not allows_joint_fit:
            expression = "result[name]" if self.row_classes is None else "result.indicators[name]"
            name = plot.__name__.removeprefix("plot_")
            raise ValueError(f"plot.{name} draws one response. Use {expression}.plot.{name}.")
        return plot(self.result, *args, **kwargs)

    return method


@dataclass(frozen=True)
class Plots:
    """The figures of a result. Each draws on `ax`, or on a new figure one column wide.

    Keywords of ``Axes.plot``, such as `color` and `label`, go to the fit's main line or points.

    Attributes
    ----------
    result : Result or JointResult
        The fit to draw. For a classifier, the fit to its class indicators.
    row_classes : array-like or None
        For a classifier, the class of each training row.

    Examples
    --------
    >>> import kpls
    >>> result = kpls.PLS().fit(*kpls.datasets.load("ozone")).result_
    >>> result.plot.dof().get_ylabel()
    'degrees of freedom'
    """

    result: Any
    row_classes: Any = None

    dof = _make_method(plot_dof)
    selection = _make_method(plot_selection, allows_joint_fit=True)
    filter_factors = _make_method(plot_filter_factors)
    coefficients = _make_method(plot_coefficients)
    regions = _make_method(plot_regions)
    effects = _make_method(plot_effects)
    smoother = _make_method(plot_smoother)
    predicted = _make_method(plot_predicted)
    residuals = _make_method(plot_residuals)
    jacobian = _make_method(plot_jacobian)
    loadings = _make_method(plot_loadings, allows_joint_fit=True)
    vip = _make_method(plot_vip, allows_joint_fit=True)
    selectivity_ratio = _make_method(plot_selectivity_ratio)

    @wraps(plot_scores)
    def scores(self, *args: Any, **options: Any) -> Axes:
        """Call `plot_scores`. A classifier is colored by class, and moved up to 2 components."""
        result = self.result
        if self.row_classes is not None:
            if not isinstance(options.get("color"), str):
                options.setdefault("by", self.row_classes)
            if result.step <= 1:
                # One component often separates two classes. Adding a second leaves it unchanged.
                result = result.at(result._first_result.fit.path.clip_step(2))
        return plot_scores(result, *args, **options)

    def outliers(
        self,
        X: Any = None,
        level: float = 0.95,
        *,
        named: int = 3,
        ax: Axes | None = None,
        **style: Any,
    ) -> Axes:
        """Plot Q against Hotelling's T² or, for a kernel model, each row's novelty, with limits.

        Parameters
        ----------
        X : array-like, optional
            New rows. By default the training rows.
        level : float
            The fraction of inliers within the limits.
        named : int
            Label at most this many flagged rows, starting with the furthest past a limit.
        ax : Axes, optional
            The axes to draw on. By default a new figure.
        **style
            Keywords of ``Axes.plot``.

        Returns
        -------
        Axes
        """
        is_regression = self.row_classes is None
        return plot_outliers(
            self.result,
            X,
            level,
            marks_y_outliers=is_regression,
            max_label_count=named,
            ax=ax,
            style=style,
        )

    def permutation_test(
        self,
        n_permutations: int = 999,
        *,
        random_state: Any = 0,
        ax: Axes | None = None,
        **style: Any,
    ) -> Axes:
        """Refit to permutations of y, and plot the null distribution and the observed statistic.

        Parameters
        ----------
        n_permutations : int
            The number of refits to a permuted y.
        random_state : int or Generator
            The seed of the permutations.
        ax : Axes, optional
            The axes to draw on. By default a new figure.
        **style
            Keywords of ``Axes.axvline``, for the observed statistic.

        Returns
        -------
        Axes
        """
        table = self.result.permutation_test(n_permutations, random_state=random_state)
        return studies.permutation_test(table, ax=ax, **style)
