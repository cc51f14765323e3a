"""What the Python package keeps in the state folder, and what it refuses to take on trust."""

import json

import pytest
import sumac
from services import run
from sumac import exchange as ex


@pytest.mark.parametrize("reference", [None, "rent"])
def test_the_same_call_after_a_lost_answer_and_a_restart_is_a_repeat(bank, reference):
    bank.become("mute")
    with pytest.raises(sumac.OutcomeUnknown):
        bank.pay(5, reference=reference)
    bank.become("honest")
    bank.connect()
    assert bank.pay(5, reference=reference).repeat
    assert bank.pay(5, reference=reference).repeat == (reference is not None)
    assert bank.received() == (5 if reference else 10)


def test_a_group_without_an_answer_is_finished_by_the_same_call(bank):
    legs = [(bank.zoe, bank.transfer(1)), (bank.zoe, bank.transfer(2))]
    bank.become("mute")
    with pytest.raises(sumac.OutcomeUnknown):
        bank.ledger.group(legs)
    bank.become("honest")
    assert [leg.repeat for leg in bank.ledger.group(legs)] == [True, True]
    assert bank.received() == 3


def test_sending_the_kept_bytes_answers_the_request_so_that_the_next_one_pays(bank):
    bank.become("deaf")
    with pytest.raises(sumac.OutcomeUnknown) as unknown:
        bank.pay(5)
    bank.become("honest")
    assert not bank.ledger.send(unknown.value.signed).repeat
    assert not bank.pay(5).repeat
    assert bank.received() == 10


def test_a_restarted_program_and_the_command_sign_the_same_bytes(bank, tmp_path):
    bank.become("collects")
    for _ in range(2):
        bank.connect(state_dir=tmp_path)
        with pytest.raises(sumac.Rejected, match="not signed again"):
            bank.pay(5, reference="rent")
    (kept,) = bank.copies()

    bank.zoe.save(tmp_path / "zoe.key")
    sign = ["sumac", "sign", "--key", tmp_path / "zoe.key", "--reference", "rent"]
    place = ["--url", bank.url, "--dir", bank.daemon.folder]
    operation = json.dumps(bank.transfer(5).to_json())
    signed = run(*sign, *place, operation, env={"SUMAC_STATE_DIR": str(tmp_path)})
    assert json.loads(signed) == json.loads(kept)


def test_decimals_are_checked_against_the_admins_request(bank, monkeypatch):
    assert bank.ledger.asset(bank.asset).decimals == 2
    honest = bank.ledger._view
    monkeypatch.setattr(bank.ledger, "_view", lambda *a, **k: honest(*a, **k) | {"decimals": 5})
    with pytest.raises(sumac.Unverified, match="has 2 decimals, and not 5"):
        bank.ledger.asset(bank.asset)


def test_a_list_and_a_snapshot_do_not_move(bank):
    frozen = bank.ledger.snapshot()
    for number in range(100):
        account = sumac.OpenAccount(bank.asset, f"m{number}", bank.bob.public_key)
        last = bank.ledger.submit(bank.issuer, account)
    accounts = bank.ledger.accounts(bank.asset)
    bob = next(accounts)
    bank.pay(7)
    assert bob.balance + sum(account.balance for account in accounts) == bank.FUNDS
    assert [account.balance for account in frozen.accounts(bank.asset)] == [0, bank.FUNDS]
    assert (frozen.account(bank.asset, "bob").balance, bank.received()) == (0, 7)
    assert frozen.as_of <= last.seq - 100 and bank.ledger.as_of is None


def test_a_key_changes_only_for_a_named_target_and_to_a_key_whose_checksum_holds(bank):
    key = bank.bob.public_key
    assert key != key.lower() and bank.ledger.account(bank.asset, "bob").owner == key
    vague = [
        sumac.RotateKey(key),
        sumac.RotateKey(key, bank.asset),
        sumac.RotateKey(key, bank.asset, admin=True),
        sumac.RotateKey(key, issuer=True),
        ex.RotateKey(key),
        sumac.RotateKey(key.swapcase(), bank.asset, issuer=True),
    ]
    for operation in vague:
        with pytest.raises(sumac.InvalidInput):
            bank.ledger.submit(bank.issuer, operation)
    bank.ledger.submit(bank.issuer, sumac.RotateKey(key.lower(), bank.asset, issuer=True))
    assert bank.ledger.asset(bank.asset).owner == key


def test_a_token_does_not_leave_the_host_without_tls():
    with pytest.raises(sumac.InvalidInput, match="plain"):
        sumac.Ledger("http://sumac.invalid", "00" * 32)
