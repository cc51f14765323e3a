//! The tree in the store, and each sealed epoch's changes to it. See docs/protocol-2.md#the-tree.
//!
//! The tree is written through the journal like any other entry. So a backup, an archive and a rebuild
//! all give the very same tree, and the scrub reads it. What an epoch reads and writes here follows the
//! keys that it touched, and those come from its own frames.
//!
//! | Module | Holds |
//! |---|---|
//! | `format` | The keys and values of the tree and of an epoch's work |
//! | `stored` | Reading the tree for the planner, and writing changes to it |
//! | `work` | An epoch's changes, from their plan to their release, and why a crash is safe |
//! | `plant` | The tree that a service starts with |

mod format;
#[cfg(feature = "testing")]
mod lying;
mod plant;
mod stored;
#[cfg(test)]
mod tests;
mod work;

use std::iter;

use sumac_circuits::{
    memory::epoch_sum::{
        layout::{self, Counts, Part, Room},
        leaf::LeafChange,
        node::{NodeChange, States},
        update::Update,
    },
    sizes::accesses,
};
use sumac_framework::app::AnyApp;
use sumac_protocol::{keys::Role, memory::epoch_sum::tree::StateOpening, service::EpochNumber};
use sumac_storage::{Seal, StoreError};

use crate::service::Service;
use format::{Head, Plan};
use stored::StoredTree;

pub(crate) use plant::plant;

/// What a sealed epoch's audit has to prove.
pub(crate) struct Sealed {
    /// The states before and after the epoch, with their openings.
    pub states: States,
    /// The audit's proofs under the keys in force, with the node proofs first.
    pub parts: Vec<Part>,
}

/// The changes that one proof of an audit holds.
pub(crate) enum Slots {
    Nodes(Vec<NodeChange>),
    Leaves(Vec<LeafChange>),
}

/// Brings the tree to the end of the epoch from the request `first` to `seal`, and keeps its changes
/// until it is [released](release). Epochs have to come in order, and one that is not yet released
/// may come again.
pub(crate) fn advance(service: &Service, first: u64, seal: &Seal) -> Result<Sealed, StoreError> {
    let (store, is_preloaded) = (&service.store, service.genesis.preloaded.is_some());
    let value_fields = service.app.shape().value_fields;
    let plan = noting_damage(service, || {
        // A write that failed is still queued, and must not reach the tree while it is being read.
        store.sync_if_failing()?;
        if seal.epoch == 1 && !is_preloaded && Head::load(store)?.is_none() {
            plant(store, value_fields, iter::empty())?;
        }
        work::advance(store, first, seal, |tree| update(service, tree, first, seal))
    })?;

    let opening = |epoch, root| StateOpening::after(&service.blinder, EpochNumber(epoch), root);
    let before = (seal.epoch > 1 || is_preloaded).then(|| opening(seal.epoch - 1, plan.old_root.0));
    let states = States::new(before, opening(seal.epoch, plan.head.root.0));
    Ok(Sealed { states, parts: parts(service.app, &Room::all(&service.keys), &plan) })
}

/// Cuts the changes of `plan` into proofs. A confidential app's are padded to their worst case.
fn parts(app: &dyn AnyApp, rooms: &[Room], plan: &Plan) -> Vec<Part> {
    layout::cut(rooms, &counts(app, plan.first, plan.last, &plan.head), plan.nodes, plan.leaves)
}

/// The changes in one of an epoch's [parts](Sealed::parts).
pub(crate) fn slots(service: &Service, epoch: u64, part: &Part) -> Result<Slots, StoreError> {
    let (store, slots) = (&service.store, part.slots.clone());
    noting_damage(service, || match part.role {
        Role::Node => work::nodes(store, epoch, slots).map(Slots::Nodes),
        _ => work::leaves(store, epoch, slots).map(Slots::Leaves),
    })
}

/// Frees a closed epoch's changes, and the records that it deleted. It may be called again.
pub(crate) fn release(service: &Service, seal: &Seal) -> Result<(), StoreError> {
    noting_damage(service, || work::release(&service.store, seal))
}

/// Works out what the requests from `first` to `seal` do to `tree`.
fn update(
    service: &Service,
    tree: &StoredTree<'_>,
    first: u64,
    seal: &Seal,
) -> Result<Update, StoreError> {
    let written = service.store.written(first..=seal.last)?;
    let counts = counts(service.app, first, seal.last, &tree.head);
    let (value_fields, max_drops) =
        (service.app.shape().value_fields, counts.max_drops(written.len()));
    #[cfg(feature = "testing")]
    if let Some(filter) = &service.filter {
        return lying::plan(&**filter, tree, value_fields, written, max_drops);
    }
    tree.plan(value_fields, written, max_drops)
}

fn counts(app: &dyn AnyApp, first: u64, last: u64, head: &Head) -> Counts {
    Counts {
        accesses: accesses(app),
        requests: (last + 1).saturating_sub(first),
        requests_so_far: last,
        preloaded: head.preloaded,
        is_confidential: app.confidential(),
    }
}

/// Runs `work`, and halts the store if that finds damage. The store sees for itself only a value that
/// was altered, and not one that is missing or out of date.
fn noting_damage<T>(
    service: &Service,
    work: impl FnOnce() -> Result<T, StoreError>,
) -> Result<T, StoreError> {
    work().map_err(|error| match error {
        StoreError::Damaged(what) => service.store.damaged(what),
        error => error,
    })
}
