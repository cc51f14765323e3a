//! An Ethereum key, and the transactions that it signs.

use std::{
    thread,
    time::{Duration, Instant},
};

use alloy_consensus::{SignableTransaction, TxEip1559};
use alloy_primitives::{Address, B256, Bytes, U128, keccak256};
use alloy_sol_types::SolCall;
use k256::ecdsa::SigningKey;
use serde_json::json;
use sumac_protocol::{
    encoding::{Element, Transcript},
    signature::SecretKey,
};

use crate::{ChainError, Node, Receipt, Result, node::Block};

/// The most gas that a transaction may have (EIP-7825).
pub(crate) const MAX_GAS: u64 = 1 << 24;

/// How long a caller waits for its transaction to be mined.
const PATIENCE: Duration = Duration::from_secs(600);

/// A secp256k1 key. It neither prints nor serialises.
#[derive(Clone)]
pub struct Wallet(SigningKey);

/// What a transaction offers for its gas, in wei.
#[derive(Clone, Copy)]
pub(crate) struct Fees {
    pub most: u128,
    pub tip: u128,
}

impl Fees {
    /// Enough for the base fee to double.
    pub fn market(node: &Node, head: Block) -> Result<Self> {
        let tip = node.ask::<U128>("eth_maxPriorityFeePerGas", json!([]))?.to();
        Ok(Self { most: head.base_fee.to::<u128>().saturating_mul(2).saturating_add(tip), tip })
    }
}

/// A transaction that is still to be signed.
pub(crate) struct Unsigned {
    pub chain: u64,
    pub nonce: u64,
    pub gas: u64,
    pub fees: Fees,
    pub to: Option<Address>,
    pub data: Bytes,
}

impl Wallet {
    /// The wallet with this private key.
    pub fn new(secret: &[u8; 32]) -> Result<Self> {
        SigningKey::from_slice(secret).map(Self).map_err(|_| ChainError::Key)
    }

    /// Its address.
    pub fn address(&self) -> Address {
        Address::from_private_key(&self.0)
    }

    /// A key for its account in `service`, so that a holder has only one secret to keep.
    pub fn signing_key(&self, service: Element) -> SecretKey {
        let seed = Transcript::new("sumac/token/key").bytes(self.0.to_bytes()).element(service.0);
        SecretKey::from_seed(&seed.finish().0)
    }

    /// Makes a call, unless it would fail, and waits until it is mined.
    pub fn call(&self, node: &Node, contract: Address, call: &impl SolCall) -> Result<Receipt> {
        self.transact(node, Some(contract), call.abi_encode().into())
    }

    /// The same for any data. With no recipient it creates a contract.
    pub fn transact(&self, node: &Node, to: Option<Address>, data: Bytes) -> Result<Receipt> {
        let head = node.block("latest")?;
        let gas = with_margin(node.estimate(head.number, self.address(), to, &data)?);
        let (chain, fees) = (node.chain()?, Fees::market(node, head)?);
        let nonce = node.nonce(self.address(), json!("pending"))?;
        let signed = self.sign(Unsigned { chain, nonce, gas, fees, to, data });
        let (hash, sent) = (keccak256(&signed), Instant::now());
        match node.ask::<B256>("eth_sendRawTransaction", json!([signed])) {
            // With no answer, it may have arrived all the same.
            Ok(_) | Err(ChainError::Unreachable(_)) => {}
            Err(refusal) => return Err(refusal),
        }
        while sent.elapsed() < PATIENCE {
            match node.ask("eth_getTransactionReceipt", json!([hash])) {
                Ok(Some(receipt @ Receipt { status: 1, .. })) => return Ok(receipt),
                Ok(Some(_)) => return Err(ChainError::Failed(hash)),
                Ok(None) | Err(_) => thread::sleep(Duration::from_secs(1)),
            }
        }
        Err(ChainError::Unmined(hash))
    }

    pub(crate) fn sign(&self, Unsigned { chain, nonce, gas, fees, to, data }: Unsigned) -> Bytes {
        let transaction = TxEip1559 {
            chain_id: chain,
            nonce,
            gas_limit: gas,
            max_fee_per_gas: fees.most,
            max_priority_fee_per_gas: fees.tip,
            to: to.into(),
            input: data,
            ..TxEip1559::default()
        };
        let signature = self.0.sign_prehash_recoverable(&transaction.signature_hash().0);
        let mut bytes = Vec::new();
        transaction
            .into_signed(signature.expect("a hash can be signed").into())
            .eip2718_encode(&mut bytes);
        bytes.into()
    }
}

/// A gas limit for an estimate. What is not used is not paid for.
pub(crate) fn with_margin(estimate: u64) -> u64 {
    MAX_GAS.min(estimate.saturating_add(estimate / 4 + 50_000))
}
