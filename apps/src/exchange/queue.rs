//! Finds an order's predecessor in a bounded number of reads, however large the book is.
//!
//! Each side of a market has a trie over the eight bytes of its prices, the best price lowest. It is
//! read by single keys: a range scan would miss what is not yet on the disk, and would have to step
//! over whatever has been deleted.
//!
//! | Index key | Value |
//! |---|---|
//! | `q`, the side, 0 to 7 bytes of a price | The bytes that follow those in any open order's, in order |
//! | `q`, the side, all 8 bytes | The number of the last order at that price |
//! | `p`, an order's number | The number of the order ahead of it, unless it is the best |

use sumac_framework::app::IndexEntry;
use sumac_protocol::{F, field::to_limbs};

use super::{
    operation::Operation,
    records::{Kind, Side, asset_id, key_in_market},
};
use crate::{index::Index, layout::AssetId};

/// A link to an order. The number 0 stands for no order.
#[derive(Clone, Copy, Default)]
pub(super) struct Link {
    pub number: u64,
    pub price: u64,
}

/// The number of the order just ahead of the one that `operation` places or cancels, if there is one.
pub(super) fn predecessor(index: &mut Index<'_>, operation: &Operation) -> Option<u64> {
    match operation {
        Operation::Place { base, quote, side, price, .. } => {
            Queue::of(asset_id(base), asset_id(quote), *side).last_up_to(index, price.0 as u64)
        }
        Operation::Cancel { order, .. } => ahead_of(index, *order),
        _ => None,
    }
}

/// Rebuilds the index entries of both sides of the market under `key`. Other records have no entries.
pub(super) fn rebuild(key: F, read: &mut dyn FnMut(F) -> Vec<F>) -> Vec<IndexEntry> {
    let [_, quote, base, kind] = to_limbs(key);
    if kind != Kind::Market as u64 {
        return Vec::new();
    }
    let (market, base, quote) = (read(key), AssetId(base), AssetId(quote));
    let sides = [(Side::Buy, Kind::Bid, market[0]), (Side::Sell, Kind::Ask, market[3])];
    let word = |field: F| to_limbs(field)[0];
    let entries = Index::amend(&mut |_| None, |index| {
        for (side, kind, best) in sides {
            let queue = Queue::of(base, quote, side);
            let (mut ahead, mut number) = (Link::default(), word(best));
            while number != 0 {
                let order = read(key_in_market(kind, base, quote, number));
                let link = Link { number, price: word(order[1]) };
                queue.insert(index, [ahead, link, Link::default()]);
                (ahead, number) = (link, word(order[3]));
            }
        }
    });
    entries.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

fn ahead_key(number: u64) -> Vec<u8> {
    [&b"p"[..], &number.to_be_bytes()].concat()
}

pub(super) fn ahead_of(index: &mut Index<'_>, number: u64) -> Option<u64> {
    number_at(index, &ahead_key(number))
}

fn number_at(index: &mut Index<'_>, key: &[u8]) -> Option<u64> {
    index.get(key)?.try_into().ok().map(u64::from_be_bytes)
}

fn set_number(index: &mut Index<'_>, key: Vec<u8>, number: u64) {
    index.set(key, (number != 0).then(|| number.to_be_bytes().to_vec()));
}

fn join(index: &mut Index<'_>, ahead: u64, behind: u64) {
    if behind != 0 {
        set_number(index, ahead_key(behind), ahead);
    }
}

/// The price trie of one side of a market.
pub(super) struct Queue {
    prefix: Vec<u8>,
    side: Side,
}

impl Queue {
    pub fn of(base: AssetId, quote: AssetId, side: Side) -> Self {
        let [base, quote] = [base.0, quote.0].map(u64::to_be_bytes);
        Self { prefix: [&b"q"[..], &base, &quote, &[u8::from(side == Side::Buy)]].concat(), side }
    }

    /// Notes a new order, which is the last at its price.
    pub fn insert(&self, index: &mut Index<'_>, [ahead, order, behind]: [Link; 3]) {
        let Link { number, price } = order;
        join(index, ahead.number, number);
        join(index, number, behind.number);
        let path = self.path(price);
        set_number(index, self.node(&path), number);
        for depth in (0..path.len()).rev() {
            let mut children = self.children(index, &path[..depth]);
            let Err(place) = children.binary_search(&path[depth]) else { break };
            children.insert(place, path[depth]);
            index.set(self.node(&path[..depth]), Some(children));
        }
    }

    /// Forgets a finished order, and its price if it was the only one there.
    pub fn remove(&self, index: &mut Index<'_>, [ahead, order, behind]: [Link; 3]) {
        let Link { number, price } = order;
        join(index, 0, number);
        join(index, ahead.number, behind.number);
        let (path, shares) =
            (self.path(price), |other: Link| other.number != 0 && other.price == price);
        if shares(behind) {
            return;
        }
        if shares(ahead) {
            return set_number(index, self.node(&path), ahead.number);
        }
        index.set(self.node(&path), None);
        for depth in (0..path.len()).rev() {
            let mut children = self.children(index, &path[..depth]);
            children.retain(|&byte| byte != path[depth]);
            let is_empty = children.is_empty();
            index.set(self.node(&path[..depth]), (!is_empty).then_some(children));
            if !is_empty {
                break;
            }
        }
    }

    /// The last order whose price is at least as good as `price`. At most 17 reads.
    fn last_up_to(&self, index: &mut Index<'_>, price: u64) -> Option<u64> {
        let wanted = self.path(price);
        number_at(index, &self.node(&wanted)).or_else(|| {
            // Up to the first node that has a better branch, and then down its worst side.
            let mut path = (0..wanted.len()).rev().find_map(|depth| {
                let mut children = self.children(index, &wanted[..depth]).into_iter();
                Some([&wanted[..depth], &[children.rfind(|&byte| byte < wanted[depth])?]].concat())
            })?;
            while path.len() < wanted.len() {
                path.push(self.children(index, &path).pop()?);
            }
            number_at(index, &self.node(&path))
        })
    }

    fn path(&self, price: u64) -> [u8; 8] {
        if self.side == Side::Buy { !price } else { price }.to_be_bytes()
    }

    fn node(&self, path: &[u8]) -> Vec<u8> {
        [&self.prefix, path].concat()
    }

    fn children(&self, index: &mut Index<'_>, path: &[u8]) -> Vec<u8> {
        index.get(&self.node(path)).unwrap_or_default()
    }
}
