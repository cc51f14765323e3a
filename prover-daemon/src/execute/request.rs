//! A request that is well formed.

use sumac_circuits::execute::Call;
use sumac_framework::app::{AnyRequest, Invalid, Parsed, Reported, Terms};
use sumac_protocol::{
    F,
    request::Message,
    signature::{PublicKey, Signature},
};

use crate::service::{
    Service,
    stored::{id_keys, reference_key},
};

/// A request whose operation is one of its service's. Its signature is checked when it is admitted.
pub(crate) struct Request {
    /// The request as its receipt shows it, with the operation in its normal spelling.
    pub reported: Reported,
    pub signer: PublicKey,
    pub signature: Signature,
    /// The request as the journal keeps it.
    pub json: String,
    pub operation: Box<dyn Parsed>,
    pub message: Message,
    pub id: F,
}

impl Request {
    pub fn new(service: &Service, signed: AnyRequest) -> Result<Self, Invalid> {
        let operation = service.app.parse(signed.operation.get())?;
        let message = Terms::of(&signed).message(operation.encode()?)?;
        let id = message.id(service.identity.id);
        let (signer, signature) = (signed.signer, signed.signature);
        let mut reported =
            Reported { operation: operation.to_json(), signature: None, ..signed.into() };
        let json = serde_json::to_string(&reported).expect("a request is JSON");
        reported.signature = Some(signature);
        Ok(Self { reported, signer, signature, json, operation, message, id })
    }

    /// The request as an app's rules run it, before its hints are worked out.
    pub(super) fn call(&self) -> Call {
        Call { message: self.message.clone(), signature: Some(self.signature), hints: Vec::new() }
    }

    /// The index keys under which the same request is found: by its id, and by its reference.
    pub(super) fn lookups(&self) -> impl Iterator<Item = Vec<u8>> {
        id_keys(self.id).into_iter().chain(self.reference_key())
    }

    pub(super) fn reference_key(&self) -> Option<Vec<u8>> {
        self.reported.reference.as_ref().map(|name| reference_key(self.message.home, name))
    }
}
