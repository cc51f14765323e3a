from collections.abc import Sequence
from os import PathLike
from typing import TypeAlias, final

from typing_extensions import Self

__all__ = ["Connection", "Events", "Failure", "Key", "Wallet", "checksummed", "load_token", "verify_trace"]

_Path: TypeAlias = str | PathLike[str]

class Failure(Exception): ...

def load_token(path: _Path) -> str:
    """Reads a bearer token from a file. Fails if other users can read the file."""

def checksummed(key: str) -> str: ...
def verify_trace(path: _Path, audit: str) -> str: ...
@final
class Key:
    """A signing key. It prints only its public key, and cannot be pickled."""

    @staticmethod
    def generate() -> Key:
        """Generates a fresh random key."""

    @staticmethod
    def from_seed(seed: bytes) -> Key:
        """Derives a key from 32 secret bytes."""

    @staticmethod
    def load(path: _Path) -> Key:
        """Reads a key file in the format of `sumac keygen`. Fails if other users can read the file."""

    def save(self, path: _Path) -> None:
        """Writes the key to a file that only its owner can read. Never overwrites a file."""

    def expose_seed(self) -> bytes:
        """Returns the key's secret seed, for callers who store keys themselves."""

    @property
    def public_key(self) -> str:
        """The public key in hex, for an operation's `owner`. The case of its letters is a checksum."""

@final
class Wallet:
    """One seed, from which the keys of many assets, accounts and clients are derived."""

    @staticmethod
    def generate() -> Wallet:
        """Generates a wallet with a fresh random seed."""

    @staticmethod
    def from_seed(seed: bytes) -> Wallet:
        """Makes a wallet from 32 secret bytes."""

    @staticmethod
    def load(path: _Path) -> Wallet:
        """Reads a seed file such as `wallet.seed`. Fails if other users can read the file."""

    def save(self, path: _Path) -> None:
        """Writes the seed to a file that only its owner can read. Never overwrites a file."""

    def expose_seed(self) -> bytes:
        """Returns the wallet's secret seed, for callers who store it themselves."""

    def asset(self, asset: str) -> Key:
        """Derives the key of an asset's owner."""

    def account(self, asset: str, account: str) -> Key:
        """Derives the key of an account's owner."""

    def client(self, client: str) -> Key:
        """Derives the key of a client of the key-value store."""

@final
class Connection:
    def __new__(cls, settings: str) -> Self: ...
    @property
    def service(self) -> str: ...
    @property
    def app(self) -> str: ...
    def run(self, key: Key, unsigned: str, timeout: float | None) -> str: ...
    def group(self, keys: Sequence[Key], legs: str, timeout: float | None) -> str: ...
    def pay(self, key: Key, unsigned: str, timeout: float | None) -> str: ...
    def check_decimals(self, asset: str, decimals: int) -> str: ...
    def snapshot(self) -> str: ...
    def prepare(self, key: Key, unsigned: str, timeout: float | None) -> str: ...
    def send(self, signed: Sequence[str], timeout: float | None) -> str: ...
    def reading_as(self, key: Key, trader: str | None, asset: str | None) -> Connection: ...
    def id_of(self, signed: str) -> str: ...
    def receipt(self, id: str, timeout: float | None) -> str: ...
    def wait_final(self, report: str, timeout: float) -> str: ...
    def get(self, path: str, query: Sequence[tuple[str, str]]) -> str: ...
    def events(self, after: str | None, since: int, follow: bool, timeout: float | None) -> Events: ...
    def verify(self, audit: str) -> str: ...

@final
class Events:
    def next(self) -> str | None: ...
