//! A chain with a token and a bridge.

use std::fmt::Debug;

use sumac_apps::token::{self, Crossing, Kind, Token};
use sumac_ethereum::{
    Address, Anchor, Bridge, ChainError, Payout, Result, U256,
    abi::{self, SolCall},
    deployment,
    steps::{self, Step},
    testing::{CHAIN_ID, Fork, TestChain, test_wallet},
};
use sumac_framework::app::{App, Erased};
use sumac_protocol::{
    F,
    encoding::Element,
    memory::set_hash::changes::{Change, Changes},
    service::Mode,
    trace::Epoch,
};
use sumac_testkit::{Simulator, forgery::Forger};

pub const TIMEOUT: u64 = 10_000;
pub const GWEI: u64 = 1_000_000_000;
pub const ETHER: u128 = 10_u128.pow(18);

pub struct World {
    pub chain: TestChain,
    pub bridge: Bridge,
    pub service: Simulator,
}

/// A simulated token service whose Ψ_req, Ψ_audit and Ψ_combine have these capacities.
pub fn simulator(anchor: &Anchor, capacities: [usize; 3]) -> Simulator {
    let forger = Forger::new(Erased::<Token>::APP, Mode::Published, capacities);
    Simulator::new(forger, anchor.parameters())
}

pub trait TokenEpoch {
    /// The next epoch. Each batch is a count and a list, and each chunk its changed records.
    fn token_epoch(&mut self, batches: &[(u32, Vec<Crossing>)], chunks: &[Vec<Change>]) -> Epoch;
}

impl TokenEpoch for Simulator {
    fn token_epoch(&mut self, batches: &[(u32, Vec<Crossing>)], chunks: &[Vec<Change>]) -> Epoch {
        let words = |list: &[Crossing]| list.iter().flat_map(Crossing::words).collect();
        let batches: Vec<_> = batches.iter().map(|(count, list)| (*count, words(list))).collect();
        let pack = |records: &Vec<Change>| Changes::pack(Token::SHAPE.value_fields, records);
        self.epoch(&batches, chunks.iter().map(pack).collect())
    }
}

pub fn address(name: &str) -> Address {
    test_wallet(name).address()
}

pub fn crossing(kind: Kind, name: &str, amount: u128) -> Crossing {
    let address = token::Address(address(name).into());
    Crossing { kind, address, amount, owner: Element::default() }
}

pub fn record(key: u64) -> Change {
    Change { key: key.into(), time: 1, value: vec![-F::from(key), 1.into(), 1000.into()] }
}

/// Checks that the contract refused, with these words.
#[track_caller]
pub fn refused(result: Result<impl Debug>, words: &str) {
    assert!(matches!(&result, Err(ChainError::Reverted(why)) if why.contains(words)), "{result:?}");
}

impl World {
    pub fn new() -> Self {
        Self::with(TestChain::create_token, [8, 4, 2])
    }

    pub fn with(token: fn(&TestChain) -> Result<Address>, capacities: [usize; 3]) -> Self {
        Self::under(Fork::Osaka, token, capacities)
    }

    pub fn under(
        fork: Fork,
        token: fn(&TestChain) -> Result<Address>,
        capacities: [usize; 3],
    ) -> Self {
        let chain = TestChain::start(0).unwrap();
        chain.set_fork(fork);
        let anchor = Anchor::new(CHAIN_ID, token(&chain).unwrap(), address("operator"), TIMEOUT);
        let service = simulator(&anchor, capacities);
        deployment::deploy(&chain.node(), &test_wallet("operator"), &service.genesis).unwrap();
        Self { bridge: Bridge::open(&chain.node(), anchor.contract).unwrap(), chain, service }
    }

    /// Returns the crossing that takes it.
    pub fn deposit(&self, name: &str, amount: u128) -> Crossing {
        self.chain.mint(self.bridge.anchor.token, address(name), amount).unwrap();
        self.bridge.deposit(&mut self.bridge.sender(&test_wallet(name)), amount, None).unwrap();
        crossing(Kind::Deposit, name, amount)
    }

    pub fn balance(&self, name: &str) -> u128 {
        self.bridge.balance(address(name)).unwrap().to()
    }

    pub fn owed(&self, name: &str) -> Vec<Payout> {
        let owed = self.bridge.unclaimed(address(name)).unwrap();
        owed.require_whole().unwrap();
        owed.payouts
    }

    pub fn call(&self, name: &str, call: &impl SolCall) -> Result<()> {
        self.send(name, &[Step::new(call)])
    }

    pub fn send(&self, name: &str, steps: &[Step]) -> Result<()> {
        let (wallet, to) = (test_wallet(name), Some(self.bridge.anchor.contract));
        steps.iter().try_for_each(|step| {
            wallet.transact(&self.bridge.node, to, step.data.clone()).map(drop)
        })
    }

    pub fn draft(&self, name: &str) -> abi::EpochDraft {
        self.bridge.view(&abi::draftsCall { prover: address(name) }).unwrap()
    }

    /// The steps of the next epoch of `service`, which has one batch and one chunk.
    pub fn steps(service: &mut Simulator, before: u64, list: &[Crossing]) -> Vec<Step> {
        let (state, count) = (service.state, list.len().max(1) as u32);
        let epoch =
            service.token_epoch(&[(count, list.to_vec())], &[vec![record(service.epochs + 1)]]);
        steps::of(&service.genesis.keys, &epoch, before, state).unwrap()
    }

    /// Begins a draft, and adds such an epoch. Returns the service as it would be after that.
    pub fn draw_up(&self, name: &str, list: &[Crossing]) -> Result<Simulator> {
        let mut service = self.service.clone();
        self.call(name, &abi::beginCall {})?;
        self.send(name, &Self::steps(&mut service, 0, list)).map(|()| service)
    }

    pub fn settle_draft(&self, name: &str) -> Result<()> {
        self.call(name, &abi::settleCall { step: self.draft(name).steps })
    }

    /// Settles such an epoch.
    pub fn settle(&mut self, name: &str, list: &[Crossing]) -> Result<()> {
        let service = self.draw_up(name, list)?;
        self.settle_draft(name).map(|()| self.service = service)
    }

    pub fn queued(&self) -> U256 {
        self.bridge.view(&abi::queuedCall {}).unwrap()
    }
}
