//! Compiling a circuit, counting its rows and making its witness. See docs/protocol.md#the-circuits,
//! and docs/protocol-2.md#the-circuits for circuits in two rounds.

use sumac_protocol::{
    F,
    encoding::{Element, Transcript},
    memory::epoch_sum::{hiding::Masks, terms::Challenges},
};

use crate::{
    api::{Assignment, Cs, Reading, Sink, Unsatisfied, run},
    gadgets::windows,
};

pub use crate::api::terms::{Weight, add_term};

/// A circuit, with the data for one proof of it.
///
/// The constraints do not depend on the data, so setup uses a circuit that holds only padding.
pub trait Circuit {
    /// The statement that the data proves, with whatever a later proof needs to know of it.
    type Output;

    /// Defines the circuit's variables and constraints. Every reading runs this one definition.
    fn define(&self, cs: Cs<'_>) -> Self::Output;
}

/// Computes a circuit's witness, building no linear combination. `variables` sizes the buffer.
pub fn witness<C: Circuit>(
    circuit: &C,
    variables: usize,
) -> Result<(Assignment, C::Output), Unsatisfied> {
    let run = run(Reading::Witness(variables), |cs| circuit.define(cs));
    run.broken.map_or(Ok((run.assignment, run.output)), Err)
}

/// Counts a circuit's matrix rows: one for each constraint, each input and the constant.
pub fn rows(circuit: &impl Circuit) -> usize {
    let run = run(Reading::Witness(0), |cs| circuit.define(cs));
    run.constraints + run.assignment.inputs.len() + 1
}

/// Compiles a circuit, and hands each of its variables and constraints to `sink`.
pub fn constraints(circuit: &impl Circuit, sink: &mut dyn Sink) {
    run(Reading::Constraints(sink), |cs| circuit.define(cs));
}

/// The part of a circuit in two rounds that comes before the challenges, with the data for one proof.
///
/// It never sees the challenges, so no early variable and no hashed input can depend on them.
/// [`BothRounds`] makes a whole circuit of it.
pub trait FirstRound {
    /// The statement that the data proves, with whatever else the prover needs to keep.
    type Output;

    /// The circuit has at most `2^size` rows, and carries the lookup tables that suit that size.
    fn size(&self) -> u8;

    /// The two masks that hide the proof's sum.
    fn masks(&self) -> Masks;

    /// Defines the circuit's rules and terms, and publishes the inputs that are hashed into the
    /// challenges.
    fn define(&self, cs: Cs<'_>) -> Self::Output;
}

/// A circuit in two rounds, under one pair of challenges. Its last public inputs are `a`, `z` and its
/// share `S` of the epoch's sum.
#[allow(missing_docs)]
pub struct BothRounds<'a, C> {
    pub circuit: &'a C,
    pub challenges: Challenges,
}

impl<'a, C> BothRounds<'a, C> {
    /// The circuit under fixed challenges, to compile it or to count its rows. A proof under these
    /// challenges shows nothing.
    pub fn blank(circuit: &'a C) -> Self {
        let transcript = Transcript::new("sumac/blank challenges");
        let [a, z] =
            [0, 1].map(|which| Element(transcript.clone().number(which).finish_in_field()));
        Self { circuit, challenges: Challenges { a, z } }
    }
}

impl<C: FirstRound> Circuit for BothRounds<'_, C> {
    /// The first round's output, and `S`.
    type Output = (C::Output, F);

    fn define(&self, cs: Cs<'_>) -> Self::Output {
        let output = define_first_round(self.circuit, cs, false);
        (output, cs.scope("sums", || cs.second_round(self.circuit.size(), self.challenges)))
    }
}

/// Computes the values of a circuit's early variables, in order, and checks the first round's rules.
/// It runs natively, and so keeps no other variable.
pub fn first_round<C: FirstRound>(circuit: &C) -> Result<(Vec<F>, C::Output), Unsatisfied> {
    let run = run(Reading::Native, |cs| {
        let output = define_first_round(circuit, cs, true);
        (cs.early_values(), output)
    });
    run.broken.map_or(Ok(run.output), Err)
}

/// Defines all that comes before the challenges: the circuit's own part, its tables and its masks.
fn define_first_round<C: FirstRound>(circuit: &C, cs: Cs<'_>, stands_alone: bool) -> C::Output {
    let size = circuit.size();
    cs.begin_first_round(size, stands_alone);
    let output = circuit.define(cs);
    cs.scope("tables", || {
        cs.cut_limbs(size);
        windows::add_generator_tables(cs, size);
    });
    cs.scope("sums", || cs.mask(circuit.masks()));
    output
}
