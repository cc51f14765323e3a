//! A blocking client of Sumac. It signs requests, sends each once, and checks every receipt.

mod api;
mod client;
mod delivery;
mod error;
mod events;
mod nonces;
mod patience;
mod submit;

pub use api::{Api, Query};
pub use client::{Client, sign};
pub use delivery::Draft;
pub use error::{ClientError, Result, unless_refused};
pub use events::{Events, Start};
