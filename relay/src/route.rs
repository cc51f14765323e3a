//! The notes from one bank to another. Each is fetched once its debit is final, received at the
//! destination, and finished at the source once that is final too.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use sumac_apps::payments::{Event, Link, Note, Operation, Payment, Verdict};
use sumac_protocol::{encoding::Element, name::Name};
use sumac_sdk::ClientError;
use sumac_verdict::printable;
use sumac_wire::{Code, MAX_BULK_ITEMS, Problem};

use crate::bank::{Answer, Bank, FinalList, Sighting};

const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// The pauses after failures in a row, of something that is otherwise done once in every `interval`.
pub(super) fn pauses(interval: Duration) -> ExponentialBackoff {
    let pauses = ExponentialBuilder::new().with_min_delay(interval.saturating_mul(2));
    pauses.with_max_delay(LONGEST_PAUSE.max(interval)).without_max_times().build()
}

/// A note that its source has not finished.
struct Open {
    note: Note,
    hash: Element,
    debit: Sighting,
    /// Its credit or return.
    received: Option<Sighting>,
    /// How far the destination was final when it last knew nothing of the note.
    absent_at: Option<u64>,
    pauses: ExponentialBackoff,
    not_before: Instant,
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
                let pauses = pauses(self.interval);
                let open = Open { note, hash, debit, received, absent_at, pauses, not_before };
                self.open.extend((state == Event::Debited).then_some((debit.seq, open)));
            }
            self.fetched = last;
            Ok(())
        })
    }

    /// Sends `bank` the operation that `step` makes for each note, and returns the answers by note.
    fn send(
        &mut self,
        bank: &Bank,
        notes: &[u64],
        mut step: impl FnMut(&Open, &mut FinalList) -> Result<Operation>,
    ) -> Result<Vec<(u64, Answer)>> {
        let (mut list, mut sent, mut steps) = (FinalList::default(), Vec::new(), Vec::new());
        for &seq in notes {
            let open = &self.open[&seq];
            // Every relay uses the same references, so a step that is sent again gets its first receipt.
            let reference = format!("note/{}", open.hash).parse().expect("a name");
            if let Some(operation) = self.unless_stuck(seq, step(open, &mut list))? {
                sent.push(seq);
                steps.push((reference, operation));
            }
        }
        Ok(sent.into_iter().zip(bank.run(&steps)?).collect())
    }

    /// Credits notes, or returns those of an asset that the two banks do not share.
    fn receive(&mut self, notes: &[u64]) -> Result<()> {
        let (source, destination, mut shared) = (self.source, self.destination, BTreeMap::new());
        let answers = self.send(destination, notes, |open, list| {
            let (_, epoch) = source.evidence(open.hash, &[Event::Debited], open.debit, list)?;
            let (bank, note) = (source.id, open.note.clone());
            if !shared.contains_key(&note.asset) {
                shared.insert(note.asset.clone(), share(source, destination, &note.asset)?);
            }
            Ok(match shared[&note.asset] {
                true => Operation::Credit { bank, epoch, note },
                false => Operation::Return { bank, epoch, note },
            })
        })?;

        let mut received = 0;
        for (seq, answer) in answers {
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
        let (destination, bank) = (self.destination, self.destination.id);
        let answers = self.send(self.source, notes, |open, list| {
            let (request, note) = (open.received.expect("it is due"), open.note.clone());
            let wanted = [Event::Credited, Event::Returned];
            Ok(match destination.evidence(open.hash, &wanted, request, list)? {
                (Event::Credited, epoch) => Operation::Settle { bank, epoch, note },
                (_, epoch) => Operation::Refund { bank, epoch, note },
            })
        })?;

        let before = self.open.len();
        for (seq, answer) in answers {
            let done = answer.and_then(|(_, outcome)| match outcome.result {
                Verdict::Ok | Verdict::UnknownNote => Ok(()),
                _ => bail!("it was refused"),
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
        let open = self.note(seq);
        // Another relay with the same key was quicker. That is no reason to wait.
        let code = error.downcast_ref::<Problem>().map(|problem| problem.code);
        if !matches!(code, Some(Code::NonceUsed | Code::NonceTooOld)) {
            tracing::warn!("the note {} is stuck: {}", open.hash, printable(&error));
            open.received = None;
            open.not_before = Instant::now() + open.pauses.next().unwrap_or(LONGEST_PAUSE);
        }
        self.stuck += 1;
        Ok(None)
    }

    fn note(&mut self, seq: u64) -> &mut Open {
        self.open.get_mut(&seq).expect("it was due, and so is open")
    }
}

/// Whether the destination links the asset to the source, and both count it in the same unit.
fn share(source: &Bank, destination: &Bank, asset: &Name) -> Result<bool> {
    let query = [("asset", asset.as_str()), ("bank", &source.id.to_string())];
    let link: Option<Link> = destination.call(|api| api.find("/link", &query))?;
    Ok(link.is_some() && source.decimals(asset)? == destination.decimals(asset)?)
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
