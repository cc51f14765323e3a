//! Tracks which keys are in force for a service, and checks that the verifier's user trusts them.
//!
//! See docs/protocol.md#verification.

use super::{
    circuits::{PreparedCircuit, PreparedCircuits, is_whole},
    rejection::{Fault, require},
};
use crate::{
    keys::{KeySet, PINS_VERSION, Pin, Pins, Role},
    log::Frontier,
    operator::OperatorKey,
    service::{Mode, ServiceId},
    trace::{
        self, Genesis,
        checkpoint::{Checkpoint, CheckpointError},
        upgrade::{Takeover, Upgrade},
    },
};

/// What the verifier's user trusts. The default trusts nothing.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    /// The pinned service id and verifying keys.
    pub pins: Option<Pins>,
    /// Accept development keys, which show that the software works and nothing about the operator.
    pub allow_development_keys: bool,
    /// Accept a service that did not start empty. Only the benchmark starts with records.
    pub allow_preloaded_state: bool,
    /// Accept verifying keys that are not pinned. Proofs then show nothing, but signatures still count.
    pub allow_unpinned_keys: bool,
    /// The takeovers to accept: new operators of a published service that the old one did not name.
    pub takeovers: Vec<Takeover>,
    /// Accept any takeover. Signatures then show nothing, as anyone can take over a published service.
    pub allow_any_takeover: bool,
}

impl Trust {
    /// Accepts any verifying keys and preloaded state. Use it to check only what the operator signed.
    pub fn operator_keys_unchecked() -> Self {
        Self {
            allow_development_keys: true,
            allow_preloaded_state: true,
            allow_unpinned_keys: true,
            ..Self::default()
        }
    }

    /// Accepts unpinned keys and any takeover. Use it only on a log that this user has verified, or
    /// that this process wrote.
    pub fn everything() -> Self {
        Self { allow_any_takeover: true, ..Self::operator_keys_unchecked() }
    }

    fn admit(&self, keys: &KeySet) -> Result<(), Fault> {
        for (circuit, pin) in keys.circuits.iter().zip(keys.pins()) {
            let development = circuit.is_development();
            require(self.allow_development_keys || !development, Fault::DevelopmentKeys)?;
            let pinned = self.pins.as_ref().map_or(development, |pins| pins.keys.contains(&pin));
            require(
                pinned || self.allow_unpinned_keys,
                Fault::Unpinned { role: pin.role, size: pin.size },
            )?;
        }
        Ok(())
    }
}

/// An operator's key that has been replaced, with the last request and log size that it could sign.
#[derive(Clone)]
struct Retired {
    key: OperatorKey,
    last_request: u64,
    last_size: u64,
    /// Whether the key was replaced by a takeover, that is, without its own signature.
    taken_over: bool,
    /// The last request kept by the first takeover at or after this key's replacement, if any.
    last_kept: Option<u64>,
}

impl Retired {
    fn is_undone(&self, seq: u64) -> bool {
        self.last_kept.is_some_and(|last| seq > last)
    }
}

/// The keys in force at some point of a trace, and the keys that they replaced.
#[derive(Clone)]
pub struct Authority {
    /// The service's id.
    pub service: ServiceId,
    /// The key that signs receipts and checkpoints.
    pub operator: OperatorKey,
    /// The verifying keys in force.
    pub keys: KeySet,
    pub(crate) circuits: PreparedCircuits,
    former_circuits: Vec<PreparedCircuits>,
    former_pins: Vec<Pin>,
    retired: Vec<Retired>,
    /// The size of the log just after the latest upgrade, or after genesis if there was none.
    since: u64,
}

impl Authority {
    /// Checks a genesis entry and the upgrades so far, and returns the keys that they put in force.
    pub fn new(genesis: &Genesis, upgrades: &[Upgrade], trust: &Trust) -> Result<Self, Fault> {
        let (service, charter, keys) = (genesis.service, &genesis.charter, &genesis.keys);
        require(charter.identity().id == genesis.id(), Fault::Charter)?;
        if let Some(Pins { version, service: pinned, .. }) = trust.pins {
            require(version == PINS_VERSION, Fault::PinsVersion(version))?;
            require(pinned == service, Fault::OtherService { pinned, found: service })?;
        }
        require(genesis.preloaded.is_none() || trust.allow_preloaded_state, Fault::Preloaded)?;
        require(keys.serves(charter) && keys.version == charter.version, Fault::KeySet)?;
        let mut authority = Self {
            service: genesis.id(),
            operator: charter.operator,
            keys: keys.clone(),
            circuits: prepare(keys, trust)?,
            former_circuits: Vec::new(),
            former_pins: Vec::new(),
            retired: Vec::new(),
            since: 1,
        };
        let expected = trace::append(&mut Frontier::default(), genesis.leaf());
        covers(&genesis.checkpoint, genesis.id(), &charter.operator, expected)?;
        upgrades.iter().try_for_each(|upgrade| authority.upgrade(upgrade, trust))?;
        Ok(authority)
    }

    /// Checks an upgrade's signature and keys, and puts the new keys in force.
    pub(super) fn upgrade(&mut self, upgrade: &Upgrade, trust: &Trust) -> Result<(), Fault> {
        require((self.since..u64::MAX).contains(&upgrade.position), Fault::Upgrade)?;
        let signed_by =
            |key: &OperatorKey| key.verify(&upgrade.digest(self.service).0, &upgrade.signature);
        let taken_over = !self.has_signed(upgrade);
        if taken_over {
            let possible =
                |new: &Takeover| self.keys.mode == Mode::Published && signed_by(&new.key);
            let takeover = upgrade.takeover().filter(possible).ok_or(Fault::Upgrade)?;
            let accepted = trust.allow_any_takeover || trust.takeovers.contains(&takeover);
            require(accepted, Fault::Takeover(takeover))?;
        }
        if let Some(keys) = &upgrade.keys {
            require((&keys.app, keys.mode) == (&self.keys.app, self.keys.mode), Fault::KeySet)?;
            require(keys.protocol() == self.keys.protocol(), Fault::KeySet)?;
            let circuits = prepare(keys, trust)?;
            // Replaced keys stay pinned for the epochs that they proved, so their return is rejected.
            let pins = keys.pins();
            if let Some(&Pin { role, size, .. }) =
                pins.iter().find(|pin| self.former_pins.contains(pin))
            {
                return Err(Fault::RetiredKey { role, size });
            }
            self.former_pins.extend(self.keys.pins().into_iter().filter(|pin| !pins.contains(pin)));
            self.former_circuits.push(std::mem::replace(&mut self.circuits, circuits));
            self.keys = keys.clone();
        }
        if let Some(new) = upgrade.operator {
            let key = std::mem::replace(&mut self.operator, new.key);
            self.retired.push(Retired {
                key,
                last_request: new.last_request,
                last_size: upgrade.position,
                taken_over,
                last_kept: None,
            });
            if taken_over {
                // An earlier key may have signed for requests that were not yet final.
                for old in &mut self.retired {
                    old.last_kept.get_or_insert(new.last_request);
                }
            }
        }
        self.since = upgrade.position + 1;
        Ok(())
    }

    /// Whether the operator in force has signed `upgrade`.
    pub(super) fn has_signed(&self, upgrade: &Upgrade) -> bool {
        self.operator.verify(&upgrade.digest(self.service).0, &upgrade.signature)
    }

    /// The keys that may sign a receipt for request `seq`. A replaced key may have been stolen, so it is
    /// not valid for requests after its replacement.
    pub fn receipt_keys(&self, seq: u64) -> impl Iterator<Item = &OperatorKey> {
        let counts = move |old: &&Retired| seq <= old.last_request && !old.is_undone(seq);
        self.retired.iter().filter(counts).map(|old| &old.key).chain([&self.operator])
    }

    /// Whether a takeover has undone what `key` was entitled to sign for request `seq`.
    pub fn has_undone(&self, key: &OperatorKey, seq: u64) -> bool {
        let was_entitled = |old: &Retired| old.taken_over || seq <= old.last_request;
        self.retired.iter().any(|old| old.key == *key && was_entitled(old) && old.is_undone(seq))
    }

    /// Every key that the operator has had.
    pub fn all_keys(&self) -> impl Iterator<Item = &OperatorKey> {
        self.receipt_keys(0)
    }

    /// Whether `key` was replaced by a takeover. What the key signed beyond that point is undone, but is
    /// not evidence of cheating, because the key never signed its own replacement.
    pub fn was_taken_over(&self, key: &OperatorKey) -> bool {
        self.retired.iter().any(|old| old.taken_over && old.key == *key)
    }

    /// Parses a checkpoint of the service, and checks that the current key signed it, or a replaced key
    /// whose last log size it does not exceed.
    pub fn open(&self, note: &str) -> Result<Checkpoint, CheckpointError> {
        let in_its_time = |old: &Retired| {
            Checkpoint::open(note, self.service, &old.key)
                .ok()
                .filter(|found| found.size <= old.last_size)
        };
        let earlier = self.retired.iter().find_map(in_its_time);
        earlier.map_or_else(|| Checkpoint::open(note, self.service, &self.operator), Ok)
    }

    /// The current and former request circuits of size `size`.
    pub(crate) fn request_circuits(&self, size: u8) -> impl Iterator<Item = &PreparedCircuit> {
        [&self.circuits]
            .into_iter()
            .chain(&self.former_circuits)
            .filter_map(move |set| set.find(Role::Request, size))
    }
}

/// Checks that `note` is `operator`'s signature on `expected`.
pub(super) fn covers(
    note: &str,
    service: ServiceId,
    operator: &OperatorKey,
    expected: Checkpoint,
) -> Result<(), Fault> {
    require(Checkpoint::open(note, service, operator)? == expected, Fault::NotCovered)
}

/// Decodes a set of keys, if it is whole and the user trusts it.
fn prepare(keys: &KeySet, trust: &Trust) -> Result<PreparedCircuits, Fault> {
    require(is_whole(keys), Fault::KeySet)?;
    trust.admit(keys)?;
    PreparedCircuits::decode(keys)
}
