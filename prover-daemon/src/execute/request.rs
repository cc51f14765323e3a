//! A request that is well formed.

use sumac_circuits::execute::Call;
use sumac_framework::app::{AnyRequest, Invalid, Parsed, Reported, Terms};
use sumac_protocol::{F, request::Message};

use crate::service::{
    Service,
    stored::{id_keys, reference_key},
};

/// A request whose operation is one of its service's. Its signature is checked when it is admitted.
pub(crate) struct Request {
    /// The request as its client signed it, with the operation in its normal spelling.
    pub signed: AnyRequest,
    /// The request as the journal keeps it.
    pub json: String,
    pub operation: Box<dyn Parsed>,
    pub message: Message,
    pub id: F,
}

impl Request {
    pub fn new(service: &Service, mut signed: AnyRequest) -> Result<Self, Invalid> {
        let operation = service.app.parse(signed.operation.get())?;
        let message = Terms::of(&signed).message(operation.encode()?)?;
        let id = message.id(service.identity.id);
        signed.operation = operation.to_json();
        let unsigned = Reported { signature: None, ..signed.clone().into() };
        let json = serde_json::to_string(&unsigned).expect("a request is JSON");
        Ok(Self { signed, json, operation, message, id })
    }

    /// The request as an app's rules run it, before its hints are worked out.
    pub(super) fn call(&self) -> Call {
        let (message, signature) = (self.message.clone(), Some(self.signed.signature));
        Call { message, signature, hints: Vec::new() }
    }

    /// The index keys under which the same request is found: by its id, and by its reference.
    pub(super) fn lookups(&self) -> impl Iterator<Item = Vec<u8>> {
        id_keys(self.id).into_iter().chain(self.reference_key())
    }

    pub(super) fn reference_key(&self) -> Option<Vec<u8>> {
        self.signed.reference.as_ref().map(|name| reference_key(self.message.home, name))
    }
}
