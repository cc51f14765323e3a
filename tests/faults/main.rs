//! The real binary, killed, starved of disk, damaged and restored. Nothing that it acknowledged is lost.
//!
//! The long runs are ignored. `make test-faults` runs them too.

mod damage;
mod disk;
#[allow(dead_code)]
#[path = "../appliance/harness.rs"]
mod harness;
mod kills;
mod restore;
mod site;
