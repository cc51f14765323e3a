//! What several banks' traces have to show together. It sees notes' hashes, and never opens one.
//!
//! A bank's own proofs hold it to its half of a payment. They cannot show that the other half
//! happened, so every listing but a debit names the other bank, and this looks there for its cause.

use std::collections::{BTreeMap, btree_map::Entry};

use serde::Serialize;
use sumac_protocol::{
    encoding::{Element, Hash},
    trace::Epoch,
};

use super::{Event, Listing, listings};

/// A listing that cannot be right, whatever the traces go on to say.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("epoch {epoch} of bank {bank} lists the note {} as {}, {reason}", listing.note, listing.event)]
#[non_exhaustive]
pub struct Breach {
    /// The bank that lists it.
    pub bank: Element,
    /// The epoch in which it does.
    pub epoch: u64,
    /// The listing.
    pub listing: Listing,
    /// What is wrong with it.
    pub reason: String,
}

/// Listings whose causes lie beyond the traces that were given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Gap {
    /// The bank that lists them. Its word is all that there is for the epochs that they cite.
    pub cited_by: Element,
    /// The bank that they name.
    pub bank: Element,
    /// The epochs in its trace, unless that is missing.
    pub epochs: Option<u64>,
    /// The latest epoch that they cite.
    pub needed: u64,
    /// How many there are.
    pub listings: u64,
}

impl std::fmt::Display for Gap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { cited_by, bank, epochs, needed, listings } = self;
        match epochs {
            None => write!(f, "the trace of bank {bank} is missing")?,
            Some(epochs) => {
                write!(f, "the trace of bank {bank} is older: it ends at epoch {epochs}")?
            }
        }
        write!(
            f,
            ", and {listings} of the notes that bank {cited_by} lists cite it up to epoch {needed}"
        )
    }
}

/// The number of notes to which each thing has happened.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Tally {
    pub debited: u64,
    pub credited: u64,
    pub returned: u64,
    pub refunded: u64,
    pub settled: u64,
    /// Debited, and as far as these traces show, neither paid to the recipient nor back to the payer.
    pub in_flight: u64,
    /// What could not be checked. If there is nothing, every listing has its cause.
    pub gaps: Vec<Gap>,
}

/// A listing, and where it stands.
#[derive(Clone, Copy)]
struct Seen {
    bank: Element,
    epoch: u64,
    listing: Listing,
}

impl Seen {
    fn breach(&self, reason: String) -> Box<Breach> {
        Box::new(Breach { bank: self.bank, epoch: self.epoch, listing: self.listing, reason })
    }
}

/// A note is sent, received and finished, each at most once.
fn stage(event: Event) -> u8 {
    match event {
        Event::Debited => 0,
        Event::Credited | Event::Returned => 1,
        Event::Refunded | Event::Settled => 2,
    }
}

/// The lists of several banks. It holds every listing.
#[derive(Default)]
pub struct Network {
    epochs: BTreeMap<Hash, u64>,
    seen: BTreeMap<(Hash, u8), Seen>,
    first_repeat: Option<Box<Breach>>,
}

impl Network {
    /// Notes that a bank's trace was given, even if it has no epoch.
    pub fn add_bank(&mut self, bank: Element) {
        self.epochs.entry(bank.into()).or_default();
    }

    /// Adds a bank's next epoch, which has been verified.
    pub fn add_epoch(&mut self, bank: Element, epoch: &Epoch) {
        let batches = epoch.batches.iter().flat_map(|batch| listings(&batch.statement));
        self.add_listings(bank, epoch.number, batches.flatten());
    }

    /// The same, given the epoch's number and what its batches list.
    pub fn add_listings(
        &mut self,
        bank: Element,
        epoch: u64,
        all: impl IntoIterator<Item = Listing>,
    ) {
        self.epochs.insert(bank.into(), epoch);
        for listing in all {
            let seen = Seen { bank, epoch, listing };
            match self.seen.entry((listing.note.into(), stage(listing.event))) {
                Entry::Vacant(place) => _ = place.insert(seen),
                Entry::Occupied(place) => {
                    let Seen { bank, epoch, listing: Listing { event, .. } } = place.get();
                    let reason = format!("but epoch {epoch} of bank {bank} has {event} it already");
                    self.first_repeat.get_or_insert_with(|| seen.breach(reason));
                }
            }
        }
    }

    /// Finds the cause of every listing, and counts them.
    pub fn check(&self) -> Result<Tally, Box<Breach>> {
        self.first_repeat.clone().map_or(Ok(()), Err)?;
        let (mut tally, mut gaps) = (Tally::default(), BTreeMap::<[Hash; 2], Gap>::new());
        for seen in self.seen.values() {
            let Listing { note, event, bank, epoch } = seen.listing;
            let at = |event| self.seen.get(&(note.into(), stage(event)));
            *match event {
                Event::Debited => &mut tally.debited,
                Event::Credited => &mut tally.credited,
                Event::Returned => &mut tally.returned,
                Event::Refunded => &mut tally.refunded,
                Event::Settled => &mut tally.settled,
            } += 1;
            let Some(cause) = event.cause() else {
                let paid =
                    at(Event::Credited).is_some_and(|at| at.listing.event == Event::Credited);
                tally.in_flight += u64::from(!paid && at(Event::Settled).is_none());
                continue;
            };

            // The cited epoch only says how far to look. A cause in another epoch is as good.
            let epochs = self.epochs.get(&bank.into()).copied();
            match at(cause).map(|found| (found.bank, found.listing.event)) {
                Some(found) if found == (bank, cause) => {}
                Some((by, event)) => Err(seen.breach(format!("but bank {by} has {event} it")))?,
                None if epochs.is_some_and(|epochs| epochs >= epoch) => Err(seen.breach(format!(
                    "but bank {bank} has not {cause} it, in epoch {epoch} as cited or in any other"
                )))?,
                None => {
                    let new = Gap { cited_by: seen.bank, bank, epochs, needed: 0, listings: 0 };
                    let gap = gaps.entry([seen.bank.into(), bank.into()]).or_insert(new);
                    (gap.needed, gap.listings) = (gap.needed.max(epoch), gap.listings + 1);
                }
            }
        }
        Ok(Tally { gaps: gaps.into_values().collect(), ..tally })
    }
}
