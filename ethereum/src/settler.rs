//! The settler: it runs the contract's queue in a service, and puts the service's epochs to the
//! contract.
//!
//! It keeps nothing on disk. The service's records say how much of the queue has run, and the draft
//! on the chain says which step is next. That step is signed with the nonce that its key has *in the
//! same block*. So whatever was sent before a crash has either been mined, and is not sent again, or
//! competes for the same nonce, and only one of the two is ever paid for.

use alloy_primitives::{B256, U256};
use alloy_sol_types::{SolCall, SolEvent};
use serde_json::{Value, json};
use sumac_circuits::apps::token::Operation;
use sumac_protocol::trace::Epoch;

use crate::{
    Bridge, ChainError, Position, Result, Wallet,
    abi::{self, Queued, Settled},
    node::{Block, at},
    queue::entry,
    steps::{self, Step},
    wallet::{Fees, Unsigned, with_margin},
};

/// The most blocks whose logs one round reads.
const MAX_BLOCKS: u64 = 50_000;

/// The most transactions that wait to be mined.
const WINDOW: usize = 16;

/// One that has waited for this many blocks is offered again, for more.
const STALLED_BLOCKS: u64 = 5;

/// The most that a byte of a list or of changes costs, beyond what an equally long one may.
const GAS_SPREAD_PER_BYTE: u64 = 200;

/// The service that a settler works for.
pub trait Host {
    /// How many entries of the queue have run.
    fn entries(&self) -> Result<u64>;

    /// Runs the next ones, durably.
    fn run(&self, entries: &[Operation]) -> Result<()>;

    /// Seals the open epoch, unless it is empty or another is being closed.
    fn seal(&self) -> Result<()>;

    /// How many epochs are closed.
    fn closed(&self) -> u64;

    /// A closed epoch, unless it is from before the service was taken over.
    fn epoch(&self, number: u64) -> Result<Option<Epoch>>;
}

/// A settler. All that it remembers saves work, and can be lost.
pub struct Settler {
    bridge: Bridge,
    wallet: Wallet,
    max_fee: u128,
    /// The first finalised block whose logs it has not read.
    unread: u64,
    /// The entries from the blocks before that, which have not run yet.
    held: Vec<Operation>,
    /// The positions last found to be the host's own.
    agreed: Vec<Position>,
    /// The steps of an epoch, under its number and the number of the first.
    steps: Option<((u64, u64), Vec<Step>)>,
    /// The nonce that is waiting to be mined, since which block, and on what offer.
    waiting: Option<(u64, u64, Fees)>,
    /// A draft that the contract has refused to go on with, for it is of some other history.
    abandoned: Option<U256>,
}

impl Settler {
    /// One that pays from `wallet`, at most `max_fee` wei for a unit of gas.
    pub fn new(bridge: Bridge, wallet: Wallet, max_fee: u128) -> Self {
        let (unread, agreed) = (bridge.created, Vec::new());
        Self {
            bridge,
            wallet,
            max_fee,
            unread,
            held: Vec::new(),
            agreed,
            steps: None,
            waiting: None,
            abandoned: None,
        }
    }

    /// Does what can be done now, and waits for nothing. Only [`ChainError::Diverged`] is final.
    pub fn round(&mut self, host: &impl Host) -> Result<()> {
        if let Err(error) = self.follow(host) {
            // Entries that were read and have not run are read again.
            if !std::mem::take(&mut self.held).is_empty()
                || matches!(error, ChainError::Malformed(_))
            {
                self.unread = self.bridge.created;
            }
            return Err(error);
        }
        let (node, sender) = (self.bridge.node.clone(), self.wallet.address());
        let head = node.block("latest")?;
        let (nonce, mut fees) = (node.nonce(sender, at(head.number))?, Fees::market(&node, head)?);
        if node.nonce(sender, json!("pending"))? > nonce {
            let known = self.waiting.filter(|waiting| waiting.0 == nonce);
            let (_, since, offered) =
                *self.waiting.insert(known.unwrap_or((nonce, head.number, fees)));
            if head.number < since.saturating_add(STALLED_BLOCKS) {
                return Ok(());
            }
            // A node replaces a transaction only for a tenth more of both.
            let raise = |market: u128, old: u128| market.max(old.saturating_add(old / 8 + 1));
            fees = Fees { most: raise(fees.most, offered.most), tip: raise(fees.tip, offered.tip) };
        }
        let fees = Fees { most: fees.most.min(self.max_fee), tip: fees.tip.min(self.max_fee) };
        self.waiting = Some((nonce, head.number, fees));
        let draft = self.view(head, &abi::draftsCall { prover: sender })?;
        let window = self.plan(host, head, &draft)?;
        let sent = self.send(&window, head, nonce, fees);
        if matches!(sent, Err(ChainError::Reverted(_)))
            && self.abandoned.is_none()
            && draft.steps > draft.closed
        {
            self.abandoned = Some(draft.id);
        }
        sent
    }

    /// Runs the entries in finalised blocks, and checks the epochs there against the host's.
    fn follow(&mut self, host: &impl Host) -> Result<()> {
        let Bridge { node, anchor, .. } = &self.bridge;
        let last = node.block("finalized")?.number.min(self.unread.saturating_add(MAX_BLOCKS));
        let (first, entries, mut settled) = (host.entries()?, &mut self.held, None);
        let events = [Queued::SIGNATURE_HASH, Settled::SIGNATURE_HASH];
        node.logs(anchor.contract, &events, self.unread..=last, |log| {
            if log.is::<Settled>() {
                settled = Some(log.decode::<Settled>()?);
                return Ok(());
            }
            let queued: Queued = log.decode()?;
            match queued.index.checked_sub(U256::from(first)) {
                None => {}
                Some(place) if place == U256::from(entries.len()) => entries.push(entry(&queued)?),
                Some(_) => return Err(ChainError::Malformed("a queue with a gap")),
            }
            Ok(())
        })?;

        if let Some(Settled { prover, position, .. }) = settled {
            let position = Position::try_from(position)?;
            // A daemon that was restored may yet close the epochs that its key has settled.
            let catching_up = prover == self.wallet.address() && position.epochs > host.closed();
            if catching_up {
                return Err(ChainError::Host(format!(
                    "this key has settled epoch {}, which the service has not closed",
                    position.epochs
                )));
            }
            if !self.agrees(host, position)? {
                return Err(ChainError::Diverged(position.epochs));
            }
        }
        // A stranger that ran entries while it waits would close epoch after epoch, and pay for them all.
        if !self.held.is_empty() && self.may_settle(json!("latest"))? {
            host.run(&self.held)?;
            self.held.clear();
        }
        self.unread = self.unread.max(last.saturating_add(1));
        Ok(())
    }

    /// The calls that are next, and that can be sent together.
    fn plan(&mut self, host: &impl Host, head: Block, draft: &abi::Draft) -> Result<Vec<Step>> {
        let timeout = U256::from(self.bridge.anchor.timeout_seconds);
        let is_operator = self.wallet.address() == self.bridge.anchor.operator;
        let settled = Position::try_from(self.view(head, &abi::positionCall {})?)?;
        if !self.may_settle(at(head.number))? || !self.agrees(host, settled)? {
            return Ok(Vec::new());
        }

        let requests = draft.first.saturating_sub(U256::from(1));
        let drafted = Position::try_from(abi::Position { requests, ..draft.position.clone() })?;
        let is_current = !draft.id.is_zero()
            && draft.base == U256::from(settled.epochs)
            && self.abandoned != Some(draft.id)
            && self.agrees(host, drafted)?;
        let from = if is_current { drafted } else { settled };
        let waited = self.view(head, &abi::waitedCall { index: U256::from(from.entries) })?;
        // A draft that would leave an overdue entry waiting takes on further epochs.
        if is_current && !draft.closed.is_zero() && draft.closed == draft.steps && waited <= timeout
        {
            return Ok(vec![Step::new(&abi::settleCall { step: draft.steps })]);
        }

        if host.closed() <= from.epochs {
            let half = timeout / U256::from(2);
            if waited > half && host.entries()? > from.entries {
                host.seal()?;
            }
            let silent =
                U256::from(head.timestamp).saturating_sub(self.view(head, &abi::heardCall {})?);
            return Ok(Vec::from_iter(
                (is_operator && silent > half).then(|| Step::new(&abi::stayCall {})),
            ));
        }
        if !is_current {
            return Ok(vec![Step::new(&abi::beginCall {})]);
        }

        let wanted @ (number, before) = (from.epochs + 1, draft.closed.saturating_to());
        if self.steps.as_ref().is_none_or(|(known, _)| *known != wanted) {
            let epoch = host.epoch(number)?.ok_or(ChainError::Epoch(number))?;
            let keys = &self.bridge.genesis.keys;
            self.steps = Some((wanted, steps::of(keys, &epoch, before, from.state.0)?));
        }
        let done = draft.steps.saturating_sub(draft.closed).saturating_to();
        let mut rest = self.steps.iter().flat_map(|(_, steps)| steps).skip(done).peekable();
        let name = rest.peek().ok_or(ChainError::Epoch(number))?.name;
        Ok(rest.take_while(|step| step.name == name).take(WINDOW).cloned().collect())
    }

    /// Only the first of a window can be tried beforehand. The others are calls of the same function,
    /// and get its gas with enough for their own data.
    fn send(&self, window: &[Step], head: Block, nonce: u64, fees: Fees) -> Result<()> {
        let (Bridge { node, anchor, .. }, Some(first)) = (&self.bridge, window.first()) else {
            return Ok(());
        };
        let to = Some(anchor.contract);
        let estimate = node.estimate(head.number, self.wallet.address(), to, &first.data)?;
        for (Step { name, data }, nonce) in window.iter().cloned().zip(nonce..) {
            let gas = with_margin(estimate.saturating_add(GAS_SPREAD_PER_BYTE * data.len() as u64));
            let signed =
                self.wallet.sign(Unsigned { chain: anchor.chain, nonce, gas, fees, to, data });
            let hash: B256 = node.ask("eth_sendRawTransaction", json!([signed]))?;
            tracing::info!(call = name, nonce, %hash, "sent a transaction");
        }
        Ok(())
    }

    fn may_settle(&self, block: Value) -> Result<bool> {
        let Bridge { node, anchor, .. } = &self.bridge;
        Ok(self.wallet.address() == anchor.operator
            || node.view_at(block, anchor.contract, &abi::is_openCall {})?)
    }

    /// Whether the host's history passes through `position`.
    fn agrees(&mut self, host: &impl Host, position: Position) -> Result<bool> {
        let position = Position { entries: 0, payouts: 0, ..position };
        if position.epochs == 0 || self.agreed.contains(&position) {
            return Ok(true);
        }
        let ends_there = |epoch: Epoch| {
            let last =
                epoch.batches.last().map(|b| b.statement.first + u64::from(b.statement.count) - 1);
            (last, epoch.state.last().map(|root| root.sum))
                == (Some(position.requests), Some(position.state))
        };
        let agrees =
            position.epochs <= host.closed() && host.epoch(position.epochs)?.is_none_or(ends_there);
        if agrees {
            self.agreed.insert(0, position);
            self.agreed.truncate(4);
        }
        Ok(agrees)
    }

    fn view<Call: SolCall>(&self, block: Block, call: &Call) -> Result<Call::Return> {
        self.bridge.node.view_at(at(block.number), self.bridge.anchor.contract, call)
    }
}
