//! A request's way from bytes to a durable receipt.
//!
//! 1. **Admit**: parse it and check its signature. This needs no state.
//! 2. **Plan**: run it on whatever is stored, only to learn its keys. Lock them, and read them again.
//! 3. **Check** for an earlier receipt, the owner's key and the nonce.
//! 4. **Order**: run it at the next sequence number, and queue its writes. If it would break a rule
//!    of its circuit it takes no number, so whatever has one can be proved.
//! 5. **Sign** its receipt, after the fsync.
//!
//! Only step 4 is serial, and it does no I/O, no set hash and no signature check.

use std::{collections::BTreeMap, sync::Arc};

use rayon::{ThreadPool, prelude::*};
use sumac_circuits::{
    app::{Parsed, Terms},
    execute::{self, Call, Execution, Step},
    slot::{ADMIN_KEY, NONCES, OWNER, Record},
};
use sumac_protocol::{
    F,
    encoding::{Element, Hash, Transcript, elements, scalars},
    request::{Message, NonceWindow},
};
use sumac_storage::{Commit, Key, Position, StoreError};

use crate::{
    Code, Problem,
    service::Service,
    stored::{self, Earlier, JournalEntry, app_key, decode, encode, id_key, reference_key},
    wire::{AnyRequest, ReceiptReport},
};

/// The most requests in an epoch, which keeps its line in the trace within what a verifier reads.
const MAX_EPOCH_REQUESTS: u64 = 8_000_000;

/// How often a request is planned again because the records that its plan rests on have moved.
const MAX_PLANS: usize = 16;

pub(crate) struct Executor {
    pub service: Arc<Service>,
    pub max_backlog: u64,
    /// Apart from rayon's global pool, where a CPU prover would make requests wait.
    pub threads: ThreadPool,
}

/// A request that is well formed, and signed by the key that it names.
struct Admitted {
    request: AnyRequest,
    operation: Box<dyn Parsed>,
    message: Message,
    id: F,
    content: Hash,
}

/// A request that has a sequence number.
enum Placed {
    Now(u64, Box<Admitted>, Vec<F>),
    Before(u64),
}

/// Records by key, as they are on the disk or on their way there.
type Records = BTreeMap<Key, Option<Record>>;

impl Executor {
    /// Runs requests in the order given, and returns once they are durable.
    pub fn submit(
        &self,
        bodies: &[&str],
        stop_on_error: bool,
    ) -> Vec<Result<ReceiptReport, Problem>> {
        // What follows a request that has to be sent again is held back too, to keep the order.
        let mut held_back: Option<Problem> = None;
        let place = |admitted: Result<Admitted, Problem>| {
            held_back.clone().map_or(Ok(()), Err)?;
            admitted.and_then(|admitted| self.place(admitted)).inspect_err(|problem| {
                let skipped =
                    stop_on_error.then(|| Code::Skipped.because("an earlier request got an error"));
                held_back = problem.retryable.then(|| problem.clone()).or(skipped);
            })
        };
        let admitted = self.each(bodies.to_vec(), |body| self.admit(body));
        let placed: Vec<_> = admitted.into_iter().map(place).collect();

        let seqs = placed.iter().flatten().map(|(Placed::Now(seq, ..) | Placed::Before(seq))| *seq);
        let synced = self.service.store.sync(seqs.max().unwrap_or(0)).map_err(Problem::from);
        self.service.executed.send_replace(());
        self.each(placed, |placed| match synced.clone().and(Ok(placed?))? {
            Placed::Before(seq) => self.service.report(seq),
            Placed::Now(seq, admitted, response) => {
                let Admitted { request, operation, id, .. } = *admitted;
                self.service.executed(seq, id, &response, request, &*operation)
            }
        })
    }

    fn each<T: Send, U: Send>(&self, items: Vec<T>, work: impl Fn(T) -> U + Send + Sync) -> Vec<U> {
        match items.len() {
            0 | 1 => items.into_iter().map(work).collect(),
            _ => self.threads.install(|| items.into_par_iter().map(work).collect()),
        }
    }

    fn admit(&self, body: &str) -> Result<Admitted, Problem> {
        if body.len() > crate::MAX_REQUEST_BYTES {
            return Err(Code::TooLarge.because("a request cannot be longer than 1 MiB"));
        }
        let mut request: AnyRequest =
            serde_json::from_str(body).map_err(|error| Code::Malformed.because(error))?;
        let operation = self.service.app.parse(request.operation.get())?;
        let message = Terms::of(&request).message(operation.encode()?)?;
        let id = message.id(self.service.identity.id);
        if !request.signer.verify(id, &request.signature) {
            return Err(bad_signature());
        }
        request.operation = operation.to_json();
        let content = Transcript::new("sumac/content").element(message.text);
        let content = content.list(&message.operation, |t, field| t.element(*field)).finish();
        Ok(Admitted { request, operation, message, id, content })
    }

    fn place(&self, admitted: Admitted) -> Result<Placed, Problem> {
        let store = &self.service.store;
        let home = admitted.message.home.to_bytes_be();
        for _ in 0..MAX_PLANS {
            let keys = self.plan(&admitted)?;
            let _locks = store.lock(&keys);
            let records = keys.iter().map(|key| Ok((*key, self.read(key)?)));
            let records = records.collect::<Result<Records, StoreError>>()?;

            let (owner, nonces) = self.home(admitted.message.home, records[&home].as_ref());
            if let Some(seq) = self.earlier(&admitted, owner)? {
                return Ok(Placed::Before(seq));
            }
            if owner != admitted.request.signer.to_field() {
                return Err(bad_signature());
            }
            nonces.spend(admitted.message.nonce)?;

            let mut response = Vec::new();
            match store.append(|position| self.commit(&admitted, position, &records, &mut response))
            {
                Ok(seq) => return Ok(Placed::Now(seq, Box::new(admitted), response)),
                Err(Some(problem)) => return Err(problem),
                Err(None) => {}
            }
        }
        Err(Code::Busy.because("the records that the request needs keep changing"))
    }

    /// The keys that the request reads, if it runs on the records as they are now.
    fn plan(&self, admitted: &Admitted) -> Result<Vec<Key>, StoreError> {
        let (mut keys, mut failure) = (vec![admitted.message.home.to_bytes_be()], None);
        self.run(admitted, self.service.store.position(), |key| {
            keys.push(key);
            self.read(&key).map_err(|error| failure = Some(error)).ok().flatten()
        });
        keys.sort_unstable();
        keys.dedup();
        failure.map_or(Ok(keys), Err)
    }

    /// What the request writes at `position`. The error is `None` if it needs another plan.
    fn commit(
        &self,
        admitted: &Admitted,
        position: Position,
        records: &Records,
        response: &mut Vec<F>,
    ) -> Result<Commit, Option<Problem>> {
        let Admitted { request, operation, message, id, content } = admitted;
        if position.seq > message.valid_until {
            Err(Code::Expired.because(format!("the service is at request {}", position.seq)))?;
        }
        self.has_room(position)?;

        let mut unplanned = false;
        let (call, execution) = self.run(admitted, position, |key| {
            unplanned |= !records.contains_key(&key);
            records.get(&key).cloned().flatten()
        });
        let signer = Element::from(request.signer);
        match &execution {
            _ if unplanned => Err(None)?,
            Execution { flaw: Some(flaw), .. } => Err(Code::Unprovable.because(flaw))?,
            Execution { signer: Some(needed), .. } if *needed != signer.0 => Err(bad_signature())?,
            Execution { carry, .. } if carry.iter().any(|field| *field != F::default()) => {
                Err(Code::Unprovable.because("a batch could not end after it"))?;
            }
            _ => {}
        }

        let own =
            operation.index(&execution).into_iter().map(|(key, value)| (app_key(&key), value));
        let Execution { reads, writes, response: answer, .. } = execution;
        let earlier = encode(&Earlier { seq: position.seq, signer, content: *content });

        let index = self.lookups(admitted).map(|key| (key, earlier.clone())).chain(own).collect();
        let records =
            writes.iter().map(|(key, value)| (key.to_bytes_be(), stored::value_bytes(value)));
        let entry = JournalEntry {
            id: Element(*id),
            step: Step { call, reads },
            response: elements(&answer),
            request: serde_json::to_string(request).expect("a request is JSON"),
        };
        *response = answer;
        Ok(Commit { records: records.collect(), index, removed: Vec::new(), entry: encode(&entry) })
    }

    fn run(
        &self,
        admitted: &Admitted,
        position: Position,
        mut read: impl FnMut(Key) -> Option<Record>,
    ) -> (Call, Execution) {
        let Service { app, identity, .. } = &*self.service;
        // The last audit dropped the records that were deleted by its seal.
        let live = |record: &Record| record.value.iter().any(|field| *field != Element::default());
        let mut read =
            |key: F| read(key.to_bytes_be()).filter(|r| r.time > position.last_seal || live(r));

        let absent = || vec![F::default(); app.shape().value_fields];
        let hints = admitted
            .operation
            .hints(&mut |key| read(key).map_or_else(absent, |r| scalars(&r.value)));
        let (message, signature) = (admitted.message.clone(), Some(admitted.request.signature));
        let call = Call { message, signature, hints: elements(&hints) };
        let position = execute::Position { seq: position.seq, admin: identity.admin, carry: &[] };
        let execution = execute::execute(*app, position, &call, read);
        (call, execution)
    }

    fn read(&self, key: &Key) -> Result<Option<Record>, StoreError> {
        let Service { store, filter, app, .. } = &*self.service;
        let record = store.latest_record(key)?;
        let record = if let Some(filter) = filter { filter.read(key, record) } else { record };
        record.map(|record| stored::record(&record, app.shape().value_fields)).transpose()
    }

    /// The owner and the nonces of a home record. The owner of an absent one is 0, which is no key.
    pub fn home(&self, key: F, record: Option<&Record>) -> (F, NonceWindow) {
        let field = |index: usize| record.map(|record| record.value[index].0).unwrap_or_default();
        let founding = key == ADMIN_KEY && field(OWNER) == F::default();
        let owner = if founding { self.service.identity.admin } else { field(OWNER) };
        (owner, NonceWindow::from_field(field(NONCES)))
    }

    /// The index keys under which the request is found: by its id, and by its reference.
    fn lookups(&self, admitted: &Admitted) -> impl Iterator<Item = Vec<u8>> {
        let reference = admitted.request.reference.as_ref();
        [id_key(admitted.id)]
            .into_iter()
            .chain(reference.map(|r| reference_key(admitted.message.home, r)))
    }

    /// The sequence number at which this request, or one with its reference, ran before.
    fn earlier(&self, admitted: &Admitted, owner: F) -> Result<Option<u64>, Problem> {
        for key in self.lookups(admitted) {
            let Some(bytes) = self.service.store.latest_index(&key)? else { continue };
            let Earlier { seq, signer, content } = decode(&bytes)?;
            if ![signer.0, owner].contains(&admitted.request.signer.to_field()) {
                return Err(bad_signature());
            }
            if content != admitted.content {
                let detail =
                    format!("request {seq} has this reference, and another operation or memo");
                return Err(Code::ReferenceConflict.because(detail));
            }
            return Ok(Some(seq));
        }
        Ok(None)
    }

    fn has_room(&self, Position { seq, last_seal, .. }: Position) -> Result<(), Problem> {
        self.service.marks(|marks| match &marks.halted {
            Some(reason) => Err(Code::Halted.because(reason)),
            None if seq - marks.proven > self.max_backlog
                || seq - last_seal > MAX_EPOCH_REQUESTS =>
            {
                Err(Code::Backlog
                    .because(format!("{} requests are not final", seq - 1 - marks.finalised)))
            }
            None => Ok(()),
        })
    }
}

/// One answer for both causes, so that it does not tell which home records exist.
fn bad_signature() -> Problem {
    Code::BadSignature
        .because("the request is not signed, for this service, by the owner of its home record")
}
