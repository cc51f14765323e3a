//! Protocol 2's audit: its two circuits, the plan of an update, and the cut into proofs.

pub mod attack;
pub mod cells;
mod epochs;
mod layout;
mod leaf_rules;
mod node_rules;
mod pins;
mod plan;
mod terms;
