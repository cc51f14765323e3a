//! A bank's links, and the debits and credits that it is sent. No other bank is run.

use sumac_apps::payments::{Note, Operation, link_key};
use sumac_protocol::{
    F,
    encoding::{Amount, Element, Transcript},
    field::from_u128,
};

use super::accounts::{BALANCE, name};

/// The other banks. Each link has nonces of its own, so credits can come over this many connections.
pub const LINKS: u64 = 16;

fn hashed(what: &str, numbers: &[u64]) -> Element {
    Element(Transcript::new(what).list(numbers, |t, &number| t.number(number)).finish_in_field())
}

fn bank(link: u64) -> Element {
    hashed("bank", &[link % LINKS])
}

/// A link's key and fields. Its headroom is an account's balance.
pub fn link(link: u64, owner: F) -> (F, Vec<F>) {
    let bank = bank(link);
    (link_key(&name("asset", 0), bank), vec![owner, F::from(0), from_u128(BALANCE), bank.0])
}

pub fn debit(from: u64, to: u64, nonce: u64) -> Operation {
    let (bank, salt) = (bank(to), hashed("salt", &[from, nonce]));
    let (asset, from, to) = (name("asset", 0), name("account", from), name("account", to));
    Operation::Debit { asset, from, bank, to, amount: Amount(1), salt }
}

pub fn credit(link: u64, to: u64, nonce: u64) -> Operation {
    let (to, asset, salt) = (name("account", to), name("asset", 0), hashed("salt", &[link, nonce]));
    let note = Note { seq: nonce + 1, to, asset, amount: Amount(1), salt };
    Operation::Credit { bank: bank(link), epoch: 1, note }
}
