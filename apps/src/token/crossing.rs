//! Crossings, which move funds between the chain and the service, and the constraint that a batch lists
//! exactly the crossings of its slots.
//!
//! A crossing is three words: `kind·2^160 + address`, the amount and the owner. The circuit folds its
//! slots' words, in order, with `y = y·z + word` starting from `y = 1`, and the contract folds the
//! published list in the same way. Two different lists give different polynomials in `z`.
//!
//! Both lists are fixed before the challenge `z`: `z` hashes the published list and the receipt tree's
//! root, and each leaf binds its slot's crossing through the request's id and the response.
//!
//! See docs/ethereum.md#layouts-version-1.

use strum::FromRepr;
use sumac_circuits::{
    api::{Bit, Num},
    slot::Slot,
};
use sumac_framework::app::Emitted;
use sumac_protocol::{
    F,
    encoding::{Bytes, Element, scalars},
    field::{from_digest, from_u128, power_of_two},
    memory::set_hash::changes::keccak,
    service::Publication,
};

use super::records::{ADDRESS_BITS, Address};

/// The number of public inputs that the token adds to a batch: the challenge `z` and the fold `y`.
pub(super) const INPUTS: usize = 2;

const WORDS: usize = 3;

/// Why funds cross between the chain and the service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
pub enum Kind {
    /// The queue's next entry is a deposit, and was credited.
    Deposit = 1,
    /// The queue's next entry is a deposit, and was refused. The contract pays the deposit back.
    Refund = 2,
    /// The queue's next entry is an exit. The contract pays out the account's whole balance.
    Exit = 3,
    /// An account's owner signed for the contract to pay an address.
    Withdrawal = 4,
}

/// A movement of funds between the chain and the service, as a batch lists it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Crossing {
    /// Why the funds cross.
    pub kind: Kind,
    /// The account, or a withdrawal's recipient.
    pub address: Address,
    /// The amount that is credited or paid out.
    pub amount: u128,
    /// The key that came with a deposit, or 0.
    pub owner: Element,
}

impl Crossing {
    /// A crossing's length on the chain, in bytes: kind 1, address 20, amount 16, owner 32, big-endian.
    const BYTES: usize = 69;

    /// The three words that represent this crossing in a batch's `data`.
    pub fn words(&self) -> [F; WORDS] {
        let head = F::from(self.kind as u64) * power_of_two(ADDRESS_BITS);
        [head + self.address.to_field(), from_u128(self.amount), self.owner.0]
    }

    /// Encodes a list of crossings as the bytes that the contract takes.
    pub fn pack(list: &[Self]) -> Vec<u8> {
        let bytes = |Self { kind, address, amount, owner }: &Self| {
            [&[*kind as u8][..], &address.0, &amount.to_be_bytes(), &owner.0.to_bytes_be()].concat()
        };
        list.iter().flat_map(bytes).collect()
    }

    /// Decodes the bytes that [`Self::pack`] returns. Returns `None` if they are malformed.
    pub fn unpack(bytes: &[u8]) -> Option<Vec<Self>> {
        bytes.chunks(Self::BYTES).map(Self::from_bytes).collect()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (&code, rest) = bytes.split_first()?;
        let (&address, rest) = rest.split_first_chunk()?;
        let (&amount, owner) = rest.split_first_chunk()?;
        Some(Self {
            kind: Kind::from_repr(code.into())?,
            address: Address(address),
            amount: u128::from_be_bytes(amount),
            owner: Bytes(owner.try_into().ok()?).try_into().ok()?,
        })
    }

    fn from_words(words: &[F]) -> Option<Self> {
        let [head, amount, owner] = <[F; WORDS]>::try_from(words).ok()?.map(|w| w.to_bytes_be());
        let crossing = Self::from_bytes(&[&head[11..], &amount[16..], &owner].concat())?;
        (crossing.words() == words).then_some(crossing)
    }
}

/// Decodes the crossings in a batch's `data`. Fails if they are malformed or outnumber the requests.
pub fn crossings(batch: Publication<'_>) -> Result<Vec<Crossing>, String> {
    if batch.data.len() > WORDS * batch.count as usize {
        return Err("it lists more crossings than it has requests".to_owned());
    }
    let list: Option<_> = scalars(batch.data).chunks(WORDS).map(Crossing::from_words).collect();
    list.ok_or_else(|| "its list of crossings is malformed".to_owned())
}

/// Hands a slot's crossing to [`finish`], if one of `kinds` happened.
pub(super) fn emit<'c>(
    slot: &mut Slot<'c, '_>,
    kinds: [(Bit<'c>, Kind); 4],
    [address, amount, owner]: [Num<'c>; WORDS],
) {
    // At most one of `kinds` happens, so `listed` is a bit.
    let (mut listed, mut head) = (slot.cs().constant(0), address);
    for (happened, kind) in kinds {
        listed += happened;
        head += happened * (F::from(kind as u64) * power_of_two(ADDRESS_BITS));
    }
    slot.emit(&[head, amount, owner, listed]);
}

pub(super) fn data(emitted: &[Vec<F>]) -> Vec<F> {
    let listed = emitted.iter().filter(|values| values[WORDS] != F::default());
    listed.flat_map(|values| &values[..WORDS]).copied().collect()
}

pub(super) fn inputs(batch: Publication<'_>) -> Result<Vec<F>, String> {
    let list = keccak(&Crossing::pack(&crossings(batch)?));
    let z = from_digest(&keccak(&[list, batch.receipts.0.to_bytes_be()].concat()));
    Ok(vec![z, batch.data.iter().fold(F::from(1), |y, word| y * z + word.0)])
}

pub(super) fn finish<'c>(emitted: &[Emitted<'c>], inputs: &[Num<'c>]) {
    let [z, y] = inputs[..] else { unreachable!("two inputs") };
    let folded = emitted.iter().fold(z.cs().constant(1), |y, Emitted { active, values }| {
        let longer = values[..WORDS].iter().fold(y, |y, &word| y.mul_add(z, word));
        (*active * values[WORDS]).mul_add(longer - y, y)
    });
    folded.enforce_equal("a batch lists just what crosses the bridge", y);
}
