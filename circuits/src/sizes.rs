//! The blank circuits that setup compiles, and their capacities. See docs/protocol.md#the-circuits.

use ff::Field;
use sumac_protocol::{
    F,
    keys::{Protocol, Role},
    memory::epoch_sum::hiding::Masks,
    request::Message,
    service::{Identity, Mode},
};

use crate::{
    api::Cs,
    circuit::{BothRounds, Circuit, FirstRound, rows},
    execute::{Call, Execution, Position, execute},
    memory::{
        epoch_sum::{leaf::LeafCircuit, node::NodeCircuit},
        set_hash::{audit::AuditCircuit, combine::CombineCircuit},
    },
    request::{RequestCircuit, SummedBatch},
    slot::{Context, Due, Emitted, Slot, Transition},
};

/// What a circuit depends on besides its app, its role and its capacity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// Protocol 1, for a service in this mode.
    SetHash(Mode),
    /// Protocol 2, whose services are private.
    EpochSum {
        /// The circuit carries the lookup tables that suit `2^size` rows.
        size: u8,
    },
}

impl Scheme {
    /// The scheme of a circuit of `2^size` rows. Protocol 1 ignores `size`, and protocol 2 `mode`.
    pub fn new(protocol: Protocol, mode: Mode, size: u8) -> Self {
        match protocol {
            Protocol::SetHash => Self::SetHash(mode),
            Protocol::EpochSum => Self::EpochSum { size },
        }
    }

    /// The protocol that the circuit belongs to.
    pub fn protocol(self) -> Protocol {
        match self {
            Self::SetHash(_) => Protocol::SetHash,
            Self::EpochSum { .. } => Protocol::EpochSum,
        }
    }

    /// The mode of the services that the circuit serves.
    pub fn mode(self) -> Mode {
        match self {
            Self::SetHash(mode) => mode,
            Self::EpochSum { .. } => Mode::Private,
        }
    }

    /// The size that picks the lookup tables. Protocol 1 has none.
    fn size(self) -> u8 {
        match self {
            Self::SetHash(_) => 0,
            Self::EpochSum { size } => size,
        }
    }
}

impl From<Mode> for Scheme {
    fn from(mode: Mode) -> Self {
        Self::SetHash(mode)
    }
}

/// One of an app's circuits, holding nothing but padding: what a setup is run on.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Blank<'a> {
    pub app: &'a dyn Transition,
    pub scheme: Scheme,
    pub role: Role,
    pub capacity: usize,
}

impl Circuit for Blank<'_> {
    type Output = ();

    fn define(&self, cs: Cs<'_>) {
        let Self { app, scheme, role, capacity } = *self;
        let (shape, mode, size) = (app.shape(), scheme.mode(), scheme.size());
        match role {
            Role::Request if scheme.protocol() == Protocol::SetHash => {
                RequestCircuit::blank(app, capacity).define(cs);
            }
            Role::Request => both_rounds(&SummedBatch::blank(app, size, capacity), cs),
            Role::Audit => _ = AuditCircuit::blank(shape, mode, capacity).define(cs),
            Role::Combine => CombineCircuit::blank(mode, capacity).define(cs),
            Role::Node => both_rounds(&NodeCircuit::blank(shape.value_fields, size, capacity), cs),
            Role::Leaf => both_rounds(&LeafCircuit::blank(shape.value_fields, size, capacity), cs),
        }
    }
}

fn both_rounds(circuit: &impl FirstRound, cs: Cs<'_>) {
    BothRounds::blank(circuit).define(cs);
}

impl<'a> Blank<'a> {
    /// Returns the circuit with the smallest useful capacity: 2 for Ψ_combine, and otherwise 1.
    pub fn least(app: &'a dyn Transition, scheme: impl Into<Scheme>, role: Role) -> Self {
        let capacity = if role == Role::Combine { 2 } else { 1 };
        Self { app, scheme: scheme.into(), role, capacity }
    }

    /// The circuit with the greatest capacity among those of at most `2^size` rows, if there is one.
    pub fn filling(
        app: &'a dyn Transition,
        scheme: impl Into<Scheme>,
        role: Role,
        size: u8,
    ) -> Option<Self> {
        let blank = Self::least(app, scheme, role);
        let (with, least) = (|capacity| Self { capacity, ..blank }, blank.capacity);
        let (budget, smallest) = (1usize << size, rows(&with(least)));
        // Each further unit costs `step` rows, and now and then a node of the receipt tree as well.
        let step = rows(&with(least + 1)) - smallest;
        let mut capacity = least + budget.checked_sub(smallest)? / step;
        while let Some(excess @ 1..) = rows(&with(capacity)).checked_sub(budget) {
            capacity -= (excess / step).max(1);
        }
        Some(with(capacity))
    }
}

/// A small circuit that holds all that an app puts into a [`Blank`] of any capacity.
///
/// An app affects its circuits only through its shape, its step, which every slot repeats, and its
/// [`finish`](Transition::finish). A sample is therefore the smallest circuit of the same role,
/// followed, for Ψ_req, by one step on unknowns and the finish of a full batch.
pub struct Sample<'a>(pub Blank<'a>);

impl Circuit for Sample<'_> {
    type Output = ();

    fn define(&self, cs: Cs<'_>) {
        let Blank { app, scheme, role, .. } = self.0;
        if role == Role::Request && scheme.protocol() == Protocol::EpochSum {
            return both_rounds(&SummedSample(self), cs);
        }
        Blank::least(app, scheme, role).define(cs);
        if role == Role::Request {
            self.step_and_finish(cs);
        }
    }
}

/// The first round of a sample of protocol 2's Ψ_req.
struct SummedSample<'a>(&'a Sample<'a>);

impl FirstRound for SummedSample<'_> {
    type Output = ();

    fn size(&self) -> u8 {
        self.0.0.scheme.size()
    }

    fn masks(&self) -> Masks {
        Masks::default()
    }

    fn define(&self, cs: Cs<'_>) {
        SummedBatch::blank(self.0.0.app, self.size(), 1).define(cs);
        self.0.step_and_finish(cs);
    }
}

impl Sample<'_> {
    /// Defines one step on unknowns, and the finish of a full batch.
    fn step_and_finish(&self, cs: Cs<'_>) {
        let Blank { app, capacity, .. } = self.0;
        let unknown = || cs.hint("unknown", F::ZERO);
        let unknowns = |count| (0..count).map(|_| unknown()).collect::<Vec<_>>();
        let active = || cs.hint_bit("a slot is active or not", false);
        let context = Context {
            active: active(),
            seq: unknown(),
            service: unknown(),
            admin: unknown(),
            carry: unknowns(app.shape().carry_fields),
            due: Due::claimed(cs, app.shape(), None),
        };
        let effects = Slot::run(app, context, None, &[], &mut |_| None);
        // A linear combination shows among the constraints only if one of them uses it.
        let written = effects.accesses.iter().flat_map(|access| &access.new);
        let results = [&effects.response, &effects.carry, &effects.emitted];
        for &value in written.chain(results.into_iter().flatten()) {
            value.enforce_equal("the step passes this on", unknown());
        }
        let slot = |_| Emitted { active: active(), values: unknowns(effects.emitted.len()) };
        let emitted: Vec<_> = (0..capacity).map(slot).collect();
        app.finish(&emitted, &unknowns(app.shape().batch_inputs));
    }
}

/// The number of accesses in a slot of `app`, whether they are on or off.
pub fn accesses(app: &dyn Transition) -> usize {
    blank_execution(app).reads.len()
}

/// Runs a blank request of `app`, which has as many accesses and emitted values as any other.
pub fn blank_execution(app: &dyn Transition) -> Execution {
    let call = Call { message: Message::default(), signature: None, hints: Vec::new() };
    let service = Identity::new(F::default(), F::default());
    execute(app, Position { seq: 1, service, carry: &[] }, &call, |_| None)
}
