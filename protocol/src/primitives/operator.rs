//! The operator's Ed25519 key. It signs receipts, checkpoints, upgrades and end marks, and no circuit
//! uses it.
//!
//! See docs/protocol.md#services.

use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};

use crate::encoding::Bytes;

/// An Ed25519 signature.
pub type OperatorSignature = Bytes<64>;

/// The operator's public key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OperatorKey(pub Bytes<32>);

impl OperatorKey {
    /// Whether `signature` is valid for `message` under this key. A key of small order always fails.
    #[must_use]
    pub fn verify(&self, message: &[u8], signature: &OperatorSignature) -> bool {
        VerifyingKey::from_bytes(&self.0.0)
            .and_then(|key| key.verify_strict(message, &signature.0.into()))
            .is_ok()
    }
}

/// The operator's secret signing key. It cannot be printed or serialised.
#[derive(Clone)]
pub struct Operator(SigningKey);

impl Operator {
    /// Derives the signing key from a secret 32-byte seed.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(SigningKey::from_bytes(seed))
    }

    /// The matching public key.
    pub fn public(&self) -> OperatorKey {
        OperatorKey(Bytes(self.0.verifying_key().to_bytes()))
    }

    /// Signs a checkpoint's text or a digest. Texts are longer than digests, and each kind of digest has
    /// its own label, so a signature on one kind of message is never valid for another kind.
    pub(crate) fn sign(&self, message: &[u8]) -> OperatorSignature {
        Bytes(self.0.sign(message).to_bytes())
    }
}
