//! The circuits, checked against their compiled constraints. Nothing here makes a proof.

mod cheats;
mod coq;
mod epoch_sum;
mod exchange;
mod export;
mod fixtures;
mod framework;
mod gadgets;
mod groups;
mod holds;
mod kv;
mod ledger;
mod mechanical;
mod memory;
mod model;
mod payments;
mod published;
mod rounds;
mod token;
