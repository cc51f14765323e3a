//! Checks several banks' traces against each other. The check sees only the hashes of notes.
//!
//! A bank's proofs cover its own half of a payment, and cannot show that the other half happened. So
//! every listing except a debit names the other bank, in whose trace the check looks for the cause.
//!
//! See docs/protocol.md#the-payment-network.

use std::collections::{BTreeMap, btree_map::Entry};

use serde::Serialize;
use sumac_protocol::{
    encoding::{Element, Hash},
    trace::Epoch,
};

use super::list::{Event, Listing, listings};

/// A listing that is invalid, whatever later epochs of the traces contain.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("epoch {epoch} of bank {bank} lists the note {} as {}, {reason}", listing.note, listing.event)]
pub struct Breach {
    /// The bank whose trace has the invalid listing.
    pub bank: Element,
    /// The epoch that contains the invalid listing.
    pub epoch: u64,
    /// The invalid listing.
    pub listing: Listing,
    /// Why the listing is invalid.
    pub reason: String,
}

/// Listings whose causes lie beyond the traces that were given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Gap {
    /// The bank that made the listings. Only its word supports the epochs that they cite.
    pub cited_by: Element,
    /// The other bank, which the listings name.
    pub bank: Element,
    /// The number of epochs in the trace of `bank`, or `None` if that trace was not given.
    pub epochs: Option<u64>,
    /// The latest epoch that the listings cite.
    pub needed: u64,
    /// The number of listings whose causes could not be checked.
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

/// The number of notes for each event, over all the traces that were checked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
pub struct Tally {
    pub debited: u64,
    pub credited: u64,
    pub returned: u64,
    pub refunded: u64,
    pub settled: u64,
    /// The number of debited notes that these traces show neither as paid to the recipient nor as repaid.
    pub in_flight: u64,
    /// The listings that could not be checked. If this is empty, every listing has its cause.
    pub gaps: Vec<Gap>,
}

/// A listing, with the bank and the epoch that list it.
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

/// The stage of `event`: 0 for sent, 1 for received, 2 for finished. A note reaches each at most once.
fn stage(event: Event) -> u8 {
    match event {
        Event::Debited => 0,
        Event::Credited | Event::Returned => 1,
        Event::Refunded | Event::Settled => 2,
    }
}

/// Collects the listings of several banks to check them together. All listings are kept in memory.
#[derive(Default)]
pub struct Network {
    epochs: BTreeMap<Hash, u64>,
    seen: BTreeMap<(Hash, u8), Seen>,
    first_repeat: Option<Box<Breach>>,
}

impl Network {
    /// Records that a bank's trace was given, even if the trace has no epoch.
    pub fn add_bank(&mut self, bank: Element) {
        self.epochs.entry(bank.into()).or_default();
    }

    /// Adds the listings of a bank's next epoch. The caller must have verified the epoch.
    pub fn add_epoch(&mut self, bank: Element, epoch: &Epoch) {
        let batches =
            epoch.batches.iter().flat_map(|batch| listings(batch.statement.publication()));
        self.add_listings(bank, epoch.number, batches.flatten());
    }

    /// Adds a bank's next verified epoch, given as the epoch's number and its batches' listings.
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

    /// Checks that each listing is unique and has its cause, and counts the listings and the gaps.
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

            // The cited epoch only says how long the trace must be. A cause in another epoch also
            // counts.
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
