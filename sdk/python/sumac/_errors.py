"""Everything that a client raises."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ._native import Failure
from ._receipt import Json, Receipt, Signed, read_receipt


class SumacError(Exception):
    """The base class of this package's exceptions. Its first argument is its message."""

    def __str__(self) -> str:
        return str(self.args[0])


class InvalidInput(SumacError, ValueError):
    """An argument is invalid, so nothing was sent."""


class Refused(SumacError):
    """The app refused the request, for example for lack of funds. It has a receipt, and moved nothing."""

    def __init__(self, message: str, leg: int, receipts: Sequence[Receipt[Any]]) -> None:
        super().__init__(message, leg, receipts)
        self.receipts = receipts
        """The request's receipt, or one for each leg of a group."""
        self.receipt = receipts[leg]
        """The receipt that names the reason for the refusal."""
        self.reason: str = self.receipt.report["outcome"]["result"]
        """The app's name for the refusal, such as `insufficient_funds`."""


class Rejected(SumacError):
    """The service answered with an error. Only the operator's word says that nothing ran."""

    def __init__(self, message: str, status: int, code: str) -> None:
        super().__init__(message, status, code)
        self.status = status
        self.code = code


class OutcomeUnknown(SumacError):
    """The request may have run, or may still run. Pass `signed` to `send`: it cannot run twice."""

    def __init__(self, message: str, signed: Signed | list[Signed]) -> None:
        super().__init__(message, signed)
        self.signed = signed
        """The request, or the legs of a group."""


class Superseded(SumacError):
    """The request never ran and never can, because the request with the receipt `by` used its nonce."""

    def __init__(self, message: str, by: Receipt[Any]) -> None:
        super().__init__(message, by)
        self.by = by


class Unverified(SumacError):
    """An answer failed a check of a signature or a proof, or is not the answer to what was asked."""


class Timeout(SumacError):
    """The time ran out, and no request of this call can run."""


_PLAIN = {"invalid": InvalidInput, "timeout": Timeout, "unverified": Unverified}


def _translate(failure: Failure, read_outcome: Callable[[Json], object]) -> SumacError:
    kind, message, text = failure.args
    details = json.loads(text)
    match kind:
        case "refused":
            leg, reports = details
            return Refused(message, leg, [read_receipt(r, read_outcome) for r in reports])
        case "unknown":
            return OutcomeUnknown(message, details[0] if len(details) == 1 else details)
        case "superseded":
            return Superseded(message, read_receipt(details, read_outcome))
        case "rejected":
            return Rejected(message, *details)
        case _:
            return _PLAIN.get(kind, SumacError)(message)


@contextmanager
def translated(read_outcome: Callable[[Json], object] = dict) -> Iterator[None]:
    """Turns the native module's one exception into these."""
    try:
        yield
    except Failure as failure:
        raise _translate(failure, read_outcome) from None


def to_json(value: object) -> str:
    try:
        return json.dumps(value, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InvalidInput(str(error)) from None
