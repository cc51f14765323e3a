//! The records that a service starts with, and the requests that it is sent.

mod accounts;
mod exchange;
mod payments;

use std::collections::HashMap;

use anyhow::Result;
use clap::ValueEnum;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde::{Deserialize, Serialize};
use serde_json::to_value;
use strum::Display;
use sumac_apps::{
    exchange::Exchange,
    kv::{self, Access, Kv, Kv1, Value},
    ledger::{self, Ledger},
    payments::Payments,
};
use sumac_framework::app::{AnyApp, App, Erased, Terms};
use sumac_protocol::{
    F, encoding::Amount, field::from_u128, service::ServiceId, signature::SecretKey,
};
use sumac_testkit::test_key;

use accounts::{BALANCE, name};

/// What every request of a run does.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum, Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Workload {
    /// Gets of 16 distinct keys
    KvGet,
    /// Puts of 16 distinct keys
    KvPut,
    /// A get of one key
    Kv1Get,
    /// A put of one key
    Kv1Put,
    /// A payment between two accounts
    Transfer,
    /// A payment to another bank
    Debit,
    /// A payment from another bank
    Credit,
    /// A limit order, with the matches that it forces
    Order,
}

impl Workload {
    pub(crate) fn app(self) -> &'static dyn AnyApp {
        match self {
            Self::KvGet | Self::KvPut => Erased::<Kv>::APP,
            Self::Kv1Get | Self::Kv1Put => Erased::<Kv1>::APP,
            Self::Transfer => Erased::<Ledger>::APP,
            Self::Debit | Self::Credit => Erased::<Payments>::APP,
            Self::Order => Erased::<Exchange>::APP,
        }
    }

    /// The operations that one request counts for.
    pub(crate) fn operations(self) -> usize {
        if matches!(self, Self::KvGet | Self::KvPut) { 16 } else { 1 }
    }
}

/// How a request's keys are chosen.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum, Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Distribution {
    /// All alike
    Uniform,
    /// The key of rank k in proportion to 1/k
    Zipf,
    /// Uniform, but every request has the first key too: all pay one account.
    #[value(hide = true)]
    Hot,
}

/// A request, before it is named and signed.
pub(crate) struct Draw {
    workload: Workload,
    /// The client, the trader, or the paying account or link.
    pub signer: u64,
    nonce: u64,
    /// The items, or the account that is paid.
    targets: Vec<u64>,
}

/// A store's items or a ledger's accounts, and those who sign for them.
pub(crate) struct Population {
    pub app: &'static dyn AnyApp,
    size: u64,
    /// One for each client. Accounts share them, as deriving a million would only take time.
    keys: Vec<SecretKey>,
    /// By whether the signer is a link, and its number.
    nonces: HashMap<(bool, u64), u64>,
    rng: StdRng,
}

impl Population {
    /// `size` items or accounts of `app`, or as many traders as have that many records.
    pub fn new(app: &'static dyn AnyApp, size: u64) -> Self {
        let size =
            size / if app.name() == Exchange::NAME { exchange::RECORDS_PER_TRADER } else { 1 };
        let keys = (0..(size / 32).clamp(1, 1024)).map(|i| test_key(&i.to_string())).collect();
        Self { app, size, keys, nonces: HashMap::new(), rng: StdRng::seed_from_u64(size) }
    }

    /// The number of records: these include the clients' homes, or the asset and its links.
    pub fn records(&self) -> u64 {
        if self.app.name() == Exchange::NAME {
            return self.size * exchange::RECORDS_PER_TRADER + exchange::OTHER_RECORDS;
        }
        self.size + if self.has_accounts() { 1 + self.links() } else { self.keys.len() as u64 }
    }

    /// The key and the fields of the record at `index`.
    pub fn record(&self, index: u64) -> (F, Vec<F>) {
        let (owner, unused) = (|i| self.key(i).public().to_field(), F::from(0));
        let issued = BALANCE * u128::from(self.size + self.links());
        let (key, mut fields) = match (self.has_accounts(), index.checked_sub(self.size)) {
            _ if self.app.name() == Exchange::NAME => exchange::record(index, self.size, owner),
            (true, None) => (
                ledger::account_key(&name("asset", 0), &name("account", index)),
                vec![owner(index), unused, from_u128(BALANCE)],
            ),
            (true, Some(link @ 1..)) => payments::link(link - 1, owner(link - 1)),
            (true, Some(0)) => (
                ledger::asset_key(&name("asset", 0)),
                vec![owner(0), unused, from_u128(u128::MAX - issued)],
            ),
            (false, None) => (
                kv::item_key(&name("item", index)),
                vec![F::from(1), value(index).to_field().expect("eight bytes")],
            ),
            (false, Some(client)) => {
                (kv::client_key(&name("client", client)), vec![owner(client), unused])
            }
        };
        fields.resize(self.app.shape().value_fields, unused);
        (key, fields)
    }

    /// The next `count` requests. Each signer's nonces rise, from call to call too.
    pub fn draw(&mut self, workload: Workload, keys: Distribution, count: u64) -> Vec<Draw> {
        let chooser = Chooser::new(keys, self.size);
        let draw = |_| {
            let wanted = if self.has_accounts() { 2 } else { workload.operations() };
            let mut targets = chooser.distinct(wanted, &mut self.rng);
            let signer = match workload {
                Workload::Transfer | Workload::Debit => targets.remove(1),
                Workload::Order => targets[0],
                Workload::Credit => self.rng.random_range(0..self.links()),
                _ => self.rng.random_range(0..self.keys.len() as u64),
            };
            let home = (workload == Workload::Credit, signer);
            let nonce = *self.nonces.entry(home).and_modify(|nonce| *nonce += 1).or_default();
            Draw { workload, signer, nonce, targets }
        };
        (0..count).map(draw).collect()
    }

    /// Signs a request for `service`, and returns it as one line of JSON.
    pub fn sign(&self, draw: &Draw, service: ServiceId) -> Result<String> {
        let operation = draw.operation()?;
        let encoded = self.app.parse(&operation.to_string())?.encode()?;
        let terms = Terms { nonce: draw.nonce, ..Terms::default() };
        let (_, request) =
            terms.sign_encoded(service, operation, encoded, self.key(draw.signer))?;
        Ok(serde_json::to_string(&request)?)
    }

    /// The key of a client or an account.
    pub fn key(&self, signer: u64) -> &SecretKey {
        &self.keys[(signer % self.keys.len() as u64) as usize]
    }

    fn has_accounts(&self) -> bool {
        [Ledger::NAME, Payments::NAME].contains(&self.app.name())
    }

    fn links(&self) -> u64 {
        if self.app.name() == Payments::NAME { payments::LINKS } else { 0 }
    }
}

impl Draw {
    /// The request's operation, as JSON.
    pub fn operation(&self) -> serde_json::Result<serde_json::Value> {
        let Self { workload, signer, nonce, ref targets } = *self;
        let access = |&item: &u64| match (workload, name("item", item)) {
            (Workload::KvGet | Workload::Kv1Get, key) => Access::Get { key, if_version: None },
            (_, key) => Access::Put { key, value: value(item + nonce + 1), if_version: None },
        };
        match workload {
            Workload::Order => to_value(exchange::order(signer, nonce)),
            Workload::Debit => to_value(payments::debit(signer, targets[0], nonce)),
            Workload::Credit => to_value(payments::credit(signer, targets[0], nonce)),
            Workload::Transfer => to_value(ledger::Operation::Transfer {
                asset: name("asset", 0),
                from: name("account", signer),
                to: name("account", targets[0]),
                amount: Amount(1),
            }),
            Workload::KvGet | Workload::KvPut | Workload::Kv1Get | Workload::Kv1Put => {
                let accesses = targets.iter().map(access).collect();
                to_value(kv::Operation::Transact { client: name("client", signer), accesses })
            }
        }
    }
}

/// Eight bytes, as in Spice's evaluation.
fn value(seed: u64) -> Value {
    Value::Text(format!("{:08x}", seed as u32))
}

struct Chooser {
    distribution: Distribution,
    size: u64,
    /// For Zipf's law, `1 + 1/2 + … + 1/k` at index `k − 1`.
    harmonic: Vec<f64>,
}

impl Chooser {
    fn new(distribution: Distribution, size: u64) -> Self {
        let ranks = 1..=if distribution == Distribution::Zipf { size } else { 0 };
        let harmonic = ranks.scan(0.0, |sum, rank| {
            *sum += 1.0 / rank as f64;
            Some(*sum)
        });
        Self { distribution, size, harmonic: harmonic.collect() }
    }

    fn distinct(&self, count: usize, rng: &mut StdRng) -> Vec<u64> {
        assert!(count as u64 <= self.size, "there are fewer than {count} keys");
        let mut keys = if self.distribution == Distribution::Hot { vec![0] } else { Vec::new() };
        while keys.len() < count {
            let key = match self.harmonic.last() {
                None => rng.random_range(0..self.size),
                Some(&total) => {
                    let point = rng.random_range(0.0..total);
                    self.harmonic.partition_point(|&sum| sum < point) as u64
                }
            };
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        keys
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zipf_chooses_a_key_in_proportion_to_one_over_its_rank() {
        let (chooser, mut rng) = (Chooser::new(Distribution::Zipf, 4), StdRng::seed_from_u64(1));
        let mut counts = [0u32; 4];
        (0..25_000).for_each(|_| counts[chooser.distinct(1, &mut rng)[0] as usize] += 1);
        for (count, expected) in counts.into_iter().zip([12_000, 6_000, 4_000, 3_000]) {
            assert!(count.abs_diff(expected) < 300, "{counts:?}");
        }
    }

    #[test]
    fn with_a_hot_account_everyone_else_pays_it() {
        let mut accounts = Population::new(Workload::Transfer.app(), 20);
        let draws = accounts.draw(Workload::Transfer, Distribution::Hot, 100);
        assert!(draws.iter().all(|draw| draw.targets == [0] && draw.signer != 0));
    }
}
