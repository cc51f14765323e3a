//! Giving a request, or the legs of a group, a place in the order.
//!
//! Records are read under their key locks, before the ordering lock is taken. But a key may depend on
//! the sequence number, as a new hold's does, or on a record that has changed since the plan. Such a
//! record is read under the ordering lock, where the store is exact, and written without its own lock.
//! Whoever read any record before that write therefore reads it again. The same goes for every record of
//! a forced step, which no plan looks at.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::atomic::Ordering::Relaxed,
};

use sumac_circuits::{
    app::{Parsed, execute_all, execute_forced},
    execute::{self, Call, Execution},
    slot::Record,
};
use sumac_protocol::{F, encoding::scalars, keys::Role};
use sumac_storage::{Key, Position, StoreError};

use super::{Admitted, Executor, Placed, blame, frame::Frame, not_the_owner};
use crate::{
    Code, Problem,
    service::Service,
    stored::{self, Found},
};

/// Records by key, as they are on the disk or on their way there.
pub(super) type Records = BTreeMap<Key, Option<sumac_storage::Record>>;

impl Executor {
    /// Places all of `requests` at consecutive sequence numbers, or none.
    pub(super) fn place(&self, requests: Vec<Admitted>) -> Result<Vec<Placed>, Problem> {
        let store = &self.service.store;
        let call = |Admitted { message, request, .. }: &Admitted| Call {
            message: message.clone(),
            signature: Some(request.signature),
            hints: Vec::new(),
        };
        let calls: Vec<_> = requests.iter().map(call).collect();

        let (planned_at, mut records) = (store.position(), Records::new());
        for Admitted { message, .. } in &requests {
            self.read(&mut records, message.home, planned_at)?;
        }
        self.run(&requests, &calls, planned_at, &mut records)?;
        let keys: Vec<Key> = std::mem::take(&mut records).into_keys().collect();
        let locks = store.lock(&keys);
        for key in &keys {
            records.insert(*key, self.fetch(key)?);
        }

        if let Some(seqs) = self.check(&requests, &mut records, planned_at)? {
            return Ok(seqs.into_iter().map(Placed::Before).collect());
        }
        let mut responses = Vec::new();
        let first = store.append_all(locks, |position| {
            self.can_run_at(&requests, position)?;
            if self.unlocked_write.load(Relaxed) >= planned_at.seq {
                records.clear();
            }
            let (mut frame, mut due, legs) = (Frame::new(&self.service), None, requests.len());
            let runs = self.run(&requests, &calls, position, &mut records)?;
            for (index, (request, run)) in requests.iter().zip(runs).enumerate() {
                responses.push(run.1.response.clone());
                due = run.1.due.clone().map(|due| (&*request.operation, due));
                frame.push(request, run, index + 1 == legs).map_err(blame(index, legs))?;
            }
            if let Some(due) = due {
                self.force(&mut frame, due, position, &mut records)?;
            }
            let commits = frame.commits;
            if commits.iter().flat_map(|commit| &commit.records).any(|(key, _)| !keys.contains(key))
            {
                self.unlocked_write.store(position.seq, Relaxed);
            }
            Ok::<_, Problem>(commits)
        })?;
        let placed = |((seq, request), response)| Placed::Now(seq, Box::new(request), response);
        Ok((first..).zip(requests).zip(responses).map(placed).collect())
    }

    /// The sequence numbers at which the requests ran before, if they did. If not, checks their owners
    /// and their nonces.
    fn check(
        &self,
        requests: &[Admitted],
        records: &mut Records,
        position: Position,
    ) -> Result<Option<Vec<u64>>, Problem> {
        let (mut homes, mut earlier) = (BTreeMap::new(), Vec::new());
        for (index, request) in requests.iter().enumerate() {
            let key = request.message.home;
            let value = self.read(records, key, position)?.map(|record| scalars(&record.value));
            let (owner, _) = *homes.entry(key).or_insert(self.home(key, value.as_deref()));
            earlier.push(self.earlier(request, owner).map_err(blame(index, requests.len()))?);
        }
        if let Some((index, seq)) =
            earlier.iter().enumerate().find_map(|(i, seq)| Some((i, (*seq)?)))
        {
            if earlier.iter().zip(seq..).all(|(found, due)| *found == Some(due)) {
                return Ok(Some(earlier.into_iter().flatten().collect()));
            }
            let referenced = requests[index].request.reference.is_some();
            let code = if referenced { Code::ReferenceConflict } else { Code::NonceUsed };
            let problem =
                code.because(format!("it ran as request {seq}, with other legs than these"));
            return Err(blame(index, requests.len())(problem));
        }
        for (index, Admitted { request, message, operation, .. }) in requests.iter().enumerate() {
            let (owner, nonces) = homes.get_mut(&message.home).expect("every home was read");
            let mut spend = || {
                if *owner != request.signer.to_field() {
                    return Err(not_the_owner(&self.service, *owner));
                }
                *nonces = nonces.spend(message.nonce)?;
                Ok(operation.screen(&self.service.state())?)
            };
            spend().map_err(blame(index, requests.len()))?;
        }
        Ok(None)
    }

    /// The sequence number at which this request, or one with its reference, ran before.
    fn earlier(&self, admitted: &Admitted, owner: F) -> Result<Option<u64>, Problem> {
        let (service, signer) = (&self.service, admitted.request.signer.to_field());
        let require_entitled = |first_signer: F| {
            let is_entitled = [first_signer, owner].contains(&signer);
            is_entitled.then_some(()).ok_or_else(|| not_the_owner(service, owner))
        };
        for key in admitted.lookups() {
            let Some(bytes) = service.store.latest_index(&key)? else { continue };
            let Found { seq, signer: first_signer } = Found::decode(&bytes)?;
            first_signer.map(|first_signer| require_entitled(first_signer.0)).transpose()?;
            service.store.sync(seq)?;
            let entry = service.entry(seq)?;
            // A forced step has no signer, and no signature makes it anybody's request.
            let Some(first_signer) = entry.reported()?.signer else { continue };
            require_entitled(first_signer.to_field())?;
            let (ran, asked) = (&entry.step.call.message, &admitted.message);
            if (ran.text, &ran.operation) != (asked.text, &asked.operation) {
                let detail =
                    format!("request {seq} has this reference, and another operation or memo");
                return Err(Code::ReferenceConflict.because(detail));
            }
            return Ok(Some(seq));
        }
        Ok(None)
    }

    /// Checks that the requests can have the places from `position` on, and a batch to be proved in.
    fn can_run_at(&self, requests: &[Admitted], position: Position) -> Result<(), Problem> {
        let circuits = self.service.keys.circuits.iter().filter(|key| key.role == Role::Request);
        let (legs, slots) = (requests.len(), circuits.map(|key| key.capacity).max().unwrap_or(0));
        if legs > slots as usize {
            let detail =
                format!("it has {legs} legs, and this service proves at most {slots} at once");
            return Err(Code::GroupTooLong.because(detail));
        }
        for (index, (request, seq)) in requests.iter().zip(position.seq..).enumerate() {
            if seq > request.message.valid_until {
                let problem = Code::Expired.because(format!("it would be request {seq}"));
                return Err(blame(index, legs)(problem));
            }
        }
        self.has_room(position)
    }

    /// Adds the step that is `due` after the request `cause`, and those that it forces in turn.
    /// `position` is the frame's.
    fn force(
        &self,
        frame: &mut Frame<'_>,
        (cause, mut due): (&dyn Parsed, Vec<F>),
        position: Position,
        records: &mut Records,
    ) -> Result<(), Problem> {
        let (most, mut applied) = (self.service.app.shape().max_forced, 0);
        for _ in 0..most {
            for (time, commit) in (position.seq + applied..).zip(&frame.commits[applied as usize..])
            {
                let record =
                    |value: &Vec<u8>| Some(sumac_storage::Record { time, value: value.clone() });
                records.extend(commit.records.iter().map(|(key, value)| (*key, record(value))));
            }
            applied = frame.commits.len() as u64;

            let mut failure = None;
            let read = |key| {
                self.read(records, key, position)
                    .map_err(|error| failure = Some(error))
                    .ok()
                    .flatten()
            };
            let (app, at) = (self.service.app, self.at(position.seq + applied));
            let run = execute_forced(app, at, (cause, &due), read, &mut |key| frame.entry(key));
            failure.map_or_else(|| frame.check(), Err)?;
            let (operation, call, execution) = run.map_err(|bug| Code::Unprovable.because(bug))?;
            let next = execution.due.clone();
            frame.push_forced(&*operation, (call, execution))?;
            let Some(next) = next else { return Ok(()) };
            due = next;
        }
        Err(Code::Unprovable.because(format!("it would force more than {most} steps")))
    }

    pub(super) fn at(&self, seq: u64) -> execute::Position<'static> {
        execute::Position { seq, service: self.service.identity, carry: &[] }
    }

    /// Runs the requests from `position` on. What `records` lacks is read from the store, and added.
    fn run(
        &self,
        requests: &[Admitted],
        calls: &[Call],
        position: Position,
        records: &mut Records,
    ) -> Result<Vec<(Call, Execution)>, StoreError> {
        let (mut failure, mut index) = (None, Frame::new(&self.service));
        let read = |key| {
            self.read(records, key, position).map_err(|error| failure = Some(error)).ok().flatten()
        };
        let runs =
            execute_all(self.service.app, self.at(position.seq), calls, read, |leg, read| {
                requests[leg].operation.hints(read, &mut |key| index.entry(key))
            });
        failure.map_or_else(|| index.check(), Err).map(|()| runs)
    }

    /// The record that counts as stored under `key` at `position`.
    pub(super) fn read(
        &self,
        records: &mut Records,
        key: F,
        position: Position,
    ) -> Result<Option<Record>, StoreError> {
        let key = key.to_bytes_be();
        let record = match records.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(self.fetch(&key)?),
        };
        let record = record.as_ref().filter(|record| record.outlives(position.last_seal));
        record
            .map(|record| stored::record(record, self.service.app.shape().value_fields))
            .transpose()
    }

    fn fetch(&self, key: &Key) -> Result<Option<sumac_storage::Record>, StoreError> {
        let Service { store, filter, .. } = &*self.service;
        let record = store.latest_record(key)?;
        Ok(if let Some(filter) = filter { filter.read(key, record) } else { record })
    }
}
