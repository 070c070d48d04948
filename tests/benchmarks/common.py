"""Command-line dispatch, the random seed and Markdown output, shared by all the scripts."""

import os
import sys

import numpy as np

SEED = int(os.environ.get("SEED", 2027))


def get_section(sections, name):
    """Return `sections[name]`, or exit with the list of valid section names."""
    if name not in sections:
        sys.exit(f"Unknown section {name!r}. Choose from: {', '.join(sections)}.")
    return sections[name]


def run_sections(sections):
    """Run the sections named on the command line, or all of them if none is named.

    `sections` maps each command-line name to a function that takes no arguments.
    """
    for name in sys.argv[1:] or sections:
        get_section(sections, name)()


def run_section_on_datasets(sections, default):
    """Run the section named by the first command-line argument, or the section `default`.

    Any further arguments are data set names, which are passed to the section's function as a list.
    """
    name, *dataset_names = sys.argv[1:] or [default]
    run_section = get_section(sections, name)
    if dataset_names:
        run_section(dataset_names)
    else:
        run_section()


def print_header(*column_names):
    """Start a Markdown table."""
    print()
    print_row(*column_names)
    print_row(*["---"] * len(column_names))


def print_row(*cells):
    """Print one row of a Markdown table, with floats rounded to two decimals."""
    texts = [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print("|", " | ".join(texts), "|", flush=True)


def format_means(scores):
    """Format the means over runs of `scores`, shape (runs,) or (runs, k), to three decimals."""
    return [f"{mean:.3f}" for mean in np.atleast_1d(np.mean(scores, axis=0))]


def scale_run_count(default_count):
    """Multiply `default_count` by the environment variable RUNS, with a minimum of two runs.

    Only the coverage study reads RUNS as a multiplier; elsewhere it is the run count itself.
    """
    return max(round(default_count * float(os.environ.get("RUNS", 1))), 2)
