//! Where proofs are made: on this host's devices, or on a farm of workers.

pub mod farm;
pub(crate) mod keyring;
pub(crate) mod local;
