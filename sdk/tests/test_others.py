"""The TypeScript and Rust packages' own tests, and two languages on one account."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from services import REPOSITORY, run

TYPESCRIPT_TESTS = REPOSITORY / "sdk/typescript/test"

RIVAL = """
import { Ledger } from "sumac-sdk";
import { loadToken, loadWallet } from "sumac-sdk/node";

const [url, secrets, asset] = process.argv.slice(1);
const ledger = await Ledger.connect({ url, token: await loadToken(`${secrets}/app.token`) });
const key = await (await loadWallet(`${secrets}/wallet.seed`)).account(asset, "zoé");
const payment = { type: "transfer", asset, from: "zoé", to: "bob", amount: 1000n };
const lost = await ledger.prepare(key, payment, { reference: "0" });
console.log(lost);
await new Promise((resolve) => process.stdin.once("data", resolve));
await Promise.all(Array.from({ length: 30 }, (_, i) => ledger.submit(key, payment, { reference: `${i}` })));
process.stdin.destroy();
"""


@pytest.mark.parametrize("name", sorted(path.name for path in TYPESCRIPT_TESTS.glob("*.test.mjs")))
def test_the_typescript_package(installed, described, tmp_path, name):
    tests = shutil.copytree(TYPESCRIPT_TESTS, installed / "node/test", dirs_exist_ok=True)
    files = {"SDK_VECTORS": str(REPOSITORY / "docs/test-vectors.json"), "SUMAC_STATE_DIR": str(tmp_path)}
    print(run("node", "--test", tests / name, env=described | files))


def test_the_rust_package(installed, described, tmp_path):
    state = {"SUMAC_STATE_DIR": str(tmp_path)}
    output = run(installed / "rust/tests", "--ignored", "--test-threads=1", env=described | state)
    assert " 0 passed" not in output


def test_two_processes_share_an_account_and_each_payment_runs_once(installed, bank):
    command = ["node", "--input-type=module", "--eval", RIVAL, bank.url, bank.daemon.secrets]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, bank.asset], cwd=installed / "node", **pipes) as rival:
        # The two are sure to collide: the rival has signed with the nonce that this takes.
        assert '"nonce":0' in rival.stdout.readline()
        bank.pay(1)
        print(file=rival.stdin, flush=True)
        with ThreadPoolExecutor(10) as pool:
            list(pool.map(lambda _: bank.pay(1), range(29)))
    assert (rival.returncode, bank.received()) == (0, 30 * 1000 + 30)
