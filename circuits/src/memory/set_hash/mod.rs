//! Spice's memory check, in which a set of records is the sum of their points on a curve.
//! See docs/protocol.md#the-set-hash.
//!
//! | Module | Holds |
//! |---|---|
//! | [`point`] | The point of one record |
//! | this one | A batch's *delta*: the points that it wrote, minus the points that it read |
//! | [`audit`] | Ψ_audit, which sums the records that are stored at the end of an epoch |
//! | [`combine`] | Ψ_combine, which adds those sums up |
//!
//! A forced step that is due between two batches passes through the same sum. A batch that ends with a
//! step due adds the point of that step and its sequence number to its delta, and a batch that starts
//! with a forced step subtracts that point. No record hashes to such a point, so no audit can cancel
//! one. An epoch therefore balances only if each step that fell due ran at the very next sequence
//! number, in that epoch, and no other forced step ran.

pub mod audit;
pub mod combine;
pub mod point;

use sumac_protocol::{
    F,
    commitment::PointOpening,
    curve::Point,
    memory::set_hash,
    poseidon::{self, Domain},
    service::{Blinder, Place},
};

use super::Memory;
use crate::{
    api::{Cs, Num},
    gadgets::{edwards::Edwards, poseidon::hash},
    slot::{Access, Due},
};
use point::{hash_record, map_to_curve};

/// The point that stands for `operation` being due at `seq`.
pub fn due_point(seq: u64, operation: &[F]) -> Point {
    set_hash::map_to_curve(poseidon::hash(Domain::DUE, &[&[F::from(seq)], operation].concat()))
}

/// A batch's delta, as far as its slots have run.
pub(crate) struct Delta<'c, 'b> {
    sum: Edwards<'c>,
    blinder: &'b Blinder,
    place: Place,
}

impl<'c, 'b> Delta<'c, 'b> {
    /// An empty delta, whose commitment will stand at `place`.
    pub fn new(cs: Cs<'c>, blinder: &'b Blinder, place: Place) -> Self {
        Self { sum: Edwards::identity(cs), blinder, place }
    }
}

impl<'c> Memory<'c> for Delta<'c, '_> {
    type Opening = PointOpening;

    fn due_before(&mut self, seq: Num<'c>, due: &Due<'c>) {
        // The sum is still the identity, so no addition is needed.
        self.sum = -point_if_due(seq, due);
    }

    fn access(&mut self, seq: Num<'c>, access: &Access<'c>) {
        let Access { enabled, key, stored, time, old, new } = access;
        let read = hash_record(*key, *time, old).when(*stored);
        let written = hash_record(*key, seq, new).when(*enabled);
        self.sum = self.sum + -read + written;
    }

    fn due_after(&mut self, seq: Num<'c>, due: &Due<'c>) {
        self.sum = self.sum + point_if_due(seq, due);
    }

    fn finish(self) -> (Option<Num<'c>>, PointOpening) {
        let (commitment, opening) = self.sum.commit(|point| self.blinder.point(self.place, point));
        (Some(commitment), opening)
    }
}

/// [`due_point`] as constraints, or the identity if no step is due.
fn point_if_due<'c>(seq: Num<'c>, due: &Due<'c>) -> Edwards<'c> {
    let digest = || hash(Domain::DUE, &[&[seq], &due.operation[..]].concat());
    seq.cs().scope("due", || map_to_curve(digest()).when(due.any))
}
