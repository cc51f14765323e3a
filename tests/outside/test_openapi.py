"""schemathesis against each app's OpenAPI document: no 5xx, no mismatch, no open private route."""

import json
import subprocess

import pytest

SETTINGS = """
[checks]
# A schema cannot say that a number is in the field, that a key is on the curve, or that a cursor is
# one that the daemon gave.
positive_data_acceptance.enabled = false
# A view refuses an unknown snapshot, with 410, before it reads its other parameters.
negative_data_rejection.expected-statuses = [400, 401, 403, 404, 405, 410, 413, 422]

# It answers 200, with an error for each item that is malformed.
[[operations]]
include-path = "/v1/requests/bulk"
checks.negative_data_rejection.enabled = false

[parameters]
# Otherwise the stream of events never ends.
"query.follow" = "false"
"""


def apps():
    circuits = json.loads(subprocess.check_output(["sumac", "circuits", "--json"]))
    # The key-value apps differ only in their width.
    return [app for app in circuits if app not in ("kv", "kv4")]


def populate(daemon, app):
    """Gives the service a closed epoch, and returns parameters that name what is in it."""
    if app == "ledger":
        daemon.pay(app, ["issue,,alice,100,start", "transfer,alice,bob,1,rent"])
        daemon.sumac(app, "hold", "--asset=EUR", "--from=alice", "--to=bob", "--amount=1")
        home = daemon.call(app, "GET", "/account?asset=EUR&account=alice")["home"]
        receipt = daemon.call(app, "GET", f"/receipts?home={home}&reference=rent")["receipt"]
        known = {"asset": "EUR", "account": "alice", "hold": 6, "id": receipt["id"]}
        known |= {"home": home, "path.key": home, "reference": "rent"}
    elif app == "kv1":
        daemon.sumac(app, "kv", "register", "c")
        daemon.sumac(app, "kv", "put", "--client=c", "k", "v")
        known = {"query.key": "k"}
    else:
        return {}
    daemon.sumac(app, "seal", "--wait")
    return known | {"seq": 1, "number": 1}


def schemathesis(daemon, app, parameters, *flags):
    lines = [f'"{name}" = {json.dumps(value)}' for name, value in parameters.items()]
    config = daemon.folder / "schemathesis.toml"
    config.write_text(SETTINGS + "\n".join(lines))
    command = ["schemathesis", "--config-file", config, "run", f"{daemon.base(app)}/v1/openapi.json"]
    command += ["--url", daemon.base(app), "--header", f"Authorization: Bearer {daemon.token(app)}"]
    command += ["--seed", "1", "--generation-database", "none"]
    subprocess.run([*command, *flags], cwd=daemon.folder, check=True)


@pytest.mark.parametrize("app", apps())
def test_the_daemon_keeps_to_its_document(start, app):
    daemon = start((app, app))
    known = populate(daemon, app)
    schemathesis(daemon, app, {}, "--phases", "coverage,fuzzing", "--max-examples", "25")
    # Again with names that exist, so that real receipts, proofs and records meet their schemas.
    reads = ["--include-method", "GET", "--mode", "positive", "--phases", "fuzzing"]
    schemathesis(daemon, app, known, *reads, "--max-examples", "8")
    assert daemon.call(app, "GET", "/health")["halted"] is None
