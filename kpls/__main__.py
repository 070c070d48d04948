"""Fit PLS to an example data set, print its summary, and save a figure of its effects."""

import argparse
import io
import sys
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from . import PLS, Result, datasets
from .plot.column_axes import is_spectrum


def build_figure(result: Result) -> Figure:
    """Plot a spectrum's regions, or else the coefficients' intervals, beside the DoF curve."""
    figure = Figure(figsize=(8.5, 3.4), layout="constrained")  # unlike pyplot, needs no display
    effects_ax, dof_ax = figure.subplots(nrows=1, ncols=2)
    if is_spectrum(result, "auto"):
        result.plot.regions(ax=effects_ax)
    else:
        result.plot.coefficients(per_sd=True, ax=effects_ax)
    result.plot.dof(ax=dof_ax)
    for ax in (effects_ax, dof_ax):
        ax.spines[["top", "right"]].set_visible(False)
    return figure


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command with these command-line `arguments`, or by default with ``sys.argv``."""
    parser = argparse.ArgumentParser(prog="python -m kpls", description=__doc__)
    parser.add_argument(
        "dataset", nargs="?", default="gasoline", choices=datasets.NAMES, help="default: gasoline"
    )
    parser.add_argument("--output", type=Path, help="the figure's file; default: kpls-DATASET.png")
    options = parser.parse_args(arguments)
    output_path = options.output or Path(f"kpls-{options.dataset}.png")
    if not output_path.suffix:
        output_path = Path(f"{output_path}.png")
    try:
        X, y = datasets.load(options.dataset)
    except FileNotFoundError as error:
        parser.error(str(error))

    result = PLS().fit(X, y).result_
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every console can encode Greek letters
        sys.stdout.reconfigure(errors="replace")
    print(result.summary())
    figure = build_figure(result)
    try:
        figure.savefig(output_path, dpi=150)
    except (OSError, ValueError) as error:
        parser.error(f"cannot save {output_path}: {error}")
    print(f"Saved {output_path}")


if __name__ == "__main__":
    main()
