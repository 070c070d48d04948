"""Complexity parameters as the user passed them, and the filter families that they define.

A filter family gives the shrinkage factors that each step of a path applies to the eigenvectors
of the design. It can depend on the training rows and on the number of responses, so a frozen
configuration stores one of these specifications and builds the family when it has the data.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, override

from ..core.data import Data
from ..filters.families import ComponentFamily, FilterFamily, build_user_family
from ..filters.pls import PLSFamily
from ..filters.pls2 import PLS2Family
from ..filters.ridge import build_ridge_family
from ..utils.arrays import Array
from ..utils.validation import validate_integer

# Cost thresholds
_INITIAL_COMPONENT_COUNT = 30  # the heuristic length of a path before any extension


def build_component_family[F: ComponentFamily](
    family_type: type[F],
    n_components: int | None,
    max_components: int | None,
    initial_count: int = _INITIAL_COMPONENT_COUNT,
) -> F:
    """Build a path of 0, 1, 2, … latent components of the method `family_type`.

    It ends at `n_components` or else at `max_components`. If both are None, it starts with
    `initial_count` components and is extended while the last step is the one selected.
    """
    if max_components is not None:
        max_components = validate_integer("max_components", max_components, 0)
    if n_components is not None:
        n_components = validate_integer("n_components", n_components, 0)
        if max_components is not None and n_components > max_components:
            raise ValueError(
                f"n_components={n_components} exceeds max_components={max_components}. "
                "Pass only one of them."
            )
        return family_type(n_components)
    if max_components is not None:
        return family_type(max_components)
    return family_type(initial_count, is_extendable=True)


class FilterSpec(ABC):
    """The parameters of a filter family."""

    @abstractmethod
    def build_family(self, data: Data, response_count: int) -> FilterFamily:
        """Validate the parameters, and build the family for a model of `response_count` columns."""


@dataclass(frozen=True, eq=False)
class ComponentSpec(FilterSpec):
    """PLS or PCR, selected by `family_type`, on one response.

    The path ends at `n_components` or else at `max_components`. If both are None, it is extendable.
    """

    family_type: type[ComponentFamily]
    n_components: int | None
    max_components: int | None

    @override
    def build_family(self, data: Data, response_count: int) -> FilterFamily:
        return build_component_family(self.family_type, self.n_components, self.max_components)


@dataclass(frozen=True, eq=False)
class JointPLSSpec(FilterSpec):
    """PLS2, which is PLS for one response. `scales_responses` standardises each response."""

    n_components: int | None
    max_components: int | None
    scales_responses: bool

    @override
    def build_family(self, data: Data, response_count: int) -> FilterFamily:
        if response_count == 1:
            return build_component_family(PLSFamily, self.n_components, self.max_components)
        family = build_component_family(PLS2Family, self.n_components, self.max_components)
        return replace(
            family, response_count=response_count, scales_responses=self.scales_responses
        )


@dataclass(frozen=True, eq=False)
class RidgeSpec(FilterSpec):
    """Ridge at the penalties `alpha`, at the requested DoF `dof`, or on a default grid."""

    alpha: Any
    dof: Any

    @override
    def build_family(self, data: Data, response_count: int) -> FilterFamily:
        return build_ridge_family(self.alpha, self.dof, data)


@dataclass(frozen=True, eq=False)
class UserFilterSpec(FilterSpec):
    """A user-defined filter, with a step for each complexity parameter in `values`.

    ``factors(eigenvalues, value)`` returns the shrinkage factor λg of each eigenvalue λ.
    """

    factors: Callable[[Array, Any], Any]
    values: Any

    @override
    def build_family(self, data: Data, response_count: int) -> FilterFamily:
        return build_user_family(self.factors, self.values)
