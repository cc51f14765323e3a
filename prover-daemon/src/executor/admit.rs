//! Admission: the checks that need no lock.

use sumac_circuits::app::{Leg, Parsed, Reported, Terms, from_json};
use sumac_protocol::{F, request::Message};

use super::{Executor, bad_signature, blame};
use crate::{
    Code, MAX_REQUEST_VALUES, Problem,
    http::extract::values,
    stored::{id_keys, reference_key},
    wire::AnyRequest,
};

/// A request that is well formed, and signed by the key that it names.
pub(crate) struct Admitted {
    pub request: AnyRequest,
    /// The request as the journal keeps it.
    pub json: String,
    pub operation: Box<dyn Parsed>,
    pub message: Message,
    pub id: F,
}

impl Admitted {
    /// The index keys under which the same request is found: by its id, and by its reference.
    pub fn lookups(&self) -> impl Iterator<Item = Vec<u8>> {
        id_keys(self.id).into_iter().chain(self.reference_key())
    }

    pub fn reference_key(&self) -> Option<Vec<u8>> {
        self.request.reference.as_ref().map(|name| reference_key(self.message.home, name))
    }
}

impl Executor {
    /// Admits a request of no group. `room` says whether the service takes new ones.
    pub(super) fn admit(
        &self,
        body: &str,
        room: &Result<(), Problem>,
    ) -> Result<Admitted, Problem> {
        let request = self.parse(body)?;
        if request.operation.leg().is_some() {
            return Err(Code::BadGroup.because("a leg runs only with the others: see /v1/groups"));
        }
        self.unless_full(std::slice::from_ref(&request), room)?;
        verify(&request).map(|()| request)
    }

    /// Admits the legs of one group, all of them and in order.
    pub(super) fn admit_group(
        &self,
        bodies: &[&str],
        room: &Result<(), Problem>,
    ) -> Result<Vec<Admitted>, Problem> {
        let (count, mut group, mut legs) = (bodies.len(), None, Vec::new());
        for (index, body) in bodies.iter().enumerate() {
            let leg = self.parse(body).and_then(|leg| follows(leg, &legs, &mut group, count));
            legs.push(leg.map_err(blame(index, count))?);
        }
        group.ok_or_else(|| Code::BadGroup.because("there are no requests"))?;
        self.unless_full(&legs, room)?;
        let check = |(index, leg)| verify(leg).map_err(blame(index, count));
        legs.iter().enumerate().try_for_each(check).map(|()| legs)
    }

    fn parse(&self, body: &str) -> Result<Admitted, Problem> {
        if body.len() > crate::MAX_REQUEST_BYTES {
            return Err(Code::TooLarge.because("a request cannot be longer than 1 MiB"));
        }
        if values(body) > MAX_REQUEST_VALUES {
            let detail =
                format!("a request cannot have more than {MAX_REQUEST_VALUES} JSON values");
            return Err(Code::TooLarge.because(detail));
        }
        let mut request: AnyRequest = from_json(body)?;
        let operation = self.service.app.parse(request.operation.get())?;
        let message = Terms::of(&request).message(operation.encode()?)?;
        let id = message.id(self.service.identity.id);
        request.operation = operation.to_json();
        let unsigned = Reported { signature: None, ..request.clone().into() };
        let json = serde_json::to_string(&unsigned).expect("a request is JSON");
        Ok(Admitted { request, json, operation, message, id })
    }

    /// Turns new requests away before their signatures cost anything. One that may have run goes on,
    /// to its first receipt. In a confidential app all go on, or the answer would say which have run.
    fn unless_full(
        &self,
        requests: &[Admitted],
        room: &Result<(), Problem>,
    ) -> Result<(), Problem> {
        let (Err(problem), false) = (room, self.service.app.confidential()) else { return Ok(()) };
        for key in requests.iter().flat_map(Admitted::lookups) {
            if self.service.store.latest_index(&key)?.is_some() {
                return Ok(());
            }
        }
        Err(problem.clone())
    }
}

fn verify(Admitted { request, id, .. }: &Admitted) -> Result<(), Problem> {
    request.signer.verify(*id, &request.signature).then_some(()).ok_or_else(bad_signature)
}

/// Checks that `request` is the leg that follows `before`, in a group of `count`. The first sets `group`.
fn follows(
    request: Admitted,
    before: &[Admitted],
    group: &mut Option<F>,
    count: usize,
) -> Result<Admitted, Problem> {
    let same_reference = |other: &Admitted| {
        request.request.reference.is_some()
            && (other.message.home, &other.request.reference)
                == (request.message.home, &request.request.reference)
    };
    let fault = match request.operation.leg() {
        None => "it is not signed as a leg".to_owned(),
        Some(leg) if *group.get_or_insert(leg.group) != leg.group => {
            "it is signed for another group, or another list of legs, than the first".to_owned()
        }
        Some(Leg { index, legs, .. }) if (index, legs) != (before.len(), count) => {
            format!(
                "it is signed as leg {index} of {legs}, and comes as leg {} of {count}",
                before.len()
            )
        }
        Some(_) if before.iter().any(same_reference) => {
            return Err(
                Code::ReferenceConflict.because("an earlier leg of its home has its reference")
            );
        }
        Some(_) => return Ok(request),
    };
    Err(Code::BadGroup.because(fault))
}
