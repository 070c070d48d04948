"""Fixtures of storage format 2: the fits, the queries, and the script that wrote them.

The model files and their expected outputs, `answers.json.xz`, come from commit 504bf38, the last
to write format 2. To add a case, run this script with that commit first on PYTHONPATH. It leaves
existing model files unchanged.
"""

import datetime as dt
import json
import lzma
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePath
from uuid import UUID

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

import kpls

DIRECTORY = Path(__file__).with_suffix("")
ANSWERS_PATH = DIRECTORY / "answers.json.xz"
ZONED_TIMES = pd.date_range("2020-03-28", periods=4, tz="Europe/Oslo")
OBJECT_LABELS = [
    (1, "a"),
    frozenset({2}),
    b"x",
    1 + 2j,
    Decimal("1.10"),
    Fraction(1, 3),
    UUID(int=7),
    PurePath("a/b"),
    pd.NA,
    pd.NaT,
    ZONED_TIMES[2],
    pd.Timestamp("2020-01-01 12:00+03:00"),
    dt.date(2020, 1, 1),
    dt.time(12, 30),
    dt.timedelta(hours=36),
    pd.Period("2020Q1"),
    pd.Interval(0, 1),
    np.datetime64("2021-01-01T00:00:00"),
    None,
    "λ\0",
]
#: Row labels, column labels and the response's name of each case that tests labels.
LABELS = {
    "labels_objects": (
        pd.Index(OBJECT_LABELS, dtype=object, tupleize_cols=False, name=("row", 1)),
        pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["site", "depth"]),
        ("y", 1),
    ),
    "labels_times": (ZONED_TIMES.repeat(5), ZONED_TIMES - ZONED_TIMES[0], ZONED_TIMES[0]),
    "labels_categories": (
        pd.period_range("2020", periods=20, freq="Q"),
        pd.CategoricalIndex(list("badc"), ordered=True),
        2.5,
    ),
    "labels_numbers": (pd.interval_range(0, 20), pd.Index(np.float32([0.1, 0.2, 0.3, 0.4])), 7),
}


def make_rows(row_count, column_count, start=0):
    """Return rows `start` onwards of a deterministic, pseudo-random DataFrame.

    It uses no random generator, because a generator's stream can change between NumPy releases.
    """
    i = np.arange(start, start + row_count)[:, None]
    j = np.arange(column_count)
    return pd.DataFrame(np.sin(i**2 * (1.1 + j) + j) + j / 3, columns=[f"λ/{k}" for k in j])


def make_noise(row_count):
    return make_rows(row_count, 1, 5000).iloc[:, 0].to_numpy() / 4


def make_response(X):
    return np.sin(2 * X.iloc[:, 0]) + make_noise(len(X))


def make_heteroskedastic_response(X):
    return np.sin(2 * X.iloc[:, 0]) + make_noise(len(X)) * np.exp(2 * X.iloc[:, 0])


def make_replicated_response(X):
    """Return a response that is equal within each three consecutive rows."""
    return make_response(X).to_numpy()[np.arange(len(X)) // 3 * 3]


def make_two_responses(X):
    y = make_response(X)
    return pd.DataFrame({"u": y, "v": X.iloc[:, -1] - y + make_noise(len(X))[::-1]})


def make_two_unlabeled_responses(X):
    y = make_response(X)
    return np.c_[y, X.iloc[:, -1] - y]


def make_responses_with_missing_values(X):
    return make_two_responses(X).mask(np.arange(len(X))[:, None] % 5 == [0, 1])


def make_three_classes(X):
    return pd.cut(make_response(X), [-9, -0.5, 0.5, 9], labels=["low", "mid", "high"]).astype(str)


def label_as_spectrum(X):
    """Label columns as wavelengths with a gap and a change of spacing, and one other column."""
    wavelengths = [*range(1000, 1020, 2), *range(1100, 1106), *range(1107, 1121, 2)]
    return X.set_axis([*wavelengths, "temperature"], axis=1)


def label_as_prefixed_spectrum(X):
    return X.set_axis([f"X{number}" for number in [*range(10), *range(50, 58)]], axis=1)


def mask_some_values(X):
    return X.mask((np.arange(len(X))[:, None] + np.arange(X.shape[1])) % 7 == 0)


def duplicate_first_column(X):
    return X.assign(copy=X.iloc[:, 0])


def convert_to_dates(X):
    offsets = pd.to_timedelta((X.iloc[:, 0] * 1000).round(), "h")
    return pd.Timestamp("2020-06-01", tz="Asia/Tokyo") + offsets


def convert_to_data_array(X):
    coords = {"λ": ("1/cm", [4.0, 5, 6, 7]), "mg/L": ("row", np.arange(len(X)))}
    return xr.DataArray(X.to_numpy(), coords, ("row", "1/cm"))


@dataclass
class Case:
    """A model, and the specification of the data that it is fitted on.

    Attributes
    ----------
    model : estimator
        The unfitted kpls estimator.
    row_count, column_count : int
        The shape of X before `convert`.
    make_y : callable
        Computes y from X before `convert`.
    group_size : int, optional
        If set, each `group_size` consecutive rows form one of the `groups`.
    is_weighted : bool
        Whether the rows have sample weights, which cycle through 1, 2 and 3.
    convert : callable
        Transforms the DataFrame X into the input that the model receives.
    """

    model: BaseEstimator
    row_count: int
    column_count: int
    make_y: Callable = make_response
    group_size: int | None = None
    is_weighted: bool = False
    convert: Callable = field(default=lambda X: X)

    def fit(self, name):
        """Fit the model and return its result. `name` is the case's key in `CASES`."""
        X = make_rows(self.row_count, self.column_count)
        y = self.make_y(X)
        options = {}
        if self.group_size:
            options["groups"] = np.arange(self.row_count) // self.group_size
        if self.is_weighted:
            options["sample_weight"] = 1 + np.arange(self.row_count) % 3
        X = self.convert(X)
        if name in LABELS:
            index, columns, response_name = LABELS[name]
            X = pd.DataFrame(X.to_numpy(), index, columns)
            y = pd.Series(y.to_numpy(), index, name=response_name)
        return self.model.fit(X, y, **options).result_

    def make_new_data(self, name):
        """Return 6 new rows, the last two far outside the training range, and their y."""
        X = make_rows(6, self.column_count, 1000)
        y = np.asarray(self.make_y(X))
        X = self.convert(X * np.array([1, 1, 1, 1, 2, 4])[:, None])
        if name == "off_span":
            X = X.assign(copy=1.0)
        return (X.to_numpy() if name in LABELS else X), y


DERIVATIVE_FILTER = kpls.SavitzkyGolay(5, 2, 1)
COLUMNWISE_STEPS = [SimpleImputer(), StandardScaler(), SelectKBest(f_regression, k=4)]
CORRECTIONS = [kpls.SNV(), kpls.MSC(), kpls.SavitzkyGolay(3, 1), SelectKBest(f_regression, k=4)]
COVARIATES = ["λ/1"]
CASES = {
    "preprocessed": Case(kpls.PLS(2, preprocess=CORRECTIONS), 20, 6),
    "tall": Case(kpls.Ridge(1.0, noise="robust"), 610, 2),
    "clustered": Case(kpls.OLS(), 30, 2, group_size=3),
    "spline": Case(kpls.SmoothingSpline(dof=5, noise="robust"), 20, 1),
    "kernel": Case(kpls.KernelRidge(0.1, gamma=0.3), 20, 2, group_size=4),
    "nystrom": Case(kpls.KernelPCR(3, gamma=0.1, rank=12), 20, 2),
    "iterative": Case(kpls.KernelPLS(3, gamma=0.3, solver="iterative"), 20, 2),
    "joint": Case(kpls.PLS2(2), 20, 4, make_two_unlabeled_responses),
    "classes": Case(kpls.PLSDA(2), 20, 4, lambda X: make_response(X) > 0),
    "covariates": Case(kpls.PLS(2, covariates=COVARIATES), 24, 5, is_weighted=True),
    "wide": Case(kpls.PLS(), 20, 30),
    "step_zero": Case(kpls.PLS(0), 20, 3),
    "all_components": Case(kpls.PCR(3, noise=0.3), 20, 3),
    "exact_fit": Case(kpls.OLS(), 20, 3, lambda X: X.sum(axis=1)),
    "in_span": Case(kpls.OLS(), 40, 2, convert=duplicate_first_column),
    "off_span": Case(kpls.OLS(covariates=COVARIATES), 40, 3, convert=duplicate_first_column),
    "sparse": Case(kpls.SparsePLS(2, covariates=COVARIATES), 24, 6),
    "varying": Case(kpls.PLS(2, noise="robust"), 30, 4, make_heteroskedastic_response),
    "varying_wide": Case(kpls.Ridge(30.0, noise="robust"), 30, 8, make_heteroskedastic_response),
    "replicates": Case(kpls.PLS(2), 30, 4, make_replicated_response, group_size=3),
    "few_groups": Case(kpls.Ridge(1.0), 24, 4, group_size=6, is_weighted=True),
    "tall_clustered": Case(kpls.PLS(1), 610, 2, group_size=5),
    "spectrum": Case(
        kpls.PLS(2, preprocess=[kpls.SNV(), DERIVATIVE_FILTER, kpls.MSC()]),
        20,
        24,
        convert=label_as_spectrum,
    ),
    "prefixed_spectrum": Case(
        kpls.PLS(2, preprocess=DERIVATIVE_FILTER), 20, 18, convert=label_as_prefixed_spectrum
    ),
    "spectrum_covariates": Case(kpls.PCR(2, preprocess=kpls.MSC(), covariates=COVARIATES), 20, 6),
    "imputed": Case(kpls.PLS(2, preprocess=COLUMNWISE_STEPS), 24, 6, convert=mask_some_values),
    "gaps": Case(kpls.PLS(), 25, 4, make_responses_with_missing_values),
    "joint_robust": Case(
        kpls.PLS2(2, noise="robust", covariates=COVARIATES), 24, 5, make_two_responses
    ),
    "three_classes": Case(kpls.PLSDA(priors="equal"), 30, 4, make_three_classes, group_size=2),
    "kernel_classes": Case(kpls.PLSDA(3, kernel="rbf"), 24, 2, make_three_classes),
    "learned_scales": Case(kpls.KernelPLS(gamma="learned"), 24, 3),
    "kernel_covariates": Case(
        kpls.KernelRidge(kernel="matern", nu=2.5, covariates=COVARIATES), 24, 3, is_weighted=True
    ),
    "kernel_varying": Case(
        kpls.KernelRidge(1.0, kernel="laplacian", gamma=0.2, noise="robust"),
        30,
        2,
        make_heteroskedastic_response,
    ),
    "kernel_list": Case(kpls.KernelPCR(gamma={0.1, 0.3, 1.0}, scale=False), 20, 2),
    "polynomial": Case(kpls.KernelRidge(1.0, kernel="polynomial", degree=2, coef0=0.5), 20, 2),
    "linear_kernel": Case(kpls.KernelPLS(2, kernel="linear", scale="pareto"), 20, 3),
    "nystrom_covariates": Case(kpls.KernelPLS(2, gamma=0.1, rank=10, covariates=COVARIATES), 24, 3),
    "iterative_clustered": Case(
        kpls.KernelPLS(2, gamma=0.3, solver="iterative", covariates=COVARIATES),
        24,
        3,
        group_size=2,
        is_weighted=True,
    ),
    "dates": Case(kpls.SmoothingSpline(), 20, 1, convert=convert_to_dates),
    "spline_groups": Case(kpls.SmoothingSpline(dof=4, scale=False), 20, 1, group_size=2),
    "coordinates": Case(kpls.OLS(), 20, 4, convert=convert_to_data_array),
    **{name: Case(kpls.PLS(2), 20, 4) for name in LABELS},
}


def query_model(model, name):
    """Return every public output of the loaded model of case `name`, as JSON-compatible values.

    The keys are "query: variable" for a table's variables, and "query: .attribute" for its attrs.
    """
    X, y = CASES[name].make_new_data(name)
    tables = {
        "outliers": model.outliers(X, 0.9),
        "training outliers": model.outliers(),
        "metrics": model.metrics(),
    }
    if hasattr(model, "classes"):
        tables["predict"] = model.predict(X)
    else:
        for interval in ("mean", "observation"):
            for target in ("truth", "estimate"):
                tables[f"{interval} {target}"] = model.predict(X, interval, target=target)
            tables[f"{interval} sidak"] = model.predict(X, interval, 0.9, "sidak")
        tables["weighted"] = model.predict(X, "observation", sample_weight=2)
        tables["cv"] = model.predict(X, "cv", 0.8, sample_weight=2)
        tables["dataset"] = model.to_dataset()
        tables["attributes"] = xr.Dataset({"dof": model.dof, "sigma": model.sigma})
    tables["test metrics"] = model.metrics(X, y)
    outputs = {}
    for query, table in tables.items():
        outputs |= {f"{query}: {key}": table[key].to_numpy().tolist() for key in table}
        for key, value in table.attrs.items():
            outputs[f"{query}: .{key}"] = np.asarray(value).tolist()
    return outputs


if __name__ == "__main__":
    outputs_by_case = {}
    for name, case in CASES.items():
        path = DIRECTORY / f"{name}.nc"
        if not path.exists():
            case.fit(name).save(path)
        version = xr.load_dataset(path).format_version
        assert version == 2, (
            f"{path} has format {version}, not 2. Delete it and use commit 504bf38."
        )
        outputs_by_case[name] = query_model(kpls.load(path), name)
    ANSWERS_PATH.write_bytes(lzma.compress(json.dumps(outputs_by_case).encode()))
