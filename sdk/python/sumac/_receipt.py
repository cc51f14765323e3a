"""Receipts that have been checked, and what comes with them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeAlias, TypeVar

Json: TypeAlias = dict[str, Any]
Status: TypeAlias = Literal["executed", "proven", "final"]
"""How far a request has come. Under protocol 2 a receipt is never `proven`, though an event may be."""

Signed: TypeAlias = str
"""A signed request: the JSON text that is sent. Any of the SDKs can send what another has signed."""

Outcome = TypeVar("Outcome", covariant=True)


@dataclass(frozen=True)
class Receipt(Generic[Outcome]):
    """The operator's signed statement that a request ran. `status` is only what the client has verified."""

    seq: int
    id: str
    status: Status
    outcome: Outcome
    report: Json = field(repr=False, compare=False)
    """The service's full answer. Keep its JSON, because it is evidence against the operator."""
    repeat: bool = field(default=False, compare=False)
    """Whether the request had already run. If so, this call changed nothing and the outcome is old."""


def read_receipt(report: Json, read_outcome: Callable[[Json], Outcome]) -> Receipt[Outcome]:
    signed = report["receipt"]
    outcome = read_outcome(report["outcome"])
    return Receipt(
        signed["seq"], signed["id"], report["status"], outcome, report, report.get("repeat", False)
    )


@dataclass(frozen=True)
class Event(Generic[Outcome]):
    """A request has reached a status.

    An `executed` event has a receipt, which has been checked and may be a refusal. A `proven` event
    is the operator's word. A `final` one comes only once its epoch has been verified.
    """

    cursor: str
    status: Status
    seq: int
    id: str
    receipt: Receipt[Outcome] | None


@dataclass(frozen=True)
class Verified:
    """A summary of a trace that has been verified."""

    service: str
    app: str
    epochs: int
    requests: int
    checkpoint: str
    ended_at: int
    """When the operator ended the trace, in seconds since 1970. An old trace is still valid."""
