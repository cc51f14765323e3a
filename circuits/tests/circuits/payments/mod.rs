//! The payment network: a bank's rules, its cheats, and the check over several banks' lists.

pub mod cheats;
mod network;
mod rules;

use std::sync::LazyLock;

use sumac_apps::{
    ledger::{self, account_key},
    payments::{AMOUNT, Note, Operation, Outcome, Payments, Verdict, link_key, salt},
};
use sumac_framework::app::App;
use sumac_protocol::{
    F,
    encoding::{Amount, Element},
    field::low_u128,
    service::Identity,
};
use sumac_testkit::{Matrices, Rehearsal, test_key};

use crate::fixtures::{self, name, slots};

type Bank = Rehearsal<Payments>;

static SLOT: LazyLock<Matrices> = LazyLock::new(|| slots::<Payments>(1));

/// Bank 1 is the one that a `Kit` runs.
fn identity(bank: u64) -> Identity {
    Identity::new(test_key("admin").public().to_field(), F::from(bank))
}

fn id(bank: u64) -> Element {
    Element::from(identity(bank).id)
}

/// The bank's operation that is written as this one of the ledger's.
fn same(operation: ledger::Operation) -> Operation {
    operation.try_into().unwrap()
}

fn link(bank: Element) -> Operation {
    Operation::Link { asset: name("EUR"), bank, owner: test_key("link").public() }
}

fn raise(bank: u64, amount: u128) -> Operation {
    Operation::RaiseLimit { asset: name("EUR"), bank: id(bank), amount: Amount(amount) }
}

fn lower(bank: u64, amount: u128) -> Operation {
    Operation::LowerLimit { asset: name("EUR"), bank: id(bank), amount: Amount(amount) }
}

fn note(seq: u64, to: &str, amount: u128) -> Note {
    let salt = salt(&test_key("alice"), id(1), &name("EUR"), &name("alice"), &name(to));
    Note { seq, to: name(to), asset: name("EUR"), amount: Amount(amount), salt }
}

/// Alice's payment whose note is `note(seq, to, amount)`.
fn debit(bank: Element, to: &str, amount: u128) -> Operation {
    let Note { to, asset, amount, salt, .. } = note(0, to, amount);
    Operation::Debit { asset, from: name("alice"), bank, to, amount, salt }
}

fn credit(bank: u64, note: &Note) -> Operation {
    Operation::Credit { bank: id(bank), epoch: 1, note: note.clone() }
}

fn turn_away(bank: u64, note: &Note) -> Operation {
    Operation::Return { bank: id(bank), epoch: 1, note: note.clone() }
}

fn refund(bank: u64, note: &Note) -> Operation {
    Operation::Refund { bank: id(bank), epoch: 1, note: note.clone() }
}

fn settle(bank: u64, note: &Note) -> Operation {
    Operation::Settle { bank: id(bank), epoch: 1, note: note.clone() }
}

/// The name of the key that is entitled to `operation`.
fn signer(operation: &Operation) -> &str {
    use Operation::*;
    match operation {
        CreateAsset { .. } | AppointRelay { .. } => "admin",
        Transfer { from, .. } | Retire { from, .. } | Debit { from, .. } => from.as_str(),
        Read { account, .. } | RotateKey { account: Some(account), .. } => account.as_str(),
        Credit { .. } | Refund { .. } | Settle { .. } => "link",
        Return { .. } => "relay",
        _ => "bank",
    }
}

/// After these alice has 100 and bob nothing, and `peer` can pay in 50.
fn founding(peer: u64) -> [Operation; 7] {
    [
        same(fixtures::create("EUR")),
        same(fixtures::open("alice")),
        same(fixtures::open("bob")),
        same(fixtures::issue("alice", 100)),
        Operation::AppointRelay { owner: test_key("relay").public() },
        link(id(peer)),
        raise(peer, 50),
    ]
}

/// The sequence number of the first request after those.
const NEXT: u64 = 8;

/// Bank `own`, with a link to `peer`, after `operations`.
fn bank(own: u64, peer: u64, operations: &[Operation]) -> Bank {
    let mut bank = Bank::new(identity(own));
    for operation in founding(peer).iter().chain(operations) {
        run(&mut bank, operation);
    }
    bank
}

fn run(bank: &mut Bank, operation: &Operation) -> Outcome {
    Outcome::from_response(&bank.submit(operation, &test_key(signer(operation))).unwrap()).unwrap()
}

/// The same, and checks the witness against the constraints.
fn proved(bank: &mut Bank, operation: &Operation) -> (Verdict, Option<Element>) {
    let Outcome { result, note, .. } = run(bank, operation);
    assert_eq!(SLOT.attempt(&bank.latest(), &[]).broken, [].into());
    (result, note)
}

/// What alice and bob have, and the headroom of the link to `peer`.
fn funds(bank: &Bank, peer: u64) -> [u128; 3] {
    let [alice, bob] = ["alice", "bob"].map(|account| account_key(&name("EUR"), &name(account)));
    [alice, bob, link_key(&name("EUR"), id(peer))].map(|key| low_u128(bank.value(key)[AMOUNT]))
}

fn home(operation: &Operation) -> F {
    Payments::encode(operation).unwrap().home
}
