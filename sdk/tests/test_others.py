"""The TypeScript and Rust packages' own tests, and two languages on one account."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

from services import REPOSITORY, run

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


def test_the_typescript_package(installed, described):
    tests = shutil.copytree(REPOSITORY / "sdk/typescript/test", installed / "node/test")
    vectors = {"SDK_VECTORS": str(REPOSITORY / "docs/test-vectors.json")}
    files = sorted(tests.glob("*.test.mjs"))
    # One at a time, since some of them restart a daemon.
    print(run("node", "--test", "--test-concurrency=1", *files, env=described | vectors))


def test_the_rust_package(installed, described):
    output = run(installed / "rust/tests", "--ignored", "--test-threads=1", env=described)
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
