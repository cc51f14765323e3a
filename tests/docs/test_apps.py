"""The pages of the exchange, the payment network and the token."""

import json

import pytest


@pytest.mark.page("docs/exchange.md")
def test_exchange(reader):
    day = reader.paste(
        "sumac exchange",
        put={
            "demo --app exchange": "demo --app exchange --sizes smallest",
            "--init": "--init --dev-keys --sizes smallest",
        },
    )
    day.bears_out("a short trading day, proved and verified", " valid: ")
    day.bears_out("order 8 is in the book; 0 is free")
    day.bears_out("order 9 trades at once; 64 is free")
    day.bears_out("4 at 7", '"price":"7","quantity":"4"')
    day.bears_out("72 EUR, 4 ORE", '"EUR","free":"72"', '"ORE","free":"4"')
    assert '"ORE","free":"6"' in reader.do("sumac exchange balances --trader ann")


@pytest.mark.page("docs/payments.md")
def test_payments(terminals):
    north, south, auditor = map(terminals, ["north", "south", "auditor"])
    north.paste("sumac demo", put={"--app payments": "--app payments --sizes smallest"}).prints(" valid: ")

    relay = ""
    for bank in north, south:
        bank.paste("sumac init", put={"--app payments": "--app payments --sizes smallest"})
    for bank, other in (north, south), (south, north):
        bank.do(f"OTHER={other.do('service_id')}")
        bank.paste("appoint-relay")
        bank.do("alice_and_bob")
        name, data = bank.root.name, bank.folder / "sumac-data"
        auditor.do(f"cp '{data}/pins.json' {name}-pins.json; sumac pin {name}-pins.json")
        files = {"token_file": data / "secrets/app.token", "key": bank.folder / "relay.key"}
        table = {"name": name, "url": bank.url, "pins": f"{name}-pins.json", **files}
        relay += "[[bank]]\n" + "".join(f"{key} = {json.dumps(str(value))}\n" for key, value in table.items())

    north.do(
        "sumac payments pay --asset EUR --from alice --bank $OTHER --to bob --amount 5; sumac seal --wait"
    )
    (auditor.folder / "relay.toml").write_text(relay)
    auditor.do("sumac relay --config relay.toml --once")
    assert "bob,EUR,5.00," in south.do("sumac seal --wait; sumac balances")
    north.do(f"sumac export --output '{auditor.folder}/north.jsonl'")
    auditor.paste("sumac verify", put={"https://south.example": south.url}).prints("1 credited")


@pytest.mark.page("docs/ethereum.md")
def test_ethereum(terminals):
    reader = terminals("reader")
    port = reader.reserve_port()
    reader.paste("sumac demo", put={"--app token": "--app token --sizes smallest"}).prints("is valid")
    # A timeout of a week would have to pass before the last block could end.
    small = "--dev-keys --sizes smallest --timeout-seconds 10"
    tried = reader.paste("test-chain", put={"7380": port, "$TOKEN --dev-keys": f"$TOKEN {small}"})
    tried.bears_out("Payout 0 of 100")
    assert reader.do("sumac bridge balance $BOB") == "400"

    reader.do("stop")
    reader.paste("take-over", put={"PROVING_KEYS": "sumac-data/keys"}).prints("Payout 1 of 400")

    operator = terminals("operator")
    operator.do("sumac setup keys --app token --sizes smallest")
    token, url = reader.do("echo $TOKEN"), f"http://127.0.0.1:{port}"
    chain = {" N ": " 31337 ", "TOKEN": token, "DIR": "keys", "URL": url}
    deployed = operator.paste("--keys DIR", put=chain, stays=True)
    operator.do("eventually sumac ready")
    deployed.prints("Deployed 0x")
