//! The commands that work for any app, and the flags that all commands share.

pub mod backend;
pub mod backup;
#[cfg(feature = "tools")]
pub mod bench;
pub mod certificate;
pub mod circuits;
pub mod config;
pub mod connection;
pub mod defaults;
pub mod doctor;
pub mod export;
pub mod logging;
pub mod ready;
pub mod receipt;
pub mod replica;
pub mod request;
pub mod rotation;
pub mod send;
pub mod serve;
pub mod settings;
pub mod setup;
pub mod story;
pub mod token;
pub mod transport;
pub mod upgrade;
pub mod worker;
