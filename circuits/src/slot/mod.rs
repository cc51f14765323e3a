//! One slot of a batch, as an app sees it: the request, and Spice's operations on records.
//!
//! The rules about an access's time and about absent records are here, and run in every reading.
//! [`crate::request`] adds the access to the [memory check](crate::memory) and checks the signature,
//! neither of which an executor needs. See docs/protocol.md#records-and-accesses.

mod forced;
mod run;
mod shape;
mod shorthand;
mod transition;

use std::panic::Location;

use ff::Field;
use serde::{Deserialize, Serialize};
use sumac_protocol::{F, encoding::Element, request::COUNTER_BITS};

use crate::{
    api::{Bit, Cs, Num, Source, Uint, misuse_unless},
    gadgets::{nonce, signature},
};

pub(crate) use forced::Due;
pub(crate) use run::{Context, Effects};
pub use shape::Shape;
pub use transition::{Emitted, Transition};

/// The field of a home record that holds its owner's key.
pub const OWNER: usize = 0;

/// The field of a home record that holds its nonce window.
pub const NONCES: usize = 1;

/// The key of the admin's home record.
pub const ADMIN_KEY: F = F::ZERO;

/// What the store holds under a key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// The sequence number of the last request that read or wrote the record.
    pub time: u64,
    /// The record's fields. A record whose fields are all zero counts as absent.
    pub value: Vec<Element>,
}

/// Returns the record for each of a slot's accesses, in order. A disabled access passes no key.
pub(crate) type Reader<'r> = dyn FnMut(Option<F>) -> Option<Record> + 'r;

/// A record that is locked. Change [`Self::value`], then [`Slot::unlock`] it.
#[must_use = "a record that is locked has to be unlocked"]
pub struct Lock<'c> {
    /// The record's fields. All are zero if the record is absent or the access is disabled.
    pub value: Vec<Num<'c>>,
    index: usize,
    nonces: Option<Num<'c>>,
}

impl<'c> Lock<'c> {
    /// Returns [`Self::value`] as an array, for destructuring. Panics unless it has `N` fields.
    #[track_caller]
    pub fn fields<const N: usize>(&self) -> [Num<'c>; N] {
        take_apart("a record", &self.value)
    }
}

#[track_caller]
fn take_apart<'c, const N: usize>(what: &str, fields: &[Num<'c>]) -> [Num<'c>; N] {
    misuse_unless!(fields.len() == N, "{what} has {} fields, and not {N}", fields.len());
    std::array::from_fn(|index| fields[index])
}

/// A read of a record and the write that follows it.
pub(crate) struct Access<'c> {
    pub enabled: Bit<'c>,
    pub key: Num<'c>,
    pub stored: Bit<'c>,
    pub time: Num<'c>,
    pub old: Vec<Num<'c>>,
    pub new: Vec<Num<'c>>,
}

/// The part of a batch's circuit that runs one request.
///
/// A padding slot runs the app too, on zeros. It has no effect and passes every [`Self::require`], so an
/// app only has to make sure that zeros pass its range checks.
pub struct Slot<'c, 'r> {
    /// State that passes from each slot to the next. It is zero when a batch starts, and has to be
    /// zero when the batch ends.
    pub carry: Vec<Num<'c>>,
    active: Bit<'c>,
    seq: Num<'c>,
    service: Num<'c>,
    admin: Num<'c>,
    shape: Shape,
    home: Num<'c>,
    nonce: Num<'c>,
    valid_until: Num<'c>,
    operation: Vec<Num<'c>>,
    hints: std::slice::Iter<'r, Element>,
    reader: &'r mut Reader<'r>,
    accesses: Vec<Access<'c>>,
    locked_at: Vec<Source>,
    signature: Option<(Bit<'c>, Num<'c>)>,
    forced: Bit<'c>,
    next: Option<Due<'c>>,
    emitted: Vec<Num<'c>>,
}

impl<'c> Slot<'c, '_> {
    /// The constraint system.
    pub fn cs(&self) -> Cs<'c> {
        self.seq.cs()
    }

    /// Whether the slot holds a request.
    pub fn active(&self) -> Bit<'c> {
        self.active
    }

    /// The request's sequence number.
    pub fn seq(&self) -> Uint<'c> {
        // The verifier keeps every active slot's number below 2^48, but padding can run past that.
        Uint::assume(self.seq, COUNTER_BITS + 1)
    }

    /// The service's id.
    pub fn service(&self) -> Num<'c> {
        self.service
    }

    /// The key of the request's home record. The key is signed, but not yet checked in any way.
    pub fn home_key(&self) -> Num<'c> {
        self.home
    }

    /// The operation's fields. They are signed, but not yet checked in any way.
    pub fn operation(&self) -> Vec<Num<'c>> {
        self.operation.clone()
    }

    /// Returns [`Self::operation`] as an array, for destructuring. Panics unless it has `N` fields.
    #[track_caller]
    pub fn fields<const N: usize>(&self) -> [Num<'c>; N] {
        take_apart("an operation", &self.operation)
    }

    /// Returns the next of the values that `App::hints` computed. Nobody has signed the value.
    #[track_caller]
    pub fn hint(&mut self, name: &'static str) -> Num<'c> {
        self.seq.cs().hint(name, self.hints.next().map_or(F::ZERO, |hint| hint.0))
    }

    /// Enforces `condition` unless the slot is padding. A request that breaks the rule is not admitted.
    /// To *refuse* a request, with a receipt, put the reason in the response instead.
    #[track_caller]
    pub fn require(&self, rule: &'static str, condition: Bit<'c>) {
        self.active.enforce_implies(rule, condition);
    }

    /// If `enabled`, enforces that `key` is a valid public key: on the curve and not of small order.
    pub fn require_public_key(&self, enabled: Bit<'c>, key: Num<'c>) {
        signature::public_key(self.active & enabled, key);
    }

    /// Whether the previous slot forced this step. If so, the operation is exactly the forced one, and
    /// nobody signs it. The app must enforce that no signed request has such an operation.
    pub fn forced(&self) -> Bit<'c> {
        self.forced
    }

    /// If `condition` holds, the next sequence number has to run an operation with these fields, and
    /// the epoch cannot end before it has. An app that declares [`Shape::max_forced`] calls this once.
    #[track_caller]
    pub fn force_next(&mut self, condition: Bit<'c>, operation: &[Num<'c>]) {
        let (found, declared) = (operation.len(), self.shape.operation_fields);
        misuse_unless!(self.shape.max_forced > 0, "the app's shape declares no forced steps");
        misuse_unless!(self.next.is_none(), "a slot says once what it forces");
        misuse_unless!(found == declared, "an operation has {declared} fields, and not {found}");
        self.next = Some(Due { any: condition, operation: operation.to_vec() });
    }

    /// Hands values to `App::finish`, at the end of the batch.
    pub fn emit(&mut self, values: &[Num<'c>]) {
        self.emitted.extend(values);
    }

    /// Locks the home record, whose owner has to have signed the request, and uses up the nonce.
    /// In a forced step it only locks `home`, which may be any record, and the message's home is 0.
    #[track_caller]
    pub fn authenticate(&mut self, home: Uint<'c>) -> Lock<'c> {
        self.authenticate_if(Bit::constant(self.cs(), true), home)
    }

    /// Acts as [`Self::authenticate`] if `signed`. Otherwise the home record is only locked and the
    /// prover chooses the whole message, so the app's own rules must determine the step.
    #[track_caller]
    pub fn authenticate_if(&mut self, signed: Bit<'c>, home: Uint<'c>) -> Lock<'c> {
        misuse_unless!(self.signature.is_none(), "a slot authenticates once");
        misuse_unless!(self.shape.value_fields > NONCES, "a home record needs two fields");
        let (cs, signed) = (self.cs(), self.active & (signed & !self.forced));
        cs.enforce("the home record is the one signed for", home, !self.forced, self.home);
        let mut lock = self.lock(home);
        let (owner, nonces) = (lock.value[OWNER], lock.value[NONCES]);

        // An absent record has the owner 0, a key of small order, for which no signature holds.
        let founding = signed & home.num().equals(ADMIN_KEY) & owner.is_zero();
        lock.value[OWNER] = founding.select(self.admin, owner);
        self.signature = Some((signed, lock.value[OWNER]));

        cs.scope("nonce", || {
            let spent = nonce::spend(signed * nonces, signed * self.nonce);
            lock.value[NONCES] = signed.select(spent, nonces);
            lock.nonces = Some(lock.value[NONCES]);
            let remaining = signed * (self.valid_until - self.seq);
            remaining.to_uint("the request has not expired", COUNTER_BITS);
        });
        lock
    }

    /// Reads a record, which has to be written back with [`Self::unlock`].
    #[track_caller]
    pub fn lock(&mut self, key: Uint<'c>) -> Lock<'c> {
        self.lock_if(Bit::constant(self.cs(), true), key)
    }

    /// Reads a record if `enabled`. The lock must be passed to [`Self::unlock`]. A request that locks
    /// one key twice cannot be proved, so disable the second access whenever two keys are equal.
    #[track_caller]
    pub fn lock_if(&mut self, enabled: Bit<'c>, key: Uint<'c>) -> Lock<'c> {
        let (cs, width, allowed) = (self.cs(), key.width(), self.shape.key_bits);
        misuse_unless!(width <= allowed, "a key of {width} bits, where the app declares {allowed}");
        self.locked_at.push(Location::caller());
        cs.scope("access", || {
            let enabled = self.active & enabled;
            let record = (self.reader)(enabled.value().then_some(key.num().value()));

            // A prover who claims that a stored record is absent leaves two records under its key, which
            // the audit detects.
            let stored = cs.hint_bit("a record is stored or not", record.is_some());
            stored.enforce_implies("an access that is off reads nothing", enabled);
            let field = |index: usize| {
                let honest = record.as_ref().and_then(|record| record.value.get(index));
                let field = cs.hint("value read", honest.map_or(F::ZERO, |field| field.0));
                (!stored).enforce_implies_zero("an absent record reads as zero", field);
                field
            };
            let old: Vec<_> = (0..self.shape.value_fields).map(field).collect();

            // A negative time would pass, but no such record is ever written to cancel the read.
            let time = cs.hint("time read", record.as_ref().map_or(0, |record| record.time).into());
            (stored * (self.seq - time - 1))
                .to_uint("a record is older than its reader", COUNTER_BITS);

            let lock = Lock { value: old.clone(), index: self.accesses.len(), nonces: None };
            self.accesses.push(Access {
                enabled,
                key: key.num(),
                stored,
                time,
                old,
                new: Vec::new(),
            });
            lock
        })
    }

    /// Writes a record back, or deletes it if all its fields are zero. The app cannot change the nonce
    /// window of the authenticated home record.
    #[track_caller]
    pub fn unlock(&mut self, Lock { mut value, index, nonces }: Lock<'c>) {
        let (found, declared) = (value.len(), self.shape.value_fields);
        misuse_unless!(found == declared, "a record has {declared} fields, and not {found}");
        if let Some(nonces) = nonces {
            value[NONCES] = nonces;
        }
        self.accesses[index].new = value;
    }
}

/// Whether a record with these fields counts as absent.
pub fn all_zero<'c>(value: &[Num<'c>]) -> Bit<'c> {
    value[1..].iter().fold(value[0].is_zero(), |zero, field| zero & field.is_zero())
}
