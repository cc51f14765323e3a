"""The Python package's bank and exchange."""

import json
import uuid

import pytest
import sumac
from services import run
from sumac import exchange as ex
from sumac import payments as pay

OTHER = "1b" * 32

SAME_PAYMENT = """
import { Bank, Key } from "sumac-sdk";

const [url, token, seed, payment] = process.argv.slice(1);
const bank = await Bank.connect({ url, token });
console.log((await bank.pay(await Key.fromSeed(seed), JSON.parse(payment), { reference: "n°1" })).seq);
"""


def test_a_payment_to_another_bank_is_the_same_one_from_either_language(installed, payments):
    bank, asset, amount = sumac.Bank(payments.url, payments.token), uuid.uuid4().hex, 2**64 + 1
    issuer, zoe = sumac.Key.generate(), sumac.Key.generate()
    admin = sumac.Key.load(payments.secrets / "admin.key")
    bank.submit(admin, sumac.CreateAsset(asset, issuer.public_key, 2))
    bank.submit(admin, pay.AppointRelay(issuer.public_key))
    bank.submit(issuer, sumac.OpenAccount(asset, "zoé", zoe.public_key))
    bank.submit(issuer, sumac.Issue(asset, "zoé", 2 * amount))
    payment = {"asset": asset, "bank": OTHER, "to": "böb"}
    with pytest.raises(sumac.Refused, match="unknown_bank"):
        bank.pay(zoe, **payment, from_="zoé", amount=amount)

    bank.submit(issuer, pay.Link(asset, OTHER, issuer.public_key))
    bank.submit(issuer, pay.RaiseLimit(asset, OTHER, 50))
    bank.submit(issuer, pay.LowerLimit(asset, OTHER, 8))
    assert [(link.bank, link.headroom) for link in bank.links(asset)] == [(OTHER, 42)]
    receipt = bank.pay(zoe, **payment, from_="zoé", amount=amount, reference="n°1")
    assert receipt.outcome.balance == bank.account(asset, "zoé").balance == amount

    sent = bank.note(receipt.outcome.note)
    assert (sent.state, sent.from_, sent.note.to, sent.note.amount) == ("debited", "zoé", "böb", amount)
    assert sent in bank.open_notes(OTHER) and bank.note("00" * 32) is None

    # Another salt would make it another operation, and so a conflict.
    same = json.dumps(payment | {"from": "zoé", "amount": str(amount)})
    arguments = payments.url, payments.token, zoe.expose_seed().hex(), same
    said = run("node", "--input-type=module", "--eval", SAME_PAYMENT, *arguments, cwd=installed / "node")
    assert int(said) == receipt.seq


def test_two_traders_trade_over_dropped_connections_and_each_sees_only_its_own(exchange):
    name = uuid.uuid4().hex
    venue = sumac.Exchange(f"{exchange.proxy.url}/{name}", exchange.token)
    ore, eur, ann, bo = (f"{prefix} {name}" for prefix in ("ORE", "€", "ann", "bö"))
    admin = sumac.Key.load(exchange.secrets / "admin.key")
    keys = {party: sumac.Key.generate() for party in (ore, eur, ann, bo)}
    for asset, trader in (ore, ann), (eur, bo):
        venue.submit(admin, ex.CreateAsset(asset, keys[asset].public_key))
        venue.submit(admin, ex.Register(trader, keys[trader].public_key))
        venue.submit(keys[asset], ex.Deposit(trader, asset, 2**70))
    opened = venue.submit(admin, ex.OpenMarket(ore, eur))
    assert ex.Market(ore, eur) in venue.markets()
    assert venue.as_admin(admin).receipt(opened.id) == opened

    exchange.proxy.sessions[name].behaviour = "flaky"
    seller, buyer = venue.as_trader(ann, keys[ann]), venue.as_trader(bo, keys[bo])
    ask = seller.submit(keys[ann], ex.Place(ann, ore, eur, "sell", quantity=10, price=2**63))
    bid = buyer.submit(keys[bo], ex.Place(bo, ore, eur, "buy", quantity=4, price=2**63 + 1))
    assert (ask.outcome.crossed, bid.outcome.crossed) == (False, True)
    assert list(buyer.fills(since=bid.seq)) == [
        ex.Fill(bid.seq + 1, bid.seq, ore, eur, "buy", "taker", 2**63, 4)
    ]
    assert list(seller.orders()) == [ex.OpenOrder(ask.seq, ore, eur, "sell", 2**63, 10, 6)]
    assert set(seller.balances()) == {ex.Balance(ore, 2**70 - 10, 6), ex.Balance(eur, 2**65, 0)}
    (match,) = seller.events(since=bid.seq, follow=False)
    assert match.receipt.outcome.trade == ex.Trade(2**63, 4, taker=bid.seq, maker=ask.seq)

    assert seller.receipt(bid.id) is None
    with pytest.raises(sumac.Rejected) as unsigned:
        list(venue.balances())
    assert unsigned.value.code == "unsigned_read"
    assert seller.submit(keys[ann], ex.Cancel(ann, ore, eur, "sell", ask.seq)).outcome.cancelled == 6
    seller.submit(keys[ann], ex.Withdraw(ann, eur, 2**64))
    seller.submit(keys[ann], ex.RotateKey(keys[bo].public_key, trader=ann))
    assert venue.submit(keys[bo], ex.Read(ann, eur)).outcome.balance == 2**64
    assert venue.as_custodian(eur, keys[eur]).reserve(eur) == 2**70 - 2**64
