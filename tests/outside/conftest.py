"""Checks by programs that are not Sumac's own, against the `sumac` on PATH."""

import json
import os
import subprocess
import urllib.request

import pytest

# The long interval keeps protocol 2 from sealing by itself, so that an epoch ends where a test ends it.
PROTOCOL_FLAGS = {1: ["--batch-deadline-ms=200"], 2: ["--protocol=2", "--seal-interval-ms=86400000"]}


class Daemon:
    """A daemon on loopback, with a service of each name and app that it is given."""

    def __init__(self, folder, services, protocol):
        self.folder = folder
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("SUMAC_")}
        tables = [f"[[service]]\nname = '{name}'\napp = '{app}'\n" for name, app in services]
        settings = "init = true\ndev_keys = true\nsizes = 'smallest'\ndir = '.'\n"
        (folder / "sumac.toml").write_text(settings + "".join(tables))
        for name in (name for name, app in services if app == "token"):
            # A token belongs to a chain, which is never called here.
            bridge = ["--chain-id=1", f"--erc20={'11' * 20}", "--dev-keys", "--sizes=smallest"]
            subprocess.run(
                ["sumac", "bridge", "init", "--dir", folder / name, *bridge], env=self.env, check=True
            )
        serve = ["sumac", "serve", "--config", folder / "sumac.toml", "--backend=cpu", "--log=warn"]
        serve += ["--listen=127.0.0.1:0", *PROTOCOL_FLAGS[protocol]]
        self.process = subprocess.Popen(serve, stdout=subprocess.PIPE, env=self.env, text=True)
        self.url = self.process.stdout.readline().split()[-1]

    def base(self, service):
        return f"{self.url}/services/{service}"

    def sumac(self, service, *arguments):
        where = ["--url", self.base(service), "--dir", self.folder / service]
        return subprocess.check_output(["sumac", *arguments, *where], env=self.env, text=True)

    def token(self, service, kind="admin"):
        return (self.folder / service / "secrets" / f"{kind}.token").read_text().strip()

    def call(self, service, method, path, body=None):
        request = urllib.request.Request(
            f"{self.base(service)}/v1{path}",
            data=None if body is None else json.dumps(body).encode(),
            headers={"Authorization": f"Bearer {self.token(service)}"},
            method=method,
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return json.load(answer)

    def pay(self, service, rows):
        """Imports rows of `op,from,to,amount,reference` in euros."""
        table = self.folder / "rows.csv"
        table.write_text("op,from,to,amount,reference,asset\n" + "".join(f"{r},EUR\n" for r in rows))
        self.sumac(service, "import", table)

    def stop(self):
        self.process.terminate()
        assert self.process.wait() == 0


@pytest.fixture
def start(tmp_path):
    daemons = []

    def start(*services, protocol=1):
        daemons.append(Daemon(tmp_path, services, protocol))
        return daemons[-1]

    yield start
    for daemon in daemons:
        daemon.stop()
