//! A service's circuits, with their keys decoded. See docs/protocol.md#proofs-and-keys.

use super::rejection::Fault;
use crate::{
    F,
    encoding::{Element, Hash},
    keys::{CircuitKey, KeySet, Pin, Protocol, Role},
    memory::epoch_sum::terms::{Challenges, bind},
    proof::{Attestation, Claim, PreparedKey},
    service::{Mode, ServiceId},
    trace::BatchStatement,
};

/// The most circuits in a set of keys.
const MAX_CIRCUITS: usize = 32;

/// The most slots, records or inputs in a circuit.
const MAX_CAPACITY: u32 = 1 << 16;

/// A circuit whose verifying key has been decoded and checked.
#[derive(Clone)]
pub(crate) struct PreparedCircuit {
    pub role: Role,
    pub size: u8,
    pub capacity: usize,
    pub key: PreparedKey,
    fingerprint: Hash,
}

impl PreparedCircuit {
    /// What a proof in two rounds claims, or `None` unless `binding` fixes this key and the proof's `D`.
    pub fn bound_claim(
        &self,
        binding: Element,
        proof: &Attestation,
        hashed: &[F],
        challenges: &Challenges,
    ) -> Option<Claim> {
        let is_bound = bind(self.fingerprint, proof.share?.commitment) == binding;
        challenges.claim(proof, hashed).filter(|_| is_bound)
    }

    /// What a batch's proof claims: under `challenges` in protocol 2, and with none in protocol 1.
    /// Returns `None` if the proof is not of that protocol.
    pub fn batch_claim(
        &self,
        service: ServiceId,
        (statement, proof): (&BatchStatement, &Attestation),
        app_inputs: &[F],
        challenges: Option<&Challenges>,
    ) -> Option<Claim> {
        let Some(challenges) = challenges else {
            return proof.plain_claim(statement.inputs(service, app_inputs));
        };
        let hashed = statement.hashed_inputs(service, app_inputs);
        self.bound_claim(statement.delta, proof, &hashed, challenges)
    }
}

/// A service's circuits, in the order of its [`KeySet`].
#[derive(Clone)]
pub(crate) struct PreparedCircuits(Vec<PreparedCircuit>);

impl PreparedCircuits {
    /// Decodes and checks each key.
    pub fn decode(keys: &KeySet) -> Result<Self, Fault> {
        let decode = |(circuit, Pin { role, size, fingerprint, .. }): (&CircuitKey, Pin)| {
            let key =
                circuit.key.prepare().map_err(|error| Fault::UnfitKey { role, size, error })?;
            Ok(PreparedCircuit {
                role,
                size,
                capacity: circuit.capacity as usize,
                key,
                fingerprint,
            })
        };
        keys.circuits.iter().zip(keys.pins()).map(decode).collect::<Result<_, _>>().map(Self)
    }

    /// The circuits of one role, smallest first.
    pub fn of(&self, role: Role) -> impl Iterator<Item = &PreparedCircuit> {
        self.0.iter().filter(move |circuit| circuit.role == role)
    }

    pub fn find(&self, role: Role, size: u8) -> Option<&PreparedCircuit> {
        self.of(role).find(|circuit| circuit.size == size)
    }
}

/// Whether `keys` has circuits for each role of one protocol and no others, by role and then by size.
pub(super) fn is_whole(keys: &KeySet) -> bool {
    let (protocol, circuits) = (keys.protocol(), &keys.circuits);
    let has_two_rounds = protocol == Protocol::EpochSum;
    let is_fit = |circuit: &CircuitKey| {
        let least = if circuit.role == Role::Combine { 2 } else { 1 };
        protocol.roles().contains(&circuit.role)
            && circuit.key.eta.is_some() == has_two_rounds
            && (least..=MAX_CAPACITY).contains(&circuit.capacity)
    };
    let is_covered = |role| {
        let count = circuits.iter().filter(|circuit| circuit.role == role).count();
        // Protocol 1's chunks and sums do not name a size.
        if matches!(role, Role::Audit | Role::Combine) { count == 1 } else { count >= 1 }
    };
    circuits.len() <= MAX_CIRCUITS
        && circuits.iter().all(is_fit)
        && circuits.is_sorted_by(|a, b| (a.role, a.size) < (b.role, b.size))
        && protocol.roles().into_iter().all(is_covered)
        && (keys.mode == Mode::Private || !has_two_rounds)
}
