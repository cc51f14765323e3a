"""The exchange. Amounts are whole units, and a price is in quote units for one base unit.

It is confidential: a client reads receipts, events and views only as the party that they belong to.
What the views return is the operator's word.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from ._client import Client
from ._errors import InvalidInput, translated
from ._native import Key
from ._operations import Operation
from ._receipt import Json
from ._views import read

__all__ = [
    "Balance",
    "Cancel",
    "CreateAsset",
    "Deposit",
    "Exchange",
    "ExchangeOutcome",
    "Fill",
    "Market",
    "OpenMarket",
    "OpenOrder",
    "Place",
    "Read",
    "Register",
    "RotateKey",
    "Side",
    "Trade",
    "Withdraw",
]

Side: TypeAlias = Literal["buy", "sell"]


@dataclass(frozen=True)
class CreateAsset(Operation):
    """Creates an asset, whose deposits the custodian's key `owner` signs. Signed by the admin."""

    _TYPE = "create_asset"
    asset: str
    owner: str


@dataclass(frozen=True)
class Register(Operation):
    """Registers a trader. Signed by the admin."""

    _TYPE = "register"
    trader: str
    owner: str


@dataclass(frozen=True)
class OpenMarket(Operation):
    """Opens a market. Signed by the admin."""

    _TYPE = "open_market"
    base: str
    quote: str


@dataclass(frozen=True)
class Deposit(Operation):
    """Adds to a trader's balance. Signed by the asset's custodian."""

    _TYPE = "deposit"
    trader: str
    asset: str
    amount: int


@dataclass(frozen=True)
class Withdraw(Operation):
    """Withdraws from a trader's balance. Signed by the trader."""

    _TYPE = "withdraw"
    trader: str
    asset: str
    amount: int


@dataclass(frozen=True)
class Read(Operation):
    """Reads a trader's free balance, with a receipt. Signed by the trader."""

    _TYPE = "read"
    trader: str
    asset: str


@dataclass(frozen=True)
class Place(Operation):
    """Places a limit order, whose number is its receipt's `seq`. Signed by the trader."""

    _TYPE = "place"
    trader: str
    base: str
    quote: str
    side: Side
    quantity: int
    price: int


@dataclass(frozen=True)
class Cancel(Operation):
    """Takes what is left of an order out of the book. Signed by the trader."""

    _TYPE = "cancel"
    trader: str
    base: str
    quote: str
    side: Side
    order: int


@dataclass(frozen=True)
class RotateKey(Operation):
    """Replaces the key of one `trader`, one `asset`'s custodian or the `admin`. Signed by the old key."""

    _TYPE = "rotate_key"
    owner: str
    trader: str | None = None
    asset: str | None = None
    admin: bool = False

    def to_json(self) -> Json:
        if [self.trader is not None, self.asset is not None, self.admin].count(True) != 1:
            raise InvalidInput("name whose key changes: a trader, an asset, or admin=True")
        return {name: value for name, value in super().to_json().items() if name != "admin"}


@dataclass(frozen=True)
class Trade:
    """What a match traded. `taker` and `maker` are the numbers of the newer and the older order."""

    price: int
    quantity: int
    taker: int
    maker: int


@dataclass(frozen=True)
class ExchangeOutcome:
    """The result of one step on the exchange."""

    result: str
    """`ok`, or the name of a refusal."""
    balance: int | None = None
    """The free balance after this step, in the asset that the step reads or that its order pays with."""
    crossed: bool | None = None
    """For a new order, whether matches follow it."""
    cancelled: int | None = None
    trade: Trade | None = None


@dataclass(frozen=True)
class Market:
    base: str
    quote: str


@dataclass(frozen=True)
class Balance:
    asset: str
    free: int
    escrowed: int


@dataclass(frozen=True)
class OpenOrder:
    order: int
    base: str
    quote: str
    side: Side
    price: int
    quantity: int
    open: int
    """The part of `quantity` that has not yet been filled."""


@dataclass(frozen=True)
class Fill:
    """One order's part in the match with the sequence number `seq`."""

    seq: int
    order: int
    base: str
    quote: str
    side: Side
    role: Literal["taker", "maker"]
    price: int
    quantity: int


class Exchange(Client[ExchangeOutcome]):
    """A client of an exchange. To read, use a copy from `as_trader`, `as_custodian` or `as_admin`."""

    _APPS = ("exchange",)

    @staticmethod
    def _read_outcome(outcome: Json) -> ExchangeOutcome:
        trade = read(Trade, outcome["trade"]) if "trade" in outcome else None
        return replace(read(ExchangeOutcome, outcome), trade=trade)

    def _reading_as(self, key: Key, trader: str | None, asset: str | None) -> "Exchange":
        reader = copy.copy(self)
        with translated():
            reader._native = self._native.reading_as(key, trader, asset)
        return reader

    def as_trader(self, trader: str, key: Key) -> "Exchange":
        """Returns a copy that signs its reads as this trader. The copy shares this client's nonces."""
        return self._reading_as(key, trader, None)

    def as_custodian(self, asset: str, key: Key) -> "Exchange":
        """Returns a copy that signs its reads as this asset's custodian."""
        return self._reading_as(key, None, asset)

    def as_admin(self, key: Key) -> "Exchange":
        """Returns a copy that signs its reads as the admin, who sees only the admin's own requests."""
        return self._reading_as(key, None, None)

    def markets(self) -> Iterator[Market]:
        """Lists every market."""
        return (read(Market, raw) for raw in self._list("/markets"))

    def balances(self) -> Iterator[Balance]:
        """Lists the trader's balance of each asset."""
        return (read(Balance, raw) for raw in self._list("/balances"))

    def orders(self) -> Iterator[OpenOrder]:
        """Lists the trader's open orders, oldest first."""
        return (read(OpenOrder, raw) for raw in self._list("/orders"))

    def fills(self, *, since: int | None = None) -> Iterator[Fill]:
        """Lists the trader's fills from the sequence number `since` onwards, oldest first."""
        return (read(Fill, raw) for raw in self._history("/fills", since=since))

    def reserve(self, asset: str) -> int:
        """Fetches how much of an asset is on deposit. Only the asset's custodian can read this."""
        return int(self._view("/reserve", asset=asset)["deposited"])
