//! What an answer from a node, or from a gateway before it, means.
//!
//! Providers share few error codes: Infura's -32005 is both a rate limit and too many logs. So most
//! errors are told apart by their words.

use alloy_primitives::{B256, Bytes};
use alloy_sol_types::{Revert, SolError};
use serde::Deserialize;
use serde_json::Value;
use ureq::Timeout;

use crate::{ChainError, Result};

/// The code with which geth and reth say that they have pruned what is asked for.
const PRUNED: i64 = 4444;

const RATE_LIMITS: &[&str] = &[
    "rate limit",
    "rate exceeded",
    "too many requests",
    "request limit",
    "request count",
    "per second",
];

const TIMEOUTS: &[&str] = &["timeout", "timed out", "deadline exceeded"];

/// The refusals that show that a transaction has not entered the node's pool. "Nonce too low" is not
/// among them: a gateway that sends twice gets it for a transaction that has just been mined.
const REJECTIONS: &[&str] = &[
    "insufficient funds",
    "exceeds the configured cap",
    "underpriced",
    "less than block base fee",
    "intrinsic gas",
    "gas limit",
    "oversized",
    "HTTP status 401",
    "HTTP status 403",
    "HTTP status 413",
];

/// What came of sending a transaction that was not rejected.
pub(crate) enum Delivery {
    /// The node has the transaction, now or from before.
    Taken,
    /// The node keeps another transaction with the same nonce, which offers about as much or more.
    Outbid,
    /// The transaction may have arrived or not. Only the chain can tell.
    Unknown(ChainError),
}

/// The result in an answer with this HTTP status.
pub(super) fn result(status: u16, body: &[u8]) -> Result<Value> {
    let mut answer: Value = serde_json::from_slice(body).unwrap_or_default();
    let error = match status {
        429 => ChainError::RateLimited,
        _ if !answer["error"].is_null() => error(&answer["error"]),
        200..300 => {
            let result = answer.get_mut("result").map(Value::take);
            return result.ok_or(ChainError::Malformed("an answer"));
        }
        _ => ChainError::Refused(format!("HTTP status {status}")),
    };
    Err(match (status, error) {
        // These come from a gateway, which does not know what the node did.
        (408 | 500.., ChainError::Refused(words)) => ChainError::Unanswered(words),
        (_, error) => error,
    })
}

/// A node's words are shown to people, so their length and their control characters are cut.
fn error(error: &Value) -> ChainError {
    let plain = |text: &str| text.chars().filter(|c| !c.is_control()).take(300).collect::<String>();
    let data = Bytes::deserialize(&error["data"]).unwrap_or_default();
    if let Ok(revert) = Revert::abi_decode(&data) {
        return ChainError::Reverted(plain(&revert.reason));
    }
    let words = plain(error["message"].as_str().or(error.as_str()).unwrap_or("an error"));
    if says(&words, &["revert"]) {
        ChainError::Reverted(words)
    } else if error["code"] == 429 || says(&words, RATE_LIMITS) {
        ChainError::RateLimited
    } else if error["code"] == PRUNED || says(&words, &["pruned"]) {
        ChainError::Pruned(format!("old blocks ({words})"))
    } else if says(&words, TIMEOUTS) {
        ChainError::Unanswered(words)
    } else {
        ChainError::Refused(words)
    }
}

/// Why no answer came.
pub(super) fn failure(error: ureq::Error) -> ChainError {
    match error {
        ureq::Error::BodyExceedsLimit(_) => ChainError::Refused("too much at once".to_owned()),
        ureq::Error::BadUri(_) | ureq::Error::Http(_) => {
            ChainError::Unreachable("its URL is not one of http or https".to_owned())
        }
        ureq::Error::Timeout(stage) if !matches!(stage, Timeout::Resolve | Timeout::Connect) => {
            ChainError::Unanswered(error.to_string())
        }
        error => ChainError::Unreachable(error.to_string()),
    }
}

/// What the answer to `eth_sendRawTransaction` shows. It is an error only for a sure rejection.
pub(super) fn delivery(answer: Result<B256>) -> Result<Delivery> {
    let Err(error) = answer else { return Ok(Delivery::Taken) };
    match &error {
        ChainError::Refused(words) if says(words, &["already known"]) => Ok(Delivery::Taken),
        ChainError::Refused(words) if says(words, &["replacement"]) => Ok(Delivery::Outbid),
        ChainError::Refused(words) if says(words, REJECTIONS) => Err(error),
        _ => Ok(Delivery::Unknown(error)),
    }
}

/// Whether `words` has one of `phrases`, whatever their case and spacing.
fn says(words: &str, phrases: &[&str]) -> bool {
    let bare = |text: &str| text.to_lowercase().replace([' ', '-', '_'], "");
    phrases.iter().any(|phrase| bare(words).contains(&bare(phrase)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_answer_is_told_from_a_node_that_is_not_there() {
        let [slow, absent] =
            [Timeout::Global, Timeout::Connect].map(|stage| failure(ureq::Error::Timeout(stage)));
        assert!(matches!(slow, ChainError::Unanswered(_)));
        assert!(matches!(absent, ChainError::Unreachable(_)));
    }
}
