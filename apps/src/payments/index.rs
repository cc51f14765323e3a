//! The index of links and notes. Assets and accounts have the ledger's entries.
//!
//! | Index key | Value |
//! |---|---|
//! | `link\0`, asset, `\0`, bank | What has been credited and what has been settled, in 16 bytes each |
//! | `note\0`, hash | Its latest event in one byte, and that request's sequence number in 8 |
//! | `open\0`, bank, the debit's sequence number | The note's hash, until it is refunded or settled |

use sumac_circuits::execute::Execution;
use sumac_framework::app::{State, ViewError};
use sumac_protocol::{
    encoding::{Element, Hash},
    name::Name,
};

use super::{list::Listing, operation::Operation};
use crate::{
    index::{Index, took_effect},
    ledger,
};

pub(super) fn links_of(asset: &Name) -> Vec<u8> {
    format!("link\0{asset}\0").into()
}

pub(super) fn link_entry(asset: &Name, bank: Element) -> Vec<u8> {
    [&links_of(asset)[..], &Hash::from(bank).0].concat()
}

pub(super) fn note_entry(note: Element) -> Vec<u8> {
    [&b"note\0"[..], &Hash::from(note).0].concat()
}

pub(super) fn open_to(bank: Element) -> Vec<u8> {
    [&b"open\0"[..], &Hash::from(bank).0].concat()
}

/// A link's two totals. They are 0 until it has an entry.
pub(super) fn totals(entry: Option<Vec<u8>>) -> Option<[u128; 2]> {
    match entry.as_deref().unwrap_or(&[0; 32]).as_chunks() {
        (&[credited, settled], []) => Some([credited, settled].map(u128::from_be_bytes)),
        _ => None,
    }
}

pub(super) fn amend(index: &mut Index<'_>, operation: &Operation, execution: &Execution) {
    if let Some(Listing { note: hash, event, .. }) = Listing::from_words(&execution.emitted[..3]) {
        let latest = [&[event as u8][..], &execution.seq.to_be_bytes()].concat();
        index.set(note_entry(hash), Some(latest));
        let open = |bank, seq: u64| [&open_to(bank)[..], &seq.to_be_bytes()].concat();
        match operation {
            Operation::Debit { bank, .. } => {
                index.set(open(*bank, execution.seq), Some(Hash::from(hash).0.to_vec()));
            }
            Operation::Refund { bank, note, .. } | Operation::Settle { bank, note, .. } => {
                index.set(open(*bank, note.seq), None);
            }
            _ => {}
        }
    }
    if !took_effect(execution) {
        return;
    }

    // Damaged totals stay as they are, for the views to report. They must not stop the request.
    let mut add = |asset, bank, more: [u128; 2]| {
        let key = link_entry(asset, bank);
        let sum = |totals: [u128; 2]| [0, 1].map(|i| totals[i].wrapping_add(more[i]).to_be_bytes());
        let entry = totals(index.get(&key)).map(|totals| (key, sum(totals).concat()));
        index.extend(entry);
    };
    match operation {
        Operation::Link { asset, bank, .. } => add(asset, *bank, [0, 0]),
        Operation::Credit { bank, note, .. } => add(&note.asset, *bank, [note.amount.0, 0]),
        Operation::Settle { bank, note, .. } => add(&note.asset, *bank, [0, note.amount.0]),
        _ => index.extend(operation.in_ledger().iter().flat_map(ledger::index::names)),
    }
}

/// Fails if the operation's asset differs from an existing asset's name but has the same id.
pub(super) fn refuse_alias(operation: &Operation, state: &dyn State) -> Result<(), ViewError> {
    // A note has to be settled or returned whatever asset it names, so it is not screened.
    let inside = operation.in_ledger();
    let asset = match operation {
        Operation::Link { asset, .. }
        | Operation::RaiseLimit { asset, .. }
        | Operation::LowerLimit { asset, .. }
        | Operation::Debit { asset, .. } => Some(asset),
        _ => inside.as_ref().and_then(ledger::Operation::asset),
    };
    asset.map_or(Ok(()), |asset| ledger::index::refuse_alias(state, asset))
}
