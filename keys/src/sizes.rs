//! The sizes of a service's circuits. See docs/protocol.md#proofs-and-keys.

use sumac_circuits::{circuit::rows, sizes::Blank};
use sumac_framework::app::AnyApp;
use sumac_protocol::{
    keys::{KeySet, Role},
    service::Mode,
};

use crate::KeyError;

/// The largest circuit has `2^MAX_SIZE` rows.
const MAX_SIZE: u8 = 24;

/// The largest audit that a published service has unless it asks for another. A chunk then has about
/// 800 records, whose changes fit one Ethereum transaction.
const PUBLISHED_AUDIT_SIZE: u8 = 19;

/// The sizes of a service's circuits, as powers of two, and their mode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sizes {
    /// Whether the service is private or published.
    pub mode: Mode,
    /// The sizes of Ψ_req. A small one keeps an idle service quick, a large one a busy service
    /// efficient.
    pub request: Vec<u8>,
    /// The size of Ψ_audit.
    pub audit: u8,
    /// The size of Ψ_combine.
    pub combine: u8,
}

impl Sizes {
    /// The smallest preset that `app` can run on, meant for tests.
    pub fn smallest(app: &dyn AnyApp) -> Self {
        let request = vec![least_size(app, Mode::Private, Role::Request).max(14)];
        Self { mode: Mode::Private, request, audit: 14, combine: 12 }
    }

    /// The preset for proving on a CPU.
    pub fn small(app: &dyn AnyApp) -> Self {
        let least = Self::smallest(app);
        Self { request: vec![least.request[0], least.request[0] + 2], ..least }
    }

    /// Returns the sizes and the mode of the circuits in `keys`.
    pub fn of(keys: &KeySet) -> Self {
        let all =
            |role| keys.circuits.iter().filter(move |key| key.role == role).map(|key| key.size);
        let only = |role| all(role).next().unwrap_or(0);
        Self {
            mode: keys.mode,
            request: all(Role::Request).collect(),
            audit: only(Role::Audit),
            combine: only(Role::Combine),
        }
    }

    /// The preset for proving on a GPU.
    pub fn production() -> Self {
        Self { mode: Mode::Private, request: vec![18, 20, 22], audit: 22, combine: 14 }
    }

    /// Adapts a preset to `mode`, which caps the audit's size in a published service.
    #[must_use]
    pub fn in_mode(self, mode: Mode) -> Self {
        let largest = if mode == Mode::Published { PUBLISHED_AUDIT_SIZE } else { MAX_SIZE };
        Self { mode, audit: self.audit.min(largest), ..self }
    }

    /// The circuits of these sizes, in the order of a [`KeySet`].
    pub fn circuits<'a>(&self, app: &'a dyn AnyApp) -> Result<Vec<(u8, Blank<'a>)>, KeyError> {
        let circuit = |(role, size)| Ok((size, self.circuit(app, role, size)?));
        self.checked(app)?.into_iter().map(circuit).collect()
    }

    /// Each circuit's role and size, in the order of a [`KeySet`], if `app` fits them all. This takes
    /// no longer for large circuits than for small ones.
    pub(super) fn checked(&self, app: &dyn AnyApp) -> Result<Vec<(Role, u8)>, KeyError> {
        let mut request = self.request.clone();
        request.sort_unstable();
        request.dedup();
        if !(1..=16).contains(&request.len()) {
            return Err(KeyError::SizeCount);
        }
        let others = [(Role::Audit, self.audit), (Role::Combine, self.combine)];
        let check = |(role, size)| {
            let fits =
                size <= MAX_SIZE && rows(&Blank::least(app, self.mode, role)) <= 1usize << size;
            if fits { Ok((role, size)) } else { Err(self.unfit(app, role, size)) }
        };
        request.into_iter().map(|size| (Role::Request, size)).chain(others).map(check).collect()
    }

    /// One of the circuits that [`Self::checked`] lists. Finding its capacity runs it at full size.
    pub(super) fn circuit<'a>(
        &self,
        app: &'a dyn AnyApp,
        role: Role,
        size: u8,
    ) -> Result<Blank<'a>, KeyError> {
        Blank::filling(app, self.mode, role, size).ok_or_else(|| self.unfit(app, role, size))
    }

    fn unfit(&self, app: &dyn AnyApp, role: Role, size: u8) -> KeyError {
        let least = least_size(app, self.mode, role);
        KeyError::Size { app: app.name(), role, size, least, most: MAX_SIZE }
    }
}

fn least_size(app: &dyn AnyApp, mode: Mode, role: Role) -> u8 {
    (10..MAX_SIZE).find(|&size| Blank::filling(app, mode, role, size).is_some()).unwrap_or(MAX_SIZE)
}
