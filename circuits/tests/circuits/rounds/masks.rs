//! What a proof's sums show of its record, to the worker of the proof before it in the ring. That
//! worker knows the mask which the proof subtracts, and not the mask which it adds.

use ff::Field;
use sumac_circuits::{
    api::Bit,
    circuit::{Weight, add_term},
};
use sumac_protocol::{
    encoding::Bytes,
    memory::epoch_sum::{
        hiding::{Attempt, Hiding, Link},
        terms::Kind,
    },
    service::{Blinder, EpochNumber, ServiceId},
};

use super::*;

const BALANCE: u64 = 42;

fn record(balance: u64) -> [F; 3] {
    [7, 1, balance].map(F::from)
}

/// What the worker knows of one proof.
struct Seen {
    challenges: Challenges,
    sum: F,
    subtracted: F,
}

impl Seen {
    /// The proof that writes [`BALANCE`], in the attempt with this `nonce`, for this leaf of the epoch.
    fn of(nonce: u8, epoch_leaf: u8) -> Self {
        let attempt = Attempt { epoch: EpochNumber(1), nonce: Bytes([nonce; 16]) };
        let masks =
            Hiding::derive(&Blinder::new(&[1; 32]), attempt, Link::around_batch(1, 1)).masks;
        let write = round(14, |cs| {
            let tuple = record(BALANCE).map(|field| cs.hint("field", field));
            add_term(Kind::Record, Weight::plus(Bit::constant(cs, true)), &tuple);
        });
        let challenges = Challenges::draw(ServiceId(F::ONE), Bytes([epoch_leaf; 32]));
        let both = BothRounds { circuit: &Round { masks, ..write }, challenges };
        let (_, ((), sum)) = witness(&both, 0).unwrap();
        Self { challenges, sum, subtracted: masks.subtracted.0 }
    }

    /// The added mask that explains the sum if the record holds `balance`. Every balance has one.
    fn mask_for(&self, balance: u64) -> F {
        let term = |kind, tuple: &[F]| self.challenges.denominator(kind, tuple).invert().unwrap();
        let of_mask =
            self.sum - term(Kind::Record, &record(balance)) + term(Kind::Mask, &[self.subtracted]);
        self.challenges.denominator(Kind::Mask, &[F::ZERO]) - of_mask.invert().unwrap()
    }
}

#[test]
fn two_sums_confirm_a_guessed_record_under_the_same_masks_and_not_under_fresh_ones() {
    let confirmed = |[first, second]: [Seen; 2]| {
        let fits_both = |&guess: &u64| first.mask_for(guess) == second.mask_for(guess);
        (0..100).filter(fits_both).collect::<Vec<_>>()
    };
    assert_eq!(confirmed([Seen::of(0, 0), Seen::of(0, 1)]), [BALANCE]);
    assert_eq!(confirmed([Seen::of(0, 0), Seen::of(1, 1)]), [0; 0]);
}
