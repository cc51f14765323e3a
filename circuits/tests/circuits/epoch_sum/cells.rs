//! An app whose requests name their keys outright, and a service of it under protocol 2.

use ff::Field;
use sumac_circuits::{
    api::{Num, Uint},
    execute::Call,
    memory::epoch_sum::{
        layout::Room,
        leaf::LeafChange,
        update::{Update, plan},
    },
    slot::{ADMIN_KEY, Record, Slot},
};
use sumac_framework::app::{App, Encoded, Invalid, Shape, State, StateError};
use sumac_protocol::{
    F,
    encoding::{Element, elements},
    keys::Role,
    memory::epoch_sum::tree::{KEY_BITS, Leaf},
    request::MAX_COUNTER,
};
use sumac_testkit::{Rehearsal, Sealer, test_key};

/// The admin reads a cell, and may write it. The fields are the key, a value, whether to write, and
/// whether a forced step has to do the same to the next key. Its keys have `BITS` bits.
pub struct Cells<const BITS: usize = KEY_BITS>;

impl<const BITS: usize> App for Cells<BITS> {
    const NAME: &'static str = "cells";
    const VERSION: u32 = 1;
    const SHAPE: Shape = Shape { max_forced: 1, ..Shape::new(BITS, 2, 4) };
    type Operation = u64;
    type Outcome = ();

    fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>> {
        let (cs, [key, value, writes, forces]) = (slot.cs(), slot.fields());
        let home = slot.authenticate(Uint::constant(cs, 0, 1));
        slot.unlock(home);
        // The width is not checked, which shows what the audit holds against a careless app.
        let mut cell = slot.lock(Uint::assume(key, BITS));
        let before = cell.value[0];
        cell.value[0] = writes.to_bit("a request writes or not").select(value, before);
        slot.unlock(cell);
        let next = [key + 1, value, writes, cs.constant(0)];
        slot.force_next(forces.to_bit("a request forces or not"), &next);
        vec![before]
    }

    fn encode(_: &u64) -> Result<Encoded, Invalid> {
        Ok(Encoded { home: ADMIN_KEY, fields: vec![F::ZERO; 4], text: Vec::new() })
    }

    fn outcome(_: &u64, _: &[F], _: &dyn State) -> Result<(), StateError> {
        Ok(())
    }
}

/// The size of the tests' circuits. It only picks their tables, so any capacity goes with it.
pub const SIZE: u8 = 14;

pub const ROOMS: [Room; 3] = [
    Room { role: Role::Request, size: SIZE, capacity: 2 },
    Room { role: Role::Node, size: SIZE, capacity: 16 },
    Room { role: Role::Leaf, size: SIZE, capacity: 8 },
];

/// A service of [`Cells`], with its tree.
#[derive(Clone)]
pub struct World {
    pub service: Rehearsal<Cells>,
    pub sealer: Sealer,
}

impl World {
    pub fn empty() -> Self {
        Self { service: Rehearsal::default(), sealer: Sealer::new::<Cells>(ROOMS.into()) }
    }

    /// A service after one epoch. Indices 0 and 1 hold the first leaf and the admin's home. Indices 2,
    /// 3 and 4 hold the keys 10, 20 and 30, with the times 1, 2 and 3 and the values 100, 200 and 300.
    pub fn new() -> Self {
        let mut world = Self::empty();
        for key in [10, 20, 30] {
            world.put(key, 10 * key);
        }
        world.sealer.seal(&mut world.service);
        world
    }

    /// [`Self::new`] after one more epoch, which left a blank leaf of the key 40 and time 4 at index 5.
    pub fn with_blank() -> Self {
        let mut world = Self::new();
        world.get(40);
        world.sealer.seal(&mut world.service);
        world
    }

    /// Runs a signed request with these fields, and returns what its cell held.
    pub fn run(&mut self, fields: [F; 4]) -> F {
        let admin = test_key("admin");
        let call = self.service.call_altered(&0, &admin, |m| m.operation = fields.into());
        self.service.force(call)[0]
    }

    /// Runs a step with these fields as a forced one, whether it is due or not.
    pub fn run_forced(&mut self, fields: [F; 4]) {
        let seq = self.service.steps.len() as u64 + 1;
        let call = self.service.call_altered(&0, &test_key("nobody"), |message| {
            (message.nonce, message.valid_until) = (seq, MAX_COUNTER);
            message.operation = fields.into();
        });
        self.service.force(Call { signature: None, ..call });
    }

    pub fn get(&mut self, key: u64) -> F {
        self.run([key, 0, 0, 0].map(F::from))
    }

    pub fn put(&mut self, key: u64, value: u64) -> F {
        self.run([key, value, 1, 0].map(F::from))
    }

    /// Takes a record out of the store, and leaves the tree as it is.
    pub fn hide(&mut self, key: impl Into<F>) -> Record {
        self.service.records.remove(&key.into()).unwrap()
    }

    /// Puts a record into the store, and leaves the tree as it is.
    pub fn forge(&mut self, key: u64, time: u64, value: u64) {
        self.service.records.insert(key.into(), record(time, [value, 0]));
    }

    /// Puts a record into the store and the tree, in an epoch that nobody proves.
    pub fn plant(&mut self, key: u64, record: Record) {
        let update = plan(&self.sealer.tree, 2, &[(key.into(), record.clone())], 0).unwrap();
        self.service.records.insert(key.into(), record);
        self.sealer.advance(&mut self.service, &update);
    }

    /// The update that an honest operator makes of the store.
    pub fn plan(&self) -> Update {
        self.sealer.plan(&self.service)
    }

    /// The update that makes these changes besides those of [`Self::plan`].
    pub fn plan_with(&self, more: impl IntoIterator<Item = LeafChange>) -> Update {
        let mut leaves = self.plan().leaves;
        leaves.extend(more);
        leaves.sort_by_key(|change| change.index);
        Update::of_leaves(&self.sealer.tree, leaves).unwrap()
    }

    /// The state that a verifier holds.
    pub fn state(&self) -> F {
        self.sealer.opening.map_or(F::ZERO, |opening| opening.commit())
    }
}

pub fn record(time: u64, value: [u64; 2]) -> Record {
    Record { time, value: elements(&value.map(F::from)) }
}

pub fn leaf(key: impl Into<F>, time: u64, value: u64, next: impl Into<F>) -> Leaf {
    let Record { time, value } = record(time, [value, 0]);
    Leaf { key: Element(key.into()), time, value, next: Element(next.into()) }
}

pub fn change(index: u64, old: Option<Leaf>, new: Option<Leaf>) -> LeafChange {
    LeafChange { index, old, new, drop: false }
}
