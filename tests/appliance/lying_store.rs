//! A daemon whose store lies cannot close an epoch. What stops it is the verifier, or a circuit.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use sumac_apps::ledger::account_key;
use sumac_prover_daemon::RecordFilter;
use sumac_storage::{Key, Record};
use sumac_wire::Code;

use crate::harness::*;

#[derive(Clone, Copy, PartialEq)]
enum Lie {
    Stale,
    HiddenFromRequests,
    HiddenFromAudit,
    Doubled,
    /// Hidden from a request, which then makes a second; the audit is shown both, so that all cancels.
    Forked,
}

struct Liar {
    lie: Lie,
    key: Key,
    lying: AtomicBool,
    remembered: Mutex<Option<Record>>,
}

impl RecordFilter for Liar {
    fn read(&self, key: &Key, record: Option<Record>) -> Option<Record> {
        if *key != self.key {
            return record;
        }
        let mut remembered = self.remembered.lock().unwrap();
        match (self.lying.load(Ordering::SeqCst), self.lie) {
            (true, Lie::Stale) => remembered.clone(),
            (true, Lie::HiddenFromRequests | Lie::Forked) => (*remembered = record, None).1,
            _ => (remembered.clone_from(&record), record).1,
        }
    }

    fn audit(&self, key: &Key, record: Record) -> Vec<Record> {
        match self.lie {
            _ if *key != self.key => vec![record],
            Lie::HiddenFromAudit => Vec::new(),
            Lie::Doubled => vec![record; 2],
            Lie::Forked => vec![record, self.remembered.lock().unwrap().clone().unwrap()],
            _ => vec![record],
        }
    }
}

fn key(account: &str) -> Key {
    account_key(&name("EUR"), &name(account)).to_bytes_be()
}

/// Two payments to bob, with a lie about bob's record. Returns the second's result.
fn assert_halts(lie: Lie, words: &str) -> String {
    let liar =
        Arc::new(Liar { lie, key: key("bob"), lying: false.into(), remembered: None.into() });
    let service = Service::bank(|options| options.service.filter = Some(liar.clone()));
    service.run(&pay("alice", "bob", 60));
    liar.lying.store(true, Ordering::SeqCst);
    let result = service.run(&pay("alice", "bob", 10)).outcome["result"].to_string();

    let reason = service.try_close().expect("the epoch closed");
    assert!(reason.contains(words), "{reason}");
    assert_eq!(
        code(service.client.submit(&service.sign(&pay("alice", "alice", 0), nonce(9)))),
        Code::Halted
    );
    let report = verify(&service.trace()).unwrap();
    assert_eq!((report.progress.epochs, report.is_complete()), (0, false));
    result
}

#[test]
fn a_stale_balance_fails_check_4() {
    assert_eq!(assert_halts(Lie::Stale, "epoch 1 fails check 4"), "\"ok\"");
}

#[test]
fn a_record_hidden_from_a_request_fails_check_4() {
    assert_eq!(
        assert_halts(Lie::HiddenFromRequests, "epoch 1 fails check 4"),
        "\"unknown_recipient\""
    );
}

#[test]
fn a_record_hidden_from_the_audit_fails_check_4() {
    assert_halts(Lie::HiddenFromAudit, "epoch 1 fails check 4");
}

#[test]
fn a_doubled_record_cannot_be_audited_even_if_the_sums_cancel() {
    let words = by_protocol("keys rise", "epoch 1 fails check 4");
    assert_halts(Lie::Doubled, words);
    assert_halts(Lie::Forked, words);
}

#[test]
fn a_balance_put_back_by_whoever_has_the_stores_key_between_epochs_fails_check_4() {
    let mut service = Service::bank(|_| ());
    let rewrite = |service: &mut Service, record: Option<Record>| {
        service.stop();
        let store = service.folder.open_store().unwrap();
        let before = store.record(&key("alice")).unwrap();
        store.preload(&Vec::from_iter(record.map(|record| (key("alice"), record)))).unwrap();
        drop(store);
        service.restart(|_| ());
        before
    };
    let rich = rewrite(&mut service, None);
    service.run(&pay("alice", "bob", 100));
    service.close();
    rewrite(&mut service, rich);
    assert_eq!(service.run(&pay("alice", "bob", 99)).outcome["result"], "ok");
    assert!(service.try_close().unwrap().contains("epoch 2 fails check 4"));
    assert_eq!(verify(&service.trace()).unwrap().progress.epochs, 1);
}

also_on_protocol_2!(
    a_stale_balance_fails_check_4,
    a_record_hidden_from_a_request_fails_check_4,
    a_record_hidden_from_the_audit_fails_check_4,
    a_doubled_record_cannot_be_audited_even_if_the_sums_cancel,
    a_balance_put_back_by_whoever_has_the_stores_key_between_epochs_fails_check_4,
);
