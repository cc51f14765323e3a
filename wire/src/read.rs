//! Signed reads, by which a client of a confidential app shows whose records it may see.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use sumac_protocol::{
    F,
    encoding::{Element, Transcript},
    service::ServiceId,
    signature::{PublicKey, SecretKey, Signature},
};

/// The header that holds a [`SignedRead`], as JSON.
pub const READ_HEADER: &str = "sumac-read";

/// The longest that a read stays valid. Whoever sees the header can repeat that one call until then.
pub const MAX_READ_SECONDS: u64 = 300;

/// What a read asks for.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    /// The service's id.
    pub service: ServiceId,
    /// The path after `/v1`, as it is sent.
    pub path: &'a str,
    /// What is sent after the `?`, if anything.
    pub query: &'a str,
}

/// The word of a home record's owner that it makes one call.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignedRead {
    /// The key of the home record.
    pub home: Element,
    /// The last second at which the read is valid, since 1970.
    pub expires: u64,
    /// The key that owns the home record.
    pub signer: PublicKey,
    /// The signer's signature on the call.
    pub signature: Signature,
}

impl SignedRead {
    /// Signs a read for half the longest time, so that the two clocks may differ as much either way.
    pub fn new(target: Target<'_>, home: F, key: &SecretKey) -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        Self::until(now + MAX_READ_SECONDS / 2, target, home, key)
    }

    /// Signs a read that holds until `expires`.
    pub fn until(expires: u64, target: Target<'_>, home: F, key: &SecretKey) -> Self {
        let signature = key.sign(message(target, home, expires));
        Self { home: Element(home), expires, signer: key.public(), signature }
    }

    /// Whether the signer has signed the read for `target`.
    pub fn is_for(&self, target: Target<'_>) -> bool {
        self.signer.verify(message(target, self.home.0, self.expires), &self.signature)
    }

    /// The header's value.
    pub fn to_header(&self) -> String {
        serde_json::to_string(self).expect("a read is JSON")
    }
}

/// A request's id is a Poseidon hash and this is SHA-256, so neither signature passes for the other.
fn message(Target { service, path, query }: Target<'_>, home: F, expires: u64) -> F {
    let transcript = Transcript::new("sumac/read/1").element(service.0).element(home);
    transcript.number(expires).bytes(path).bytes(query).finish_in_field()
}
