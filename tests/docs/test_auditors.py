"""The pages for those who make keys and check a service."""

import json

import pytest


@pytest.mark.page("docs/auditing.md")
def test_auditing(terminals, page):
    auditor, operator = terminals("auditor"), terminals("operator")
    auditor.clone()
    auditor.paste("cargo install").prints("sumac-audit")
    auditor.paste("sumac-audit setup", put={"production": "smallest"})
    operator.do(f"sumac init --keys '{auditor.folder}/keys'; serve; sumac create-asset --asset EUR")
    auditor.paste("--service ID", put={"ID": operator.do("service_id")})

    # Second opinions are slow, so they are of an epoch with one request.
    operator.do(f"sumac seal --wait; sumac export --output '{auditor.folder}/trace.jsonl'")
    auditor.paste("snarkjs").prints("py_ecc verified")
    auditor.do(f"curl --fail --silent {operator.url}/v1/checkpoint > a.note")

    operator.do("alice_and_bob")
    rent = operator.do("pay_rent --memo rent --json")
    (auditor.folder / "receipt.json").write_text(rent)
    operator.do("sumac seal --wait")
    service = {"https://sumac.example": operator.url}
    auditor.paste("example --pins pins.json\n", put=service).prints("valid: 5 requests in 2 epochs")

    # Only a client can fetch a receipt, and it has the application's token.
    client = f"SUMAC_URL={operator.url} SUMAC_TOKEN_FILE='{operator.folder}/sumac-data/secrets/app.token'"
    auditor.do(f"export {client}")
    receipt = auditor.paste("sumac receipt", put={"ID": json.loads(rent)["receipt"]["id"]})
    receipt.prints(*page.block("valid: done", "text").text.split("1f0c…"))

    auditor.do(
        f"sumac export --output trace.jsonl; curl --fail --silent {operator.url}/v1/checkpoint > b.note"
    )
    assert auditor.paste("evidence TRACE", put={"TRACE": "trace.jsonl"}).output.count("consistent") == 2

    following = auditor.paste("--follow", put=service, stays=True)
    auditor.do(f"eventually grep 'valid: 5 requests' '{following.file}'; eventually test -s state.json")

    operator.do("stop; sumac setup new-keys --sizes smallest")
    operator.paste("sumac upgrade").prints("The service now proves with")


@pytest.mark.page("docs/ceremony.md")
def test_ceremony(reader):
    rehearsal = reader.paste("rehearsal-phase1")
    rehearsal.prints("\nVALID", reader.do("cat auditor.hash"), "Created the ledger service")

    source = "phase1/phase1radix2m14"
    vouched = f"smallest --phase1-hash $(b2sum < {source} | cut -d ' ' -f 1)"
    reader.paste("fold-phase1", put={"phase1radix2m25": source, "production": vouched})
    hashes = reader.do("b2sum folded/* | cut -d ' ' -f 1 | paste -s -d ,")
    assert reader.do("cat folded.hashes") == hashes and hashes.count(",") == 1

    # A run that was killed between its files is finished by the next.
    again = f"sumac ceremony fold-phase1 {source} folded --app ledger --sizes {vouched} | tail -n 1"
    assert reader.do(f"rm folded/phase1radix2m14; {again}") == hashes
