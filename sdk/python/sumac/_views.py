"""Turning the API's JSON into the dataclasses that the apps' clients return."""

from dataclasses import fields
from typing import TYPE_CHECKING, TypeVar

from ._errors import translated
from ._native import checksummed
from ._receipt import Json

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_View = TypeVar("_View", bound="DataclassInstance")


def read(view: type[_View], raw: Json) -> _View:
    """Members that are declared as `int` may come as decimal strings. Optional ones may be absent.

    An `owner` gets its checksum, so that it equals its key's `public_key`.
    """
    members: Json = {}
    for field in fields(view):
        name, optional = field.name.rstrip("_"), field.default is None
        value = raw.get(name) if optional else raw[name]
        if name == "owner":
            with translated():
                value = checksummed(str(value))
        is_number = field.type in (int, int | None)
        members[field.name] = int(value) if is_number and value is not None else value
    return view(**members)
