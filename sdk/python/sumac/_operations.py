"""The ledger's operations. Amounts are `int`, in an asset's smallest unit."""

from dataclasses import dataclass, fields
from typing import ClassVar, TypeAlias

from ._errors import InvalidInput
from ._receipt import Json


@dataclass(frozen=True)
class Operation:
    _TYPE: ClassVar[str]

    def to_json(self) -> Json:
        """Returns the operation as the API's JSON."""
        members = {field.name.rstrip("_"): getattr(self, field.name) for field in fields(self)}
        members = {name: value for name, value in members.items() if value is not None}
        for name in members.keys() & {"amount", "price", "quantity"}:
            amount = members[name]
            if not isinstance(amount, int) or isinstance(amount, bool) or not 0 <= amount < 2**128:
                raise InvalidInput("an amount is an int from 0 to 2**128 - 1")
            members[name] = str(int(amount))
        return {"type": self._TYPE, **members}


@dataclass(frozen=True)
class CreateAsset(Operation):
    """Creates an asset. Signed by the admin. `decimals` only says how amounts are shown."""

    _TYPE = "create_asset"
    asset: str
    owner: str
    decimals: int


@dataclass(frozen=True)
class OpenAccount(Operation):
    """Opens an account. Signed by the asset's owner."""

    _TYPE = "open_account"
    asset: str
    account: str
    owner: str


@dataclass(frozen=True)
class Issue(Operation):
    """Issues new funds to the account `to`. Signed by the asset's owner."""

    _TYPE = "issue"
    asset: str
    to: str
    amount: int


@dataclass(frozen=True)
class Transfer(Operation):
    """Moves funds between two accounts. Signed by the owner of `from_`."""

    _TYPE = "transfer"
    asset: str
    from_: str
    to: str
    amount: int


@dataclass(frozen=True)
class Retire(Operation):
    """Takes funds out of circulation. Signed by the owner of `from_`."""

    _TYPE = "retire"
    asset: str
    from_: str
    amount: int


@dataclass(frozen=True)
class Read(Operation):
    """Reads an account's balance, with a receipt. Signed by the account's owner."""

    _TYPE = "read"
    asset: str
    account: str


@dataclass(frozen=True)
class RotateKey(Operation):
    """Replaces the key of an `account`, of an asset's `issuer` or of the `admin`. Signed by the old key."""

    _TYPE = "rotate_key"
    owner: str
    asset: str | None = None
    account: str | None = None
    issuer: bool = False
    admin: bool = False

    def to_json(self) -> Json:
        targets = [self.account is not None, self.issuer, self.admin]
        if targets.count(True) != 1 or (self.asset is None) != self.admin:
            raise InvalidInput(
                "name whose key changes: an asset and an account, an asset and issuer=True, or admin=True"
            )
        members = super().to_json()
        return {name: value for name, value in members.items() if name not in ("issuer", "admin")}


@dataclass(frozen=True)
class Hold(Operation):
    """Sets funds of `from_` aside for `to`. Signed by the payer. The receipt's `seq` is the hold's number."""

    _TYPE = "hold"
    asset: str
    from_: str
    to: str
    amount: int
    expires_after: int | None = None


@dataclass(frozen=True)
class Capture(Operation):
    """Pays a hold's payee `amount`, or by default all of it, and returns the rest. Signed by the payee."""

    _TYPE = "capture"
    asset: str
    hold: int
    from_: str
    to: str
    amount: int | None = None


@dataclass(frozen=True)
class Void(Operation):
    """Returns all of a hold to the payer. Signed by the payee."""

    _TYPE = "void"
    asset: str
    hold: int
    from_: str
    to: str


@dataclass(frozen=True)
class Release(Operation):
    """Returns an expired hold to the payer. Signed by the payer."""

    _TYPE = "release"
    asset: str
    hold: int
    from_: str
    to: str


Move: TypeAlias = Issue | Transfer | Retire | Hold | Capture | Void | Release
"""An operation that can be a leg of a group."""
