"""LaTeX tables, aligned on the decimal point and rounded according to the standard error."""

import textwrap
import unicodedata
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

_GREEK_LETTERS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"  # pdflatex accepts them only as commands
_HEADERS = {
    "se": "SE",
    "p_value": "$p$",
    "dof": "DoF",
    "dof_se": "SE of DoF",
    "dof_left_out": "DoF left out",
    "sigma": r"$\sigma$",
    "alpha": r"$\alpha$",
    "rss": "RSS",
    "aic": "AIC",
    "bic": "BIC",
    "gcv": "GCV",
    "gmdl": "gMDL",
    "rmsecv": "RMSECV",
    "n_components": "Components",
    "n_neighbors": "Neighbours",
}
_COLUMNS_ROUNDED_BY_SE = ("estimate", "se", "corrected", "lower", "upper")
_MAX_LABEL_LENGTH = 22  # characters; with a longer row label, the labels wrap
_NOTE_WIDTH_PER_COLUMN = 11  # characters
_MIN_NOTE_WIDTH = 40  # characters
_P_VALUE_DECIMALS = 3  # a p-value that is smaller than the last decimal is written as a bound
_MAX_FIXED_DECIMALS = 6  # rounding further from the decimal point uses scientific notation
_MAX_MANTISSA_DECIMALS = 15  # the precision of a double


class _DecimalCell(NamedTuple):
    """A number that is split for alignment. `fraction` is empty, or starts with the point."""

    integer: str
    fraction: str


type _Cell = _DecimalCell | str  # a string is finished LaTeX, and is not aligned


def _format_greek_letter(letter: str) -> str:
    """Return the LaTeX command for a Greek `letter`, in math mode."""
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return f"$\\{name.lower() if letter.islower() else name.title()}$"


_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{letter: _format_greek_letter(letter) for letter in _GREEK_LETTERS},
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "\\": r"\textbackslash{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # at the start of a row, these two would be arguments of the line break
        "*": "{*}",
        "−": "$-$",
        "≤": r"$\le$",
        "≥": r"$\ge$",
        "′": "$'$",
    }
)


def format_tabular(
    table: pd.DataFrame, column_names: Sequence[Hashable], index_header: str, note: str
) -> str:
    """Format a table as a booktabs tabular environment.

    Parameters
    ----------
    table : DataFrame
        The values. Its column "se" sets the rounding of estimates, even if it is not printed.
    column_names : sequence
        The columns to print.
    index_header : str
        The heading of the row labels. "Class" marks a confusion matrix.
    note : str
        Plain text, which is wrapped below the table.
    """
    columns = [_align_decimal_points(_format_column(table, name)) for name in column_names]
    row_labels = [_escape_label(label) for label in table.index]
    label_alignment = "l"
    if any(len(str(label)) > _MAX_LABEL_LENGTH for label in table.index):
        label_alignment = "p{3.3cm}"
        row_labels = [rf"\raggedright {label}" for label in row_labels]
    column_count = len(columns) + 1
    note_width = max(_NOTE_WIDTH_PER_COLUMN * column_count, _MIN_NOTE_WIDTH)
    note_rows = [
        rf"\multicolumn{{{column_count}}}{{@{{}}l@{{}}}}{{\footnotesize {_escape_label(line)}}} \\"
        for line in textwrap.wrap(note, note_width)
    ]
    lines = [
        rf"\begin{{tabular}}{{@{{}}{label_alignment}{'r' * len(columns)}@{{}}}}",
        r"\toprule",
        _join_cells([index_header, *_format_headers(column_names, index_header)]),
        r"\midrule",
        *map(_join_cells, zip(row_labels, *columns, strict=True)),
        r"\bottomrule",
        *note_rows,
        r"\end{tabular}",
    ]
    return "\n".join(lines)


def _join_cells(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _format_headers(column_names: Sequence[Hashable], index_header: str) -> list[str]:
    """Return the header cell of each column. `index_header` heads the table's row labels."""
    if index_header == "Class":  # the columns of a confusion matrix are the user's labels
        return [_escape_label(name) for name in column_names]
    headers = [
        _HEADERS.get(name, _escape_label(name.capitalize())) for name in map(str, column_names)
    ]
    centered_headers = [rf"\multicolumn{{1}}{{c}}{{{header}}}" for header in headers[:-1]]
    return centered_headers + headers[-1:]  # the last stays flush with the table's right edge


def _escape_label(label: object) -> str:
    """Return `label` as one line of LaTeX text. The levels of a tuple are joined by commas."""
    levels = label if isinstance(label, tuple) else [label]
    return ", ".join(" ".join(str(level).split()) for level in levels).translate(_ESCAPES)


def _format_column(table: pd.DataFrame, name: Hashable) -> list[_Cell]:
    """Format the column `name`: floats to 4 significant digits, or to the 2nd digit of "se"."""
    values = table[name]
    if values.dtype.kind == "b":
        return ["yes" if value else "" for value in values]
    if values.dtype.kind in "iu":
        return [_DecimalCell(str(value), "") for value in values]
    if values.dtype.kind != "f":
        return [_escape_label(value) for value in values]
    if name == "p_value":
        return [_format_p_value(p_value) for p_value in values]
    # Each value is rounded at the second significant digit of its SE, or else of value / 100.
    precisions = np.abs(values.to_numpy()) / 100
    if name in _COLUMNS_ROUNDED_BY_SE:
        precisions = np.where(table["se"] > 0, table["se"], precisions)
    with np.errstate(divide="ignore"):
        decimals = np.nan_to_num(1 - np.floor(np.log10(precisions)), posinf=0, neginf=0)
    return list(map(_format_number, values, decimals.astype(int).tolist(), strict=True))


def _format_p_value(p_value: float) -> _Cell:
    """Round `p_value` to three decimals, or write it as "< 0.001"."""
    smallest = 1 / 10**_P_VALUE_DECIMALS
    if p_value < smallest:
        return _DecimalCell("< 0", str(smallest).removeprefix("0"))
    return _format_number(p_value, _P_VALUE_DECIMALS)


def _format_number(value: float, decimals: int) -> _Cell:
    """Round `value` to `decimals` digits after the point; a negative count rounds before it."""
    if not np.isfinite(value):
        return "--" if np.isnan(value) else r"$\infty$"
    rounded = round(value, decimals)
    if abs(decimals) > _MAX_FIXED_DECIMALS and rounded:
        exponent = int(np.floor(np.log10(abs(rounded))))
        mantissa = rounded / 10.0**exponent
        mantissa_decimals = min(exponent + decimals, _MAX_MANTISSA_DECIMALS)
        return rf"${mantissa:.{mantissa_decimals}f} \times 10^{{{exponent}}}$"
    printed_decimals = decimals if 0 <= decimals <= _MAX_FIXED_DECIMALS else 0
    integer, point, fraction = f"{rounded:z.{printed_decimals}f}".partition(".")
    return _DecimalCell(integer, point + fraction)


def _align_decimal_points(cells: list[_Cell]) -> list[str]:
    """Pad the numbers of a right-aligned column with phantom digits, so their points line up."""
    fraction_lengths = [len(cell.fraction) for cell in cells if isinstance(cell, _DecimalCell)]
    fraction_width = max(fraction_lengths, default=0)
    template = "." + "0" * fraction_width
    aligned_cells = []
    for cell in cells:
        if isinstance(cell, str):
            aligned_cells.append(cell)
            continue
        padding = template[len(cell.fraction) : fraction_width]
        phantom = rf"\phantom{{{padding}}}" if padding else ""
        aligned_cells.append(f"${cell.integer}{cell.fraction}{phantom}$")
    return aligned_cells
