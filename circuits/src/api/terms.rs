//! Terms of the epoch's sum, and lookups. See docs/protocol-2.md#terms and docs/protocol-2.md#lookups.
//!
//! A term may hold only values that are fixed before the challenges. [`Early`] is the type of such a
//! value, and nothing else can enter a term or weight it.

use std::ops::{Mul, Neg};

use ff::Field;
use sumac_protocol::{
    F,
    memory::epoch_sum::{
        hiding::Masks,
        terms::{FIRST_LOOKUP_KIND, Kind},
    },
};

use super::{
    Bit, Cs, Num,
    agenda::{Agenda, Fraction, Sum},
};

/// The weight of a term, which the constraints force to be 0, 1 or −1.
#[derive(Clone, Copy)]
pub struct Weight<'c>(Num<'c>);

impl<'c> Weight<'c> {
    /// Adds the term if `bit` is set.
    pub fn plus(bit: Bit<'c>) -> Self {
        Self(bit.num())
    }

    /// Subtracts the term if `bit` is set.
    pub fn minus(bit: Bit<'c>) -> Self {
        Self(-bit.num())
    }

    /// The weight `added − subtracted`. It costs no constraint.
    pub fn difference(added: Bit<'c>, subtracted: Bit<'c>) -> Self {
        Self(added.num() - subtracted)
    }
}

/// A constant, or a constant multiple of an early variable.
#[derive(Clone, Copy)]
pub(crate) struct Early<'c>(Num<'c>);

impl<'c> Early<'c> {
    pub fn constant(cs: Cs<'c>, value: impl Into<F>) -> Self {
        Self(cs.constant(value))
    }

    /// Allocates an early variable whose value the prover chooses.
    pub fn hint(cs: Cs<'c>, name: &'static str, honest: F) -> Self {
        let value = cs.choose(name, honest);
        Self(Num { cs, value, wire: cs.add_early(value) })
    }

    /// Allocates an early variable that equals `original`. One constraint.
    ///
    /// A constant is copied too. The native reading takes more values for constants than the others
    /// do, and every reading must have the same early variables.
    pub fn copy(original: Num<'c>) -> Self {
        let copy = Self::hint(original.cs, "an early copy", original.value);
        copy.0.enforce_equal("an early copy equals its original", original);
        copy
    }

    pub fn num(self) -> Num<'c> {
        self.0
    }
}

impl Neg for Early<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl Mul<F> for Early<'_> {
    type Output = Self;

    fn mul(self, factor: F) -> Self {
        Self(self.0 * factor)
    }
}

/// A table for lookups. Each table is a kind of its own, so no table's row can stand in for another's.
#[derive(Clone, Copy)]
pub(crate) struct Table(u64);

impl Table {
    /// The integers that fit in one limb.
    pub const LIMBS: Self = Self(FIRST_LOOKUP_KIND);

    /// The multiples of the generator for one window of a scalar.
    pub fn of_window(window: u8) -> Self {
        Self(FIRST_LOOKUP_KIND + 1 + u64::from(window))
    }

    /// A table that differs from those above, and from every other one that the circuit has built.
    pub fn fresh(cs: Cs<'_>) -> Self {
        cs.agenda(|agenda| {
            agenda.built_tables += 1;
            Self(Self::of_window(u8::MAX).0 + agenda.built_tables)
        })
    }
}

/// Adds `weight` times the term of `tuple` to the epoch's sum. The term is made of fresh early copies of
/// the weight and the fields, and costs `2n + 1` constraints for `n` fields.
///
/// An app never calls this: the framework makes the terms of its accesses.
///
/// # Panics
///
/// If `tuple` is empty, or outside a [`crate::circuit::FirstRound`].
#[track_caller]
pub fn add_term<'c>(kind: Kind, weight: Weight<'c>, tuple: &[Num<'c>]) {
    misuse_unless!(!tuple.is_empty(), "a term needs at least one field");
    let (cs, weight) = (weight.0.cs, Early::copy(weight.0));
    let tuple: Vec<_> = tuple.iter().map(|&field| Early::copy(field)).collect();
    cs.put_off(|agenda| &mut agenda.epoch, kind as u64, weight, &tuple);
}

impl<'c> Cs<'c> {
    /// Subtracts the term of one mask from the epoch's sum, and adds the term of the other.
    pub(crate) fn mask(self, masks: Masks) {
        for (weight, mask) in [(-F::ONE, masks.subtracted), (F::ONE, masks.added)] {
            let (weight, mask) = (Early::constant(self, weight), Early::hint(self, "mask", mask.0));
            self.put_off(|agenda| &mut agenda.epoch, Kind::Mask as u64, weight, &[mask]);
        }
    }

    /// Enforces that `tuple` is a row of `table`. The weight is always 1: a lookup with the weight −1
    /// could cancel another that is in no table.
    pub(crate) fn look_up(self, table: Table, tuple: &[Early<'c>]) {
        self.put_off(|agenda| &mut agenda.lookups, table.0, Early::constant(self, F::ONE), tuple);
    }

    /// Makes `tuple` a row of `table`. An honest prover has looked it up `count` times.
    pub(crate) fn add_row(self, table: Table, tuple: &[Early<'c>], count: u32) {
        let count = Early::hint(self, "a row's count", F::from(u64::from(count)));
        self.put_off(|agenda| &mut agenda.lookups, table.0, -count, tuple);
    }

    /// Counts a lookup of `row` in a table of `rows` constants. A row outside the table is not counted.
    pub(crate) fn count_lookup(self, table: Table, rows: usize, row: usize) {
        self.agenda(|agenda| {
            let counts = agenda.counts.entry(table.0).or_insert_with(|| vec![0; rows]);
            if let Some(count) = counts.get_mut(row) {
                *count += 1;
            }
        });
    }

    /// Takes the count of each row of `table`. There are none if the circuit does not use the table.
    pub(crate) fn take_counts(self, table: Table) -> Vec<u32> {
        self.agenda(|agenda| agenda.counts.remove(&table.0)).unwrap_or_default()
    }

    fn put_off(
        self,
        sum: impl FnOnce(&mut Agenda) -> &mut Sum,
        kind: u64,
        weight: Early<'c>,
        tuple: &[Early<'c>],
    ) {
        let scopes = self.save_scopes();
        self.agenda(|agenda| {
            if agenda.early.is_none() {
                let Sum { fractions, fields } = sum(agenda);
                let start = fields.len();
                fields.extend(tuple.iter().map(|field| field.0.save()));
                let (weight, tuple) = (weight.0.save(), start..fields.len());
                fractions.push(Fraction { kind, weight, tuple, scopes });
            }
        });
    }
}
