"""The design of the smoothing spline, which adds knots until they do not constrain the fit."""

from dataclasses import dataclass, replace
from typing import override

from ..bases.spline import MAX_KNOT_COUNT, SplineBasis
from ..core.design import Design
from ..core.path import Path
from .dispatch import SpectralDesign


@dataclass(frozen=True, eq=False)
class SplineDesign(SpectralDesign):
    """Ridge regression on the Demmler–Reinsch `basis` of a cubic spline."""

    basis: SplineBasis

    @override
    def refine(self, path: Path, step: int) -> Design | None:
        """Return a design with more knots if the fit at `step` needs them, or else None.

        The fit needs them where an interval between knots has too many DoF. If the total would
        exceed MAX_KNOT_COUNT, append a note to `path.notes` and return None.
        """
        if len(self.basis.knots) == len(self.basis.distinct_x):
            return None
        _, filter_factors = path.filter_factors(step)
        knots = self.basis.refine_knots(filter_factors)
        if len(knots) > MAX_KNOT_COUNT:
            path.notes += (f"The fit is constrained by the limit of {MAX_KNOT_COUNT} knots.",)
        elif len(knots) > len(self.basis.knots):
            return replace(self, basis=SplineBasis(self.data, self.basis.is_scaled, knots))
        return None
