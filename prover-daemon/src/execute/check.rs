//! The checks that need a request's locks: has it run before, and may its signer run it now?

use std::collections::BTreeMap;

use sumac_protocol::{F, encoding::scalars};

use super::{
    Executor, Request,
    error::{Cause, RequestError, blame},
    read_set::ReadSet,
};
use crate::service::stored::Found;

impl Executor {
    /// Returns the sequence numbers at which the requests ran before, if they did. Otherwise it checks
    /// their owners and their nonces.
    pub(super) fn check(
        &self,
        requests: &[Request],
        reads: &mut ReadSet<'_>,
    ) -> Result<Option<Vec<u64>>, RequestError> {
        let (legs, mut homes, mut earlier) = (requests.len(), BTreeMap::new(), Vec::new());
        for (index, request) in requests.iter().enumerate() {
            let key = request.message.home;
            let value = reads.get(key)?.map(|record| scalars(&record.value));
            let (owner, _) = *homes.entry(key).or_insert(self.home(key, value.as_deref()));
            earlier.push(self.earlier(request, owner).map_err(blame(index, legs))?);
        }
        let first_repeat = earlier.iter().enumerate().find_map(|(i, seq)| Some((i, (*seq)?)));
        if let Some((index, seq)) = first_repeat {
            if earlier.iter().zip(seq..).all(|(found, due)| *found == Some(due)) {
                return Ok(Some(earlier.into_iter().flatten().collect()));
            }
            let has_reference = requests[index].reported.reference.is_some();
            return Err(blame(index, legs)(Cause::RanWithOtherLegs { seq, has_reference }));
        }
        for (index, Request { signer, message, operation, .. }) in requests.iter().enumerate() {
            let (owner, nonces) = homes.get_mut(&message.home).expect("every home was read");
            if *owner != signer.to_field() {
                return Err(blame(index, legs)(self.not_the_owner(*owner)));
            }
            *nonces =
                nonces.spend(message.nonce).map_err(Cause::Nonce).map_err(blame(index, legs))?;
            operation.screen(&self.service.state()).map_err(blame(index, legs))?;
        }
        Ok(None)
    }

    /// The sequence number at which this request, or one with its reference, ran before.
    fn earlier(&self, request: &Request, owner: F) -> Result<Option<u64>, RequestError> {
        let (service, signer) = (&self.service, request.signer.to_field());
        let require_entitled = |first_signer: F| {
            let is_entitled = [first_signer, owner].contains(&signer);
            is_entitled.then_some(()).ok_or_else(|| self.not_the_owner(owner))
        };
        for key in request.lookups() {
            let Some(bytes) = service.store.latest_index(&key)? else { continue };
            let Found { seq, signer: first_signer } = Found::decode(&bytes)?;
            first_signer.map(|first_signer| require_entitled(first_signer.0)).transpose()?;
            service.store.sync(seq)?;
            let entry = service.entry(seq)?;
            // A forced step has no signer, and no signature makes it anybody's request.
            let Some(first_signer) = entry.reported()?.signer else { continue };
            require_entitled(first_signer.to_field())?;
            let (ran, asked) = (&entry.step.call.message, &request.message);
            if (ran.text, &ran.operation) != (asked.text, &asked.operation) {
                let detail =
                    format!("request {seq} has this reference, and another operation or memo");
                return Err(Cause::ReferenceConflict(detail).into());
            }
            return Ok(Some(seq));
        }
        Ok(None)
    }

    /// The error for a request that is well signed, but not by `owner`, the key of its home record.
    /// A confidential app gives one answer for both causes, so as not to tell which home records exist.
    fn not_the_owner(&self, owner: F) -> Cause {
        Cause::BadSignature(if self.service.app.confidential() {
            "the signer's key does not own the sender's home record, or there is no such record"
        } else if owner == F::default() {
            "the sender is unknown: there is no such home record"
        } else {
            "the sender exists, but has another key than the one that signed"
        })
    }
}
