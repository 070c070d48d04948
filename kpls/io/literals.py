"""Labels and other plain values as JSON, with their numeric arrays in two vectors."""

import datetime as dt
import json
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pandas as pd
import xarray as xr

from ..utils.arrays import Array


class Kind(NamedTuple):
    """The codec of one Python type: ``build(*get_arguments(value))`` reconstructs `value`."""

    type: type
    get_arguments: Callable[[Any], Any]
    build: Callable[..., Any]


def _build_text_kind(value_type: type, parse: Callable[[str], Any] | None = None) -> Kind:
    """Return a codec that stores ``str(value)``. `parse` defaults to the type's constructor."""
    return Kind(value_type, lambda value: [str(value)], parse or value_type)


def _encode_time_zone(times: Any) -> str | float | None:
    """Return the time zone's name, else its UTC offset in seconds, or None for naive times."""
    if times.tz is None:
        return None
    if name := getattr(times.tz, "key", None) or getattr(times.tz, "zone", None):
        return name
    timestamp = times if np.ndim(times) == 0 else times.max()
    return timestamp.utcoffset().total_seconds()


def _apply_time_zone(utc: Any, zone: str | float | None) -> Any:
    """Convert the naive UTC times `utc` to `zone`, which `_encode_time_zone` returned."""
    if zone is None:
        return utc
    time_zone = zone if isinstance(zone, str) else dt.timezone(dt.timedelta(seconds=zone))
    return utc.tz_localize("UTC").tz_convert(time_zone)


def _encode_times(times: Any) -> list[Any]:
    """Return a Timestamp or DatetimeIndex as a datetime64 vector (UTC if zoned) and its zone."""
    utc = times if times.tz is None else times.tz_convert(None)
    return [np.atleast_1d(utc.to_numpy()), _encode_time_zone(times)]


def _encode_index(index: pd.Index) -> list[Any]:
    """Return the values, dtype and name of `index`. An extension dtype's values are a list."""
    values = index.to_numpy() if isinstance(index.dtype, np.dtype) else index.tolist()
    return [values, str(index.dtype), index.name]


def _encode_variables(variables: Any) -> dict[Any, Any]:
    """Return the (dimensions, values, attributes) of each xarray variable, by name."""
    return {
        name: (variable.dims, variable.to_numpy(), dict(variable.attrs))
        for name, variable in variables.items()
    }


#: The codecs by stored name. The first matching type is used, so a subclass precedes its base.
KINDS = {
    "tuple": Kind(tuple, list, lambda *items: items),
    "list": Kind(list, list, lambda *items: list(items)),
    "dict": Kind(dict, dict.items, lambda *pairs: dict(pairs)),
    "frozenset": Kind(frozenset, list, lambda *items: frozenset(items)),
    "slice": Kind(slice, lambda value: [value.start, value.stop, value.step], slice),
    "bytes": Kind(bytes, lambda value: [value.hex()], bytes.fromhex),
    "complex": _build_text_kind(complex),
    "decimal": _build_text_kind(Decimal),
    "fraction": _build_text_kind(Fraction),
    "uuid": _build_text_kind(UUID),
    "path": _build_text_kind(PurePath),
    "NA": Kind(type(pd.NA), lambda _: [], lambda: pd.NA),
    "NaT": Kind(type(pd.NaT), lambda _: [], lambda: pd.NaT),
    "instant": Kind(
        dt.datetime,
        lambda time: _encode_times(pd.Timestamp(time)),
        lambda utc, zone: _apply_time_zone(pd.Timestamp(utc[0]), zone),
    ),
    "date": _build_text_kind(dt.date, dt.date.fromisoformat),
    "time": _build_text_kind(dt.time, dt.time.fromisoformat),
    "duration": _build_text_kind(dt.timedelta, pd.Timedelta),
    "period": Kind(
        pd.Period,
        lambda period: [period.ordinal, period.freqstr],
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "interval": Kind(
        pd.Interval, lambda value: [value.left, value.right, value.closed], pd.Interval
    ),
    "range": Kind(
        pd.RangeIndex,
        lambda index: [index.start, index.stop, index.step, index.name],
        lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    ),
    "levels": Kind(
        pd.MultiIndex,
        lambda index: [index.get_level_values(k) for k in range(index.nlevels)],
        lambda *levels: pd.MultiIndex.from_arrays(levels),
    ),
    "categories": Kind(
        pd.CategoricalIndex,
        lambda index: [index.codes, index.categories, index.ordered, index.name],
        lambda codes, categories, ordered, name: pd.CategoricalIndex(
            pd.Categorical.from_codes(codes, categories, ordered), name=name
        ),
    ),
    "instants": Kind(
        pd.DatetimeIndex,
        lambda times: [*_encode_times(times), times.name],
        lambda utc, zone, name: _apply_time_zone(pd.DatetimeIndex(utc, name=name), zone),
    ),
    "index": Kind(
        pd.Index,
        _encode_index,
        lambda values, dtype, name: pd.Index(values, dtype, name=name, tupleize_cols=False),
    ),
    "dataset": Kind(
        xr.Dataset,
        lambda dataset: [
            _encode_variables(dataset.data_vars),
            _encode_variables(dataset.coords),
            dataset.attrs,
        ],
        xr.Dataset,
    ),
}


def encode_json(value: Any) -> tuple[Array, Array | None, Array | None]:
    """Return the UTF-8 bytes of the JSON for `value`, and its floats and integers, if any."""
    encoder = _Encoder()
    text = json.dumps(encoder.encode(value), separators=(",", ":")).encode()
    floats, integers = (
        np.concatenate(arrays) if arrays else None for arrays in encoder.vectors.values()
    )
    return np.frombuffer(text, np.uint8), floats, integers


def decode_json(text: Array, floats: Array | None = None, integers: Array | None = None) -> Any:
    """Return the value for the JSON bytes `text`, whose arrays index `floats` and `integers`."""
    return LiteralDecoder(floats, integers).decode(json.loads(text.tobytes()))


class _Encoder:
    """Encodes values as JSON nodes, and collects their numeric arrays in `vectors`, by dtype.

    A node is a JSON scalar, or a list of the name of a kind and the nodes of its arguments.
    """

    def __init__(self) -> None:
        self.vectors: dict[str, list[Array]] = {"f8": [], "i8": []}
        self.sizes = {"f8": 0, "i8": 0}

    def encode(self, value: Any) -> Any:
        """Return the node for `value`: a JSON scalar, or a list that starts with its kind."""
        if isinstance(value, np.generic):
            if value.dtype.kind in "Mm":
                return ["item", self._encode_array(np.array([value]))]
            return self.encode(value.item())
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, np.ndarray):
            return self._encode_array(value)
        for name, kind in KINDS.items():
            if isinstance(value, kind.type):
                return [name, *map(self.encode, kind.get_arguments(value))]
        raise ValueError(
            f"{value!r} cannot be saved, since a file holds no code. If it is a label, use text, "
            "a number, a time or a tuple of those."
        )

    def _encode_array(self, values: Array) -> list[Any]:
        """Return a node with the offset of `values` in a vector, or its items if not numeric."""
        if values.dtype.kind not in "fiubMm":
            items = map(self.encode, values.ravel().tolist())
            return ["items", values.dtype.str, values.shape, *items]
        dtype = "f8" if values.dtype.kind == "f" else "i8"
        start = self.sizes[dtype]
        self.vectors[dtype].append(values.ravel().astype(dtype, copy=False))
        self.sizes[dtype] += values.size
        return ["array", values.dtype.str, values.shape, "C", start]


class LiteralDecoder:
    """Builds the values in `KINDS` from their nodes. It runs no code from the file.

    `floats` and `integers` are the vectors that hold the entries of all numeric arrays.
    """

    def __init__(self, floats: Any, integers: Any):
        self.floats = floats
        self.integers = integers

    def decode(self, node: Any) -> Any:
        """Return the value of a node."""
        if not isinstance(node, list):
            return node
        kind, *arguments = node
        if kind == "array":
            dtype, shape, order, start = arguments
            vector = self.floats if np.dtype(dtype).kind == "f" else self.integers
            values = vector[start : start + int(np.prod(shape))]
            return values.astype(dtype, copy=False).reshape(shape, order=order)
        if kind == "item":
            return self.decode(arguments[0])[0]
        if kind == "items":
            dtype, shape, *items = arguments
            return np.fromiter(map(self.decode, items), object).astype(dtype).reshape(shape)
        return KINDS[kind].build(*map(self.decode, arguments))
