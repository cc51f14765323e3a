//! What every workload's records share: how they are named, and what an account starts with.

use sumac_protocol::name::Name;

/// What each account starts with. Every transfer moves 1, so none is refused.
pub const BALANCE: u128 = 1 << 40;

pub fn name(kind: &str, index: u64) -> Name {
    format!("{kind}-{index}").parse().expect("a short name in ASCII")
}
