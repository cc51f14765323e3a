//! A service in memory, with every part of it open to tampering.

use std::{collections::BTreeMap, marker::PhantomData};

use sumac_circuits::{
    execute::{Call, Execution, Flaw, Position, Step, execute},
    memory::set_hash::audit::AuditCircuit,
    request::{RequestCircuit, SummedBatch},
    slot::{NONCES, Record},
};
use sumac_framework::app::{App, Erased, Lookup, Terms, execute_all};
use sumac_protocol::{
    F,
    encoding::{Element, Transcript, elements, scalars},
    memory::epoch_sum::hiding::Masks,
    request::{Message, NonceWindow},
    service::{Blinder, EpochNumber, Identity, Mode},
    signature::SecretKey,
};

/// Returns the key that anyone can derive from `name`. A rehearsal's admin is `"admin"`.
pub fn test_key(name: &str) -> SecretKey {
    SecretKey::from_seed(&Transcript::new("sumac/test key").bytes(name).finish().0)
}

/// An in-memory service of the app `A`, in which a test may tamper with any part.
pub struct Rehearsal<A> {
    /// The service's identity.
    pub identity: Identity,
    /// The source of the service's salts and blindings.
    pub blinder: Blinder,
    /// The service's records, by key.
    pub records: BTreeMap<F, Record>,
    /// Every request so far. The one at index `i` has the sequence number `i + 1`.
    pub steps: Vec<Step>,
    /// The number of the open epoch.
    pub epoch: u64,
    /// The open epoch's first sequence number.
    first: u64,
    carry: Vec<F>,
    app: PhantomData<A>,
}

impl<A> Clone for Rehearsal<A> {
    fn clone(&self) -> Self {
        let (records, steps, carry) =
            (self.records.clone(), self.steps.clone(), self.carry.clone());
        Self { blinder: self.blinder.clone(), records, steps, carry, ..*self }
    }
}

impl<A: App> Default for Rehearsal<A> {
    fn default() -> Self {
        Self::new(Identity::new(test_key("admin").public().to_field(), F::from(1)))
    }
}

impl<A: App> Rehearsal<A> {
    /// Creates an empty service with this identity.
    pub fn new(identity: Identity) -> Self {
        let (records, steps, carry) = Default::default();
        Self {
            identity,
            blinder: Blinder::new(&[7; 32]),
            records,
            steps,
            epoch: 1,
            first: 1,
            carry,
            app: PhantomData,
        }
    }

    /// Returns this service with its mode changed to published.
    #[must_use]
    pub fn published(self) -> Self {
        Self { blinder: self.blinder.in_mode(Mode::Published), ..self }
    }

    /// Returns the fields of the record at `key`, which are zero if the record is absent.
    pub fn value(&self, key: F) -> Vec<F> {
        let zeros = || vec![F::default(); A::SHAPE.value_fields];
        self.records.get(&key).map_or_else(zeros, |record| scalars(&record.value))
    }

    /// Signs `operation` with `key`, and adds its home's next nonce and its hints. A rehearsal keeps no
    /// index, so hints find nothing there.
    ///
    /// # Panics
    ///
    /// If the app cannot encode the operation.
    pub fn call(&self, operation: &A::Operation, key: &SecretKey) -> Call {
        self.call_altered(operation, key, |_| {})
    }

    /// Signs `operation` as [`Self::call`] does, after `alter` has changed the message.
    pub fn call_altered(
        &self,
        operation: &A::Operation,
        key: &SecretKey,
        alter: impl FnOnce(&mut Message),
    ) -> Call {
        let encoded = A::encode(operation).expect("a valid operation");
        let nonce = NonceWindow::from_field(self.value(encoded.home)[NONCES]).next();
        let mut message =
            Terms { nonce, ..Terms::default() }.message(encoded).expect("valid terms");
        alter(&mut message);
        let signature = Some(key.sign(message.id(self.identity.id)));
        Call {
            message,
            signature,
            hints: elements(&A::hints(operation, &mut |key| self.value(key), &mut |_| None)),
        }
    }

    /// Signs and runs an operation, and returns the response. Like [`execute`], it leaves the check
    /// of the signature to the circuit.
    pub fn submit(&mut self, operation: &A::Operation, key: &SecretKey) -> Result<Vec<F>, Flaw> {
        let call = self.call(operation, key);
        self.execute(&call).flaw.map_or_else(|| Ok(self.force(call)), Err)
    }

    /// Signs each leg of a group with its key, and adds the hints that it would get if it ran next.
    pub fn call_group(&self, legs: &[(A::Operation, SecretKey)]) -> Vec<Call> {
        let mut calls: Vec<Call> = Vec::new();
        for (operation, key) in legs {
            calls.push(self.call_altered(operation, key, |message| {
                let of_this_home = calls.iter().filter(|call| call.message.home == message.home);
                message.nonce += of_this_home.count() as u64;
            }));
        }
        let runs = self.execute_all(&calls, |index| &legs[index].0, &mut |_| None);
        runs.into_iter().map(|run| run.0).collect()
    }

    /// Signs and runs the legs of a group, and returns their responses.
    pub fn submit_group(
        &mut self,
        legs: &[(A::Operation, SecretKey)],
    ) -> Result<Vec<Vec<F>>, Flaw> {
        let mut after = self.clone();
        let run = |call| after.execute(&call).flaw.map_or_else(|| Ok(after.force(call)), Err);
        let responses = self.call_group(legs).into_iter().map(run).collect::<Result<_, _>>()?;
        *self = after;
        Ok(responses)
    }

    /// Works out what `call` would do if it ran next, and changes nothing.
    pub fn execute(&self, call: &Call) -> Execution {
        execute(Erased::<A>::APP, self.position(), call, |key| self.records.get(&key).cloned())
    }

    /// Works out what `calls` would do next as a group. `operation` gives each call's operation.
    pub fn execute_all<'o>(
        &self,
        calls: &[Call],
        operation: impl Fn(usize) -> &'o A::Operation,
        entry: &mut Lookup<'_>,
    ) -> Vec<(Call, Execution)> {
        let read = |key| self.records.get(&key).cloned();
        execute_all(Erased::<A>::APP, self.position(), calls, read, |index, read| {
            A::hints(operation(index), read, entry)
        })
    }

    pub(super) fn position(&self) -> Position<'_> {
        let seq = self.steps.len() as u64 + 1;
        Position { seq, service: self.identity, carry: &self.carry }
    }

    /// Runs `call` even if it breaks rules, and returns the response.
    pub fn force(&mut self, call: Call) -> Vec<F> {
        let Execution { reads, writes, response, carry, .. } = self.execute(&call);
        self.steps.push(Step { call, reads });
        let time = self.steps.len() as u64;
        self.records.extend(writes.into_iter().map(|(key, value)| (key, Record { time, value })));
        self.carry = carry;
        response
    }

    /// Returns the batch of as many requests from `first` on as fit `capacity` slots.
    pub fn batch(&self, first: u64, capacity: usize) -> RequestCircuit<'static> {
        let steps = self.steps[first as usize - 1..].iter().take(capacity).cloned().collect();
        let (identity, blinder, epoch) = (self.identity, self.blinder.clone(), self.epoch);
        let blank = RequestCircuit::blank(Erased::<A>::APP, capacity);
        RequestCircuit { identity, blinder, epoch: EpochNumber(epoch), first, steps, ..blank }
    }

    /// Returns [`Self::batch`] under protocol 2, with the tables of a circuit of `2^size` rows. Its two
    /// masks are equal, and so cancel.
    pub fn summed(&self, first: u64, capacity: usize, size: u8) -> SummedBatch<'static> {
        let batch = RequestCircuit { size, ..self.batch(first, capacity) };
        SummedBatch { batch, masks: Masks::default() }
    }

    /// Returns a batch of one slot that holds the latest request.
    pub fn latest(&self) -> RequestCircuit<'static> {
        self.batch(self.steps.len() as u64, 1)
    }

    /// Returns the audit of the store, in chunks of `capacity` records.
    pub fn audit(&self, capacity: usize) -> Vec<AuditCircuit> {
        let records: Vec<_> = self.records.clone().into_iter().collect();
        let chunk = |(index, chunk): (usize, &[(F, Record)])| AuditCircuit {
            blinder: self.blinder.clone(),
            epoch: EpochNumber(self.epoch),
            first: (self.blinder.mode() == Mode::Published).then_some(self.first),
            index: index as u64,
            previous_key: (index * capacity).checked_sub(1).map(|last| records[last].0),
            records: chunk.to_vec(),
            ..AuditCircuit::blank(A::SHAPE, self.blinder.mode(), capacity)
        };
        records.chunks(capacity).enumerate().map(chunk).collect()
    }

    /// Opens the next epoch, and drops the deleted records.
    pub fn next_epoch(&mut self) {
        (self.epoch, self.first) = (self.epoch + 1, self.steps.len() as u64 + 1);
        self.records
            .retain(|_, record| record.value.iter().any(|field| *field != Element::default()));
    }
}
