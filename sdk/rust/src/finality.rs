//! What makes a receipt `final`: this user has verified every epoch up to the receipt's own.
//!
//! The keys are the client's pins. Without pins they are those that the user has recorded with
//! `sumac pin`, and, unless there were such by then, those that the service had when it was first seen.

use std::{
    io::{self, BufReader},
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use sumac_protocol::{
    encoding::{Element, Hash},
    keys::{CircuitKey, KeySet, PINS_VERSION, Pin, Pins},
    trace::{Entry, EpochStatement, upgrade::Upgrade},
    verifier::{Bookmark, Fault, Rejection, TraceError, Trust, follow_trace},
};
use sumac_verdict::{Checkpoints, Held, key_sets, pinned::chosen};

use crate::{
    Client, ClientError, Result,
    deadline::{Limited, TICK},
    verified::{Verified, Writer},
};

/// Progress is stored after this many epochs, so that a process which is killed loses little.
const EPOCHS_A_WRITE: usize = 256;

/// The pauses before a trace is asked for again, if it falls short of an epoch that the service calls
/// closed. The cause may be a race with the daemon, or a broken connection.
const RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(4);

const VERIFYING: &str = "the receipt's epoch is closed, and its audit is not yet verified";

impl Client {
    /// Whether the stored state shows that `epoch` was verified, under keys that this client trusts.
    /// It makes no call. Another epoch of that number is an error.
    pub(crate) fn has_verified(&self, epoch: &EpochStatement) -> Result<bool> {
        let verified = Verified::of(&self.state);
        let bookmark = verified.bookmark().map_err(ClientError::State)?;
        let counts = |bookmark: &Bookmark| (1..=bookmark.progress.epochs).contains(&epoch.number);
        let Some(Bookmark { genesis, upgrades, .. }) = bookmark.filter(counts) else {
            return Ok(false);
        };
        if verified.leaf(epoch.number).map_err(ClientError::State)? != epoch.leaf() {
            return Err(self.other_history(Fault::Fork));
        }
        // Another client of this user may have had other pins.
        let is_before =
            |(earlier, upgrade): &(u64, &Upgrade)| upgrade.position <= epoch.number + earlier;
        let in_force = (0..).zip(&upgrades).take_while(is_before).count();
        let Some(pins) = self.trust()?.pins else { return Ok(true) };
        let mut used = key_sets(&genesis, &upgrades[..in_force]).flat_map(KeySet::pins);
        used.find(|pin| !pins.keys.contains(pin)).map_or(Ok(true), |Pin { role, size, .. }| {
            Err(unpinned(self.service, &Fault::Unpinned { role, size }))
        })
    }

    /// Follows the trace from the stored bookmark, until `epoch` is verified.
    pub(crate) fn verify_up_to(&self, epoch: &EpochStatement) -> Result<()> {
        if self.began_at_contract() {
            return Err(ClientError::NotCovered(
                "the service was rebuilt from its contract, so its trace lacks the earlier epochs, \
                 and only that contract can verify the later ones"
                    .to_owned(),
            ));
        }
        let (verified, deadline) = (Verified::of(&self.state), &self.api.deadline);
        let mut pauses = RETRIES.build();
        while !self.has_verified(epoch)? {
            let Some(writer) = verified.try_write().map_err(ClientError::State)? else {
                deadline.pause(TICK, VERIFYING)?;
                continue;
            };
            let followed = self.follow(&verified, &writer);
            drop(writer);
            // Whatever is wrong with a later entry does not undo this epoch.
            if self.has_verified(epoch)? {
                break;
            }
            let shortfall = match followed {
                Ok(()) => "its trace stops before that epoch".to_owned(),
                Err(ClientError::Trace(TraceError::Invalid(rejection))) => {
                    Err(self.explain(rejection))?
                }
                Err(ClientError::Trace(unreadable)) => format!("in its trace, {unreadable}"),
                Err(error) if error.is_transient() => format!("its trace cannot be had: {error}"),
                Err(ClientError::Problem(problem)) => {
                    return Err(withheld(epoch, &format!("its trace cannot be had: {problem}")));
                }
                Err(error) => return Err(error),
            };
            deadline.left(VERIFYING)?;
            deadline.pause(pauses.next().ok_or_else(|| withheld(epoch, &shortfall))?, VERIFYING)?;
        }
        Ok(())
    }

    /// Whether the service was taken over from a contract, after requests that its trace lacks.
    pub(crate) fn began_at_contract(&self) -> bool {
        let succession = self.shared.succession.read();
        succession.0.first().is_some_and(|first| {
            first.position == 1
                && first.operator.is_some_and(|new| new.last_request > 0)
                && succession.1.was_taken_over(&self.shared.genesis.charter.operator)
        })
    }

    /// Stores the keys that the service has now, if this is the first time that it is seen.
    pub(crate) fn note_first_keys(&self) -> io::Result<()> {
        let verified = Verified::of(&self.state);
        if verified.has_first_keys() {
            return Ok(());
        }
        verified.try_write()?.map_or(Ok(()), |writer| self.keep_first_keys(&writer))
    }

    /// Stores the keys to trust from first sight: none, if the user has already chosen some.
    fn keep_first_keys(&self, writer: &Writer<'_>) -> io::Result<()> {
        let mut keys = Vec::new();
        if chosen(&self.state)?.is_empty() {
            let upgrades = &self.shared.succession.read().0;
            keys.extend(key_sets(&self.shared.genesis, upgrades).flat_map(KeySet::pins));
        }
        writer.keep_first_keys(&keys)
    }

    /// Verifies what the trace adds to the bookmark, and stores all of it that holds.
    fn follow(&self, verified: &Verified, writer: &Writer<'_>) -> Result<()> {
        self.keep_first_keys(writer).map_err(ClientError::State)?;
        let (trust, start) = (self.trust()?, verified.bookmark().map_err(ClientError::State)?);
        let after = start.as_ref().map_or(0, |start| start.progress.log.size());
        let trace = self.api.trace_to_verify(true, after)?;
        let trace = BufReader::new(Limited(trace, self.api.deadline.clone(), VERIFYING));

        // What `verify` has seen binds this client too, so nothing is stored short of that.
        let seen = Checkpoints::read(&self.state).map_err(ClientError::State)?;
        let has_reached = |bookmark: &Bookmark| {
            seen.verified.as_ref().is_none_or(|held| bookmark.progress.log.size() >= held.size)
        };
        let save = |bookmark: &Bookmark, leaves: &[Hash]| {
            Checkpoints::advance(&self.state, Held::at(bookmark), None)?;
            writer.advance(bookmark, leaves)
        };

        let (mut unsaved, mut leaves, mut saved) = (None, Vec::new(), Ok(()));
        let (own, mut is_own, mut forks) = (self.shared.genesis.leaf(), true, false);
        let rules = |_: &str| Some(self.app as _);
        let followed = follow_trace(trace, &trust, rules, start, &mut |verifier, entry, _| {
            let log = &verifier.progress().log;
            forks |= seen.iter().any(|held| held.size == log.size() && held.root != log.root());
            match entry {
                Entry::Genesis(genesis) => is_own = genesis.leaf() == own,
                Entry::End(_) => {}
                _ if !is_own || forks || saved.is_err() => {}
                entry => {
                    if let Entry::Epoch(epoch) = entry {
                        leaves.push(epoch.statement().leaf());
                    }
                    unsaved = Some(verifier.bookmark().clone());
                }
            }
            let is_due =
                |bookmark: &mut Bookmark| leaves.len() >= EPOCHS_A_WRITE && has_reached(bookmark);
            if let Some(bookmark) = unsaved.take_if(is_due) {
                saved = save(&bookmark, &leaves);
                leaves.clear();
            }
        });
        let falls_short = unsaved.take_if(|bookmark| !has_reached(bookmark)).is_some();
        let rest = |()| unsaved.map_or(Ok(()), |bookmark| save(&bookmark, &leaves));
        saved.and_then(rest).map_err(ClientError::State)?;
        let departs =
            |fault| ClientError::OtherHistory { fault, folder: Checkpoints::path(&self.state) };
        match followed {
            _ if !is_own => Err(self.other_history(Fault::Fork)),
            _ if forks => Err(departs(Fault::Fork)),
            Ok(report) if falls_short && report.ended_at.is_some() => Err(departs(Fault::Rollback)),
            followed => Ok(followed.map(drop)?),
        }
    }

    /// The keys under which this client verifies.
    fn trust(&self) -> Result<Trust> {
        let takeovers = self.shared.takeovers.clone();
        // A development key counts only where it is pinned or was first seen, like any other.
        let trust = Trust { allow_development_keys: true, takeovers, ..Trust::default() };
        if self.pins.is_some() {
            return Ok(Trust { pins: self.pins.clone(), ..trust });
        }
        let first = Verified::of(&self.state).first_keys().map_err(ClientError::State)?;
        let (first, genesis) = (first.unwrap_or_default(), &self.shared.genesis.keys);
        // Anyone can forge the first epochs of such a service, so no later key could make it worse.
        let is_trial = genesis.circuits.iter().all(CircuitKey::is_development);
        if is_trial && genesis.pins().iter().all(|pin| first.contains(pin)) {
            return Ok(Trust { allow_unpinned_keys: true, ..trust });
        }
        let keys = [first, chosen(&self.state).map_err(ClientError::State)?].concat();
        let pins = Pins { version: PINS_VERSION, service: self.service, keys };
        Ok(Trust { pins: Some(pins), ..trust })
    }

    fn explain(&self, rejection: Rejection) -> ClientError {
        match rejection.fault {
            fault @ Fault::Unpinned { .. } => unpinned(self.service, &fault),
            fault @ (Fault::Fork | Fault::Rollback) => self.other_history(fault),
            _ => TraceError::Invalid(rejection).into(),
        }
    }

    fn other_history(&self, fault: Fault) -> ClientError {
        ClientError::OtherHistory { fault, folder: Verified::of(&self.state).0.path().to_owned() }
    }
}

fn unpinned(service: Element, fault: &Fault) -> ClientError {
    ClientError::NotCovered(format!(
        "the service proves with other keys than you have pinned or first saw: {fault}. If you \
         trust them, add them with `sumac pin FILE --service {service} --keys KEYS`, where FILE \
         is your pin file and KEYS is the keys.json that you made or verified"
    ))
}

fn withheld(epoch: &EpochStatement, reason: &str) -> ClientError {
    let number = epoch.number;
    ClientError::NotCovered(format!("the service calls epoch {number} closed, but {reason}"))
}
