//! The key-value store: the Spice paper's workload, with atomic requests of several accesses.
//!
//! Every registered client may read and write every item.
//!
//! See docs/protocol.md#the-key-value-store.

mod rules;
mod value;

use serde::{Deserialize, Serialize};
use sumac_circuits::{
    api::Num,
    execute::Execution,
    slot::{ADMIN_KEY, Slot},
};
use sumac_framework::app::{
    App, Encoded, IndexEntry, Invalid, Shape, State, StateError, View, ViewError,
};
use sumac_protocol::{
    F,
    encoding::Transcript,
    field::{from_be_bytes, low_u128, power_of_two},
    name::Name,
    request::MAX_COUNTER,
    signature::PublicKey,
};
use utoipa::{IntoParams, ToSchema};

use rules::{Code, ID_BITS, Verb};

pub use value::{MAX_VALUE_BYTES, Value};

/// The key-value app, with `WIDTH` item accesses in each slot. Unused accesses cost constraints too.
pub struct Store<const WIDTH: usize>;

/// The app `kv`, for requests of up to 16 keys.
pub type Kv = Store<16>;
/// The app `kv4`, for requests of up to four keys.
pub type Kv4 = Store<4>;
/// The app `kv1`, for requests of one key.
pub type Kv1 = Store<1>;

/// What a client can ask of the store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Operation {
    /// Signed by the admin.
    RegisterClient { client: Name, owner: PublicKey },
    /// Signed by the client. The keys are distinct, and either all the writes happen or none does.
    Transact { client: Name, accesses: Vec<Access> },
    /// Signed by the client's present key, or without a client by the admin's.
    RotateKey { client: Option<Name>, owner: PublicKey },
}

/// One access. With `if_version` the request is refused unless the item has that version, where an
/// absent item has version 0.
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
    /// Writes the item. The request is refused if it exists.
    Insert { key: Name, value: Value },
    /// Removes the item, if it exists.
    Delete {
        key: Name,
        #[serde(skip_serializing_if = "Option::is_none")]
        if_version: Option<u64>,
    },
}

impl Access {
    fn parts(&self) -> (Verb, &Name, Option<u64>, Option<&Value>) {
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
        Ok([head(verb, id("sumac/kv/item", key)), if_version.map_or(0, |v| v + 1).into(), data])
    }
}

/// How a request ended. All but `ok` are refusals, which use the nonce and write nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// It was done. What it wrote has its sequence number as the version.
    Ok,
    /// An item did not have the version asked for.
    VersionConflict,
    /// An item to insert, or the client to register, was there already.
    AlreadyExists,
}

/// The store's answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Outcome {
    /// How the request ended.
    pub result: Verdict,
    /// Each accessed item, as it was before the request.
    pub items: Vec<Item>,
}

/// An item.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Item {
    /// Its key.
    pub key: Name,
    /// The sequence number of its last write, or 0 if it is absent.
    pub version: u64,
    /// Its value. An outcome has it only for a `get` of an item that exists.
    pub value: Option<Value>,
}

impl Item {
    fn new(key: &Name, record: &[F], state: Option<&dyn State>) -> Result<Self, StateError> {
        let version = low_u128(record[0]) as u64;
        let value = state.filter(|_| version != 0).map(|state| Value::load(record[1], state));
        Ok(Self { key: key.clone(), version, value: value.transpose()? })
    }
}

fn id(label: &str, name: &Name) -> F {
    let digest = Transcript::new(label).bytes(name.as_str()).finish().0;
    from_be_bytes::<{ ID_BITS / 8 }>(&std::array::from_fn(|i| digest[i]))
}

fn head(verb: Verb, id: F) -> F {
    F::from(verb as u64) * power_of_two(ID_BITS) + id
}

/// The key of a client's home record.
pub fn client_key(client: &Name) -> F {
    id("sumac/kv/client", client)
}

/// The key of an item's record.
pub fn item_key(key: &Name) -> F {
    power_of_two(ID_BITS) + id("sumac/kv/item", key)
}

fn accesses(operation: &Operation) -> &[Access] {
    match operation {
        Operation::Transact { accesses, .. } => accesses,
        _ => &[],
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct ItemQuery {
    key: Name,
}

impl<const WIDTH: usize> App for Store<WIDTH> {
    const NAME: &'static str = match WIDTH {
        16 => "kv",
        4 => "kv4",
        1 => "kv1",
        _ => panic!("a store is 1, 4 or 16 accesses wide"),
    };
    const VERSION: u32 = 1;
    const SHAPE: Shape = Shape::new(ID_BITS + 1, 2, 1 + 3 * WIDTH);

    type Operation = Operation;
    type Outcome = Outcome;

    fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>> {
        rules::step(slot)
    }

    fn encode(operation: &Operation) -> Result<Encoded, Invalid> {
        let zero = F::default();
        let (code, home, accesses) = match operation {
            Operation::RegisterClient { client, owner } => {
                let insert = [head(Verb::Insert, client_key(client)), zero, owner.to_field()];
                (Code::RegisterClient, ADMIN_KEY, vec![insert])
            }
            Operation::RotateKey { client, owner } => {
                let home = client.as_ref().map_or(ADMIN_KEY, client_key);
                (Code::RotateKey, home, vec![[zero, zero, owner.to_field()]])
            }
            Operation::Transact { client, accesses } => {
                if !(1..=WIDTH).contains(&accesses.len()) {
                    return Err(Invalid(format!("a request has from 1 to {WIDTH} accesses")));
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
        fields.resize(Self::SHAPE.operation_fields, zero);
        Ok(Encoded { home, fields, text: Vec::new() })
    }

    fn outcome(op: &Operation, response: &[F], state: &dyn State) -> Result<Outcome, StateError> {
        let result = match response
            .first()
            .filter(|_| response.len() == 1 + 2 * WIDTH)
            .and_then(|&status| low_u128(status).try_into().ok())
        {
            Some(0) => Verdict::Ok,
            Some(rules::VERSION_CONFLICT) => Verdict::VersionConflict,
            Some(rules::ALREADY_EXISTS) => Verdict::AlreadyExists,
            _ => return Err(StateError("not a store's response".to_owned())),
        };
        let items = accesses(op).iter().zip(response[1..].chunks_exact(2)).map(|(access, read)| {
            Item::new(access.parts().1, read, matches!(access, Access::Get { .. }).then_some(state))
        });
        Ok(Outcome { result, items: items.collect::<Result<_, _>>()? })
    }

    fn index(operation: &Operation, Execution { response, .. }: &Execution) -> Vec<IndexEntry> {
        let written = accesses(operation).iter().filter(|_| response[0] == F::default());
        written.filter_map(|access| access.parts().3?.block()).collect()
    }

    fn entries_in(outcome: &Outcome) -> Vec<IndexEntry> {
        outcome.items.iter().filter_map(|item| item.value.as_ref()?.block()).collect()
    }

    fn views() -> Vec<View> {
        vec![View::new("/item", "An item", |state, ItemQuery { key }| {
            let missing = || ViewError::NotFound(format!("there is no item \"{key}\""));
            Ok(Item::new(&key, &state.record(item_key(&key))?.ok_or_else(missing)?, Some(state))?)
        })]
    }
}
