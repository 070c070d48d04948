"""Conversion of predicted class indicators to probabilities: model averaging and Platt scaling."""

from dataclasses import dataclass, replace

import numpy as np
lazy from scipy import optimize, special

from ..utils.arrays import CANCELLATION_RTOL, Array
from ..utils.parallel import limit_blas_threads

# Statistical constants
_MIXING_PENALTY = 2.0  # ridge penalty on the effect of one class's score on another's logit
# Divides the Gaussian log likelihood in the step weights, because held-out errors are far noisier
# than a likelihood. The value is empirical.
_STEP_WEIGHT_TEMPERATURE = 3.0


def compute_step_weights(errors: Array, min_step: int, sample_count: float) -> Array:
    """Return model-averaging weights for the steps of a path. They sum to 1.

    The index of the minimum error is noisy, so steps with nearly the same error also get weight.

    Parameters
    ----------
    errors : ndarray of shape (step_count,)
        The held-out mean squared error of each step.
    min_step : int
        Earlier steps get zero weight.
    sample_count : float
        The number of independent held-out rows.
    """
    exponent = -sample_count / 2 / _STEP_WEIGHT_TEMPERATURE
    log_weights = exponent * np.log(errors[min_step:] + CANCELLATION_RTOL)
    return np.r_[np.zeros(min_step), special.softmax(log_weights)]


def compute_base_rates(class_sizes: Array) -> Array:
    """Return the smoothed class fractions that a constant calibrator fits to `class_sizes`."""
    return class_sizes @ _compute_platt_targets(class_sizes) / class_sizes.sum()


def _compute_platt_targets(class_sizes: Array) -> Array:
    """Return Platt's targets: the 0/1 class indicators, smoothed away from 0 and 1.

    `class_sizes` has the row count of each class. The result has a row for each true class.
    """
    class_count = len(class_sizes)
    true_class_targets = ((class_sizes + 0.5) / (class_sizes + 1))[:, None]
    other_class_targets = (1 - true_class_targets) / (class_count - 1)
    return np.where(np.eye(class_count, dtype=bool), true_class_targets, other_class_targets)


@dataclass(frozen=True, eq=False)
class SoftmaxCalibrator:
    """The map from predicted indicators to probabilities: softmax(indicators @ slopes + offsets).

    `indicators` has shape (row_count, class_count). For two classes it may instead have one column,
    the indicator of the second class.
    """

    slopes: Array  # (class_count, class_count)
    offsets: Array  # (class_count,)

    @classmethod
    def fit(
        cls, indicators: Array, class_codes: Array, class_count: int, weights: Array
    ) -> SoftmaxCalibrator:
        """Fit the map to held-out predictions by minimizing the penalized log loss.

        With scores = indicators / class fractions − 1, the logits are
        steepness · (scores + scores @ mixing) + offsets. The steepness is a non-negative scalar.
        The mixing matrix has a ridge penalty, and is zero for two classes.

        Unconstrained slopes would learn the slight negative bias of cross-validated predictions,
        and predict the wrong class on noise. Platt's targets keep the slopes finite if the classes
        are separable.

        Parameters
        ----------
        indicators : ndarray of shape (row_count, class_count) or (row_count, 1)
            The held-out predictions of the class indicators.
        class_codes : ndarray of shape (row_count,)
            The index of each row's true class.
        class_count : int
            The number of classes, including any that have no row here.
        weights : ndarray of shape (row_count,)
            Frequency weights.
        """
        class_sizes = np.bincount(class_codes, weights=weights, minlength=class_count)
        fractions = (class_sizes + 0.5) / (class_sizes + 0.5).sum()
        targets = weights[:, None] * _compute_platt_targets(class_sizes)[class_codes]
        scores = _expand_binary_indicator(indicators) / fractions - 1
        mixing_size = class_count**2 if class_count > 2 else 0

        def unpack_parameters(parameters: Array) -> tuple[float, Array, Array]:
            steepness = parameters[0]
            offsets = parameters[1 : 1 + class_count]
            # np.resize fills the matrix with zeros if there are no mixing parameters.
            mixing = np.resize(parameters[1 + class_count :], (class_count, class_count))
            return steepness, offsets, mixing

        def compute_loss_and_gradient(parameters: Array) -> tuple[float, Array]:
            steepness, offsets, mixing = unpack_parameters(parameters)
            mixed_scores = scores + scores @ mixing
            # Sums across the classes are far faster if each class is contiguous.
            logits = np.asfortranarray(steepness * mixed_scores + offsets)
            log_probabilities = special.log_softmax(logits, axis=1)
            loss = _MIXING_PENALTY * np.vdot(mixing, mixing) - np.vdot(targets, log_probabilities)
            logit_gradient = weights[:, None] * np.exp(log_probabilities) - targets
            mixing_gradient = steepness * scores.T @ logit_gradient + 2 * _MIXING_PENALTY * mixing
            gradient = np.r_[
                np.vdot(logit_gradient, mixed_scores),
                logit_gradient.sum(axis=0),
                mixing_gradient.ravel()[:mixing_size],
            ]
            return loss, gradient

        initial = np.r_[0, np.log(fractions), np.zeros(mixing_size)]
        bounds = [(0, None)] + [(None, None)] * (class_count + mixing_size)
        with limit_blas_threads():
            optimum = optimize.minimize(
                compute_loss_and_gradient, initial, jac=True, bounds=bounds, tol=CANCELLATION_RTOL
            )
        steepness, offsets, mixing = unpack_parameters(optimum.x)
        score_slopes = steepness * (np.eye(class_count) + mixing)
        return cls(score_slopes / fractions[:, None], offsets - score_slopes.sum(axis=0))

    def adjust_priors(self, ratios: Array) -> SoftmaxCalibrator:
        """Return the map for a population whose class fractions are `ratios` times training's."""
        return replace(self, offsets=self.offsets + np.log(ratios))

    def __call__(self, indicators: Array) -> Array:
        """Return the log probabilities, of shape (row_count, class_count)."""
        logits = _expand_binary_indicator(indicators) @ self.slopes + self.offsets
        return special.log_softmax(logits, axis=1)


def _expand_binary_indicator(indicators: Array) -> Array:
    """Return a column for each class. A single column is the second of two classes."""
    return np.hstack([1 - indicators, indicators]) if indicators.shape[1] == 1 else indicators
