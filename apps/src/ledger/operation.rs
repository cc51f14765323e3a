//! The ledger's operations, and their encoding as field elements. See docs/protocol.md#the-ledger.

use serde::{Deserialize, Serialize};
use sumac_circuits::slot::ADMIN_KEY;
use sumac_framework::app::{Encoded, Invalid};
use sumac_protocol::{
    F,
    encoding::{Amount, Transcript},
    field::{from_u128, power_of_two},
    name::Name,
    poseidon::{Domain, recent},
    request::{COUNTER_BITS, MAX_COUNTER},
    signature::PublicKey,
};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{RefOr, Schema},
};

use super::records::{AccountId, account_id, account_key, asset_id, asset_key};
use crate::numbering::into_number;

/// The tag of the hash of a link in the chain over a group's legs.
pub(super) const LEG_HASH: Domain = Domain::of_app(9);

/// The maximum number of legs in a group.
pub const MAX_LEGS: usize = 8;

/// The maximum number of an asset's decimal places. With more, one whole unit would not fit in 128 bits.
pub const MAX_DECIMALS: u8 = 38;

/// An operation that a client can ask the ledger to run. Amounts are in an asset's smallest unit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Operation {
    /// Creates an asset. The admin signs it. `decimals` affects only how amounts are shown.
    CreateAsset {
        asset: Name,
        owner: PublicKey,
        #[schema(maximum = 38)]
        decimals: u8,
    },
    /// Opens an account in an asset. The asset's owner signs it.
    OpenAccount { asset: Name, account: Name, owner: PublicKey },
    /// Issues new funds to the account `to`. The asset's owner signs it.
    Issue { asset: Name, to: Name, amount: Amount },
    /// Moves funds from one account to another. The owner of `from` signs it.
    Transfer { asset: Name, from: Name, to: Name, amount: Amount },
    /// Takes funds out of circulation. The owner of `from` signs it.
    Retire { asset: Name, from: Name, amount: Amount },
    /// Returns an account's balance, with a proof. The account's owner signs it.
    Read { asset: Name, account: Name },
    /// Replaces the account's key. Without `account` it replaces the asset's key, and without either
    /// member the admin's. The present key signs it.
    RotateKey { asset: Option<Name>, account: Option<Name>, owner: PublicKey },
    /// Sets funds aside for `to`. The owner of `from` signs it. The hold's number is the sequence number
    /// on this request's receipt.
    Hold {
        asset: Name,
        from: Name,
        to: Name,
        amount: Amount,
        /// The last sequence number at which the hold can be captured. By default it never expires.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[schema(maximum = 281_474_976_710_655_u64)]
        expires_after: Option<u64>,
    },
    /// Pays a hold to `to`, and gives any remainder back to `from`. The owner of `to` signs it.
    Capture {
        asset: Name,
        #[schema(maximum = 281_474_976_710_655_u64)]
        hold: u64,
        from: Name,
        to: Name,
        /// The amount to capture. The default is the whole hold.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        amount: Option<Amount>,
    },
    /// Gives a hold back to `from`. The owner of `to` signs it.
    Void {
        asset: Name,
        #[schema(maximum = 281_474_976_710_655_u64)]
        hold: u64,
        from: Name,
        to: Name,
    },
    /// Takes back a hold that has expired. The owner of `from` signs it.
    Release {
        asset: Name,
        #[schema(maximum = 281_474_976_710_655_u64)]
        hold: u64,
        from: Name,
        to: Name,
    },
    /// Runs one leg of a group. All legs take effect, or none. The signer of `legs[index]` signs it.
    Leg {
        /// The parties' name for their agreement, such as an order number.
        group: Name,
        #[schema(value_type = Vec<Move>, min_items = 2, max_items = 8)]
        legs: Vec<Operation>,
        /// This leg's position in `legs`, counted from 0.
        #[schema(maximum = 7)]
        index: usize,
    },
}

/// The `type` of each operation that can be a leg.
const MOVES: [&str; 7] = ["issue", "transfer", "retire", "hold", "capture", "void", "release"];

/// The schema of those operations.
struct Move;

impl ToSchema for Move {}

impl PartialSchema for Move {
    fn schema() -> RefOr<Schema> {
        let mut schema = Operation::schema();
        if let RefOr::T(Schema::OneOf(operations)) = &mut schema {
            operations.description = Some("An operation that moves funds.".to_owned());
            operations.items.retain(|operation| {
                let name = &serde_json::json!(operation)["properties"]["type"]["enum"][0];
                MOVES.iter().any(|wanted| name == wanted)
            });
        }
        schema
    }
}

/// The kind of an operation.
#[derive(Clone, Copy)]
pub(super) enum Code {
    Read = 0,
    CreateAsset = 1,
    OpenAccount = 2,
    Issue = 3,
    Transfer = 4,
    Retire = 5,
    RotateKey = 6,
    Hold = 7,
    Capture = 8,
    CaptureAll = 9,
    Void = 10,
    Release = 11,
}

into_number!(Code => usize);

/// The bit offset of the number of legs that follow. An operation's first field, its head, holds from
/// the lowest bit up: the code, that number, and a counter (a new hold's expiry or a hold's number).
pub(super) const FOLLOWING_AT: usize = 4;
pub(super) const COUNTER_AT: usize = 7;
pub(super) const HEAD_BITS: usize = COUNTER_AT + COUNTER_BITS;

impl Operation {
    /// Returns one `Leg` operation for each of `legs`, in the group `name`, for its own signer to sign.
    pub fn group(name: &Name, legs: &[Self]) -> Vec<Self> {
        let leg = |index| Self::Leg { group: name.clone(), legs: legs.to_vec(), index };
        (0..legs.len()).map(leg).collect()
    }

    /// The operation that takes effect: `legs[index]` for a leg, and otherwise this operation itself.
    pub fn action(&self) -> &Self {
        match self {
            Self::Leg { legs, index, .. } => legs.get(*index).unwrap_or(self),
            _ => self,
        }
    }

    /// The asset that the operation concerns, if any.
    pub fn asset(&self) -> Option<&Name> {
        match self.action() {
            Self::CreateAsset { asset, .. }
            | Self::OpenAccount { asset, .. }
            | Self::Issue { asset, .. }
            | Self::Transfer { asset, .. }
            | Self::Retire { asset, .. }
            | Self::Read { asset, .. }
            | Self::Hold { asset, .. }
            | Self::Capture { asset, .. }
            | Self::Void { asset, .. }
            | Self::Release { asset, .. } => Some(asset),
            Self::RotateKey { asset, .. } => asset.as_ref(),
            Self::Leg { .. } => None,
        }
    }

    /// If the operation is a valid leg, returns its group's hash chain and the leg's index.
    pub(super) fn chain(&self) -> Option<(Vec<F>, usize)> {
        let Self::Leg { group, legs, index } = self else { return None };
        Some((links(group, legs).ok()?, *index)).filter(|_| *index < legs.len())
    }

    pub(super) fn encode(&self) -> Result<Encoded, Invalid> {
        // An asset's id is short enough for two names to share it, so its name is signed too.
        let mut text: Vec<_> = self.asset().map(Name::to_string).into_iter().collect();
        let plain = |code: Code, home, target, owner: Option<&PublicKey>| {
            let owner = owner.map(PublicKey::to_field).unwrap_or_default();
            (home, [F::from(code as u64), from_u128(target), F::default(), owner])
        };
        let (home, fields) = match self {
            Self::CreateAsset { decimals, .. } if *decimals > MAX_DECIMALS => {
                return Err(Invalid(format!("an asset has at most {MAX_DECIMALS} decimals")));
            }
            Self::CreateAsset { asset, owner, decimals } => {
                text.push(decimals.to_string());
                plain(Code::CreateAsset, ADMIN_KEY, asset_id(asset).0.into(), Some(owner))
            }
            Self::OpenAccount { asset, account, owner } => {
                plain(Code::OpenAccount, asset_key(asset), account_id(account).0, Some(owner))
            }
            Self::Read { asset, account } => {
                plain(Code::Read, account_key(asset, account), 0, None)
            }
            Self::RotateKey { asset, account, owner } => {
                let home = match (asset, account) {
                    (Some(asset), Some(account)) => account_key(asset, account),
                    (Some(asset), None) => asset_key(asset),
                    (None, None) => ADMIN_KEY,
                    (None, Some(_)) => {
                        return Err(Invalid("an account needs its asset".to_owned()));
                    }
                };
                plain(Code::RotateKey, home, 0, Some(owner))
            }
            Self::Leg { group, legs, index } => {
                let top = links(group, legs)?[0];
                let missing = || Invalid(format!("a group of {} has no leg {index}", legs.len()));
                let own = legs.get(*index).ok_or_else(missing)?;
                let (home, [head, target, amount]) = own.encode_move(legs.len() - 1 - index)?;
                (home, [head, target, amount, top])
            }
            _ => {
                let (home, [head, target, amount]) = self.encode_move(0)?;
                (home, [head, target, amount, F::default()])
            }
        };
        Ok(Encoded { home, fields: fields.to_vec(), text })
    }

    /// The home and the first three fields of an operation that moves funds.
    fn encode_move(&self, following: usize) -> Result<(F, [F; 3]), Invalid> {
        let (code, counter, home, target, amount) = match self {
            Self::Issue { asset, to, amount } => {
                (Code::Issue, 0, asset_key(asset), account_id(to), amount.0)
            }
            Self::Transfer { asset, from, to, amount } => {
                (Code::Transfer, 0, account_key(asset, from), account_id(to), amount.0)
            }
            Self::Retire { asset, from, amount } => {
                (Code::Retire, 0, account_key(asset, from), AccountId(0), amount.0)
            }
            Self::Hold { asset, from, to, amount, expires_after } => {
                let expiry = expires_after.unwrap_or(MAX_COUNTER);
                (Code::Hold, expiry, account_key(asset, from), account_id(to), amount.0)
            }
            Self::Capture { asset, hold, from, to, amount } => {
                let (code, amount) = amount.map_or((Code::CaptureAll, 0), |a| (Code::Capture, a.0));
                (code, *hold, account_key(asset, to), account_id(from), amount)
            }
            Self::Void { asset, hold, from, to } => {
                (Code::Void, *hold, account_key(asset, to), account_id(from), 0)
            }
            Self::Release { asset, hold, from, to } => {
                (Code::Release, *hold, account_key(asset, from), account_id(to), 0)
            }
            _ => return Err(Invalid(format!("a leg is one of: {}", MOVES.join(", ")))),
        };
        if counter > MAX_COUNTER {
            return Err(Invalid("hold and expires_after must be below 2^48".to_owned()));
        }
        let head = code as u64 | (following as u64) << FOLLOWING_AT | counter << COUNTER_AT;
        Ok((home, [head.into(), from_u128(target.0), from_u128(amount)]))
    }
}

/// A group's hash chain: the link of each leg, then the hash of the group's name and its assets' names.
fn links(group: &Name, legs: &[Operation]) -> Result<Vec<F>, Invalid> {
    if !(2..=MAX_LEGS).contains(&legs.len()) {
        return Err(Invalid(format!("a group has from 2 to {MAX_LEGS} legs")));
    }
    let end = Transcript::new("sumac/ledger/group").bytes(group.as_str());
    let end = end.list(legs, |t, leg| t.bytes(leg.asset().map_or("", Name::as_str)));
    let mut links = vec![end.finish_in_field()];
    for (following, leg) in legs.iter().rev().enumerate() {
        let (home, [head, target, amount]) = leg.encode_move(following)?;
        let inputs = [home * power_of_two(HEAD_BITS) + head, target, amount, links[following]];
        links.push(recent::hash(LEG_HASH, &inputs));
    }
    links.reverse();
    Ok(links)
}
