//! The key-value store's commands and demo.

pub(crate) mod commands;
pub(crate) mod demo;
