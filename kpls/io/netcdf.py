"""A tree of parts as netCDF groups: scalars are attributes, and arrays are variables."""

import zlib
from typing import Any

import netCDF4
import numpy as np

from ..utils.arrays import Array
from .literals import decode_json, encode_json
from .schema import (
    ARRAY_TYPES,
    FIELDS,
    PART_VERSION,
    SCALAR_TYPES,
    Field,
    FormatError,
    NewerFormatError,
    Part,
    validate_field_names,
)

_MODEL_GROUP = "model"
_JSON_FIELDS = {
    "text": Field("bytes"),
    "floats": Field("vector", is_optional=True),
    "integers": Field("indices", is_optional=True),
}


class _Checksum:
    """The CRC-32 of every name and value, in the order in which they are written and read."""

    def __init__(self) -> None:
        self.value = 0

    def update(self, name: str, value: Any) -> None:
        """Add `name` and `value` to the checksum, with numbers in little-endian byte order."""
        if isinstance(value, str):
            content: Any = value.encode()
        else:
            array = np.asarray(value)
            content = np.ravel(array.astype(array.dtype.newbyteorder("<"), copy=False))
        self.value = zlib.crc32(content, zlib.crc32(name.encode(), self.value))

    def format_hex(self) -> str:
        return f"{self.value:08x}"


def write_parts(file: netCDF4.Dataset, model: Part) -> None:
    """Write `model` as the group /model, and its checksum as an attribute of `file`."""
    writer = _Writer()
    writer.write_part(file.createGroup(_MODEL_GROUP), model)
    file.setncattr("checksum", writer.checksum.format_hex())
    # Writing values between definitions would flush all the metadata each time.
    for variable, values in writer.pending_values:
        variable[...] = values


def read_parts(file: netCDF4.Dataset) -> Part:
    """Return the model in `file`, or raise FormatError."""
    if _MODEL_GROUP not in file.groups:
        raise FormatError(f"it has no group {_MODEL_GROUP!r}")
    file.set_auto_maskandscale(False)
    reader = _Reader()
    model = reader.read_part(file.groups[_MODEL_GROUP], Field("model"))
    if reader.checksum.format_hex() != getattr(file, "checksum", None):
        raise FormatError("its checksum does not match its contents")
    return model


class _Writer:
    """Writes parts as groups. Array values are deferred to `pending_values`."""

    def __init__(self) -> None:
        self.checksum = _Checksum()
        self.paths: dict[Part, str] = {}  # a part that occurs again is written as a link
        self.pending_values: list[tuple[netCDF4.Variable, Array]] = []

    def write_part(self, group: netCDF4.Group, part: Part) -> None:
        """Write `part` to `group`, or a link if it has already been written."""
        if part in self.paths:
            self._write_fields(
                group, "link", {"target": Field("text")}, {"target": self.paths[part]}
            )
            return
        self._write_fields(group, part.tag, FIELDS[part.tag], part.fields)
        self.paths[part] = group.path

    def _write_fields(
        self, group: netCDF4.Group, tag: str, declared: dict[str, Field], values: dict[str, Any]
    ) -> None:
        """Write the `values` that are not None, in the order and with the types of `declared`."""
        attributes = {"tag": tag, "version": PART_VERSION}
        self.checksum.update("tag", tag)
        for name, field in declared.items():
            if (value := values[name]) is None:
                continue
            if field.type in SCALAR_TYPES:
                value = SCALAR_TYPES[field.type](value)
                attributes[name] = np.int64(value) if isinstance(value, int) else value
                self.checksum.update(name, attributes[name])
            elif field.type in ARRAY_TYPES:
                dtype, _ = ARRAY_TYPES[field.type]
                self._write_array(group, name, np.asarray(value, dtype))
            elif field.type == "json":
                arrays = dict(zip(_JSON_FIELDS, encode_json(value), strict=True))
                self._write_fields(group.createGroup(name), "json", _JSON_FIELDS, arrays)
            elif field.is_list:
                items = {str(index): item for index, item in enumerate(value)}
                item_fields = dict.fromkeys(items, Field(field.type))
                self._write_fields(group.createGroup(name), "list", item_fields, items)
            else:
                self.write_part(group.createGroup(name), value)
        group.setncatts(attributes)

    def _write_array(self, group: netCDF4.Group, name: str, values: Array) -> None:
        """Define the variable `name` and its dimensions, and queue its values."""
        dimensions = [f"{name}_{axis}" for axis in range(values.ndim)]
        for dimension, size in zip(dimensions, values.shape, strict=True):
            group.createDimension(dimension, size)
        variable = group.createVariable(name, values.dtype, dimensions, fill_value=False)
        if values.size:
            self.pending_values.append((variable, values))
        self.checksum.update(name, values)


class _Reader:
    """Reads groups as parts, validates them against the schema, and accumulates the checksum."""

    def __init__(self) -> None:
        self.checksum = _Checksum()
        self.parts: dict[str, Part] = {}  # by path, for links

    def read_part(self, group: netCDF4.Group, field: Field) -> Part:
        """Return the part in `group`, or the target of its link. `field` must accept its tag."""
        tag = _read_tag(group, ["link", *field.tags])
        if tag != "link":
            part = Part(tag, **self._read_fields(group, tag, FIELDS[tag]))
            self.parts[group.path] = part
            return part
        target = self._read_fields(group, tag, {"target": Field("text")})["target"]
        if target not in self.parts or self.parts[target].tag not in field.tags:
            raise FormatError(f"{group.path} links to {target!r}, which is no earlier {field.type}")
        return self.parts[target]

    def _read_fields(
        self, group: netCDF4.Group, tag: str, declared: dict[str, Field]
    ) -> dict[str, Any]:
        """Return the values of the fields in `group`, whose names must match `declared`."""
        attributes = [name for name in group.ncattrs() if name not in ("tag", "version")]
        present = [*attributes, *group.variables, *group.groups]
        validate_field_names(f"{group.path} (tag {tag!r})", declared, present)
        self.checksum.update("tag", tag)
        return {
            name: self._read_field(group, name, field)
            for name, field in declared.items()
            if name in present
        }

    def _read_field(self, group: netCDF4.Group, name: str, field: Field) -> Any:
        """Return the attribute, variable or group `name`, which must have the type of `field`."""
        if field.type in SCALAR_TYPES and name in group.ncattrs():
            value = group.getncattr(name)
            self.checksum.update(name, value)
            return SCALAR_TYPES[field.type](value)
        if field.type in ARRAY_TYPES and name in group.variables:
            values = group.variables[name][...]
            if (values.dtype.str[1:], values.ndim) == ARRAY_TYPES[field.type]:
                self.checksum.update(name, values)
                return values
        elif name in group.groups and (field.tags or field.type == "json"):
            return self._read_group(group.groups[name], field)
        raise FormatError(f"the field {name!r} of {group.path} is not of type {field.type}")

    def _read_group(self, group: netCDF4.Group, field: Field) -> Any:
        """Return the JSON value, the part or the list of parts in `group`."""
        if field.type == "json":
            tag = _read_tag(group, ["json"])
            return decode_json(**self._read_fields(group, tag, _JSON_FIELDS))
        if not field.is_list:
            return self.read_part(group, field)
        item_fields = {str(index): Field(field.type) for index in range(len(group.groups))}
        tag = _read_tag(group, ["list"])
        return list(self._read_fields(group, tag, item_fields).values())


def _read_tag(group: netCDF4.Group, expected: list[str]) -> str:
    """Return the tag of `group`, which must be in `expected` and have a supported version."""
    tag = getattr(group, "tag", None)
    version = getattr(group, "version", None)
    if tag is None or version is None:
        raise FormatError(f"{group.path} is missing the attribute 'tag' or 'version'")
    if tag not in expected:
        raise NewerFormatError(
            f"{group.path} has the unknown tag {tag!r} (expected one of {', '.join(expected)})"
        )
    if version != PART_VERSION:
        raise NewerFormatError(
            f"{group.path} has version {version} of the tag {tag!r}, and this kpls reads version "
            f"{PART_VERSION}"
        )
    return str(tag)
