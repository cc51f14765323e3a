//! Blocks, and the pool of transactions that wait for one. They run on revm, under Osaka's rules.

use std::{collections::BTreeMap, sync::Arc};

use alloy_consensus::{Signed, TxEip1559};
use alloy_primitives::{Address, B256, Bytes, Log, TxKind, U256, keccak256};
use revm::{
    Context, DatabaseCommit, DatabaseRef, ExecuteEvm, MainBuilder, MainContext,
    context::{
        BlockEnv, CfgEnv, TxEnv,
        result::{ExecutionResult, ResultAndState},
    },
    database::{CacheDB, InMemoryDB},
    primitives::hardfork::SpecId,
};

use super::CHAIN_ID;
use crate::wallet::MAX_GAS;

/// The longest transaction that nodes pass on.
const MAX_TRANSACTION_BYTES: usize = 128 << 10;

const GWEI: u64 = 1_000_000_000;
pub(super) const TIP: u64 = GWEI / 10;

/// A transaction in a block.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Mined {
    pub hash: B256,
    pub from: Address,
    pub to: Option<Address>,
    pub nonce: u64,
    pub data: Bytes,
    /// Its length as it was signed.
    pub bytes: usize,
    pub gas: u64,
    pub succeeded: bool,
    pub logs: Vec<Log>,
}

#[derive(Clone)]
pub(super) struct Block {
    pub timestamp: u64,
    pub base_fee: u64,
    pub state: Arc<InMemoryDB>,
    pub transactions: Vec<Mined>,
}

pub(super) struct Ledger {
    pub blocks: Vec<Block>,
    /// By sender and nonce, each with its bytes.
    pool: BTreeMap<(Address, u64), (TxEip1559, Bytes)>,
    pub base_fee: u64,
    /// Whether each transaction gets a block as it comes.
    pub mines_at_once: bool,
    /// The last block that is final, unless every block is.
    pub finalised: Option<u64>,
}

impl Ledger {
    pub fn new() -> Self {
        let (state, transactions) = Default::default();
        let first = Block { timestamp: 1_800_000_000, base_fee: GWEI, state, transactions };
        let (blocks, pool) = (vec![first], BTreeMap::new());
        Self { blocks, pool, base_fee: GWEI, mines_at_once: true, finalised: None }
    }

    pub fn head(&self) -> u64 {
        self.blocks.len() as u64 - 1
    }

    pub fn nonce(&self, block: u64, account: Address) -> u64 {
        let Ok(info) = self.blocks[block as usize].state.basic_ref(account);
        info.map_or(0, |info| info.nonce)
    }

    pub fn pending_nonce(&self, account: Address) -> u64 {
        let free = |nonce: &u64| !self.pool.contains_key(&(account, *nonce));
        (self.nonce(self.head(), account)..).find(free).expect("the pool is finite")
    }

    pub fn waiting(&self) -> usize {
        self.pool.len()
    }

    /// Runs a call on the state after `block`, and keeps nothing.
    pub fn call(
        &self,
        block: u64,
        from: Address,
        to: TxKind,
        data: Bytes,
    ) -> Result<ExecutionResult, String> {
        let (nonce, after) = (self.nonce(block, from), &self.blocks[block as usize]);
        let transaction =
            TxEnv { caller: from, kind: to, data, nonce, gas_limit: MAX_GAS, ..free() };
        Ok(run(
            block,
            &Block { base_fee: 0, transactions: Vec::new(), state: after.state.clone(), ..*after },
            transaction,
        )?
        .result)
    }

    /// Takes a signed transaction into the pool, on the terms on which a node does.
    pub fn receive(&mut self, bytes: Bytes) -> Result<B256, String> {
        if bytes.len() > MAX_TRANSACTION_BYTES {
            return Err("oversized data".to_owned());
        }
        let signed = Signed::<TxEip1559>::eip2718_decode(&mut &bytes[..]);
        let signed = signed.map_err(|_| "not a transaction of type 2")?;
        let from = signed.recover_signer().map_err(|_| "invalid signature")?;
        let (new, hash) = (signed.strip_signature(), keccak256(&bytes));
        if new.chain_id != CHAIN_ID || new.gas_limit > MAX_GAS {
            return Err("invalid chain id or gas limit".to_owned());
        }
        if new.nonce < self.nonce(self.head(), from) {
            return Err("nonce too low".to_owned());
        }
        if let Some((old, _)) = self.pool.get(&(from, new.nonce)) {
            let raised =
                |fee: fn(&TxEip1559) -> u128| fee(&new) >= fee(old).saturating_add(fee(old) / 10);
            if !raised(|t| t.max_fee_per_gas) || !raised(|t| t.max_priority_fee_per_gas) {
                return Err("replacement transaction underpriced".to_owned());
            }
        }
        self.pool.insert((from, new.nonce), (new, bytes));
        if self.mines_at_once {
            self.mine(1);
        }
        Ok(hash)
    }

    /// Adds a block, `seconds` after the last, with all of the pool that can run.
    pub fn mine(&mut self, seconds: u64) {
        let (number, last) = (self.head() + 1, &self.blocks[self.head() as usize]);
        let (timestamp, state) = (last.timestamp + seconds, last.state.clone());
        let mut block =
            Block { timestamp, base_fee: self.base_fee, state, transactions: Vec::new() };
        self.pool.retain(|&(from, nonce), (signed, bytes)| {
            let transaction = TxEnv {
                caller: from,
                kind: signed.to,
                data: signed.input.clone(),
                value: signed.value,
                nonce,
                gas_limit: signed.gas_limit,
                gas_price: signed.max_fee_per_gas,
                gas_priority_fee: Some(signed.max_priority_fee_per_gas),
                ..free()
            };
            // One whose nonce or fee does not fit yet stays.
            let Ok(ResultAndState { result, state }) = run(number, &block, transaction) else {
                return true;
            };
            Arc::make_mut(&mut block.state).commit(state);
            block.transactions.push(Mined {
                hash: keccak256(&*bytes),
                from,
                to: signed.to.into_to(),
                nonce,
                data: signed.input.clone(),
                bytes: bytes.len(),
                gas: result.tx_gas_used(),
                succeeded: result.is_success(),
                logs: if result.is_success() { result.into_logs() } else { Vec::new() },
            });
            false
        });
        self.blocks.push(block);
    }
}

fn free() -> TxEnv {
    TxEnv { tx_type: 2, chain_id: Some(CHAIN_ID), gas_priority_fee: Some(0), ..TxEnv::default() }
}

/// Every sender has all the ether that it needs.
fn run(number: u64, block: &Block, transaction: TxEnv) -> Result<ResultAndState, String> {
    let mut state = CacheDB::new(&*block.state);
    let Ok(sender) = state.basic_ref(transaction.caller);
    let funded = sender.unwrap_or_default().with_balance(U256::from(u128::MAX));
    state.insert_account_info(transaction.caller, funded);
    let environment = BlockEnv {
        number: U256::from(number),
        timestamp: U256::from(block.timestamp),
        basefee: block.base_fee,
        ..BlockEnv::default()
    };
    let rules = CfgEnv::new_with_spec(SpecId::OSAKA).with_chain_id(CHAIN_ID);
    let context = Context::mainnet().with_db(state).with_cfg(rules).with_block(environment);
    context.build_mainnet().transact(transaction).map_err(|error| error.to_string())
}
