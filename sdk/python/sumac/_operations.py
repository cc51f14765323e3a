"""The ledger's operations. Amounts are `int`, in an asset's smallest unit."""

from dataclasses import dataclass, fields
from typing import ClassVar, TypeAlias

from ._errors import InvalidInput
from ._receipt import Json


@dataclass(frozen=True)
class Operation:
    _TYPE: ClassVar[str]

    def to_json(self) -> Json:
        """The operation as the API spells it."""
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
    """Signed by the admin. `decimals` says only how amounts are shown."""

    _TYPE = "create_asset"
    asset: str
    owner: str
    decimals: int


@dataclass(frozen=True)
class OpenAccount(Operation):
    """Signed by the asset's owner."""

    _TYPE = "open_account"
    asset: str
    account: str
    owner: str


@dataclass(frozen=True)
class Issue(Operation):
    """Signed by the asset's owner."""

    _TYPE = "issue"
    asset: str
    to: str
    amount: int


@dataclass(frozen=True)
class Transfer(Operation):
    """Signed by the owner of `from_`."""

    _TYPE = "transfer"
    asset: str
    from_: str
    to: str
    amount: int


@dataclass(frozen=True)
class Retire(Operation):
    """Signed by the owner of `from_`."""

    _TYPE = "retire"
    asset: str
    from_: str
    amount: int


@dataclass(frozen=True)
class Read(Operation):
    """A balance with a receipt. Signed by the account's owner."""

    _TYPE = "read"
    asset: str
    account: str


@dataclass(frozen=True)
class RotateKey(Operation):
    """Signed by the present owner of an `asset`'s `account`, by its `issuer`, or by the `admin`."""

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
    """Sets funds of `from_`, who signs, aside for `to`. The receipt's `seq` is the hold's number."""

    _TYPE = "hold"
    asset: str
    from_: str
    to: str
    amount: int
    expires_after: int | None = None


@dataclass(frozen=True)
class Capture(Operation):
    """Signed by the payee, who gets `amount`, or without one all. The rest goes back."""

    _TYPE = "capture"
    asset: str
    hold: int
    from_: str
    to: str
    amount: int | None = None


@dataclass(frozen=True)
class Void(Operation):
    """Signed by the payee. All of it goes back."""

    _TYPE = "void"
    asset: str
    hold: int
    from_: str
    to: str


@dataclass(frozen=True)
class Release(Operation):
    """Signed by the payer, once the hold has expired."""

    _TYPE = "release"
    asset: str
    hold: int
    from_: str
    to: str


Move: TypeAlias = Issue | Transfer | Retire | Hold | Capture | Void | Release
"""An operation that can be a leg of a group."""
