//! The stages that depend on Spice's memory check, in which an epoch is proved and then audited.

pub(super) mod batch;
pub(super) mod closer;
pub(crate) mod statement;
