//! The two rounds of an epoch's proofs, apart, so that a test can cheat between them.

use std::sync::LazyLock;

use blstrs::G1Affine;
use sumac_circuits::circuit::{BothRounds, FirstRound, first_round, witness};
use sumac_groth16::{Prover, Witness};
use sumac_protocol::{
    F,
    encoding::{Bytes, Element, Hash, elements},
    keys::{KeySet, Protocol, Role},
    memory::epoch_sum::{
        audit::{AuditStatement, node_inputs},
        terms::{Challenges, bind},
    },
    proof::{Attestation, Commitment, Proof, Share},
    service::ServiceId,
    trace::{AuditProof, Batch, BatchStatement, Epoch, TreeAudit},
};
use sumac_testkit::Sealed;

use crate::{cheating::prover, harness::LEDGER_KEYS};

static PROVER: LazyLock<Prover> = LazyLock::new(|| prover(Protocol::EpochSum));

/// The keys, of which each role has one.
pub fn keys() -> &'static KeySet {
    &LEDGER_KEYS.of(Protocol::EpochSum).1
}

fn index_of(role: Role) -> usize {
    keys().circuits.iter().position(|circuit| circuit.role == role).unwrap()
}

fn fingerprint(role: Role) -> Hash {
    keys().pins()[index_of(role)].fingerprint
}

/// A circuit of any role.
trait TwoRounds {
    fn early(&self) -> Vec<F>;

    /// The whole witness, and its sum.
    fn witness(&self, challenges: Challenges) -> (Witness, F);
}

impl<C: FirstRound> TwoRounds for C {
    fn early(&self) -> Vec<F> {
        first_round(self).unwrap().0
    }

    fn witness(&self, challenges: Challenges) -> (Witness, F) {
        let (assignment, (_, sum)) = witness(&BothRounds { circuit: self, challenges }, 0).unwrap();
        (Witness::new(assignment.inputs, assignment.auxiliary), sum)
    }
}

/// The circuits in the order of their ring.
fn circuits(sealed: &Sealed) -> Vec<(Role, &dyn TwoRounds)> {
    let batches = sealed.batches.iter().map(|batch| (Role::Request, batch as &dyn TwoRounds));
    let nodes = sealed.nodes.iter().map(|nodes| (Role::Node, nodes as _));
    let leaves = sealed.leaves.iter().map(|leaves| (Role::Leaf, leaves as _));
    batches.chain(nodes).chain(leaves).collect()
}

/// The blinding `κ` and the commitment `D` of the proof at `place` in the ring.
fn opening(sealed: &Sealed, place: usize) -> (F, G1Affine) {
    let (role, circuit) = circuits(sealed)[place];
    let early = circuit.early();
    let kappa = sealed.hidings[place].kappa(fingerprint(role), &early);
    (kappa, PROVER.commit(index_of(role), &early, kappa).unwrap())
}

/// The epoch's proofs in the order of their ring, each with the binding that its statement has.
pub fn ring(epoch: &mut Epoch) -> Vec<(&mut Element, &mut Attestation)> {
    let TreeAudit { nodes, leaves, .. } = epoch.tree.as_mut().unwrap();
    let batches = epoch.batches.iter_mut().map(|one| (&mut one.statement.delta, &mut one.proof));
    let audit = nodes.iter_mut().chain(leaves);
    batches.chain(audit.map(|one| (&mut one.statement.binding, &mut one.proof))).collect()
}

/// Makes the statement at `place` fix `commitment`.
pub fn fix(epoch: &mut Epoch, place: usize, commitment: Commitment) {
    let (batches, nodes) = (epoch.batches.len(), epoch.tree.as_ref().unwrap().nodes.len());
    let roles = [(batches, Role::Request), (batches + nodes, Role::Node)];
    let role = roles.into_iter().find(|(end, _)| place < *end).map_or(Role::Leaf, |(_, role)| role);
    *ring(epoch)[place].0 = bind(fingerprint(role), commitment);
}

/// Runs the first round. The epoch then has all its statements, and no proof that holds.
pub fn commit(sealed: &Sealed) -> Epoch {
    let proof = || Attestation { groth16: Proof(Bytes([0; 192])), share: None, backend: "".into() };
    let audit = |size| {
        let statement = AuditStatement { size, binding: Element::default() };
        AuditProof { statement, proof: proof() }
    };
    let batches = sealed.batches.iter().map(|batch| {
        let output = first_round(batch).unwrap().1;
        let statement: BatchStatement = output.statement;
        let leaves = Some(elements(&output.tree.levels[0][..statement.count as usize]));
        Batch { statement, proof: proof(), leaves }
    });
    let tree = Some(TreeAudit {
        nodes: sealed.nodes.iter().map(|nodes| audit(nodes.size)).collect(),
        leaves: sealed.leaves.iter().map(|leaves| audit(leaves.size)).collect(),
        before: sealed.nodes[0].states.before,
        after: sealed.nodes[0].states.after,
    });
    let number = sealed.batches[0].batch.epoch.0;
    let mut epoch = Epoch { number, batches: batches.collect(), tree, ..Epoch::default() };
    for place in 0..sealed.hidings.len() {
        fix(&mut epoch, place, Commitment::new(&opening(sealed, place).1));
    }
    epoch
}

/// Makes the proof at `place` in the ring.
pub fn prove_one(sealed: &Sealed, place: usize, challenges: Challenges) -> Attestation {
    let ((role, circuit), (kappa, commitment)) = (circuits(sealed)[place], opening(sealed, place));
    let (witness, sum) = circuit.witness(challenges);
    let proof = PROVER.prove_committed(index_of(role), &witness, kappa, commitment).unwrap();
    let share = Some(Share { commitment: Commitment::new(&commitment), sum: Element(sum) });
    Attestation { groth16: Proof::new(&proof.a, &proof.b, &proof.c), share, backend: "cpu".into() }
}

/// Runs the second round.
pub fn prove(sealed: &Sealed, mut epoch: Epoch, challenges: Challenges) -> Epoch {
    for (place, (_, proof)) in ring(&mut epoch).into_iter().enumerate() {
        *proof = prove_one(sealed, place, challenges);
    }
    epoch
}

/// The sum of the epoch's sums.
pub fn total(epoch: &Epoch) -> F {
    epoch.proofs().map(|proof| proof.share.unwrap().sum.0).sum()
}

/// Whether a verifier would accept `epoch` that took its commitments, its state before and its
/// `challenges` on trust: every proof's equation holds, and the sums cancel.
pub fn would_pass(epoch: &Epoch, service: ServiceId, challenges: Challenges) -> bool {
    let holds = |role, proof: &Attestation, hashed: &[F]| {
        let key = keys().circuits[index_of(role)].key.prepare().unwrap();
        key.first_false(&[challenges.claim(proof, hashed).unwrap()]).is_none()
    };
    let TreeAudit { nodes, leaves, before, after } = epoch.tree.as_ref().unwrap();
    let batch_holds = |Batch { statement, proof, .. }: &Batch| {
        holds(Role::Request, proof, &statement.hashed_inputs(service, &[]))
    };
    let node_holds = |(index, node): (usize, &AuditProof)| {
        holds(Role::Node, &node.proof, &node_inputs(before.0, after.0, index == 0))
    };
    epoch.batches.iter().all(batch_holds)
        && nodes.iter().enumerate().all(node_holds)
        && leaves.iter().all(|leaf| holds(Role::Leaf, &leaf.proof, &[]))
        && total(epoch) == F::from(0)
}
