//! The payment network's commands and demo.

pub(crate) mod commands;
pub(crate) mod demo;
pub(crate) mod relay;
