//! `ethereum`: the gas and the bytes of Piperine's workload, as one epoch on an EVM.
//!
//! Every transaction of the epoch is signed and run, at the production circuits' capacities. Only
//! its proofs and its records are made up, and the contract's work does not depend on which are.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use sumac_apps::token::{self, Crossing, Kind, Token};
use sumac_ethereum::{
    Anchor, Bridge, U256, abi, deployment, steps,
    testing::{CHAIN_ID, Fork, Mined, TestChain, test_wallet},
};
use sumac_framework::app::{App, Erased};
use sumac_keys::Sizes;
use sumac_protocol::{
    F,
    encoding::{Bytes, Element},
    field::from_be_bytes,
    memory::set_hash::changes::{Change, Changes},
    request::NonceWindow,
    service::Mode,
    trace::Epoch,
};
use sumac_testkit::{
    Simulator,
    forgery::{Forger, random},
};

use super::replica;
use crate::{
    Bench,
    report::{Findings, Table, count, number},
    service::published_capacities,
};

const TRANSFERS: u64 = 500_000;
const ACCOUNTS: u64 = 175_000;

/// A thousand tokens of 18 decimals.
const AMOUNT: u128 = 10_u128.pow(21);

#[derive(Serialize)]
struct Figures {
    transfers: u64,
    accounts: u64,
    /// The slots of a batch, the records of a chunk, and the terms of a sum.
    capacities: [usize; 3],
    #[serde(flatten)]
    osaka: Costs,
    glamsterdam: Costs,
    replica_share_of_ed25519: f64,
    replica: replica::Figures,
}

/// What the workload costs under one fork's rules.
#[derive(Serialize)]
struct Costs {
    /// The epoch's gas, and the bytes of its signed transactions, over its transfers.
    gas_per_transfer: f64,
    bytes_per_transfer: f64,
    /// The gas if each account first had to make one deposit.
    gas_per_transfer_with_deposits: f64,
    /// The epoch's transactions.
    epoch: Vec<Calls>,
    /// Other transactions, for comparison.
    others: Vec<Calls>,
}

impl Costs {
    fn measure(fork: Fork, capacities: [usize; 3], transfers: u64, accounts: u64) -> Result<Self> {
        progress!("Settling {transfers} transfers on {accounts} accounts, under {fork:?}");
        let mut run = Run::new(fork, capacities)?;
        let records = records(accounts, transfers);
        let epoch = run.settle(|service| service.full_epoch(transfers, &records))?;
        let others = run.others(capacities[0])?;
        let deposit = others[0].gas;

        let each = |total: fn(&Calls) -> u64| {
            epoch.iter().map(total).sum::<u64>() as f64 / transfers as f64
        };
        let (gas, bytes) = (each(|calls| calls.gas), each(|calls| calls.bytes));
        Ok(Self {
            gas_per_transfer: gas,
            bytes_per_transfer: bytes,
            gas_per_transfer_with_deposits: gas + (deposit * accounts) as f64 / transfers as f64,
            epoch,
            others,
        })
    }
}

/// Transactions of one kind, and their totals.
#[derive(Serialize)]
struct Calls {
    call: &'static str,
    calls: u64,
    gas: u64,
    bytes: u64,
}

impl Calls {
    /// The two lists have the same calls, one under each fork.
    fn table(osaka: &[Self], glamsterdam: &[Self], title: &str) -> String {
        Table::new(osaka.iter().zip(glamsterdam), title, |(osaka, _)| osaka.call)
            .column("calls", |(osaka, _)| count(osaka.calls))
            .column("gas each", |(osaka, _)| count(osaka.gas / osaka.calls))
            .column("under Glamsterdam", |(osaka, later)| count(later.gas / osaka.calls))
            .column("bytes each", |(osaka, _)| count(osaka.bytes / osaka.calls))
            .to_string()
    }

    fn of(call: &'static str, mined: &[Mined]) -> Self {
        let gas = mined.iter().map(|mined| mined.gas).sum();
        let bytes = mined.iter().map(|mined| mined.bytes as u64).sum();
        Self { call, calls: mined.len() as u64, gas, bytes }
    }
}

pub fn run(bench: &Bench) -> Result<Findings> {
    let [transfers, accounts] = [TRANSFERS, ACCOUNTS].map(|n| n / bench.pick([200, 1, 1]));
    progress!("Counting what the production circuits hold");
    let capacities = published_capacities(Erased::<Token>::APP, Sizes::production())?;

    let osaka = Costs::measure(Fork::Osaka, capacities, transfers, accounts)?;
    let glamsterdam = Costs::measure(Fork::Glamsterdam, capacities, transfers, accounts)?;
    let replica = replica::measure(bench, Erased::<Token>::APP)?;
    let figures = Figures {
        transfers,
        accounts,
        capacities,
        osaka,
        glamsterdam,
        replica_share_of_ed25519: replica.share_of_ed25519,
        replica,
    };

    let Figures { osaka, glamsterdam, .. } = &figures;
    let rows = [
        ("gas", [osaka.gas_per_transfer, 3000.0, 9518.0, 51_668.0]),
        ("gas under Glamsterdam", [glamsterdam.gas_per_transfer, 3000.0, 9518.0, 51_668.0]),
        ("bytes", [osaka.bytes_per_transfer, 45.0, 62.9, 170.0]),
        ("a replica's CPU, in Ed25519 checks", [figures.replica_share_of_ed25519, 0.2, 0.36, 1.0]),
    ];
    let summary = Table::new(rows, "a transfer", |&(name, _)| name)
        .column("Sumac", |(_, row)| number(row[0]))
        .column("target", |(_, row)| number(row[1]))
        .column("Piperine", |(_, row)| number(row[2]))
        .column("plain ERC-20", |(_, row)| number(row[3]));
    let method = format!(
        "Measured: the gas and the bytes of every transaction, on revm under Osaka's rules and Glamsterdam's, and the replica.\n\
         Made up: the proofs, which are forged, and the records, of which all change and all have a key.\n\
         Computed: the totals over {} transfers. With a deposit for each of the {} accounts: {} gas, or {} under Glamsterdam.\n\
         The last two columns are from Piperine's paper, under the gas prices of its day.",
        count(transfers),
        count(accounts),
        number(osaka.gas_per_transfer_with_deposits),
        number(glamsterdam.gas_per_transfer_with_deposits),
    );
    let epoch = Calls::table(&osaka.epoch, &glamsterdam.epoch, "the epoch");
    let others = Calls::table(&osaka.others, &glamsterdam.others, "besides");
    Findings::new(&figures, &[&epoch, &others, &summary, &method])
}

/// Accounts at random addresses, each with a key, its share of the nonces, and a balance of 80 bits.
fn records(accounts: u64, transfers: u64) -> Vec<Change> {
    let sent = transfers.div_ceil(accounts);
    let nonces = NonceWindow { highest: sent - 1, seen: (1 << sent) - 1 }.to_field();
    let record = |_| Change {
        key: from_be_bytes(&Bytes::<20>::random().0),
        time: 1 + u64::from_be_bytes(Bytes::random().0) % transfers,
        value: vec![random(), nonces, from_be_bytes(&Bytes::<10>::random().0)],
    };
    let mut records: Vec<_> = (0..accounts).map(record).collect();
    records.sort_by_cached_key(|record| record.key.to_bytes_be());
    records
}

struct Run {
    chain: TestChain,
    bridge: Bridge,
    service: Simulator,
}

impl Run {
    fn new(fork: Fork, capacities: [usize; 3]) -> Result<Self> {
        let (chain, operator) = (TestChain::start(0)?, test_wallet("operator"));
        chain.set_fork(fork);
        let anchor = Anchor::new(CHAIN_ID, chain.create_token()?, operator.address(), 86_400);
        let forger = Forger::new(Erased::<Token>::APP, Mode::Published, capacities);
        let service = Simulator::new(forger, anchor.parameters());
        deployment::deploy(&chain.node(), &operator, &service.genesis)?;
        Ok(Self { bridge: Bridge::open(&chain.node(), anchor.contract)?, chain, service })
    }

    /// Settles the epoch that `close` makes.
    fn settle(&mut self, close: impl FnOnce(&mut Simulator) -> Epoch) -> Result<Vec<Calls>> {
        let (operator, state) = (test_wallet("operator"), self.service.state);
        let epoch = close(&mut self.service);
        let mut all = steps::of(&self.service.genesis.keys, &epoch, 0, state)?;
        all.push(steps::Step::new(&abi::settleCall { step: U256::from(all.len()) }));
        all.insert(0, steps::Step::new(&abi::beginCall {}));
        let (Bridge { node, anchor, .. }, before) = (&self.bridge, self.mined("operator").len());
        for step in &all {
            operator.transact(node, Some(anchor.contract), step.data.clone())?;
        }
        ensure!(self.bridge.position()?.state == Element(self.service.state), "it is not settled");

        let mut mined = self.mined("operator").into_iter().skip(before);
        let total = |steps: &[steps::Step]| {
            Calls::of(steps[0].name, &Vec::from_iter(mined.by_ref().take(steps.len())))
        };
        Ok(all.chunk_by(|a, b| a.name == b.name).map(total).collect())
    }

    fn mined(&self, wallet: &str) -> Vec<Mined> {
        self.chain.mined(test_wallet(wallet).address())
    }

    /// The holder's latest transaction, under the name `call`.
    fn latest(&self, call: &'static str) -> Result<Calls> {
        Ok(Calls::of(call, &[self.mined("holder").pop().context("nothing was sent")?]))
    }

    /// What holders send, and a batch of nothing but payouts. A deposit comes first.
    fn others(&mut self, slots: usize) -> Result<Vec<Calls>> {
        let Self { chain, bridge, .. } = &*self;
        let ([first, holder], token) = (["first", "holder"].map(test_wallet), bridge.anchor.token);
        let key = Some(holder.signing_key(bridge.genesis.service).public());
        // The first deposit ever pays for storage that the others find there.
        for wallet in [&first, &holder] {
            chain.mint(token, wallet.address(), 4 * AMOUNT)?;
            bridge.deposit(&mut bridge.sender(wallet), AMOUNT, key)?;
        }
        let mut calls = vec![self.latest("deposit, without its approval")?];
        let transfer =
            abi::transferCall { to: test_wallet("new").address(), amount: U256::from(AMOUNT) };
        for call in ["ERC-20 transfer, to a new holder", "ERC-20 transfer, to a known one"] {
            holder.call(&bridge.node, token, &transfer)?;
            calls.push(self.latest(call)?);
        }
        bridge.call(&holder, &abi::exitCall {})?;
        calls.push(self.latest("exit")?);

        let payout = |address| Crossing {
            kind: Kind::Withdrawal,
            address: token::Address(address),
            amount: AMOUNT,
            owner: Element(F::default()),
        };
        let mut list: Vec<_> = (1..slots).map(|_| payout(Bytes::random().0)).collect();
        list.insert(0, payout(holder.address().into()));
        let batch = (slots as u32, list.iter().flat_map(Crossing::words).collect());
        let unchanged = Changes::pack(Token::SHAPE.value_fields, &[]);
        let epoch = self.settle(|service| service.epoch(&[batch], vec![unchanged]))?;
        // The batch and the chunk follow the call that begins the draft.
        calls.push(Calls { call: "batch, all withdrawals", ..epoch[1] });
        calls.push(Calls { call: "chunk, with no change", ..epoch[2] });
        let owed =
            self.bridge.unclaimed(holder.address())?.payouts.pop().context("nothing is owed")?;
        self.bridge.call(&holder, &owed.claim())?;
        calls.push(self.latest("claim")?);
        calls.push(Calls::of("deployment, with one request key", &self.mined("operator")[..1]));
        Ok(calls)
    }
}
