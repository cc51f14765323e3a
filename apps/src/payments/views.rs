//! Looking up links and notes. Assets and accounts have the ledger's views and index entries.
//!
//! | Index key | Value |
//! |---|---|
//! | `link\0`, asset, `\0`, bank | What has been credited and what has been settled, in 16 bytes each |
//! | `note\0`, hash | Its latest event in one byte, and that request's sequence number in 8 |
//! | `open\0`, bank, the debit's sequence number | The note's hash, until it is refunded or settled |

use serde::{Deserialize, Serialize};
use sumac_circuits::{
    execute::Execution,
    slot::{NONCES, OWNER},
};
use sumac_framework::app::{
    Amendment, Lookup, Order, Page, Paging, State, StateError, View, ViewError,
};
use sumac_protocol::{
    encoding::{Amount, Bytes, Element, Hash},
    field::low_u128,
    name::Name,
    request::NonceWindow,
};
use utoipa::{IntoParams, ToSchema};

use super::{AMOUNT, BANK, Event, Listing, Note, Operation, Outcome, Verdict, link_key};
use crate::ledger;

/// What joins an asset to the asset of the same name at another bank.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Link {
    /// The asset.
    pub asset: Name,
    /// The other bank.
    pub bank: Element,
    /// What that bank can still pay to accounts here.
    pub headroom: Amount,
    /// The total that it has paid to them, modulo 2^128.
    pub credited: Amount,
    /// The total that they have paid to it and that is settled, modulo 2^128.
    pub settled: Amount,
    /// The key that signs the link's credits, refunds and settlements.
    pub owner: Element,
    /// The key of its record.
    pub home: Element,
    /// The lowest nonce above all that its owner has used.
    pub next_nonce: u64,
}

/// A note that this bank has sent or received.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Payment {
    /// The note's hash.
    pub hash: Element,
    /// The other bank.
    pub bank: Element,
    /// The account that paid, if that is here.
    pub from: Option<Name>,
    /// The note.
    pub note: Note,
    /// The last thing that this bank has done with it.
    pub state: Event,
    /// The sequence number of the request that did it.
    pub seq: u64,
    /// That request's id.
    pub id: Element,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct LinkQuery {
    asset: Name,
    /// The other bank's service id.
    bank: Element,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct LinksQuery {
    asset: Name,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct NoteQuery {
    /// The note's hash.
    note: Element,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct NotesQuery {
    /// The destination's service id.
    bank: Element,
    /// Leave out the debits before this sequence number.
    since: Option<u64>,
}

fn links_of(asset: &Name) -> Vec<u8> {
    format!("link\0{asset}\0").into()
}

fn link_entry(asset: &Name, bank: Element) -> Vec<u8> {
    [&links_of(asset)[..], &Hash::from(bank).0].concat()
}

fn note_entry(note: Element) -> Vec<u8> {
    [&b"note\0"[..], &Hash::from(note).0].concat()
}

fn open_to(bank: Element) -> Vec<u8> {
    [&b"open\0"[..], &Hash::from(bank).0].concat()
}

fn damaged() -> StateError {
    StateError("the index of links and notes is damaged".to_owned())
}

fn element(bytes: &[u8]) -> Result<Element, StateError> {
    bytes.try_into().ok().and_then(|bytes| Bytes(bytes).try_into().ok()).ok_or_else(damaged)
}

/// A link's two totals. They are 0 until it has an entry.
fn totals(entry: Option<Vec<u8>>) -> Option<[u128; 2]> {
    match entry.as_deref().unwrap_or(&[0; 32]).as_chunks() {
        (&[credited, settled], []) => Some([credited, settled].map(u128::from_be_bytes)),
        _ => None,
    }
}

pub(super) fn amend(
    operation: &Operation,
    execution: &Execution,
    entry: &mut Lookup<'_>,
) -> Vec<Amendment> {
    let mut changes = Vec::new();
    if let Some(Listing { note: hash, event, .. }) = Listing::from_words(&execution.emitted[..3]) {
        let latest = [&[event as u8][..], &execution.seq.to_be_bytes()].concat();
        changes.push((note_entry(hash), Some(latest)));
        let open = |bank, seq: u64| [&open_to(bank)[..], &seq.to_be_bytes()].concat();
        changes.extend(match operation {
            Operation::Debit { bank, .. } => {
                Some((open(*bank, execution.seq), Some(Hash::from(hash).0.to_vec())))
            }
            Operation::Refund { bank, note, .. } | Operation::Settle { bank, note, .. } => {
                Some((open(*bank, note.seq), None))
            }
            _ => None,
        });
    }
    if Outcome::from_response(&execution.response).is_none_or(|o| o.result != Verdict::Ok) {
        return changes;
    }

    // Damaged totals stay as they are, for the views to report. They must not stop the request.
    let mut add = |asset, bank, more: [u128; 2]| {
        let key = link_entry(asset, bank);
        let sum = |totals: [u128; 2]| [0, 1].map(|i| totals[i].wrapping_add(more[i]).to_be_bytes());
        totals(entry(&key)).map(|totals| (key, sum(totals).concat()))
    };
    let written = match operation {
        Operation::Link { asset, bank, .. } => add(asset, *bank, [0, 0]),
        Operation::Credit { bank, note, .. } => add(&note.asset, *bank, [note.amount.0, 0]),
        Operation::Settle { bank, note, .. } => add(&note.asset, *bank, [0, note.amount.0]),
        _ => None,
    };
    let names = operation.in_ledger().as_ref().map(ledger::views::index).unwrap_or_default();
    changes.extend(written.into_iter().chain(names).map(|(key, value)| (key, Some(value))));
    changes
}

pub(super) fn all() -> Vec<View> {
    let own = [
        View::new("/link", "A link", |state, LinkQuery { asset, bank }| {
            find_link(state, asset, bank)
        }),
        View::list("/links", "An asset's links", |state, query: LinksQuery, paging| {
            let asset = ledger::views::find_asset(state, query.asset)?.asset;
            let find = |bank: &[u8], _: &[u8]| find_link(state, asset.clone(), element(bank)?);
            paging.index(state, &links_of(&asset), find)
        }),
        View::new("/note", "A note", |state, NoteQuery { note }| find_payment(state, note)),
        View::list("/notes", "The notes to a bank that are still open, oldest first", open_notes),
    ];
    ledger::views::all().into_iter().chain(own).collect()
}

fn find_link(state: &dyn State, asset: Name, bank: Element) -> Result<Link, ViewError> {
    let home = link_key(&asset, bank);
    let missing = || ViewError::NotFound(format!("\"{asset}\" has no link to the bank {bank}"));
    let value = state.record(home)?.filter(|value| value[BANK] == bank.0).ok_or_else(missing)?;
    let totals = totals(state.entry(&link_entry(&asset, bank))?).ok_or_else(damaged)?;
    let ([credited, settled], headroom) = (totals.map(Amount), Amount(low_u128(value[AMOUNT])));
    let (owner, next_nonce) =
        (Element(value[OWNER]), NonceWindow::from_field(value[NONCES]).next());
    Ok(Link { asset, bank, headroom, credited, settled, owner, home: Element(home), next_nonce })
}

fn find_payment(state: &dyn State, hash: Element) -> Result<Payment, ViewError> {
    let missing = || ViewError::NotFound(format!("this bank has not seen the note {hash}"));
    let entry = state.entry(&note_entry(hash))?.ok_or_else(missing)?;
    let (event, seq) = entry.split_first().ok_or_else(damaged)?;
    let event = Event::from_code((*event).into()).ok_or_else(damaged)?;
    let seq = u64::from_be_bytes(seq.try_into().map_err(|_| damaged())?);

    let (id, latest) = operation_at(state, seq)?;
    let (first_seq, first) = match latest {
        Operation::Refund { note, .. } | Operation::Settle { note, .. } => {
            (note.seq, operation_at(state, note.seq)?.1)
        }
        _ => (seq, latest),
    };
    let (bank, from, note) = match first {
        Operation::Debit { asset, from, bank, to, amount, salt } => {
            (bank, Some(from), Note { seq: first_seq, to, asset, amount, salt })
        }
        Operation::Credit { bank, note, .. } | Operation::Return { bank, note, .. } => {
            (bank, None, note)
        }
        _ => Err(damaged())?,
    };
    Ok(Payment { hash, bank, from, note, state: event, seq, id })
}

fn operation_at(state: &dyn State, seq: u64) -> Result<(Element, Operation), StateError> {
    let (id, request) = state.request(seq)?;
    Ok((id, serde_json::from_str(request.operation.get()).map_err(|_| damaged())?))
}

fn open_notes(
    state: &dyn State,
    NotesQuery { bank, since }: NotesQuery,
    paging: &Paging,
) -> Result<Page<Payment>, ViewError> {
    let since = since.unwrap_or(0).to_be_bytes().to_vec();
    let start = paging.after().map_or(since, |after| [after, &[0]].concat());
    let rows = state.walk(&open_to(bank), &start, Order::Oldest);
    paging.page(rows, |_, hash| find_payment(state, element(&hash)?))
}
