"""Data and accessors that the tests of figures share."""

import io

import kpls

X, y = kpls.datasets.load("ozone")
MCYCLE = kpls.datasets.load("mcycle")


def find_artist(ax, label_prefix):
    """Return the only artist on `ax` whose label starts with `label_prefix`."""
    (artist,) = [
        child for child in ax.get_children() if str(child.get_label()).startswith(label_prefix)
    ]
    return artist


def get_legend_text(ax):
    _, labels = ax.get_legend_handles_labels()
    return " ".join(labels)


def get_band_vertices(ax, label_prefix):
    return find_artist(ax, label_prefix).get_paths()[0].vertices


def render_figure(ax):
    """Draw the figure, which raises if matplotlib cannot lay out its text."""
    ax.figure.savefig(io.BytesIO(), format="png", dpi=40)
