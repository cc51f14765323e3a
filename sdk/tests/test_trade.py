"""A Python program and a TypeScript program trade on one daemon, over connections that drop."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import sumac
from services import PATIENCE_SECONDS, run

PROGRAMS = Path(__file__).parent / "trade"
PRICE, GRAMS, DELIVERY, FUNDS = 2**64 + 7, 2**65, 1250, 2**100


def test_a_swap_and_a_hold_each_happen_once_and_the_trace_verifies(installed, fresh, tmp_path):
    ledger = sumac.Ledger(fresh.url, fresh.token)
    admin, issuer = sumac.Key.load(fresh.secrets / "admin.key"), sumac.Key.generate()
    for asset, funded in ("€", "zoé"), ("金", "花子"):
        ledger.submit(admin, sumac.CreateAsset(asset, issuer.public_key, 2))
        for account in "zoé", "花子":
            owner = run("sumac", "keygen", tmp_path / f"{account} {asset}").strip()
            ledger.submit(issuer, sumac.OpenAccount(asset, account, owner))
        opened = ledger.submit(issuer, sumac.Issue(asset, funded, FUNDS)).seq

    def arguments(party, *files):
        fresh.proxy.sessions[party].behaviour = "flaky"
        return [f"{fresh.proxy.url}/{party}", fresh.id, fresh.secrets / "app.token", *files]

    source = Path(shutil.copy(PROGRAMS / "seller.mts", installed / "node"))
    run("tsc", "--strict", "--skipLibCheck", "--target", "es2022", "--module", "nodenext", source)
    pins = fresh.folder / "pins.json"
    buying = [sys.executable, PROGRAMS / "buyer.py", *arguments("buyer", "zoé €", pins)]
    selling = ["node", source.with_suffix(".mjs"), *arguments("seller", "花子 €", "花子 金")]
    (from_buyer, to_seller), (from_seller, to_buyer) = os.pipe(), os.pipe()
    buyer = subprocess.Popen(buying, stdin=from_seller, stdout=to_seller, cwd=tmp_path)
    seller = subprocess.Popen(selling, stdin=from_buyer, stdout=to_buyer, cwd=tmp_path)
    for end in from_buyer, to_seller, from_seller, to_buyer:
        os.close(end)
    try:
        assert [party.wait(timeout=PATIENCE_SECONDS) for party in (buyer, seller)] == [0, 0]
    finally:
        buyer.kill()
        seller.kill()

    # The hold, the swap and the capture were each posted four times, with the same bytes.
    for party, sent in ("buyer", 1), ("seller", 2):
        session = fresh.proxy.sessions[party]
        assert (len({body for _, body in session.seen}), len(session.seen)) == (sent, 4 * sent)
        assert session.drops > 3 * sent

    def holdings(asset):
        return {each.account: (each.balance, each.held) for each in ledger.accounts(asset)}

    assert holdings("€") == {"zoé": (FUNDS - PRICE - DELIVERY, 0), "花子": (PRICE + DELIVERY, 0)}
    assert holdings("金") == {"zoé": (GRAMS, 0), "花子": (FUNDS - GRAMS, 0)}
    movements = [line.operation for line in ledger.statement("€", "zoé")]
    assert movements == ["issue", "transfer", "hold", "capture"]
    verdict = run("sumac", "verify", fresh.url, "--pins", pins, "--allow-dev-keys", "--json")
    assert json.loads(verdict)["requests"] == opened + 4
