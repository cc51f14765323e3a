//! A chain in memory, behind JSON-RPC on loopback, whose time, mining and finality a test controls.

use std::{
    io,
    net::{Ipv4Addr, TcpListener},
    sync::Arc,
};

use alloy_primitives::{Address, U256};
use axum::{Json, Router, routing::post};
use parking_lot::Mutex;
use serde_json::Value;
use sumac_protocol::encoding::Transcript;
use tokio::runtime::{Builder, Runtime};

use super::{
    ledger::{Fork, Ledger, Mined},
    methods,
};
use crate::{ChainError, Node, Result, Wallet, abi, deployment};

const TOKEN: &str = include_str!("../../contracts/build/token.hex");

/// Returns the wallet that anyone can derive from `name`.
pub fn test_wallet(name: &str) -> Wallet {
    let secret = Transcript::new("sumac/test wallet").bytes(name).finish();
    Wallet::new(&secret.0).expect("all but one hash in 2^128 is a key")
}

/// A running chain. Dropping it stops it. At first each transaction gets a block at once, a second
/// after the last, and each block is final. It has Osaka's rules, and every sender starts with
/// 1,000 ether.
pub struct TestChain {
    ledger: Arc<Mutex<Ledger>>,
    url: String,
    _server: Runtime,
}

impl TestChain {
    /// Starts a chain on loopback. Port 0 picks a free port.
    pub fn start(port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        listener.set_nonblocking(true)?;
        let (url, ledger) =
            (format!("http://{}", listener.local_addr()?), Arc::new(Mutex::new(Ledger::new())));
        let shared = ledger.clone();
        let answer = async move |Json(request): Json<Value>| {
            Json(methods::answer(&mut shared.lock(), &request))
        };
        let server = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let listener = server.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        server.spawn(axum::serve(listener, Router::new().route("/", post(answer))).into_future());
        Ok(Self { ledger, url, _server: server })
    }

    /// Returns the URL of the chain's JSON-RPC.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Returns a client of the chain's JSON-RPC.
    pub fn node(&self) -> Node {
        Node::new(&self.url)
    }

    /// Creates a contract from the compiler's hex.
    pub fn create(&self, code: &str) -> Result<Address> {
        let receipt =
            test_wallet("faucet").transact(&self.node(), None, deployment::code(code).into())?;
        receipt.contract_address.ok_or(ChainError::Malformed("a receipt"))
    }

    /// Creates a plain ERC-20 token.
    pub fn create_token(&self) -> Result<Address> {
        self.create(TOKEN)
    }

    /// Gives `to` an `amount` of a token that [`Self::create_token`] has made.
    pub fn mint(&self, token: Address, to: Address, amount: u128) -> Result<()> {
        let mint = abi::mintCall { to, amount: U256::from(amount) };
        test_wallet("faucet").call(&self.node(), token, &mint).map(drop)
    }

    /// Adds a block whose time is `seconds` after that of the last block.
    pub fn mine(&self, seconds: u64) {
        self.ledger.lock().mine(seconds);
    }

    /// Returns the number of the newest block.
    pub fn head(&self) -> u64 {
        self.ledger.lock().head()
    }

    /// Sets whether transactions wait for [`Self::mine`].
    pub fn hold_mining(&self, held: bool) {
        self.ledger.lock().mines_at_once = !held;
    }

    /// Returns the number of transactions that wait to be mined.
    pub fn waiting(&self) -> usize {
        self.ledger.lock().pool.len()
    }

    /// Sets the base fee of the blocks to come, in wei.
    pub fn set_base_fee(&self, wei: u64) {
        self.ledger.lock().base_fee = wei;
    }

    /// Sets the rules of calls and of the blocks to come.
    pub fn set_fork(&self, fork: Fork) {
        self.ledger.lock().fork = fork;
    }

    /// Adds a block in which `account` has this much ether, in wei.
    pub fn set_balance(&self, account: Address, wei: u128) {
        self.ledger.lock().set_balance(account, wei);
    }

    /// Sets whether the blocks from now on are kept from being final.
    pub fn hold_finality(&self, held: bool) {
        let mut ledger = self.ledger.lock();
        ledger.finalised = held.then(|| ledger.head());
    }

    /// Drops the blocks that are not final, with their transactions.
    pub fn reorganise(&self) {
        let mut ledger = self.ledger.lock();
        let last = ledger.last_final();
        ledger.blocks.truncate(last as usize + 1);
    }

    /// Returns the transactions of `sender` that are in blocks.
    pub fn mined(&self, sender: Address) -> Vec<Mined> {
        let ledger = self.ledger.lock();
        let all = ledger.blocks.iter().flat_map(|block| &block.transactions);
        all.filter(|mined| mined.from == sender).cloned().collect()
    }
}
