//! The OpenAPI schemas of the types that JSON carries as text.

use std::borrow::Cow;

use utoipa::{
    PartialSchema, ToSchema,
    openapi::{ObjectBuilder, RefOr, Schema, Type},
};

use crate::{
    encoding::{Amount, Element, Hash},
    memory::set_hash::changes::Changes,
    name::Name,
    operator::OperatorKey,
    proof::{Commitment, Proof},
    signature::{PublicKey, Signature},
};

fn text(description: &str, pattern: &str) -> RefOr<Schema> {
    let schema = ObjectBuilder::new().schema_type(Type::String);
    schema.description(Some(description)).pattern(Some(pattern)).into()
}

macro_rules! text_schemas {
    ($($type:ty => $name:literal, $description:literal, $pattern:literal;)*) => {$(
        impl PartialSchema for $type {
            fn schema() -> RefOr<Schema> {
                text($description, $pattern)
            }
        }

        impl ToSchema for $type {
            fn name() -> Cow<'static, str> {
                $name.into()
            }
        }
    )*};
}

text_schemas! {
    Hash => "Hash", "32 bytes", "^(0[xX])?[0-9a-fA-F]{64}$";
    Element => "Element", "A field element, big-endian", "^(0[xX])?[0-7][0-9a-fA-F]{63}$";
    Amount => "Amount", "A whole number below 2^128", "^0*[0-9]{1,39}$";
    Name => "Name", "1 to 255 bytes of UTF-8, compared in NFC", "^[^\\u0000-\\u001f\\u007f-\\u009f]{1,255}$";
    PublicKey => "PublicKey", "A Jubjub key", "^(0[xX])?[0-7][0-9a-fA-F]{63}$";
    Signature => "Signature", "Schnorr: c, then s", "^(0[xX])?[0-9a-fA-F]{96}$";
    Changes => "Changes", "The changed records of a chunk, packed", "^(0[xX])?([0-9a-fA-F]{2})*$";
    OperatorKey => "OperatorKey", "An Ed25519 key", "^(0[xX])?[0-9a-fA-F]{64}$";
    Commitment => "Commitment", "A proof's first round: D, compressed", "^(0[xX])?[0-9a-fA-F]{96}$";
    Proof => "Proof", "A Groth16 proof: A, B, C, compressed", "^(0[xX])?[0-9a-fA-F]{384}$";
}
