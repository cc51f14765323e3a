"""A client of the key-value store."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ._client import Client
from ._receipt import Json


@dataclass(frozen=True)
class Access:
    """One read or write of a key in a transaction.

    `put` and `insert` need a `value`. All but `insert` may have `if_version`, where 0 means absent.
    """

    op: Literal["get", "put", "insert", "delete"]
    key: str
    value: str | bytes | None = None
    if_version: int | None = None

    def to_json(self) -> Json:
        members = {name: value for name, value in vars(self).items() if value is not None}
        if isinstance(self.value, bytes):
            members["value"] = {"base64": base64.b64encode(self.value).decode()}
        return members


@dataclass(frozen=True)
class Transact:
    """Runs the accesses, so that every write takes effect or none does. Signed by the client."""

    client: str
    accesses: Sequence[Access]

    def to_json(self) -> Json:
        accesses = [access.to_json() for access in self.accesses]
        return {"type": "transact", "client": self.client, "accesses": accesses}


@dataclass(frozen=True)
class RegisterClient:
    """Registers a client of the store. Signed by the admin."""

    client: str
    owner: str

    def to_json(self) -> Json:
        return {"type": "register_client", **vars(self)}


@dataclass(frozen=True)
class Item:
    """An item as it was before the request."""

    key: str
    version: int
    """The sequence number of its last write, or 0 if it is absent."""
    value: bytes | None
    """The item's value. It is set only for a `get` of an item that exists."""


@dataclass(frozen=True)
class StoreOutcome:
    """The result of a request to the store, with an item for each access."""

    result: str
    items: list[Item]


def _bytes(value: str | Json | None) -> bytes | None:
    if value is None:
        return None
    return value.encode() if isinstance(value, str) else base64.b64decode(value["base64"])


class Store(Client[StoreOutcome]):
    """A client of the key-value store."""

    _APPS = ("kv", "kv4", "kv1")

    @staticmethod
    def _read_outcome(outcome: Json) -> StoreOutcome:
        items = [Item(i["key"], i["version"], _bytes(i.get("value"))) for i in outcome["items"]]
        return StoreOutcome(outcome["result"], items)
