"""The base classes of a path: the fits of one method to one response, with their Jacobians."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, override

import numpy as np

from ..utils.arrays import Array, sum_row_squares
from .data import Data
from .jacobians import DenseOrSparse, Jacobian, JacobianLike, MatrixJacobian, as_jacobian

_NO_COEFFICIENTS_MESSAGE = (
    "This model is not linear in the columns of X, so it has no coefficients. "
    "result.predict(X) gives predictions and their intervals."
)
# The error message for each optional method that a path may lack.
_MISSING_CAPABILITY_MESSAGES = {
    "coefficients": _NO_COEFFICIENTS_MESSAGE,
    "coefficient_jacobian": _NO_COEFFICIENTS_MESSAGE,
    "components": "This method has no latent components. Use one that has, such as PLS or PCR.",
    "differentiated": "This method has no derivatives. Use SmoothingSpline or a kernel method.",
    "build_sensitivity": (
        "Only the linear, spline and kernel methods can be saved: any other predicts from its "
        "training rows or by your own code. Store to_dataset(), and fit it again."
    ),
    "filter_factors": (
        "This method or solver is not a filter on a spectrum, so it has no filter_factors."
    ),
    "restricted_deviance": (
        'The rule "reml" is for Ridge, KernelRidge and SmoothingSpline, which have a restricted '
        'likelihood. Use "cv".'
    ),
}


class UnavailableError(ValueError, AttributeError):
    """The method lacks the requested quantity, as a kernel model lacks coefficients."""


class Path(ABC):
    """The fits of a method to one response, from the simplest to the most complex.

    Each fit is a *step*. A subclass implements `predict` and `prediction_jacobian`, and sets the
    attributes that differ from their defaults. It gains a capability, such as coefficients or
    derivatives, by defining the method of a protocol in `kpls.core.capabilities`.

    Jacobians are taken with respect to √w·y, where w is ``data.weights``.

    Parameters
    ----------
    data : Data
        The n training rows and their weights.
    y : ndarray of shape (n,)
        The response.

    Attributes
    ----------
    parameter : str
        The name of the complexity parameter, such as "n_components".
    values : ndarray of shape (steps,)
        Its value at each step. The default is a path of one step.
    linear : bool, default True
        Whether the fit is linear in y.
    conditional : bool, default False
        Whether the fit is discontinuous in y, so that the Jacobian and the degrees of freedom are
        conditional on the selected structure.
    guarded : bool, default False
        Whether information criteria should charge each step at least one degree of freedom more
        than the previous step, and (except GCV) take their first local minimum.
    notes : tuple of str
        Messages for the user, such as why the path ended early.
    settings : mapping
        The choices that the method made automatically, such as its solver.
    """

    # Public interface: what the author of a method implements, sets or calls.

    parameter = "parameter"
    values: Array = np.zeros(1)
    linear = True
    conditional = False
    guarded = False
    notes: tuple[str, ...] = ()
    settings: Mapping[str, Any] = {}

    def __init__(self, data: Data, y: Array):
        self.data = data
        self.y = y

    def __len__(self) -> int:
        return len(self.values)

    @abstractmethod
    def predict(self, X: Array, steps: Sequence[int]) -> Array:
        """Predict the response at new rows.

        Parameters
        ----------
        X : ndarray of shape (m, p)
            The rows.
        steps : sequence of int
            The indices of the fits on the path.

        Returns
        -------
        ndarray of shape (m, len(steps))
            The predictions of each fit.
        """

    @abstractmethod
    def prediction_jacobian(self, step: int, X: Array) -> JacobianLike:
        """Return the derivative of the predictions with respect to √w·y.

        Parameters
        ----------
        step : int
            The index of the fit on the path.
        X : ndarray of shape (m, p)
            The rows at which to predict.

        Returns
        -------
        Jacobian, ndarray or sparse array of shape (m, n)
            A row for each prediction, and a column for each training row.
        """

    def jacobian(self, step: int) -> JacobianLike:
        """Return the derivative of the weighted fitted values √w·ŷ with respect to √w·y.

        The default evaluates `prediction_jacobian` at the training rows.

        Parameters
        ----------
        step : int
            The index of the fit on the path.

        Returns
        -------
        Jacobian, ndarray or sparse array of shape (n, n)
            For a linear smoother without weights, this is the hat matrix.
        """
        jacobian = as_jacobian(self.prediction_jacobian(step, self.data.X))
        return (
            jacobian.scale_axes(rows=self.data.sqrt_weights) if self.data.is_weighted else jacobian
        )

    def fitted(self, step: int) -> Array:
        """Return the fitted values ŷ. The default calls `predict` on the training rows.

        Parameters
        ----------
        step : int
            The index of the fit on the path.

        Returns
        -------
        ndarray of shape (n,)
            The fitted values, in the units of y.
        """
        return self.predict_rows(self.data, [step])[:, 0]

    @cached_property
    def dof(self) -> Array:
        """The degrees of freedom, the trace of `jacobian`, as an array of shape (steps,)."""
        return self._dof_and_rss[0]

    @cached_property
    def rss(self) -> Array:
        """The weighted residual sum of squares, as an array of shape (steps,)."""
        return self._dof_and_rss[1]

    # Internal hooks: the defaults are correct for any method, and built-in methods override them.

    def __getattr__(self, name: str) -> Any:
        """Raise `UnavailableError`, with an explanation, for a capability that the path lacks."""
        if name in _MISSING_CAPABILITY_MESSAGES:
            raise UnavailableError(_MISSING_CAPABILITY_MESSAGES[name])
        return super().__getattribute__(name)

    @cached_property
    def _dof_and_rss(self) -> tuple[Array, Array]:
        """`dof` and `rss` together, because a smoother can compute both in one pass."""
        steps = range(len(self))
        dof = np.array([as_jacobian(self.jacobian(step)).trace() for step in steps], dtype=float)
        residuals = self.y - self.predict(self.data.X, steps).T
        return dof, sum_row_squares(residuals * self.data.sqrt_weights)

    @property
    def sign_response(self) -> Array:
        """The response that fixes the signs of latent scores: they correlate positively with it."""
        return self.y

    def compute_sample_fitted(self, step: int) -> Array:
        """Return the fitted values of ``data.sample``, an evenly spaced subsample of the rows."""
        indices, X = self.data.sample
        if len(indices) == self.data.n:
            return self.fitted(step)
        return self.predict(X, [step])[:, 0]

    def compute_residual_traces(self) -> Array:
        """Return the trace of (I − J)(I − J)ᵀ at each step, where J is `jacobian`."""
        jacobians = (as_jacobian(self.jacobian(step)) for step in range(len(self)))
        return np.array([jacobian.compute_residual_variances().sum() for jacobian in jacobians])

    def clip_step(self, step: int) -> int:
        """Return `step`, or the last step if the path is shorter, as it may be after a refit."""
        return min(step, len(self) - 1)

    def predict_rows(self, data: Data, steps: Iterable[int]) -> Array:
        """Predict the rows of `data` in chunks, and return an array of shape (data.n, len(steps)).

        A step past the end of the path is replaced by the last step.
        """
        clipped_steps = [self.clip_step(step) for step in steps]
        return np.concatenate([self.predict(X, clipped_steps) for _, X in data.iter_blocks()])


class MatrixPath(Path):
    """A `Path` whose Jacobian is an explicit matrix.

    A method that is linear in y implements only `matrix`. Any other also overrides `predict` and
    sets ``linear = False``.

    Parameters
    ----------
    data : Data
        The n training rows and their weights.
    y : ndarray of shape (n,)
        The response.

    Examples
    --------
    >>> import numpy as np
    >>> import kpls
    >>> class MeanPath(kpls.MatrixPath):
    ...     def matrix(self, step, X):
    ...         return np.full((len(X), self.data.n), 1 / self.data.n)
    >>> path = MeanPath(kpls.Data(np.eye(4)), np.array([1.0, 2.0, 3.0, 6.0]))
    >>> path.fitted(0), path.dof
    (array([3., 3., 3., 3.]), array([1.]))
    """

    @abstractmethod
    def matrix(self, step: int, X: Array) -> DenseOrSparse:
        """Return the derivative of the predictions with respect to y itself, not √w·y.

        Parameters
        ----------
        step : int
            The index of the fit on the path.
        X : ndarray of shape (m, p)
            The rows at which to predict.

        Returns
        -------
        ndarray or sparse array of shape (m, n)
            For a linear smoother, the matrix whose product with y is the predictions.
        """

    @override
    def predict(self, X: Array, steps: Sequence[int]) -> Array:
        return np.column_stack([self.matrix(step, X) @ self.y for step in steps])

    @override
    def prediction_jacobian(self, step: int, X: Array) -> Jacobian:
        return MatrixJacobian(self.matrix(step, X)).scale_axes(columns=1 / self.data.sqrt_weights)


def compute_estimate(path: Path, step: int, X: Array | None) -> Array:
    """Return the predictions at the rows X or, if X is None, the intercept and coefficients.

    A `step` past the end of the path is replaced by the last step.
    """
    step = path.clip_step(step)
    return path.coefficients(step) if X is None else path.predict(X, [step])[:, 0]
