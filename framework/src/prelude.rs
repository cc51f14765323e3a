//! What an app's source needs, for `use …::prelude::*`. Only `serde` has to be a dependency too.

pub use sumac_protocol::{
    F,
    encoding::{Amount, Element},
    field::{from_u128, low_u128},
    name::Name,
    signature::PublicKey,
};
/// The derives name this crate, so it has to be in scope with them.
pub use utoipa::{self, IntoParams, ToSchema};

pub use crate::app::{
    Amendment, App, Emitted, Encoded, IndexEntry, Invalid, Lookup, Page, Paging, Publication,
    Registry, Shape, State, StateError, View, ViewError,
};
pub use sumac_circuits::{
    api::{Bit, Num, Uint, first_of},
    execute::Execution,
    slot::{ADMIN_KEY, OWNER, Slot},
};
