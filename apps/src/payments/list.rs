//! A batch's published list of notes, and the constraint that it matches the notes of the batch's slots.
//!
//! A listing is three words: the note's hash, the other bank's id, and `event + 8·epoch`. A batch's
//! listings are sorted, so they show no slot and no order. With challenges `z` and `γ`, the circuit
//! computes `y = Π (z − note − γ·bank − γ²·(event + 8·epoch))` over its slots, and the verifier
//! over the list. Two different multisets give different polynomials in `z` and `γ`.
//!
//! Both multisets are fixed before the challenges: the challenges hash the list and the receipt tree's
//! root, and each leaf binds its slot's listing through the request's id, and the status and the note in
//! the response.
//!
//! See docs/protocol.md#the-payment-network.

use serde::{Deserialize, Serialize};
use strum::{Display, FromRepr};
use sumac_circuits::{
    api::{Bit, Num},
    slot::Slot,
};
use sumac_framework::app::Emitted;
use sumac_protocol::{
    F,
    encoding::{Element, Transcript, scalars},
    field::low_u128,
    request::MAX_COUNTER,
    service::Publication,
};
use utoipa::ToSchema;

use super::request::Request;

/// The number of public inputs that a bank adds to a batch: the challenges `z`, `γ` and the product `y`.
pub(super) const INPUTS: usize = 3;

const WORDS: usize = 3;
const EPOCH_FACTOR: u64 = 8;

/// What a bank did with a note.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, FromRepr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Event {
    /// The source took the amount from the payer.
    Debited = 1,
    /// The destination gave the amount to the recipient.
    Credited = 2,
    /// The destination did not pay the recipient, and never will.
    Returned = 3,
    /// The source gave the amount back to the payer, because the note was returned.
    Refunded = 4,
    /// The source gave the amount to its link, because the note was credited.
    Settled = 5,
}

impl Event {
    /// The event that the other bank must have listed for the note before this one. A debit has none.
    pub fn cause(self) -> Option<Self> {
        match self {
            Self::Debited => None,
            Self::Credited | Self::Returned => Some(Self::Debited),
            Self::Refunded => Some(Self::Returned),
            Self::Settled => Some(Self::Credited),
        }
    }
}

/// An entry in a batch's list: a note, and what the bank did with the note.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listing {
    /// The note's hash.
    pub note: Element,
    /// What the batch did with the note.
    pub event: Event,
    /// The note's other bank. A debit lists 0.
    pub bank: Element,
    /// The other bank's epoch that the signer cites for the event's cause. A debit lists 0.
    pub epoch: u64,
}

impl Listing {
    /// Decodes a listing from three words. Returns `None` if they are not a valid listing.
    pub(super) fn from_words(words: &[F]) -> Option<Self> {
        let &[note, bank, packed] = words else { return None };
        let low = low_u128(packed) as u64;
        let (event, epoch) = (Event::from_repr((low % EPOCH_FACTOR) as usize)?, low / EPOCH_FACTOR);
        let listing = Self { note: Element(note), event, bank: Element(bank), epoch };
        (F::from(low) == packed && epoch <= MAX_COUNTER).then_some(listing)
    }
}

/// Decodes the listings in a batch's `data`. Accepts only the canonical form: sorted, with no repeats.
pub fn listings(batch: Publication<'_>) -> Result<Vec<Listing>, String> {
    let words = scalars(batch.data);
    if words.len() > WORDS * batch.count as usize {
        return Err("it lists more notes than it has requests".to_owned());
    }
    if !words.chunks(WORDS).is_sorted_by(|a, b| order(a) < order(b)) {
        return Err("its notes are out of order, or one is listed twice".to_owned());
    }
    let listings: Option<_> = words.chunks(WORDS).map(Listing::from_words).collect();
    listings.ok_or_else(|| "its list of notes is malformed".to_owned())
}

fn order(words: &[F]) -> Vec<[u8; 32]> {
    words.iter().map(F::to_bytes_be).collect()
}

/// Emits a slot's listing for [`finish`]: the listing of whichever of `events` happened, or zeros if
/// none did. Returns the listing's first word, which is the note's hash or 0.
pub(super) fn emit<'c, const N: usize>(
    slot: &mut Slot<'c, '_>,
    request: &Request<'c>,
    events: [(Bit<'c>, Event); N],
) -> Num<'c> {
    // At most one of `events` happens, so `listed` and `cites` are bits.
    let sum = |weight: fn(Event) -> u64| {
        let terms = events.iter().map(|&(happened, event)| happened * weight(event));
        terms.fold(slot.cs().constant(0), |sum, term| sum + term)
    };
    let (listed, cites) = (sum(|_| 1), sum(|event| event.cause().is_some().into()));
    let packed = sum(|event| event as u64) + cites * request.epoch * EPOCH_FACTOR;
    let note = listed * request.note;
    slot.emit(&[note, cites * request.bank, packed, listed]);
    note
}

pub(super) fn data(emitted: &[Vec<F>]) -> Vec<F> {
    let listed = emitted.iter().filter(|values| values[WORDS] != F::default());
    let mut listings: Vec<_> = listed.map(|values| &values[..WORDS]).collect();
    listings.sort_by_cached_key(|words| order(words));
    listings.concat()
}

pub(super) fn inputs(batch: Publication<'_>) -> Result<Vec<F>, String> {
    listings(batch)?;
    let transcript = Transcript::new("sumac/payments/list").element(batch.receipts.0);
    let transcript = transcript.list(batch.data, |transcript, word| transcript.element(word.0));
    let [z, gamma] = [0, 1].map(|index| transcript.clone().number(index).finish_in_field());
    let factor = |words: &[Element]| z - words[0].0 - gamma * (words[1].0 + gamma * words[2].0);
    Ok(vec![z, gamma, batch.data.chunks(WORDS).map(factor).product()])
}

pub(super) fn finish<'c>(emitted: &[Emitted<'c>], inputs: &[Num<'c>]) {
    let [z, gamma, y] = inputs[..] else { unreachable!("three inputs") };
    let product = emitted.iter().fold(z.cs().constant(1), |product, Emitted { active, values }| {
        let [note, bank, packed, listed] = values[..] else { unreachable!("four values") };
        let factor = z - note - gamma * (bank + gamma * packed);
        product * ((*active * listed) * (factor - 1) + 1)
    });
    product.enforce_equal("a batch lists just the notes that it handled", y);
}
