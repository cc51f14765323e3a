//! An Ethereum node's JSON-RPC.

use std::{ops::RangeInclusive, time::Duration};

use alloy_primitives::{Address, B256, Bytes, U64, U128};
use alloy_sol_types::{Revert, SolCall, SolError, SolEvent};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::{Value, json};
use sumac_auditor::http;

use crate::{ChainError, Result};

const MAX_ANSWER_BYTES: u64 = 64 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);

/// The most blocks in one question about logs. A node that refuses is asked about half as many.
const MAX_LOG_BLOCKS: u64 = 10_000;

/// A node. It does not print, for its URL often holds a secret.
#[derive(Clone)]
pub struct Node {
    url: String,
    agent: ureq::Agent,
    plain_http: bool,
}

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Block {
    #[serde(deserialize_with = "quantity")]
    pub number: u64,
    #[serde(deserialize_with = "quantity")]
    pub timestamp: u64,
    #[serde(rename = "baseFeePerGas")]
    pub base_fee: U128,
}

/// What came of a transaction.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Receipt {
    pub transaction_hash: B256,
    #[serde(deserialize_with = "quantity")]
    pub gas_used: u64,
    #[serde(deserialize_with = "quantity")]
    pub status: u64,
    pub contract_address: Option<Address>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Log {
    topics: Vec<B256>,
    data: Bytes,
    pub block_number: U64,
    pub transaction_index: U64,
}

impl Log {
    pub fn is<Event: SolEvent>(&self) -> bool {
        self.topics.first() == Some(&Event::SIGNATURE_HASH)
    }

    pub fn decode<Event: SolEvent>(&self) -> Result<Event> {
        Event::decode_raw_log(self.topics.iter().copied(), &self.data)
            .map_err(|_| ChainError::Malformed("a log"))
    }
}

#[derive(Deserialize)]
pub(crate) struct Transaction {
    pub from: Address,
    pub to: Option<Address>,
    #[serde(deserialize_with = "quantity")]
    pub nonce: u64,
    pub input: Bytes,
}

fn quantity<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    Ok(U64::deserialize(deserializer)?.to())
}

/// A block's number as JSON-RPC writes it.
pub(crate) fn at(block: u64) -> Value {
    json!(U64::from(block))
}

impl Node {
    /// The node at `url`. Nothing is sent yet.
    pub fn new(url: &str) -> Self {
        Self { url: url.to_owned(), agent: http::agent(), plain_http: http::plain_http() }
    }

    /// Says whether a key in its URL may go over plain HTTP to another host. The default is
    /// `SUMAC_PLAIN_HTTP`, or false.
    #[must_use]
    pub fn with_plain_http(self, plain_http: bool) -> Self {
        Self { plain_http, ..self }
    }

    /// Fails if a call would expose a key. Providers put theirs in the URL's user, path or query.
    pub fn require_confidential(&self) -> Result<()> {
        let after_scheme = self.url.split_once("://").map_or(&*self.url, |(_, rest)| rest);
        let may_hold_key = after_scheme.trim_end_matches('/').contains(['@', '/', '?']);
        http::require_confidential(&self.url, self.plain_http || !may_hold_key).map_err(|error| {
            ChainError::Host(format!("the Ethereum node's URL may hold a token, and {error}"))
        })
    }

    pub(crate) fn ask<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<T> {
        self.require_confidential()?;
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let request = self.agent.post(&self.url).config().timeout_global(Some(TIMEOUT)).build();
        let sent = request.content_type("application/json").send(body.to_string());
        let mut response = sent.map_err(failure)?;
        let bytes = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec();
        let mut answer: Value = serde_json::from_slice(&bytes.map_err(failure)?)
            .map_err(|_| ChainError::Refused(format!("{}, and no JSON", response.status())))?;
        match answer.get_mut("result").map(Value::take) {
            _ if !answer["error"].is_null() => Err(refusal(&answer["error"])),
            Some(result) => T::deserialize(result).map_err(|_| ChainError::Malformed("an answer")),
            None => Err(ChainError::Malformed("an answer")),
        }
    }

    /// The chain's id.
    pub fn chain(&self) -> Result<u64> {
        Ok(self.ask::<U64>("eth_chainId", json!([]))?.to())
    }

    /// `tag` is `latest` or `finalized`.
    pub(crate) fn block(&self, tag: &str) -> Result<Block> {
        self.ask("eth_getBlockByNumber", json!([tag, false]))
    }

    pub(crate) fn nonce(&self, account: Address, block: Value) -> Result<u64> {
        Ok(self.ask::<U64>("eth_getTransactionCount", json!([account, block]))?.to())
    }

    /// What `call` returns in the latest block.
    pub fn view<Call: SolCall>(&self, contract: Address, call: &Call) -> Result<Call::Return> {
        self.view_at(json!("latest"), contract, call)
    }

    pub(crate) fn view_at<Call: SolCall>(
        &self,
        block: Value,
        contract: Address,
        call: &Call,
    ) -> Result<Call::Return> {
        let call = json!({"to": contract, "data": Bytes::from(call.abi_encode())});
        match self.ask::<Bytes>("eth_call", json!([call, block]))? {
            output if output.is_empty() => Err(ChainError::NotDeployed(contract)),
            output => {
                Call::abi_decode_returns(&output).map_err(|_| ChainError::Malformed("a value"))
            }
        }
    }

    /// The gas that a transaction needs, or why it would fail.
    pub(crate) fn estimate(
        &self,
        block: u64,
        from: Address,
        to: Option<Address>,
        data: &Bytes,
    ) -> Result<u64> {
        let call = json!({"from": from, "to": to, "data": data});
        Ok(self.ask::<U64>("eth_estimateGas", json!([call, at(block)]))?.to())
    }

    /// Hands `visit` the logs of `contract` with one of these `events`, oldest first.
    pub(crate) fn logs(
        &self,
        contract: Address,
        events: &[B256],
        blocks: RangeInclusive<u64>,
        mut visit: impl FnMut(Log) -> Result<()>,
    ) -> Result<()> {
        let ((mut from, last), mut span) = (blocks.into_inner(), MAX_LOG_BLOCKS);
        while from <= last {
            let to = last.min(from.saturating_add(span - 1));
            let filter = json!({
                "address": contract, "topics": [events], "fromBlock": at(from), "toBlock": at(to),
            });
            match self.ask::<Vec<Log>>("eth_getLogs", json!([filter])) {
                Err(ChainError::Refused(_)) if to > from => span = (to - from).div_ceil(2),
                logs => {
                    logs?.into_iter().try_for_each(&mut visit)?;
                    let Some(next) = to.checked_add(1) else { break };
                    (from, span) = (next, MAX_LOG_BLOCKS.min(span + span.div_ceil(4)));
                }
            }
        }
        Ok(())
    }
}

fn failure(error: ureq::Error) -> ChainError {
    match error {
        ureq::Error::BodyExceedsLimit(_) => ChainError::Refused("too much at once".to_owned()),
        ureq::Error::BadUri(_) | ureq::Error::Http(_) => {
            ChainError::Unreachable("its URL is not one of http or https".to_owned())
        }
        error => ChainError::Unreachable(error.to_string()),
    }
}

/// A node's words are shown to people, so their length and their control characters are cut.
fn refusal(error: &Value) -> ChainError {
    let plain = |text: &str| text.chars().filter(|c| !c.is_control()).take(300).collect();
    let message = error["message"].as_str().unwrap_or("an error");
    match Bytes::deserialize(&error["data"]).ok().and_then(|data| Revert::abi_decode(&data).ok()) {
        Some(revert) => ChainError::Reverted(plain(&revert.reason)),
        None if message.contains("revert") => ChainError::Reverted(plain(message)),
        None => ChainError::Refused(plain(message)),
    }
}
