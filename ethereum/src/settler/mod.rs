//! The settler: it runs the contract's queue in a service, and puts the service's epochs to the
//! contract.
//!
//! It has no file of its own. The service's records say how much of the queue has run, and the draft
//! on the chain says which step is next. That step is signed with the nonce that its key has *in the
//! same block*. So whatever was sent before a crash has either been mined, and is not sent again, or
//! competes for the same nonce, and only one of the two is ever paid for.

mod entries;
mod standing;
mod window;

use std::ops::Range;

use alloy_primitives::{U256, keccak256};
use sumac_apps::token::Operation;
use sumac_protocol::trace::Epoch;

use crate::{
    Bridge, BridgePosition, ChainError, Result, Wallet, abi,
    fees::{self, Fees},
    node::{Block, Delivery, at},
    steps::{self, Step},
    wallet::Unsigned,
};
use entries::Entries;

pub use standing::Standing;

/// The most transactions that wait to be mined.
const WINDOW: usize = 16;

/// A transaction that has waited for this many blocks is offered again, for more.
const STALLED_BLOCKS: u64 = 5;

/// The service that a settler works for.
pub trait Host {
    /// Returns how many of the queue's entries have run.
    fn entries(&self) -> Result<u64>;

    /// Runs the queue's next entries, and stores them durably.
    fn run(&self, entries: &[Operation]) -> Result<()>;

    /// Seals the open epoch, unless it is empty or another is being closed.
    fn seal(&self) -> Result<()>;

    /// Returns how many epochs are closed.
    fn closed(&self) -> u64;

    /// Returns a closed epoch, unless it is from before the service was taken over.
    fn epoch(&self, number: u64) -> Result<Option<Epoch>>;
}

/// Runs a bridge's queue and settles its epochs. All that it remembers only saves work, and can be lost.
pub struct Settler {
    bridge: Bridge,
    wallet: Wallet,
    max_fee: u128,
    entries: Entries,
    /// The positions last found to be the host's own.
    agreed: Vec<BridgePosition>,
    /// The steps of an epoch, under its number and the number of the first.
    steps: Option<((u64, u64), Vec<Step>)>,
    offered: Option<Offered>,
    /// A draft that the contract has refused to go on with, for it is of some other history.
    abandoned: Option<U256>,
    standing: Option<Standing>,
}

/// The transactions that were sent last. The settler counts them itself, because a private relay
/// leaves them out of the pending nonce.
struct Offered {
    nonces: Range<u64>,
    fees: Fees,
    /// The block in which they were sent, or in which the latest of them was seen mined.
    since: u64,
    /// Whether the node is known to have the first.
    is_delivered: bool,
}

impl Settler {
    /// Creates a settler that pays from `wallet`, at most `max_fee` wei for a unit of gas.
    pub fn new(bridge: Bridge, wallet: Wallet, max_fee: u128) -> Self {
        Self {
            entries: Entries::new(&bridge),
            bridge,
            wallet,
            max_fee,
            agreed: Vec::new(),
            steps: None,
            offered: None,
            abandoned: None,
            standing: None,
        }
    }

    /// Does what can be done now, and waits for no transaction. Only [`ChainError::Diverged`] is final.
    ///
    /// Epochs are settled even if the queue cannot be read, since the timeout runs all the same.
    pub fn round(&mut self, host: &impl Host) -> Result<()> {
        let followed = self.follow(host);
        if matches!(followed, Err(ChainError::Diverged(_))) {
            return followed;
        }
        let head = self.bridge.node.block("latest")?;
        let (settled, watched) = (self.settle(host, head), self.watch(head));
        settled.and(followed).and(watched)
    }

    /// Returns how the chain stood in the last round that could read it.
    pub fn standing(&self) -> Option<Standing> {
        self.standing
    }

    fn watch(&mut self, head: Block) -> Result<()> {
        if self.standing.is_none_or(|known| known.timestamp != head.timestamp) {
            self.standing = Some(Standing::read(&self.bridge, self.wallet.address(), head)?);
        }
        Ok(())
    }

    /// Runs the entries in finalised blocks, unless the epochs there are not the host's.
    fn follow(&mut self, host: &impl Host) -> Result<()> {
        let finalised = self.bridge.node.block("finalized")?;
        let head = self.bridge.node.block("latest")?;
        self.require_own_history(host, finalised, head)?;
        let read = self.entries.read(&self.bridge, host.entries()?, finalised, head);
        // A stranger that ran entries while it waits would close epoch after epoch, and pay for them all.
        if !self.entries.held.is_empty() && self.may_settle(head)? {
            // If only some of them run, the others are read again.
            host.run(&std::mem::take(&mut self.entries.held))?;
        }
        read
    }

    fn require_own_history(
        &mut self,
        host: &impl Host,
        finalised: Block,
        head: Block,
    ) -> Result<()> {
        // The head comes first, because a node may have dropped the state of an older block.
        if self.agrees(host, self.bridge.position_at(head)?)? {
            return Ok(());
        }
        let settled = self.bridge.position_at(finalised)?;
        if self.agrees(host, settled)? {
            return Ok(());
        }
        // A draft stands at the position that it settled, and the next one builds on that position.
        let draft = self.draft(finalised)?;
        let is_own = draft.base == U256::from(settled.epochs)
            || BridgePosition::try_from(draft.position)? == settled;
        // A daemon that was restored may yet close the epochs that its key has settled.
        if is_own && settled.epochs > host.closed() {
            return Err(ChainError::Host(format!(
                "this key has settled epoch {}, which the service has not closed",
                settled.epochs
            )));
        }
        Err(ChainError::Diverged(settled.epochs))
    }

    /// Sends the next steps, unless those that were sent last may still be mined as they are.
    fn settle(&mut self, host: &impl Host, head: Block) -> Result<()> {
        let nonce = self.bridge.node.nonce(self.wallet.address(), at(head.number))?;
        self.offered.take_if(|offered| !offered.nonces.contains(&nonce));
        if let Some(offered) = &mut self.offered {
            if nonce > offered.nonces.start {
                (offered.nonces.start, offered.since) = (nonce, head.number);
            }
            if offered.is_delivered && head.number < offered.since.saturating_add(STALLED_BLOCKS) {
                return Ok(());
            }
        }
        let draft = self.draft(head)?;
        let window = self.plan(host, head, &draft)?;
        let sent = self.send(&window, head, nonce);
        if matches!(sent, Err(ChainError::Reverted(_)))
            && self.abandoned.is_none()
            && draft.steps > draft.closed
        {
            self.abandoned = Some(draft.id);
        }
        sent
    }

    /// The calls that are next, and that can be sent together.
    fn plan(
        &mut self,
        host: &impl Host,
        head: Block,
        draft: &abi::EpochDraft,
    ) -> Result<Vec<Step>> {
        let timeout = U256::from(self.bridge.anchor.timeout_seconds);
        let is_operator = self.wallet.address() == self.bridge.anchor.operator;
        let settled = self.bridge.position_at(head)?;
        if !self.may_settle(head)? || !self.agrees(host, settled)? {
            return Ok(Vec::new());
        }

        let requests = draft.first.saturating_sub(U256::from(1));
        let drafted =
            BridgePosition::try_from(abi::Position { requests, ..draft.position.clone() })?;
        let is_current = !draft.id.is_zero()
            && draft.base == U256::from(settled.epochs)
            && self.abandoned != Some(draft.id)
            && self.agrees(host, drafted)?;
        let from = if is_current { drafted } else { settled };
        let waited = self.bridge.waited_at(head, from.entries)?;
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
            let silent = U256::from(head.timestamp)
                .saturating_sub(self.bridge.view_at(head, &abi::heardCall {})?);
            let stay = (is_operator && silent > half).then(|| Step::new(&abi::stayCall {}));
            return Ok(Vec::from_iter(stay));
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

    /// Sends as many of `steps` as can go together, with the nonces from `first`.
    fn send(&mut self, steps: &[Step], head: Block, first: u64) -> Result<()> {
        let (Bridge { node, anchor, .. }, Some(step)) = (&self.bridge, steps.first()) else {
            return Ok(());
        };
        if head.base_fee > self.max_fee {
            return Err(ChainError::BaseFee(self.max_fee));
        }
        let (chain, to) = (anchor.chain, Some(anchor.contract));
        let estimate = node.estimate(head.number, self.wallet.address(), to, &step.data)?;
        let limits = window::gas_limits(steps, estimate, head);
        let fees = self.fees(&limits, head)?;

        for ((Step { name, data, .. }, gas), nonce) in steps.iter().zip(limits).zip(first..) {
            let data = data.clone();
            let signed = self.wallet.sign(Unsigned { chain, nonce, gas, fees, to, data });
            let delivery = node.send(&signed)?;
            let is_delivered = nonce > first || !matches!(delivery, Delivery::Unknown(_));
            let (nonces, since) = (first..nonce + 1, head.number);
            self.offered = Some(Offered { nonces, fees, since, is_delivered });
            match delivery {
                Delivery::Taken => {
                    tracing::info!(call = name, nonce, hash = %keccak256(&signed), "sent a transaction");
                }
                // It is from before a restart. If it stalls, later offers rise until they replace it.
                Delivery::Outbid => {}
                Delivery::Unknown(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// One offer for all of a window with these gas `limits`.
    fn fees(&self, limits: &[u64], head: Block) -> Result<Fees> {
        let ceiling =
            limits.iter().map(|&gas| fees::ceiling(gas, head)).fold(self.max_fee, Ord::min);
        // An offer that may never have arrived has not stalled, and is not raised.
        let stalled = self.offered.as_ref().filter(|offered| offered.is_delivered);
        Ok(Fees::market(&self.bridge.node, head)?.offer(stalled.map(|old| old.fees), ceiling))
    }

    fn may_settle(&self, head: Block) -> Result<bool> {
        Ok(self.wallet.address() == self.bridge.anchor.operator
            || self.bridge.view_at(head, &abi::is_openCall {})?)
    }

    /// Whether the host's history passes through `position`.
    fn agrees(&mut self, host: &impl Host, position: BridgePosition) -> Result<bool> {
        let position = BridgePosition { entries: 0, payouts: 0, ..position };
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

    fn draft(&self, block: Block) -> Result<abi::EpochDraft> {
        self.bridge.view_at(block, &abi::draftsCall { prover: self.wallet.address() })
    }
}
