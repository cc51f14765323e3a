//! A proof as traces, stores and workers carry it. See docs/protocol.md#the-trace.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::encoding::{Bytes, Element};

/// The longest name of a back end, in bytes.
const MAX_NAME_BYTES: usize = 64;

/// A Groth16 proof: `A`, `B` and `C`, compressed. The points are decoded only when it is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proof(pub Bytes<192>);

/// The point `D`, compressed, with which a proof in two rounds commits to its early variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commitment(pub Bytes<48>);

/// A proof's part in the sum of its epoch, under protocol 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Share {
    /// The proof's first round, `D`.
    pub commitment: Commitment,
    /// The sum `S` of the proof's terms, which is its last public input.
    pub sum: Element,
}

/// A proof, and a note of what made it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Attestation {
    /// The Groth16 proof.
    pub groth16: Proof,
    /// The proof's commitment and sum. Only a proof of protocol 2 has them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<Share>,
    /// The prover's back end, such as `cuda`. The name is not signed, and only its length is checked.
    pub backend: String,
}

// A binary format finds a field by its position, so it has no room for a field that may be missing.
// There the share is the tail of the proof's bytes, whose length is stored.
impl Serialize for Attestation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return Self::serialize(self, serializer);
        }
        let mut bytes = self.groth16.0.0.to_vec();
        if let Some(Share { commitment, sum }) = self.share {
            bytes.extend(commitment.0.0.iter().chain(&Bytes::from(sum).0));
        }
        (bytes, &self.backend).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Attestation {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let attestation = if deserializer.is_human_readable() {
            Self::deserialize(deserializer)?
        } else {
            let (bytes, backend) = <(Vec<u8>, String)>::deserialize(deserializer)?;
            from_bytes(&bytes, backend).ok_or_else(|| D::Error::custom("a malformed proof"))?
        };
        if attestation.backend.len() > MAX_NAME_BYTES {
            return Err(D::Error::custom("a back end's name has at most 64 bytes"));
        }
        Ok(attestation)
    }
}

fn from_bytes(bytes: &[u8], backend: String) -> Option<Attestation> {
    let (proof, tail) = bytes.split_first_chunk()?;
    let mut share = None;
    if !tail.is_empty() {
        let (commitment, sum) = tail.split_first_chunk()?;
        let sum = Bytes::<32>(sum.try_into().ok()?).try_into().ok()?;
        share = Some(Share { commitment: Commitment(Bytes(*commitment)), sum });
    }
    Some(Attestation { groth16: Proof(Bytes(*proof)), share, backend })
}
