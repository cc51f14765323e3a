//! What a request writes, with the other legs of its group and the steps that it forces.
//!
//! They go to the store as one frame, so a crash keeps all of them or none, and no seal parts them.

use std::collections::HashMap;

use sumac_circuits::{
    app::{Parsed, Reported},
    execute::{Call, Execution, Step},
};
use sumac_protocol::{
    F,
    encoding::{Element, elements},
};
use sumac_storage::{Commit, StoreError};

use super::Admitted;
use crate::{
    Code, Problem,
    service::Service,
    stored::{self, Found, JournalEntry, app_key, id_keys, nonce_key, party_key},
};

pub(super) struct Frame<'s> {
    service: &'s Service,
    pub commits: Vec<Commit<JournalEntry>>,
    /// What the first `indexed` commits do to the index.
    index: HashMap<Vec<u8>, Option<Vec<u8>>>,
    indexed: usize,
    failure: Option<StoreError>,
}

impl<'s> Frame<'s> {
    pub fn new(service: &'s Service) -> Self {
        Self { service, commits: Vec::new(), index: HashMap::new(), indexed: 0, failure: None }
    }

    /// An entry of the app's index, as it is after these commits. A failure is kept for later.
    pub fn entry(&mut self, key: &[u8]) -> Option<Vec<u8>> {
        for Commit { index, removed, .. } in &self.commits[self.indexed..] {
            self.index.extend(index.iter().map(|(key, value)| (key.clone(), Some(value.clone()))));
            self.index.extend(removed.iter().map(|key| (key.clone(), None)));
        }
        self.indexed = self.commits.len();
        let key = app_key(key);
        let stored = || self.service.store.latest_index(&key);
        let found = self.index.get(&key).cloned().map_or_else(stored, Ok);
        found.map_err(|error| self.failure = Some(error)).ok().flatten()
    }

    /// Fails if an entry could not be read.
    pub fn check(&mut self) -> Result<(), StoreError> {
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Adds a signed request. Only the last of a group may force a step.
    pub fn push(
        &mut self,
        admitted: &Admitted,
        run: (Call, Execution),
        is_last: bool,
    ) -> Result<(), Problem> {
        let Admitted { request, json, operation, message, id } = admitted;
        let execution = &run.1;
        if execution.signer.is_none() {
            return Err(Code::Unprovable.because("no signature makes this operation run"));
        }
        require_provable(execution, Some(request.signer.to_field()), is_last)?;
        if execution.due.is_some() && !is_last {
            return Err(Code::Unprovable.because("it forces a step in the middle of its group"));
        }
        let lookups = admitted.reference_key().into_iter();
        let lookups = lookups.chain([nonce_key(message.home, message.nonce)]).collect();
        self.add((*id, json.clone()), &**operation, run, (request.signer.into(), lookups))
    }

    /// Adds a step that nobody signs.
    pub fn push_forced(
        &mut self,
        operation: &dyn Parsed,
        run: (Call, Execution),
    ) -> Result<(), Problem> {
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
    ) -> Result<(), Problem> {
        let signer = self.service.app.confidential().then_some(signer);
        let ([by_id, _], found) = (id_keys(id), Found { seq: execution.seq, signer }.encode());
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
        for (key, value) in operation.amend(&execution, &mut |key| self.entry(key)) {
            match value {
                Some(value) => index.push((app_key(&key), value)),
                None => removed.push(app_key(&key)),
            }
        }
        self.check()?;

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

fn carries(execution: &Execution) -> bool {
    execution.carry.iter().any(|field| *field != F::default())
}

/// Checks that a step can be proved with the signature of `signer`, and if it `is_last` end a batch.
fn require_provable(
    execution: &Execution,
    signer: Option<F>,
    is_last: bool,
) -> Result<(), Problem> {
    match execution {
        Execution { flaw: Some(flaw), .. } => Err(Code::Unprovable.because(flaw)),
        Execution { signer: Some(needed), .. } if Some(*needed) != signer => {
            Err(Code::BadSignature.because("the app's rules want the signature of another key"))
        }
        _ if is_last && carries(execution) => {
            Err(Code::Unprovable.because("a batch could not end after it"))
        }
        _ => Ok(()),
    }
}
