"""Wrappers of the user's methods: a smoother matrix, or any regressor by finite differences."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, override

import numpy as np
from scipy import sparse
from sklearn.utils.metaestimators import available_if

from .. import limits
from ..core.data import Data
from ..core.design import Design
from ..core.jacobians import DenseOrSparse, Jacobian, MatrixJacobian
from ..core.path import MatrixPath, Path
from ..utils.arrays import Array

# Numerical tolerances
# The finite-difference increment of y is at least this multiple of the rounding error of the
# predictions, which leaves four correct digits in a difference.
_MIN_STEP_TO_ROUNDING_RATIO = 1e4
# That minimum may raise the increment to at most this fraction of the standard deviation of y.
_MAX_AUTOMATIC_STEP_SIZE = 0.01
# Two fits to the same data may differ by this fraction of the increment, from multithreading.
_DETERMINISM_RTOL = 1e-4
# Predictions are affine if they equal X @ coef_ plus a constant to this fraction of y's range.
_AFFINE_RTOL = 1e-8
# If one one-sided difference is this many times the other, it crosses a discontinuity (heuristic).
_MIN_JUMP_RATIO = 10

# Cost thresholds
_DETERMINISM_CHECK_INTERVAL = 10  # columns of a numerical Jacobian between two repeated fits


@dataclass(frozen=True, eq=False)
class SmootherDesign(Design):
    """The linear smoother ŷ = S y, for a matrix S that the user supplies.

    Attributes
    ----------
    smoother : callable
        ``smoother(X_train, X_new)`` returns S, dense or sparse, with a row for each new row and a
        column for each training row.
    """

    smoother: Callable[[Array, Array], DenseOrSparse]

    def build_matrix(self, X: Array) -> DenseOrSparse:
        """Return a validated float copy of S for the m rows of X, of shape (m, n)."""
        S = MatrixJacobian(self.smoother(self.data.X.copy(), X.copy())).matrix.astype(float)
        if S.shape != (len(X), self.data.n):
            raise ValueError(
                f"The smoother matrix must have shape {len(X), self.data.n}, a column for each "
                f"training row of positive weight, but has shape {S.shape}."
            )
        is_finite = np.isfinite(S.data if sparse.issparse(S) else S)
        if not is_finite.all():
            raise ValueError(
                "The smoother matrix contains NaN or infinity in "
                f"{np.count_nonzero(~is_finite)} entries; all must be finite."
            )
        return S

    @cached_property
    def training_matrix(self) -> DenseOrSparse:
        """The smoother matrix at the training rows, of shape (n, n)."""
        return self.build_matrix(self.data.X)

    @override
    def fit(self, y: Array) -> Path:
        """Fit the method to one response."""
        return SmootherPath(self, y)


@dataclass(frozen=True)
class TrainingOnlySmoother:
    """An adapter that gives a square smoother the signature ``smoother(X_train, X_new)``.

    Attributes
    ----------
    smoother : matrix or callable
        The n × n smoother matrix, or a function of the training rows that returns it.
    """

    smoother: Any

    def __call__(self, X_train: Array, X_new: Array) -> DenseOrSparse:
        """Return the matrix, or raise ValueError if `X_new` is not the training rows."""
        if not np.array_equal(X_train, X_new):
            raise ValueError(
                "A square smoother matrix gives fitted values only. To predict or cross-validate, "
                "pass a function smoother(X_train, X_new) that returns the weights at new rows."
            )
        return self.smoother(X_train) if callable(self.smoother) else self.smoother


class SmootherPath(MatrixPath):
    """The single fit S y of a user's linear smoother."""

    def __init__(self, design: SmootherDesign, y: Array):
        super().__init__(design.data, y)
        self.design = design

    @override
    def matrix(self, step: int, X: Array) -> DenseOrSparse:
        """Return the derivative of the predictions with respect to y itself, not √w·y."""
        return (
            self.design.training_matrix
            if np.array_equal(X, self.data.X)
            else self.design.build_matrix(X)
        )

    @override
    def fitted(self, step: int) -> Array:
        """Return the fitted values ŷ at `step`."""
        return self.design.training_matrix @ self.y

    @override
    def compute_sample_fitted(self, step: int) -> Array:
        """Return the fitted values of ``data.sample``, an evenly spaced subsample of the rows."""
        indices, _ = self.data.sample
        return self.fitted(step)[indices]

    @override
    def predict_rows(self, data: Data, steps: Iterable[int]) -> Array:
        """Predict the rows of `data`, as an array of shape (data.n, len(steps))."""
        # These may be the training rows, which a square smoother cannot predict in chunks.
        if data.n == self.data.n:
            return self.predict(data.X, [0 for _ in steps])
        return super().predict_rows(data, steps)


class FittedRegressor(Protocol):
    """A fitted model in the style of scikit-learn."""

    @property
    def coef_(self) -> Any:
        """The model's coefficients, or an empty sequence if it has none."""

    def predict(self, X: Array) -> Array:
        """Return a prediction for each row of X."""


@dataclass(frozen=True, eq=False)
class NumericalDesign(Design):
    """Any regressor, differentiated with respect to y by finite differences.

    Attributes
    ----------
    fit_regressor : callable
        ``fit_regressor(data, y)`` returns a newly fitted model.
    step_size : float
        The finite-difference increment of y, relative to the standard deviation of y.
    """

    fit_regressor: Callable[[Data, Array], FittedRegressor]
    step_size: float

    @override
    def fit(self, y: Array) -> Path:
        """Fit the method to one response."""
        return NumericalPath(self, y)


class NumericalPath(MatrixPath):
    """The single fit of a user's regressor. Each Jacobian costs 2n refits.

    Attributes
    ----------
    model : FittedRegressor
        The fit to y.
    is_affine : bool
        Whether its predictions are X @ coef_ plus a constant, so that it has coefficients.
    """

    linear = False
    conditional = True

    def __init__(self, design: NumericalDesign, y: Array):
        super().__init__(design.data, y)
        self.design = design
        self.model = design.fit_regressor(design.data, y)
        self._y_scale = y.std() or 1.0
        self._require_deterministic()
        self.is_affine = self._check_affine()

    def _check_affine(self) -> bool:
        """Return whether the predictions at the training rows are X @ coef_ plus a constant."""
        X = self.data.X
        slopes = np.ravel(self.model.coef_)
        if len(slopes) != self.data.p:
            return False
        intercepts = self._compute_outputs(self.model, X) - X @ slopes
        return bool(np.ptp(intercepts) <= _AFFINE_RTOL * np.ptp(self.y))

    def _require_deterministic(self) -> None:
        """Fit y again, and raise ValueError if the predictions change."""
        _, X = self.data.sample
        differences = self._refit_outputs(self.y, X) - self._compute_outputs(self.model, X)
        max_difference = np.abs(differences).max()
        tolerance = _DETERMINISM_RTOL * self.design.step_size * self._y_scale
        if max_difference > tolerance:
            raise ValueError(
                "estimator is not deterministic: predictions from two fits to the same data differ "
                f"by {max_difference:.3g} (tolerance {tolerance:.3g}), so finite differences would "
                "measure its randomness. Set every random_state or seed in it."
            )

    def _compute_outputs(self, model: FittedRegressor, X: Array | None) -> Array:
        """Return the predictions of `model` at X or, if X is None, its intercept and slopes."""
        if X is not None:
            return np.ravel(model.predict(X))
        slopes = np.ravel(model.coef_)
        first_row = self.data.X[:1]
        intercept = self._compute_outputs(model, first_row) - first_row @ slopes
        return np.r_[intercept, slopes]

    def _refit_outputs(self, y: Array, X: Array | None) -> Array:
        """Fit the regressor to y, and return its predictions at X (coefficients if X is None)."""
        return self._compute_outputs(self.design.fit_regressor(self.data, y), X)

    def _choose_difference_step(self) -> float:
        """Return the finite-difference increment, in the units of y.

        It is ``step_size * std(y)``, or more if the rounding error of the predictions (which may be
        float32) requires it. Raise ValueError if that error requires too large an increment.
        """
        prediction = self._compute_outputs(self.model, self.data.X[:1])
        epsilon = float(np.finfo(np.result_type(prediction, np.float32)).eps)
        y_magnitude = np.abs(self.y).max()
        min_step = _MIN_STEP_TO_ROUNDING_RATIO * epsilon * y_magnitude
        h = max(self.design.step_size * self._y_scale, min_step)
        if h > max(self.design.step_size, _MAX_AUTOMATIC_STEP_SIZE) * self._y_scale:
            raise ValueError(
                "y is too far from zero for the regressor's precision: it reaches "
                f"{y_magnitude:.3g}, with a standard deviation of {self._y_scale:.3g}. Centre y."
            )
        return h

    def _differentiate_outputs(self, X: Array | None) -> Array:
        """Return the derivative with respect to y of `_compute_outputs`, of shape (outputs, n).

        The outputs are the predictions at X or, if X is None, the intercept and slopes.
        Each column is a central difference, or a one-sided one next to a discontinuity.
        """
        n = self.data.n
        outputs = self._compute_outputs(self.model, X)
        h = self._choose_difference_step()
        limits.require_memory(len(outputs) * n, "A numerical Jacobian", "Use fewer rows.")
        columns = []
        for row in limits.show_progress(range(n), "Finite differences"):
            if (row + 1) % _DETERMINISM_CHECK_INTERVAL == 0:
                self._require_deterministic()  # a random model may pass one check by chance
            perturbation = h * np.eye(1, n, k=row)[0]
            forward = self._refit_outputs(self.y + perturbation, X) - outputs
            backward = outputs - self._refit_outputs(self.y - perturbation, X)
            smaller, larger = sorted([forward, backward], key=np.linalg.norm)
            is_discontinuous = np.linalg.norm(larger) > _MIN_JUMP_RATIO * np.linalg.norm(smaller)
            columns.append(smaller if is_discontinuous else (forward + backward) / 2)
        return np.column_stack(columns) / h

    @cached_property
    def _training_matrix(self) -> Array:
        """The derivative of the fitted values with respect to y, of shape (n, n)."""
        return self._differentiate_outputs(self.data.X)

    @override
    def predict(self, X: Array, steps: Sequence[int]) -> Array:
        """Predict the response at new rows."""
        return np.tile(self._compute_outputs(self.model, X)[:, None], len(steps))

    @override
    def matrix(self, step: int, X: Array) -> Array:
        """Return the derivative of the predictions with respect to y itself, not √w·y."""
        if np.array_equal(X, self.data.X):
            return self._training_matrix
        return self._differentiate_outputs(X)

    @available_if(lambda self: self.is_affine)
    def coefficients(self, step: int) -> Array:
        """Return the intercept and then the model's `coef_`, of shape (p + 1,)."""
        return self._compute_outputs(self.model, X=None)

    @available_if(lambda self: self.is_affine)
    def coefficient_jacobian(self, step: int) -> Jacobian:
        """Return the derivative of `coefficients` with respect to √w·y, of shape (p + 1, n)."""
        return MatrixJacobian(self._differentiate_outputs(X=None) / self.data.sqrt_weights)
