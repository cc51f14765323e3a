//! The real binary, killed, cut from power, starved of disk, damaged, copied and restored. Nothing
//! that it acknowledged is lost.
//!
//! The long runs are ignored. `make test-faults` runs them too.

mod copies;
mod damage;
mod disk;
#[allow(dead_code)]
#[path = "../appliance/harness.rs"]
mod harness;
mod kills;
mod power;
#[allow(dead_code)]
#[path = "../appliance/protocols.rs"]
mod protocols;
mod restore;
mod site;
