"""The services that the tests share. `sdk/test` installs the packages, and then runs these."""

import json
import os
import uuid
from pathlib import Path

import pytest
import sumac
import trustme
from proxy import Proxy
from services import PATIENCE_SECONDS, Daemon


@pytest.fixture(scope="session")
def installed():
    """The folder in which `sdk/test` has installed the packages."""
    return Path(os.environ["SDK_INSTALLED"])


def proxied(daemon):
    with daemon, Proxy(daemon) as daemon.proxy:
        yield daemon


@pytest.fixture(scope="session")
def paused(tmp_path_factory):
    """A ledger that proves nothing, and so takes many requests cheaply."""
    folder = tmp_path_factory.mktemp("paused") / "service"
    yield from proxied(Daemon(folder, "ledger", "--pause-proving", "--max-backlog=100000"))


def proving_ledger(folder):
    return Daemon(folder / "service", "ledger", "--epoch-seconds=1", "--batch-deadline-ms=200")


@pytest.fixture(scope="session")
def proving(tmp_path_factory):
    yield from proxied(proving_ledger(tmp_path_factory.mktemp("proving")))


@pytest.fixture(scope="session")
def summing(tmp_path_factory):
    """A ledger on protocol 2. Its clients have to follow an upgrade that names proving keys."""
    daemon = Daemon(tmp_path_factory.mktemp("summing") / "service", "ledger", protocol=2)
    daemon.rotate_operator_key("--dev-keys")
    yield from proxied(daemon)


@pytest.fixture
def fresh(tmp_path):
    """A ledger that proves, and has run nothing."""
    yield from proxied(proving_ledger(tmp_path))


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """A key-value store behind TLS, with a private CA."""
    folder, authority = tmp_path_factory.mktemp("store"), trustme.CA()
    server = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    server.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    server.private_key_pem.write_to_path(folder / "key.pem")
    (folder / "key.pem").chmod(0o600)
    tls = ["--tls-cert", folder / "cert.pem", "--tls-key", folder / "key.pem"]
    with Daemon(folder / "service", "kv4", "--pause-proving", *tls) as daemon:
        daemon.ca_file = folder / "ca.pem"
        yield daemon


@pytest.fixture(scope="session")
def payments(tmp_path_factory):
    folder = tmp_path_factory.mktemp("payments") / "service"
    yield from proxied(Daemon(folder, "payments", "--pause-proving", "--max-backlog=100000"))


@pytest.fixture(scope="session")
def exchange(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exchange") / "service"
    yield from proxied(Daemon(folder, "exchange", "--pause-proving", "--max-backlog=100000"))


@pytest.fixture
def described(paused, proving, summing, store, payments, exchange):
    """The environment that tells another language's tests where these services are."""
    daemons = {"paused": paused, "proving": proving, "payments": payments, "exchange": exchange}
    daemons["summing"] = summing
    services = {
        name: {"url": d.url, "proxy": d.proxy.url, "secrets": str(d.secrets), "id": d.id}
        for name, d in daemons.items()
    }
    services["store"] = {"url": store.url, "secrets": str(store.secrets), "ca": str(store.ca_file)}
    return {"SDK_SERVICES": json.dumps(services)}


class Bank:
    """A new asset, in which Zoé has 2^70 and Bob nothing, and a client that goes by the proxy."""

    FUNDS = 2**70

    def __init__(self, daemon, **options):
        self.daemon, name = daemon, uuid.uuid4().hex
        self.asset, self.session = f"€ {name}", daemon.proxy.sessions[name]
        self.url = f"{daemon.proxy.url}/{name}"
        self.connect(**options)
        wallet = sumac.Wallet.load(daemon.secrets / "wallet.seed")
        self.issuer = wallet.asset(self.asset)
        self.zoe, self.bob = (wallet.account(self.asset, account) for account in ("zoé", "bob"))

        admin = sumac.Key.load(daemon.secrets / "admin.key")
        self.ledger.submit(admin, sumac.CreateAsset(self.asset, self.issuer.public_key, 2))
        for account, key in ("zoé", self.zoe), ("bob", self.bob):
            self.ledger.submit(self.issuer, sumac.OpenAccount(self.asset, account, key.public_key))
        self.ledger.submit(self.issuer, sumac.Issue(self.asset, "zoé", self.FUNDS))

    def connect(self, **options):
        """Makes a new client, as a program does that is restarted."""
        settings = {"service": self.daemon.id, "timeout": PATIENCE_SECONDS}
        self.ledger = sumac.Ledger(self.url, self.daemon.token, **settings, **options)

    def transfer(self, amount):
        return sumac.Transfer(self.asset, "zoé", "bob", amount)

    def pay(self, amount, **options):
        return self.ledger.submit(self.zoe, self.transfer(amount), **options)

    def received(self):
        return self.ledger.account(self.asset, "bob").balance

    def become(self, behaviour):
        self.session.behaviour, self.session.seen = behaviour, []

    def copies(self):
        """The different bodies that the operator has been handed since it last changed."""
        return {body for _, body in self.session.seen}


@pytest.fixture
def open_bank():
    return Bank


@pytest.fixture
def bank(paused):
    return Bank(paused)
