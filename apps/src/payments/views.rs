//! Views of links and notes. Assets and accounts have the ledger's views.

use serde::{Deserialize, Serialize};
use sumac_framework::app::{Order, Page, Paging, State, StateError, View, ViewError};
use sumac_protocol::{
    encoding::{Amount, Bytes, Element},
    name::Name,
};
use utoipa::{IntoParams, ToSchema};

use super::{
    index::{link_entry, links_of, note_entry, open_to, totals},
    list::Event,
    operation::{Note, Operation},
    records::{BANK, link_key},
};
use crate::{
    ledger,
    views::{AssetQuery, unpack_home},
};

/// A link, which joins an asset to the asset of the same name at another bank.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Link {
    /// The asset's name.
    pub asset: Name,
    /// The other bank's service id.
    pub bank: Element,
    /// The amount that the other bank can still pay to accounts at this bank.
    pub headroom: Amount,
    /// The total that the other bank has paid to accounts at this bank, modulo 2^128.
    pub credited: Amount,
    /// The settled total that accounts at this bank have paid to the other bank, modulo 2^128.
    pub settled: Amount,
    /// The public key that signs the link's credits, refunds and settlements.
    pub owner: Element,
    /// The key of the link's record.
    pub home: Element,
    /// The lowest nonce above every nonce that the link's owner has used.
    pub next_nonce: u64,
}

/// A note that this bank has sent or received.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Payment {
    /// The note's hash.
    pub hash: Element,
    /// The other bank's service id.
    pub bank: Element,
    /// The account that paid, if that account is at this bank.
    pub from: Option<Name>,
    /// The note's contents.
    pub note: Note,
    /// The last thing that this bank has done with the note.
    pub state: Event,
    /// The sequence number of the request that put the note in this state.
    pub seq: u64,
    /// The id of the request that put the note in this state.
    pub id: Element,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct LinkQuery {
    asset: Name,
    /// The other bank's service id.
    bank: Element,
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
    /// Leaves out the debits before this sequence number.
    since: Option<u64>,
}

fn damaged() -> StateError {
    StateError("the index of links and notes is damaged".to_owned())
}

fn element(bytes: &[u8]) -> Result<Element, StateError> {
    bytes.try_into().ok().and_then(|bytes| Bytes(bytes).try_into().ok()).ok_or_else(damaged)
}

pub(super) fn all() -> Vec<View> {
    let own = [
        View::new("/link", "A link", |state, LinkQuery { asset, bank }| {
            find_link(state, asset, bank)
        }),
        View::list("/links", "An asset's links", |state, query: AssetQuery, paging| {
            let asset = ledger::views::find_asset(state, query.asset)?.asset;
            let find = |bank: &[u8], _: &[u8]| find_link(state, asset.clone(), element(bank)?);
            paging.index(state, &links_of(&asset), find)
        }),
        View::new("/note", "A note", |state, NoteQuery { note }| find_payment(state, note)),
        View::list("/notes", "The notes to a bank that are still open, oldest first", open_notes),
    ];
    ledger::views::assets_and_accounts().into_iter().chain(own).collect()
}

fn find_link(state: &dyn State, asset: Name, bank: Element) -> Result<Link, ViewError> {
    let home = link_key(&asset, bank);
    let missing = || ViewError::NotFound(format!("\"{asset}\" has no link to the bank {bank}"));
    let value = state.record(home)?.filter(|value| value[BANK] == bank.0).ok_or_else(missing)?;
    let totals = totals(state.entry(&link_entry(&asset, bank))?).ok_or_else(damaged)?;
    let [credited, settled] = totals.map(Amount);
    let (owner, next_nonce, headroom) = unpack_home(&value);
    Ok(Link { asset, bank, headroom, credited, settled, owner, home: Element(home), next_nonce })
}

fn find_payment(state: &dyn State, hash: Element) -> Result<Payment, ViewError> {
    let missing = || ViewError::NotFound(format!("this bank has not seen the note {hash}"));
    let entry = state.entry(&note_entry(hash))?.ok_or_else(missing)?;
    let (event, seq) = entry.split_first().ok_or_else(damaged)?;
    let event = Event::from_repr((*event).into()).ok_or_else(damaged)?;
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
