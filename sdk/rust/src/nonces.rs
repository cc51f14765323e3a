//! The nonces of home records, shared among concurrent calls.
//!
//! A request that is signed but has no receipt may be in the operator's hands, so the outbox binds
//! its reference to its nonce. That nonce is given to another request before the window can pass it,
//! so that there is always a receipt to settle it.

use std::collections::{BTreeMap, HashMap};

use parking_lot::{Condvar, Mutex};
use sumac_protocol::{F, name::Name, request::WINDOW, signature::PublicKey};

use crate::{
    Bindings, Result,
    deadline::{Deadline, TICK},
};

/// How far apart a client's outstanding nonces may be. The rest of the window is for other signers.
const SPAN: u64 = WINDOW / 2;

/// Past this many homes, those that are idle are forgotten.
const MAX_HOMES: usize = 1 << 16;

/// Which nonce a request needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wanted {
    /// Any that is free.
    New,
    /// The one that the outbox has bound its reference to.
    Bound(u64),
    /// The one that it came signed with. It may be anyone's forgery, so it has no say in later nonces.
    Signed(u64),
}

/// A request that needs a nonce, or room for the one that it has.
#[derive(Clone)]
pub(crate) struct Claim {
    pub home: F,
    /// Only a request that comes signed may lack one.
    pub reference: Option<Name>,
    pub signer: PublicKey,
    pub nonce: Wanted,
}

impl Claim {
    /// What the outbox files a request of this client's under.
    pub fn filed(&self) -> (F, Name) {
        (self.home, self.reference.clone().expect("the client gives each request a reference"))
    }

    /// Wants the nonce that its reference is bound to, if there is one.
    pub fn recall(&mut self, bindings: &Bindings) {
        let (home, reference) = self.filed();
        self.nonce = bindings.nonce(home, &reference).map_or(Wanted::New, Wanted::Bound);
    }

    fn known(&self) -> Option<u64> {
        match self.nonce {
            Wanted::New => None,
            Wanted::Bound(nonce) | Wanted::Signed(nonce) => Some(nonce),
        }
    }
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
    gaps: BTreeMap<u64, Fate>,
    /// One past the highest nonce of a request that was prepared and has no receipt yet, or 0.
    kept: u64,
}

impl Home {
    fn has_room(&self, claim: &Claim) -> bool {
        let nonce = claim.known().unwrap_or(self.next);
        self.flying.iter().all(|flying| nonce < flying + SPAN)
    }

    fn take(&mut self, claim: &Claim) -> u64 {
        let nonce = claim.known().or_else(|| self.gap()).unwrap_or(self.next);
        self.gaps.remove(&nonce);
        self.flying.push(nonce);
        if !matches!(claim.nonce, Wanted::Signed(_)) {
            self.next = self.next.max(nonce + 1);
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
        match fate {
            Fate::Kept => self.kept = self.kept.max(nonce + 1),
            Fate::Ran if nonce + 1 >= self.kept => self.kept = 0,
            _ => {}
        }
    }

    /// Whether the service can tell a client all that is known here.
    fn is_idle(&self) -> bool {
        self.claims == 0 && self.kept == 0 && self.gaps.is_empty()
    }
}

/// The homes that a client has signed for lately.
#[derive(Default)]
pub(crate) struct Nonces {
    homes: Mutex<HashMap<[u8; 32], Home>>,
    landed: Condvar,
}

/// The nonces of one request or one group, which are settled when it is dropped.
pub(crate) struct Lease<'a> {
    from: &'a Nonces,
    claims: Vec<Claim>,
    pub nonces: Vec<u64>,
    pub fates: Vec<Fate>,
}

fn home<'a>(homes: &'a mut HashMap<[u8; 32], Home>, claim: &Claim) -> &'a mut Home {
    homes.entry(claim.home.to_bytes_be()).or_default()
}

impl Nonces {
    /// Waits until all the claims have room, and gives each a nonce. `ask` gets a home's next one
    /// from the service, given the highest that is believed so far.
    pub fn lease(
        &self,
        claims: &[Claim],
        deadline: &Deadline,
        ask: impl Fn(&Claim, u64) -> Result<u64>,
    ) -> Result<Lease<'_>> {
        let fates = vec![Fate::Unknown; claims.len()];
        let mut lease = Lease { from: self, claims: claims.to_vec(), nonces: Vec::new(), fates };
        let mut homes = self.homes.lock();
        claims.iter().for_each(|claim| home(&mut homes, claim).claims += 1);

        for claim in claims.iter().filter(|claim| claim.nonce == Wanted::New) {
            let state = home(&mut homes, claim);
            if !state.current || state.flying.is_empty() {
                let known = state.next;
                let next = parking_lot::MutexGuard::unlocked(&mut homes, || ask(claim, known))?;
                let state = home(&mut homes, claim);
                (state.next, state.current) = (state.next.max(next), true);
            }
        }
        while !claims.iter().all(|claim| home(&mut homes, claim).has_room(claim)) {
            deadline.left("too many requests of this signer are under way")?;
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
            }
            state.claims -= 1;
        }
        if homes.len() > MAX_HOMES && homes.len() == homes.capacity() {
            homes.retain(|_, home| !home.is_idle());
        }
        self.from.landed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use sumac_protocol::{request::MAX_COUNTER, signature::SecretKey};

    use super::*;
    use crate::ClientError;

    fn claim(nonce: Wanted) -> [Claim; 1] {
        let signer = SecretKey::from_seed(&[1; 32]).public();
        [Claim { home: F::from(1), reference: None, signer, nonce }]
    }

    /// The nonce that one request gets when the service says `next`.
    fn once(nonces: &Nonces, wanted: Wanted, next: u64, fate: Fate) -> u64 {
        let mut lease =
            nonces.lease(&claim(wanted), &Deadline::default(), |_, _| Ok(next)).unwrap();
        lease.fates = vec![fate];
        lease.nonces[0]
    }

    #[test]
    fn a_bound_nonce_is_kept_whatever_the_service_says_and_a_lost_one_never_comes_back() {
        let nonces = Nonces::default();
        assert_eq!(once(&nonces, Wanted::Bound(5), 500, Fate::Lost), 5);
        assert_eq!(once(&nonces, Wanted::New, 5, Fate::Lost), 6);
        assert_eq!(once(&nonces, Wanted::New, 0, Fate::Ran), 7);
    }

    #[test]
    fn a_nonce_in_doubt_is_used_again_only_when_the_span_is_about_to_pass_it() {
        let nonces = Nonces::default();
        once(&nonces, Wanted::New, 0, Fate::Unknown);
        let later: Vec<u64> =
            (0..=SPAN).map(|_| once(&nonces, Wanted::New, 0, Fate::Ran)).collect();
        assert_eq!(later, (1..SPAN).chain([0, SPAN]).collect::<Vec<_>>());
    }

    #[test]
    fn a_rejected_nonce_goes_to_the_next_request() {
        let nonces = Nonces::default();
        assert_eq!(once(&nonces, Wanted::New, 3, Fate::Unused), 3);
        assert_eq!(once(&nonces, Wanted::New, 3, Fate::Ran), 3);
    }

    #[test]
    fn a_forged_leg_cannot_choose_the_nonce_of_a_later_request() {
        let nonces = Nonces::default();
        let forged = claim(Wanted::Signed(MAX_COUNTER - 1));
        let _under_way = nonces.lease(&forged, &Deadline::default(), |_, _| Ok(3)).unwrap();
        assert_eq!(once(&nonces, Wanted::New, 3, Fate::Ran), 3);
    }

    #[test]
    fn one_slow_request_holds_back_those_that_would_leave_it_behind() {
        let (nonces, new) = (Nonces::default(), claim(Wanted::New));
        let hurried = Deadline { timeout: Some(Duration::ZERO), ..Deadline::default() };
        let lease = || nonces.lease(&new, &hurried, |_, _| Ok(0));
        let slow = lease().unwrap();
        (1..SPAN).for_each(|i| assert_eq!(once(&nonces, Wanted::New, 0, Fate::Ran), i));
        assert!(matches!(lease(), Err(ClientError::Timeout(_))));
        drop(slow);
        assert!(lease().is_ok());
    }
}
