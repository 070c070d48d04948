"""The `Summary` class, which renders facts, notes and one table as text, HTML or LaTeX."""

import html
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
lazy from statsmodels.iolib.table import SimpleTable

from .latex import format_tabular

# By `index_header`, the columns that `to_latex` omits by default, so that the table fits on a page.
_OMITTED_LATEX_COLUMNS = {
    "Step": ("n_components", "rss", "valid", "aic", "bic", "gmdl", "gcv"),
    "Variable": ("corrected",),
}
_LINE_WIDTH = 90  # characters, at which facts and notes wrap
_MIN_FACT_NAME_WIDTH = 13  # characters


@dataclass(frozen=True, repr=False)
class Summary:
    """A report that prints as text, displays as HTML in notebooks and exports its table.

    Attributes
    ----------
    title : str
        The method, the response and the size of the data.
    facts : dict of str to str
        The formatted metrics and settings, by name.
    table : DataFrame
        The coefficients, the path or the confusion matrix.
    displayed_table : DataFrame
        What is printed: at most 25 rows of `table` for each response, or a spectrum's regions.
    notes : tuple of str
        The caveats that are printed below the table.
    caption : str
        The description of `table` in LaTeX.
    index_header : {"Variable", "Step", "Class"}
        The heading of the row labels in LaTeX.

    Examples
    --------
    >>> import kpls
    >>> summary = kpls.PLS().fit(*kpls.datasets.load("ozone")).result_.summary()
    >>> list(summary.to_frame())
    ['estimate', 'se', 'corrected', 'lower', 'upper', 'p_value', 'selected']
    """

    title: str
    facts: dict[str, str]
    table: pd.DataFrame
    displayed_table: pd.DataFrame
    notes: tuple[str, ...]
    caption: str
    index_header: str

    def to_frame(self) -> pd.DataFrame:
        """Return a copy of the whole table.

        Returns
        -------
        DataFrame
            One row for each coefficient, with `estimate`, `se`, `lower`, `upper`, `p_value` and,
            for ``target="truth"``, `corrected` and `selected`. Without coefficients, one row for
            each step, with its DoF and criteria. For a classifier, the confusion matrix.
        """
        return self.table.copy()

    def to_latex(self, rows: Any = None, columns: Any = None) -> str:
        """Format the table as a LaTeX tabular, with the caption as a note below it.

        Each row is rounded to two significant digits of its standard error.

        Parameters
        ----------
        rows : list of labels or boolean mask, optional
            The rows of `to_frame` to include. By default all, or of a path the printed steps.
        columns : list of labels, optional
            The columns of `to_frame` to include. By default all but `corrected`, which is the
            midpoint of the limits; of a path, the information criteria are omitted.

        Returns
        -------
        str
            The source of the tabular environment, which needs the package booktabs.
        """
        if rows is not None:
            table = self.table.loc[rows]
        elif self.index_header == "Step":
            table = self.displayed_table
        else:
            table = self.table
        if columns is None:
            omitted_columns = _OMITTED_LATEX_COLUMNS.get(self.index_header, ())
            columns = [name for name in table if name not in omitted_columns]
        return format_tabular(table, columns, self.index_header, self.caption)

    def __repr__(self) -> str:
        lines = [self.title]
        name_width = max([_MIN_FACT_NAME_WIDTH, *map(len, self.facts)])
        indent = " " * (name_width + 1)
        for name, value in self.facts.items():
            fact = f"{name:<{name_width}} {value}"
            lines.append(textwrap.fill(fact, _LINE_WIDTH, subsequent_indent=indent))
        header, *rows = _format_cells(self.displayed_table, escape=str)
        if rows:
            body = [row[1:] for row in rows]
            row_labels = [row[0] for row in rows]
            lines.append(SimpleTable(body, header[1:], row_labels).as_text())
        lines += [textwrap.fill(note, _LINE_WIDTH) for note in self.notes]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        header, *rows = _format_cells(self.displayed_table, _escape_html)
        body = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in rows)
        facts = "<br>".join(f"{name}: {_escape_html(value)}" for name, value in self.facts.items())
        notes = "".join(f"<p>{_escape_html(note)}</p>" for note in self.notes)
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><b>{_escape_html(self.title)}</b><br>{facts}</p>"
            f"<table><tr><th>{'</th><th>'.join(header)}</th></tr>{body}</table>"
            f"{notes}</div>"
        )


def _escape_html(text: str) -> str:
    """Escape `text`. Each "$" is put in a span, so that a notebook does not typeset $…$."""
    return html.escape(text).replace("$", "<span>$</span>")


def _format_cells(table: pd.DataFrame, escape: Callable[[str], str]) -> list[list[str]]:
    """Return the header and then each row as a list of escaped strings, the row label first."""
    rows = [["", *map(str, table.columns)]]
    for label, *values in table.itertuples(name=None):
        label_text = _format_value(label) if isinstance(label, tuple) else str(label)
        rows.append([label_text, *map(_format_value, values)])
    return [[escape(cell) for cell in row] for row in rows]


def _format_value(value: object) -> str:
    """Format one cell: a flag as "yes" or "", NaN as "-", a float to four significant digits."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else ""
    if isinstance(value, float):
        return "-" if np.isnan(value) else f"{value:.4g}"
    return ", ".join(map(str, value)) if isinstance(value, tuple) else str(value)
