"""Reading the JSON tree of a format 2 file."""

import json
import zlib
from types import SimpleNamespace
from typing import Any, override

import numpy as np
import xarray as xr

from ..literals import LiteralDecoder
from ..schema import FormatError

_VARIABLE_NAMES = "model_tree", "model_floats", "model_integers"


class Node(SimpleNamespace):
    """An object of release 0.2.0: its `class_name`, and its attributes as they were named."""

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise FormatError(f"its {self.class_name} is missing the field {name!r}")


class _NodeDecoder(LiteralDecoder):
    """Also decodes ``[class_name, {attribute: value}]``, as a `Node`."""

    def __init__(self, floats: Any, integers: Any):
        super().__init__(floats, integers)
        self.nodes: dict[str, Node] = {}  # the tree repeats the text of a shared object

    @override
    def decode(self, node: Any) -> Any:
        if not (isinstance(node, list) and len(node) == 2 and isinstance(node[1], dict)):
            return super().decode(node)
        if (key := json.dumps(node)) not in self.nodes:
            attributes = {name: self.decode(value) for name, value in node[1].items()}
            self.nodes[key] = Node(class_name=node[0], **attributes)
        return self.nodes[key]


def read_tree(dataset: xr.Dataset) -> Node:
    """Return the root of the tree, or raise FormatError if the file is damaged."""
    for name in _VARIABLE_NAMES:
        if name not in dataset:
            raise FormatError(f"it is missing the variable {name!r}")
    vectors = [dataset[name].to_numpy() for name in _VARIABLE_NAMES]
    little_endian = (
        np.ascontiguousarray(vector, vector.dtype.newbyteorder("<")) for vector in vectors
    )
    checksum = " ".join(f"{zlib.crc32(vector.data):08x}" for vector in little_endian)
    if checksum != dataset.attrs.get("checksum"):
        raise FormatError("its checksum does not match its contents")
    text, floats, integers = vectors
    return _NodeDecoder(floats, integers).decode(json.loads(text.tobytes()))
