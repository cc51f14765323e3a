//! Blocks, and the pool of transactions that wait for one. They run on revm.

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
    state::AccountInfo,
};

use crate::fees::{NODE_CAP_WEI, OSAKA_MAX_GAS};

/// The test chain's id, which is the one that development chains use.
pub const CHAIN_ID: u64 = 31_337;

/// The longest transaction that nodes pass on.
const MAX_TRANSACTION_BYTES: usize = 128 << 10;

const GWEI: u64 = 1_000_000_000;
pub(super) const TIP: u64 = GWEI / 10;

pub(super) const BLOCK_GAS: u64 = 60_000_000;

/// What an address has before its first transaction: 1,000 ether.
const ENDOWMENT_WEI: u128 = 10_u128.pow(21);

/// A set of Ethereum's rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fork {
    /// A transaction has at most 2^24 gas.
    Osaka,
    /// New state and calldata cost more, and the gas for new state may go beyond 2^24.
    Glamsterdam,
}

impl Fork {
    /// Every fork, oldest first.
    pub const ALL: [Self; 2] = [Self::Osaka, Self::Glamsterdam];

    fn spec(self) -> SpecId {
        match self {
            Self::Osaka => SpecId::OSAKA,
            Self::Glamsterdam => SpecId::AMSTERDAM,
        }
    }

    fn max_gas(self) -> u64 {
        match self {
            Self::Osaka => OSAKA_MAX_GAS,
            Self::Glamsterdam => BLOCK_GAS,
        }
    }
}

/// A transaction in a block.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Mined {
    pub hash: B256,
    pub from: Address,
    pub to: Option<Address>,
    pub nonce: u64,
    pub data: Bytes,
    /// The length of the signed transaction.
    pub bytes: usize,
    pub gas: u64,
    pub gas_limit: u64,
    /// What the transaction offered beyond the base fee for a unit of gas, in wei.
    pub tip: u128,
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
    /// The transactions that wait, by sender and nonce, each with its bytes.
    pub pool: BTreeMap<(Address, u64), (TxEip1559, Bytes)>,
    pub base_fee: u64,
    pub fork: Fork,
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
        Self {
            blocks,
            pool,
            base_fee: GWEI,
            fork: Fork::Osaka,
            mines_at_once: true,
            finalised: None,
        }
    }

    pub fn head(&self) -> u64 {
        self.blocks.len() as u64 - 1
    }

    pub fn nonce(&self, block: u64, address: Address) -> u64 {
        account(&self.blocks[block as usize].state, address).nonce
    }

    pub fn balance(&self, block: u64, address: Address) -> U256 {
        account(&self.blocks[block as usize].state, address).balance
    }

    pub fn set_balance(&mut self, address: Address, wei: u128) {
        self.mine(1);
        let state = Arc::make_mut(&mut self.blocks.last_mut().expect("a block was added").state);
        state.insert_account_info(address, account(state, address).with_balance(U256::from(wei)));
    }

    pub fn pending_nonce(&self, account: Address) -> u64 {
        let free = |nonce: &u64| !self.pool.contains_key(&(account, *nonce));
        (self.nonce(self.head(), account)..).find(free).expect("the pool is finite")
    }

    pub fn last_final(&self) -> u64 {
        self.finalised.unwrap_or(self.head())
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
            TxEnv { caller: from, kind: to, data, nonce, gas_limit: self.fork.max_gas(), ..free() };
        let state = after.state.clone();
        let free_of_charge = Block { base_fee: 0, transactions: Vec::new(), state, ..*after };
        Ok(run(self.fork, block, &free_of_charge, transaction)?.result)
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
        self.admit(from, &new)?;
        self.pool.insert((from, new.nonce), (new, bytes));
        if self.mines_at_once {
            self.mine(1);
        }
        Ok(hash)
    }

    /// The checks of geth's RPC and of its pool, with its words.
    fn admit(&self, from: Address, new: &TxEip1559) -> Result<(), &'static str> {
        let cost = |t: &TxEip1559| U256::from(t.max_fee_per_gas) * U256::from(t.gas_limit);
        let old = self.pool.get(&(from, new.nonce)).map(|(old, _)| old);
        let raised = |fee: fn(&TxEip1559) -> u128| {
            old.is_none_or(|old| fee(new) >= fee(old).saturating_add(fee(old) / 10))
        };
        let waiting = self.pool.range((from, 0)..=(from, u64::MAX)).map(|(_, (other, _))| other);
        let promised: U256 = waiting.filter(|other| other.nonce != new.nonce).map(cost).sum();
        if cost(new) > U256::from(NODE_CAP_WEI) {
            Err("tx fee exceeds the configured cap (1.00 ether)")
        } else if old == Some(new) {
            Err("already known")
        } else if new.chain_id != CHAIN_ID || new.gas_limit > self.fork.max_gas() {
            Err("invalid chain id or gas limit")
        } else if new.nonce < self.nonce(self.head(), from) {
            Err("nonce too low")
        } else if promised + cost(new) > self.balance(self.head(), from) {
            Err("insufficient funds for gas * price + value")
        } else if !raised(|t| t.max_fee_per_gas) || !raised(|t| t.max_priority_fee_per_gas) {
            Err("replacement transaction underpriced")
        } else {
            Ok(())
        }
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
            let Ok(ResultAndState { result, state }) = run(self.fork, number, &block, transaction)
            else {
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
                gas_limit: signed.gas_limit,
                tip: signed.max_priority_fee_per_gas,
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

fn account(state: &InMemoryDB, address: Address) -> AccountInfo {
    let Ok(found) = state.basic_ref(address);
    found.unwrap_or_else(|| AccountInfo::default().with_balance(U256::from(ENDOWMENT_WEI)))
}

fn run(
    fork: Fork,
    number: u64,
    block: &Block,
    transaction: TxEnv,
) -> Result<ResultAndState, String> {
    let mut state = CacheDB::new(&*block.state);
    state.insert_account_info(transaction.caller, account(&block.state, transaction.caller));
    let environment = BlockEnv {
        number: U256::from(number),
        timestamp: U256::from(block.timestamp),
        basefee: block.base_fee,
        ..BlockEnv::default()
    };
    let rules = CfgEnv::new_with_spec(fork.spec()).with_chain_id(CHAIN_ID);
    let context = Context::mainnet().with_db(state).with_cfg(rules).with_block(environment);
    context.build_mainnet().transact(transaction).map_err(|error| error.to_string())
}
