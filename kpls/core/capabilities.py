"""Optional capabilities of paths, Jacobians and feature maps, as typed protocols.

A class has a capability if it defines the method, so nothing inherits from these. Test for one
with `supports`: unlike ``isinstance``, it respects methods that only some instances offer.

In every method, `step` is an index into the path's `values`, n is the number of training rows and
p the number of columns of X.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol, TypeIs, get_protocol_members

from ..utils.arrays import Array

if TYPE_CHECKING:
    from ..bases.basis import Basis
    from .jacobians import JacobianLike
    from .path import Path

_get_members: Callable[[Any], frozenset[str]] = cache(get_protocol_members)


def supports[T](value: object, capability: type[T]) -> TypeIs[T]:
    """Return whether `value` has every method of the protocol `capability`."""
    return all(hasattr(value, name) for name in _get_members(capability))


# Public capabilities: the author of a method may implement these on a `Path`.


class SupportsCoefficients(Protocol):
    """A path whose predictions are linear in the columns of X."""

    def coefficients(self, step: int) -> Array:
        """Return the regression coefficients, in the units of the data.

        Parameters
        ----------
        step : int
            The index of the fit on the path.

        Returns
        -------
        ndarray of shape (p + 1,)
            The intercept, then the coefficient of each column.
        """


class SupportsCoefficientJacobian(Protocol):
    """A path whose coefficients have standard errors. Define it together with `coefficients`."""

    def coefficient_jacobian(self, step: int) -> JacobianLike:
        """Return the derivative of `coefficients` with respect to √w·y.

        Parameters
        ----------
        step : int
            The index of the fit on the path.

        Returns
        -------
        Jacobian, ndarray or sparse array of shape (p + 1, n)
            The intercept's row comes first.
        """


class SupportsComponents(Protocol):
    """A path whose complexity parameter, in `values`, is the number of latent components."""

    def components(self, step: int) -> Callable[[Array], Array]:
        """Return the map from X to the latent scores.

        Parameters
        ----------
        step : int
            The index of the fit on the path.

        Returns
        -------
        callable
            It maps an array of shape (m, p) to one of shape (m, components). The sign and the
            scale of each score are arbitrary.
        """


class SupportsDerivatives(Protocol):
    """A path whose fitted function can be differentiated with respect to an input."""

    def differentiated(self, order: int, column: int) -> Path:
        """Return the path of a partial derivative of the fitted function.

        Parameters
        ----------
        order : int
            The order of the derivative. Raise ValueError for one that the method lacks.
        column : int
            The index of the column of X.

        Returns
        -------
        Path
            A path whose `predict` and `prediction_jacobian` are those of the derivative.
        """


class SupportsFilterFactors(Protocol):
    """A path that shrinks y along the eigenvectors of its kernel matrix."""

    def filter_factors(self, step: int) -> tuple[Array, Array]:
        """Return the spectrum and its shrinkage factors.

        Parameters
        ----------
        step : int
            The index of the fit on the path.

        Returns
        -------
        eigenvalues : ndarray of shape (rank,)
            The nonzero eigenvalues, largest first.
        factors : ndarray of shape (rank,)
            The multiplier of y's coordinate on each eigenvector. Least squares has 1 throughout.
        """


class SupportsRestrictedDeviance(Protocol):
    """A path with a restricted likelihood, so that REML can select its step."""

    def restricted_deviance(self, sigma: float | None) -> Array:
        """Return −2 times the log restricted likelihood, up to a constant.

        Parameters
        ----------
        sigma : float or None
            The known standard deviation of the noise, or None to profile it out.

        Returns
        -------
        ndarray of shape (steps,)
            The deviance at each step.
        """


class SupportsLeaveOneOut(Protocol):
    """A path with a closed form for leave-one-out cross-validation."""

    def leave_one_out(self) -> Array | Iterable[Array]:
        """Return each training row's prediction from the other rows, without refitting.

        Returns
        -------
        ndarray of shape (n, steps), or iterable of ndarray
            The whole array, or its consecutive chunks of rows.
        """


class SupportsApproximationErrors(Protocol):
    """A path from an approximate solver."""

    def approximation_errors(self) -> dict[str, Array]:
        """Return the solver's estimates of its errors.

        Returns
        -------
        dict of str to ndarray of shape (steps,)
            Each entry becomes a variable of ``result.path``.
        """


# Internal capabilities: only the built-in methods implement these.


class SupportsPriorBasis(Protocol):
    """A path whose kernel can serve as the Gaussian process prior of the true function."""

    def get_prior_basis(self) -> Basis:
        """Return the spectral basis of that kernel."""


class SupportsJointResponses(Protocol):
    """A path whose fit also depends on other responses, as in PLS2."""

    def get_joint_paths(self) -> Sequence[Path]:
        """Return the paths of all the responses, this one included."""

    def build_noise_maps(self, step: int, factor: Array) -> list[Array]:
        """Return how each independent source of noise perturbs this response's fit at `step`.

        `factor`, of shape (responses, sources), is a square root of the responses' noise
        covariance. Each returned matrix maps one source's coordinates, on the unpenalized block and
        the basis, to the change in the fit's unpenalized coefficients and basis coordinates.
        """

    def compute_dof_at(self, step: int) -> float:
        """Return the degrees of freedom of one step, without computing those of later steps."""


class SupportsResidualFactorization(Protocol):
    """A Jacobian J of fitted values whose residual covariance has low-rank structure."""

    def factor_residual_covariance(self) -> tuple[Array, Array]:
        """Return B of shape (n, k) and N of shape (k, k), where (I − J)(I − J)ᵀ = I − B N Bᵀ."""


class SupportsSquaredCombinations(Protocol):
    """A feature map with a fast method for the row norms of its linear combinations."""

    def sum_squared_combinations(self, matrix: Array, X: Array, /) -> Array:
        """Return the sum of squares of each row of ``self(X) @ matrix``."""
