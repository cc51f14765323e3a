//! The ledger: assets, accounts and payments, with 128-bit amounts.

mod rules;
pub mod statement;
mod views;

use serde::{Deserialize, Serialize};
use sumac_protocol::{
    F,
    encoding::{Amount, Transcript},
    field::{from_u128, low_u128, power_of_two},
    name::Name,
    signature::PublicKey,
};
use utoipa::ToSchema;

pub use rules::AMOUNT;
use rules::{ACCOUNT_BITS, ASSET_BITS, Code, KEY_BITS, Kind};
pub use views::{Account, Asset};

use crate::{
    api::Num,
    app::{App, Encoded, IndexEntry, Invalid, Shape, State, StateError, View},
    execute::Execution,
    slot::{ADMIN_KEY, Slot},
};

/// The most decimal places of an asset. With any more, one whole unit would not fit 128 bits.
pub const MAX_DECIMALS: u8 = 38;

/// The ledger app.
pub struct Ledger;

/// What a client can ask of the ledger. Amounts are in an asset's smallest unit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Operation {
    /// Signed by the admin. `decimals` says only how amounts are shown.
    CreateAsset { asset: Name, owner: PublicKey, decimals: u8 },
    /// Signed by the asset's owner.
    OpenAccount { asset: Name, account: Name, owner: PublicKey },
    /// Signed by the asset's owner.
    Issue { asset: Name, to: Name, amount: Amount },
    /// Signed by the owner of `from`.
    Transfer { asset: Name, from: Name, to: Name, amount: Amount },
    /// Signed by the owner of `from`.
    Retire { asset: Name, from: Name, amount: Amount },
    /// Signed by the account's owner, who gets a proved balance.
    Read { asset: Name, account: Name },
    /// Signed by the present owner: of the account, or without one of the asset, or without either
    /// by the admin.
    RotateKey { asset: Option<Name>, account: Option<Name>, owner: PublicKey },
}

impl Operation {
    /// The asset that it concerns, if any.
    pub fn asset(&self) -> Option<&Name> {
        match self {
            Self::CreateAsset { asset, .. }
            | Self::OpenAccount { asset, .. }
            | Self::Issue { asset, .. }
            | Self::Transfer { asset, .. }
            | Self::Retire { asset, .. }
            | Self::Read { asset, .. } => Some(asset),
            Self::RotateKey { asset, .. } => asset.as_ref(),
        }
    }
}

/// How a request ended. All but `ok` are refusals, which use the nonce and change nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// It was done.
    Ok,
    /// The payer has less than the amount, or the asset has less than that left to issue.
    InsufficientFunds,
    /// The recipient has no account in this asset.
    UnknownRecipient,
    /// The asset or account was there already.
    AlreadyExists,
}

/// The ledger's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Outcome {
    /// How the request ended.
    pub result: Verdict,
    /// The signer's balance afterwards. For an asset it is what can still be issued.
    pub balance: Amount,
}

impl Outcome {
    /// Reads a receipt's response.
    pub fn from_response(response: &[F]) -> Option<Self> {
        let &[status, balance] = response else { return None };
        let result = match u64::try_from(low_u128(status)).ok()? {
            0 => Verdict::Ok,
            rules::INSUFFICIENT_FUNDS => Verdict::InsufficientFunds,
            rules::UNKNOWN_RECIPIENT => Verdict::UnknownRecipient,
            rules::ALREADY_EXISTS => Verdict::AlreadyExists,
            _ => return None,
        };
        Some(Self { result, balance: Amount(low_u128(balance)) })
    }
}

/// The first `bits` bits of the hash of a name.
fn id(label: &str, name: &Name, bits: usize) -> u128 {
    let digest = Transcript::new(label).bytes(name.as_str()).finish().0;
    u128::from_be_bytes(std::array::from_fn(|i| digest[i])) >> (128 - bits)
}

fn asset_id(asset: &Name) -> u128 {
    id("sumac/ledger/asset", asset, ASSET_BITS)
}

fn account_id(account: &Name) -> u128 {
    id("sumac/ledger/account", account, ACCOUNT_BITS)
}

fn key(kind: Kind, asset: &Name, account: u128) -> F {
    let high = (kind as u128) << ASSET_BITS | asset_id(asset);
    from_u128(high) * power_of_two(ACCOUNT_BITS) + from_u128(account)
}

/// The key of an asset's record.
pub fn asset_key(asset: &Name) -> F {
    key(Kind::Asset, asset, 0)
}

/// The key of an account's record.
pub fn account_key(asset: &Name, account: &Name) -> F {
    key(Kind::Account, asset, account_id(account))
}

impl App for Ledger {
    const NAME: &'static str = "ledger";
    const VERSION: u32 = 1;
    const SHAPE: Shape = Shape::new(KEY_BITS, 3, 4);

    type Operation = Operation;
    type Outcome = Outcome;

    fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>> {
        rules::step(slot)
    }

    fn encode(operation: &Operation) -> Result<Encoded, Invalid> {
        // An asset's id is short enough for two names to share it, so its name is signed too.
        let mut text: Vec<_> = operation.asset().map(Name::to_string).into_iter().collect();
        let (code, home, target, amount, owner) = match operation {
            Operation::CreateAsset { decimals, .. } if *decimals > MAX_DECIMALS => {
                return Err(Invalid(format!("an asset has at most {MAX_DECIMALS} decimals")));
            }
            Operation::CreateAsset { asset, owner, decimals } => {
                text.push(decimals.to_string());
                (Code::CreateAsset, ADMIN_KEY, asset_id(asset), 0, Some(owner))
            }
            Operation::OpenAccount { asset, account, owner } => {
                (Code::OpenAccount, asset_key(asset), account_id(account), 0, Some(owner))
            }
            Operation::Issue { asset, to, amount } => {
                (Code::Issue, asset_key(asset), account_id(to), amount.0, None)
            }
            Operation::Transfer { asset, from, to, amount } => {
                (Code::Transfer, account_key(asset, from), account_id(to), amount.0, None)
            }
            Operation::Retire { asset, from, amount } => {
                (Code::Retire, account_key(asset, from), 0, amount.0, None)
            }
            Operation::Read { asset, account } => {
                (Code::Read, account_key(asset, account), 0, 0, None)
            }
            Operation::RotateKey { asset, account, owner } => {
                let home = match (asset, account) {
                    (Some(asset), Some(account)) => account_key(asset, account),
                    (Some(asset), None) => asset_key(asset),
                    (None, None) => ADMIN_KEY,
                    (None, Some(_)) => {
                        return Err(Invalid("an account needs its asset".to_owned()));
                    }
                };
                (Code::RotateKey, home, 0, 0, Some(owner))
            }
        };
        let owner = owner.map(PublicKey::to_field).unwrap_or_default();
        let fields = vec![F::from(code as u64), from_u128(target), from_u128(amount), owner];
        Ok(Encoded { home, fields, text })
    }

    fn outcome(_: &Operation, response: &[F], _: &dyn State) -> Result<Outcome, StateError> {
        Outcome::from_response(response).ok_or_else(|| StateError("not a ledger's response".into()))
    }

    fn index(operation: &Operation, execution: &Execution) -> Vec<IndexEntry> {
        let done =
            Outcome::from_response(&execution.response).is_some_and(|o| o.result == Verdict::Ok);
        let names = views::index(operation).filter(|_| done);
        names.into_iter().chain(statement::index(operation, execution)).collect()
    }

    fn views() -> Vec<View> {
        views::all().into_iter().chain(statement::views()).collect()
    }
}
