//! Many threads on few accounts, against a plain ledger that runs the receipts' order one at a time.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Barrier,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use serde_json::json;
use sumac_apps::ledger::{Operation, account_key};
use sumac_framework::app::Terms;
use sumac_protocol::{encoding::Amount, name::Name};
use sumac_prover_daemon::RecordFilter;
use sumac_storage::{Key, Record};
use sumac_wire::{Code, ReceiptReport};

use crate::harness::*;

const ACCOUNTS: [&str; 4] = ["a", "ab", "b", "late"];

#[derive(Default)]
struct Reference {
    balances: BTreeMap<Name, u128>,
    supply: u128,
}

impl Reference {
    /// The result, and the signer's balance.
    fn run(&mut self, operation: &Operation) -> (&'static str, u128) {
        let (from, to, amount) = match operation {
            Operation::CreateAsset { .. } => return ("ok", 0),
            Operation::OpenAccount { account, .. } => {
                let result =
                    if self.balances.contains_key(account) { "already_exists" } else { "ok" };
                self.balances.entry(account.clone()).or_default();
                return (result, u128::MAX - self.supply);
            }
            Operation::Issue { to, amount, .. } => (None, Some(to), amount.0),
            Operation::Transfer { from, to, amount, .. } => (Some(from), Some(to), amount.0),
            Operation::Retire { from, amount, .. } => (Some(from), None, amount.0),
            Operation::Read { account, .. } => return ("ok", self.balances[account]),
            _ => unreachable!("no test sends it"),
        };
        let funds =
            |ledger: &Self| from.map_or(u128::MAX - ledger.supply, |from| ledger.balances[from]);
        if to.is_some_and(|to| !self.balances.contains_key(to)) {
            return ("unknown_recipient", funds(self));
        }
        if funds(self) < amount {
            return ("insufficient_funds", funds(self));
        }
        match from {
            Some(from) => *self.balances.get_mut(from).unwrap() -= amount,
            None => self.supply += amount,
        }
        match to {
            Some(to) => *self.balances.get_mut(to).unwrap() += amount,
            None => self.supply -= amount,
        }
        ("ok", funds(self))
    }
}

fn random_operation(rng: &mut SmallRng) -> Operation {
    let [from, to] = [(); 2].map(|()| ACCOUNTS[rng.random_range(0..ACCOUNTS.len())]);
    let amount = [0, 1, 40, 75, (1 << 53) + 1, u128::MAX / 2, u128::MAX][rng.random_range(0..7)];
    match rng.random_range(0..20) {
        0 => open(to),
        1..=4 => issue(to, amount),
        5 | 6 => Operation::Retire { asset: name("EUR"), from: name(from), amount: Amount(amount) },
        7 => Operation::Read { asset: name("EUR"), account: name(from) },
        8 | 9 => pay(from, "nobody", amount),
        _ => pay(from, to, amount),
    }
}

/// Sends `each` requests from each of twelve threads, with colliding nonces, near expiries and seals
/// among them. Checks every receipt and balance, and returns the number of requests that ran.
fn storm(service: &Service, seed: u64, each: usize) -> u64 {
    let opening = [create(), open("a"), open("ab"), open("b"), issue("a", 100)];
    let mut reports: Vec<ReceiptReport> =
        opening.iter().map(|operation| service.run(operation)).collect();
    let clock = AtomicU64::new(5);
    let client = |thread: u64| {
        let mut rng = SmallRng::seed_from_u64(seed + thread);
        let mut send = |round: usize| {
            if thread < 3 && round == (thread as usize + 1) * each / 4 {
                service.client.api.seal().unwrap();
            }
            let now = clock.fetch_add(1, Ordering::Relaxed);
            let valid_until =
                rng.random_bool(0.1).then(|| now.saturating_sub(rng.random_range(0..20)));
            let terms = Terms { valid_until, ..nonce(now + rng.random_range(0..4)) };
            match service.client.submit(&service.sign(&random_operation(&mut rng), terms)) {
                Ok(report) => Some(report),
                error => {
                    use sumac_wire::Code::{BadSignature, Expired, NonceTooOld, NonceUsed};
                    assert!([BadSignature, Expired, NonceTooOld, NonceUsed].contains(&code(error)));
                    None
                }
            }
        };
        (0..each).filter_map(&mut send).collect::<Vec<_>>()
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..12).map(|thread| scope.spawn(move || client(thread))).collect();
        reports.extend(threads.into_iter().flat_map(|thread| thread.join().unwrap()));
    });

    reports.sort_by_key(|report| report.receipt.seq);
    reports.dedup_by(|a, b| a.receipt == b.receipt);
    let mut reference = Reference::default();
    for (report, seq) in reports.iter().zip(1..) {
        let (result, balance) =
            reference.run(&serde_json::from_str(report.request.operation.get()).unwrap());
        let expected = json!({ "result": result, "balance": balance.to_string() });
        assert_eq!((report.receipt.seq, &report.outcome), (seq, &expected));
        assert!(report.request.valid_until.is_none_or(|last| seq <= last));
    }
    for (account, balance) in reference.balances {
        assert_eq!(service.balance(account.as_str()), balance);
    }
    assert_eq!(service.client.api.health().unwrap().executed, reports.len() as u64);
    assert!(reports.len() > 6 * each, "too few ran to show anything");
    reports.len() as u64
}

#[test]
fn thousands_of_concurrent_requests_match_the_reference() {
    for seed in [100, 200] {
        let service = Service::with(&LEDGER_KEYS, |o| {
            (o.service.paused, o.service.max_backlog) = (true, Some(u64::MAX))
        });
        storm(&service, seed, 150);
    }
}

#[test]
fn operator_keys_unchecked_is_admitted_is_proved_while_requests_go_on() {
    let service = Service::with(&LARGER_LEDGER_KEYS, |_| ());
    let requests = storm(&service, 300, 12);
    service.close();
    let report = verify(&service.trace()).unwrap();
    assert!(report.is_complete() && report.progress.epochs > 1);
    assert_eq!(report.progress.requests, requests);
}

#[test]
fn single_calls_that_run_together_each_get_their_own_answer() {
    /// Stands for an app with a bug that only some requests meet.
    struct Panics;

    impl RecordFilter for Panics {
        fn read(&self, key: &Key, record: Option<Record>) -> Option<Record> {
            assert_ne!(*key, account_key(&name("EUR"), &name("bug")).to_bytes_be());
            record
        }
    }

    let service = &Service::bank(|o| {
        (o.service.paused, o.service.filter) = (true, Some(Arc::new(Panics) as _))
    });
    let together = &Barrier::new(60);
    let call = move |number: u64| {
        let (to, valid_until, error) = match number % 3 {
            0 => ("bob", None, None),
            1 => ("bob", Some(1), Some(Code::Expired)),
            _ => ("bug", None, Some(Code::Unknown)),
        };
        let request = service.sign(&pay("alice", to, 1), Terms { valid_until, ..nonce(number) });
        together.wait();
        match (service.client.submit(&request), error) {
            (answer, None) => assert_eq!(answer.unwrap().request.nonce, number),
            (answer, Some(error)) => assert_eq!(code(answer), error),
        }
    };
    thread::scope(|scope| (0..60).for_each(|number| _ = scope.spawn(move || call(number))));
    assert_eq!((service.executed(), service.balance("bob")), (24, 20));
}
