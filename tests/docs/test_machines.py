"""The pages whose blocks need Docker, a GPU or ICICLE, and so run against stand-ins."""

import re

import pytest
from pages import REPOSITORY

COMPOSE = "docker compose exec sumac sumac"


@pytest.mark.page("docs/docker.md")
def test_docker(terminals, page):
    files = [REPOSITORY / "compose.yaml", *(REPOSITORY / "docker").glob("*.yaml")]
    known = set(re.findall(r"\w+", "".join(file.read_text() for file in files))) | {"COMPOSE_FILE"}
    assert {name for block in page.unrun for name in re.findall(r"\b([A-Z_]+)=", block.text)} <= known

    def host(name):
        terminal = terminals(name)
        terminal.clone()
        return terminal

    first = host("first")
    first.paste("token show app").prints("done")
    first.paste(
        "sumac backup",
        meanwhile={
            "On an empty data volume, with the daemon stopped:": f"{COMPOSE} open-account --asset EUR "
            "--account alice; docker compose stop; docker volume rm sumac_data"
        },
    )
    assert "alice,EUR" in first.do(f"docker compose up -d --wait; {COMPOSE} balances")
    first.paste("docker build", put={"kernels": "kernels --tiny"}).prints("MSM")

    mounted = host("mounted")
    mounted.do("sumac init --dev-keys --sizes smallest; cp -r sumac-data/keys keys")
    mounted.paste("sudo install", put={"/mnt": "$PWD/mnt"})
    mounted.do("until sumac ready 2> /dev/null; do sleep 0.2; done")
    assert list((mounted.folder / "mnt/other-disk/sumac/journal").iterdir())

    secured = host("secured")
    secured.paste("SUMAC_TLS_NAME")
    name = f"sumac.example:{secured.port}"
    assert "ready" in secured.do(
        f"curl --fail --cacert tls.pem --resolve {name}:127.0.0.1 https://{name}/readyz"
    )

    offline = host("offline")
    offline.paste("docker/bootstrap")
    offline.do("until sumac ready 2> /dev/null; do sleep 0.2; done")

    farm = host("farm")
    broker = farm.reserve_port()
    prove = (
        f"until sumac ready 2> /dev/null; do sleep 0.2; done; {COMPOSE} create-asset --wait proven --asset"
    )
    farm.paste("export COMPOSE_FILE")
    assert "proven" in farm.do(f"{prove} EUR")
    farm.paste(
        "SUMAC_FARM_URL",
        put={"10.0.0.1:4222": f"127.0.0.1:{broker}", "10.0.0.1:7370": "127.0.0.1:7370"},
        meanwhile={"On each other host, with a copy of that folder:": "docker compose stop worker"},
    )
    assert "proven" in farm.do(f"{prove} USD")


@pytest.mark.page("docs/renting.md")
def test_renting(reader):
    reader.clone()
    reader.do("""
        export SUMAC_BENCH_SIZE=tiny
        printf 'op,from,to,asset,amount\\nissue,,alice,EUR,10\\ntransfer,alice,bob,EUR,4\\n' > orders.csv
    """)
    copy = "cp target/sumac-gpu-bundle.tar.gz ."
    runs = reader.paste(
        "make bench-gpu",
        # The runner's own limits are meant for a host that does nothing else.
        put={"/run ": "/run --seconds 3600 --test-seconds 600 "},
        meanwhile={"On the host, with a copy of that file:": copy},
    )
    runs.prints("== input: ok")
    assert runs.output.count("Failed: none. Cut short: none.") == 4


@pytest.mark.page("docs/prover.md")
def test_prover(reader):
    reader.clone()
    reader.paste("SUMAC_TEST_ICICLE").prints("SUMAC_TEST_ICICLE is read by")
