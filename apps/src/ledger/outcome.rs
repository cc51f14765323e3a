//! Decodes the responses in the ledger's receipts. See docs/protocol.md#the-ledger.

use serde::{Deserialize, Serialize};
use strum::VariantArray;
use sumac_protocol::{F, encoding::Amount, field::low_u128};
use utoipa::ToSchema;

use crate::numbering::{into_number, verdict};

/// How a request ended. Every verdict except `ok` is a refusal, which only uses up the nonce.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, VariantArray)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The request took effect.
    Ok = 0,
    /// The payer has less than the amount, or the asset has less than that left to issue.
    InsufficientFunds = 1,
    /// The recipient has no account in this asset.
    UnknownRecipient = 2,
    /// The asset or account already exists.
    AlreadyExists = 3,
    /// No hold of this number is open from this payer to this payee, in this asset.
    UnknownHold = 4,
    /// The hold has expired, so it can only be released or voided, or a new hold would be expired already.
    HoldExpired = 5,
    /// The hold has not expired, so it cannot be released yet.
    HoldNotExpired = 6,
    /// The capture is for more than the hold has.
    ExceedsHold = 7,
    /// Another leg of the group was refused.
    GroupFailed = 8,
}

into_number!(Verdict => u64);

/// The result of a request to the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Outcome {
    /// How the request ended.
    pub result: Verdict,
    /// The signer's balance after the request, excluding funds on hold. If an asset's owner signed, this
    /// is the amount that can still be issued.
    pub balance: Amount,
}

impl Outcome {
    /// Decodes a ledger's response, or a bank's response to one of the ledger's operations.
    pub fn from_response(response: &[F]) -> Option<Self> {
        let &[status, balance, ..] = response else { return None };
        Some(Self { result: verdict(status)?, balance: Amount(low_u128(balance)) })
    }
}
