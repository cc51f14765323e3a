//! The key-value store's operations, and their encoding. See docs/protocol.md#the-key-value-store.

use serde::{Deserialize, Serialize};
use sumac_circuits::slot::ADMIN_KEY;
use sumac_framework::app::{Encoded, Invalid};
use sumac_protocol::{
    F, field::power_of_two, name::Name, request::MAX_COUNTER, signature::PublicKey,
};
use utoipa::ToSchema;

use super::{
    records::{ID_BITS, client_key, item_id},
    value::Value,
};
use crate::numbering::into_number;

/// An operation that a client can ask the key-value store to run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs)]
pub enum Operation {
    /// Registers a client, whose key is `owner`. The admin signs it.
    RegisterClient { client: Name, owner: PublicKey },
    /// Accesses items with distinct keys. Either all the writes happen or none does. The client signs it.
    Transact { client: Name, accesses: Vec<Access> },
    /// Replaces the client's key, or the admin's if there is no `client`. The present key signs it.
    RotateKey { client: Option<Name>, owner: PublicKey },
}

/// An access to one item. If it has `if_version`, the request is refused unless the item has that
/// version. An absent item has version 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs)]
pub enum Access {
    /// Reads the item.
    Get {
        key: Name,
        #[serde(skip_serializing_if = "Option::is_none")]
        if_version: Option<u64>,
    },
    /// Writes the item, whether or not it exists.
    Put {
        key: Name,
        value: Value,
        #[serde(skip_serializing_if = "Option::is_none")]
        if_version: Option<u64>,
    },
    /// Writes the item. The request is refused if the item exists.
    Insert { key: Name, value: Value },
    /// Removes the item, if it exists.
    Delete {
        key: Name,
        #[serde(skip_serializing_if = "Option::is_none")]
        if_version: Option<u64>,
    },
}

/// The kind of an operation, which is its first field. Three fields follow for each access:
/// `verb · 2^160 + id`; the item's required version plus one, or 0 for any version; and the data.
#[derive(Clone, Copy)]
pub(super) enum Code {
    Transact = 0,
    /// Registers a client. The first access inserts the client's home, and its data is the owner.
    RegisterClient = 1,
    /// Replaces the signer's key. The first access's data is the new owner.
    RotateKey = 2,
}

#[derive(Clone, Copy)]
pub(super) enum Verb {
    Unused = 0,
    Get = 1,
    Put = 2,
    Insert = 3,
    Delete = 4,
}

into_number!(Code => usize);
into_number!(Verb => usize);

impl Operation {
    pub(super) fn accesses(&self) -> &[Access] {
        match self {
            Self::Transact { accesses, .. } => accesses,
            _ => &[],
        }
    }

    /// Encodes the operation for a store whose slots have `width` accesses.
    pub(super) fn encode(&self, width: usize) -> Result<Encoded, Invalid> {
        let zero = F::default();
        let (code, home, accesses) = match self {
            Self::RegisterClient { client, owner } => {
                let insert = [head(Verb::Insert, client_key(client)), zero, owner.to_field()];
                (Code::RegisterClient, ADMIN_KEY, vec![insert])
            }
            Self::RotateKey { client, owner } => {
                let home = client.as_ref().map_or(ADMIN_KEY, client_key);
                (Code::RotateKey, home, vec![[zero, zero, owner.to_field()]])
            }
            Self::Transact { client, accesses } => {
                if !(1..=width).contains(&accesses.len()) {
                    return Err(Invalid(format!("a request has from 1 to {width} accesses")));
                }
                let keys: Vec<_> = accesses.iter().map(|access| access.parts().1).collect();
                if let Some(i) = (0..keys.len()).find(|&i| keys[..i].contains(&keys[i])) {
                    return Err(Invalid(format!("the key \"{}\" is accessed twice", keys[i])));
                }
                let encoded = accesses.iter().map(Access::encode).collect::<Result<_, _>>()?;
                (Code::Transact, client_key(client), encoded)
            }
        };
        let mut fields = [&[F::from(code as u64)], accesses.as_flattened()].concat();
        fields.resize(1 + 3 * width, zero);
        Ok(Encoded::new(home, fields))
    }
}

impl Access {
    /// The verb, the key, the required version and the value to write.
    pub(super) fn parts(&self) -> (Verb, &Name, Option<u64>, Option<&Value>) {
        match self {
            Self::Get { key, if_version } => (Verb::Get, key, *if_version, None),
            Self::Put { key, value, if_version } => (Verb::Put, key, *if_version, Some(value)),
            Self::Insert { key, value } => (Verb::Insert, key, None, Some(value)),
            Self::Delete { key, if_version } => (Verb::Delete, key, *if_version, None),
        }
    }

    fn encode(&self) -> Result<[F; 3], Invalid> {
        let (verb, key, if_version, value) = self.parts();
        if if_version.is_some_and(|version| version > MAX_COUNTER) {
            return Err(Invalid("if_version must be below 2^48".to_owned()));
        }
        let data = value.map(Value::to_field).transpose()?.unwrap_or_default();
        Ok([head(verb, item_id(key)), if_version.map_or(0, |v| v + 1).into(), data])
    }
}

fn head(verb: Verb, id: F) -> F {
    F::from(verb as u64) * power_of_two(ID_BITS) + id
}
