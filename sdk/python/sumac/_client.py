"""A client of any app. Each app's own client adds its operations and views."""

import copy
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeAlias, TypedDict, TypeVar, overload

from . import _native
from ._errors import InvalidInput, Unverified, to_json, translated
from ._native import Key
from ._receipt import Event, Json, Outcome, Receipt, Signed, Verified, read_receipt

StrPath: TypeAlias = str | os.PathLike[str]
_Self = TypeVar("_Self", bound="Client[Any]")


class Encodable(Protocol):
    def to_json(self) -> Json: ...


AnyOperation: TypeAlias = Encodable | Mapping[str, object]
"""An instance of one of an app's operation classes, or the operation's JSON as a mapping."""


class Terms(TypedDict):
    reference: str | None
    memo: str
    valid_until: int | None


def unsigned(operation: AnyOperation, terms: Terms) -> str:
    members = dict(operation) if isinstance(operation, Mapping) else operation.to_json()
    return to_json({"operation": members, **terms})


OtherBanks: TypeAlias = Iterable[tuple[StrPath, StrPath]]
"""For each bank whose notes a bank has taken: its trace file or URL, and its pin file."""


def _read_pins(path: StrPath | None) -> object:
    return None if path is None else json.loads(Path(path).read_bytes())


def _audit(
    pins: StrPath | None, allow_dev_keys: bool, receipts: Iterable[Receipt[Any]], banks: OtherBanks
) -> str:
    audit = {
        "pins": _read_pins(pins),
        "allow_dev_keys": allow_dev_keys,
        "receipts": [receipt.report for receipt in receipts],
        "banks": [[os.fspath(trace), _read_pins(file)] for trace, file in banks],
    }
    return to_json(audit)


def verify_trace(
    path: StrPath,
    *,
    pins: StrPath | None = None,
    allow_dev_keys: bool = False,
    receipts: Iterable[Receipt[Any]] = (),
    banks: OtherBanks = (),
) -> Verified:
    """Verifies a trace file as `sumac verify` does, and checks that each of `receipts` is final in it."""
    with translated():
        summary = _native.verify_trace(path, _audit(pins, allow_dev_keys, receipts, banks))
    return Verified(**json.loads(summary))


class Client(Generic[Outcome]):
    """A client of one service. Threads may share it. Each `timeout` is in seconds, retries included."""

    _APPS: ClassVar[tuple[str, ...]]

    as_of: int | None = None
    """The number of requests that this client's views show, if the client came from `snapshot`."""

    def __init__(
        self,
        url: str,
        token: str | None = None,
        *,
        service: str | None = None,
        ca_file: StrPath | None = None,
        timeout: float = 30,
        trust_operator: bool = False,
        state_dir: StrPath | None = None,
        pins: StrPath | None = None,
        plain_http: bool = False,
    ) -> None:
        """Connects, and checks the service's genesis and upgrades.

        `service` is the id that the service must have. Without it, the service that answers now is pinned.
        With `trust_operator`, a request is signed again when the operator says that its nonce is gone, even
        without a receipt as evidence. `state_dir` replaces the user's state folder. `pins` is a file of the
        proving keys to accept when verifying `final`. With `plain_http`, the bearer token may go to another
        host without TLS.
        """
        settings = {
            "url": url,
            "token": token,
            "service": service,
            "ca_file": None if ca_file is None else os.fspath(ca_file),
            "timeout": timeout,
            "trust_operator": trust_operator,
            "state_dir": None if state_dir is None else os.fspath(state_dir),
            "pins": _read_pins(pins),
            "plain_http": plain_http,
        }
        with translated():
            self._native = _native.Connection(to_json(settings))
        if self._native.app not in self._APPS:
            raise InvalidInput(f"this service runs the app {self._native.app}")

    @staticmethod
    def _read_outcome(outcome: Json) -> Outcome:
        raise NotImplementedError

    def _receipts(self, reports: str) -> list[Receipt[Outcome]]:
        return [read_receipt(report, self._read_outcome) for report in json.loads(reports)]

    @property
    def service(self) -> str:
        """The id of the service that this client has pinned, in hex."""
        return self._native.service

    def snapshot(self: _Self) -> _Self:
        """Returns a copy whose views all show the service as it is now.

        The service keeps a snapshot for ten minutes after its last use.
        """
        frozen = copy.copy(self)
        with translated():
            frozen.as_of = json.loads(self._native.snapshot())
        return frozen

    def submit(
        self,
        key: Key,
        operation: AnyOperation,
        *,
        reference: str | None = None,
        memo: str = "",
        valid_until: int | None = None,
        timeout: float | None = None,
    ) -> Receipt[Outcome]:
        """Signs and sends an operation, and returns its receipt. Raises `Refused` if the app refuses it.

        `reference` is your name for the request, and each signer's name runs once. Without a reference, two
        identical operations both run. But if the first got no receipt, this call finishes that one instead.
        """
        terms = Terms(reference=reference, memo=memo, valid_until=valid_until)
        with translated(self._read_outcome):
            return self._receipts(self._native.run(key, unsigned(operation, terms), timeout))[0]

    def prepare(
        self,
        key: Key,
        operation: AnyOperation,
        *,
        reference: str | None = None,
        memo: str = "",
        valid_until: int | None = None,
        timeout: float | None = None,
    ) -> Signed:
        """Signs an operation without sending it, so that it can be stored first."""
        terms = Terms(reference=reference, memo=memo, valid_until=valid_until)
        with translated():
            return self._native.prepare(key, unsigned(operation, terms), timeout)

    @overload
    def send(self, signed: Signed, *, timeout: float | None = None) -> Receipt[Outcome]: ...
    @overload
    def send(self, signed: list[Signed], *, timeout: float | None = None) -> list[Receipt[Outcome]]: ...
    def send(
        self, signed: Signed | list[Signed], *, timeout: float | None = None
    ) -> Receipt[Outcome] | Sequence[Receipt[Outcome]]:
        """Sends a signed request, or the legs of a group. It never signs, so it is safe to repeat."""
        requests = [signed] if isinstance(signed, str) else signed
        with translated(self._read_outcome):
            receipts = self._receipts(self._native.send(requests, timeout))
        return receipts[0] if isinstance(signed, str) else receipts

    def look_up(self, signed: Signed, *, timeout: float | None = None) -> Receipt[Outcome] | None:
        """Fetches the receipt of a signed request, whoever sent it, or `None` if the service has none."""
        with translated():
            return self.receipt(self._native.id_of(signed), timeout=timeout)

    def receipt(self, id: str, *, timeout: float | None = None) -> Receipt[Outcome] | None:
        """Fetches the receipt of the request `id`, or `None`. Raises `Refused` if the app refused it."""
        with translated(self._read_outcome):
            return next(iter(self._receipts(self._native.receipt(id, timeout))), None)

    def wait_final(self, receipt: Receipt[Any], *, timeout: float = 1800) -> Receipt[Outcome]:
        """Waits until the receipt's epoch is closed, and verifies the trace up to that epoch."""
        with translated():
            report = self._native.wait_final(to_json(receipt.report), timeout)
        return read_receipt(json.loads(report), self._read_outcome)

    def verify(
        self,
        *,
        pins: StrPath | None = None,
        allow_dev_keys: bool = False,
        receipts: Iterable[Receipt[Any]] = (),
        banks: OtherBanks = (),
    ) -> Verified:
        """Verifies the service's whole trace, and that each of `receipts` is final in it."""
        with translated():
            summary = self._native.verify(_audit(pins, allow_dev_keys, receipts, banks))
        return Verified(**json.loads(summary))

    def events(
        self,
        *,
        after: str | None = None,
        since: int = 1,
        follow: bool = True,
        timeout: float | None = None,
    ) -> Iterator[Event[Outcome]]:
        """Yields every request's receipt and changes of status, each once, even across broken connections.

        The stream starts `after` an event's cursor, or else at the sequence number `since`. If `follow` is
        false, it ends once it has caught up. `timeout` limits how long the service may be unreachable.
        """
        with translated():
            stream = self._native.events(after, since, follow, timeout)
            for event in map(json.loads, iter(stream.next, None)):
                report = event.get("report")
                receipt = read_receipt(report, self._read_outcome) if report else None
                yield Event(event["cursor"], event["status"], event["seq"], event["id"], receipt)

    def _view(self, path: str, **query: object) -> Json:
        query = {"as_of": self.as_of, **query}
        pairs = [(name, str(value)) for name, value in query.items() if value is not None]
        with translated():
            answer: Json = json.loads(self._native.get(path, pairs))
        return answer

    def _list(self, path: str, **query: object) -> Iterator[Json]:
        """A list as it stood at its first page."""
        return self._pages(path, "now" if self.as_of is None else self.as_of, query)

    def _history(self, path: str, **query: object) -> Iterator[Json]:
        """A list whose items never change. It needs no snapshot, so it can be read at any pace."""
        return self._pages(path, self.as_of, query)

    def _pages(self, path: str, as_of: int | str | None, query: Json) -> Iterator[Json]:
        cursor = None
        while True:
            page = self._view(path, as_of=as_of, cursor=cursor, **query)
            yield from page["items"]
            if page["next"] is None:
                return
            if page["next"] == cursor:
                raise Unverified("the list does not advance")
            as_of, cursor = page.get("as_of"), page["next"]
