//! Decodes the responses in the token's receipts. See docs/ethereum.md#layouts-version-1.

use serde::{Deserialize, Serialize};
use strum::VariantArray;
use sumac_protocol::{F, encoding::Amount, field::low_u128};
use utoipa::ToSchema;

use crate::numbering::{into_number, verdict};

/// How a request ended. A refusal changes no balance and no key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, VariantArray)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The request took effect.
    Ok = 0,
    /// The account has less than the amount.
    InsufficientFunds = 1,
    /// The recipient's balance would exceed 2^128 − 1. Such a deposit is paid back.
    TooLarge = 2,
}

into_number!(Verdict => u64);

/// The result of a request to the token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Outcome {
    /// How the request ended.
    pub result: Verdict,
    /// The account's balance after the request.
    pub balance: Amount,
    /// The amount that the contract will pay out for the request.
    pub paid_out: Amount,
}

impl Outcome {
    pub(super) fn from_response(response: &[F]) -> Option<Self> {
        let &[status, balance, paid_out] = response else { return None };
        let [balance, paid_out] = [balance, paid_out].map(|field| Amount(low_u128(field)));
        Some(Self { result: verdict(status)?, balance, paid_out })
    }
}
