"""Class probabilities and classification metrics. Fitted and loaded classifiers share this code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.predictor import FeatureMap
from ..diagnostics.class_metrics import compute_class_metrics, compute_confusion_matrix
from ..inference.class_probabilities import SoftmaxCalibrator
from ..inputs.alignment import read_aligned, read_groups
from ..inputs.classes import encode_classes, read_classes, wrap_like_target
from ..inputs.fit_labels import Labels
from ..inputs.xarray_output import build_coordinates
from ..utils.arrays import Array
from ..utils.validation import validate_level
from .prediction_model import validate_test_set


@dataclass(frozen=True, eq=False)
class ClassPredictions:
    """Predicted probabilities for rows whose classes are known.

    Attributes
    ----------
    classes : ndarray of shape (rows,)
        The code of each row's true class: its column index in `log_probabilities`.
    log_probabilities : ndarray of shape (rows, classes)
        The logarithms of the predicted probabilities.
    units : ndarray of shape (rows,)
        The code of each row's independent unit: its group, or the row itself.
    variance_inflation : float
        A multiplier for the variances of the metrics.
    scores : ndarray of shape (rows, classes), optional
        The scores that the AUC ranks; by default the log odds.
    baseline : ClassPredictions, optional
        The same rows, predicted from the covariates alone.
    """

    classes: Array
    log_probabilities: Array
    units: Array
    variance_inflation: float = 1.0
    scores: Array | None = None
    baseline: ClassPredictions | None = None

    def compute_metrics(self, level: float) -> dict[str, float]:
        """Return the metrics with limits at `level`, and those of any `baseline` with a prefix."""
        metrics = compute_class_metrics(
            self.classes,
            self.log_probabilities,
            self.units,
            level,
            self.variance_inflation,
            self.scores,
        )
        baseline_metrics = self.baseline.compute_metrics(level) if self.baseline else {}
        return metrics | {f"baseline_{name}": value for name, value in baseline_metrics.items()}


@dataclass(frozen=True, eq=False, repr=False)
class ClassifierModel:
    """A regression on class indicators, followed by a softmax calibration.

    In its methods, `X` and `y` are tables as the user passes them.

    Attributes
    ----------
    classes : Index
        The names of the classes.
    labels : Labels
        The row and column labels, and the fitted preprocessing.
    predictors : sequence of callable
        Each maps preprocessed rows to one predicted indicator, of shape (rows, 1). There is one
        for each class or, with two classes, one for the second.
    calibrator : SoftmaxCalibrator
        The map from predicted indicators to log probabilities.
    """

    classes: pd.Index
    labels: Labels
    predictors: Sequence[FeatureMap]
    calibrator: SoftmaxCalibrator

    def predict_log_probabilities(self, X: Any) -> Array:
        """Return the log probabilities, of shape (rows, classes)."""
        data, _ = self.labels.read_new_rows(X)
        indicator_chunks = [
            [predictor(chunk) for predictor in self.predictors] for _, chunk in data.iter_blocks()
        ]
        return self.calibrator(np.block(indicator_chunks))

    def build_prediction_table(self, X: Any) -> xr.Dataset:
        """Return each row's `probability` over `class`, and the most probable as `predicted`."""
        data, samples = self.labels.read_new_rows(X)
        log_probabilities = self.predict_log_probabilities(data)
        class_names = self.classes.to_numpy()
        variables = {
            "probability": (("sample", "class"), np.exp(log_probabilities)),
            "predicted": ("sample", class_names[log_probabilities.argmax(axis=1)]),
        }
        return xr.Dataset(variables, build_coordinates(samples, "sample") | {"class": class_names})

    def predict_test_set(self, X: Any, y: Any, groups: Any) -> ClassPredictions:
        """Predict the rows of `X`, given each row's class name in `y` and any group in `groups`."""
        data, samples = self.labels.read_new_rows(X)
        class_labels = read_classes(y)
        class_codes = encode_classes(class_labels, self.classes)
        # Reading the codes as a response checks that the rows of y match those of X.
        coded_y = wrap_like_target(y, class_labels, class_codes[:, None], self.classes[:1])
        read_aligned(coded_y, samples, "y")
        unit_codes = np.arange(data.n) if groups is None else read_groups(groups, samples)
        return ClassPredictions(
            class_codes, self.predict_log_probabilities(data), np.asarray(unit_codes)
        )

    def build_metrics_table(
        self,
        X: Any,
        y: Any,
        level: float,
        groups: Any,
        get_held_out: Callable[[], ClassPredictions],
    ) -> xr.Dataset:
        """Return the confusion matrix, and the metrics with confidence limits at `level`.

        `X` and `y` are the rows and class names of a test set, and `groups` marks its dependent
        rows. If all are None, the metrics are those of `get_held_out()`, the cross-validated
        predictions of the training rows, which are costly and not otherwise computed.
        """
        validate_level(level)
        validate_test_set(X, y, groups=groups)
        predictions = get_held_out() if X is None else self.predict_test_set(X, y, groups)
        metrics = predictions.compute_metrics(level)
        confusion = compute_confusion_matrix(predictions.classes, predictions.log_probabilities)
        dims = ("class", "predicted")
        coords = dict.fromkeys(dims, self.classes.to_numpy())
        return xr.Dataset({"confusion": (dims, confusion), **metrics}, coords, {"level": level})
