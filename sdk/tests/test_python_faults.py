"""The Python package, and so the Rust beneath it, against a bad network and a lying operator."""

import pytest
import sumac


def test_dropped_connections_are_retried_with_the_same_bytes(bank):
    bank.become("flaky")
    bank.pay(5)
    assert (len(bank.session.seen), len(bank.copies()), bank.received()) == (4, 1, 5)


def test_a_busy_service_is_asked_again_no_sooner_than_it_says(bank):
    bank.become("busy")
    bank.pay(5)
    _, told_to_wait, came_back, _ = (at for at, _ in bank.session.seen)
    assert came_back - told_to_wait >= 1
    assert (len(bank.copies()), bank.received()) == (1, 5)


@pytest.mark.parametrize("fault", ["deaf", "mute", "revokes", "forges", "replays"])
def test_without_a_true_receipt_the_outcome_is_unknown_until_the_same_bytes_are_sent(bank, fault):
    bank.become(fault)
    with pytest.raises(sumac.OutcomeUnknown) as unknown:
        bank.pay(5)
    assert bank.copies() == {unknown.value.signed}
    bank.become("honest")
    assert bank.ledger.send(unknown.value.signed) == bank.ledger.send(unknown.value.signed)
    assert bank.received() == 5


def test_a_call_to_a_silent_service_ends_at_its_timeout(bank):
    signed = bank.ledger.prepare(bank.zoe, bank.transfer(5))
    bank.become("hangs")
    with pytest.raises(sumac.OutcomeUnknown) as unknown:
        bank.ledger.send(signed, timeout=0.5)
    assert unknown.value.signed == signed


def test_a_refusal_cannot_be_passed_off_as_success(bank):
    bank.become("flatters")
    with pytest.raises(sumac.OutcomeUnknown, match="says otherwise"):
        bank.pay(bank.FUNDS + 1)


@pytest.mark.parametrize(
    ("lie", "error", "message"),
    [
        ("collects", sumac.Rejected, "nonce_used"),
        ("collects_after_running", sumac.OutcomeUnknown, "another request"),
        ("collects_with_another_receipt", sumac.OutcomeUnknown, "another request"),
    ],
)
def test_an_operator_that_says_the_nonce_is_used_gets_no_second_copy(bank, lie, error, message):
    bank.pay(1)
    bank.become(lie)
    with pytest.raises(error, match=message):
        bank.pay(5, reference="rent")
    assert len(bank.copies()) == 1


def test_asking_again_under_the_reference_signs_the_same_bytes(bank):
    bank.become("collects")
    for _ in range(2):
        with pytest.raises(sumac.Rejected):
            bank.pay(5, reference="rent")
    assert (len(bank.session.seen), len(bank.copies())) == (2, 1)


def test_a_caller_that_trusts_the_operator_signs_again_on_its_word(paused, open_bank):
    bank = open_bank(paused, trust_operator=True)
    bank.become("collects")
    bank.pay(5)
    assert len(bank.copies()) == 2


def test_a_request_is_signed_again_on_the_receipt_of_the_one_that_took_its_nonce(bank):
    bank.pay(1)
    bank.connect()
    bank.become("stale")
    assert bank.pay(5).report["request"]["nonce"] == 1
    assert (len(bank.copies()), bank.received()) == (2, 6)


def test_a_request_in_doubt_is_settled_by_a_receipt_however_many_follow_it(bank):
    bank.become("deaf")
    with pytest.raises(sumac.OutcomeUnknown) as unknown:
        bank.pay(1000)
    bank.become("honest")
    receipts = [bank.pay(1) for _ in range(70)]
    with pytest.raises(sumac.Superseded) as superseded:
        bank.ledger.send(unknown.value.signed)
    assert superseded.value.by in receipts
    assert (bank.ledger.look_up(unknown.value.signed), bank.received()) == (None, 70)


def test_a_client_follows_the_operator_to_a_new_key(bank):
    before = bank.pay(1)
    bank.daemon.rotate_operator_key()
    assert bank.pay(1).seq == before.seq + 1
    assert bank.ledger.receipt(before.id) == before


def test_events_come_once_each_across_breaks_and_a_forged_one_stops_them(bank):
    receipts = [bank.pay(1) for _ in range(7)]
    bank.become("flaky")
    events = list(bank.ledger.events(since=receipts[0].seq, follow=False))
    assert [event.receipt for event in events] == receipts and bank.session.drops == 3
    bank.become("clips")
    assert list(bank.ledger.events(since=receipts[0].seq, follow=False)) == events
    resumed = bank.ledger.events(after=events[2].cursor)
    assert [next(resumed) for _ in range(4)] == events[3:]
    bank.become("forges")
    with pytest.raises(sumac.Unverified):
        next(bank.ledger.events(since=receipts[0].seq))
