//! As much of Ethereum's JSON-RPC as this crate uses.

use alloy_primitives::{Address, B256, Bytes, U64};
use revm::context::result::ExecutionResult;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::ledger::{BLOCK_GAS, CHAIN_ID, Ledger, Mined, TIP};
use crate::node::at;

/// The most blocks in a question about logs. Public nodes have such limits too.
const MAX_LOG_BLOCKS: u64 = 64;

/// The result, or the error object.
type Answer<T = Value> = Result<T, Value>;

pub(super) fn answer(ledger: &mut Ledger, request: &Value) -> Value {
    let method = request["method"].as_str().unwrap_or_default();
    match dispatch(ledger, method, &request["params"][0], &request["params"][1]) {
        Ok(result) => json!({"jsonrpc": "2.0", "id": request["id"], "result": result}),
        Err(error) => json!({"jsonrpc": "2.0", "id": request["id"], "error": error}),
    }
}

fn dispatch(ledger: &mut Ledger, method: &str, first: &Value, second: &Value) -> Answer {
    Ok(match method {
        "eth_chainId" => at(CHAIN_ID),
        "eth_maxPriorityFeePerGas" => at(TIP),
        "eth_getBlockByNumber" => describe(ledger, block(ledger, first)?, second == true),
        "eth_getBalance" => json!(ledger.balance(block(ledger, second)?, parse(first)?)),
        "eth_getTransactionCount" if second == "pending" => at(ledger.pending_nonce(parse(first)?)),
        "eth_getTransactionCount" => at(ledger.nonce(block(ledger, second)?, parse(first)?)),
        "eth_call" => json!(call(ledger, first, second)?.output()),
        "eth_estimateGas" => {
            let gas = *call(ledger, first, second)?.gas();
            at(gas.total_gas_spent().max(gas.floor_gas()))
        }
        "eth_sendRawTransaction" => json!(ledger.receive(parse(first)?).map_err(refusal)?),
        "eth_getTransactionReceipt" => {
            let hash: B256 = parse(first)?;
            let mut mined = ledger.blocks.iter().rev().flat_map(|block| &block.transactions);
            json!(mined.find(|mined| mined.hash == hash).map(receipt))
        }
        "eth_getLogs" => logs(ledger, first)?,
        _ => return Err(json!({"code": -32601, "message": "the test chain has no such method"})),
    })
}

fn refusal(message: impl ToString) -> Value {
    json!({"code": -32000, "message": message.to_string()})
}

fn parse<T: DeserializeOwned>(value: &Value) -> Answer<T> {
    T::deserialize(value).map_err(refusal)
}

fn block(ledger: &Ledger, name: &Value) -> Answer<u64> {
    let number = match name.as_str() {
        None | Some("latest") => ledger.head(),
        Some("finalized") => ledger.last_final(),
        Some(_) => parse::<U64>(name)?.to(),
    };
    (number <= ledger.head()).then_some(number).ok_or_else(|| refusal("header not found"))
}

fn describe(ledger: &Ledger, number: u64, in_full: bool) -> Value {
    let block = &ledger.blocks[number as usize];
    let transaction = |t: &Mined| match in_full {
        true => json!({"from": t.from, "to": t.to, "nonce": at(t.nonce), "input": t.data}),
        false => json!(t.hash),
    };
    json!({
        "number": at(number), "timestamp": at(block.timestamp),
        "gasLimit": at(BLOCK_GAS), "baseFeePerGas": at(block.base_fee),
        "transactions": Vec::from_iter(block.transactions.iter().map(transaction)),
    })
}

fn call(ledger: &Ledger, call: &Value, at: &Value) -> Answer<ExecutionResult> {
    let from = parse::<Option<Address>>(&call["from"])?.unwrap_or_default();
    let (to, data): (Option<Address>, Bytes) = (parse(&call["to"])?, parse(&call["data"])?);
    match ledger.call(block(ledger, at)?, from, to.into(), data).map_err(refusal)? {
        ExecutionResult::Revert { output, .. } => {
            Err(json!({"code": 3, "message": "execution reverted", "data": output}))
        }
        ExecutionResult::Halt { reason, .. } => Err(refusal(format!("{reason:?}"))),
        success => Ok(success),
    }
}

fn receipt(mined: &Mined) -> Value {
    json!({
        "transactionHash": mined.hash,
        "gasUsed": at(mined.gas),
        "status": at(mined.succeeded.into()),
        "contractAddress": mined.to.is_none().then(|| mined.from.create(mined.nonce)),
    })
}

fn logs(ledger: &Ledger, filter: &Value) -> Answer {
    let (from, to) = (block(ledger, &filter["fromBlock"])?, block(ledger, &filter["toBlock"])?);
    if to >= from + MAX_LOG_BLOCKS {
        return Err(refusal("the range of blocks is too wide"));
    }
    let (address, events): (Address, Vec<B256>) =
        (parse(&filter["address"])?, parse(&filter["topics"][0])?);
    let mut found = Vec::new();
    for number in from..=to {
        for (mined, index) in ledger.blocks[number as usize].transactions.iter().zip(0..) {
            let wanted = mined.logs.iter().filter(|log| {
                log.address == address && log.topics().first().is_some_and(|t| events.contains(t))
            });
            found.extend(wanted.map(|log| {
                json!({
                    "topics": log.topics(), "data": log.data.data,
                    "blockNumber": at(number), "transactionIndex": at(index),
                })
            }));
        }
    }
    Ok(found.into())
}
