//! Lost answers and repeats.

use std::{fs, process::Stdio};

use sumac_framework::app::Terms;
use sumac_wire::Code;

use super::PAY;
use crate::{
    gateway::{Gateway, problem},
    harness::*,
};

/// Runs every request, and loses its answer.
fn mute(service: &Service) -> Gateway {
    Gateway::new(service, |call| match (call.forward(), call.is_post()) {
        (_, true) => (504, "the upstream timed out".to_owned()),
        (answer, false) => answer,
    })
}

/// Knows of no reference, offers a later nonce each time, and keeps what it is handed.
fn collector(service: &Service, answer: Code) -> Gateway {
    let offered = std::sync::atomic::AtomicU64::new(1);
    Gateway::new(service, move |call| {
        if call.is_post() {
            problem(answer)
        } else if call.target.starts_with("/v1/receipts") {
            problem(Code::NotFound)
        } else if call.target.starts_with("/v1/homes/") && !call.target.contains("receipts") {
            let next = offered.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
            call.alter(|home| home["next_nonce"] = next.into())
        } else {
            call.forward()
        }
    })
}

#[test]
fn the_same_command_after_a_lost_answer_is_a_repeat_and_the_next_one_pays_again() {
    let service = Service::bank(|options| options.service.paused = true);
    let legs = serde_json::json!([pay("alice", "bob", 1), pay("alice", "bob", 2)]);
    service.save("legs.json", &legs.to_string());
    let (gateway, mut paid) = (mute(&service), 0);
    for (line, amount) in [(format!("{PAY} 0.05"), 5), ("group run legs.json".to_owned(), 3)] {
        service.sumac(&format!("{line} --url {}", gateway.url), 1, "Its reference is auto-");
        service.sumac(&line, 0, "a repeat");
        assert_eq!(service.balance("bob"), paid + amount);
        assert!(!service.sumac(&line, 0, "done").contains("repeat"));
        paid += 2 * amount;
        assert_eq!(service.balance("bob"), paid);
    }
}

#[test]
fn an_operator_that_hides_what_has_run_never_gets_a_second_signed_copy() {
    let service = Service::paused_bank();
    for (answer, reference) in [
        (Code::Unknown, ""),
        (Code::Halted, ""),
        (Code::NonceUsed, ""),
        (Code::BadSignature, " --reference rent"),
    ] {
        let gateway = collector(&service, answer);
        for _ in 0..3 {
            service.sumac(&format!("{PAY} 0.01{reference} --url {}", gateway.url), 1, "");
        }
        assert_eq!(gateway.copies().len(), 1, "{answer:?}");
    }

    let legs = serde_json::json!([pay("alice", "bob", 1), pay("bob", "alice", 1)]);
    service.save("legs.json", &legs.to_string());
    let gateway = collector(&service, Code::Unknown);
    let sign =
        format!("group sign legs.json --name deal --leg 0 --reference deal --url {}", gateway.url);
    assert_eq!(service.sumac(&sign, 0, ""), service.sumac(&sign, 0, ""));

    // Nor once the payment has had its receipt, which was long ago for all that the client knows.
    let paid = service.sumac(&format!("{PAY} 0.02 --reference car --json"), 0, "");
    let gateway = collector(&service, Code::Unknown);
    service.sumac(&format!("{PAY} 0.02 --reference car --url {}", gateway.url), 1, "may have run");
    let sent: serde_json::Value = gateway.copies()[0].parse().unwrap();
    assert_eq!(sent, paid.parse::<serde_json::Value>().unwrap()["request"]);
}

#[test]
fn the_signed_bytes_are_on_the_disk_before_they_are_sent_and_gone_after_the_answer() {
    let service = Service::paused_bank();
    let outbox = service.client.state.folder("outbox").path().to_owned();
    let stored = move || -> String {
        let folders = fs::read_dir(&outbox).unwrap().map(|folder| folder.unwrap().path());
        let files = folders.flat_map(|folder| fs::read_dir(folder).unwrap());
        files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect()
    };
    let stored_then = stored.clone();
    let gateway = Gateway::new(&service, move |call| match stored_then().contains(call.body) {
        true => call.forward(),
        false => problem(Code::Malformed),
    });
    service.sumac(&format!("{PAY} 0.01 --url {}", gateway.url), 0, "done");
    let table = service.save("in.csv", "from,to,asset,amount\nalice,bob,EUR,0.02\n");
    let stored_then = stored.clone();
    let gateway = Gateway::new(&service, move |call| {
        let signature = call.body.split("\"signature\"").nth(1).map(|rest| &rest[..90]);
        match signature.is_none_or(|signature| stored_then().contains(signature)) {
            true => call.forward(),
            false => problem(Code::Malformed),
        }
    });
    service.sumac(&format!("import {table} --url {}", gateway.url), 0, "1 done");
    assert_eq!((stored(), service.balance("bob")), (String::new(), 3));
}

#[test]
fn a_receipt_is_printed_before_any_further_call_and_a_failed_wait_leaves_a_repeat() {
    let service = Service::paused_bank();
    let has_paid = std::sync::atomic::AtomicBool::new(false);
    let gateway = Gateway::new(&service, move |call| {
        match has_paid.fetch_or(call.is_post(), std::sync::atomic::Ordering::Relaxed) {
            true => problem(Code::Unauthorized),
            false => call.forward(),
        }
    });
    let said =
        service.sumac(&format!("{PAY} 0.10 --wait proven --url {}", gateway.url), 1, "it has run");
    assert!(said.starts_with("done; alice has 0.90 EUR\nrequest 5 is executed"), "{said}");
    service.sumac(&format!("{PAY} 0.10"), 0, "a repeat");

    let full = fs::File::create("/dev/full").unwrap();
    expect(
        service.command(&format!("{PAY} 0.20")).stdout(Stdio::from(full)),
        1,
        "cannot be written",
    );
    service.sumac(&format!("{PAY} 0.20"), 0, "a repeat");
    assert_eq!(service.balance("bob"), 30);
}

#[test]
fn a_repeat_says_so_and_puts_its_balance_in_the_past() {
    let service = Service::paused_bank();
    for (line, status) in
        [("0.25 --reference rent", 0), ("9 --reference car", 3), ("0 --nonce 9", 0)]
    {
        let line = format!("{PAY} {line}");
        assert!(!service.sumac(&line, status, "alice has 0.75 EUR").contains("repeat"));
        service.sumac(&line, status, "alice then had 0.75 EUR (a repeat");
        service.sumac(&format!("{line} --json"), status, "\"repeat\": true");
    }
    let request = service.sign(&pay("alice", "bob", 1), nonce(20));
    let repeats =
        [(); 2].map(|()| service.client.send(std::slice::from_ref(&request)).unwrap()[0].repeat);
    assert_eq!(repeats, [false, true]);
}

#[test]
fn a_torn_record_is_passed_over_and_a_prepared_reference_keeps_its_bytes() {
    let mut service = Service::paused_bank();
    let operation = pay("alice", "bob", 1);
    let prepare = |service: &Service, reference: &str| {
        let terms = Terms { reference: Some(name(reference)), ..Terms::default() };
        service.client.prepare(&operation, terms, &signer(&operation)).unwrap()
    };
    let references = service.client.state.folder("references").path().to_owned();
    for file in 0..=255 {
        fs::write(references.join(format!("{file:02x}")), format!("\n{file:02x}{:030} 0 1", 0))
            .unwrap();
    }
    let [first, second] = ["first", "second"].map(|reference| prepare(&service, reference));
    service.restart(|options| options.service.paused = true);
    assert_eq!(prepare(&service, "second").signature, second.signature);

    // Once another request has taken its nonce, the first copy can never run.
    service.client.submit(&service.sign(&pay("alice", "bob", 2), nonce(first.nonce))).unwrap();
    assert!(prepare(&service, "first").nonce > second.nonce);
}
