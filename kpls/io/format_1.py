"""Files of format 1, which hold only the tables of `to_dataset()`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..inputs.axis import Axis
from ..inputs.fit_labels import Labels
from ..inputs.xarray_output import build_coordinates
from ..results.saved import get_coefficient_variable
from ..utils.arrays import Array

_REFIT_REMEDY = "Fit it again, and store it with result.save()."


@dataclass(frozen=True, eq=False, repr=False)
class SavedTables:
    """A loaded file of format 1. It predicts from its coefficients, with no intervals."""

    _dataset: xr.Dataset

    def __repr__(self) -> str:
        return f"<kpls tables: {self._dataset.method}, in format 1>"

    def to_dataset(self) -> xr.Dataset:
        """Return a copy of the stored tables."""
        return self._dataset.copy(deep=True)

    @property
    def coef(self) -> xr.DataArray:
        """The coefficients over `feature`, and over `response` if there are several."""
        return get_coefficient_variable(self._dataset, "coef").copy()

    @property
    def intercept(self) -> float | xr.DataArray:
        """The intercept: a float, or an array over `response` if there are several."""
        intercept = get_coefficient_variable(self._dataset, "intercept")
        return intercept.copy() if intercept.ndim else float(intercept)

    def values(self, X: Any) -> Array:
        """Return the predictions as an array of shape (len(X),) or (len(X), response_count)."""
        return self.predict(X)["estimate"].transpose("sample", ...).to_numpy()

    def predict(self, X: Any, interval: str | None = None) -> xr.Dataset:
        """Return `estimate` = X @ coef + intercept, over `sample` and any `response`.

        `X` is an array or data frame of new rows, with the columns of the training data.

        Raise ValueError if `interval` is not None, or if the model has preprocessing or no
        coefficients.
        """
        if interval is not None:
            raise ValueError(
                f"A file of format 1 has no intervals, got interval={interval!r}. {_REFIT_REMEDY}"
            )
        if "coef" not in self._dataset or "preprocess" in self._dataset.attrs:
            raise ValueError(
                f"A file of format 1 predicts by coefficients of X alone. {_REFIT_REMEDY}"
            )
        coef = self._dataset["coef"]
        index = self._dataset.indexes["feature"]
        coordinates = {
            name: coordinate.to_numpy()
            for name, coordinate in coef.coords.items()
            if coordinate.dims == ("feature",) and name != "feature"
        }
        is_unlabelled = index.equals(pd.RangeIndex(len(index)))
        if isinstance(X, pd.DataFrame) and index.inferred_type == "string":
            # Labels that netCDF cannot hold were stored as text.
            X = X.set_axis([str(label) for label in X.columns], axis=1)
        features = Axis(len(index), None if is_unlabelled else index, coordinates=coordinates)
        labels = Labels(self._dataset.method, samples=Axis(0), features=features)
        data, rows = labels.read_new_rows(X)
        estimates = np.asarray(coef.transpose(..., "feature")) @ data.X.T
        estimates += np.asarray(self._dataset["intercept"])[..., None]
        output_coordinates = build_coordinates(rows, "sample")
        dimensions = ["sample"]
        if coef.ndim > 1:
            output_coordinates |= {"response": coef["response"].to_numpy()}
            dimensions = ["response", "sample"]
        return xr.Dataset({"estimate": (dimensions, estimates)}, output_coordinates)

    def outliers(self, X: Any = None, level: float = 0.95) -> xr.Dataset:
        """Raise ValueError, because format 1 stores no outlier tests."""
        raise ValueError(f"A file of format 1 has no limits for outliers. {_REFIT_REMEDY}")
