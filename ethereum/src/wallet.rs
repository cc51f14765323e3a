//! An Ethereum key, and the transactions that it signs.

use alloy_consensus::{SignableTransaction, TxEip1559};
use alloy_primitives::{Address, Bytes};
use alloy_sol_types::SolCall;
use k256::ecdsa::SigningKey;
use sumac_protocol::{
    encoding::{Element, Transcript},
    signature::SecretKey,
};

use crate::{ChainError, Node, Receipt, Result, Sender, fees::Fees, sender::Intent};

/// A secp256k1 key. It neither prints nor serialises.
#[derive(Clone)]
pub struct Wallet(SigningKey);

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

    /// Makes a call through a new [`Sender`], which has no journal, and waits until it is mined.
    pub fn call(&self, node: &Node, contract: Address, call: &impl SolCall) -> Result<Receipt> {
        Sender::new(node, self).call(contract, call)
    }

    /// Sends any data as [`Self::call`] sends a call. With no recipient it creates a contract.
    pub fn transact(&self, node: &Node, to: Option<Address>, data: Bytes) -> Result<Receipt> {
        Sender::new(node, self).send(&Intent { to, data, once: false })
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
