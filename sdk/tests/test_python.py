"""The Python package against honest services."""

import json
import pickle
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path
from urllib.request import urlopen

import pytest
import sumac
from services import REPOSITORY, run


def test_the_package_is_the_installed_wheel_and_its_stubs_are_true(installed, tmp_path):
    package = Path(sumac.__file__).parent
    assert package.is_relative_to(installed)
    assert (package / "py.typed").exists() and (package / "_native.abi3.so").exists()
    run(sys.executable, "-m", "mypy.stubtest", "sumac._native", cwd=tmp_path)


def test_a_wallet_derives_the_keys_of_the_vectors():
    vectors = json.loads((REPOSITORY / "docs/test-vectors.json").read_text())["wallet"]
    assert vectors
    for given, out in ((vector["in"], vector["out"]) for vector in vectors):
        wallet = sumac.Wallet.from_seed(bytes.fromhex(given["seed"]))
        key = getattr(wallet, given["kind"])(*given["names"])
        assert {"public_key": key.public_key.lower(), "seed": key.expose_seed().hex()} == out


@pytest.mark.parametrize("kind", [sumac.Key, sumac.Wallet])
def test_a_secret_is_saved_privately_and_never_shown(kind, tmp_path):
    secret, path = kind.generate(), tmp_path / "secret"
    secret.save(path)
    assert path.stat().st_mode & 0o777 == 0o600
    assert kind.load(path).expose_seed() == secret.expose_seed()
    assert secret.expose_seed().hex() not in repr(secret)
    with pytest.raises(TypeError):
        pickle.dumps(secret)
    with pytest.raises(FileExistsError):
        kind.generate().save(path)
    path.chmod(0o644)
    with pytest.raises(PermissionError, match="chmod 600"):
        kind.load(path)


def test_another_service_or_app_is_refused_at_connection(paused, proving):
    with pytest.raises(sumac.Unverified, match="another service"):
        sumac.Ledger(paused.url, paused.token, service=proving.id)
    with pytest.raises(sumac.InvalidInput, match="ledger"):
        sumac.Store(paused.url, paused.token)


def test_a_large_payment_between_names_in_any_normal_form_is_exact(bank):
    amount = 2**64 + 1
    payment = sumac.Transfer(bank.asset, "zoe\u0301", "bob", amount)
    receipt = bank.ledger.submit(bank.zoe, payment, reference="loyer n°3", memo="家賃")
    assert receipt.outcome == sumac.LedgerOutcome("ok", bank.FUNDS - amount)
    assert bank.ledger.receipt(receipt.id) == receipt
    assert bank.ledger.submit(bank.bob, sumac.Read(bank.asset, "bob")).outcome.balance == amount

    bank.ledger.submit(bank.bob, sumac.Retire(bank.asset, "bob", 1))
    assert bank.ledger.asset(bank.asset) in bank.ledger.assets()
    assert bank.ledger.asset(bank.asset).supply == bank.FUNDS - 1
    balances = {account.account: account.balance for account in bank.ledger.accounts(bank.asset)}
    assert balances == {"zoé": bank.FUNDS - amount, "bob": 2**64}
    newest, oldest = bank.ledger.statement(bank.asset, "zoé", order="newest", page_size=1)
    assert (newest.amount, newest.reference, newest.memo) == (amount, "loyer n°3", "家賃")
    assert (oldest.operation, oldest.balance) == ("issue", bank.FUNDS)


@pytest.mark.parametrize("amount", [1.0, Decimal(1), "1", True, -1, 2**128, None])
def test_an_amount_that_is_not_an_int_in_range_is_never_sent(bank, amount):
    bank.become("honest")
    with pytest.raises(sumac.InvalidInput):
        bank.pay(amount)
    assert not bank.copies()


def test_a_refusal_raises_every_time_and_keeps_its_receipt(bank):
    with pytest.raises(sumac.Refused, match="insufficient_funds") as first:
        bank.pay(bank.FUNDS + 1, reference="too much")
    assert first.value.receipt.outcome == sumac.LedgerOutcome("insufficient_funds", bank.FUNDS)
    with pytest.raises(sumac.Refused) as again:
        bank.pay(bank.FUNDS + 1, reference="too much")
    assert pickle.loads(pickle.dumps(again.value)).receipt == first.value.receipt
    with pytest.raises(sumac.Refused):
        bank.ledger.receipt(first.value.receipt.id)


def test_a_reference_runs_once_and_is_not_signed_again(bank):
    first = bank.pay(5, reference="rent")
    bank.become("honest")
    assert bank.pay(5, reference="rent") == first
    with pytest.raises(sumac.Rejected) as conflict:
        bank.pay(6, reference="rent")
    assert (conflict.value.code, bank.received(), bank.copies()) == ("reference_conflict", 5, set())


def test_a_key_that_was_rotated_away_is_rejected(bank):
    new = sumac.Key.generate()
    bank.ledger.submit(bank.zoe, sumac.RotateKey(new.public_key, bank.asset, "zoé"))
    with pytest.raises(sumac.Rejected) as rejected:
        bank.pay(1)
    assert rejected.value.code == "bad_signature"
    assert bank.ledger.submit(new, bank.transfer(1)).report["request"]["nonce"] == 1


def test_a_group_runs_whole_or_names_the_leg_that_was_refused(bank):
    ran = bank.ledger.group([(bank.zoe, bank.transfer(7)), (bank.zoe, bank.transfer(1))])
    assert [receipt.seq - ran[0].seq for receipt in ran] == [0, 1]
    too_much = sumac.Transfer(bank.asset, "bob", "zoé", 19)
    with pytest.raises(sumac.Refused) as refused:
        bank.ledger.group([(bank.zoe, bank.transfer(10)), (bank.bob, too_much)])
    results = [receipt.outcome.result for receipt in refused.value.receipts]
    assert results == ["group_failed", refused.value.reason] == ["group_failed", "insufficient_funds"]
    assert bank.received() == 8


def test_holds_are_captured_voided_and_released(bank):
    ledger, asset = bank.ledger, bank.asset
    part, voided = (ledger.submit(bank.zoe, sumac.Hold(asset, "zoé", "bob", 100)).seq for _ in "ab")
    brief = ledger.submit(bank.zoe, sumac.Hold(asset, "zoé", "bob", 100, voided + 1)).seq
    assert ledger.account(asset, "zoé").held == 300
    assert [hold.hold for hold in ledger.holds(asset, "bob", role="payee")] == [part, voided, brief]
    ledger.submit(bank.bob, sumac.Capture(asset, part, "zoé", "bob", 30))
    ledger.submit(bank.bob, sumac.Void(asset, voided, "zoé", "bob"))
    released = ledger.submit(bank.zoe, sumac.Release(asset, brief, "zoé", "bob"))
    assert (released.outcome.balance, list(ledger.holds(asset, "zoé"))) == (bank.FUNDS - 30, [])


def test_more_threads_than_the_window_has_nonces_each_sign_once(bank):
    bank.become("honest")
    with ThreadPoolExecutor(100) as pool:
        receipts = list(pool.map(lambda _: bank.pay(1), range(200)))
    assert sorted(receipt.report["request"]["nonce"] for receipt in receipts) == list(range(200))
    assert (bank.received(), len(bank.copies())) == (200, 200)


def test_ctrl_c_ends_a_wait_and_other_threads_run_meanwhile(bank):
    # A shell's background job starts with the signal ignored, and Python then installs no handler.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    receipt, main = bank.pay(1), threading.get_ident()
    events = bank.ledger.events(since=receipt.seq)
    next(events)
    for wait in lambda: bank.ledger.wait_final(receipt), lambda: next(events):
        with pytest.raises(KeyboardInterrupt):
            # The timer's thread needs the GIL to send the signal.
            threading.Timer(0.2, signal.pthread_kill, [main, signal.SIGINT]).start()
            wait()
    with pytest.raises(sumac.Timeout):
        bank.ledger.wait_final(receipt, timeout=0.2)


def test_a_receipt_becomes_final_in_a_trace_that_verifies(proving, open_bank, tmp_path):
    bank = open_bank(proving)
    executed = bank.pay(1)
    final = bank.ledger.wait_final(executed)
    assert (executed.status, final.status, final.seq) == ("executed", "final", executed.seq)
    trust = {"pins": proving.folder / "pins.json", "allow_dev_keys": True}
    assert bank.ledger.verify(**trust, receipts=[final]).requests == final.seq
    with pytest.raises(sumac.Unverified, match="wait_final"):
        bank.ledger.verify(**trust, receipts=[executed])
    with pytest.raises(sumac.Unverified, match="development"):
        bank.ledger.verify(pins=trust["pins"])

    path = tmp_path / "trace.jsonl"
    *entries, end = urlopen(f"{proving.url}/v1/trace").read().decode().splitlines(keepends=True)
    path.write_text("".join([*entries, end]))
    assert sumac.verify_trace(path, **trust, receipts=[final]).service == proving.id
    for altered in entries, [*entries[:-1], end]:
        path.write_text("".join(altered))
        with pytest.raises(sumac.Unverified):
            sumac.verify_trace(path, **trust)

    for lie in "hurries", "misplaces":
        bank.become(lie)
        with pytest.raises(sumac.Unverified):
            bank.ledger.wait_final(executed)


def test_under_protocol_2_a_receipt_goes_from_executed_to_final(summing, open_bank):
    bank = open_bank(summing)
    executed = bank.pay(1)
    final = bank.ledger.wait_final(executed)
    assert (executed.status, final.status) == ("executed", "final")
    assert set(final.report["batch"]["proof"]["share"]) == {"commitment", "sum"}
    trust = {"pins": summing.folder / "pins.json", "allow_dev_keys": True}
    assert bank.ledger.verify(**trust, receipts=[final]).requests == final.seq


def test_the_store_is_reached_through_a_private_ca(store):
    with pytest.raises(sumac.SumacError, match="certificate"):
        sumac.Store(store.url, store.token)
    client = sumac.Store(store.url, store.token, ca_file=store.ca_file)
    key, admin = sumac.Key.generate(), sumac.Key.load(store.secrets / "admin.key")
    client.submit(admin, {"type": "register_client", "client": "py", "owner": key.public_key})

    def transact(*accesses):
        return client.submit(key, sumac.Transact("py", accesses))

    value = bytes(range(256))
    version = transact(sumac.Access("insert", "clé py", value)).seq
    assert transact(sumac.Access("get", "clé py")).outcome.items == [sumac.Item("clé py", version, value)]
    with pytest.raises(sumac.Refused, match="version_conflict"):
        transact(sumac.Access("put", "clé py", "text", if_version=0))
