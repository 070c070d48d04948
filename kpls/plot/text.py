"""Users' labels as plain text: never parsed as mathematics, truncated, with font fallback."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
lazy from matplotlib import font_manager, rcParams
lazy from matplotlib.axes import Axes
lazy from matplotlib.axis import Axis

from ..utils.arrays import Array


def format_percent(level: float) -> str:
    """Format a confidence level, such as 0.95 as "95%"."""
    return f"{100 * level:g}%"


def truncate_label(label: object, max_width: int) -> str:
    """Format `label` as one line of at most `max_width` characters, eliding its middle.

    An East Asian wide character counts as two.
    """
    text = f"{label:.10g}" if isinstance(label, float) else str(label)
    text = " ".join(text.split())
    widths = np.array([2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text])
    if widths.sum() <= max_width:
        return text
    half_width = (max_width - 1) / 2
    prefix_length = np.count_nonzero(widths.cumsum() <= half_width)
    suffix_length = np.count_nonzero(widths[::-1].cumsum() <= half_width)
    return f"{text[:prefix_length]}…{text[-suffix_length:]}"


def escape_legend_label(label: str) -> str:
    """Pad a label that starts with an underscore, which matplotlib would omit from the legend."""
    return f" {label}" if label.startswith("_") else label


def build_plain_text_properties(text: str) -> dict[str, Any]:
    """Return `Text` properties that render `text` literally, with a glyph for each character."""
    properties: dict[str, Any] = {"parse_math": False, "usetex": False}
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    missing = frozenset(char for char in text if not font.get_char_index(ord(char)))
    if missing:
        properties["fontfamily"] = [*rcParams["font.family"], *_find_fallback_fonts(missing)]
    return properties


def set_axis_labels(ax: Axes, x_label: str, y_label: str) -> None:
    """Label both axes in plain text."""
    ax.xaxis.set_label_text(x_label, **build_plain_text_properties(x_label))
    ax.yaxis.set_label_text(y_label, **build_plain_text_properties(y_label))


def set_tick_labels(
    axis: Axis, positions: Array, labels: Iterable[object], max_width: int = 24
) -> None:
    """Put ticks with plain text `labels` at `positions`.

    Labels that are equal after truncation to `max_width` get their position as a suffix.
    """
    texts = [truncate_label(label, max_width) for label in labels]
    counts = Counter(texts)
    unique_texts = [
        f"{text} [{position}]" if counts[text] > 1 else text
        for text, position in zip(texts, positions, strict=True)
    ]
    axis.set_ticks(positions, unique_texts, **build_plain_text_properties("".join(unique_texts)))


@cache
def _find_fallback_fonts(missing: frozenset[str]) -> tuple[str, ...]:
    """Find installed font families that cover the `missing` characters, sans-serif first."""
    font_files = {
        entry.name: entry.fname
        for entry in font_manager.fontManager.ttflist
        if entry.style == "normal" and entry.weight == 400 and "Last Resort" not in entry.name
    }
    families = []
    for name in sorted(font_files, key=lambda name: ("Sans" not in name, name)):
        with suppress(OSError, RuntimeError):  # matplotlib's cache may list an uninstalled font
            font = font_manager.get_font(font_files[name])
            if covered := {char for char in missing if font.get_char_index(ord(char))}:
                families.append(name)
                missing -= covered
        if not missing:
            break
    return tuple(families)
