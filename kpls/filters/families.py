"""Spectral filters, the base classes of filter families, and the PCR and user-defined families.

A basis has eigenvalues λ and orthonormal eigenvectors U (its directions), and the centered
response has the coordinates z = Uᵀy. A filter g(λ) gives the fitted values U diag(λ) (g z), so
λg are the filter factors. A family gives one filter for each step of a path of growing complexity.
Its grid holds the complexity parameter of each step, such as the ridge penalties.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, override

import numpy as np
from numpy.typing import ArrayLike

from ..bases.basis import FIT_RTOL, Basis, ProjectedResponse, Spectrum
from ..bases.functionals import DiagonalPlusLowRank
from ..utils.arrays import TIE_RTOL, TINY, Array, divide_or_zero
from ..utils.validation import validate_numbers

# Numerical tolerances
# Relative error allowed in a fit that needs more components than FIT_RTOL permits.
_RELAXED_FIT_RTOL = 1e-6
# Minimum ratio of 1/g to the eigenvalues' rounding error. Below it, under five digits remain.
MIN_SHIFT_TO_ERROR_RATIO = 1e5

# Statistical constants
# Heuristic: a step selected past this fraction of a truncated path may be limited by its end.
_NEAR_END_FRACTION = 0.7


@dataclass(frozen=True)
class Filter:
    """The filter of one response at each step of a path. The fit has the coordinates g z.

    Attributes
    ----------
    parameter_values : ndarray of shape (steps,)
        The complexity parameter at each step.
    g : ndarray of shape (steps, directions)
        The filter function at the eigenvalues λ.
    q : ndarray of shape (steps, directions)
        The residual factors 1 − λg.
    notes : tuple of str
        Messages for the user, such as why the path ends.
    is_truncated : bool
        Whether the path ends early because rounding error would exceed the family's tolerance.
    """

    parameter_values: Array
    g: Array
    q: Array
    notes: tuple[str, ...] = ()
    is_truncated: bool = False

    def compute_derivative(self, step: int) -> DiagonalPlusLowRank:
        """Return G = ∂(g z)/∂z at `step`, which is diag(g) unless g depends on z."""
        return DiagonalPlusLowRank.from_diagonal(self.g[step])

    def compute_traces(self, eigenvalues: Array) -> Array:
        """Return trace(diag(λ) G) at each step: the DoF of the penalized part of the fit."""
        return self.g @ eigenvalues

    def get_component_directions(self, step: int) -> Array:
        """Return the coordinates of the first `step` latent components, (directions, step).

        This applies only to a `ComponentFamily`. The default is the leading eigenvectors.
        """
        return np.eye(self.g.shape[1], step)


class FilterFamily(ABC):
    """A rule that gives the `Filter` of a response, with the steps ordered by complexity.

    Attributes
    ----------
    parameter_name : str
        The name of the complexity parameter.
    is_linear : bool
        Whether g is independent of z, so that the fit is linear in y.
    is_dof_guarded : bool
        Whether information criteria must charge at least one DoF for each step.
    is_ridge : bool
        Whether g = 1/(λ + α), for which REML and leave-one-out have closed forms.
    """

    parameter_name = "parameter"
    is_linear = True
    is_dof_guarded = False
    is_ridge = False

    @abstractmethod
    def build_filter(self, spectrum: Spectrum, response: ProjectedResponse) -> Filter:
        """Return the filter of a single `response`, for the eigenvalues in `spectrum`."""

    def build_filters(self, spectrum: Spectrum, responses: ProjectedResponse) -> list[Filter]:
        """Return the filter of each column of `responses`."""
        return [self.build_filter(spectrum, response) for response in responses.split_responses()]

    def compute_solutions(
        self, spectrum: Spectrum, responses: ProjectedResponse, step_count: int
    ) -> Array:
        """Return the coordinates g z of the fits, of shape (responses, step_count, directions).

        A path with fewer than `step_count` steps repeats its last one.
        """
        steps = np.arange(step_count)
        filters = self.build_filters(spectrum, responses)
        g = np.array([filter_.g.take(steps, axis=0, mode="clip") for filter_ in filters])
        return g * responses.z.T[:, None]

    def fix_grid(self, basis: Basis) -> FilterFamily:
        """Return the family with any data-dependent grid computed from `basis` and then fixed.

        Refits on subsets of the rows then have the same steps as the full fit.
        """
        return self

    def extend_path(self, step_count: int, selected_step: int) -> Self | None:
        """Return a family with a longer path, or None if no extension is needed.

        `selected_step` is the step that model selection chose on a path of `step_count` steps.
        """
        return None


@dataclass(frozen=True)
class ComponentFamily(FilterFamily):
    """A family whose steps have 0, 1, ..., `component_count` latent components.

    Attributes
    ----------
    component_count : int
        The number of components at the last step.
    is_extendable : bool
        Whether `component_count` is a default that may be doubled, and not the user's maximum.
    fit_rtol : float
        The path is truncated where the relative rounding error of the fit would exceed this.
    """

    component_count: int
    is_extendable: bool = False
    fit_rtol: float = FIT_RTOL
    parameter_name = "n_components"

    @override
    def extend_path(self, step_count: int, selected_step: int) -> Self | None:
        """Double an extendable `component_count` if that last step was selected, or return None."""
        last_step = step_count - 1
        if self.is_extendable and selected_step == last_step >= self.component_count:
            return replace(self, component_count=2 * self.component_count)
        return None

    def relax_precision(self, step_count: int, selected_step: int) -> Self | None:
        """Return a longer family with a larger `fit_rtol`, for a path that was truncated.

        Return None if the family is not extendable, if `fit_rtol` has already been relaxed, or if
        `selected_step` is not near the end of the `step_count` steps.
        """
        is_near_end = selected_step >= _NEAR_END_FRACTION * (step_count - 1)
        if self.is_extendable and self.fit_rtol < _RELAXED_FIT_RTOL and is_near_end:
            return replace(
                self, component_count=2 * self.component_count, fit_rtol=_RELAXED_FIT_RTOL
            )
        return None

    def format_rank_note(self, rank: int) -> tuple[str, ...]:
        """Return one note if the user requested more components than `rank`, or else none."""
        if self.component_count <= rank or self.is_extendable:
            return ()
        return (f"The path ends at {rank} components, the rank, where the fit is least squares.",)


def format_precision_note(last_step: int) -> tuple[str, ...]:
    """Return the note for a path that rounding error truncates at `last_step`."""
    return (f"The path ends at {last_step} components: more would exceed the kernel's precision.",)


class PrincipalComponentFamily(ComponentFamily):
    """Principal component regression: g = 1/λ on the leading eigenvectors, and otherwise 0."""

    @override
    def build_filter(self, spectrum: Spectrum, response: ProjectedResponse) -> Filter:
        """Return the filter, up to the last eigenvalue with a relative error below `fit_rtol`."""
        eigenvalues = spectrum.values
        is_precise = eigenvalues * self.fit_rtol > spectrum.eigenvalue_error
        precise_count = int(np.count_nonzero(is_precise))
        is_truncated = precise_count < min(self.component_count, spectrum.rank)
        if is_truncated:
            notes = format_precision_note(precise_count)
        else:
            notes = self.format_rank_note(spectrum.rank)

        steps = np.arange(min(self.component_count, precise_count) + 1)
        filter_factors = _compute_truncation_factors(eigenvalues, steps)
        if (filter_factors % 1).any():
            notes += (
                "Some eigenvalues are equal: a step among them gives each the same filter factor.",
            )
        g = divide_or_zero(filter_factors, eigenvalues)
        return Filter(steps, g, 1 - filter_factors, notes, is_truncated)


def _compute_truncation_factors(eigenvalues: Array, component_counts: Array) -> Array:
    """Return the filter factors that keep each number of leading directions, (steps, directions).

    Tied eigenvalues have no order, so a count that ends among them is divided equally over them.
    """
    previous_eigenvalues = np.r_[eigenvalues[:1], eigenvalues[:-1]]
    tie_group_indices = np.cumsum(eigenvalues < previous_eigenvalues * (1 - TIE_RTOL))
    group_sizes = np.bincount(tie_group_indices)[tie_group_indices]
    group_starts = np.searchsorted(tie_group_indices, tie_group_indices)
    return ((component_counts[:, None] - group_starts) / group_sizes).clip(0, 1)


@dataclass(frozen=True)
class UserFilterFamily(FilterFamily):
    """A family defined by a function of the user's.

    Attributes
    ----------
    factors : callable
        ``factors(eigenvalues, value)`` returns the filter factor λg of each eigenvalue.
    values : ndarray of shape (steps,)
        The `value` at each step.
    """

    factors: Callable[[Array, Any], ArrayLike]
    values: Array
    parameter_name = "value"

    @override
    def build_filter(self, spectrum: Spectrum, response: ProjectedResponse) -> Filter:
        """Return the filter, up to the first step whose g amplifies rounding error too much.

        That step is excluded. Raise ValueError if it is step 0. `response` is not used.
        """
        filter_factors, eigenvalues = self._evaluate_factors(spectrum, self.values)
        g = filter_factors / eigenvalues
        q = 1 - filter_factors * (spectrum.values > 0)
        max_g = np.abs(g).max(1, initial=0)
        is_precise = max_g * spectrum.eigenvalue_error * MIN_SHIFT_TO_ERROR_RATIO <= 1
        if is_precise.all():
            return Filter(self.values, g, q)

        step_count = is_precise.argmin()  # the index of the first imprecise step
        reason = (
            f"value={self.values[step_count]:g} keeps directions below the precision of this "
            "kernel matrix"
        )
        if not step_count:
            raise ValueError(
                f"No entry of values is usable: {reason}. Use values that give smaller filter "
                "factors, or a larger gamma."
            )
        notes = (f"The path ends early: {reason}.",)
        return Filter(self.values[:step_count], g[:step_count], q[:step_count], notes)

    @override
    def fix_grid(self, basis: Basis) -> FilterFamily:
        """Return the family with `values` in the direction of increasing DoF."""
        end_factors, _ = self._evaluate_factors(basis.spectrum, self.values[[0, -1]])
        first_dof, last_dof = end_factors.sum(1)
        return self if first_dof <= last_dof else replace(self, values=self.values[::-1])

    def _evaluate_factors(self, spectrum: Spectrum, values: Array) -> tuple[Array, Array]:
        """Return the validated filter factors, (values, directions), and λ clipped above zero."""
        # g is the factor divided by λ, so a kernel's null directions need its limit at λ = 0.
        eigenvalues = spectrum.values.clip(max(spectrum.eigenvalue_error, TINY))
        if not spectrum.rank:
            return np.zeros((len(values), len(eigenvalues))), eigenvalues
        filter_factors = [self.factors(eigenvalues.copy(), value) for value in values.tolist()]
        for value, step_factors in zip(values, filter_factors, strict=True):
            _validate_filter_factors(step_factors, eigenvalues, value)
        return np.array(filter_factors, dtype=float), eigenvalues


def _validate_filter_factors(filter_factors: ArrayLike, eigenvalues: Array, value: float) -> None:
    """Raise ValueError unless the factors for `value` are in [0, 2], one for each eigenvalue."""
    if np.shape(filter_factors) != eigenvalues.shape:
        raise ValueError(
            f"factors(eigenvalues, {value:g}) must return one filter factor for each eigenvalue, "
            f"with shape {eigenvalues.shape}, got shape {np.shape(filter_factors)}."
        )
    is_in_range = np.abs(1.0 - np.asarray(filter_factors)) <= 1 + TIE_RTOL
    if not is_in_range.all():
        index = is_in_range.argmin()
        raise ValueError(
            f"factors(eigenvalues, {value:g}) must return filter factors from 0 to 2, got "
            f"{np.asarray(filter_factors)[index]} for the eigenvalue {eigenvalues[index]:.3g} "
            f"(the largest is {eigenvalues[0]:.3g}). Outside that range an iteration diverges: "
            "reduce its step size."
        )


def build_user_family(factors: object, values: Any) -> UserFilterFamily:
    """Validate the `factors` and `values` parameters of an estimator, and return their family."""
    if not callable(factors):
        raise ValueError(f"factors must be a function of (eigenvalues, value), got {factors!r}.")
    validate_numbers("values", values, low=-np.inf)
    # The validated array is discarded so that integers, such as iteration counts, stay integers.
    return UserFilterFamily(factors, np.unique(values))
