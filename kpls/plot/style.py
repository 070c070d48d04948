"""The palette, and the style of each fit on axes that several fits may share."""

from dataclasses import dataclass
from typing import Any

lazy from matplotlib import cbook, lines
lazy from matplotlib.axes import Axes
lazy from matplotlib.axis import Axis
lazy from matplotlib.typing import ColorType

from .text import escape_legend_label
lazy from .axes_state import get_axes_state

type Color = ColorType  # evaluated on use, so that importing this module does not load matplotlib

# Okabe and Ito's color-blind safe palette.
BLUE = "#0072B2"
ORANGE = "#D55E00"
GREEN = "#009E73"
PINK = "#CC79A7"
SKY = "#56B4E9"
GREY = "#666666"

# The color and marker of successive series. Markers keep them distinct in greyscale.
SERIES = ((BLUE, "o"), (ORANGE, "s"), (GREEN, "^"), (PINK, "D"), (GREY, "v"), (SKY, "P"))
REFERENCE_LINE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": "--"}


@dataclass(frozen=True)
class SeriesStyle:
    """The style of one fit's main line or points.

    Attributes
    ----------
    color : color
        The user's color or, by default, entry `index` of the palette.
    label : str or None
        The user's legend label.
    options : dict
        The user's other keywords for ``Axes.plot``.
    index : int
        Number of fits that were drawn on the same axes before this one.
    """

    color: Color
    label: str | None
    options: dict[str, Any]
    index: int

    def build_options(self, label: str | None = None, **defaults: Any) -> dict[str, Any]:
        """Return keywords for ``Axes.plot``: `label` and `defaults`, overridden by the user's."""
        identity = {"color": self.color, "label": label if self.label is None else self.label}
        return identity | expand_aliases(defaults) | self.options

    def build_part_options(
        self, color: Color, label: str | None, **defaults: Any
    ) -> dict[str, Any]:
        """Return keywords for one of a fit's several lines, whose `color` and `label` are fixed."""
        return self.build_options(**defaults) | {"color": color, "label": label}

    def prefix_label(self, part_name: str) -> str | None:
        """Return the legend entry "label, part_name", omitting whichever is empty."""
        return ", ".join(filter(None, [self.label, part_name])) or None

    def resolve_color(self, semantic_color: Color) -> Color:
        """Return `semantic_color`, or the fit's color if colors distinguish several fits.

        A semantic color marks a kind of element, such as selected variables. It is used only if the
        fit has the default first color and no legend label.
        """
        is_default_style = self.color is BLUE and self.label is None
        return semantic_color if is_default_style else self.color

    def resolve_axis_label(self, axis: Axis, specific: str, generic: str) -> str:
        """Return the label `specific`, or `generic` if an earlier fit labelled `axis` otherwise."""
        return generic if self.index and axis.get_label_text() != specific else specific

    @property
    def limit_options(self) -> dict[str, Any]:
        """Keywords for the dashed lines that show this fit's limits."""
        return REFERENCE_LINE | {"color": self.resolve_color(GREY)}

    @property
    def highlight_color(self) -> Color:
        """The color of selected steps and variables."""
        return self.resolve_color(ORANGE)


def start_series(ax: Axes, user_options: dict[str, Any]) -> SeriesStyle:
    """Count one more fit on `ax`, and return its style given the user's plot keywords."""
    state = get_axes_state(ax)
    index = state.fit_count
    state.fit_count += 1

    options = expand_aliases(user_options)
    color = options.pop("color", None)
    if color is None:
        color, _ = get_series_symbols(index)
    label = options.pop("label", None)
    if label is not None:
        label = escape_legend_label(str(label))
    return SeriesStyle(color, label, options, index)


def get_series_symbols(index: int) -> tuple[str, str]:
    """Return the color and marker of series `index`, cycling through the palette."""
    return SERIES[index % len(SERIES)]


def expand_aliases(options: dict[str, Any]) -> dict[str, Any]:
    """Replace matplotlib's keyword aliases by their full names, such as "lw" by "linewidth"."""
    return cbook.normalize_kwargs(options, lines.Line2D)
