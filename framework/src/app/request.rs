//! A request on its way from JSON to the message that is signed. See docs/protocol.md#requests.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use sumac_protocol::{
    F,
    encoding::Element,
    name::Name,
    request::{MAX_COUNTER, MAX_MEMO_BYTES, Message, SignedRequest, text_hash},
    service::ServiceId,
    signature::{PublicKey, SecretKey, Signature},
};
use utoipa::{ToSchema, openapi::Ref};

/// An operation as its owner signs it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Encoded {
    /// The key of the home record.
    pub home: F,
    /// What `Slot::operation` returns.
    pub fields: Vec<F>,
    /// Any further content of the operation, which is signed but which no circuit reads.
    pub text: Vec<String>,
}

impl Encoded {
    /// Returns an operation that has only fields and no text.
    pub fn new(home: impl Into<F>, fields: impl Into<Vec<F>>) -> Self {
        Self { home: home.into(), fields: fields.into(), text: Vec::new() }
    }
}

/// Why a request cannot be put into field elements.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// Reads `text` as a `T`. An error begins with the path of the member at fault, as in `legs[1].to`.
pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, Invalid> {
    sumac_host::json::parse(text).map_err(Invalid)
}

/// A request's position in its group, with which a daemon can say what is wrong with a list of requests.
/// The app's rules, not this type, make a wrong list unprovable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leg {
    /// A value that all legs of the group share, and that no other leg has.
    pub group: F,
    /// The leg's position in the group, from 0.
    pub index: usize,
    /// The number of legs.
    pub legs: usize,
}

/// What a request says besides its operation.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// A number that the request's home can use only once.
    pub nonce: u64,
    /// The last sequence number at which the request may run.
    pub valid_until: Option<u64>,
    /// The client's own name for the request.
    pub reference: Option<Name>,
    /// Free text.
    pub memo: String,
}

impl Terms {
    /// The terms of `request`.
    pub fn of<Operation>(request: &SignedRequest<Operation>) -> Self {
        let (reference, memo) = (request.reference.clone(), request.memo.clone());
        Self { nonce: request.nonce, valid_until: request.valid_until, reference, memo }
    }

    /// The message that asks for `operation` on these terms.
    pub fn message(&self, operation: Encoded) -> Result<Message, Invalid> {
        let valid_until = self.valid_until.unwrap_or(MAX_COUNTER);
        if self.nonce > MAX_COUNTER || valid_until > MAX_COUNTER {
            return Err(Invalid("nonce and valid_until must be below 2^48".to_owned()));
        }
        if self.memo.len() > MAX_MEMO_BYTES {
            return Err(Invalid(format!("a memo cannot be longer than {MAX_MEMO_BYTES} bytes")));
        }
        let text = text_hash(self.reference.as_ref(), &self.memo, &operation.text);
        let Encoded { home, fields, .. } = operation;
        Ok(Message { home, nonce: self.nonce, valid_until, operation: fields, text })
    }

    /// Signs `operation`, whose encoding is `encoded`. Returns the request's id too.
    pub fn sign_encoded<Operation>(
        self,
        service: ServiceId,
        operation: Operation,
        encoded: Encoded,
        key: &SecretKey,
    ) -> Result<(Element, SignedRequest<Operation>), Invalid> {
        let id = self.message(encoded)?.id(service);
        let Self { nonce, valid_until, reference, memo } = self;
        let (signer, signature) = (key.public(), key.sign(id));
        let request =
            SignedRequest { operation, nonce, valid_until, reference, memo, signer, signature };
        Ok((Element(id), request))
    }
}

/// A request of any app.
pub type AnyRequest = SignedRequest<Box<RawValue>>;

/// A request as a receipt shows it: as it was posted, or without a signer if it is a forced step.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Reported {
    /// What was done, in the app's terms.
    #[schema(schema_with = operation_schema)]
    pub operation: Box<RawValue>,
    /// The request's nonce. A forced step's nonce is its sequence number.
    pub nonce: u64,
    /// The last sequence number at which the request could have run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub valid_until: Option<u64>,
    /// The client's own name for the request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<Name>,
    /// Free text that the client signed with the request.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub memo: String,
    /// The key that signed the request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signer: Option<PublicKey>,
    /// The signer's signature on the request's id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<Signature>,
}

impl Reported {
    /// The forced step that runs at `seq`.
    pub fn forced(operation: Box<RawValue>, seq: u64) -> Self {
        let (valid_until, reference, memo, signer, signature) = Default::default();
        Self { operation, nonce: seq, valid_until, reference, memo, signer, signature }
    }
}

impl From<AnyRequest> for Reported {
    fn from(request: AnyRequest) -> Self {
        let AnyRequest { operation, nonce, valid_until, reference, memo, signer, signature } =
            request;
        let (signer, signature) = (Some(signer), Some(signature));
        Self { operation, nonce, valid_until, reference, memo, signer, signature }
    }
}

fn operation_schema() -> Ref {
    Ref::from_schema_name("Operation")
}
