//! The blank circuits that setup compiles, and their capacities. See docs/protocol.md#the-circuits.

use ff::Field;
use sumac_protocol::{
    F,
    keys::Role,
    request::Message,
    service::{Identity, Mode},
};

use crate::{
    api::Cs,
    circuit::{Circuit, rows},
    execute::{Call, Position, execute},
    memory::set_hash::{audit::AuditCircuit, combine::CombineCircuit},
    request::RequestCircuit,
    slot::{Context, Due, Emitted, Slot, Transition},
};

/// One of an app's circuits, holding nothing but padding: what a setup is run on.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Blank<'a> {
    pub app: &'a dyn Transition,
    pub mode: Mode,
    pub role: Role,
    pub capacity: usize,
}

impl Circuit for Blank<'_> {
    type Output = ();

    fn define(&self, cs: Cs<'_>) {
        match self.role {
            Role::Request => drop(RequestCircuit::blank(self.app, self.capacity).define(cs)),
            Role::Audit => {
                _ = AuditCircuit::blank(self.app.shape(), self.mode, self.capacity).define(cs)
            }
            Role::Combine => CombineCircuit::blank(self.mode, self.capacity).define(cs),
        }
    }
}

impl<'a> Blank<'a> {
    /// Returns the circuit with the smallest useful capacity: 2 for Ψ_combine, and otherwise 1.
    pub fn least(app: &'a dyn Transition, mode: Mode, role: Role) -> Self {
        Self { app, mode, role, capacity: if role == Role::Combine { 2 } else { 1 } }
    }

    /// The circuit with the greatest capacity among those of at most `2^size` rows, if there is one.
    pub fn filling(app: &'a dyn Transition, mode: Mode, role: Role, size: u8) -> Option<Self> {
        let with = |capacity| Self { app, mode, role, capacity };
        let least = Self::least(app, mode, role).capacity;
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
        let Blank { app, mode, role, capacity } = self.0;
        Blank::least(app, mode, role).define(cs);
        if role != Role::Request {
            return;
        }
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
    let call = Call { message: Message::default(), signature: None, hints: Vec::new() };
    let service = Identity::new(F::default(), F::default());
    execute(app, Position { seq: 1, service, carry: &[] }, &call, |_| None).reads.len()
}
