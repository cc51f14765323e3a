//! What a proof in two rounds has to state, worked out with no witness, and what a worker is sent.
//!
//! A worker could commit to reads that it made up, and prove them. That proof holds, and yet its epoch
//! would not balance, with nothing to show whose fault that is. So the daemon works out every public
//! input itself, the sum included.
//!
//! A worker gets its own proof's data, salts and [`Hiding`], and never the secret that they come from.

use serde::{Deserialize, Serialize};
use sumac_circuits::{
    memory::epoch_sum::{leaf::LeafCircuit, node::NodeCircuit},
    request::SummedOutput,
};
use sumac_groth16::ProvingKey;
use sumac_protocol::{
    encoding::{Element, Hash, Transcript, elements},
    memory::epoch_sum::{audit::node_inputs, hiding::Hiding, terms::Challenges},
    proof::{Commitment, Share},
    service::Mode,
};

use super::{
    sum::Sum,
    work::{Hidden, Work},
};
use crate::{
    epochs::replay::{Replayed, SentBatch, replay_batch},
    provers::{
        farm::{Committer, Task, TwoRounds, Wanted},
        job::{Input, Opening},
        keyring::Key,
    },
    service::stored::{decode, encode},
};

/// A [`Work`] with no secret of the service.
#[derive(Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "few exist at a time")]
enum SentWork {
    Batch(SentBatch),
    Nodes(NodeCircuit),
    Leaves(LeafCircuit),
}

/// What was fixed between the rounds. A task has this only if it asks for the second.
type Fixed = Option<(Commitment, Challenges)>;

/// The task of a proof's first round, and a batch's output.
pub(super) fn first_round(
    hidden: Hidden,
    committer: Committer,
) -> Result<(Wanted, Option<SummedOutput>), String> {
    let Hidden { work, hiding, key } = hidden;
    let (sent, output) = match work {
        Work::Batch(batch) => {
            let Replayed { statement, tree, sent, .. } = replay_batch(batch, |_, _| ())?;
            (SentWork::Batch(sent), Some(SummedOutput { statement, tree }))
        }
        Work::Nodes(nodes) => (SentWork::Nodes(nodes), None),
        Work::Leaves(leaves) => (SentWork::Leaves(leaves), None),
    };
    let task = task(key, Vec::new(), &sent, hiding, None);
    Ok((Wanted::Commitment(task, two_rounds(hiding), committer), output))
}

/// The task of a proof's second round.
pub(super) fn second_round(
    Hidden { work, hiding, key }: Hidden,
    commitment: Commitment,
    challenges: Challenges,
) -> Result<Wanted, String> {
    let mut sum = Sum::new(challenges, hiding.masks);
    let (sent, hashed) = match work {
        Work::Batch(batch) => {
            let service = batch.identity.id;
            let replayed =
                replay_batch(batch, |execution, forced| sum.add_step(execution, forced))?;
            let Replayed { statement, app_inputs, sent, .. } = replayed;
            (SentWork::Batch(sent), statement.hashed_inputs(service, &app_inputs))
        }
        Work::Nodes(nodes) => {
            sum.add_nodes(&nodes);
            let hashed = node_inputs(nodes.states.before.0, nodes.states.after.0, nodes.opens);
            (SentWork::Nodes(nodes), hashed.to_vec())
        }
        Work::Leaves(leaves) => {
            leaves.changes.iter().for_each(|change| sum.add_leaf(change));
            (SentWork::Leaves(leaves), Vec::new())
        }
    };
    let sum = sum.total().ok_or("one of its terms divides by zero")?;
    let inputs = elements(&challenges.inputs(&hashed, sum));
    let task = task(key, inputs, &sent, hiding, Some((commitment, challenges)));
    let share = Share { commitment, sum: Element(sum) };
    Ok(Wanted::SecondRound(task, two_rounds(hiding), share))
}

/// Makes what a worker's device needs for a task, whose key is `key`.
pub(crate) fn input(task: &Task, key: &Key, proving_key: &ProvingKey) -> Result<Input, String> {
    match read(task, key)? {
        (hidden, None) => hidden.first_round().map(|(opening, _)| Input::FirstRound(opening)),
        (hidden, Some((commitment, challenges))) => {
            hidden.second_round(proving_key, commitment, challenges)
        }
    }
}

fn task(key: Hash, inputs: Vec<Element>, sent: &SentWork, hiding: Hiding, fixed: Fixed) -> Task {
    Task { key, inputs, mode: Mode::Private, data: encode(&(sent, hiding, fixed)) }
}

/// No two proofs have the same [`Hiding`], so its hash names the proof.
fn two_rounds(hiding: Hiding) -> TwoRounds {
    TwoRounds { proof: Transcript::new("sumac/farm proof").bytes(encode(&hiding)).finish(), open }
}

fn open(task: &Task, key: &Key) -> Result<Opening, String> {
    read(task, key)?.0.first_round().map(|(opening, _)| opening)
}

/// Decodes a task. The circuit's dimensions come from the key, whatever the task says.
fn read(task: &Task, key: &Key) -> Result<(Hidden, Fixed), String> {
    let (sent, hiding, fixed) = decode(&task.data).map_err(|_| Task::UNREADABLE)?;
    let (size, capacity) = (key.circuit.size, key.circuit.capacity as usize);
    let value_fields = key.app.shape().value_fields;
    let work = match sent {
        SentWork::Batch(batch) => {
            Work::Batch(batch.into_circuit(key.app, &key.circuit, Mode::Private, None))
        }
        SentWork::Nodes(nodes) => {
            Work::Nodes(NodeCircuit { value_fields, size, capacity, ..nodes })
        }
        SentWork::Leaves(leaves) => {
            Work::Leaves(LeafCircuit { value_fields, size, capacity, ..leaves })
        }
    };
    Ok((Hidden { work, hiding, key: key.fingerprint }, fixed))
}
