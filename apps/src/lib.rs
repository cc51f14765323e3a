//! The apps that come with Sumac. They use only the public API, as an app outside this repository does.
//!
//! Each app has a folder here, and its commands are in `src/apps/`, at the root of the repository.
//! An app's files have the same names in every folder. In reading order:
//!
//! | File | Holds |
//! |---|---|
//! | `records.rs` | The records, and their keys |
//! | `operation.rs` | The operations, their codes, and their encoding as field elements |
//! | `outcome.rs` | The verdicts, and the decoding of a response |
//! | `request.rs` | The decoding of an operation in the circuit, unless `rules.rs` does it |
//! | `rules.rs` | The transition function |
//! | `index.rs`, `views.rs` | The operator's lookup data and the read-only routes. Neither is proved |
//! | `mod.rs` | The implementation of `App`, which joins these |

mod asset_names;
pub mod exchange;
mod index;
pub mod kv;
mod layout;
pub mod ledger;
mod numbering;
pub mod payments;
pub mod token;
mod views;

use sumac_framework::app::Registry;

/// A registry of all the apps in this crate.
pub fn built_in() -> Registry {
    let registry = Registry::default().with::<ledger::Ledger>();
    let registry = registry.with::<kv::Kv>().with::<kv::Kv4>().with::<kv::Kv1>();
    registry.with::<payments::Payments>().with::<exchange::Exchange>().with::<token::Token>()
}
