//! What makes a client sign again, or believe in a nonce.

use std::{fs, thread};

use sumac_apps::{built_in, ledger::account_key};
use sumac_framework::app::Terms;
use sumac_protocol::{F, operator::Operator, receipt::Receipt, signature::SecretKey};
use sumac_sdk::{Api, Client};
use sumac_testkit::test_key;
use sumac_wire::{Code, ReceiptReport};

use super::PAY;
use crate::{
    gateway::{Call, Gateway, problem},
    harness::*,
};

/// Makes the operator's receipts for requests of alice's that `key` signs and that never ran.
fn forger(service: &Service, key: SecretKey) -> impl Fn(u64) -> ReceiptReport + use<> {
    let operator = Operator::from_seed(service.folder.secret("operator.key").unwrap().expose());
    let (client, model) = (service.client.clone(), service.run(&pay("bob", "bob", 0)));
    move |number| {
        let request = client.sign(&pay("alice", "bob", 0), nonce(number), &key).unwrap();
        let (id, response) = (client.id_of(&request).unwrap().0, [F::default(); 2]);
        let receipt =
            Receipt::sign(client.service.into(), 99, id, &response, F::default(), &operator);
        ReceiptReport { receipt, request: request.into(), ..model.clone() }
    }
}

fn nonce_asked(call: &Call<'_>) -> Option<u64> {
    call.target.split_once("&nonce=")?.1.parse().ok()
}

/// Says that every nonce is used, and shows what `rival` makes as its receipt.
fn contester(service: &Service, rival: impl Fn(u64) -> ReceiptReport + Send + 'static) -> Gateway {
    Gateway::new(service, move |call| match nonce_asked(call) {
        Some(nonce) => (200, serde_json::to_string(&rival(nonce)).unwrap()),
        None if call.is_post() => problem(Code::NonceUsed),
        None => call.forward(),
    })
}

#[test]
fn a_rival_that_the_payer_did_not_sign_gets_no_second_copy() {
    let service = Service::paused_bank();
    let alice = signer(&pay("alice", "bob", 0)).public();
    type Change = fn(&mut ReceiptReport, sumac_protocol::signature::PublicKey);
    let lies: [(Change, &str); 3] = [
        (|_, _| (), "this key did not sign it"),
        (|rival, alice| rival.request.signer = Some(alice), "not signed by the key that it names"),
        (|rival, _| (rival.request.signer, rival.request.signature) = (None, None), "not signed"),
    ];
    for (amount, (change, words)) in lies.into_iter().enumerate() {
        let forge = forger(&service, test_key("operator"));
        let gateway = contester(&service, move |nonce| {
            let mut rival = forge(nonce);
            change(&mut rival, alice);
            rival
        });
        service.sumac(&format!("{PAY} {amount} --url {}", gateway.url), 1, words);
        assert_eq!(gateway.copies().len(), 1);
    }
}

#[test]
fn a_true_rival_serves_once_and_is_kept() {
    let service = Service::paused_bank();
    let rival = service.run(&pay("alice", "bob", 1));
    let shown = rival.clone();
    let gateway = Gateway::new(&service, move |call| {
        if call.target.starts_with("/v1/homes/") && !call.target.contains("receipts") {
            call.alter(|home| home["next_nonce"] = 0.into())
        } else if nonce_asked(call).is_some() {
            (200, serde_json::to_string(&shown).unwrap())
        } else if call.is_post() {
            problem(Code::NonceUsed)
        } else {
            call.forward()
        }
    });
    for _ in 0..2 {
        service.sumac(&format!("{PAY} 0.05 --url {}", gateway.url), 1, "another request's receipt");
    }
    assert_eq!(gateway.copies().len(), 2);
    let kept =
        service.client.state.folder("rivals").path().join(format!("{}.json", rival.receipt.id));
    let kept: ReceiptReport = serde_json::from_slice(&fs::read(kept).unwrap()).unwrap();
    assert_eq!(kept.receipt, rival.receipt);
}

#[test]
fn a_true_rival_is_believed_after_a_twin_call_has_removed_the_envelope() {
    let service = Service::paused_bank();
    let (client, rival) = (service.client.clone(), service.sign(&pay("alice", "bob", 1), nonce(0)));
    let gateway = Gateway::new(&service, move |call| {
        if call.is_post() && !client.submit(&rival).unwrap().repeat {
            for folder in fs::read_dir(client.state.folder("outbox").path()).unwrap() {
                let envelopes = fs::read_dir(folder.unwrap().path()).unwrap();
                envelopes.for_each(|file| fs::remove_file(file.unwrap().path()).unwrap());
            }
        }
        call.forward()
    });
    service.sumac(&format!("{PAY} 0.05 --reference rent --url {}", gateway.url), 0, "done");
    assert_eq!((gateway.copies().len(), service.balance("bob")), (2, 6));
}

#[test]
fn a_request_that_runs_while_it_is_prepared_again_is_not_its_own_rival() {
    let (service, rent) = (Service::paused_bank(), pay("alice", "bob", 5));
    let terms = || Terms { reference: Some(name("rent")), ..Terms::default() };
    let first = service.client.prepare(&rent, terms(), &signer(&rent)).unwrap();
    let (holder, copy) = (service.client.clone(), first.clone());
    let gateway = Gateway::new(&service, move |call| {
        if nonce_asked(call).is_some() {
            holder.submit(&copy).unwrap();
        }
        call.forward()
    });
    let client = with_state(Client::connect(Api::new(&gateway.url, None), &built_in()).unwrap());
    let again = client.prepare(&rent, terms(), &signer(&rent)).unwrap();
    assert_eq!((again.nonce, service.balance("bob")), (first.nonce, 5));
}

#[test]
fn a_payment_that_the_new_key_signed_too_early_goes_through_after_the_rotation() {
    let service = Service::paused_bank();
    service.sumac("keygen new.key", 0, "");
    service.sumac(&format!("{PAY} 0.05 --key new.key"), 1, "has another key");
    service.sumac("rotate-key --asset EUR --account alice --new-key new.key", 0, "done");
    service.sumac(&format!("{PAY} 0.05 --key new.key"), 0, "alice has 0.95 EUR");
}

#[test]
#[ignore = "its pauses take half a minute"]
fn a_payment_is_signed_a_bounded_number_of_times() {
    let service = Service::paused_bank();
    let gateway = contester(&service, forger(&service, signer(&pay("alice", "bob", 0))));
    service.sumac(&format!("{PAY} 0.05 --url {}", gateway.url), 1, "took this request's nonce");
    assert_eq!(gateway.copies().len(), 24);
}

#[test]
fn a_next_nonce_that_would_use_up_an_account_needs_the_accounts_own_signature() {
    let service = Service::paused_bank();
    service.save("in.csv", "from,to,asset,amount\nalice,bob,EUR,0.02\n");
    service.save(
        "legs.json",
        &serde_json::json!([pay("alice", "bob", 1), pay("bob", "alice", 1)]).to_string(),
    );
    let lines =
        [&format!("{PAY} 0.01"), "import in.csv", "group sign legs.json --name deal --leg 0"];
    for (claimed, with_receipt) in [(1_000_000, false), ((1 << 48) - 1, true)] {
        let forge = forger(&service, test_key("operator"));
        let gateway = Gateway::new(&service, move |call| match nonce_asked(call) {
            Some(nonce) if with_receipt => (200, serde_json::to_string(&forge(nonce)).unwrap()),
            None if call.target.starts_with("/v1/homes/") && !call.target.contains("receipts") => {
                call.alter(|home| home["next_nonce"] = u64::into(claimed))
            }
            _ => call.forward(),
        });
        for line in lines {
            service.sumac(
                &format!("{line} --url {}", gateway.url),
                1,
                "says that the next nonce is",
            );
        }
        assert_eq!(gateway.copies(), [""; 0]);
    }

    service.client.submit(&service.sign(&pay("alice", "bob", 0), nonce(1 << 47))).unwrap();
    service.sumac(&format!("{PAY} 0.01 --json"), 0, &format!("\"nonce\": {}", (1u64 << 47) + 1));
}

#[test]
fn commands_and_an_import_that_pay_from_one_account_at_once_all_succeed() {
    let service = Service::bank(|options| {
        (options.service.paused, options.service.max_backlog) = (true, Some(u64::MAX))
    });
    service.run(&issue("alice", 1000));
    service
        .save("in.csv", &format!("from,to,asset,amount\n{}", "alice,bob,EUR,0.02\n".repeat(100)));
    service.sumac("asset --asset EUR", 0, "EUR has 2 decimals");
    let mut lines = vec![format!("{PAY} 0.01"); 12];
    lines.extend((0..12).map(|number| format!("{PAY} 0.01 --reference r{}", number % 6)));
    lines.insert(6, "import in.csv".to_owned());
    let commands: Vec<_> = lines.iter().map(|line| service.command(line)).collect();
    thread::scope(|scope| {
        for mut command in commands {
            scope.spawn(move || expect(&mut command, 0, "done"));
        }
    });
    assert_eq!(service.balance("bob"), 12 + 6 + 200);
}

#[test]
fn a_homes_receipts_come_by_nonce_or_by_the_start_of_their_references() {
    let service = Service::paused_bank();
    for (number, reference) in [(7, "b-2"), (3, "a"), (5, "b-1"), (9, "c")] {
        let terms = Terms { reference: Some(name(reference)), ..nonce(number) };
        service.client.submit(&service.sign(&pay("alice", "bob", 1), terms)).unwrap();
    }
    let home = account_key(&name("EUR"), &name("alice"));
    let path = format!("/homes/{}/receipts", sumac_protocol::encoding::Element(home));
    let nonces = |prefix: Option<&str>| {
        let (mut nonces, mut cursor) = (Vec::new(), None::<String>);
        loop {
            let given = [("limit", Some("1")), ("prefix", prefix), ("cursor", cursor.as_deref())];
            let query: Vec<_> =
                given.iter().filter_map(|&(name, value)| Some((name, value?))).collect();
            let page: sumac_framework::app::Page<ReceiptReport> =
                service.client.api.get(&path, &query).unwrap();
            nonces.extend(
                page.items.iter().map(|report| service.client.check(report).unwrap().nonce),
            );
            let Some(next) = page.next else { return nonces };
            cursor = Some(next);
        }
    };
    assert_eq!([nonces(None), nonces(Some("b-"))], [vec![3, 5, 7, 9], vec![5, 7]]);
    let astray =
        service.client.api.get::<serde_json::Value>(&path, &[("prefix", "b-"), ("cursor", "a")]);
    assert_eq!(code(astray), Code::Malformed);
}
