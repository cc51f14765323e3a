//! The notes from one bank to another. Each is fetched once its debit is final, received at the
//! destination, and finished at the source once that is final too.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use sumac_apps::payments::{Event, Link, Note, Operation, Payment, Verdict};
use sumac_protocol::{encoding::Element, name::Name};
use sumac_prover_daemon::MAX_BULK_ITEMS;
use sumac_sdk::ClientError;
use sumac_wire::{Code, Problem};

use crate::{
    bank::{Bank, FinalList, Sighting},
    pause, printable,
};

/// A note that its source has not finished.
struct Open {
    note: Note,
    hash: Element,
    debit: Sighting,
    /// Its credit or return.
    received: Option<Sighting>,
    /// How far the destination was final when it last knew nothing of the note.
    absent_at: Option<u64>,
    failures: u32,
    not_before: Instant,
}

impl Open {
    /// Every relay uses the same references, so a step that is sent again gets its first receipt.
    fn step(&self, operation: Operation) -> (Name, Operation) {
        (format!("note/{}", self.hash).parse().expect("a name"), operation)
    }
}

pub(super) struct Route<'r> {
    source: &'r Bank,
    destination: &'r Bank,
    interval: Duration,
    /// The source's notes up to this request have been fetched.
    fetched: u64,
    /// By the sequence number of the debit.
    open: BTreeMap<u64, Open>,
    /// The notes that failed in this round.
    stuck: usize,
}

impl<'r> Route<'r> {
    pub fn new(source: &'r Bank, destination: &'r Bank, interval: Duration) -> Self {
        Self { source, destination, interval, fetched: 0, open: BTreeMap::new(), stuck: 0 }
    }

    /// Takes each note a step on, if it can. Returns how many failed; an error is a bank's.
    pub fn advance(&mut self) -> Result<usize> {
        self.stuck = 0;
        self.fetch()?;
        let (arrived, signs) = (self.destination.final_up_to(), self.destination.signs());
        let due = self.due(|open| open.received.is_none() && open.absent_at != Some(arrived));
        for notes in due.chunks(MAX_BULK_ITEMS) {
            if signs { self.receive(notes)? } else { self.look_for(notes, arrived)? }
        }
        if !self.source.signs() {
            self.open.retain(|_, open| open.received.is_none());
        }
        let due = self.due(|open| open.received.is_some_and(|request| request.seq <= arrived));
        due.chunks(MAX_BULK_ITEMS).try_for_each(|notes| self.finish(notes))?;
        Ok(self.stuck)
    }

    fn due(&self, ready: impl Fn(&Open) -> bool) -> Vec<u64> {
        let now = Instant::now();
        let due = self.open.iter().filter(|(_, open)| open.not_before <= now && ready(open));
        due.map(|(seq, _)| *seq).collect()
    }

    fn fetch(&mut self) -> Result<()> {
        let (source, destination, last) =
            (self.source, self.destination, self.source.final_up_to());
        if last <= self.fetched {
            return Ok(());
        }
        let query =
            [("bank", destination.id.to_string()), ("since", (self.fetched + 1).to_string())];
        source.call(|api| {
            for payment in api.items("/notes", query) {
                let Payment { note, state, id, .. } = payment?;
                if note.seq > last {
                    break;
                } else if note.seq <= self.fetched {
                    return Err(ClientError::Answer("its notes are out of order".to_owned()));
                }
                self.fetched = note.seq;
                let (hash, debit) =
                    (note.hash(source.id, destination.id), Sighting { seq: note.seq, id });
                let (received, absent_at, not_before) = (None, None, Instant::now());
                let open = Open { note, hash, debit, received, absent_at, failures: 0, not_before };
                self.open.extend((state == Event::Debited).then_some((debit.seq, open)));
            }
            self.fetched = last;
            Ok(())
        })
    }

    /// Credits notes, or returns those of an asset that the two banks do not share.
    fn receive(&mut self, notes: &[u64]) -> Result<()> {
        let (mut list, mut shared) = (FinalList::default(), BTreeMap::new());
        let (mut sent, mut steps) = (Vec::new(), Vec::new());
        for &seq in notes {
            let (open, bank) = (&self.open[&seq], self.source.id);
            let mut step = || {
                let (_, epoch) =
                    self.source.evidence(open.hash, &[Event::Debited], open.debit, &mut list)?;
                let note = open.note.clone();
                if !shared.contains_key(&note.asset) {
                    shared.insert(note.asset.clone(), self.shares(&note.asset)?);
                }
                Ok(open.step(match shared[&note.asset] {
                    true => Operation::Credit { bank, epoch, note },
                    false => Operation::Return { bank, epoch, note },
                }))
            };
            let step = step();
            if let Some(step) = self.unless_stuck(seq, step)? {
                sent.push(seq);
                steps.push(step);
            }
        }

        let mut received = 0;
        for (seq, answer) in sent.into_iter().zip(self.destination.run(&steps)?) {
            let request = match answer {
                Ok((request, outcome)) if outcome.note.is_some() => Ok(request),
                // It may have been received under another reference, or by another key.
                Ok(_) => self.find(seq).and_then(|found| found.context("it was refused")),
                Err(error) => self.find(seq).and_then(|found| found.ok_or(error)),
            };
            let request = self.unless_stuck(seq, request)?;
            received += usize::from(request.is_some());
            self.note(seq).received = request;
        }
        if received > 0 {
            tracing::info!("{received} credited or returned");
        }
        Ok(())
    }

    /// Whether the destination links the asset to the source, and both count it in the same unit.
    fn shares(&self, asset: &Name) -> Result<bool> {
        let query = [("asset", asset.as_str()), ("bank", &self.source.id.to_string())];
        let link: Option<Link> = self.destination.call(|api| api.find("/link", &query))?;
        Ok(link.is_some() && self.source.decimals(asset)? == self.destination.decimals(asset)?)
    }

    /// Asks after notes that the destination's own relay receives.
    fn look_for(&mut self, notes: &[u64], arrived: u64) -> Result<()> {
        for &seq in notes {
            if let Some(found) = self.unless_stuck(seq, self.find(seq))? {
                let open = self.note(seq);
                (open.received, open.absent_at) = (found, found.is_none().then_some(arrived));
            }
        }
        Ok(())
    }

    fn find(&self, seq: u64) -> Result<Option<Sighting>> {
        let query = [("note", &*self.open[&seq].hash.to_string())];
        let found = self.destination.call(|api| api.find("/note", &query))?;
        Ok(found.map(|Payment { seq, id, .. }| Sighting { seq, id }))
    }

    /// Settles the notes that were credited, and refunds those that were returned.
    fn finish(&mut self, notes: &[u64]) -> Result<()> {
        let (mut list, mut sent, mut steps) = (FinalList::default(), Vec::new(), Vec::new());
        for &seq in notes {
            let (open, bank) = (&self.open[&seq], self.destination.id);
            let (wanted, request) = ([Event::Credited, Event::Returned], open.received);
            let evidence = self.destination.evidence(
                open.hash,
                &wanted,
                request.expect("it is due"),
                &mut list,
            );
            let step = evidence.map(|(event, epoch)| match (event, open.note.clone()) {
                (Event::Credited, note) => open.step(Operation::Settle { bank, epoch, note }),
                (_, note) => open.step(Operation::Refund { bank, epoch, note }),
            });
            if let Some(step) = self.unless_stuck(seq, step)? {
                sent.push(seq);
                steps.push(step);
            }
        }

        let before = self.open.len();
        for (seq, answer) in sent.into_iter().zip(self.source.run(&steps)?) {
            let done = answer.and_then(|(_, outcome)| {
                ensure!(
                    matches!(outcome.result, Verdict::Ok | Verdict::UnknownNote),
                    "it was refused"
                );
                Ok(())
            });
            if self.unless_stuck(seq, done)?.is_some() {
                self.open.remove(&seq);
            }
        }
        if before > self.open.len() {
            tracing::info!("{} settled or refunded", before - self.open.len());
        }
        Ok(())
    }

    /// Passes on an error that is a whole bank's. Any other makes this note wait, and start again.
    fn unless_stuck<T>(&mut self, seq: u64, result: Result<T>) -> Result<Option<T>> {
        let error = match result {
            Err(error) if !is_outage(&error) => error,
            result => return result.map(Some),
        };
        let (interval, open) = (self.interval, self.note(seq));
        // Another relay with the same key was quicker. That is no reason to wait.
        let code = error.downcast_ref::<Problem>().map(|problem| problem.code);
        if !matches!(code, Some(Code::NonceUsed | Code::NonceTooOld)) {
            tracing::warn!("the note {} is stuck: {}", open.hash, printable(&error));
            open.failures = open.failures.saturating_add(1);
            (open.received, open.not_before) =
                (None, Instant::now() + pause(interval, open.failures));
        }
        self.stuck += 1;
        Ok(None)
    }

    fn note(&mut self, seq: u64) -> &mut Open {
        self.open.get_mut(&seq).expect("it was due, and so is open")
    }
}

/// Whether a bank cannot be reached, or takes no requests for now.
fn is_outage(error: &anyhow::Error) -> bool {
    let all = |problem: &Problem| problem.retryable || problem.code == Code::Unauthorized;
    match error.downcast_ref() {
        Some(ClientError::Transport(..) | ClientError::Timeout(_)) => true,
        Some(ClientError::Problem(problem)) => all(problem),
        _ => error.downcast_ref().is_some_and(all),
    }
}
