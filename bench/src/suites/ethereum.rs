//! `ethereum`: the gas and the bytes of Piperine's workload, as one epoch on an EVM.
//!
//! Every transaction of the epoch is signed and run, at the production circuits' capacities. Only
//! its proofs and its records are made up, and the contract's work does not depend on which are.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use sumac_apps::token::{self, Crossing, Kind, Token};
use sumac_ethereum::{
    Anchor, Bridge, U256, abi, deployment, steps,
    testing::{CHAIN_ID, Fork, Mined, Simulator, TestChain, test_wallet},
};
use sumac_framework::app::Erased;
use sumac_keys::Sizes;
use sumac_protocol::{
    F,
    changes::Change,
    encoding::{Bytes, Element},
    field::from_be_bytes,
    request::NonceWindow,
    service::Mode,
};
use sumac_testkit::forgery::random;

use super::replica;
use crate::{
    Bench,
    report::{Findings, Table, count, number},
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
    /// Others, for comparison.
    others: Vec<Calls>,
}

impl Costs {
    fn measure(fork: Fork, capacities: [usize; 3], transfers: u64, accounts: u64) -> Result<Self> {
        progress!("Settling {transfers} transfers on {accounts} accounts, under {fork:?}");
        let mut run = Run::new(fork, capacities)?;
        let (slots, left) = (capacities[0] as u64, |first| transfers - first);
        let counts =
            (0..transfers).step_by(capacities[0]).map(|first| slots.min(left(first)) as u32);
        let batches: Vec<_> = counts.map(|count| (count, Vec::new())).collect();
        let records = records(accounts, transfers);
        let epoch =
            run.settle(&batches, &Vec::from_iter(records.chunks(capacities[1]).map(Vec::from)))?;
        let (deposit, others) = run.others(capacities[0])?;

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
    fn table(osaka: &[Self], glamsterdam: &[Self], title: &str) -> Table<5> {
        let row = |(&Self { call, calls, gas, bytes }, later): (&Self, &Self)| {
            let [gas, later, bytes] = [gas, later.gas, bytes].map(|total| count(total / calls));
            [call.to_owned(), count(calls), gas, later, bytes]
        };
        let titles = [title, "calls", "gas each", "under Glamsterdam", "bytes each"];
        Table::new(titles, osaka.iter().zip(glamsterdam).map(row))
    }

    fn add(list: &mut Vec<Self>, call: &'static str, mined: &Mined) {
        if list.last().is_none_or(|last| last.call != call) {
            list.push(Self { call, calls: 0, gas: 0, bytes: 0 });
        }
        let last = list.last_mut().expect("there is one");
        (last.calls, last.gas) = (last.calls + 1, last.gas + mined.gas);
        last.bytes += mined.bytes as u64;
    }
}

pub fn run(bench: &Bench) -> Result<Findings> {
    let [transfers, accounts] = [TRANSFERS, ACCOUNTS].map(|n| n / bench.pick([200, 1, 1]));
    progress!("Counting what the production circuits hold");
    let mut sizes = Sizes::production().in_mode(Mode::Published);
    sizes.request.drain(..sizes.request.len() - 1);
    let circuits = sizes.circuits(Erased::<Token>::APP)?;
    let capacities = [0, 1, 2].map(|index| circuits[index].1.capacity);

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
    let rows = rows.map(|(name, row)| {
        let [own, target, piperine, plain] = row.map(number);
        [name.to_owned(), own, target, piperine, plain]
    });
    let summary = Table::new(["a transfer", "Sumac", "target", "Piperine", "plain ERC-20"], rows);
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
        let service = Simulator::new(&anchor, capacities);
        deployment::deploy(&chain.node(), &operator, &service.genesis)?;
        Ok(Self { bridge: Bridge::open(&chain.node(), anchor.contract)?, chain, service })
    }

    /// Settles one epoch.
    fn settle(
        &mut self,
        batches: &[(u32, Vec<Crossing>)],
        chunks: &[Vec<Change>],
    ) -> Result<Vec<Calls>> {
        let (operator, state) = (test_wallet("operator"), self.service.state);
        let epoch = self.service.epoch(batches, chunks);
        let mut all = steps::of(&self.service.genesis.keys, &epoch, 0, state)?;
        all.push(steps::Step::new(&abi::settleCall { step: U256::from(all.len()) }));
        all.insert(0, steps::Step::new(&abi::beginCall {}));
        for step in &all {
            operator.transact(
                &self.bridge.node,
                Some(self.bridge.anchor.contract),
                step.data.clone(),
            )?;
        }
        ensure!(self.bridge.position()?.state == Element(self.service.state), "it is not settled");

        let (mined, mut calls) = (self.chain.mined(operator.address()), Vec::new());
        for (step, mined) in all.iter().zip(&mined[mined.len() - all.len()..]) {
            Calls::add(&mut calls, step.name, mined);
        }
        Ok(calls)
    }

    /// What holders send, and a batch of nothing but payouts. Returns a deposit's gas too.
    fn others(&mut self, slots: usize) -> Result<(u64, Vec<Calls>)> {
        let (Self { chain, bridge, .. }, mut calls) = (&*self, Vec::new());
        let mut note = |call, name| {
            let mined =
                chain.mined(test_wallet(name).address()).pop().context("nothing was sent")?;
            Calls::add(&mut calls, call, &mined);
            anyhow::Ok(mined.gas)
        };
        let ([first, holder], token) = (["first", "holder"].map(test_wallet), bridge.anchor.token);
        let key = Some(holder.signing_key(bridge.genesis.service).public());
        // The first deposit ever pays for storage that the others find there.
        for wallet in [&first, &holder] {
            chain.mint(token, wallet.address(), 4 * AMOUNT)?;
            bridge.deposit(&mut bridge.sender(wallet), AMOUNT, key)?;
        }
        let deposit = note("deposit, without its approval", "holder")?;
        let transfer =
            abi::transferCall { to: test_wallet("new").address(), amount: U256::from(AMOUNT) };
        for call in ["ERC-20 transfer, to a new holder", "ERC-20 transfer, to a known one"] {
            holder.call(&bridge.node, token, &transfer)?;
            note(call, "holder")?;
        }
        bridge.call(&holder, &abi::exitCall {})?;
        note("exit", "holder")?;

        let payout = |address| Crossing {
            kind: Kind::Withdrawal,
            address: token::Address(address),
            amount: AMOUNT,
            owner: Element(F::default()),
        };
        let mut list: Vec<_> = (1..slots).map(|_| payout(Bytes::random().0)).collect();
        list.insert(0, payout(holder.address().into()));
        let epoch = self.settle(&[(slots as u32, list)], &[Vec::new()])?;
        for (call, name) in
            [("batch, all withdrawals", "batch"), ("chunk, with no change", "chunk")]
        {
            calls.extend(
                epoch.iter().find(|found| found.call == name).map(|found| Calls { call, ..*found }),
            );
        }
        let owed =
            self.bridge.unclaimed(holder.address())?.payouts.pop().context("nothing is owed")?;
        self.bridge.call(&holder, &owed.claim())?;
        let claimed = self.chain.mined(holder.address()).pop().context("nothing was sent")?;
        Calls::add(&mut calls, "claim", &claimed);
        let created = self.chain.mined(test_wallet("operator").address()).swap_remove(0);
        Calls::add(&mut calls, "deployment, with one request key", &created);
        Ok((deposit, calls))
    }
}
