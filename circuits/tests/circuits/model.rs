//! The ledger against a plain model, which undoes a failed group by going back to a copy.

use std::collections::{BTreeMap, BTreeSet};

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use sumac_apps::ledger::{
    AMOUNT, Ledger, Operation, Outcome,
    Verdict::{self, *},
    account_key, asset_key, hold_key,
};
use sumac_protocol::{F, field::low_u128, name::Name};
use sumac_testkit::{Rehearsal, test_key};

use crate::fixtures::*;

const ASSETS: [&str; 2] = ["EUR", "USD"];
const PEOPLE: [&str; 3] = ["alice", "bob", "carol"];

#[derive(Clone, Default)]
struct Model {
    /// By the key of an account or an asset.
    amounts: BTreeMap<F, u128>,
    /// The operation that made each open hold.
    holds: BTreeMap<u64, Operation>,
}

impl Model {
    fn pay(&mut self, from: F, to: F, taken: u128, given: u128) -> Result<(), Verdict> {
        self.amounts.get(&to).ok_or(UnknownRecipient)?;
        self.amounts.insert(from, self.amounts[&from].checked_sub(taken).ok_or(InsufficientFunds)?);
        self.amounts.insert(to, self.amounts[&to] + given);
        Result::Ok(())
    }

    /// Runs an operation as request `seq`, in a group that starts at `first`.
    fn run(&mut self, operation: &Operation, first: u64, seq: u64) -> Result<(), Verdict> {
        let asset = operation.asset().unwrap();
        let key = |account: &Name| account_key(asset, account);
        match operation {
            Operation::Issue { to, amount, .. } => {
                self.pay(asset_key(asset), key(to), amount.0, amount.0)
            }
            Operation::Retire { from, amount, .. } => {
                self.pay(key(from), asset_key(asset), amount.0, amount.0)
            }
            Operation::Transfer { from, to, amount, .. } => {
                self.pay(key(from), key(to), amount.0, amount.0)
            }
            Operation::Hold { from, to, amount, expires_after, .. } => {
                if self.amounts.contains_key(&key(to))
                    && expires_after.is_some_and(|last| seq > last)
                {
                    return Err(HoldExpired);
                }
                self.holds.insert(seq, operation.clone());
                self.pay(key(from), key(to), amount.0, 0)
            }
            Operation::Capture { hold, from, to, .. }
            | Operation::Void { hold, from, to, .. }
            | Operation::Release { hold, from, to, .. } => {
                let (held, expired) = match self.holds.remove(hold).filter(|_| *hold < first) {
                    Some(Operation::Hold { asset: a, from: f, to: t, amount, expires_after })
                        if (&a, &f, &t) == (asset, from, to) =>
                    {
                        (amount.0, expires_after.is_some_and(|last| seq > last))
                    }
                    _ => return Err(UnknownHold),
                };
                let captured = match operation {
                    Operation::Capture { .. } if expired => return Err(HoldExpired),
                    Operation::Release { .. } if !expired => return Err(HoldNotExpired),
                    Operation::Capture { amount, .. } => amount.map_or(held, |amount| amount.0),
                    _ => 0,
                };
                self.pay(key(from), key(from), 0, held.checked_sub(captured).ok_or(ExceedsHold)?)?;
                self.pay(key(from), key(to), 0, captured)
            }
            _ => unreachable!("it moves no funds"),
        }
    }

    fn run_all(&mut self, legs: &[Operation], first: u64) -> Vec<Verdict> {
        let mut after = self.clone();
        for (index, leg) in legs.iter().enumerate() {
            if let Err(refusal) = after.run(leg, first, first + index as u64) {
                return (0..legs.len())
                    .map(|i| if i == index { refusal } else { GroupFailed })
                    .collect();
            }
        }
        *self = after;
        vec![Ok; legs.len()]
    }

    /// An operation that is likely to be on the edge of what is allowed at about request `seq`.
    fn draw(&self, random: &mut SmallRng, seq: u64) -> Operation {
        let asset = ASSETS[usize::from(random.random_ratio(1, 4))];
        let [from, to] = [(); 2].map(|()| PEOPLE[random.random_range(0..PEOPLE.len())]);
        let stranger = if random.random_ratio(1, 30) { "nobody" } else { to };
        let amount = random.random_range(0..8) * 5;
        let expiry = random.random_ratio(2, 3).then(|| seq - 2 + random.random_range(0..20));
        let operation = match random.random_range(0..12) {
            0 | 1 => issue(stranger, amount),
            2 => retire(from, amount * 2),
            3..=5 => pay(from, stranger, amount * 2),
            6 | 7 => hold(from, stranger, amount, expiry),
            8 if random.random_ratio(1, 3) => void(seq - 1, from, to),
            kind => {
                let open = self.holds.iter().rev().nth(random.random_range(0..3));
                let Some((&number, Operation::Hold { asset, from, to, .. })) = open else {
                    return hold(from, to, amount, expiry);
                };
                let (from, to) = (from.as_str(), to.as_str());
                let finish = match kind {
                    8 => void(number, from, to),
                    9 => release(number, from, to),
                    _ => capture(number, from, to, (kind == 10).then_some(amount)),
                };
                return in_asset(asset.as_str(), &finish);
            }
        };
        in_asset(asset, &operation)
    }

    /// The amount under every key that has a live record, but the admin's.
    fn records(&self) -> BTreeMap<F, u128> {
        let record = |(&number, hold): (&u64, &Operation)| match hold {
            Operation::Hold { from, amount, .. } => (hold_key(number, from), amount.0),
            _ => unreachable!("it makes no hold"),
        };
        self.holds.iter().map(record).chain(self.amounts.clone()).collect()
    }
}

#[test]
fn random_groups_and_holds_do_what_the_model_does() {
    let (mut service, mut model) = (Rehearsal::<Ledger>::default(), Model::default());
    for asset in ASSETS {
        service.submit(&create(asset), &test_key("admin")).unwrap();
        model.amounts.insert(asset_key(&name(asset)), u128::MAX);
        for person in PEOPLE {
            service.submit(&in_asset(asset, &open(person)), &test_key("bank")).unwrap();
            model.amounts.insert(account_key(&name(asset), &name(person)), 0);
        }
    }

    let (mut random, mut seen) = (SmallRng::seed_from_u64(6), BTreeSet::new());
    for round in 0..700 {
        let first = service.steps.len() as u64 + 1;
        let count = [1, 1, 1, 2, 2, 3, 3, 4, 6, 8][random.random_range(0..10)];
        let legs: Vec<_> = (0..count).map(|i| model.draw(&mut random, first + i)).collect();
        let responses = match &legs[..] {
            [alone] => vec![service.submit(alone, &signer(alone)).unwrap()],
            _ => service.submit_group(&group("g", &legs)).unwrap(),
        };
        let results: Vec<_> =
            responses.iter().map(|r| Outcome::from_response(r).unwrap().result).collect();
        assert_eq!(results, model.run_all(&legs, first), "round {round}: {legs:#?}");
        seen.extend(results.iter().map(|&result| (count > 1, result as u8)));

        if count <= 3 && round % 20 == 0 {
            assert_eq!(LEDGER_BATCH.attempt(&service.batch(first, 3), &[]).broken, [].into());
        }
        service.next_epoch();
        let amount = |&key: &F| (key, low_u128(service.value(key)[AMOUNT]));
        let records: BTreeMap<_, _> = service.records.keys().skip(1).map(amount).collect();
        assert_eq!(records, model.records(), "round {round}: {legs:#?}");
    }
    // Alone and in groups, every result but `already_exists`; and `group_failed` only in groups.
    assert_eq!(seen.len(), 7 + 8, "{seen:?}");
}
