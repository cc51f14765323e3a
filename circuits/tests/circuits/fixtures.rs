//! What the tests share: small circuits, operations, and services with a little history.

use std::sync::LazyLock;

use sumac_apps::{
    kv::{self, Access, Kv4, Value},
    ledger::{AMOUNT, Ledger, Operation, Outcome, Verdict, account_key},
};
use sumac_circuits::{api::Cs, circuit::Circuit, request::RequestCircuit};
use sumac_framework::app::{App, Erased};
use sumac_protocol::{F, encoding::Amount, field::low_u128, name::Name, signature::SecretKey};
use sumac_testkit::{Matrices, Rehearsal, test_key};

/// A circuit that is one function.
pub struct Gadget<D>(D);

pub fn gadget<D: Fn(Cs<'_>)>(define: D) -> Gadget<D> {
    Gadget(define)
}

impl<D: Fn(Cs<'_>)> Circuit for Gadget<D> {
    type Output = ();

    fn define(&self, cs: Cs<'_>) {
        self.0(cs);
    }
}

pub fn slots<A: App>(capacity: usize) -> Matrices {
    Matrices::compile(&RequestCircuit::blank(Erased::<A>::APP, capacity))
}

pub static LEDGER_SLOT: LazyLock<Matrices> = LazyLock::new(|| slots::<Ledger>(1));
pub static LEDGER_BATCH: LazyLock<Matrices> = LazyLock::new(|| slots::<Ledger>(3));
pub static KV_SLOT: LazyLock<Matrices> = LazyLock::new(|| slots::<Kv4>(1));

pub fn name(text: &str) -> Name {
    text.parse().unwrap()
}

pub fn create(asset: &str) -> Operation {
    Operation::CreateAsset { asset: name(asset), owner: test_key("bank").public(), decimals: 2 }
}

pub fn open(account: &str) -> Operation {
    let owner = test_key(account).public();
    Operation::OpenAccount { asset: name("EUR"), account: name(account), owner }
}

pub fn issue(to: &str, amount: u128) -> Operation {
    Operation::Issue { asset: name("EUR"), to: name(to), amount: Amount(amount) }
}

pub fn pay(from: &str, to: &str, amount: u128) -> Operation {
    Operation::Transfer {
        asset: name("EUR"),
        from: name(from),
        to: name(to),
        amount: Amount(amount),
    }
}

pub fn retire(from: &str, amount: u128) -> Operation {
    Operation::Retire { asset: name("EUR"), from: name(from), amount: Amount(amount) }
}

pub fn hold(from: &str, to: &str, amount: u128, expires_after: Option<u64>) -> Operation {
    let (asset, from, to, amount) = (name("EUR"), name(from), name(to), Amount(amount));
    Operation::Hold { asset, from, to, amount, expires_after }
}

pub fn capture(hold: u64, from: &str, to: &str, amount: Option<u128>) -> Operation {
    let (asset, from, to, amount) = (name("EUR"), name(from), name(to), amount.map(Amount));
    Operation::Capture { asset, hold, from, to, amount }
}

pub fn void(hold: u64, from: &str, to: &str) -> Operation {
    Operation::Void { asset: name("EUR"), hold, from: name(from), to: name(to) }
}

pub fn release(hold: u64, from: &str, to: &str) -> Operation {
    Operation::Release { asset: name("EUR"), hold, from: name(from), to: name(to) }
}

/// The same operation in another asset.
pub fn in_asset(asset: &str, operation: &Operation) -> Operation {
    let mut json = serde_json::json!(operation);
    json["asset"] = asset.into();
    serde_json::from_value(json).unwrap()
}

/// The key that signs an operation which moves funds.
pub fn signer(operation: &Operation) -> SecretKey {
    use Operation::{Capture, Hold, Release, Retire, Transfer, Void};
    match operation.action() {
        Transfer { from, .. } | Retire { from, .. } | Hold { from, .. } | Release { from, .. } => {
            test_key(from.as_str())
        }
        Capture { to, .. } | Void { to, .. } => test_key(to.as_str()),
        _ => test_key("bank"),
    }
}

/// The legs of a group, each with its signer.
pub fn group(group: &str, legs: &[Operation]) -> Vec<(Operation, SecretKey)> {
    let legs = Operation::group(&name(group), legs).into_iter();
    legs.map(|leg| (leg.clone(), signer(&leg))).collect()
}

pub fn balance(service: &Rehearsal<Ledger>, asset: &str, account: &str) -> u128 {
    low_u128(service.value(account_key(&name(asset), &name(account)))[AMOUNT])
}

pub fn verdict(response: &[F]) -> Verdict {
    Outcome::from_response(response).unwrap().result
}

pub fn rotate(asset: Option<&str>, account: Option<&str>, to: &str) -> Operation {
    let owner = test_key(to).public();
    Operation::RotateKey { asset: asset.map(name), account: account.map(name), owner }
}

/// A ledger in which alice has 100 and bob nothing, after four requests.
pub fn bank() -> Rehearsal<Ledger> {
    let mut service = Rehearsal::default();
    service.submit(&create("EUR"), &test_key("admin")).unwrap();
    for operation in [open("alice"), open("bob"), issue("alice", 100)] {
        service.submit(&operation, &test_key("bank")).unwrap();
    }
    service
}

pub fn register(client: &str) -> kv::Operation {
    kv::Operation::RegisterClient { client: name(client), owner: test_key(client).public() }
}

pub fn transact(accesses: &[Access]) -> kv::Operation {
    kv::Operation::Transact { client: name("carol"), accesses: accesses.to_vec() }
}

pub fn get(key: &str, if_version: Option<u64>) -> Access {
    Access::Get { key: name(key), if_version }
}

pub fn put(key: &str, value: &str) -> Access {
    Access::Put { key: name(key), value: Value::Text(value.into()), if_version: None }
}

/// A store with the client carol, and the item `a` at version 2.
pub fn store() -> Rehearsal<Kv4> {
    let mut service = Rehearsal::default();
    service.submit(&register("carol"), &test_key("admin")).unwrap();
    service.submit(&transact(&[put("a", "one")]), &test_key("carol")).unwrap();
    service
}
