//! Circuits in two rounds: their terms, their lookups, and protocol 2's request circuit.

mod batches;
mod lookups;
mod masks;
mod terms;
mod windows;

use std::collections::BTreeSet;

use sumac_circuits::{
    api::Cs,
    circuit::{BothRounds, FirstRound, first_round, witness},
};
use sumac_protocol::{
    F,
    memory::epoch_sum::{hiding::Masks, terms::Challenges},
};
use sumac_testkit::{Attempt, Cheat, Matrices};

const COPY: &str = "an early copy equals its original";
const FRACTION: &str = "a fraction is its weight over its denominator";
const LOOKUP: &str = "every lookup is in its table";
const SUM: &str = "the sum is the public one";

/// A first round that is one function.
pub struct Round<D> {
    size: u8,
    masks: Masks,
    define: D,
}

/// A first round with the tables of `2^size` rows, whose masks cancel.
pub fn round<D: Fn(Cs<'_>)>(size: u8, define: D) -> Round<D> {
    Round { size, masks: Masks::default(), define }
}

impl<D: Fn(Cs<'_>)> FirstRound for Round<D> {
    type Output = ();

    fn size(&self) -> u8 {
        self.size
    }

    fn masks(&self) -> Masks {
        self.masks
    }

    fn define(&self, cs: Cs<'_>) {
        (self.define)(cs);
    }
}

/// The challenges of every attempt here. A cheat that reads them has seen them too early.
fn challenges() -> Challenges {
    BothRounds::blank(&()).challenges
}

fn attempt(circuit: &impl FirstRound, cheats: &[Cheat<'_>]) -> Attempt {
    let both = BothRounds::blank(circuit);
    Matrices::compile(&both).attempt(&both, cheats)
}

fn broken(circuit: &impl FirstRound, cheats: &[Cheat<'_>]) -> BTreeSet<&'static str> {
    attempt(circuit, cheats).broken
}

/// The circuit's hashed inputs and its sum, if its compiled constraints hold. The fast witness and the
/// first round alone agree with the constraints.
#[track_caller]
fn outputs(circuit: &impl FirstRound) -> Option<(Vec<F>, F)> {
    let Attempt { broken, inputs, early } = attempt(circuit, &[]);
    let holds = broken.is_empty();
    assert_eq!(first_round(circuit).ok().map(|(early, _)| early), holds.then_some(early));
    let fast = witness(&BothRounds::blank(circuit), 0).ok();
    assert_eq!(fast.as_ref().map(|(assignment, _)| &assignment.inputs), holds.then_some(&inputs));

    let (_, (_, sum)) = fast?;
    let hashed = &inputs[..inputs.len() - 3];
    assert_eq!(inputs, challenges().inputs(hashed, sum));
    Some((hashed.to_vec(), sum))
}
