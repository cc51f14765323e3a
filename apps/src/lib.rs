//! The apps that come with Sumac. They use only the public API, as an app outside this repository does.
//!
//! Each app has a folder here, in which `rules.rs` is the transition function.
//! The apps' commands are in `src/apps/`, at the root of the repository.

mod asset_names;
pub mod exchange;
pub mod kv;
pub mod ledger;
pub mod payments;
pub mod token;

use sumac_framework::app::Registry;

/// A registry of all the apps in this crate.
pub fn built_in() -> Registry {
    let registry = Registry::default().with::<ledger::Ledger>();
    let registry = registry.with::<kv::Kv>().with::<kv::Kv4>().with::<kv::Kv1>();
    registry.with::<payments::Payments>().with::<exchange::Exchange>().with::<token::Token>()
}
