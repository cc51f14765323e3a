"""The pages for those who build on a ledger, or write an app."""

import json
import re

import pytest


@pytest.mark.page("README.md")
def test_readme(terminals):
    visitor = terminals("visitor")
    visitor.clone()
    visitor.paste("make demo").prints(" valid: 12 requests", " invalid: ")
    visitor.do(f"until curl --fail --silent --location {visitor.url}/ | grep -i '<html'; do sleep 0.2; done")

    reader = terminals("reader")
    reader.clone()
    reader.paste("sumac init").prints("alice has 87.50 EUR", "valid: 5 requests in 1 epoch")


@pytest.mark.page("docs/api.md")
def test_api(reader, page):
    reader.do("new_ledger; sumac open-account --asset EUR --account bob")
    answer = json.loads(reader.paste("sumac sign").output.splitlines()[-1])
    shown = page.block('"status"', "text").text
    members = re.findall(r'("\w+"): ("[\w-]+"|\d+|null)', shown)
    assert ('"balance"', '"8750"') in members
    for name, value in members:
        assert f"{name}: {value}" in json.dumps(answer)


@pytest.mark.page("docs/apps.md")
def test_apps(reader):
    reader.paste("auction init")
    session = reader.paste("auction send")
    session.bears_out('{"done":true,"sale":{"paddle":1,"price":"250"}}')
    session.prints("valid: 6 requests")


@pytest.mark.page("docs/import.md")
def test_import(reader, page):
    reader.do("new_ledger")
    (reader.folder / "payments.csv").write_text(page.block("op,from,to", "csv").text)
    reader.paste("sumac import").prints("transfer,alice,bob,EUR,12.50,rent-03,March", "3 done")
    assert "alice,EUR,87.50,0.00,6\nbob,EUR,10.50," in reader.do("sumac balances")


@pytest.mark.page("docs/ledger.md")
def test_ledger(reader, page):
    reader.do("""
        new_ledger
        sumac create-asset --asset USD
        for user in alice bob; do
            key=$(sumac keygen $user.key)
            for asset in EUR USD; do sumac open-account --asset $asset --account $user --owner $key; done
        done
        sumac issue --asset EUR --to alice --amount 100
        sumac issue --asset USD --to bob --amount 100
        sumac open-account --asset EUR --account shop
    """)
    legs = json.loads(page.block('"legs"', "json").text)["legs"]
    (reader.folder / "swap.json").write_text(json.dumps(legs))
    fees = [legs[0] | {"amount": "500"}, legs[0] | {"to": "shop", "amount": "25"}]
    (reader.folder / "payment-and-fee.json").write_text(json.dumps(fees))
    reader.paste("sumac group")
    balances = reader.do("sumac balances")
    for row in "alice,EUR,2.75,", "bob,EUR,97.00,", "shop,EUR,0.25,", "alice,USD,100.00,", "bob,USD,0.00,":
        assert row in balances

    # The page's hold is the seventeenth request of a ledger whose keys come from the seed.
    reader.do("""
        stop; mkdir holds; cd holds
        new_ledger; alice_and_bob
        sumac open-account --asset EUR --account shop
        for _ in {6..16}; do sumac read --asset EUR --account bob; done
    """)
    reader.paste("sumac hold").bears_out("done: hold 17")
    assert "capture,shop,in,7.50,57.50,17,42.50," in reader.do("sumac statement --asset EUR --account alice")


@pytest.mark.page("docs/reading.md")
def test_reading(reader, page):
    reader.do("new_ledger; alice_and_bob; pay_rent --memo March")
    *events, statement = map(json.loads, reader.paste("sumac statement").output.splitlines())
    assert [event["seq"] for event in events if event["status"] == "executed"] == [1, 2, 3, 4, 5]
    assert statement["items"][0] | {"id": "1b9f…"} == json.loads(page.block('"counterparty"', "json").text)
    shown = re.sub("[0-9a-f]{4}…", "[0-9a-f]+", re.escape(page.block("seq,operation", "csv").text))
    assert re.fullmatch(shown, (reader.folder / "alice.csv").read_text())
