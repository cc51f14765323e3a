//! Many signing keys from one seed, so that the command line can act for many accounts.

pub use sumac_sdk::Wallet;
