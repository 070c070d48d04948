"""Data sets and random train/test splits for the benchmarks and studies.

The data sets that kpls does not bundle are read from the directory named by KPLS_DATA.
"""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import SEED

import kpls

MAX_TEST_ROWS = 1000
RESPONSE_NAMES = {
    "ozone": ["ozone"],
    "boston": ["medv"],
    "tecator": ["water", "fat", "protein"],
    "gasoline": ["octane"],
    "cookie": ["fat", "sucrose", "dry_flour", "water"],
    "mcycle": ["accel"],
    "kin32fh": ["y"],
}


class RegressionProblem(NamedTuple):
    """A data set, and the number of its rows that each random split uses for training."""

    name: str
    X: np.ndarray
    y: np.ndarray
    train_size: int


def standardize_columns(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def load_arrays(name, response=None):
    """Return X and y of `kpls.datasets.load(name, response)` as NumPy arrays."""
    X, y = kpls.datasets.load(name, response)
    return X.to_numpy(), y.to_numpy()


def read_external_table(name):
    return pd.read_csv(Path(os.environ["KPLS_DATA"]) / f"{name}.csv")


def load_prostate():
    """Return the eight clinical predictors and the log PSA, as arrays."""
    table = read_external_table("prostate")
    return table.iloc[:, :8].to_numpy(float), table.lpsa.to_numpy()


def load_soil(response):
    """Return the soil spectra and the column `response` as arrays, where it is not missing."""
    table = read_external_table("nirsoil").dropna(subset=response)
    return table.filter(regex=r"^\d").to_numpy(), table[response].to_numpy()


def load_sacurine(response):
    """Return the metabolites as a DataFrame, and `response` (gender, age or bmi) as a Series."""
    table = read_external_table("sacurine")
    return table.drop(columns=["sample", "gender", "age", "bmi"]), table[response]


def load_standardized_design(name):
    """Return the standardized X of "soil", "sacurine", "Gaussian" or a bundled data set.

    "Gaussian" is 100 × 300 independent normal draws.
    """
    match name:
        case "Gaussian":
            X = np.random.default_rng(SEED).normal(size=(100, 300))
        case "soil":
            X = read_external_table("nirsoil").filter(regex=r"^\d").to_numpy()
        case "sacurine":
            X = load_sacurine("gender")[0].to_numpy()
        case _:
            X, _ = load_arrays(name)
    return standardize_columns(X)


def iter_real_problems():
    """Yield a `RegressionProblem` for each real data set and training size."""
    for name, train_size in [
        ("ozone", 50),
        ("ozone", 150),
        ("boston", 50),
        ("boston", 380),
        ("tecator", 129),
        ("gasoline", 45),
        ("cookie", 45),
        ("kin32fh", 200),
    ]:
        yield RegressionProblem(name, *load_arrays(name), train_size)
    yield RegressionProblem("prostate", *load_prostate(), train_size=67)
    yield RegressionProblem("soil", *load_soil("Nt"), train_size=300)
    metabolites, age = load_sacurine("age")
    yield RegressionProblem("sacurine", metabolites.to_numpy(), age.to_numpy(float), train_size=130)


def simulate_gaussian_data(row_count, column_count):
    """Return standard normal X, and y equal to the sum of its first five columns plus noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count))
    y = X[:, :5].sum(axis=1) + rng.normal(size=row_count)
    return X, y


def iter_splits(row_count, train_size, split_count, first_seed=0):
    """Yield the training and test indices of random splits, which have consecutive seeds.

    The test set is the remaining rows, up to `MAX_TEST_ROWS`.
    """
    for seed in range(first_seed, first_seed + split_count):
        order = np.random.default_rng(seed).permutation(row_count)
        yield order[:train_size], order[train_size : train_size + MAX_TEST_ROWS]
