//! The commands that work for any app, and the flags that all commands share.

pub mod backend;
pub mod backup;
pub mod bearer;
#[cfg(feature = "tools")]
pub mod bench;
pub mod certificate;
pub mod circuits;
pub mod config;
pub mod connection;
pub mod defaults;
pub mod demo;
pub mod doctor;
pub mod events;
pub mod export;
pub mod extension;
pub mod flags;
pub mod founding;
pub mod init;
pub mod keygen;
pub mod logging;
pub mod ready;
pub mod receipt;
pub mod replica;
pub mod request;
pub mod send;
pub mod serve;
pub mod settings;
pub mod upgrade;
pub mod worker;

pub use backend::Backend;
pub use config::Layered;
pub use connection::{Connection, Directory, read_key, read_secret};
pub use demo::Demo;
pub use extension::{Extension, Program, Run};
pub use flags::{Switch, Transport, variant};
pub use founding::KeySource;
pub use keygen::NewKey;
pub use logging::Logging;
pub use request::{Answer, Sending, Showing, TermsArguments, answer, tense};
