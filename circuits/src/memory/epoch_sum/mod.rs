//! Protocol 2's memory check, in which each read and each write is a term of one sum for the epoch.
//! See docs/protocol-2.md#the-circuits.
//!
//! | Module | Holds |
//! |---|---|
//! | this one | A batch's terms: the records that it wrote, minus the records that it read |
//! | [`leaf`] | Ψ_leaf, which balances those terms with the leaves that changed |
//! | [`node`] | Ψ_node, which carries the changed leaves up to the root |
//! | [`update`] | The changes that an epoch makes to the tree |
//! | [`layout`] | How those changes are cut into proofs |
//!
//! A forced step that is due between two batches is a term of a kind of its own, which no audit can
//! cancel. An epoch therefore balances only if each step that fell due ran at the very next sequence
//! number, in that epoch, and no other forced step ran.

pub mod layout;
pub mod leaf;
pub mod node;
pub mod update;

use sumac_protocol::memory::epoch_sum::terms::Kind;

use super::Memory;
use crate::{
    api::Num,
    circuit::{Weight, add_term},
    slot::{Access, Due},
};

/// A batch's part in the epoch's sum. The constraint system collects the terms, so it holds nothing.
pub(crate) struct Terms;

impl<'c> Memory<'c> for Terms {
    type Opening = ();

    fn due_before(&mut self, seq: Num<'c>, due: &Due<'c>) {
        due_term(Weight::minus(due.any), seq, due);
    }

    fn access(&mut self, seq: Num<'c>, access: &Access<'c>) {
        let Access { enabled, key, stored, time, old, new } = access;
        add_term(Kind::Record, Weight::minus(*stored), &[&[*key, *time], &old[..]].concat());
        add_term(Kind::Record, Weight::plus(*enabled), &[&[*key, seq], &new[..]].concat());
    }

    fn due_after(&mut self, seq: Num<'c>, due: &Due<'c>) {
        due_term(Weight::plus(due.any), seq, due);
    }

    fn finish(self) -> (Option<Num<'c>>, ()) {
        (None, ())
    }
}

fn due_term<'c>(weight: Weight<'c>, seq: Num<'c>, due: &Due<'c>) {
    let cs = seq.cs();
    cs.scope("due", || add_term(Kind::Due, weight, &[&[seq], &due.operation[..]].concat()));
}
