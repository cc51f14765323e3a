//! What a client has to see before it believes the operator about a nonce.

use serde_json::Value;
use sumac_host::state::StateFolder;
use sumac_protocol::{F, encoding::Element, request::WINDOW, signature::PublicKey};
use sumac_wire::{AnyRequest, ReceiptReport};

use crate::{Client, ClientError, Result};

/// The highest next nonce that a client accepts without the signer's own signature on the nonce before.
/// The limit allows nonces that count milliseconds, and leaves a home 15/16 of its nonces.
pub const MAX_PLAUSIBLE_NONCE: u64 = 1 << 44;

impl Client {
    /// Fetches the next nonce of a home record that `signer` owns, or 0 if there is no such record.
    ///
    /// A request with a very high nonce would leave the home no nonces to use. The client therefore
    /// accepts a jump only if the service shows a receipt for the nonce before it.
    pub fn next_nonce(&self, home: F, signer: PublicKey) -> Result<u64> {
        self.next_nonce_after(home, signer, 0)
    }

    /// [`Self::next_nonce`], for a client that already believes in the nonce `known`.
    pub(crate) fn next_nonce_after(&self, home: F, signer: PublicKey, known: u64) -> Result<u64> {
        let next = self.home(home)?.map_or(0, |home| home.next_nonce);
        if next <= known + WINDOW {
            return Ok(next);
        }
        let is_believed = match self.receipt_by_nonce(home, next - 1)? {
            Some(last) if last.request.signer == Some(signer) => true,
            // The key may have been replaced since, and a takeover loses the receipts before it.
            last => (last.is_some() || self.was_taken_over()) && next <= MAX_PLAUSIBLE_NONCE,
        };
        is_believed.then_some(next).ok_or(ClientError::UnfoundedNonce(next))
    }

    /// Remembers the key of a request that replaces it. That request may become the rival of one
    /// that the new key signed too early.
    pub(crate) fn note_rotation(&self, request: &AnyRequest) -> Result<()> {
        let operation: Value = serde_json::from_str(request.operation.get()).unwrap_or_default();
        if operation["type"] != "rotate_key" {
            return Ok(());
        }
        let signer = request.signer;
        self.former_keys().write(&file_of(signer), &signer).map_err(ClientError::State)
    }

    fn former_keys(&self) -> StateFolder {
        self.state.folder("former-keys")
    }

    /// The first of `requests` whose nonce another request has taken, and the receipt of that rival.
    ///
    /// A request that was signed again on the operator's word could run twice. A receipt for a rival
    /// commits the operator to a history in which the first copy has no place, so it is kept. The
    /// rival has to be signed by one of that request's `signers`, or by a key that this user has
    /// replaced. Otherwise the operator could make it up.
    pub(crate) fn rival(
        &self,
        requests: &[AnyRequest],
        signers: &[Vec<PublicKey>],
    ) -> Result<Option<(usize, ReceiptReport)>> {
        for (leg, (request, signers)) in requests.iter().zip(signers).enumerate() {
            let sent = self.message(request)?;
            let Some(rival) = self.receipt_by_nonce(sent.home, sent.nonce)? else { continue };
            let is_same =
                request.reference.is_some() && rival.request.reference == request.reference;
            if is_same || rival.request.message(self.app)? == sent {
                return Err(ClientError::WrongReceipt);
            }
            let is_own = |signer| {
                signers.contains(&signer)
                    || self.former_keys().folder(&file_of(signer)).path().exists()
            };
            if !rival.request.signer.is_some_and(is_own) {
                return Err(ClientError::ForeignRival(rival.receipt.seq));
            }
            let name = format!("{}.json", rival.receipt.id);
            self.state.folder("rivals").write(&name, &rival).map_err(ClientError::State)?;
            return Ok(Some((leg, rival)));
        }
        Ok(None)
    }
}

fn file_of(key: PublicKey) -> String {
    format!("{}.json", Element::from(key))
}
