"""Conversion between days and the dates or durations that a univariate smoother takes as input."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..utils.arrays import Array

_DAY = pd.Timedelta(days=1)
_MICROSECONDS_PER_DAY = 86_400e6


def parse_times(values: Array) -> pd.Index | None:
    """Return a vector as a DatetimeIndex or TimedeltaIndex, or None if it holds other values.

    A period is converted to its start time.
    """
    if values.dtype.kind not in "OMm":
        return None
    match pd.api.types.infer_dtype(values):
        case "period":
            return pd.PeriodIndex(values).to_timestamp()
        case "date" | "datetime" | "datetime64":
            return pd.DatetimeIndex(values)
        case "timedelta" | "timedelta64":
            return pd.TimedeltaIndex(values)
    return None


def convert_to_days(widths: Any) -> Any:
    """Return `widths`, such as bandwidths, in days if they are durations, and else unchanged."""
    times = parse_times(np.ravel(widths))
    return (times / _DAY).to_numpy() if isinstance(times, pd.TimedeltaIndex) else widths


@dataclass(frozen=True)
class TimeEncoder:
    """The conversion of dates or durations, in any storage unit, to days since `origin`.

    Attributes
    ----------
    origin : pandas.Timestamp or pandas.Timedelta
        The minimum of the training times.
    """

    origin: pd.Timestamp | pd.Timedelta

    def encode(self, times: pd.Index | None) -> Array:
        """Return `times` in days since `origin`.

        Raise ValueError if `times` is None (the input did not hold times), or if it differs from
        `origin` in being a duration or in having a time zone.
        """
        if times is None or _classify_time(times.min()) != _classify_time(self.origin):
            raise ValueError(
                f"x held times such as {self.origin!r} at fit, so new x must be of the same type, "
                "with a time zone if and only if x had one at fit."
            )
        return ((times - self.origin) / _DAY).to_numpy()

    def decode(self, days: Array) -> pd.Index:
        """Return the times that are `days` after `origin`, rounded to microseconds."""
        microseconds = (days * _MICROSECONDS_PER_DAY).round()
        return self.origin + pd.TimedeltaIndex(microseconds.astype("m8[us]"))


def _classify_time(time: pd.Timestamp | pd.Timedelta) -> str:
    """Return "duration", "naive" or "aware". Only times of one class can be subtracted."""
    if isinstance(time, pd.Timedelta):
        return "duration"
    return "naive" if getattr(time, "tz", None) is None else "aware"
