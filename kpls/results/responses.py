"""The members that fitted and loaded models of several responses have in common."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..inputs.alignment import order_responses, read_aligned, read_groups, read_weights
from ..inputs.axis import Axis
from ..utils.arrays import Array
from .export import make_netcdf_compatible
from .stacking import align_training_rows, stack_scalars, stack_tables
lazy from .result import Result
lazy from .saved import SavedModel


@dataclass(frozen=True, eq=False)
class ResponseCollection[Model: Result | SavedModel]:
    """One model for each response, with their tables stacked along the dimension `response`.

    Indexing by the name of a response gives its model, and iteration gives all the models.

    Attributes
    ----------
    results : tuple of Result or SavedModel
        The models, in the order of `responses`.
    responses : Index
        The names of the responses.
    rows : Axis
        The labels of all the rows that the user passed. Each model was fitted to the rows where
        its response is not NaN.
    """

    results: tuple[Model, ...]
    responses: pd.Index
    rows: Axis

    def __getitem__(self, response: Hashable) -> Model:
        return self.results[self.responses.get_loc(response)]

    def __iter__(self) -> Iterator[Model]:
        return iter(self.results)

    @property
    def step(self) -> xr.DataArray | int:
        """The selected step over `response`; one integer if the responses were fitted jointly."""
        return stack_scalars([model.step for model in self], self.responses)

    @property
    def parameter(self) -> xr.DataArray | float:
        """The complexity parameter over `response`; one number if they were fitted jointly."""
        return stack_scalars([model.parameter for model in self], self.responses)

    @property
    def dof(self) -> xr.DataArray:
        """The degrees of freedom, over `response`."""
        return stack_scalars([model.dof for model in self], self.responses)

    @property
    def sigma(self) -> xr.DataArray:
        """The standard deviation of the noise at unit weight, over `response`."""
        return stack_scalars([model.sigma for model in self], self.responses)

    @property
    def coef(self) -> xr.DataArray:
        """The coefficients, over `response` and `feature`."""
        return self._stack([model.coef for model in self])

    @property
    def intercept(self) -> xr.DataArray:
        """The intercepts, over `response`."""
        return stack_scalars([model.intercept for model in self], self.responses)

    @property
    def notes(self) -> tuple[str, ...]:
        """The caveats of every model, each prefixed with the name of its response."""
        return tuple(f"{model.labels.response}: {note}" for model in self for note in model.notes)

    def values(self, X: Any) -> Array:
        """Return unlabelled predictions.

        Parameters
        ----------
        X : array-like
            The rows to predict.

        Returns
        -------
        ndarray of shape (rows, responses)
        """
        return np.column_stack([model.values(X) for model in self])

    def outliers(self, X: Any = None, level: float = 0.95) -> xr.Dataset:
        """Flag unusual rows under the model of each response.

        Parameters
        ----------
        X : array-like, optional
            New rows; by default the training rows.
        level : float, default 0.95
            The fraction of inliers that `outlier` leaves unflagged.

        Returns
        -------
        Dataset
            The flag `outlier` and its statistics and limits, over `response` and `sample`.
        """
        return self._stack([model.outliers(X, level) for model in self], has_new_rows=X is not None)

    def metrics(
        self,
        X: Any = None,
        y: Any = None,
        *,
        level: float = 0.95,
        groups: Any = None,
        sample_weight: Any = None,
    ) -> xr.Dataset:
        """Return the figures of merit of each response.

        Parameters
        ----------
        X, y : array-like, optional
            A test set, with one column of y for each response. Each response is tested on the rows
            where it is not NaN.
        level : float, default 0.95
            The level of the prediction intervals whose coverage of the test set is counted.
        groups : array-like, optional
            The group of each test row. Rows of one group are not counted as independent.
        sample_weight : array-like, optional
            The precision weights of the test rows.

        Returns
        -------
        Dataset
            Metrics such as `rmsecv` and, for a test set, `rmsep`, over `response`.
        """
        if X is not None and y is not None:
            return self._stack(self._compute_test_metrics(X, y, level, groups, sample_weight))
        tables = [
            model.metrics(X, y, level=level, groups=groups, sample_weight=sample_weight)
            for model in self
        ]
        return self._stack(tables)

    def to_dataset(self) -> xr.Dataset:
        """Return all the models as one Dataset that netCDF can store.

        Returns
        -------
        Dataset
            The path, fitted values and any coefficients, also over `response`. An attribute that
            differs between the responses becomes a coordinate.
        """
        return make_netcdf_compatible(self._stack([model.to_dataset() for model in self]))

    def _compute_test_metrics(
        self, X: Any, y: Any, level: float, groups: Any, sample_weight: Any
    ) -> list[xr.Dataset]:
        """Return each model's `metrics` on the test rows where its column of `y` is not NaN."""
        _, samples = self.results[0].labels.read_new_rows(X)
        Y = order_responses(read_aligned(y, samples, "y", allow_missing=True), self.responses)
        group_codes = read_groups(groups, samples)
        weights = read_weights(sample_weight, samples)
        tables = []
        for model, observed in zip(self, Y.T, strict=True):
            indices = np.flatnonzero(~np.isnan(observed))
            if not indices.size:
                raise ValueError(
                    f"y has no value of {model.labels.response!r}: all {len(observed)} are NaN. "
                    "Test the other responses with result[response].metrics."
                )
            data, _ = model.labels.read_new_rows(X)  # each response has its own preprocessing
            table = model.metrics(
                data.subset(indices),
                observed[indices],
                level=level,
                groups=None if group_codes is None else group_codes[indices],
                sample_weight=None if weights is None else weights[indices],
            )
            tables.append(table)
        return tables

    def _stack[Table: (xr.Dataset, xr.DataArray)](
        self, tables: list[Table], *, has_new_rows: bool = False
    ) -> Table:
        """Stack one table for each model along `response`.

        Any dimension `sample` holds the same new rows for all if `has_new_rows`, and otherwise
        each model's own training rows.
        """
        if not has_new_rows and "sample" in tables[0].dims:
            tables = align_training_rows(tables, [model._row_indices for model in self], self.rows)
        return stack_tables(tables, self.responses)
