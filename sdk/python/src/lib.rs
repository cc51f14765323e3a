//! `sumac._native`: `sumac-sdk` with JSON text for arguments and results. The package's Python
//! gives them types, and `sumac/_native.pyi` describes this module.

mod call;
mod connection;
mod keys;

/// The module.
#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        call::Failure,
        connection::{Connection, Events, verify_trace},
        keys::{Key, Wallet, checksummed, load_token},
    };
}
