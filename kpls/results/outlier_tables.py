"""Labelled tables of outlier statistics, for the training rows or for new rows."""

from typing import Any, NamedTuple, Protocol

import xarray as xr

from ..core.data import Data
from ..diagnostics.outlier_limits import NewRowTest, OutlierColumns, TrainingRowTest
from ..inputs.fit_labels import Labels
from ..inputs.xarray_output import build_dataset
from ..utils.validation import validate_level


class OutlierTests(Protocol):
    """The outlier tests of one model. A fitted model builds each on first use."""

    @property
    def new_row_test(self) -> NewRowTest:
        """The test of the inputs of new rows."""

    @property
    def training_row_test(self) -> TrainingRowTest:
        """The test of the inputs and the response of the training rows."""


class StoredOutlierTests(NamedTuple):
    """The `OutlierTests` of a model that was loaded from a file."""

    new_row_test: NewRowTest
    training_row_test: TrainingRowTest


def flag_inputs(tests: OutlierTests, data: Data | None, level: float) -> OutlierColumns:
    """Return the outlier statistics, limits and flags of X alone, at the confidence `level`.

    `data` holds new rows, or is None for the training rows.
    """
    if data is None:
        return tests.training_row_test.flag_inputs(level)
    return tests.new_row_test(data, level)


def build_outlier_table(
    tests: OutlierTests, labels: Labels, X: Any, level: float, *, include_response: bool
) -> xr.Dataset:
    """Return outlier statistics and flags for the rows of `X`, or if None the training rows.

    `level` is the fraction of inliers that are not flagged. With `include_response`, training
    rows are also tested by their held-out residuals.
    """
    validate_level(level)
    data, samples = (None, labels.samples) if X is None else labels.read_new_rows(X)
    if data is None and include_response:
        columns = tests.training_row_test(level)
    else:
        columns = flag_inputs(tests, data, level)
    return build_dataset(columns, samples, "sample", {"level": level})
