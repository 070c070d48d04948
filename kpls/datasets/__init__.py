"""Example data sets. `credits()` gives their sources and terms of use."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ..utils.validation import validate_choice, validate_flags

_DATA_DIRECTORY = Path(__file__).parent
# The response columns of each data set. The first is the default.
_RESPONSES = {
    "ozone": ["ozone"],
    "boston": ["medv"],
    "tecator": ["water", "fat", "protein"],
    "gasoline": ["octane"],
    "cookie": ["fat", "sucrose", "dry_flour", "water"],
    "mcycle": ["accel"],
    "kin32fh": ["y"],
}
_OUTLIER_ROWS = {"cookie": [22, 60]}  # the indices of rows that the source identifies as outliers
NAMES = tuple(_RESPONSES)


def load(
    name: str, response: str | Sequence[str] | None = None, *, clean: bool = True
) -> tuple[pd.DataFrame, pd.Series | pd.DataFrame]:
    """Load a data set as ``X, y``.

    Parameters
    ----------
    name : str
        "ozone", "boston", "tecator", "gasoline", "cookie" or "mcycle"; or "kin32fh", which is
        read from ``kin32fh.csv`` in the directory that the environment variable
        ``KPLS_DATA`` names.
    response : str or list of str, optional
        Tecator has water (default), fat and protein; cookie has fat (default), sucrose,
        dry_flour and water. A list gives a DataFrame.
    clean : bool, default=True
        Drop ozone's incomplete rows and the two rows that cookie's source calls outliers.

    Returns
    -------
    X : pandas.DataFrame
        The inputs, as floats, without any of the responses. The columns of a spectrum are
        labelled by integer wavelengths.
    y : pandas.Series or pandas.DataFrame
        The response, or one column for each if `response` is a list.

    Examples
    --------
    >>> X, y = load("tecator", response="fat")
    >>> X.shape, y.name
    ((215, 100), 'fat')
    """
    validate_choice("name", name, NAMES)
    validate_flags(clean=clean)
    response_names = _RESPONSES[name]
    requested = response_names[0] if response is None else response
    requested_names = [requested] if isinstance(requested, str) else list(requested)
    if not set(requested_names) <= set(response_names):
        raise ValueError(
            f"response={response!r} is not in the data set: {name} has the responses "
            f"{', '.join(response_names)}."
        )
    table = pd.read_csv(_get_file_path(name))
    if clean:
        table = table.dropna().drop(index=_OUTLIER_ROWS.get(name, [])).reset_index(drop=True)
    inputs = table.drop(columns=response_names).astype(float)
    # With all columns in one block of memory, later conversions to NumPy need no copy.
    X = pd.DataFrame(inputs.to_numpy(), columns=inputs.columns)
    if X.columns.str.isdigit().all():
        X.columns = X.columns.astype(int).rename("wavelength")
    y = table[requested] if isinstance(requested, str) else table[requested_names]
    return X, y.astype(float)


def _get_file_path(name: str) -> Path:
    """Return the path of the CSV file of the data set `name`."""
    if name != "kin32fh":
        return _DATA_DIRECTORY / f"{name}.csv.xz"
    if "KPLS_DATA" not in os.environ:
        raise FileNotFoundError(
            "kin32fh is not bundled. Set the environment variable KPLS_DATA to a directory that "
            "contains kin32fh.csv."
        )
    return Path(os.environ["KPLS_DATA"]) / "kin32fh.csv"


def credits() -> str:
    """Return the sources, terms of use and known anomalies of the data sets.

    Returns
    -------
    str
        The text, in Markdown.

    Examples
    --------
    >>> "Tecator AB" in credits()
    True
    """
    return (_DATA_DIRECTORY / "CREDITS.md").read_text(encoding="utf-8")
