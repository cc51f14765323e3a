//! Proofs convince only under keys that the user has chosen.

use std::{fs, path::Path};

use sumac_groth16::ceremony::is_published;
use sumac_host::json::read_json;
use sumac_keys::Secrets;
use sumac_protocol::{encoding::Bytes, receipt::Status, service::Mode, verifier::Trust};

use super::*;

/// A ledger on keys that its operator has made in `folder`.
fn on_operators_keys(folder: &Path, mode: Mode) -> Service {
    let app = built_in().find("ledger").unwrap();
    let sizes = smallest(app).in_mode(mode);
    let set = sumac_keys::generate(app, &sizes, &Secrets::Random, folder, &|_, _, _, _| ());
    Service::with(&(folder.to_owned(), set.unwrap()), |_| ())
}

#[test]
fn the_operators_keys_convince_only_the_operator_and_whoever_pins_them_on_purpose() {
    let folder = tempfile::tempdir().unwrap();
    let mut service = on_operators_keys(&folder.path().join("keys"), Mode::Private);
    let created = service.run(&create());
    service.close();
    let (url, own) = (service.url(), service.folder.pins().to_str().unwrap().to_owned());
    let handed = service.save("handed.json", &fs::read_to_string(&own).unwrap());
    let (id, receipt) = (created.receipt.id, service.path("receipt"));
    service.sumac(&format!("receipt {id} --wait final --export receipt"), 0, "is final");
    let both = |pins: &[&str], status, words| {
        sumac(&[&["verify", &url], pins].concat(), status, words);
        sumac(&[&["verify-receipt", &receipt], pins].concat(), status, words);
    };
    let trust = Trust { pins: Some(read_json(handed.as_ref()).unwrap()), ..Trust::default() };
    let auditor = client(&service, &url, "auditor");

    both(&[], 3, "pins are missing");
    let forged = service.save("forged", &with_false_proof(&service.trace()));
    sumac(&["verify", &forged], 1, last_check());
    both(&["--pins", &handed], 3, "you have not pinned the request key");
    let error = auditor.verify(&trust, &built_in(), &[]).unwrap_err().to_string();
    assert!(error.contains("you have not pinned"), "{error}");

    // A signing key that lies beside the pins may have been sent along with them.
    both(&["--pins", &own], 3, "you have not pinned");
    service.sumac(&format!("verify {url} --pins handed.json"), 0, "valid");

    // What another user has pinned does not travel with the file.
    let pin_as = |user: &str, more: &[&str]| {
        let mut pin = command(&[&["pin", &handed], more].concat());
        expect(pin.env("SUMAC_STATE_DIR", service.path(user)), 0, "pinned");
    };
    pin_as("auditor", &[]);
    auditor.verify(&trust, &built_in(), &[]).unwrap();
    both(&["--pins", &handed], 3, "you have not pinned");
    // Nor does adding a key of one's own bless the others in the file.
    sumac(&["pin", &handed, "--keys", LEDGER_KEYS.0.to_str().unwrap()], 0, "pinned");
    both(&["--pins", &handed], 3, "you have not pinned");
    sumac(&["pin", &handed], 0, "pinned");
    both(&["--pins", &handed], 0, "valid");

    // A client without pins keeps to the keys that it first saw.
    assert_eq!(client(&service, &url, "payer").vouch(created).status, Status::Executed);
    service.stop();
    sumac(&["upgrade", "--dir", &service.path("service"), "--new-keys"], 0, "keys-2");
    service.restart(|_| ());
    let opened = service.run(&open("alice")).receipt.id;
    service.close();
    service.sumac(&format!("receipt {opened} --wait final"), 0, "is final");
    sumac(&["verify", &service.url(), "--pins", &own], 0, "valid");
    sumac(&["verify", &service.url(), "--pins", &handed], 3, "changes its keys");
    let payer = client(&service, &service.url(), "payer");
    let error = payer.receipt(opened, Status::Final).unwrap_err().to_string();
    assert!(error.contains("other keys than you have pinned or first saw"), "{error}");
    assert_eq!(payer.receipt(id, Status::Final).unwrap().status, Status::Final);
    let mut pin = command(&["pin", &handed, "--keys", &service.path("service/keys-2")]);
    expect(pin.env("SUMAC_STATE_DIR", service.path("payer")), 0, "pinned");
    assert_eq!(payer.receipt(opened, Status::Final).unwrap().status, Status::Final);
}

#[test]
fn a_replica_has_not_caught_up_under_keys_that_its_user_has_not_pinned() {
    use_protocol(Protocol::SetHash);
    let folder = tempfile::tempdir().unwrap();
    let service = on_operators_keys(&folder.path().join("keys"), Mode::Published);
    let handed = service.save("handed.json", &fs::read_to_string(service.folder.pins()).unwrap());
    let line = ["replica", "follow", &service.url(), "--once", "--dir", &service.path("replica")];
    let pinned = [&line[..], &["--pins", &handed]].concat();
    sumac(&line, 3, "is not pinned");
    sumac(&pinned, 3, "you have not pinned");
    sumac(&["pin", &handed], 0, "pinned");
    sumac(&pinned, 0, "at epoch 0");
}

/// `scripts/test-ceremony` has the verdict on a phase 1 whose hash is not published.
#[test]
fn a_published_hash_of_phase_1_counts_only_for_its_own_size() {
    let filecoin = "4a3b6930739967248fee48dbf43e27ee907ab3780132e21d4c7fe37fcebdc873\
                    52f1495795178c27799828db9da3696eb6ef19054404b23ec4994883877d96f8";
    let Bytes(hash) = filecoin.parse().unwrap();
    assert!(is_published(19, &hash) && !is_published(25, &hash) && !is_published(19, &[0; 64]));
}
