//! The column families of a store. The crate's documentation says what each one holds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The version of the format of a store, and of a copy of its journal.
pub(crate) const FORMAT: u32 = 2;

pub(crate) const JOURNAL: &str = "journal";

/// A key of a [`Table`], and its value.
pub type Entry = (Vec<u8>, Vec<u8>);

/// An ordered table whose contents the store does not interpret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Table {
    /// The entries that are written along with requests, to find those requests again.
    Index,
    /// The batches of requests.
    Batches,
    /// The audit chunks of epochs that are not yet closed. It is small, and checked whole on opening.
    Chunks,
    /// The closed epochs.
    Epochs,
    /// The entries of the service's log.
    Log,
    /// Single facts, each under its own name.
    Notes,
}

/// A column family that follows from the journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Family {
    Records,
    Seals,
    Table(Table),
}

impl Family {
    /// Each with its name, and what to say of it if it is altered. Its place here is its number.
    const DESCRIBED: [(Self, &str, &str); 8] = [
        (Self::Records, "records", "its records have been altered"),
        (Self::Seals, "seals", "its seals have been altered"),
        (Self::Table(Table::Index), "index", "its index has been altered"),
        (Self::Table(Table::Batches), "batches", "its batches have been altered"),
        (Self::Table(Table::Chunks), "chunks", "its audit chunks have been altered"),
        (Self::Table(Table::Epochs), "epochs", "its closed epochs have been altered"),
        (Self::Table(Table::Log), "log", "its log of statements has been altered"),
        (Self::Table(Table::Notes), "notes", "its notes have been altered"),
    ];

    pub fn all() -> [Self; 8] {
        Self::DESCRIBED.map(|(family, ..)| family)
    }

    pub fn number(self) -> usize {
        Self::DESCRIBED.iter().position(|(family, ..)| *family == self).expect("each is described")
    }

    pub fn name(self) -> &'static str {
        Self::DESCRIBED[self.number()].1
    }

    pub fn complaint(self) -> &'static str {
        Self::DESCRIBED[self.number()].2
    }
}

/// The sum of each family's weights.
pub(crate) type Sums = [u128; 8];

/// Adds each family's gain to its sum.
pub(crate) fn add_gains(sums: &mut Sums, gains: &Sums) {
    sums.iter_mut().zip(gains).for_each(|(sum, gain)| *sum = sum.wrapping_add(*gain));
}

/// Values by family and key, with `None` for a key that has none.
pub(crate) type Values = BTreeMap<(Family, Vec<u8>), Option<Vec<u8>>>;

/// Values that are ready to be written.
pub(crate) struct Weighed {
    /// Each value ends in its tag.
    pub values: Values,
    /// What they add to each sum.
    pub gains: Sums,
}
