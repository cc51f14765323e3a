//! An Ethereum node's JSON-RPC.

mod answer;
mod logs;

use std::{sync::Arc, time::Duration};

use alloy_primitives::{Address, B256, Bytes, U64, U128, U256};
use alloy_sol_types::SolCall;
use backon::{BackoffBuilder, ExponentialBuilder};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::{Value, json};
use sumac_host::http;

use crate::{ChainError, Clock, Result, clock::SystemClock};

pub(crate) use answer::Delivery;
pub(crate) use logs::Pager;

const MAX_ANSWER_BYTES: u64 = 64 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);

/// A call that meets a rate limit is made again after 1, 2, 4, 8, 16 and 32 seconds.
const BACK_OFF: ExponentialBuilder = ExponentialBuilder::new().with_max_times(6);

/// The longest pause that a node's `Retry-After` header can ask for.
const MAX_RETRY_AFTER_SECONDS: u64 = 60;

/// A client of an Ethereum node. It cannot be printed, because its URL often holds a secret.
#[derive(Clone)]
pub struct Node {
    url: String,
    agent: ureq::Agent,
    plain_http: bool,
    pub(crate) clock: Arc<dyn Clock>,
}

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Block {
    #[serde(deserialize_with = "quantity")]
    pub number: u64,
    #[serde(deserialize_with = "quantity")]
    pub timestamp: u64,
    #[serde(rename = "gasLimit", deserialize_with = "quantity")]
    pub gas_limit: u64,
    #[serde(rename = "baseFeePerGas", deserialize_with = "quantity")]
    pub base_fee: u128,
}

/// The outcome of a transaction that is mined.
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
pub(crate) struct Transaction {
    pub from: Address,
    pub to: Option<Address>,
    #[serde(default, deserialize_with = "quantity")]
    pub nonce: u64,
    pub input: Bytes,
}

/// Reads a number as JSON-RPC writes it. It fails unless the number fits `T`.
fn quantity<'de, D: Deserializer<'de>, T: TryFrom<U128>>(input: D) -> Result<T, D::Error> {
    T::try_from(U128::deserialize(input)?)
        .map_err(|_| serde::de::Error::custom("too large a number"))
}

/// A block's number as JSON-RPC writes it.
pub(crate) fn at(block: u64) -> Value {
    json!(U64::from(block))
}

impl Node {
    /// Creates a client of the node at `url`. Nothing is sent yet.
    pub fn new(url: &str) -> Self {
        let clock = Arc::new(SystemClock);
        Self { url: url.to_owned(), agent: http::agent(), plain_http: http::plain_http(), clock }
    }

    /// Sets the clock by which the client backs off from a rate limit, and waits for a transaction.
    #[must_use]
    pub fn with_clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// Says whether a key in the node's URL may go over plain HTTP to another host. The default is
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

    /// Makes a call, and repeats it after a growing pause for as long as it meets a rate limit.
    pub(crate) fn ask<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<T> {
        self.require_confidential()?;
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let mut pauses = BACK_OFF.build();
        loop {
            let (answer, retry_after) = self.post(&body).map_err(answer::failure)?;
            if let (Err(ChainError::RateLimited), Some(pause)) = (&answer, pauses.next()) {
                let asked = Duration::from_secs(retry_after.min(MAX_RETRY_AFTER_SECONDS));
                if self.clock.sleep(pause.max(asked)) {
                    continue;
                }
            }
            return T::deserialize(answer?).map_err(|_| ChainError::Malformed("an answer"));
        }
    }

    /// Returns the answer, and the seconds in its `Retry-After` header or 0.
    fn post(&self, body: &Value) -> Result<(Result<Value>, u64), ureq::Error> {
        let request = self.agent.post(&self.url).config().timeout_global(Some(TIMEOUT)).build();
        let mut response = request.content_type("application/json").send(body.to_string())?;
        let header = response.headers().get("retry-after");
        let retry_after = header.and_then(|value| value.to_str().ok()?.parse().ok());
        let bytes = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec()?;
        Ok((answer::result(response.status().as_u16(), &bytes), retry_after.unwrap_or(0)))
    }

    /// Asks the node for its chain's id.
    pub fn chain(&self) -> Result<u64> {
        Ok(self.ask::<U64>("eth_chainId", json!([]))?.to())
    }

    /// Reads the block that `tag` names, which is `latest` or `finalized`.
    pub(crate) fn block(&self, tag: &str) -> Result<Block> {
        self.ask("eth_getBlockByNumber", json!([tag, false]))
    }

    /// The first block from `first` to `last` that is not older than `timestamp`, which `last` is not.
    pub(crate) fn first_block_since(&self, timestamp: u64, first: u64, last: u64) -> Result<u64> {
        // The block is usually a recent one, so the steps back from `last` start small and double.
        let (mut low, mut high, mut step) = (first, last, 1_u64);
        while low < high {
            let probe = high - step.min((high - low).div_ceil(2));
            let block: Block = self.ask("eth_getBlockByNumber", json!([at(probe), false]))?;
            if block.timestamp >= timestamp {
                high = probe;
            } else {
                low = probe + 1;
            }
            step = step.saturating_mul(2);
        }
        Ok(high)
    }

    /// The transactions of a block that is known to have some.
    pub(crate) fn transactions(&self, block: u64) -> Result<Vec<Transaction>> {
        #[derive(Deserialize)]
        struct Body {
            transactions: Vec<Transaction>,
        }
        let body: Option<Body> = self.ask("eth_getBlockByNumber", json!([at(block), true]))?;
        let transactions = body.map(|body| body.transactions).filter(|list| !list.is_empty());
        transactions.ok_or_else(|| ChainError::Pruned(format!("the transactions of block {block}")))
    }

    /// The ether of `account`, in wei.
    pub(crate) fn balance(&self, account: Address, block: Block) -> Result<u128> {
        Ok(self.ask::<U256>("eth_getBalance", json!([account, at(block.number)]))?.saturating_to())
    }

    pub(crate) fn nonce(&self, account: Address, block: Value) -> Result<u64> {
        Ok(self.ask::<U64>("eth_getTransactionCount", json!([account, block]))?.to())
    }

    /// Returns the result of `call` to `contract` in the latest block, and sends no transaction.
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

    /// Sends a signed transaction. An error means that the node has surely not taken it.
    pub(crate) fn send(&self, signed: &Bytes) -> Result<Delivery> {
        answer::delivery(self.ask("eth_sendRawTransaction", json!([signed])))
    }

    /// The receipt of a transaction, if it is mined and the node still has it.
    pub(crate) fn receipt(&self, hash: B256) -> Result<Option<Receipt>> {
        match self.ask("eth_getTransactionReceipt", json!([hash])) {
            Err(ChainError::Pruned(_)) => Ok(None),
            receipt => receipt,
        }
    }
}
