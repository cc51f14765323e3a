//! A blocking client of Sumac. It signs requests, sends each once, and checks every receipt.
//!
//! | Type | For |
//! |---|---|
//! | [`Ledger`], [`Bank`], [`Exchange`], and [`AppClient`] for any other app | Programs. A refusal is an error |
//! | [`Client`] | An app that is known only at run time, and nonces of your own choosing |
//! | [`Api`] | Plain calls to any route |

mod admin_history;
mod api;
mod assets;
mod client;
mod config;
mod deadline;
mod delivery;
mod error;
mod events;
mod evidence;
pub mod exchange;
mod finality;
mod keys;
pub mod ledger;
mod nonces;
mod outbox;
mod pages;
pub mod payments;
mod submit;
mod typed;
mod verified;
mod verify;
mod waiting;

pub use sumac_apps as apps;
pub use sumac_framework::app;
pub use sumac_host::{secret::Secret, state::StateFolder};
pub use sumac_protocol::{self as protocol, keys::Protocol, receipt::Status, verifier::Trust};
pub use sumac_verdict::Grounds;
pub use sumac_wire as wire;

pub use api::{Api, Query};
pub use client::{Client, sign};
pub use config::Config;
pub use delivery::{Delivered, Unsigned};
pub use error::{AssetError, ClientError, Result, unless_refused};
pub use events::{Events, Start};
pub use evidence::MAX_PLAUSIBLE_NONCE;
pub use exchange::Exchange;
pub use keys::{Key, Wallet, load_token};
pub use ledger::Ledger;
pub use outbox::Bindings;
pub use pages::{Item, Items};
pub use payments::Bank;
pub use typed::{AppClient, Options, Receipt};
pub use verify::{verify, verify_with};
