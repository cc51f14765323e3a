"""The TypeScript and Rust packages' own tests, and two languages on one account or one state folder."""

import json
import shutil
import subprocess
import uuid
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

# Pays five whole units under a reference, and prints what came of it.
PAYER = """
import { Ledger } from "sumac-sdk";
import { loadToken, loadWallet } from "sumac-sdk/node";

const [url, secrets, asset, reference] = process.argv.slice(1);
const ledger = await Ledger.connect({ url, token: await loadToken(`${secrets}/app.token`) });
const key = await (await loadWallet(`${secrets}/wallet.seed`)).account(asset, "zoé");
const { decimals } = await ledger.asset(asset);
const payment = { asset, from: "zoé", to: "bob", amount: 5n * 10n ** BigInt(decimals) };
const answer = await ledger.transfer(key, payment, { reference }).catch(({ name }) => ({ error: name }));
console.log(JSON.stringify({ repeat: answer.repeat, error: answer.error }));
"""


@pytest.mark.parametrize("name", sorted(path.name for path in TYPESCRIPT_TESTS.glob("*.test.mjs")))
def test_the_typescript_package(installed, described, tmp_path, name):
    tests = shutil.copytree(TYPESCRIPT_TESTS, installed / "node/test", dirs_exist_ok=True)
    files = {"SDK_VECTORS": str(REPOSITORY / "docs/test-vectors.json"), "SUMAC_STATE_DIR": str(tmp_path)}
    print(run("node", "--test", tests / name, env=described | files))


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


class Sharing:
    """A new asset, and the command and a TypeScript program that pay in it with one state folder."""

    def __init__(self, installed, daemon, state):
        name = uuid.uuid4().hex
        self.asset, self.session, self.daemon = f"€ {name}", daemon.proxy.sessions[name], daemon
        self.url, self.folder = f"{daemon.proxy.url}/{name}", state / daemon.id
        settings = {"SUMAC_URL": self.url, "SUMAC_DIR": str(daemon.folder), "SUMAC_STATE_DIR": str(state)}
        token = {"SUMAC_TOKEN_FILE": str(daemon.secrets / "app.token")}
        self.place = {"cwd": installed / "node", "env": settings | token}
        self.sumac("create-asset", "--decimals=3")
        for account in "zoé", "bob":
            self.sumac("open-account", "--account", account)
        self.sumac("issue", "--to=zoé", "--amount=100")

    def sumac(self, command, *flags):
        return run("sumac", command, "--asset", self.asset, *flags, **self.place)

    def pay_by_command(self, reference):
        return self.sumac("transfer", "--from=zoé", "--to=bob", "--amount=5", "--reference", reference)

    def pay_by_typescript(self, reference):
        arguments = self.url, self.daemon.secrets, self.asset, reference
        return json.loads(run("node", "--input-type=module", "--eval", PAYER, *arguments, **self.place))

    def become(self, behaviour):
        self.session.behaviour, self.session.seen = behaviour, []

    def posted(self):
        return [json.loads(body) for _, body in self.session.seen]


@pytest.fixture
def sharing(installed, paused, tmp_path):
    return Sharing(installed, paused, tmp_path / "state")


def test_the_command_and_typescript_send_again_what_the_other_has_signed(sharing):
    sharing.become("revokes")
    assert sharing.pay_by_typescript("loyer n°3") == {"error": "OutcomeUnknown"}
    lost = sharing.posted()[0]
    sharing.become("denies")
    sharing.pay_by_command("loyer n°3")
    assert sharing.posted() == [lost]

    sharing.become("honest")
    sharing.pay_by_command("家賃")
    first = sharing.posted()
    sharing.become("denies")
    assert (sharing.pay_by_typescript("家賃"), sharing.posted()) == ({"repeat": True}, first)


def test_the_command_and_typescript_read_the_decimals_that_the_other_has_checked(sharing):
    [file] = (sharing.folder / "assets").iterdir()
    by_command = json.loads(file.read_text())
    sharing.become("withholds")
    assert sharing.pay_by_typescript("first") == {"repeat": False}

    file.unlink()
    sharing.become("honest")
    sharing.pay_by_typescript("second")
    assert json.loads(file.read_text()) == by_command
    sharing.become("withholds")
    assert "has 3 decimals" in sharing.sumac("asset")


def test_the_command_and_typescript_keep_a_rival_alike(sharing):
    sharing.pay_by_command("rival")
    sharing.become("stale")
    sharing.pay_by_command("first")
    [file] = (sharing.folder / "rivals").iterdir()
    by_command = json.loads(file.read_text())
    file.unlink()
    sharing.become("stale")
    assert sharing.pay_by_typescript("second") == {"repeat": False}
    assert json.loads(file.read_text()) == by_command


def test_the_command_and_typescript_print_a_public_key_alike(installed, tmp_path):
    printed = run("sumac", "keygen", tmp_path / "key")
    program = """
        import { loadKey } from "sumac-sdk/node";
        console.log((await loadKey(process.argv[1])).publicKey);
    """
    command = "node", "--input-type=module", "--eval", program, tmp_path / "key"
    assert run(*command, cwd=installed / "node") == printed
