//! A bank's operations, and their encoding as field elements. See docs/protocol.md#the-payment-network.

use serde::{Deserialize, Serialize};
use sumac_circuits::slot::ADMIN_KEY;
use sumac_framework::app::{App, Encoded, Invalid};
use sumac_protocol::{
    F,
    encoding::{Amount, Bytes, Element, Transcript},
    field::{from_u128, low_u128},
    name::Name,
    poseidon::{Domain, hash},
    request::{COUNTER_BITS, MAX_COUNTER},
    signature::{PublicKey, SecretKey},
};
use utoipa::ToSchema;

use super::records::{TAG_BITS, link_key, relay_key, tag};
use crate::{
    layout::AssetId,
    ledger::{
        self, Ledger,
        records::{AccountId, account_id, account_key, asset_id, asset_key},
    },
    numbering::into_number,
};

/// The tag of the hash of a note.
pub(super) const NOTE_HASH: Domain = Domain::of_app(10);

/// A payment between two banks. The two banks' ids are given separately.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Note {
    /// The sequence number of the payment's debit.
    #[schema(maximum = 281_474_976_710_655_u64)]
    pub seq: u64,
    /// The recipient's account at the destination.
    pub to: Name,
    /// The asset, which has this name at both banks.
    pub asset: Name,
    /// The amount, in the asset's smallest unit.
    pub amount: Amount,
    /// A secret that keeps the note's hash from revealing the other members.
    pub salt: Element,
}

impl Note {
    /// The note's hash, under which the traces of both banks list the note.
    pub fn hash(&self, source: Element, destination: Element) -> Element {
        let [to, amount] = [account_id(&self.to).0, self.amount.0].map(from_u128);
        let asset = F::from(asset_id(&self.asset).0);
        let opening = [source.0, destination.0, self.seq.into(), to, asset, amount, self.salt.0];
        Element(hash(NOTE_HASH, &opening))
    }
}

/// An operation that a client can ask a bank to run. Amounts are in an asset's smallest unit, and `bank`
/// is always the other bank's service id. The first seven operations are the same as in the ledger.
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
    /// Sets or replaces the relay's key, which signs returns. The admin signs it.
    AppointRelay { owner: PublicKey },
    /// Accepts the other bank's asset of this name as the same asset, and sets or replaces the key that
    /// signs the link's credits, refunds and settlements. The asset's owner signs it.
    Link { asset: Name, bank: Element, owner: PublicKey },
    /// Adds to the link's headroom, which is what the other bank can pay in. The asset's owner signs it.
    RaiseLimit { asset: Name, bank: Element, amount: Amount },
    /// Takes from the link's headroom. The asset's owner signs it.
    LowerLimit { asset: Name, bank: Element, amount: Amount },
    /// Pays the account `to` at another bank. The owner of `from` signs it. The salt has to be
    /// secret, new for each payment, and at least 2^128.
    Debit { asset: Name, from: Name, bank: Element, to: Name, amount: Amount, salt: Element },
    /// Pays a note to its recipient, or returns the note if the credit cannot be made. The link's owner
    /// signs it once the debit is final in `epoch` of the other bank.
    Credit {
        bank: Element,
        #[schema(maximum = 281_474_976_710_655_u64)]
        epoch: u64,
        note: Note,
    },
    /// Turns a note away, which needs no link. The relay signs it once the debit is final in `epoch`.
    Return {
        bank: Element,
        #[schema(maximum = 281_474_976_710_655_u64)]
        epoch: u64,
        note: Note,
    },
    /// Repays a note to its payer. The link's owner signs it once the return is final in `epoch`.
    Refund {
        bank: Element,
        #[schema(maximum = 281_474_976_710_655_u64)]
        epoch: u64,
        note: Note,
    },
    /// Adds a note to the link's headroom. The link's owner signs it once the credit is final in `epoch`.
    Settle {
        bank: Element,
        #[schema(maximum = 281_474_976_710_655_u64)]
        epoch: u64,
        note: Note,
    },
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
    AppointRelay = 7,
    Link = 8,
    RaiseLimit = 9,
    LowerLimit = 10,
    Debit = 11,
    Credit = 12,
    Return = 13,
    Refund = 14,
    Settle = 15,
}

into_number!(Code => usize);

/// The width of an operation's code, in the lowest bits of its first field, the head. Above the code is
/// either a link's tag, or a note's sequence number and then the epoch that is cited for the note.
pub(super) const CODE_BITS: usize = 4;
pub(super) const EPOCH_AT: usize = CODE_BITS + COUNTER_BITS;
pub(super) const HEAD_BITS: usize = CODE_BITS + TAG_BITS;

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
    let salt = Transcript::new("sumac/payments/salt").bytes(Bytes::from(signature).0);
    Element(salt.finish_in_field())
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
    pub(super) fn in_ledger(&self) -> Option<ledger::Operation> {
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
        use Code::*;
        let (code, row) = match self {
            Self::AppointRelay { owner } => {
                (AppointRelay, Row { home: ADMIN_KEY, last: owner.to_field(), ..Row::default() })
            }
            Self::Link { asset, bank, owner } => {
                let row = Row::of_link(asset_key(asset), asset, *bank, Amount(0));
                (Link, Row { last: owner.to_field(), ..row })
            }
            Self::RaiseLimit { asset, bank, amount } => {
                (RaiseLimit, Row::of_link(asset_key(asset), asset, *bank, *amount))
            }
            Self::LowerLimit { asset, bank, amount } => {
                (LowerLimit, Row::of_link(asset_key(asset), asset, *bank, *amount))
            }
            Self::Debit { salt, .. } if from_u128(low_u128(salt.0)) == salt.0 => {
                return Err(Invalid("a salt has to be random, and so at least 2^128".to_owned()));
            }
            Self::Debit { asset, from, bank, to, amount, salt } => {
                let row = Row::of_link(account_key(asset, from), asset, *bank, *amount);
                (Debit, Row { target: account_id(to), last: salt.0, ..row })
            }
            Self::Credit { bank, epoch, note } => (Credit, Row::of_note(*bank, *epoch, note)?),
            Self::Return { bank, epoch, note } => {
                let row = Row::of_note(*bank, *epoch, note)?;
                (Return, Row { home: relay_key(), named_asset: asset_id(&note.asset), ..row })
            }
            Self::Refund { bank, epoch, note } => (Refund, Row::of_note(*bank, *epoch, note)?),
            Self::Settle { bank, epoch, note } => (Settle, Row::of_note(*bank, *epoch, note)?),
            // Use the ledger's encoding, with zeros for the bank and the asset before the last field.
            _ => {
                let mut encoded = Ledger::encode(&self.in_ledger().expect("no other is left"))?;
                encoded.fields.splice(3..3, [F::default(); 2]);
                return Ok(encoded);
            }
        };
        let head = code as u128 | row.above_code << CODE_BITS;
        let [head, target, amount] = [head, row.target.0, row.amount.0].map(from_u128);
        let fields = vec![head, target, amount, row.bank.0, row.named_asset.0.into(), row.last];
        Ok(Encoded { home: row.home, fields, text: row.text })
    }
}

/// An operation's home, fields and text. Whatever the operation lacks is 0.
#[derive(Default)]
struct Row {
    home: F,
    /// The head, without its code.
    above_code: u128,
    target: AccountId,
    amount: Amount,
    bank: Element,
    named_asset: AssetId,
    last: F,
    text: Vec<String>,
}

impl Row {
    fn of_link(home: F, asset: &Name, bank: Element, amount: Amount) -> Self {
        // An asset's id is short enough for two names to share it, so its name is signed too.
        let text = vec![asset.to_string()];
        Self { home, above_code: tag(bank), amount, bank, text, ..Self::default() }
    }

    fn of_note(bank: Element, epoch: u64, note: &Note) -> Result<Self, Invalid> {
        if note.seq.max(epoch) > MAX_COUNTER {
            return Err(Invalid("seq and epoch must be below 2^48".to_owned()));
        }
        Ok(Self {
            above_code: u128::from(note.seq) | u128::from(epoch) << COUNTER_BITS,
            target: account_id(&note.to),
            last: note.salt.0,
            ..Self::of_link(link_key(&note.asset, bank), &note.asset, bank, note.amount)
        })
    }
}
