"""Helpers for the notebooks: the benchmark data, figure layout and the table of claims."""

import os
from collections.abc import Mapping
from pathlib import Path
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
import pandas as pd
from IPython.display import Markdown
from matplotlib import pyplot
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

import kpls

BLUE = "#0072B2"
ORANGE = "#D55E00"
GREEN = "#009E73"
pyplot.rcParams.update(
    {
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": pyplot.cycler(color=[BLUE, ORANGE, GREEN, "0.4"]),
        "pdf.fonttype": 42,  # embed TrueType fonts
    }
)


class Benchmark(NamedTuple):
    """A data set, and the number of its rows that each random split uses for training."""

    X: pd.DataFrame
    y: pd.Series
    train_size: int


class Split(NamedTuple):
    """The training and test parts of a data set."""

    X_train: pd.DataFrame
    y_train: pd.Series
    X_test: pd.DataFrame
    y_test: pd.Series


def load_benchmarks() -> dict[str, Benchmark]:
    """Return three data sets by name, from the least correlated columns to the most.

    The first is kin-32fh if KPLS_DATA is set, and otherwise a simulated substitute.
    """
    if "KPLS_DATA" in os.environ:
        name = "kin-32fh"
        X, y = kpls.datasets.load("kin32fh")
    else:
        # As in kin-32fh: 32 uncorrelated inputs, and a linear fit that explains about 70%.
        name = "simulated stand-in"
        rng = np.random.default_rng(0)
        X = pd.DataFrame(rng.uniform(-1, 1, (8192, 32)))
        signal = X @ 0.7 ** np.arange(32)
        y = signal / signal.std() + rng.normal(0, 0.67, len(X))
    return {
        name: Benchmark(X, y, train_size=60),
        "boston": Benchmark(*kpls.datasets.load("boston"), train_size=50),
        "cookie": Benchmark(*kpls.datasets.load("cookie"), train_size=39),
    }


def split_rows(X: pd.DataFrame, y: pd.Series, train_size: int, seed: int) -> Split:
    """Draw `train_size` random rows for training, and use all the others for testing."""
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [train_size])
    return Split(X.iloc[train], y.iloc[train], X.iloc[test], y.iloc[test])


def create_panels(*titles: str, height: float = 3.2) -> list[Axes]:
    """Create a figure, `height` inches tall, with a row of lettered axes: one for each title."""
    figure = pyplot.figure(figsize=(3.9 * len(titles), height), dpi=150, layout="constrained")
    subfigures = np.ravel(figure.subfigures(1, len(titles)))
    for letter, title, subfigure in zip(ascii_lowercase, titles, subfigures, strict=False):
        subfigure.suptitle(f"({letter}) {title}", x=0.02, ha="left", weight="bold", size=10)
    return [subfigure.subplots() for subfigure in subfigures]


def add_legend(ax: Axes, column_count: int = 3) -> None:
    """Add a legend above the axes, where it hides no data."""
    ax.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        borderaxespad=0,
        ncols=column_count,
        frameon=False,
        columnspacing=1,
        fontsize=8,
    )


def save_figure(name: str) -> None:
    """Write the current figure to `name`.pdf in the directory KPLS_FIGURES, or in figures/."""
    output_directory = Path(os.environ.get("KPLS_FIGURES", Path(__file__).parent / "figures"))
    pyplot.savefig(output_directory / f"{name}.pdf", metadata={"CreationDate": None})


def format_values(values: Mapping[str, float] | pd.Series, format_spec: str = ".2f") -> str:
    """Format named numbers as "a 1.00, b 2.00"."""
    return ", ".join(f"{name} {value:{format_spec}}" for name, value in values.items())


def format_verdict(checks: ArrayLike | None) -> str:
    """Say whether all, some or none of the boolean `checks` hold. None means not tested."""
    if checks is None:
        return "not tested"
    if np.all(checks):
        return "yes"
    return "**in part**" if np.any(checks) else "**no**"


def tabulate_claims(*rows: tuple[str, str, ArrayLike | None]) -> Markdown:
    """Build the Markdown table that compares a source's claims with this run.

    Each row holds the claim, the observed outcome, and the `checks` of `format_verdict`.
    """
    lines = ["| claim | this run | agrees |", "| --- | --- | --- |"]
    for claim, outcome, checks in rows:
        lines.append(f"| {claim} | {outcome} | {format_verdict(checks)} |")
    return Markdown("\n".join(lines))
