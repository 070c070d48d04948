"""The registries of encoders and decoders, and their application to a whole tree."""

from collections.abc import Callable
from functools import singledispatch
from typing import Any

from .schema import FIELDS, Part

_DECODERS: dict[str, Callable[..., Any]] = {}


@singledispatch
def encode_object(value: Any) -> Part:
    """Return the part for one object. Its fields may hold objects that are not yet encoded."""
    raise ValueError(f"{type(value).__name__} cannot be saved: the file format has no part for it.")


register_encoder = encode_object.register


def register_decoder[F: Callable[..., Any]](tag: str) -> Callable[[F], F]:
    """Register a function that takes the decoded fields of `tag` as keyword arguments."""

    def register(decoder: F) -> F:
        _DECODERS[tag] = decoder
        return decoder

    return register


def encode_tree(model: Any) -> Part:
    """Return the tree of parts for `model`. An object that occurs twice gives one part."""
    parts: dict[int, tuple[Any, Part]] = {}  # holding each object keeps its id unique

    def encode(value: Any) -> Part:
        if id(value) not in parts:
            part = value if isinstance(value, Part) else encode_object(value)
            encoded_part = Part(part.tag, **_map_children(encode, part))
            parts[id(value)] = (value, encoded_part)
        return parts[id(value)][1]

    return encode(model)


def decode_tree(model: Part) -> Any:
    """Return the object for a tree of parts. A part that occurs twice gives one object."""
    objects: dict[Part, Any] = {}

    def decode(part: Part) -> Any:
        if part not in objects:
            objects[part] = _DECODERS[part.tag](**_map_children(decode, part))
        return objects[part]

    return decode(model)


def _map_children(function: Callable[[Any], Any], part: Part) -> dict[str, Any]:
    """Return the fields of `part`, with `function` applied to those that hold other parts."""
    fields = dict(part.fields)
    for name, field in FIELDS[part.tag].items():
        if field.tags and (child := fields[name]) is not None:
            fields[name] = list(map(function, child)) if field.is_list else function(child)
    return fields
