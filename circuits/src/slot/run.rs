//! Running an app in a slot, as each reading of a request does. See docs/protocol.md#the-circuits.

use ff::Field;
use sumac_protocol::{F, encoding::Element, request::Message};

use super::{Access, Due, Reader, Slot, Transition};
use crate::api::{Bit, Num, Source};

/// What a slot is given by its batch.
pub(crate) struct Context<'c> {
    pub active: Bit<'c>,
    pub seq: Num<'c>,
    pub service: Num<'c>,
    pub admin: Num<'c>,
    pub carry: Vec<Num<'c>>,
    pub due: Option<Due<'c>>,
}

/// What a slot leaves for its batch to finish.
pub(crate) struct Effects<'c> {
    /// The home key, the nonce, the expiry and the operation.
    pub message: Vec<Num<'c>>,
    pub signed: Bit<'c>,
    pub signer: Num<'c>,
    pub accesses: Vec<Access<'c>>,
    /// The call that made each access.
    pub locked_at: Vec<Source>,
    pub response: Vec<Num<'c>>,
    pub carry: Vec<Num<'c>>,
    pub due: Option<Due<'c>>,
    pub emitted: Vec<Num<'c>>,
}

impl<'c, 'r> Slot<'c, 'r> {
    /// Runs `app` on `message`, or on zeros if there is no message.
    pub(crate) fn run(
        app: &dyn Transition,
        Context { active, seq, service, admin, carry, due }: Context<'c>,
        message: Option<&Message>,
        hints: &'r [Element],
        reader: &'r mut Reader<'r>,
    ) -> Effects<'c> {
        let (cs, shape) = (seq.cs(), app.shape());
        let field = |i: usize| message.and_then(|m| m.operation.get(i).copied()).unwrap_or(F::ZERO);
        let mut slot = Self {
            carry: carry.clone(),
            active,
            seq,
            service,
            admin,
            shape,
            home: cs.hint("home key", message.map_or(F::ZERO, |m| m.home)),
            nonce: cs.hint("nonce", message.map_or(0, |m| m.nonce).into()),
            valid_until: cs.hint("expiry", message.map_or(0, |m| m.valid_until).into()),
            operation: (0..shape.operation_fields)
                .map(|i| cs.hint("operation", field(i)))
                .collect(),
            hints: hints.iter(),
            reader,
            accesses: Vec::new(),
            locked_at: Vec::new(),
            signature: None,
            forced: Bit::constant(cs, false),
            next: None,
            emitted: Vec::new(),
        };
        if let Some(due) = &due {
            slot.forced = due.enforce(active, [seq, slot.nonce, slot.valid_until], &slot.operation);
        }
        let response = app.step(&mut slot);

        let (name, at) = (app.name(), shape.at);
        let (signed, signer) =
            slot.signature.unwrap_or_else(|| panic!("{at}: {name} never authenticates"));
        for (access, at) in slot.accesses.iter().zip(&slot.locked_at) {
            assert!(!access.new.is_empty(), "{at}: {name} leaves a record locked");
        }
        assert!(slot.carry.len() == carry.len(), "{at}: {name} changes the length of its carry");
        assert!(due.is_some() == slot.next.is_some(), "{at}: {name} never says what it forces");
        Effects {
            due: due.zip(slot.next).map(|(due, next)| due.then(active, next)),
            message: [&[slot.home, slot.nonce, slot.valid_until], &slot.operation[..]].concat(),
            signed,
            signer,
            accesses: slot.accesses,
            locked_at: slot.locked_at,
            response,
            carry: slot
                .carry
                .iter()
                .zip(carry)
                .map(|(&new, old)| active.select(new, old))
                .collect(),
            emitted: slot.emitted,
        }
    }
}
