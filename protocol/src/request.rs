//! The requests that clients sign, and the nonce window that stops a request from running twice.
//!
//! See docs/protocol.md#requests.

use serde::{Deserialize, Serialize};

use crate::{
    F,
    encoding::{Transcript, as_element, as_elements},
    field::{from_u128, low_u128},
    name::Name,
    poseidon::{Domain, hash},
    service::ServiceId,
    signature::{PublicKey, Signature},
};

/// The number of bits in a sequence number, a nonce or an expiry. Such numbers are exact in JSON.
pub const COUNTER_BITS: usize = 48;

/// The largest sequence number, nonce or expiry.
pub const MAX_COUNTER: u64 = (1 << COUNTER_BITS) - 1;

/// How many nonces, up to the highest one used, a home record keeps track of.
pub const WINDOW: u64 = 64;

/// The longest memo, in bytes.
pub const MAX_MEMO_BYTES: usize = 1024;

/// A request as it is posted.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct SignedRequest<Operation> {
    /// What to do, in the app's terms.
    pub operation: Operation,
    /// A number below 2^48 that this home record has not used.
    #[cfg_attr(feature = "openapi", schema(maximum = 281_474_976_710_655_u64))]
    pub nonce: u64,
    /// The last sequence number at which the request may run. Without one it never expires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(maximum = 281_474_976_710_655_u64))]
    pub valid_until: Option<u64>,
    /// The client's own name for the request, unique within its home record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<Name>,
    /// Free text of at most 1,024 bytes.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[cfg_attr(feature = "openapi", schema(max_length = 1024))]
    pub memo: String,
    /// The key that owns the home record.
    pub signer: PublicKey,
    /// The signer's signature on the request's id.
    pub signature: Signature,
}

/// The signed contents of a request, encoded as field elements.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// The key of the record that holds the signer's key and nonces.
    #[serde(with = "as_element")]
    pub home: F,
    /// A number that the home record can use only once.
    pub nonce: u64,
    /// The last sequence number at which the request may run.
    pub valid_until: u64,
    /// The app's encoding of the operation.
    #[serde(with = "as_elements")]
    pub operation: Vec<F>,
    /// The hash of the signed text, which no circuit reads: see [`text_hash`].
    #[serde(with = "as_element")]
    pub text: F,
}

impl Message {
    /// Computes the request's id, which is the message that the home record's owner signs.
    pub fn id(&self, service: ServiceId) -> F {
        let header = [service.0, self.home, F::from(self.nonce), F::from(self.valid_until)];
        hash(Domain::MESSAGE, &[&header[..], &self.operation, &[self.text]].concat())
    }
}

/// The hash of a request's reference (empty if it has none), its memo and the app's own text.
pub fn text_hash(reference: Option<&Name>, memo: &str, app_text: &[String]) -> F {
    Transcript::new("sumac/text")
        .bytes(reference.map_or("", Name::as_str))
        .bytes(memo)
        .list(app_text, |transcript, text| transcript.bytes(text))
        .finish_in_field()
}

/// Why a nonce cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum NonceError {
    #[error("the nonce has been used")]
    Used,
    #[error("the nonce is {WINDOW} or more below the highest one used")]
    TooOld,
}

/// The nonces that a home record has used. It is stored as `highest · 2^64 + seen`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NonceWindow {
    /// The highest nonce used, or 0.
    pub highest: u64,
    /// Bit `i` says whether `highest − i` has been used.
    pub seen: u64,
}

impl NonceWindow {
    /// Unpacks the window from the field element that a home record stores.
    pub fn from_field(packed: F) -> Self {
        let packed = low_u128(packed);
        Self { highest: (packed >> WINDOW) as u64, seen: packed as u64 }
    }

    /// Packs the window into the field element that a home record stores.
    pub fn to_field(self) -> F {
        from_u128(u128::from(self.highest) << WINDOW | u128::from(self.seen))
    }

    /// The lowest nonce above all that have been used.
    pub fn next(self) -> u64 {
        self.highest + (self.seen & 1)
    }

    /// Returns the window with `nonce` marked as used. Fails if `nonce` is already used or too old.
    pub fn spend(self, nonce: u64) -> Result<Self, NonceError> {
        match self.highest.checked_sub(nonce) {
            None => {
                let shift = (nonce - self.highest).min(WINDOW) as u32;
                Ok(Self { highest: nonce, seen: self.seen.unbounded_shl(shift) | 1 })
            }
            Some(age) if age >= WINDOW => Err(NonceError::TooOld),
            Some(age) if self.seen >> age & 1 == 1 => Err(NonceError::Used),
            Some(age) => Ok(Self { seen: self.seen | 1 << age, ..self }),
        }
    }
}
