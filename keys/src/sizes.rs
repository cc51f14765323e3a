//! The sizes of a service's circuits. See docs/protocol.md#proofs-and-keys.

use sumac_circuits::{
    circuit::rows,
    sizes::{Blank, Scheme},
};
use sumac_framework::app::AnyApp;
use sumac_protocol::{
    keys::{KeySet, Protocol, Role},
    memory::epoch_sum::tree::KEY_BITS,
    service::Mode,
};

use crate::KeyError;

/// The largest circuit has `2^MAX_SIZE` rows.
const MAX_SIZE: u8 = 24;

/// No circuit of protocol 2 is smaller, and the search for an app's least size starts here.
const MIN_SIZE: u8 = 10;

/// Under protocol 2 a short epoch has Ψ_node and Ψ_leaf of a size this much below the audit's.
const SHORT_AUDIT_STEP: u8 = 4;

/// The least size at which those smaller circuits are worth their keys.
const LEAST_SHORT_AUDIT_SIZE: u8 = 14;

/// The largest audit that a published service has unless it asks for another. A chunk then has about
/// 800 records, whose changes fit one Ethereum transaction.
const PUBLISHED_AUDIT_SIZE: u8 = 19;

/// The sizes of a service's circuits, as powers of two, with their mode and their protocol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sizes {
    /// Whether the service is private or published.
    pub mode: Mode,
    /// The protocol that the circuits belong to.
    pub protocol: Protocol,
    /// The sizes of Ψ_req. A small one keeps an idle service quick, a large one a busy service
    /// efficient.
    pub request: Vec<u8>,
    /// The size of Ψ_audit. Under protocol 2 it is the size of Ψ_node and of Ψ_leaf, and from 18 up
    /// each of those also comes 16 times smaller.
    pub audit: u8,
    /// The size of Ψ_combine. Protocol 2 has no such circuit, and ignores this.
    pub combine: u8,
}

impl Sizes {
    /// The smallest preset that `app` can run on, meant for tests.
    pub fn smallest(app: &dyn AnyApp) -> Self {
        let any = Self { audit: 14, combine: 12, ..Self::production() };
        Self { request: vec![any.least_size(app, Role::Request).max(14)], ..any }
    }

    /// The preset for proving on a CPU.
    pub fn small(app: &dyn AnyApp) -> Self {
        let least = Self::smallest(app);
        Self { request: vec![least.request[0], least.request[0] + 2], ..least }
    }

    /// Returns the sizes, the mode and the protocol of the circuits in `keys`.
    pub fn of(keys: &KeySet) -> Self {
        let circuits: Vec<_> = keys.circuits.iter().map(|key| (key.role, key.size)).collect();
        Self::of_circuits(keys.mode, keys.protocol(), &circuits)
    }

    /// The inverse of [`Self::checked`]. A role that is missing from `circuits` gets the size 0.
    pub fn of_circuits(mode: Mode, protocol: Protocol, circuits: &[(Role, u8)]) -> Self {
        let all = |role| circuits.iter().filter(move |found| found.0 == role).map(|found| found.1);
        let largest = |role| all(role).max().unwrap_or(0);
        let (audit, combine) = match protocol {
            Protocol::SetHash => (largest(Role::Audit), largest(Role::Combine)),
            Protocol::EpochSum => (largest(Role::Node), 0),
        };
        Self { mode, protocol, request: all(Role::Request).collect(), audit, combine }
    }

    /// The preset for proving on a GPU.
    pub fn production() -> Self {
        let (mode, protocol) = (Mode::Private, Protocol::SetHash);
        Self { mode, protocol, request: vec![18, 20, 22], audit: 22, combine: 14 }
    }

    /// Adapts a preset to `mode`, which caps the audit's size in a published service.
    #[must_use]
    pub fn in_mode(self, mode: Mode) -> Self {
        let largest = if mode == Mode::Published { PUBLISHED_AUDIT_SIZE } else { MAX_SIZE };
        Self { mode, audit: self.audit.min(largest), ..self }
    }

    /// Adapts a preset, which is for protocol 1, to `protocol`.
    #[must_use]
    pub fn under(self, protocol: Protocol) -> Self {
        let combine = if protocol == Protocol::SetHash { self.combine } else { 0 };
        Self { protocol, combine, ..self }
    }

    /// The circuits of these sizes, in the order of a [`KeySet`].
    pub fn circuits<'a>(&self, app: &'a dyn AnyApp) -> Result<Vec<(u8, Blank<'a>)>, KeyError> {
        let circuit = |(role, size)| Ok((size, self.circuit(app, role, size)?));
        self.checked(app)?.into_iter().map(circuit).collect()
    }

    /// Each circuit's role and size, in the order of a [`KeySet`], if the protocol can serve `app` in
    /// this mode and `app` fits every size. This runs no circuit at its full capacity.
    pub fn checked(&self, app: &dyn AnyApp) -> Result<Vec<(Role, u8)>, KeyError> {
        if self.protocol == Protocol::EpochSum {
            if self.mode == Mode::Published {
                return Err(KeyError::Published);
            }
            let bits = app.shape().key_bits;
            if bits > KEY_BITS {
                return Err(KeyError::KeyBits { app: app.name(), bits });
            }
        }
        let mut request = self.request.clone();
        request.sort_unstable();
        request.dedup();
        if !(1..=16).contains(&request.len()) {
            return Err(KeyError::SizeCount);
        }
        let mut circuits: Vec<_> = request.into_iter().map(|size| (Role::Request, size)).collect();
        circuits.extend(self.audit_circuits());
        // A size that was asked for is blamed before a smaller one that follows from it.
        let is_derived = |&(role, size): &(Role, u8)| {
            matches!(role, Role::Node | Role::Leaf) && size != self.audit
        };
        let (derived, asked): (Vec<_>, Vec<_>) = circuits.iter().copied().partition(is_derived);
        match asked.into_iter().chain(derived).find(|&(role, size)| !self.fits(app, role, size)) {
            Some((role, size)) => Err(self.unfit(app, role, size)),
            None => Ok(circuits),
        }
    }

    /// The role and size of each circuit that follows the request circuits in a [`KeySet`].
    pub fn audit_circuits(&self) -> Vec<(Role, u8)> {
        if self.protocol == Protocol::SetHash {
            return vec![(Role::Audit, self.audit), (Role::Combine, self.combine)];
        }
        let mut sizes = vec![self.audit];
        if self.audit >= LEAST_SHORT_AUDIT_SIZE + SHORT_AUDIT_STEP {
            sizes.insert(0, self.audit - SHORT_AUDIT_STEP);
        }
        let of_role = |role| sizes.iter().map(move |&size| (role, size));
        [Role::Node, Role::Leaf].into_iter().flat_map(of_role).collect()
    }

    /// One of the circuits that [`Self::checked`] lists. Finding its capacity runs it at full size.
    pub(super) fn circuit<'a>(
        &self,
        app: &'a dyn AnyApp,
        role: Role,
        size: u8,
    ) -> Result<Blank<'a>, KeyError> {
        Blank::filling(app, self.scheme(size), role, size)
            .ok_or_else(|| self.unfit(app, role, size))
    }

    /// How a circuit of `2^size` rows checks memory.
    pub(super) fn scheme(&self, size: u8) -> Scheme {
        Scheme::new(self.protocol, self.mode, size)
    }

    fn fits(&self, app: &dyn AnyApp, role: Role, size: u8) -> bool {
        let least = if self.protocol == Protocol::EpochSum { MIN_SIZE } else { 0 };
        (least..=MAX_SIZE).contains(&size)
            && rows(&Blank::least(app, self.scheme(size), role)) <= 1 << size
    }

    fn unfit(&self, app: &dyn AnyApp, role: Role, size: u8) -> KeyError {
        let least = self.least_size(app, role);
        KeyError::Size { app: app.name(), role, size, least, most: MAX_SIZE }
    }

    fn least_size(&self, app: &dyn AnyApp, role: Role) -> u8 {
        (MIN_SIZE..MAX_SIZE).find(|&size| self.fits(app, role, size)).unwrap_or(MAX_SIZE)
    }
}
