//! The leaves that an epoch changes, so that they form one chain again.
//! See docs/protocol-2.md#the-tree.

use std::collections::BTreeSet;

use ff::Field;
use rayon::prelude::*;
use sumac_protocol::{F, encoding::Element, memory::epoch_sum::tree::Leaf};

use super::source::{Placed, TreeSource};
use crate::{memory::epoch_sum::leaf::LeafChange, slot::Record};

/// The neighbouring keys that one thread looks up in a row.
const RUN: usize = 256;

const BROKEN: &str = "the tree's leaves do not form a chain";

/// A key's position in the order of the chain, in which −1 comes first.
pub(super) fn rank(key: F) -> F {
    key + F::ONE
}

/// Whether `key` is the key of `leaf`, or lies between that key and the next.
fn covers(leaf: &Leaf, key: F) -> bool {
    (rank(leaf.key.0)..rank(leaf.next.0)).contains(&rank(key))
}

/// Returns the changes that store the `touched` records and drop blank leaves, in the order of indices.
pub(super) fn changes<S: TreeSource>(
    source: &S,
    touched: &[(F, Record)],
    max_drops: usize,
) -> Result<Vec<LeafChange>, S::Error> {
    let runs = touched.par_chunks(RUN).map(|run| covering(source, run));
    let mut old: Vec<_> = runs.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();

    let dropped = droppable(source, touched, &old, max_drops)?;
    let relinked = dropped.par_iter().map(|placed| source.predecessor(placed.leaf.key.0));
    old.extend(relinked.collect::<Result<Vec<_>, _>>()?);
    let dropped_indices = dropped.iter().map(|placed| placed.index).collect();
    old.extend(dropped);
    old.par_sort_by_cached_key(|placed| rank(placed.leaf.key.0));
    old.dedup();

    let chain = relink(old, &dropped_indices, touched).ok_or_else(|| S::damaged(BROKEN))?;
    place(source, chain)
}

/// The leaves that cover the keys of `run`. Absent keys in one gap share a single lookup.
fn covering<S: TreeSource>(source: &S, run: &[(F, Record)]) -> Result<Vec<Placed>, S::Error> {
    let mut found: Vec<Placed> = Vec::new();
    for &(key, _) in run {
        if !found.last().is_some_and(|last| covers(&last.leaf, key)) {
            found.push(source.leaf(key)?.map_or_else(|| source.predecessor(key), Ok)?);
        }
    }
    Ok(found)
}

/// Up to `max_drops` blank leaves whose keys are not touched. `covering` has every touched leaf.
fn droppable<S: TreeSource>(
    source: &S,
    touched: &[(F, Record)],
    covering: &[Placed],
    max_drops: usize,
) -> Result<Vec<Placed>, S::Error> {
    if max_drops == 0 {
        return Ok(Vec::new());
    }
    let is_touched =
        |leaf: &Leaf| touched.binary_search_by(|(key, _)| key.cmp(&leaf.key.0)).is_ok();
    // Blank leaves that are touched in every epoch must not keep the others from being dropped.
    let staying = covering.iter().filter(|old| old.leaf.is_blank() && is_touched(&old.leaf));
    let mut blank = source.blank_leaves(max_drops.saturating_add(staying.count()))?;
    if blank.iter().any(|old| !old.leaf.is_blank() || old.leaf.key.0 == -F::ONE) {
        return Err(S::damaged("a leaf that is listed as blank cannot be dropped"));
    }
    blank.retain(|old| !is_touched(&old.leaf));
    blank.truncate(max_drops);
    Ok(blank)
}

/// The stretches of the chain that an epoch changes.
#[derive(Default)]
struct Chain {
    /// The leaves after the epoch, in the order of keys, each with the leaf that had its key before.
    links: Vec<Link>,
    /// The leaves whose keys leave the chain.
    vacated: Vec<Placed>,
}

struct Link {
    old: Option<Placed>,
    new: Leaf,
    drop: bool,
}

/// Merges the `touched` records into the `old` leaves. Both are in the order of keys, and `old` has the
/// predecessor of each leaf that is `dropped` or new. Returns `None` if the leaves do not fit together.
fn relink(old: Vec<Placed>, dropped: &BTreeSet<u64>, touched: &[(F, Record)]) -> Option<Chain> {
    let (mut chain, mut touched) = (Chain::default(), touched.iter().peekable());
    for placed in old {
        let Leaf { key, next, .. } = placed.leaf;
        let leaf_of = |(key, record): &(F, Record)| Leaf {
            key: Element(*key),
            time: record.time,
            value: record.value.clone(),
            next,
        };
        if dropped.contains(&placed.index) {
            chain.links.last_mut().filter(|last| last.new.next == key)?.new.next = next;
            chain.vacated.push(placed);
        } else {
            let written = touched.next_if(|(touched, _)| *touched == key.0).map(leaf_of);
            // A blank record of an earlier epoch is read as absent, so no read cancels it.
            let drop = written.is_some() && placed.leaf.is_blank();
            let new = written.unwrap_or_else(|| placed.leaf.clone());
            chain.links.push(Link { old: Some(placed), new, drop });
        }
        while let Some(inserted) = touched.next_if(|(key, _)| *key < next.0) {
            let last = chain.links.last_mut().filter(|last| covers(&last.new, inserted.0))?;
            last.new.next = Element(inserted.0);
            chain.links.push(Link { old: None, new: leaf_of(inserted), drop: false });
        }
    }
    touched.peek().is_none().then_some(chain)
}

/// Gives each new key an index: first those that are vacated, which saves a slot, and then free ones.
fn place<S: TreeSource>(source: &S, chain: Chain) -> Result<Vec<LeafChange>, S::Error> {
    let Chain { links, mut vacated } = chain;
    let inserted = links.iter().filter(|link| link.old.is_none()).count();
    let mut free = source.free_indices(inserted.saturating_sub(vacated.len()))?.into_iter();
    vacated.sort_unstable_by_key(|placed| placed.index);
    let mut vacated = vacated.into_iter();

    let replace =
        |Placed { index, leaf }, new, drop| LeafChange { index, old: Some(leaf), new, drop };
    let mut changes = Vec::with_capacity(links.len());
    for Link { old, new, drop } in links {
        changes.push(if let Some(old) = old {
            replace(old, Some(new), drop)
        } else if let Some(old) = vacated.next() {
            replace(old, Some(new), true)
        } else {
            let index = free.next().ok_or_else(|| S::damaged("the tree has no free index"))?;
            LeafChange { index, old: None, new: Some(new), drop: false }
        });
    }
    changes.extend(vacated.map(|old| replace(old, None, true)));
    changes.par_sort_unstable_by_key(|change| change.index);
    Ok(changes)
}
