//! Ψ_req: a batch of requests ran one after another, on the records that they claim to have read.
//! See docs/protocol.md#the-circuits.
//!
//! Public: the service's id, the first sequence number, the count, the root of the receipts, the
//! commitment to *written − read*, and then the app's own inputs. Protocol 2 has no such commitment,
//! and ends with the challenges and the batch's share of the epoch's sum.

use ff::Field;
use sumac_protocol::{
    F,
    commitment::PointOpening,
    encoding::{Element, elements},
    memory::epoch_sum::{hiding::Masks, tree::KEY_BITS},
    poseidon::Domain,
    receipt_tree::{self, ReceiptTree},
    service::{Blinder, EpochNumber, Identity, Place},
    trace::BatchStatement,
};

use crate::{
    api::{Bit, Cs, Num},
    circuit::{Circuit, FirstRound},
    execute::{Step, values},
    gadgets::{poseidon::hash, signature},
    memory::{Memory, epoch_sum::Terms, set_hash::Delta},
    slot::{Context, Due, Effects, Emitted, Record, Shape, Slot, Transition},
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
        let memory = Delta::new(cs, &self.blinder, Place::delta(self.epoch, self.first));
        let (statement, tree, delta) = self.define_with(cs, read, memory);
        BatchOutput { statement, delta, tree }
    }

    /// Defines the batch under either memory check.
    fn define_with<'c, M: Memory<'c>>(
        &self,
        cs: Cs<'c>,
        read: &Reads<'_>,
        mut memory: M,
    ) -> (BatchStatement, ReceiptTree, M::Opening) {
        let admin = cs.hint("admin key", self.identity.admin);
        let service = hash(Domain::SERVICE, &[admin, cs.hint("charter", self.identity.rest)]);
        let first = cs.hint("first", self.first.into());

        let mut count = cs.constant(0);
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
        if let Some(commitment) = commitment {
            cs.publish("the delta is the public one", commitment);
        }

        let shown: Vec<_> = emitted[..self.steps.len()].iter().map(|e| values(&e.values)).collect();
        let statement = BatchStatement {
            size: self.size,
            first: self.first,
            count: self.steps.len() as u32,
            receipts: Element(receipts.value()),
            delta: Element(commitment.map_or(F::ZERO, Num::value)),
            data: elements(&self.app.data(&shown)),
        };
        let honest = self.app.inputs(statement.publication()).unwrap_or_default();
        let input = |i: usize| cs.hint("app input", honest.get(i).copied().unwrap_or_default());
        let inputs: Vec<_> = (0..self.app.shape().batch_inputs).map(input).collect();
        self.app.finish(&emitted, &inputs);
        inputs.iter().for_each(|&input| cs.publish("the app's input is the public one", input));

        let tree = ReceiptTree { levels: levels.iter().map(|level| values(level)).collect() };
        (statement, tree, opening)
    }
}

impl Circuit for RequestCircuit<'_> {
    type Output = BatchOutput;

    fn define(&self, cs: Cs<'_>) -> BatchOutput {
        self.define_reading(cs, &|_, _, listed| listed)
    }
}

/// Protocol 2's Ψ_req, with one batch's data. The batch's `size` picks the lookup tables.
#[derive(Clone)]
pub struct SummedBatch<'a> {
    /// The batch's requests.
    pub batch: RequestCircuit<'a>,
    /// The masks that hide the batch's sum.
    pub masks: Masks,
}

/// A batch's statement under protocol 2, with its receipts.
pub struct SummedOutput {
    /// The public values of the batch's proof. `delta` is 0 until the caller binds the commitment.
    pub statement: BatchStatement,
    /// The receipt tree, whose root is the statement's `receipts`.
    pub tree: ReceiptTree,
}

impl<'a> SummedBatch<'a> {
    /// A batch of nothing but padding.
    pub fn blank(app: &'a dyn Transition, size: u8, capacity: usize) -> Self {
        let batch = RequestCircuit { size, ..RequestCircuit::blank(app, capacity) };
        Self { batch, masks: Masks::default() }
    }

    /// Defines the first round with `read` as the store, as [`RequestCircuit::define_reading`] does.
    ///
    /// # Panics
    ///
    /// If the app's keys are too wide for the tree.
    pub fn define_reading(&self, cs: Cs<'_>, read: &Reads<'_>) -> SummedOutput {
        let Shape { key_bits, at, .. } = self.batch.app.shape();
        assert!(key_bits <= KEY_BITS, "{at}: protocol 2 allows keys of at most {KEY_BITS} bits");
        let (statement, tree, ()) = self.batch.define_with(cs, read, Terms);
        SummedOutput { statement, tree }
    }
}

impl FirstRound for SummedBatch<'_> {
    type Output = SummedOutput;

    fn size(&self) -> u8 {
        self.batch.size
    }

    fn masks(&self) -> Masks {
        self.masks
    }

    fn define(&self, cs: Cs<'_>) -> SummedOutput {
        self.define_reading(cs, &|_, _, listed| listed)
    }
}
