//! Admission: the checks that need no lock.

use sumac_framework::app::Leg;
use sumac_protocol::F;

use super::{
    Executor, Request,
    error::{Cause, RequestError, blame},
};

impl Executor {
    /// Admits a request of no group. `room` says whether the service takes new ones.
    pub(super) fn admit(
        &self,
        request: Request,
        room: &Result<(), RequestError>,
    ) -> Result<Request, RequestError> {
        if request.operation.leg().is_some() {
            return Err(Cause::LoneLeg.into());
        }
        self.unless_full(std::slice::from_ref(&request), room)?;
        verify(&request).map(|()| request)
    }

    /// Admits the legs of one group, all of them and in order.
    pub(super) fn admit_group(
        &self,
        offered: impl ExactSizeIterator<Item = Result<Request, RequestError>>,
        room: &Result<(), RequestError>,
    ) -> Result<Vec<Request>, RequestError> {
        let (count, mut group, mut legs) = (offered.len(), None, Vec::new());
        for (index, leg) in offered.enumerate() {
            let leg = leg.and_then(|leg| follows(leg, &legs, &mut group, count));
            legs.push(leg.map_err(blame(index, count))?);
        }
        group.ok_or_else(|| Cause::BadGroup("there are no requests".to_owned()))?;
        self.unless_full(&legs, room)?;
        let check = |(index, leg)| verify(leg).map_err(blame(index, count));
        legs.iter().enumerate().try_for_each(check).map(|()| legs)
    }

    /// Turns new requests away before their signatures cost anything. One that may have run goes on,
    /// to its first receipt. In a confidential app all go on, or the answer would say which have run.
    fn unless_full(
        &self,
        requests: &[Request],
        room: &Result<(), RequestError>,
    ) -> Result<(), RequestError> {
        let (Err(error), false) = (room, self.service.app.confidential()) else { return Ok(()) };
        for key in requests.iter().flat_map(Request::lookups) {
            if self.service.store.latest_index(&key)?.is_some() {
                return Ok(());
            }
        }
        Err(error.clone())
    }
}

fn verify(Request { signer, signature, id, .. }: &Request) -> Result<(), RequestError> {
    let reason = "the signature is not the signer's, for this request and this service: check the service's id";
    signer.verify(*id, signature).then_some(()).ok_or(Cause::BadSignature(reason).into())
}

/// Checks that `request` is the leg that follows `before`, in a group of `count`. The first sets `group`.
fn follows(
    request: Request,
    before: &[Request],
    group: &mut Option<F>,
    count: usize,
) -> Result<Request, RequestError> {
    let same_reference = |other: &Request| {
        request.reference_key().is_some_and(|key| other.reference_key() == Some(key))
    };
    let fault = match request.operation.leg() {
        None => "it is not signed as a leg".to_owned(),
        Some(leg) if *group.get_or_insert(leg.group) != leg.group => {
            "it is signed for another group, or another list of legs, than the first".to_owned()
        }
        Some(Leg { index, legs, .. }) if (index, legs) != (before.len(), count) => {
            let place = before.len();
            format!("it is signed as leg {index} of {legs}, and comes as leg {place} of {count}")
        }
        Some(_) if before.iter().any(same_reference) => {
            let detail = "an earlier leg of its home has its reference".to_owned();
            return Err(Cause::ReferenceConflict(detail).into());
        }
        Some(_) => return Ok(request),
    };
    Err(Cause::BadGroup(fault).into())
}
