//! Decodes the responses in a bank's receipts. See docs/protocol.md#the-payment-network.

use serde::{Deserialize, Serialize};
use strum::VariantArray;
use sumac_protocol::{
    F,
    encoding::{Amount, Element},
    field::low_u128,
};
use utoipa::ToSchema;

use crate::numbering::{into_number, verdict};

/// How a request ended. A refusal uses the nonce and changes nothing else, except that a credit
/// which is refused for `unknown_recipient` or `over_limit` returns its note.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, VariantArray)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The request took effect.
    Ok = 0,
    /// The amount exceeds an account's balance, what an asset has left to issue, or a link's headroom.
    InsufficientFunds = 1,
    /// The recipient has no account in this asset.
    UnknownRecipient = 2,
    /// The asset or account already exists.
    AlreadyExists = 3,
    /// This asset has no link to that bank. A bank never has a link to itself.
    UnknownBank = 4,
    /// The credit is for more than the link's headroom.
    OverLimit = 5,
    /// The note has been credited or returned before.
    DuplicateNote = 6,
    /// This bank did not send the note, or has refunded or settled it.
    UnknownNote = 7,
}

into_number!(Verdict => u64);

/// The result of a request to a bank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Outcome {
    /// How the request ended.
    pub result: Verdict,
    /// The signer's balance after the request. If an asset's owner signed, this is the amount that can
    /// still be issued. If a link's owner signed, this is the link's headroom.
    pub balance: Amount,
    /// The hash of the note that the request put in its batch's list, if it put one there.
    pub note: Option<Element>,
}

impl Outcome {
    /// Decodes the response in a bank's receipt. Returns `None` if the response is malformed.
    pub fn from_response(response: &[F]) -> Option<Self> {
        let &[status, balance, note] = response else { return None };
        let note = Some(Element(note)).filter(|note| *note != Element::default());
        Some(Self { result: verdict(status)?, balance: Amount(low_u128(balance)), note })
    }
}
