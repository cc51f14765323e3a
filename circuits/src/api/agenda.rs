//! What a circuit in two rounds puts off until its first round ends: the limbs of its range checks,
//! and the fractions of its two sums. See docs/protocol-2.md#the-circuits.

use std::{collections::BTreeMap, ops::Range};

use sumac_protocol::F;

use super::form::Wire;

/// A value and its wire, apart from the constraint system.
#[derive(Clone, Copy)]
pub(super) struct Saved {
    pub value: F,
    pub wire: Wire,
}

/// The scopes in which something was put off, so that its constraints are counted there.
#[derive(Clone, Copy, Default)]
pub(super) struct SavedScopes(pub u32);

/// A range check whose limbs are not cut yet.
pub(super) struct RangeCheck {
    pub rule: &'static str,
    pub whole: Saved,
    pub width: usize,
    /// The integer that the prover says `whole` is, as little-endian words.
    pub words: [u64; 4],
    /// Each run of bits that was taken, with the variable that stands for it.
    pub slices: Vec<(Range<usize>, Saved)>,
    pub scopes: SavedScopes,
}

/// A weighted term. Its weight and its fields are constants, or multiples of early variables.
pub(super) struct Fraction {
    pub kind: u64,
    pub weight: Saved,
    /// Where the tuple stands in [`Sum::fields`].
    pub tuple: Range<usize>,
    pub scopes: SavedScopes,
}

/// The terms of one sum.
#[derive(Default)]
pub(super) struct Sum {
    pub fractions: Vec<Fraction>,
    pub fields: Vec<Saved>,
}

/// All that the first round has put off.
#[derive(Default)]
pub(super) struct Agenda {
    /// The early values so far. It is `Some` only if no second round follows, and the two sums then
    /// stay empty.
    pub early: Option<Vec<F>>,
    pub range_checks: Vec<RangeCheck>,
    /// The circuit's share of the epoch's sum.
    pub epoch: Sum,
    /// The circuit's lookups and the rows of its tables.
    pub lookups: Sum,
    /// For each table of constants, how often each row has been looked up.
    pub counts: BTreeMap<u64, Vec<u32>>,
    /// The number of tables that the circuit has built from variables.
    pub built_tables: u64,
}
