//! `verify-receipt` shows what was done, and only what it has checked.

use std::{fs, os::unix::fs::PermissionsExt, slice};

use serde_json::Value;
use sumac_apps::ledger::Operation;
use sumac_framework::app::{ReceiptReport, Terms};
use sumac_testkit::test_key;

use super::*;

/// Exports `report` with the receipts that show its asset's decimals.
fn export(service: &Service, report: &ReceiptReport, origin: &[ReceiptReport]) -> String {
    let (mut file, trace) = (Vec::new(), service.client.api.trace(true).unwrap());
    sumac_auditor::receipt::write(report, origin, &[], trace, &mut file).unwrap();
    service.save("export", str::from_utf8(&file).unwrap())
}

#[test]
fn the_first_line_says_what_was_done_with_decimals_that_the_admin_has_signed() {
    let (service, second) = (Service::with(&LEDGER_KEYS, |_| ()), test_key("second admin"));
    let rotate = Operation::RotateKey { asset: None, account: None, owner: second.public() };
    let by_second =
        |operation: &Operation| service.client.run(operation, Terms::default(), &second);
    let (rotated, created) = (service.run(&rotate), by_second(&create()).unwrap());
    let again = Operation::CreateAsset { asset: name("EUR"), owner: second.public(), decimals: 0 };
    let (again, dollars) = (by_second(&again).unwrap(), by_second(&in_dollars(&create())).unwrap());
    for operation in [open("alice"), open("bob"), issue("alice", 2000)] {
        service.run(&operation);
    }
    let (rent, memo) =
        (pay("alice", "bob", 1250), "rent\nvalid: \u{1b}[2K\u{9b}\u{202e}é".to_owned());
    let paid = service
        .client
        .run(
            &rent,
            Terms { memo, reference: Some(name("may")), ..Terms::default() },
            &signer(&rent),
        )
        .unwrap();
    let refused = service.run(&rent);
    service.close();
    let unproved = [rotated.clone(), created.clone()];
    let [rotated, created, again, dollars, paid, refused] =
        [rotated, created, again, dollars, paid, refused].map(|report| service.finalised(&report));
    let check = |report, origin: &[ReceiptReport], status, words| {
        sumac(&["verify-receipt", &export(&service, report, origin), DEV], status, words)
    };

    let origin = [rotated.clone(), created.clone()];
    let said = check(&paid, &origin, 0, "request 8 is final");
    let first = format!(
        r#"valid: done: transfer 12.50 EUR from alice to bob, memo "rent\nvalid: \u001b[2K\u009b\u202eé", reference "may", at the ledger service {}"#,
        service.client.service
    );
    assert_eq!((said.lines().next(), said.lines().count()), (Some(&*first), 4));
    check(&refused, &origin, 0, "valid: refused (insufficient_funds): transfer 12.50 EUR");

    for no_evidence in [&[][..], &[rotated.clone(), again], &unproved] {
        let said = check(&paid, no_evidence, 0, "transfer 1250 of the smallest unit of EUR");
        assert!(said.contains("does not show the asset's decimals"), "{said}");
    }
    check(&paid, slice::from_ref(&created), 1, "is not the admin's next");
    check(&paid, &[rotated, dollars], 1, "is about something else");
    let text = fs::read_to_string(export(&service, &paid, &origin)).unwrap();
    let altered = service.save("altered", &text.replace("\"decimals\":2", "\"decimals\":5"));
    sumac(&["verify-receipt", &altered, DEV], 1, "the asset's decimals");
}

#[test]
fn no_signer_is_shown_but_one_that_the_user_expects_and_that_has_signed() {
    let service = Service::bank(|_| ());
    let paid = service.run(&pay("alice", "bob", 1));
    service.close();
    let (mut report, forger) = (service.finalised(&paid), test_key("forger"));
    let [alice, stranger] =
        [report.request.signer.unwrap(), forger.public()].map(|k| k.to_string());
    let check = |report: &ReceiptReport, more: &[&str], status, words| {
        let file = export(&service, report, &[]);
        sumac(&[&["verify-receipt", &file, DEV], more].concat(), status, words)
    };
    check(&report, &["--signer", &alice], 0, "has signed the request");
    check(&report, &["--signer", &stranger], 1, "does not carry a signature by");

    report.request.signer = Some(forger.public());
    check(&report, &[], 1, "not signed by the key that it names");
    report.request.signature = Some(forger.sign(report.receipt.id.0));
    check(&report, &["--signer", &alice], 1, "does not carry a signature by");
    assert!(!check(&report, &[], 0, "valid").contains(&stranger));
    let json: Value = check(&report, &["--json"], 0, "").parse().unwrap();
    assert_eq!(json["signer"], Value::Null);
}

#[test]
fn an_export_ends_at_its_epoch_whatever_the_service_does_later() {
    let mut service = Service::bank(|_| ());
    let id = service.run(&pay("alice", "bob", 1)).receipt.id;
    service.close();
    let export = |service: &Service| service.sumac(&format!("receipt {id} --export -"), 0, "");
    let first = export(&service);
    service.run(&pay("alice", "bob", 2));
    service.close();
    let upgrade = |service: &mut Service, flags: &[&str]| {
        service.stop();
        sumac(&[&["upgrade", "--dir", &service.path("service")], flags].concat(), 0, "now");
        service.restart(|_| ());
    };
    upgrade(&mut service, &["--dev-keys", "--request-sizes", "13"]);
    assert_eq!(export(&service), first);

    // The service now signs the old receipt with its new key, and the export shows where that is from.
    upgrade(&mut service, &["--rotate-operator-key"]);
    service.sumac(&format!("receipt {id} --export receipt"), 0, "is final");
    let (file, pins) = (service.path("receipt"), service.path("service/pins.json"));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    let last = fs::read_to_string(&file).unwrap();
    assert!(last.lines().skip(1).eq(first.lines().skip(1)));
    sumac(&["verify-receipt", &file, DEV, "--pins", &pins], 0, "request 5 is final");

    let (first_line, trace) = last.split_once('\n').unwrap();
    let mut unsigned: Value = first_line.parse().unwrap();
    unsigned["upgrades"][0]["checkpoint"] = service.folder.genesis().unwrap().checkpoint.into();
    let unsigned = service.save("unsigned", &format!("{unsigned}\n{trace}"));
    sumac(&["verify-receipt", &unsigned, DEV], 1, "not signed by the operator");

    // In format 1 the whole trace follows, with an upgrade to keys that are not pinned.
    let header: Value = first_line.parse().unwrap();
    let header = serde_json::json!({ "version": 1, "report": header["report"] });
    let whole = service.save("whole", &format!("{header}\n{}", service.trace()));
    sumac(&["verify-receipt", &whole, DEV, "--pins", &pins], 0, "request 5 is final");
}
