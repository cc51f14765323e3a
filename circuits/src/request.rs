//! Ψ_req: a batch of requests ran one after another, on the records that they claim to have read.
//! See docs/protocol.md#the-circuits.
//!
//! Public: the service's id, the first sequence number, the count, the root of the receipts, the
//! commitment to *written − read*, and then the app's own inputs.

use ff::Field;
use sumac_protocol::{
    F,
    commitment::PointOpening,
    encoding::{Element, elements},
    poseidon::Domain,
    receipt_tree::{self, ReceiptTree},
    service::{Blinder, EpochNumber, Identity, Place},
    trace::BatchStatement,
};

use crate::{
    api::{Bit, Cs, Num},
    circuit::Circuit,
    execute::{Step, values},
    gadgets::{poseidon::hash, signature},
    memory::{Memory, set_hash::Delta},
    slot::{Context, Due, Effects, Emitted, Record, Slot, Transition},
};

/// Ψ_req, with one batch's data.
#[derive(Clone)]
pub struct RequestCircuit<'a> {
    /// The app whose rules each slot runs.
    pub app: &'a dyn Transition,
    /// The circuit's size, for the statement.
    pub size: u8,
    /// The number of slots.
    pub capacity: usize,
    /// The identity of the service that ran the batch.
    pub identity: Identity,
    /// The source of salts and blindings.
    pub blinder: Blinder,
    /// The batch's epoch.
    pub epoch: EpochNumber,
    /// The first request's sequence number.
    pub first: u64,
    /// The batch's steps, at most one for each slot.
    pub steps: Vec<Step>,
}

/// Returns an access's record, given the slot's index, the key if enabled, and the step's listed record.
pub type Reads<'r> = dyn Fn(usize, Option<F>, Option<Record>) -> Option<Record> + 'r;

/// A batch's public statement, with the data behind its commitments.
pub struct BatchOutput {
    /// The public values of the batch's proof.
    pub statement: BatchStatement,
    /// The opening of the statement's `delta`.
    pub delta: PointOpening,
    /// The receipt tree, whose root is the statement's `receipts`.
    pub tree: ReceiptTree,
}

impl<'a> RequestCircuit<'a> {
    /// A batch of nothing but padding.
    pub fn blank(app: &'a dyn Transition, capacity: usize) -> Self {
        let (identity, blinder) = (Identity::new(F::ZERO, F::ZERO), Blinder::new(&[0; 32]));
        let (epoch, steps) = (EpochNumber(1), Vec::new());
        Self { app, size: 0, capacity, identity, blinder, epoch, first: 1, steps }
    }

    /// Defines one slot and adds its accesses to `memory`. Returns the slot's leaf and its effects.
    fn slot<'c>(
        &self,
        index: usize,
        context: Context<'c>,
        memory: &mut impl Memory<'c>,
        read: &Reads<'_>,
    ) -> (Num<'c>, Effects<'c>) {
        let Context { active, seq, service, .. } = context;
        let cs = service.cs();
        let step = self.steps.get(index);
        let call = step.map(|step| &step.call);

        let mut reads = step.map_or(&[][..], |step| &step.reads).iter();
        let mut reader = |key| read(index, key, reads.next().cloned().flatten());
        let (message, hints) = (call.map(|c| &c.message), call.map_or(&[][..], |c| &c.hints));
        let effects = Slot::run(self.app, context, message, hints, &mut reader);

        for access in &effects.accesses {
            cs.scope("access", || memory.access(seq, access));
        }

        let id = cs.scope("message", || {
            let text = cs.hint("text", message.map_or(F::ZERO, |message| message.text));
            hash(Domain::MESSAGE, &[&[service], &effects.message[..], &[text]].concat())
        });
        cs.scope("signature", || {
            let honest = call.and_then(|call| call.signature.as_ref());
            signature::verify(effects.signed, effects.signer, id, honest);
        });
        let leaf = cs.scope("leaf", || {
            let salt = cs.hint("salt", self.blinder.salt(self.first + index as u64, id.value()));
            let leaf = hash(Domain::LEAF, &[&[seq, id], &effects.response[..], &[salt]].concat());
            active.select(leaf, receipt_tree::UNUSED)
        });
        (leaf, effects)
    }

    /// Defines the circuit, with `read` as the store. An honest prover reads the records that the
    /// steps list, and only the test kit passes anything else.
    pub fn define_reading(&self, cs: Cs<'_>, read: &Reads<'_>) -> BatchOutput {
        let admin = cs.hint("admin key", self.identity.admin);
        let service = hash(Domain::SERVICE, &[admin, cs.hint("charter", self.identity.rest)]);
        let first = cs.hint("first", self.first.into());

        let mut count = cs.constant(0);
        let mut memory = Delta::new(cs, &self.blinder, Place::delta(self.epoch, self.first));
        let (mut leaves, mut emitted) = (Vec::new(), Vec::new());
        let mut carry = vec![cs.constant(0); self.app.shape().carry_fields];
        let forced =
            self.steps.first().and_then(|step| step.call.forced_operation(self.app.shape()));
        let mut due = Due::claimed(cs, self.app.shape(), forced);
        if let Some(due) = &due {
            memory.due_before(first, due);
        }
        let mut previous = Bit::constant(cs, true);
        for index in 0..self.capacity {
            cs.scope("slot", || {
                let active = cs.hint_bit("a slot is active or not", index < self.steps.len());
                active.enforce_implies("no request follows padding", previous);
                (previous, count) = (active, count + active);

                let (seq, carried) = (first + index as u64, std::mem::take(&mut carry));
                let context =
                    Context { active, seq, service, admin, carry: carried, due: due.take() };
                let (leaf, effects) = self.slot(index, context, &mut memory, read);
                leaves.push(leaf);
                emitted.push(Emitted { active, values: effects.emitted });
                (carry, due) = (effects.carry, effects.due);
            });
        }
        carry.iter().for_each(|field| field.enforce_equal("a batch ends with nothing carried", 0));
        if let Some(due) = &due {
            memory.due_after(first + count, due);
        }

        let levels = cs.scope("receipt tree", || {
            let unused = cs.constant(receipt_tree::UNUSED);
            receipt_tree::levels(leaves, unused, |children| hash(Domain::NODE, children))
        });
        let receipts = levels[levels.len() - 1][0];
        let (commitment, opening) = memory.finish();

        cs.publish("the service is the public one", service);
        cs.publish("the first sequence number is the public one", first);
        cs.publish("the count is the public one", count);
        cs.publish("the receipts' root is the public one", receipts);
        cs.publish("the delta is the public one", commitment);

        let shown: Vec<_> = emitted[..self.steps.len()].iter().map(|e| values(&e.values)).collect();
        let statement = BatchStatement {
            size: self.size,
            first: self.first,
            count: self.steps.len() as u32,
            receipts: Element(receipts.value()),
            delta: Element(commitment.value()),
            data: elements(&self.app.data(&shown)),
        };
        let honest = self.app.inputs(statement.publication()).unwrap_or_default();
        let input = |i: usize| cs.hint("app input", honest.get(i).copied().unwrap_or_default());
        let inputs: Vec<_> = (0..self.app.shape().batch_inputs).map(input).collect();
        self.app.finish(&emitted, &inputs);
        inputs.iter().for_each(|&input| cs.publish("the app's input is the public one", input));

        let tree = ReceiptTree { levels: levels.iter().map(|level| values(level)).collect() };
        BatchOutput { statement, delta: opening, tree }
    }
}

impl Circuit for RequestCircuit<'_> {
    type Output = BatchOutput;

    fn define(&self, cs: Cs<'_>) -> BatchOutput {
        self.define_reading(cs, &|_, _, listed| listed)
    }
}
