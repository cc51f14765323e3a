//! The verifier of a service's trace. It keeps a few hashes between epochs, however long the trace is.
//!
//! See docs/protocol.md#verification.

mod authority;
mod checks;
mod circuits;
mod epoch_sum;
mod rejection;
mod set_hash;
mod stream;

use serde::{Deserialize, Serialize};

use authority::covers;
pub use authority::{Authority, Trust};
pub use checks::Checked;
use checks::Checks;
use rejection::require;
pub use rejection::{Check, Fault, Rejection};
pub use stream::{MAX_LINE_BYTES, Observer, Report, TraceError, follow_trace, verify_trace};

use crate::{
    encoding::Element,
    keys::Protocol,
    log::Frontier,
    memory::epoch_sum::terms::Challenges,
    service::{AppRules, Mode},
    trace::{
        self, End, Epoch, Genesis,
        checkpoint::Checkpoint,
        upgrade::{Takeover, Upgrade},
    },
};

/// How far a trace has been verified.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// The number of epochs.
    pub epochs: u64,
    /// The number of requests, which is also the last sequence number.
    pub requests: u64,
    /// The commitment to the service's records after the last verified epoch.
    pub state: Element,
    /// The log of statements.
    pub log: Frontier,
}

/// The version of a [`Bookmark`].
pub const BOOKMARK_VERSION: u32 = 1;

/// A verifier's saved position in a trace: everything that it needs to resume later.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bookmark {
    /// The bookmark's format version, [`BOOKMARK_VERSION`].
    pub version: u32,
    /// The trace's first entry.
    pub genesis: Genesis,
    /// The upgrades verified so far.
    pub upgrades: Vec<Upgrade>,
    /// How far the trace has been verified.
    pub progress: Progress,
    /// The operator's signed checkpoint of the log in `progress`.
    pub checkpoint: String,
}

/// Checks a trace, one entry at a time. A rejected entry leaves the verifier unchanged.
#[derive(Clone)]
pub struct Verifier<'a> {
    authority: Authority,
    trust: Trust,
    rules: &'a dyn AppRules,
    bookmark: Bookmark,
}

impl<'a> Verifier<'a> {
    /// Checks the genesis entry, and returns a verifier that expects the entry after it.
    pub fn new(
        genesis: &Genesis,
        trust: &Trust,
        rules: &'a dyn AppRules,
    ) -> Result<Self, Rejection> {
        let mut log = Frontier::default();
        log.push(genesis.leaf());
        let bookmark = Bookmark {
            version: BOOKMARK_VERSION,
            genesis: genesis.clone(),
            upgrades: Vec::new(),
            progress: Progress { epochs: 0, requests: 0, state: Element(genesis.state()), log },
            checkpoint: genesis.checkpoint.clone(),
        };
        Self::resume(bookmark, trust, rules)
    }

    /// Resumes from an earlier verifier's bookmark. The keys and the checkpoint are checked again, but
    /// the epochs under the checkpoint are not.
    pub fn resume(
        bookmark: Bookmark,
        trust: &Trust,
        rules: &'a dyn AppRules,
    ) -> Result<Self, Rejection> {
        let Bookmark {
            genesis, upgrades, progress: Progress { epochs, log, .. }, checkpoint, ..
        } = &bookmark;
        let authority = Authority::new(genesis, upgrades, trust).map_err(at(0, Check::Entry))?;
        let expected = Checkpoint { size: log.size(), root: log.root() };
        covers(checkpoint, authority.service, &authority.operator, expected)
            .map_err(at(*epochs, Check::Entry))?;
        Ok(Self { authority, trust: trust.clone(), rules, bookmark })
    }

    /// The keys in force.
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    /// How far the trace has been verified.
    pub fn progress(&self) -> &Progress {
        &self.bookmark.progress
    }

    /// The verifier's position, which can be saved and passed to [`Self::resume`].
    pub fn bookmark(&self) -> &Bookmark {
        &self.bookmark
    }

    /// Runs every check on the next epoch. Returns the proofs that they checked.
    pub fn verify_epoch(&mut self, epoch: &Epoch) -> Result<Vec<Checked>, Rejection> {
        let (authority, before) = (&self.authority, self.progress());
        let (number, mut log) = (before.epochs + 1, before.log.clone());
        let (protocol, leaf) = (authority.keys.protocol(), epoch.statement().leaf());
        let expected = trace::append(&mut log, leaf);
        let is_of_protocol = match protocol {
            Protocol::SetHash => epoch.tree.is_none(),
            Protocol::EpochSum => epoch_sum::has_only_a_tree(epoch),
        };
        require(epoch.number == number, Fault::OutOfPlace(format!("epoch {}", epoch.number)))
            .and_then(|()| require(is_of_protocol, Fault::OtherProtocol(protocol)))
            .and_then(|()| self.may_come_next(None))
            .and_then(|()| {
                covers(&epoch.checkpoint, authority.service, &authority.operator, expected)
            })
            .map_err(at(number, Check::Entry))?;

        let mut checks = Checks { authority, rules: self.rules, epoch, checked: Vec::new() };
        let challenges =
            (protocol == Protocol::EpochSum).then(|| Challenges::draw(authority.service, leaf));
        let requests = checks
            .requests(before.requests, challenges.as_ref())
            .map_err(at(number, Check::Requests))?;
        let state = if let Some(challenges) = &challenges {
            let after =
                checks.tree(before.state.0, challenges).map_err(at(number, Check::Audit))?;
            checks.sum().map_err(at(number, Check::Balance))?;
            after
        } else {
            checks.audit(before.requests + 1).map_err(at(number, Check::Audit))?;
            checks.balance(before.state.0).map_err(at(number, Check::Balance))?;
            checks.state().map_err(at(number, Check::State))?
        };

        self.bookmark.progress = Progress { epochs: number, requests, state: Element(state), log };
        self.bookmark.checkpoint.clone_from(&epoch.checkpoint);
        Ok(checks.checked)
    }

    /// Runs check 1 on an upgrade. The user must trust any new verifying keys, as at genesis.
    pub fn verify_upgrade(&mut self, upgrade: &Upgrade) -> Result<(), Rejection> {
        let (service, mut log) = (self.authority.service, self.progress().log.clone());
        let operator = upgrade.operator.map_or(self.authority.operator, |new| new.key);
        let disowns =
            upgrade.operator.is_some_and(|new| new.last_request < self.progress().requests);
        let next = upgrade.position == log.size() && !disowns;
        let expected = trace::append(&mut log, upgrade.leaf(service));
        require(next, Fault::Upgrade)
            .and_then(|()| self.may_come_next(upgrade.takeover()))
            .and_then(|()| covers(&upgrade.checkpoint, service, &operator, expected))
            .and_then(|()| self.takes_over_this_state(upgrade))
            .and_then(|()| self.authority.upgrade(upgrade, &self.trust))
            .map_err(|fault| self.reject_next(fault))?;

        self.bookmark.progress.log = log;
        self.bookmark.checkpoint.clone_from(&upgrade.checkpoint);
        self.bookmark.upgrades.push(upgrade.clone());
        Ok(())
    }

    /// Checks that a takeover continues from the last verified request. If it could name a later one,
    /// the old operator's undone receipts would count, and the new history would contradict them.
    fn takes_over_this_state(&self, upgrade: &Upgrade) -> Result<(), Fault> {
        let is_takeover =
            self.authority.keys.mode == Mode::Published && !self.authority.has_signed(upgrade);
        let Some(new) = upgrade.operator.filter(|_| is_takeover) else { return Ok(()) };
        let (claimed, verified) = (new.last_request, self.progress().requests);
        require(claimed == verified, Fault::LastRequest { claimed, verified })
    }

    /// Rejects any other entry at the position of a takeover that the user accepts. The user has chosen
    /// that history, so the old operator cannot continue there.
    fn may_come_next(&self, successor: Option<Takeover>) -> Result<(), Fault> {
        let Trust { takeovers, .. } = &self.trust;
        let due = takeovers.iter().find(|accepted| accepted.position == self.progress().log.size());
        let is_accepted = successor.is_some_and(|successor| takeovers.contains(&successor));
        due.filter(|_| self.authority.keys.mode == Mode::Published && !is_accepted)
            .map_or(Ok(()), |due| Err(Fault::NotTakenOver(*due)))
    }

    /// Checks that the operator ended the trace here.
    pub fn verify_end(&self, end: &End) -> Result<(), Rejection> {
        let signed =
            end.verify(self.authority.service, &self.progress().log, &self.authority.operator);
        require(signed, Fault::End).map_err(|fault| self.reject_next(fault))
    }

    /// Reports `fault` as a failure of check 1 in the next epoch.
    pub fn reject_next(&self, fault: Fault) -> Rejection {
        at(self.progress().epochs + 1, Check::Entry)(fault)
    }
}

fn at(epoch: u64, check: Check) -> impl Fn(Fault) -> Rejection {
    move |fault| Rejection { epoch, check, fault }
}
