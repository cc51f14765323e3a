//! The nonces of home records, shared among concurrent calls.
//!
//! A request that is signed but has no receipt may be in the operator's hands. Two rules keep it
//! from running beside a second copy. Its reference keeps its nonce, so that asking again signs the
//! same bytes. And its nonce is given to another request before the window can pass it, so that
//! there is always a receipt to settle it.

use std::collections::{BTreeMap, HashMap, VecDeque};

use parking_lot::{Condvar, Mutex};
use sumac_protocol::{
    F,
    name::Name,
    request::{MAX_COUNTER, WINDOW},
};

use crate::{
    Result,
    patience::{Patience, TICK},
};

/// How far apart a client's outstanding nonces may be. The rest of the window is for other signers.
const SPAN: u64 = WINDOW / 2;

/// The most references of one home whose nonces are remembered.
const MAX_REMEMBERED: usize = 4096;

/// A request with a reference that needs a nonce, or a signed one that needs room for its own.
pub(crate) struct Claim {
    pub home: F,
    pub reference: Option<Name>,
    pub nonce: Option<u64>,
}

/// What became of a request's nonce.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    /// The request has a receipt.
    Ran,
    /// Another signer has used the nonce, or left it behind.
    Lost,
    /// The operator says that it is still fresh.
    Unused,
    /// Nobody has said.
    Unknown,
    /// The request was not sent, and may be later.
    Kept,
}

#[derive(Default)]
struct Home {
    /// The claims that wait for a nonce or hold one.
    claims: usize,
    next: u64,
    /// Whether the service has been asked for `next`, and no other signer has been seen since.
    current: bool,
    flying: Vec<u64>,
    /// Oldest first.
    remembered: VecDeque<(Name, u64)>,
    gaps: BTreeMap<u64, Fate>,
}

impl Home {
    fn known(&self, claim: &Claim) -> Option<u64> {
        let mut remembered = self.remembered.iter();
        let found = remembered.find(|(reference, _)| Some(reference) == claim.reference.as_ref());
        claim.nonce.or(found.map(|&(_, nonce)| nonce))
    }

    fn has_room(&self, claim: &Claim) -> bool {
        let nonce = self.known(claim).unwrap_or(self.next);
        self.flying.iter().all(|flying| nonce < flying + SPAN)
    }

    fn take(&mut self, claim: &Claim) -> u64 {
        let nonce = self.known(claim).or_else(|| self.gap()).unwrap_or(self.next);
        self.gaps.remove(&nonce);
        self.flying.push(nonce);
        // A request that comes signed may be anyone's forgery, so it has no say in later nonces.
        if let (Some(reference), None) = (&claim.reference, claim.nonce) {
            self.next = self.next.max(nonce + 1);
            self.remembered.retain(|(other, _)| other != reference);
            self.remembered.push_back((reference.clone(), nonce));
            if self.remembered.len() > MAX_REMEMBERED {
                self.remembered.pop_front();
            }
        }
        nonce
    }

    /// A nonce to use again: at once if it is said to be unused, and otherwise at the last moment.
    fn gap(&mut self) -> Option<u64> {
        self.gaps = self.gaps.split_off(&self.next.saturating_sub(SPAN));
        let is_due =
            |&(nonce, fate): &(&u64, &Fate)| *fate == Fate::Unused || nonce + SPAN == self.next;
        self.gaps.iter().find(is_due).map(|(&nonce, _)| nonce)
    }

    fn settle(&mut self, nonce: u64, fate: Fate) {
        if let Some(position) = self.flying.iter().position(|&flying| flying == nonce) {
            self.flying.swap_remove(position);
        }
        match fate {
            Fate::Unused | Fate::Unknown if nonce < self.next => self.gaps.insert(nonce, fate),
            _ => self.gaps.remove(&nonce),
        };
        self.current &= fate != Fate::Lost;
    }

    fn forget(&mut self, claim: &Claim, nonce: u64) {
        let own =
            |(name, held): &(Name, u64)| *held == nonce && claim.reference.as_ref() == Some(name);
        self.remembered.retain(|entry| !own(entry));
    }
}

/// Every home of which a client knows more than the service can tell it again.
#[derive(Default)]
pub(crate) struct Nonces {
    homes: Mutex<HashMap<[u8; 32], Home>>,
    landed: Condvar,
}

/// The nonces of one request or one group, which are settled when it is dropped.
pub(crate) struct Lease<'a> {
    from: &'a Nonces,
    claims: &'a [Claim],
    pub nonces: Vec<u64>,
    pub fates: Vec<Fate>,
}

fn home<'a>(homes: &'a mut HashMap<[u8; 32], Home>, claim: &Claim) -> &'a mut Home {
    homes.entry(claim.home.to_bytes_be()).or_default()
}

impl Nonces {
    /// Waits until all the claims have room, and gives each a nonce. `ask` gets a home's next one
    /// from the service.
    pub fn lease<'a>(
        &'a self,
        claims: &'a [Claim],
        patience: &Patience,
        ask: impl Fn(F) -> Result<u64>,
    ) -> Result<Lease<'a>> {
        let fates = vec![Fate::Unknown; claims.len()];
        let mut lease = Lease { from: self, claims, nonces: Vec::new(), fates };
        let mut homes = self.homes.lock();
        claims.iter().for_each(|claim| home(&mut homes, claim).claims += 1);

        for claim in claims.iter().filter(|claim| claim.nonce.is_none()) {
            let state = home(&mut homes, claim);
            if !state.current || state.flying.is_empty() {
                let next = parking_lot::MutexGuard::unlocked(&mut homes, || ask(claim.home))?;
                let state = home(&mut homes, claim);
                (state.next, state.current) = (state.next.max(next.min(MAX_COUNTER + 1)), true);
            }
        }
        while !claims.iter().all(|claim| home(&mut homes, claim).has_room(claim)) {
            patience.left("too many requests of this signer are under way")?;
            self.landed.wait_for(&mut homes, TICK);
        }
        lease.nonces = claims.iter().map(|claim| home(&mut homes, claim).take(claim)).collect();
        Ok(lease)
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let mut homes = self.from.homes.lock();
        for (leg, claim) in self.claims.iter().enumerate() {
            let state = home(&mut homes, claim);
            if let Some((&nonce, &fate)) = self.nonces.get(leg).zip(self.fates.get(leg)) {
                state.settle(nonce, fate);
                if matches!(fate, Fate::Ran | Fate::Lost) {
                    state.forget(claim, nonce);
                }
            }
            state.claims -= 1;
            if state.claims == 0 && state.remembered.is_empty() && state.gaps.is_empty() {
                homes.remove(&claim.home.to_bytes_be());
            }
        }
        self.from.landed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::ClientError;

    fn claim(reference: impl ToString) -> [Claim; 1] {
        [Claim { home: F::from(1), reference: reference.to_string().parse().ok(), nonce: None }]
    }

    /// The nonce that one request gets when the service says `next`.
    fn once(nonces: &Nonces, reference: impl ToString, next: u64, fate: Fate) -> u64 {
        let claims = claim(reference);
        let mut lease = nonces.lease(&claims, &Patience::default(), |_| Ok(next)).unwrap();
        lease.fates = vec![fate];
        lease.nonces[0]
    }

    #[test]
    fn a_reference_without_a_receipt_keeps_its_nonce_whatever_the_service_says() {
        for fate in [Fate::Unknown, Fate::Unused, Fate::Kept] {
            let nonces = Nonces::default();
            assert_eq!(once(&nonces, "rent", 5, fate), 5);
            assert_eq!(once(&nonces, "rent", 500, Fate::Lost), 5);
            assert_eq!(once(&nonces, "rent", 500, Fate::Ran), 500);
            assert!(nonces.homes.lock().is_empty());
        }
    }

    #[test]
    fn a_nonce_in_doubt_is_used_again_only_when_the_span_is_about_to_pass_it() {
        let nonces = Nonces::default();
        once(&nonces, "doubtful", 0, Fate::Unknown);
        let later: Vec<u64> = (0..=SPAN).map(|i| once(&nonces, i, 0, Fate::Ran)).collect();
        assert_eq!(later, (1..SPAN).chain([0, SPAN]).collect::<Vec<_>>());
    }

    #[test]
    fn a_rejected_nonce_goes_to_the_next_request() {
        let nonces = Nonces::default();
        assert_eq!(once(&nonces, "rejected", 3, Fate::Unused), 3);
        assert_eq!(once(&nonces, "next", 3, Fate::Ran), 3);
    }

    #[test]
    fn a_forged_leg_cannot_choose_the_nonce_of_a_later_request() {
        let nonces = Nonces::default();
        let forged = claim("deal").map(|claim| Claim { nonce: Some(MAX_COUNTER - 1), ..claim });
        let _under_way = nonces.lease(&forged, &Patience::default(), |_| Ok(3)).unwrap();
        assert_eq!(once(&nonces, "deal", 3, Fate::Ran), 3);
    }

    #[test]
    fn one_slow_request_holds_back_those_that_would_leave_it_behind() {
        let (nonces, slow, late) = (Nonces::default(), claim("slow"), claim("late"));
        let hurried = Patience { timeout: Some(Duration::ZERO), ..Patience::default() };
        let lease = nonces.lease(&slow, &hurried, |_| Ok(0)).unwrap();
        (1..SPAN).for_each(|i| assert_eq!(once(&nonces, i, 0, Fate::Ran), i));
        assert!(matches!(nonces.lease(&late, &hurried, |_| Ok(0)), Err(ClientError::Timeout(_))));
        drop(lease);
        assert!(nonces.lease(&late, &hurried, |_| Ok(0)).is_ok());
    }
}
