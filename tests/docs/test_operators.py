"""The pages for those who run a daemon, a farm or a replica."""

import json
import re

import pytest

TLS_INIT = "sumac init --tls-name"


@pytest.mark.page("docs/operations.md")
def test_operations(terminals):
    host = terminals("host")
    host.clone()
    assert re.fullmatch("[0-9a-f]{64}", host.paste("docker compose").output.splitlines()[-1])

    reader = terminals("reader")
    secured = reader.paste(
        TLS_INIT,
        put={TLS_INIT: "sumac init --dev-keys --sizes smallest --tls-name", "//sumac.example": "//localhost"},
        meanwhile={
            "On another host, with copies of tls.pem and secrets/app.token:": "mkdir other; cd other; "
            "cp ../sumac-data/{tls.pem,secrets/app.token} ."
        },
    )
    assert secured.output.count("account,asset,balance") == 2

    reader.do(f"cd ..; export SUMAC_URL=https://localhost:{reader.port}")
    rotated = reader.paste("sumac token rotate")
    rotated.prints(reader.do("cat sumac-data/secrets/app.token"))
    old = (
        "curl -s --cacert other/tls.pem -H \"Authorization: Bearer $(cat other/app.token)\" -w '%{http_code}'"
    )
    assert reader.do(f"{old} -o /dev/null $SUMAC_URL/v1/assets") == "401"
    reader.do("eventually sumac balances")


@pytest.mark.page("docs/backup.md")
def test_backup(reader):
    reader.do("new_ledger; alice_and_bob; stop")
    reader.paste(
        "sumac restore",
        put={" /archive": " archive", " /backups": " backups"},
        # Only the archive has this payment.
        meanwhile={"The service's disk is lost.": "pay_rent; stop; rm -r sumac-data; touch lost"},
        stays=True,
    )
    reader.do("eventually test -e lost; eventually sumac ready")
    assert "bob has 13.50 EUR" in reader.do(
        "sumac issue --asset EUR --to bob --amount 1; sumac read --asset EUR --account bob"
    )


@pytest.mark.page("docs/retention.md")
def test_retention(reader):
    here = {" /archive": " archive"}
    reader.do("new_ledger; alice_and_bob; pay_rent; stop")
    reader.paste("--retention", put={**here, "90d": "0s", "sumac serve": "exec sumac serve"}, stays=True)
    reader.do("eventually sumac ready; sumac seal")
    reader.do("is_pruned() { curl -s $SUMAC_URL/status | grep -q '\"pruned\":5'; }; eventually is_pruned")
    reader.do("sumac backup backups; stop; rm -r archive")
    reader.paste("--from", put={**here, " /backups": " backups"})
    found = reader.do("serve; sumac receipt --reference rent --asset EUR --account alice --json")
    assert re.search('"archived": *true', found)


@pytest.mark.page("docs/farm.md")
def test_farm(reader):
    port = reader.reserve_port()
    reader.paste(
        "sumac worker",
        put={
            "-js": f"-js --addr 127.0.0.1 --port {port}",
            "broker:4222": f"127.0.0.1:{port}",
            "//daemon": "//localhost",
            "--init": "--init --dev-keys --sizes smallest",
        },
        meanwhile={
            "On each GPU host, with a copy of the daemon's tls.pem and secrets/worker.token:": "mkdir gpu; "
            "cd gpu; cp ../sumac-data/{tls.pem,secrets/worker.token} .; unset SUMAC_LISTEN"
        },
        stays=True,
    )
    reader.do(f"export SUMAC_URL=https://localhost:{reader.port}; eventually sumac ready --https")
    assert "proven" in reader.do("sumac create-asset --asset EUR --wait proven")


@pytest.mark.page("docs/published.md")
def test_published(reader):
    replica = f"127.0.0.1:{reader.reserve_port()}"
    followed = reader.paste(
        "sumac init",
        put={
            "published --dev-keys": "published --dev-keys --sizes smallest",
            "--allow-dev-keys &": f"--allow-dev-keys --listen {replica} &",
            "127.0.0.1:7371": replica,
        },
    )
    assert json.loads(followed.output.splitlines()[-1])["balance"] == "400"

    reader.do("cp -r sumac-data/keys keys; stop; kill %1; wait")
    promoted = reader.paste("replica promote", stays=True)
    reader.do("eventually sumac ready")
    promoted.bears_out("prints --accept-takeover POSITION:KEY", "\n--accept-takeover ")
    accept = re.search("^--accept-takeover .*", promoted.output, re.M)[0]
    assert "valid: 5 requests" in reader.do(
        f"sumac verify $SUMAC_URL --pins sumac-data/pins.json {accept} --allow-dev-keys"
    )


@pytest.mark.page("docs/protocol-2.md")
def test_protocol_2(reader):
    session = reader.paste("sumac init", put={"--protocol 2": "--protocol 2 --sizes smallest"})
    session.prints("is final", "valid: 1 request in 1 epoch")
