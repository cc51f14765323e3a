//! The primitives, none of which knows of services or traces. See docs/protocol.md#encodings.

pub mod commitment;
pub mod curve;
pub mod encoding;
pub mod field;
pub mod log;
pub mod name;
pub mod operator;
pub mod poseidon;
pub mod proof;
pub(crate) mod root;
pub mod signature;
