//! The apps that come with Sumac.

mod asset_names;
pub mod exchange;
pub mod kv;
pub mod ledger;
pub mod payments;
pub mod token;

use crate::app::Registry;

/// All of them.
pub fn built_in() -> Registry {
    let registry = Registry::default().with::<ledger::Ledger>();
    let registry = registry.with::<kv::Kv>().with::<kv::Kv4>().with::<kv::Kv1>();
    registry.with::<payments::Payments>().with::<exchange::Exchange>().with::<token::Token>()
}
