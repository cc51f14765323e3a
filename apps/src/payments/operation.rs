//! A bank's operations, and their encoding as field elements.
//!
//! See docs/protocol.md#the-payment-network.

use serde::{Deserialize, Serialize};
use sumac_circuits::slot::ADMIN_KEY;
use sumac_framework::app::{App, Encoded, Invalid};
use sumac_protocol::{
    F,
    encoding::{Amount, Bytes, Element, Transcript},
    field::{from_be_bytes, from_u128, low_u128, power_of_two},
    name::Name,
    poseidon::{Domain, hash},
    request::{COUNTER_BITS, MAX_COUNTER},
    signature::{PublicKey, SecretKey},
};
use utoipa::ToSchema;

use super::request::{ACCOUNT_BITS, CODE_BITS, Code, KIND_AT, Kind, TAG_BITS};
use crate::ledger::{self, Ledger, account_id, account_key, asset_id, asset_key};

/// A payment between two banks, but for the banks' ids.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Note {
    /// The sequence number of its debit.
    #[schema(maximum = 281_474_976_710_655_u64)]
    pub seq: u64,
    /// The recipient's account at the destination.
    pub to: Name,
    /// The asset, which has this name at both banks.
    pub asset: Name,
    /// In the asset's smallest unit.
    pub amount: Amount,
    /// What keeps the hash from giving the rest away.
    pub salt: Element,
}

impl Note {
    /// The note's hash, under which the traces of both banks list the note.
    pub fn hash(&self, source: Element, destination: Element) -> Element {
        let [to, asset, amount] =
            [account_id(&self.to), asset_id(&self.asset), self.amount.0].map(from_u128);
        let opening = [source.0, destination.0, self.seq.into(), to, asset, amount, self.salt.0];
        Element(hash(Domain::Note, &opening))
    }
}

/// What a client can ask of a bank. Amounts are in an asset's smallest unit, and `bank` is always the
/// other bank's service id. The first seven are the ledger's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Operation {
    /// Signed by the admin. `decimals` says only how amounts are shown.
    CreateAsset {
        asset: Name,
        owner: PublicKey,
        #[schema(maximum = 38)]
        decimals: u8,
    },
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
    /// Signed by the admin. Names or replaces the key that signs returns.
    AppointRelay { owner: PublicKey },
    /// Signed by the asset's owner, who accepts the other bank's asset of this name as the same.
    /// Names or replaces the key that signs the link's credits, refunds and settlements.
    Link { asset: Name, bank: Element, owner: PublicKey },
    /// Signed by the asset's owner. Adds to the link's headroom: what the other bank can pay in.
    RaiseLimit { asset: Name, bank: Element, amount: Amount },
    /// Signed by the asset's owner. Takes from it.
    LowerLimit { asset: Name, bank: Element, amount: Amount },
    /// Signed by the owner of `from`. Pays the account `to` at another bank. The salt has to be
    /// secret, new for each payment, and at least 2^128.
    Debit { asset: Name, from: Name, bank: Element, to: Name, amount: Amount, salt: Element },
    /// Signed by the link's owner, once the debit is final in `epoch` of the other bank. If the
    /// credit cannot be made, this returns the note.
    Credit {
        bank: Element,
        #[schema(maximum = 281_474_976_710_655_u64)]
        epoch: u64,
        note: Note,
    },
    /// Signed by the relay, once the debit is final in `epoch`. Turns a note away, and needs no link.
    Return {
        bank: Element,
        #[schema(maximum = 281_474_976_710_655_u64)]
        epoch: u64,
        note: Note,
    },
    /// Signed by the link's owner, once the return is final in `epoch`. Repays the account that paid.
    Refund {
        bank: Element,
        #[schema(maximum = 281_474_976_710_655_u64)]
        epoch: u64,
        note: Note,
    },
    /// Signed by the link's owner, once the credit is final in `epoch`. Adds to the link's headroom.
    Settle {
        bank: Element,
        #[schema(maximum = 281_474_976_710_655_u64)]
        epoch: u64,
        note: Note,
    },
}

fn kind(kind: Kind) -> F {
    F::from(kind as u64) * power_of_two(KIND_AT)
}

fn tag(bank: Element) -> u128 {
    low_u128(bank.0) % (1 << TAG_BITS)
}

/// The key of a link's record.
pub fn link_key(asset: &Name, bank: Element) -> F {
    kind(Kind::Link)
        + from_u128(asset_id(asset)) * power_of_two(ACCOUNT_BITS)
        + from_u128(tag(bank))
}

/// The key of the relay's record.
pub fn relay_key() -> F {
    kind(Kind::Relay)
}

/// The key of the record of the note with this hash.
pub fn note_key(note: Element) -> F {
    let bytes = note.0.to_bytes_be();
    kind(Kind::Note) + from_be_bytes::<{ KIND_AT / 8 }>(bytes.last_chunk().expect("24 of 32 bytes"))
}

/// Derives a note's salt. Only the payer can compute it, and signing the payment again repeats it.
///
/// The salt is the hash of a deterministic signature on a message that is not any request's id.
pub fn salt(
    payer: &SecretKey,
    service: Element,
    asset: &Name,
    from: &Name,
    reference: &Name,
) -> Element {
    let message = Transcript::new("sumac/payments/salt message").element(service.0);
    let message =
        [asset, from, reference].into_iter().fold(message, |t, name| t.bytes(name.as_str()));
    let signature = payer.sign(message.finish_in_field());
    Element(
        Transcript::new("sumac/payments/salt").bytes(Bytes::from(signature).0).finish_in_field(),
    )
}

/// An operation's home and fields.
#[derive(Default)]
struct Row {
    home: F,
    /// The head, without its code.
    above_code: u128,
    target: u128,
    amount: Amount,
    bank: Element,
    asset: u128,
    last: F,
}

/// Converts a ledger operation to the bank's operation with the same JSON. Fails for holds and groups.
impl TryFrom<ledger::Operation> for Operation {
    type Error = Invalid;

    fn try_from(operation: ledger::Operation) -> Result<Self, Invalid> {
        let same = serde_json::to_value(operation).and_then(serde_json::from_value);
        same.map_err(|_| Invalid("a bank has no holds and no groups".to_owned()))
    }
}

impl Operation {
    /// The equivalent ledger operation, or `None` if only a bank has this operation.
    pub fn in_ledger(&self) -> Option<ledger::Operation> {
        use ledger::Operation as Same;
        Some(match self.clone() {
            Self::CreateAsset { asset, owner, decimals } => {
                Same::CreateAsset { asset, owner, decimals }
            }
            Self::OpenAccount { asset, account, owner } => {
                Same::OpenAccount { asset, account, owner }
            }
            Self::Issue { asset, to, amount } => Same::Issue { asset, to, amount },
            Self::Transfer { asset, from, to, amount } => {
                Same::Transfer { asset, from, to, amount }
            }
            Self::Retire { asset, from, amount } => Same::Retire { asset, from, amount },
            Self::Read { asset, account } => Same::Read { asset, account },
            Self::RotateKey { asset, account, owner } => Same::RotateKey { asset, account, owner },
            _ => return None,
        })
    }

    pub(super) fn encode(&self) -> Result<Encoded, Invalid> {
        let (code, asset, row) = match self {
            Self::AppointRelay { owner } => {
                let row = Row { home: ADMIN_KEY, last: owner.to_field(), ..Row::default() };
                (Code::AppointRelay, None, row)
            }
            Self::Link { asset, bank, owner } => {
                let row = Row::of_link(asset_key(asset), *bank, Amount(0));
                (Code::Link, Some(asset), Row { last: owner.to_field(), ..row })
            }
            Self::RaiseLimit { asset, bank, amount } => {
                (Code::RaiseLimit, Some(asset), Row::of_link(asset_key(asset), *bank, *amount))
            }
            Self::LowerLimit { asset, bank, amount } => {
                (Code::LowerLimit, Some(asset), Row::of_link(asset_key(asset), *bank, *amount))
            }
            Self::Debit { salt, .. } if from_u128(low_u128(salt.0)) == salt.0 => {
                return Err(Invalid("a salt has to be random, and so at least 2^128".to_owned()));
            }
            Self::Debit { asset, from, bank, to, amount, salt } => {
                let row = Row::of_link(account_key(asset, from), *bank, *amount);
                (Code::Debit, Some(asset), Row { target: account_id(to), last: salt.0, ..row })
            }
            Self::Credit { bank, epoch, note } => {
                (Code::Credit, Some(&note.asset), Row::of_note(*bank, *epoch, note)?)
            }
            Self::Return { bank, epoch, note } => {
                let (row, asset) = (Row::of_note(*bank, *epoch, note)?, asset_id(&note.asset));
                (Code::Return, Some(&note.asset), Row { home: relay_key(), asset, ..row })
            }
            Self::Refund { bank, epoch, note } => {
                (Code::Refund, Some(&note.asset), Row::of_note(*bank, *epoch, note)?)
            }
            Self::Settle { bank, epoch, note } => {
                (Code::Settle, Some(&note.asset), Row::of_note(*bank, *epoch, note)?)
            }
            // Use the ledger's encoding, with zeros for the bank and the asset before the last field.
            _ => {
                let mut encoded = Ledger::encode(&self.in_ledger().expect("no other is left"))?;
                encoded.fields.splice(3..3, [F::default(); 2]);
                return Ok(encoded);
            }
        };
        let head = code as u128 | row.above_code << CODE_BITS;
        let [head, target, amount, id] = [head, row.target, row.amount.0, row.asset].map(from_u128);
        // An asset's id is short enough for two names to share it, so its name is signed too.
        let text = asset.map(Name::to_string).into_iter().collect();
        Ok(Encoded {
            home: row.home,
            fields: vec![head, target, amount, row.bank.0, id, row.last],
            text,
        })
    }
}

impl Row {
    fn of_link(home: F, bank: Element, amount: Amount) -> Self {
        Self { home, above_code: tag(bank), amount, bank, ..Self::default() }
    }

    fn of_note(bank: Element, epoch: u64, note: &Note) -> Result<Self, Invalid> {
        if note.seq.max(epoch) > MAX_COUNTER {
            return Err(Invalid("seq and epoch must be below 2^48".to_owned()));
        }
        Ok(Self {
            above_code: u128::from(note.seq) | u128::from(epoch) << COUNTER_BITS,
            target: account_id(&note.to),
            last: note.salt.0,
            ..Self::of_link(link_key(&note.asset, bank), bank, note.amount)
        })
    }
}
