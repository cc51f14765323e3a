//! Which keys speak for a service, and whether the verifier's user trusts them.

use super::rejection::{Fault, require};
use crate::{
    F,
    checkpoint::Checkpoint,
    keys::{CircuitKey, KeySet, Pins, Role},
    log::Frontier,
    operator::OperatorKey,
    proof::PreparedKey,
    trace::{self, Genesis},
};

/// The most circuits in a set of keys.
const MAX_CIRCUITS: usize = 32;

/// The most slots, records or inputs in a circuit.
const MAX_CAPACITY: u32 = 1 << 20;

/// What the verifier's user trusts. The default trusts nothing.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    /// The service and its keys.
    pub pins: Option<Pins>,
    /// Accept development keys, which show that the software works and nothing about the operator.
    pub allow_development_keys: bool,
    /// Accept a service that did not start empty. Only the benchmark does.
    pub allow_preloaded_state: bool,
}

impl Trust {
    /// Trusts whatever `genesis` says. This is for the operator, who checks only its own work.
    pub fn whatever(genesis: &Genesis) -> Self {
        let (service, keys) = (genesis.service, genesis.keys.pins());
        let pins = Pins { version: crate::keys::PINS_VERSION, service, keys };
        Self { pins: Some(pins), allow_development_keys: true, allow_preloaded_state: true }
    }

    fn admit(&self, keys: &KeySet) -> Result<(), Fault> {
        for (circuit, pin) in keys.circuits.iter().zip(keys.pins()) {
            let development = circuit.is_development();
            require(self.allow_development_keys || !development, Fault::DevelopmentKeys)?;
            let trusted = self.pins.as_ref().map_or(development, |pins| pins.keys.contains(&pin));
            require(trusted, Fault::Unpinned { role: pin.role, size: pin.size })?;
        }
        Ok(())
    }
}

/// A circuit whose key is ready for use.
#[derive(Clone)]
pub(crate) struct Circuit {
    pub size: u8,
    pub capacity: usize,
    pub key: PreparedKey,
}

/// The keys in force at some point of a trace.
#[derive(Clone)]
pub struct Authority {
    /// The service's id.
    pub service: F,
    /// The key that signs receipts and checkpoints.
    pub operator: OperatorKey,
    pub(crate) requests: Vec<Circuit>,
    pub(crate) audit: Circuit,
    pub(crate) combine: Circuit,
}

impl Authority {
    /// Checks a genesis entry, and returns the keys that it puts in force.
    pub fn from_genesis(genesis: &Genesis, trust: &Trust) -> Result<Self, Fault> {
        let (service, charter) = (genesis.service, &genesis.charter);
        require(charter.identity().id == service.0, Fault::Charter)?;
        if let Some(Pins { service: pinned, .. }) = trust.pins {
            require(pinned == service, Fault::OtherService { pinned, found: service })?;
        }
        require(genesis.preloaded.is_none() || trust.allow_preloaded_state, Fault::Preloaded)?;
        require(genesis.keys.serves(charter), Fault::KeySet)?;
        require(genesis.keys.version == charter.version, Fault::KeySet)?;
        let authority = Self::new(service.0, charter.operator, &genesis.keys, trust)?;
        let expected = trace::append(&mut Frontier::default(), genesis.leaf());
        authority.covers(&genesis.checkpoint, expected)?;
        Ok(authority)
    }

    fn new(service: F, operator: OperatorKey, keys: &KeySet, trust: &Trust) -> Result<Self, Fault> {
        let [requests @ .., audit, combine] = &keys.circuits[..] else { return Err(Fault::KeySet) };
        let whole = (1..=MAX_CIRCUITS - 2).contains(&requests.len())
            && requests.is_sorted_by(|a, b| a.size < b.size)
            && combine.capacity >= 2;
        require(whole, Fault::KeySet)?;
        trust.admit(keys)?;
        Ok(Self {
            service,
            operator,
            requests: requests
                .iter()
                .map(|key| prepare(key, Role::Request))
                .collect::<Result<_, _>>()?,
            audit: prepare(audit, Role::Audit)?,
            combine: prepare(combine, Role::Combine)?,
        })
    }

    /// Checks that `note` is the operator's signature on `expected`.
    pub(super) fn covers(&self, note: &str, expected: Checkpoint) -> Result<(), Fault> {
        require(
            Checkpoint::open(note, self.service, &self.operator)? == expected,
            Fault::NotCovered,
        )
    }

    pub(crate) fn request_circuit(&self, size: u8) -> Option<&Circuit> {
        self.requests.iter().find(|circuit| circuit.size == size)
    }
}

fn prepare(circuit: &CircuitKey, role: Role) -> Result<Circuit, Fault> {
    require(circuit.role == role && (1..=MAX_CAPACITY).contains(&circuit.capacity), Fault::KeySet)?;
    let size = circuit.size;
    let key = circuit.key.prepare().map_err(|error| Fault::UnfitKey { role, size, error })?;
    Ok(Circuit { size, capacity: circuit.capacity as usize, key })
}
