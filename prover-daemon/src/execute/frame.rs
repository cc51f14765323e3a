//! What a request writes, with the other legs of its group and the steps that it forces.
//!
//! They go to the store as one frame, so a crash keeps all of them or none, and no seal parts them.

use std::collections::HashMap;

use sumac_circuits::{
    api::Assumption,
    execute::{Call, Execution, Step},
};
use sumac_framework::app::{Lookup, Parsed, Reported};
use sumac_protocol::{
    F,
    encoding::{Element, elements},
};
use sumac_storage::{Commit, StoreError};

use super::{
    Request,
    error::{Cause, RequestError},
    read_set::checking_reads,
};
use crate::service::{
    Service,
    stored::{self, Found, JournalEntry, app_key, id_key, nonce_key, party_key},
};

pub(super) struct Frame<'s> {
    service: &'s Service,
    pub commits: Vec<Commit<JournalEntry>>,
    /// What the first `indexed` commits do to the index.
    index: HashMap<Vec<u8>, Option<Vec<u8>>>,
    indexed: usize,
}

impl<'s> Frame<'s> {
    pub fn new(service: &'s Service) -> Self {
        Self { service, commits: Vec::new(), index: HashMap::new(), indexed: 0 }
    }

    /// Runs `work`, which reads the app's index as it is after these commits. Fails if a read did.
    pub fn serve_index<T>(
        &mut self,
        work: impl FnOnce(&mut Lookup<'_>) -> T,
    ) -> Result<T, StoreError> {
        checking_reads(|key: &[u8]| self.entry(key), work)
    }

    fn entry(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        for Commit { index, removed, .. } in &self.commits[self.indexed..] {
            self.index.extend(index.iter().map(|(key, value)| (key.clone(), Some(value.clone()))));
            self.index.extend(removed.iter().map(|key| (key.clone(), None)));
        }
        self.indexed = self.commits.len();
        let key = app_key(key);
        let stored = || self.service.store.latest_index(&key);
        self.index.get(&key).cloned().map_or_else(stored, Ok)
    }

    /// Adds a signed request. Only the last of a group may force a step.
    pub fn push(
        &mut self,
        request: &Request,
        run: (Call, Execution),
        is_last: bool,
    ) -> Result<(), RequestError> {
        let Request { signer, json, operation, message, id, .. } = request;
        let execution = &run.1;
        if execution.signer.is_none() {
            return Err(unprovable("no signature makes this operation run"));
        }
        require_provable(execution, Some(signer.to_field()), is_last)?;
        if execution.due.is_some() && !is_last {
            return Err(unprovable("it forces a step in the middle of its group"));
        }
        let lookups = request.reference_key().into_iter();
        let lookups = lookups.chain([nonce_key(message.home, message.nonce)]).collect();
        self.add((*id, json.clone()), &**operation, run, ((*signer).into(), lookups))
    }

    /// Adds a step that nobody signs.
    pub fn push_forced(
        &mut self,
        operation: &dyn Parsed,
        run: (Call, Execution),
    ) -> Result<(), RequestError> {
        require_provable(&run.1, None, true)?;
        let (seq, id) = (run.1.seq, run.0.message.id(self.service.identity.id));
        let request = Reported::forced(operation.to_json(), seq);
        let json = serde_json::to_string(&request).expect("a request is JSON");
        self.add((id, json), operation, run, Default::default())
    }

    /// Adds a step, which is to be found by its id and under the index keys `lookups`. The
    /// `signer` of a forced step is 0.
    fn add(
        &mut self,
        (id, request): (F, String),
        operation: &dyn Parsed,
        (call, execution): (Call, Execution),
        (signer, lookups): (Element, Vec<Vec<u8>>),
    ) -> Result<(), RequestError> {
        let signer = self.service.app.confidential().then_some(signer);
        let (by_id, found) = (id_key(id), Found { seq: execution.seq, signer }.encode());
        let lookups = lookups.into_iter().chain([by_id]);
        let mut index: Vec<_> = lookups.map(|key| (key, found.clone())).collect();
        if self.service.app.confidential() {
            let own = call.signature.map(|_| call.message.home);
            let parties = operation.parties(&execution).into_iter().chain(own);
            index.extend(parties.map(|home| (party_key(home, execution.seq), Vec::new())));
        }
        let entries = operation.index(&execution).into_iter();
        index.extend(entries.map(|(key, value)| (app_key(&key), value)));
        let mut removed = Vec::new();
        for (key, value) in self.serve_index(|entry| operation.amend(&execution, entry))? {
            match value {
                Some(value) => index.push((app_key(&key), value)),
                None => removed.push(app_key(&key)),
            }
        }

        let carries = carries(&execution);
        let Execution { reads, writes, response, .. } = execution;
        let records =
            writes.iter().map(|(key, value)| (key.to_bytes_be(), stored::value_bytes(value)));
        let (step, response) = (Step { call, reads }, elements(&response));
        let entry = JournalEntry { id: Element(id), step, response, request, carries };
        self.commits.push(Commit { records: records.collect(), index, removed, entry });
        Ok(())
    }
}

fn unprovable(reason: impl ToString) -> RequestError {
    Cause::Unprovable(reason.to_string()).into()
}

fn carries(execution: &Execution) -> bool {
    execution.carry.iter().any(|field| *field != F::default())
}

/// Checks that a step can be proved with the signature of `signer`, and if it `is_last` end a batch.
///
/// A step that makes one of the app's assumed widths false may satisfy its own circuit. But it can leave
/// a key that no audit takes, or a value on which the app's comparisons are wrong, so it is refused too.
fn require_provable(
    execution: &Execution,
    signer: Option<F>,
    is_last: bool,
) -> Result<(), RequestError> {
    match execution {
        Execution { flaw: Some(flaw), .. } => Err(unprovable(flaw)),
        Execution { signer: Some(needed), .. } if Some(*needed) != signer => {
            Err(Cause::BadSignature("the app's rules want the signature of another key").into())
        }
        Execution { false_assumption: Some(Assumption { at, width }), .. } => {
            tracing::error!(%at, width, "the app assumes a width that a request does not keep to");
            Err(unprovable(format!(
                "the app assumes that a value has {width} bits, and it has more"
            )))
        }
        _ if is_last && carries(execution) => Err(unprovable("a batch could not end after it")),
        _ => Ok(()),
    }
}
