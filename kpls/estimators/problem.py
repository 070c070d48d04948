"""The validated, row-aligned arguments of `fit`, and their division among models.

A *model* is one column of y or, in a joint method such as PLS2, all of them. A *subproblem* holds
the responses that share their training rows and their fitted preprocessing.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr

from ..core.data import Data
from ..core.design import Design
from ..covariance.groups import Groups, find_copies
from ..inputs.alignment import read_aligned, read_groups, read_weights
from ..inputs.axis import Axis
from ..inputs.containers import is_data_frame
from ..inputs.object_kernel import ObjectKernel
from ..inputs.reading import Table, read_inputs, read_raw_inputs, validate_finite
from ..preprocessing.chain import PreprocessingChain, convert_to_target
from ..preprocessing.preprocessed_design import PreprocessedDesign
from ..utils.arrays import Array, validate_magnitude

# Statistical constants
_MIN_ROW_COUNT = 3  # one row each for an intercept, a slope and the noise variance
_MIN_DOF_AFTER_COVARIATES = 2  # the DoF that the intercept and the covariates must leave


@dataclass(frozen=True)
class Problem:
    """The training data of one or more models.

    Attributes
    ----------
    table : Table
        X with its labels, with all the user's rows.
    data : Data
        The training rows: those of positive weight and, in a subproblem, with known responses.
        In a subproblem they are also preprocessed. ``data.index`` gives their rows in `table`.
    responses : Table
        y with its labels, with all the user's rows. Missing values are NaN.
    groups : ndarray of shape (n_user_rows,) or None
        The integer code of each row's group.
    original_X : object
        X as the user passed it, or its kernel matrix if it holds objects.
    object_kernel : ObjectKernel or None
        The map from objects, such as strings, to the kernel matrix that `table` holds.
    chain : PreprocessingChain or None
        The fitted preprocessing that produced `data`.
    responses_per_model : int
        The number of columns of y in one model. It exceeds 1 only for joint models.
    is_classification : bool
        Whether the responses are class indicators.
    """

    table: Table
    data: Data
    responses: Table
    groups: Array | None
    original_X: Any
    object_kernel: ObjectKernel | None = None
    chain: PreprocessingChain | None = None
    responses_per_model: int = 1
    is_classification: bool = False

    @classmethod
    def from_arguments(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        *,
        is_univariate: bool,
        has_preprocessing: bool,
        is_joint: bool,
        is_classification: bool,
        object_kernel: ObjectKernel | None,
    ) -> Self:
        """Validate and align the arguments of `fit`, and drop the rows of zero weight.

        `sample_weight` holds the rows' precision weights and `groups` their group labels, or None.
        `is_univariate` allows an X with one dimension, or of dates. With `has_preprocessing`, X
        may hold text or NaN, and is validated after preprocessing. `is_joint` puts all columns
        of y in one model. `is_classification` says that y holds class indicators. `object_kernel`,
        if given, converts an X of objects to a kernel matrix.
        """
        if object_kernel is not None:
            X = object_kernel(X)
        row_dim = None
        if isinstance(y, xr.DataArray) and isinstance(X, xr.DataArray):
            row_dim = next((dim for dim in X.dims if dim in y.dims), None)
        if has_preprocessing:
            table = read_raw_inputs(X, is_univariate, row_dim)
            data = Data(table.values)
        else:
            table = read_inputs(X, is_univariate, row_dim, time_encoding=is_univariate)
            data = validate_finite(table, "X")

        responses = read_aligned(y, table.rows, "y", allow_missing=True)
        validate_magnitude(np.fmax.reduce(np.abs(responses.values), initial=0), "y")
        if is_classification:  # two classes have one indicator, which gets a single `Result`
            responses = replace(responses, is_flat=responses.columns.size == 1)

        weights = read_weights(sample_weight, table.rows)
        if weights is not None:
            data = data.with_weights(weights)
            if not weights.all():
                data = data.subset(np.flatnonzero(weights))
        if data.n < _MIN_ROW_COUNT:
            qualifier = " of positive weight" if data.n < table.rows.size else ""
            raise ValueError(
                f"Too few rows: at least {_MIN_ROW_COUNT} are required, but X has "
                f"{data.n} sample(s){qualifier}."
            )
        return cls(
            table=table,
            data=data,
            responses=responses,
            groups=read_groups(groups, table.rows),
            original_X=X,
            object_kernel=object_kernel,
            responses_per_model=responses.columns.size if is_joint else 1,
            is_classification=is_classification,
        )

    @property
    def features(self) -> Axis:
        """The labels of the columns of `data`."""
        return self.chain.layout.columns if self.chain else self.table.columns

    @property
    def samples(self) -> Axis:
        """The labels of the rows of `data`."""
        rows = self.table.rows
        return rows if self.data.n == rows.size else rows.take(self.data.index)

    @property
    def Y(self) -> Array:
        """The responses of the rows of `data`, of shape (n, n_responses)."""
        return self.select_training_rows(self.responses.values)

    @property
    def target(self) -> Array:
        """The y that a splitter sees, for all the user's rows: class codes, or the first column."""
        column_count = self.responses_per_model if self.is_classification else 1
        return convert_to_target(self.responses.values[:, :column_count], self.is_classification)

    @property
    def training_groups(self) -> Groups | None:
        """The groups of the rows of `data`."""
        return None if self.groups is None else Groups(self.select_training_rows(self.groups))

    @property
    def response_names(self) -> list[Hashable]:
        """The labels of the columns of the user's y; [None] for an unnamed vector."""
        columns = self.responses.columns
        if self.responses.is_flat and columns.index is None:
            return [None]
        return list(columns.labels)

    def select_training_rows(self, values: Array) -> Array:
        """Return the rows of `values`, which has all the user's rows, that are in `data`."""
        if self.data.n != len(values):
            values = values[self.data.index]
        return np.ascontiguousarray(values)

    def get_splitter_arguments(self) -> tuple[Any, Array, Array | None]:
        """Return X, y and the group codes for a scikit-learn splitter, which may read them."""
        X = self.original_X if is_data_frame(self.original_X) else self.table.values
        return X, self.target, self.groups

    def iter_subproblems(
        self, transformers: list[Any], covariate_indices: list[int]
    ) -> Iterator[tuple[list[int], Problem]]:
        """Group the responses that share their training rows and their fitted preprocessing.

        Parameters
        ----------
        transformers : list
            The unfitted preprocessing transformers.
        covariate_indices : list of int
            The columns of X that are fitted without shrinkage and are not preprocessed.

        Yields
        ------
        response_indices : list of int
            Columns of y that are missing in the same rows.
        subproblem : Problem
            The preprocessed problem of those columns, on the rows where they are known.
        """
        is_missing = np.isnan(self.Y).T
        if self.responses_per_model > 1 and is_missing.any():
            raise ValueError(
                f"y has NaN in {is_missing.any(axis=0).sum()} rows, but a joint fit requires "
                "every response in each row. Drop those rows, or use PLS, which fits each "
                "response on the rows where it is known."
            )
        indices_by_pattern: dict[bytes, list[int]] = {}
        for response_index, pattern in enumerate(is_missing):
            indices_by_pattern.setdefault(pattern.tobytes(), []).append(response_index)

        for response_indices in indices_by_pattern.values():
            known_row_indices = np.flatnonzero(~is_missing[response_indices[0]])
            if len(known_row_indices) < _MIN_ROW_COUNT:
                raise ValueError(
                    f"The response {self.response_names[response_indices[0]]!r} is known in "
                    f"{len(known_row_indices)} rows and NaN in the others, but at least "
                    f"{_MIN_ROW_COUNT} are required. Remove it from y."
                )
            unprocessed = self._select_responses(response_indices)
            if len(known_row_indices) < self.data.n:
                unprocessed = replace(unprocessed, data=self.data.subset(known_row_indices))
            subproblem = unprocessed._preprocess(transformers, covariate_indices)
            is_supervised = subproblem.chain is not None and subproblem.chain.uses_y
            if not is_supervised or self.responses_per_model > 1:
                yield response_indices, subproblem
                continue
            # The chain was fitted to the first response, so each other response needs its own.
            yield response_indices[:1], subproblem._select_responses([0])
            for column, response_index in enumerate(response_indices[1:], start=1):
                single_response = unprocessed._select_responses([column])
                yield [response_index], single_response._preprocess(transformers, covariate_indices)

    def _select_responses(self, column_indices: list[int]) -> Problem:
        """Keep the columns `column_indices` of ``responses.values``, but all the column labels."""
        responses = replace(self.responses, values=self.responses.values[:, column_indices])
        return replace(self, responses=responses)

    def _preprocess(self, transformers: list[Any], covariate_indices: list[int]) -> Problem:
        """Return the problem with its covariates marked and `transformers` fitted and applied.

        The transformers see the first model's y. If the groups mark identical rows, the new `data`
        records their mean number in `copy_count`.
        """
        chain = None
        data = self.data.with_covariates(covariate_indices)
        if transformers:
            groups = np.arange(self.table.rows.size) if self.groups is None else self.groups
            chain, data = PreprocessingChain.fit(
                transformers,
                self.table.columns,
                covariate_indices,
                data.source,
                self.Y[:, : self.responses_per_model],
                self.is_classification,
                groups,
                data.index,
            )
            data = data.with_row_metadata(self.data)
        if self.groups is not None and (copies := find_copies(self.training_groups, data, self.Y)):
            data = data.with_copy_count(data.n / copies.count)
        if covariate_indices and data.n - data.unpenalized.size < _MIN_DOF_AFTER_COVARIATES:
            raise ValueError(
                f"The intercept and covariates use {data.unpenalized.size} degrees of freedom of "
                f"{data.n} rows, but at least {_MIN_DOF_AFTER_COVARIATES} must be left. "
                "Use fewer covariates."
            )
        return replace(self, data=data, chain=chain)

    def attach_preprocessing(self, design: Design) -> Design:
        """Wrap `design` so that folds and resamples refit a preprocessing that learns from rows."""
        if self.chain and self.chain.depends_on_rows:
            return PreprocessedDesign(design.data, design, self.chain)
        return design

    def drop_user_tables(self) -> Problem:
        """Return the problem without the user's X and y, which a refit to new responses ignores."""
        empty_table = replace(self.table, values=np.empty((0, 0)))
        return replace(self, table=empty_table, responses=empty_table, original_X=None)

    def enable_change_detection(self) -> None:
        """Make later reads of X raise if it is the user's own memory and has been modified."""
        if self.table.is_borrowed and self.data.source is self.table.values:
            self.data.enable_change_detection()
