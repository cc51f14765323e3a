//! What an operator runs beside a service.

pub mod backup;
pub mod monitor;
pub mod replica;
