//! An Ethereum key, and the transactions that it signs.

use alloy_consensus::{SignableTransaction, TxEip1559};
use alloy_primitives::{Address, Bytes};
use k256::ecdsa::SigningKey;
use sumac_protocol::{
    encoding::{Element, Transcript},
    signature::SecretKey,
};

use crate::{ChainError, Result, fees::Fees};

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
    /// Returns the wallet that has this private key.
    pub fn new(secret: &[u8; 32]) -> Result<Self> {
        SigningKey::from_slice(secret).map(Self).map_err(|_| ChainError::Key)
    }

    /// Returns the wallet's address.
    pub fn address(&self) -> Address {
        Address::from_private_key(&self.0)
    }

    /// Derives a key for the wallet's account in `service`, so that a holder has one secret to keep.
    pub fn signing_key(&self, service: Element) -> SecretKey {
        let seed = Transcript::new("sumac/token/key").bytes(self.0.to_bytes()).element(service.0);
        SecretKey::from_seed(&seed.finish().0)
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
