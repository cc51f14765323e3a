//! The circuits, checked against their compiled constraints. Nothing here makes a proof.

mod cheats;
mod fixtures;
mod framework;
mod gadgets;
mod kv;
mod ledger;
mod mechanical;
mod memory;
