"""The base class of a design: a method prepared for one X, with cross-validation by refitting."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from .. import limits
from ..utils.arrays import Array
from .data import Data
from .path import Path, compute_estimate


@dataclass(frozen=True, eq=False)
class ComplementSplit:
    """A cross-validation split that trains on all the rows outside its test set.

    It can be indexed and unpacked like the pair (training indices, test indices), but builds the
    training indices only on request.

    Attributes
    ----------
    test : ndarray of int
        The indices of the test rows, without duplicates.
    n : int
        The total number of rows.
    """

    test: Array
    n: int

    def __getitem__(self, index: int) -> Array:
        is_test_side = (False, True)[index]  # raises IndexError as a pair would
        return self.test if is_test_side else np.delete(np.arange(self.n), self.test)

    def __iter__(self) -> Iterator[Array]:
        return iter((self[0], self.test))


Split = tuple[Array, Array] | ComplementSplit  # (training indices, test indices)


@dataclass(frozen=True, eq=False)
class Design(ABC):
    """A method prepared for one X, ready to fit any response.

    A subclass implements `fit`. Make it a frozen dataclass with its parameters as fields, so that
    `on` can copy it, and keep costly work on X in cached properties, so that responses share it.

    Parameters
    ----------
    data : Data
        The n training rows and their weights.
    """

    # Public interface: what the author of a method implements, overrides or calls.

    data: Data

    @abstractmethod
    def fit(self, y: Array) -> Path:
        """Fit the method to one response.

        Parameters
        ----------
        y : ndarray of shape (n,)
            The response.

        Returns
        -------
        Path
            The fits, from the simplest to the most complex.
        """

    def on(self, data: Data) -> Design:
        """Return the same method, with the same steps, for other training rows.

        Cross-validation and resampling call it. The default copies the dataclass's fields, so
        override it if a field depends on the rows.

        Parameters
        ----------
        data : Data
            The new training rows.

        Returns
        -------
        Design
            A new design; this one is unchanged.
        """
        return replace(self, data=data)

    def part(self, split: Split, y: Array) -> tuple[Design, Data]:
        """Prepare one fold of cross-validation.

        Override it if a fold needs more than a subset of the rows, such as a transformation that
        is learned from its training rows.

        Parameters
        ----------
        split : pair of ndarray of int
            The indices of the training rows and of the test rows.
        y : ndarray of shape (n,) or (n, responses)
            The responses of all the rows. The default ignores them.

        Returns
        -------
        design : Design
            The method on the training rows.
        test_data : Data
            The test rows, in the form that the paths of `design` predict from.
        """
        training_indices, test_indices = split
        return self.on(self.data.subset(training_indices)), self.data.subset(test_indices)

    # Internal hooks: the defaults are correct for any method, and built-in methods override them.
    # Y has shape (n, responses), and `step_count` is the number of leading steps to evaluate.

    def fit_all(self, Y: Array) -> list[Path]:
        """Return the path of each column of Y."""
        return [self.fit(y) for y in np.ascontiguousarray(Y.T)]

    def fit_predict(self, Y: Array, new_data: Data, step_count: int) -> Array:
        """Fit each column of Y, and predict the rows of `new_data` at the first `step_count` steps.

        The result has shape (responses, new_data.n, step_count).
        """
        paths = self.fit_all(Y)
        return np.array([path.predict_rows(new_data, range(step_count)) for path in paths])

    def refine(self, path: Path, step: int) -> Design | None:
        """Return a design with a longer path or a finer basis, or None if this one is adequate.

        `path` is a fit of this design, and `step` is the step that was selected on it.
        """
        return None

    def fit_fold(self, split: Split, y: Array) -> tuple[Path, Data]:
        """Fit y on the training rows of `split`. Return the path and the test `Data`."""
        design, test_data = self.part(split, y)
        return design.fit(y[split[0]]), test_data

    def predict_held_out(
        self, y: Array, splits: Iterable[Split], step_count: int
    ) -> Iterator[Array]:
        """Yield each split's held-out predictions of y, of shape (test rows, step_count)."""
        for split in splits:
            path, test_data = self.fit_fold(split, y)
            yield path.predict_rows(test_data, range(step_count))

    def predict_all_held_out(
        self, Y: Array, splits: Iterable[Split], step_count: int
    ) -> Iterator[Array]:
        """Yield each split's held-out predictions, of shape (responses, test rows, step_count).

        The columns of Y share each fold's work on X.
        """
        if Y.shape[1] == 1:
            for predictions in self.predict_held_out(Y[:, 0], splits, step_count):
                yield predictions[None]
            return
        for split in splits:
            design, test_data = self.part(split, Y)
            yield design.fit_predict(Y[split[0]], test_data, step_count)

    def sum_held_out_squares(
        self, Y: Array, splits: Iterable[Split], step_count: int
    ) -> Iterator[Array] | None:
        """Return each split's weighted sum of squared test errors, (responses, step_count).

        Return None, as the default does, if the sums cannot be computed without the predictions.
        """
        return None

    def estimate_resampled(
        self, rows: Array | None, responses: Array, step: int, new_data: Data | None
    ) -> Array:
        """Refit on a resample of the rows, for the bootstrap or the jackknife.

        Parameters
        ----------
        rows : ndarray of int, or None
            The indices of the resampled rows. None keeps all the rows.
        responses : ndarray of shape (response_count, n)
            One response in each row, given for all the training rows.
        step : int
            The index of the fit on each path.
        new_data : Data or None
            The rows at which to predict. None requests the intercept and coefficients.

        Returns
        -------
        ndarray of shape (response_count, new_data.n) or (response_count, p + 1)
            The predictions or the coefficients of each refit.
        """
        X = None if new_data is None else new_data.X
        if rows is None:
            return self.estimate_responses(responses, step, X)
        resampled_design = self.on(self.data.subset(rows))
        return resampled_design.estimate_responses(responses[:, rows], step, X)

    def estimate_responses(self, responses: Array, step: int, X: Array | None) -> Array:
        """Fit each row of `responses`, of shape (response_count, n), and stack the estimates.

        The estimates are the predictions of `step` at the rows X or, if X is None, its intercept
        and coefficients.
        """
        paths = (self.fit(y) for y in limits.show_progress(responses, "Refitting"))
        return np.array([compute_estimate(path, step, X) for path in paths])


def sum_squared_errors(predictions: Array, Y: Array, data: Data, rows: Array) -> Array:
    """Return the weighted sums of squared prediction errors, of shape (responses, steps).

    `predictions` has shape (responses, len(rows), steps), for the rows of `data` with the indices
    `rows`. Y holds the observed responses of all the rows, and has shape (data.n, responses).
    """
    errors = predictions - Y[rows].T[:, :, None]
    return data.weights[rows] @ errors**2
