//! The data of one proof in two rounds, and what a device needs of it for each round.

use sumac_circuits::{
    api::Unsatisfied,
    circuit::{BothRounds, FirstRound, first_round},
    memory::epoch_sum::{leaf::LeafCircuit, node::NodeCircuit},
    request::{RequestCircuit, SummedBatch, SummedOutput},
};
use sumac_groth16::{ProvingKey, Witness};
use sumac_protocol::{
    encoding::Hash,
    memory::epoch_sum::{hiding::Hiding, terms::Challenges},
    proof::Commitment,
};

use crate::provers::{
    job::{Input, Opening},
    local::solve,
};

/// The circuit of one of an epoch's proofs, with its data. Any masks in it are ignored.
#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "few exist at a time")]
pub(crate) enum Work {
    Batch(RequestCircuit<'static>),
    Nodes(NodeCircuit),
    Leaves(LeafCircuit),
}

/// One proof's work in one attempt.
pub(super) struct Hidden {
    pub work: Work,
    pub hiding: Hiding,
    /// The fingerprint of the proof's key.
    pub key: Hash,
}

impl Hidden {
    /// Computes the values to commit to. A batch has an output too.
    pub fn first_round(self) -> Result<(Opening, Option<SummedOutput>), String> {
        let masks = self.hiding.masks;
        let run = match self.work {
            Work::Batch(batch) => first_round(&SummedBatch { batch, masks })
                .map(|(early, output)| (early, Some(output))),
            Work::Nodes(nodes) => {
                first_round(&NodeCircuit { masks, ..nodes }).map(|(early, ())| (early, None))
            }
            Work::Leaves(leaves) => {
                first_round(&LeafCircuit { masks, ..leaves }).map(|(early, ())| (early, None))
            }
        };
        let (early, output) = run.map_err(|rule| rule.to_string())?;
        Ok((Opening { kappa: self.hiding.kappa(self.key, &early), early }, output))
    }

    /// Computes the whole witness, for a proof that has to agree with `commitment`.
    pub fn second_round(
        self,
        key: &ProvingKey,
        commitment: Commitment,
        challenges: Challenges,
    ) -> Result<Input, String> {
        let masks = self.hiding.masks;
        let witness = match self.work {
            Work::Batch(batch) => witness(&SummedBatch { batch, masks }, challenges),
            Work::Nodes(nodes) => witness(&NodeCircuit { masks, ..nodes }, challenges),
            Work::Leaves(leaves) => witness(&LeafCircuit { masks, ..leaves }, challenges),
        };
        let witness = witness.map_err(|rule| rule.to_string())?;
        let early = key.r1cs().early_values(&witness).map_err(|error| error.to_string())?;
        Ok(Input::SecondRound { kappa: self.hiding.kappa(self.key, &early), witness, commitment })
    }
}

fn witness(circuit: &impl FirstRound, challenges: Challenges) -> Result<Witness, Unsatisfied> {
    solve(&BothRounds { circuit, challenges }, circuit.size()).map(|(witness, _)| witness)
}
