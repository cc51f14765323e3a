"""A client of Sumac. It signs requests, sends each once, and verifies receipts and traces."""

from . import exchange, payments
from ._client import Client, verify_trace
from ._errors import (
    InvalidInput,
    OutcomeUnknown,
    Refused,
    Rejected,
    SumacError,
    Superseded,
    Timeout,
    Unverified,
)
from ._ledger import Account, Asset, Group, Ledger, LedgerOutcome, Line, OpenHold
from ._native import Key, Wallet, load_token
from ._operations import (
    Capture,
    CreateAsset,
    Hold,
    Issue,
    Move,
    OpenAccount,
    Read,
    Release,
    Retire,
    RotateKey,
    Transfer,
    Void,
)
from ._receipt import Event, Receipt, Signed, Verified
from ._store import Access, Item, RegisterClient, Store, StoreOutcome, Transact
from .exchange import Exchange
from .payments import Bank

__all__ = [
    "Access",
    "Account",
    "Asset",
    "Bank",
    "Capture",
    "Client",
    "CreateAsset",
    "Event",
    "Exchange",
    "Group",
    "Hold",
    "InvalidInput",
    "Issue",
    "Item",
    "Key",
    "Ledger",
    "LedgerOutcome",
    "Line",
    "Move",
    "OpenAccount",
    "OpenHold",
    "OutcomeUnknown",
    "Read",
    "Receipt",
    "Refused",
    "RegisterClient",
    "Rejected",
    "Release",
    "Retire",
    "RotateKey",
    "Signed",
    "Store",
    "StoreOutcome",
    "SumacError",
    "Superseded",
    "Timeout",
    "Transact",
    "Transfer",
    "Unverified",
    "Verified",
    "Void",
    "Wallet",
    "exchange",
    "load_token",
    "payments",
    "verify_trace",
]
