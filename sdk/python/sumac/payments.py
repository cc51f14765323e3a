"""A bank of the payment network. Inside a bank, the ledger's first seven operations work as they are.

`bank` is always the other bank's service id. What the views return is the operator's word.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from ._client import Terms, unsigned
from ._errors import Rejected, translated
from ._ledger import Accounts
from ._native import Key
from ._operations import Operation
from ._receipt import Json, Receipt
from ._views import read

__all__ = [
    "AppointRelay",
    "Bank",
    "BankOutcome",
    "Debit",
    "Link",
    "LowerLimit",
    "Note",
    "OpenLink",
    "Payment",
    "RaiseLimit",
]


@dataclass(frozen=True)
class AppointRelay(Operation):
    """Names the key that returns notes for which there is no link. Signed by the admin."""

    _TYPE = "appoint_relay"
    owner: str


@dataclass(frozen=True)
class Link(Operation):
    """Links an asset to another bank, or changes the link's key. Signed by the asset's owner."""

    _TYPE = "link"
    asset: str
    bank: str
    owner: str


@dataclass(frozen=True)
class RaiseLimit(Operation):
    """Raises the amount that the other bank may pay in. Signed by the asset's owner."""

    _TYPE = "raise_limit"
    asset: str
    bank: str
    amount: int


@dataclass(frozen=True)
class LowerLimit(Operation):
    """Lowers the amount that the other bank may pay in. Signed by the asset's owner."""

    _TYPE = "lower_limit"
    asset: str
    bank: str
    amount: int


@dataclass(frozen=True)
class Debit(Operation):
    """The operation that `Bank.pay` sends, for use with `prepare`.

    The salt is `00` followed by 62 secret, random hex digits.
    """

    _TYPE = "debit"
    asset: str
    from_: str
    bank: str
    to: str
    amount: int
    salt: str


@dataclass(frozen=True)
class BankOutcome:
    """The result of a request to a bank."""

    result: str
    """`ok`, or the name of a refusal."""
    balance: int
    """What the signer can spend afterwards."""
    note: str | None = None
    """The hash of the note that the request handled."""


@dataclass(frozen=True)
class OpenLink:
    """An asset's link to another bank."""

    asset: str
    bank: str
    headroom: int
    """The amount that the other bank can still pay in."""
    credited: int
    settled: int
    owner: str


@dataclass(frozen=True)
class Note:
    """A payment on its way between two banks."""

    seq: int
    """The sequence number of the debit that made the note."""
    to: str
    asset: str
    amount: int
    salt: str


@dataclass(frozen=True)
class Payment:
    """A note, and the last thing that this bank has done with it, in the request `seq`."""

    hash: str
    bank: str
    from_: str | None
    note: Note
    state: Literal["debited", "credited", "returned", "refunded", "settled"]
    seq: int
    id: str


def _payment(raw: Json) -> Payment:
    return replace(read(Payment, raw), note=read(Note, raw["note"]))


class Bank(Accounts[BankOutcome]):
    """A client of a bank of the payment network."""

    _APPS = ("payments",)

    @staticmethod
    def _read_outcome(outcome: Json) -> BankOutcome:
        return read(BankOutcome, outcome)

    def pay(
        self,
        key: Key,
        *,
        asset: str,
        from_: str,
        bank: str,
        to: str,
        amount: int,
        reference: str | None = None,
        memo: str = "",
        valid_until: int | None = None,
        timeout: float | None = None,
    ) -> Receipt[BankOutcome]:
        """Pays the account `to` at another bank. The outcome has the hash of the payment's note.

        The note's salt is derived from `key` and the reference, so repeating the call does not pay twice.
        """
        terms = Terms(reference=reference, memo=memo, valid_until=valid_until)
        # The native call puts the salt in.
        debit = unsigned(Debit(asset, from_, bank, to, amount, salt=""), terms)
        with translated(self._read_outcome):
            return self._receipts(self._native.pay(key, debit, timeout))[0]

    def links(self, asset: str) -> Iterator[OpenLink]:
        """Lists an asset's links to other banks."""
        return (read(OpenLink, raw) for raw in self._list("/links", asset=asset))

    def note(self, hash: str) -> Payment | None:
        """Fetches what this bank has done with a note, or `None` if it has neither sent nor received it."""
        try:
            return _payment(self._view("/note", note=hash))
        except Rejected as error:
            if error.code == "not_found":
                return None
            raise

    def open_notes(self, bank: str) -> Iterator[Payment]:
        """Lists the notes to `bank` that are not yet settled or refunded, oldest first."""
        return map(_payment, self._list("/notes", bank=bank))
