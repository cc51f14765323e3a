//! A published exchange under a new operator, who has the orders but not the index that finds them.

use serde_json::{Value, json};
use sumac_protocol::keys::KeySet;
use sumac_prover_daemon::{folder::Folder, ops::replica::ReplicaError};

use super::*;
use crate::{
    harness::results,
    published::{published_keys, replicate, succeed},
};

#[test]
fn a_new_operator_finds_each_orders_place_in_the_books_that_it_inherits() {
    let public = published_keys("exchange", 14);
    let old = Service::with(&public, |_| ());
    let book = [(Sell, 12), (Sell, 10), (Sell, 10), (Buy, 5)];
    let orders = book.map(|(side, price)| place("ann", "ORE", side, 1, price));
    for operation in founding(&["ORE"], &["ann"], 100).iter().chain(&orders) {
        run(&old.client, operation);
    }
    old.close();

    let scratch = tempfile::tempdir().unwrap();
    let folder = Folder::new(scratch.path().join("replica"));
    let (replica, followed) = replicate(&folder, &old.trace());
    followed.unwrap();
    let copy = |app, _: &KeySet, to: &_| {
        sumac_keys::adopt(app, &public.0, to, &|_, _, _, _| ()).map_err(ReplicaError::from)
    };
    let new = succeed(scratch, folder, replica.promote(copy).unwrap().takeover().unwrap());

    // None of these is at the head of its side, so each needs its predecessor.
    let [trader, base, quote] = ["ann", "ORE", "EUR"].map(name);
    let cancel = Operation::Cancel { trader, base, quote, side: Sell, order: 7 };
    let later = [cancel, place("ann", "ORE", Sell, 1, 10), place("ann", "ORE", Buy, 1, 4)];
    assert_eq!(results(&later.map(|operation| run(&new.client, &operation))), ["ok"; 3]);

    // Ann's free balance is right, and her escrow counts only the order that is new.
    let balances: Vec<Value> = list(&new.client, "ann", "/balances");
    assert_eq!(balances[1], json!({ "asset": "ORE", "free": "97", "escrowed": "1" }));
}
