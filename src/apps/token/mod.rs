//! The token's commands and demo, and the thread that ties a token service to its chain.

pub(crate) mod commands;
#[cfg(feature = "tools")]
pub(crate) mod demo;
pub mod settler;
