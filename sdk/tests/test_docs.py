"""The code in the manual, run as it is written."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import pytest
from services import ENVIRONMENT, PATIENCE_SECONDS, REPOSITORY, Daemon, run


def blocks(page, language):
    text = (REPOSITORY / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


@pytest.fixture
def address():
    """An address that the system gives to nobody else, and on which the daemon can still listen."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield "{}:{}".format(*holder.getsockname())


def test_the_first_payment_is_short_and_is_the_same_one_in_each_language(installed, tmp_path):
    python, script, rust = (blocks("sdk.md", name)[0] for name in ("python", "js", "rust"))
    assert max(program.count("\n") for program in (python, script, rust)) < 15
    (installed / "node/pay.mjs").write_text(script)
    programs = [sys.executable, "-c", python], ["node", installed / "node/pay.mjs"]

    with Daemon(tmp_path / "sumac-data", "ledger", "--pause-proving") as daemon:
        place = {"cwd": tmp_path, "env": {"SUMAC_URL": daemon.url, "SUMAC_SERVICE": daemon.id}}
        run("sumac", "create-asset", "--asset", "EUR", **place)
        for account in "alice", "bob":
            run("sumac", "open-account", "--asset", "EUR", "--account", account, **place)
        run("sumac", "issue", "--asset", "EUR", "--to", "alice", "--amount", "100", **place)
        for program in [installed / "rust/pay"], *programs:
            assert run(*program, **place) == "request 5: 8750 left\n"


def test_the_tutorial_builds_a_typed_wallet_that_prints_what_it_says(address, tmp_path):
    (tmp_path / "wallet.py").write_text("\n\n".join(blocks("tutorial.md", "python")))
    run(sys.executable, "-m", "mypy", "--strict", "wallet.py", cwd=tmp_path)

    shell = subprocess.Popen(
        ["bash", "-euc", "".join(blocks("tutorial.md", "sh"))],
        cwd=tmp_path,
        env=ENVIRONMENT | {"SUMAC_LISTEN": address, "SUMAC_URL": f"http://{address}"},
        stdout=(output := (tmp_path / "output").open("w")),
        stderr=output,
        start_new_session=True,
    )
    try:
        shell.wait(timeout=PATIENCE_SECONDS)
    finally:
        output.close()
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)

    printed = (tmp_path / "output").read_text()
    expected = "".join(blocks("tutorial.md", "text"))
    # The command's own lines, which name ids, come before the wallet's first.
    assert shell.returncode == 0, printed
    assert printed[printed.index("zoé has") :] == expected
