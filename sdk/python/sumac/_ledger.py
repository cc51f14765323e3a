"""A client of the ledger. What its views return is the operator's word."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from ._client import Client, Terms
from ._errors import to_json, translated
from ._native import Key
from ._operations import Move
from ._receipt import Json, Outcome, Receipt, Signed
from ._views import read

Movement: TypeAlias = Literal["issue", "transfer", "retire", "hold", "capture", "void", "release"]


@dataclass(frozen=True)
class LedgerOutcome:
    """The result of a request to a ledger."""

    result: str
    """`ok`, or the name of a refusal."""
    balance: int
    """What the signer can spend afterwards. For an asset's owner it is what can still be issued."""


@dataclass(frozen=True)
class Group:
    """The name and legs that a group's parties agree on.

    The name can be used once, because leg `i` gets the reference `name/i`.
    """

    name: str
    legs: Sequence[Move]

    def _leg(self, index: int) -> Json:
        legs = [leg.to_json() for leg in self.legs]
        return {"type": "leg", "group": self.name, "legs": legs, "index": index}

    def _terms(self, index: int, memo: str, valid_until: int | None) -> Terms:
        return Terms(reference=f"{self.name}/{index}", memo=memo, valid_until=valid_until)


@dataclass(frozen=True)
class Asset:
    """A currency or other unit of value. Only its `decimals` are checked."""

    asset: str
    decimals: int
    supply: int
    owner: str


@dataclass(frozen=True)
class Account:
    """An account's funds in one asset, as the operator reports them."""

    asset: str
    account: str
    balance: int
    """The amount that can be spent, which excludes the amount that is held."""
    held: int
    owner: str


@dataclass(frozen=True)
class OpenHold:
    """Funds that the account `from_` has set aside for the account `to`."""

    hold: int
    """The hold's number, which is the sequence number of the request that made it."""
    asset: str
    from_: str
    to: str
    amount: int
    expires_after: int | None


@dataclass(frozen=True)
class Line:
    """One line of an account's statement. `balance` is the balance after that line."""

    seq: int
    id: str
    operation: Movement
    direction: Literal["in", "out", "none"]
    amount: int
    balance: int
    counterparty: str | None
    hold: int | None
    captured: int | None
    group: str | None
    reference: str | None
    memo: str


class Accounts(Client[Outcome]):
    """The views that a ledger and a bank have in common."""

    def asset(self, asset: str) -> Asset:
        """Fetches an asset, and checks its decimals against what the admin has signed."""
        return self._checked(asset, self._view("/asset", asset=asset))

    def assets(self) -> Iterator[Asset]:
        """Lists every asset, and checks their decimals against what the admin has signed."""
        return (self._checked(raw["asset"], raw) for raw in self._list("/assets"))

    def _checked(self, name: str, raw: Json) -> Asset:
        asset = read(Asset, raw)
        with translated():
            self._native.check_decimals(name, asset.decimals)
        return asset

    def account(self, asset: str, account: str) -> Account:
        """Fetches an account. No proof covers the answer."""
        return read(Account, self._view("/account", asset=asset, account=account))

    def accounts(self, asset: str) -> Iterator[Account]:
        """Lists every account of an asset. No proof covers the answer."""
        return (read(Account, raw) for raw in self._list("/accounts", asset=asset))


class Ledger(Accounts[LedgerOutcome]):
    """A client of a ledger."""

    _APPS = ("ledger",)

    @staticmethod
    def _read_outcome(outcome: Json) -> LedgerOutcome:
        return read(LedgerOutcome, outcome)

    def group(
        self,
        legs: Sequence[tuple[Key, Move]],
        *,
        reference: str | None = None,
        memo: str = "",
        valid_until: int | None = None,
        timeout: float | None = None,
    ) -> list[Receipt[LedgerOutcome]]:
        """Runs a group, so that all of its legs take effect or none does. `reference` names the group."""
        terms = Terms(reference=reference, memo=memo, valid_until=valid_until)
        pairs = [(key, move.to_json()) for key, move in legs]
        keys, moves = [key for key, _ in pairs], [move for _, move in pairs]
        with translated(self._read_outcome):
            return self._receipts(self._native.group(keys, to_json({"operation": moves, **terms}), timeout))

    def prepare_leg(
        self,
        key: Key,
        group: Group,
        index: int,
        *,
        memo: str = "",
        valid_until: int | None = None,
        timeout: float | None = None,
    ) -> Signed:
        """Signs one leg of a group that others sign too. Whoever collects all legs passes them to `send`."""
        terms = group._terms(index, memo, valid_until)
        return self.prepare(key, group._leg(index), timeout=timeout, **terms)

    def holds(
        self, asset: str, account: str, *, role: Literal["payer", "payee"] = "payer"
    ) -> Iterator[OpenHold]:
        """Lists the open holds in which an account has this `role`, oldest first."""
        holds = self._list("/holds", asset=asset, account=account, role=role)
        return (read(OpenHold, raw) for raw in holds)

    def statement(
        self,
        asset: str,
        account: str,
        *,
        order: Literal["oldest", "newest"] = "oldest",
        direction: Literal["in", "out"] | None = None,
        operation: Movement | None = None,
        since: int | None = None,
        until: int | None = None,
        page_size: int | None = None,
    ) -> Iterator[Line]:
        """Lists an account's statement. `since` and `until` are sequence numbers, both inclusive."""
        lines = self._history(
            "/statement",
            asset=asset,
            account=account,
            order=order,
            direction=direction,
            operation=operation,
            since=since,
            until=until,
            limit=page_size,
        )
        return (read(Line, raw) for raw in lines)
