//! The packed form of Δ.

use ff::Field;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use sumac_protocol::{
    F,
    field::power_of_two,
    memory::set_hash::changes::{Change, Changes, ChangesError, keccak},
};

fn record(key: u64, time: u64, value: F) -> Change {
    Change { key: key.into(), time, value: vec![value] }
}

#[test]
fn the_hash_is_ethereums_and_not_sha3() {
    let of_nothing = "c5d2460186f7233c927e7db2dcc703c0e500b653ca82273b7bfad8045d85a470";
    assert_eq!(hex::encode(keccak(&[])), of_nothing);
}

#[test]
fn a_column_is_as_wide_as_its_largest_word() {
    let packed = Changes::pack(1, &[record(1, 2, F::ZERO), record(0x0300, 4, F::ZERO)]);
    assert_eq!(packed.0, [2, 1, 0, 0, 1, 2, 3, 0, 4]);
    assert_eq!(Changes::pack(1, &[]).0, [0, 1, 0]);
    assert_eq!(Changes::pack(1, &[record(0, 1, -F::ONE)]).0.len(), 3 + 1 + 32);
}

#[test]
fn records_of_any_widths_come_back_and_fold_as_a_polynomial() {
    let mut rng = StdRng::seed_from_u64(1);
    for (fields, count) in (1..6).flat_map(|fields| [0, 1, 9].map(|count| (fields, count))) {
        let mut change = |_| {
            let time = rng.random_range(1..1 << 48) >> rng.random_range(0..48);
            let mut word =
                || power_of_two(rng.random_range(0..255)) - F::from(rng.random_range(0..3));
            Change { key: word(), time, value: (0..fields).map(|_| word()).collect() }
        };
        let records: Vec<_> = (0..count).map(&mut change).collect();
        let packed = Changes::pack(fields, &records);
        assert_eq!((packed.unpack(fields), packed.count(fields)), (Ok(records.clone()), Ok(count)));
        assert!(packed.0.len() <= 2 + fields + count * Changes::max_record_bytes(fields));
        assert_eq!(serde_json::from_value::<Changes>(serde_json::json!(packed)).unwrap(), packed);

        let [first, z, y] = packed.inputs(fields, &[F::ONE; 4], 7).unwrap();
        let words = records.iter().flat_map(|r| [vec![r.key, r.time.into()], r.value.clone()]);
        let coefficients: Vec<_> = [F::ONE].into_iter().chain(words.flatten()).collect();
        let terms = coefficients.iter().rev().zip(0..).map(|(c, power)| c * z.pow_vartime([power]));
        assert_eq!((first, y), (F::from(7), terms.sum()));
    }
}

#[test]
fn the_challenge_depends_on_every_byte_every_commitment_and_the_epoch() {
    let (packed, commitments) = (Changes::pack(1, &[record(1, 2, F::ONE)]), [F::ONE; 4]);
    let z = packed.challenge(&commitments, F::ONE);
    for index in 0..packed.0.len() {
        let mut other = packed.clone();
        other.0[index] ^= 1;
        assert_ne!(other.challenge(&commitments, F::ONE), z);
    }
    for index in 0..4 {
        let mut other = commitments;
        other[index] += F::ONE;
        assert_ne!(packed.challenge(&other, F::ONE), z);
    }
    assert_ne!(packed.challenge(&commitments, F::from(2)), z);
}

#[test]
fn bytes_that_are_no_list_are_refused() {
    let mut p = (-F::ONE).to_bytes_be();
    p[31] += 1;
    let cases = [
        (vec![], ChangesError::Widths),
        (vec![1, 1], ChangesError::Widths),
        (vec![0, 0, 0], ChangesError::Widths),
        (vec![1, 7, 1], ChangesError::Widths),
        (vec![33, 1, 1], ChangesError::Widths),
        (vec![1, 1, 1, 9, 9], ChangesError::Length),
        ([&[0, 1, 32, 9][..], &p].concat(), ChangesError::NotCanonical),
        ([&[32, 1, 0][..], &p, &[9]].concat(), ChangesError::NotCanonical),
    ];
    for (bytes, error) in cases {
        let changes = Changes(bytes);
        assert_eq!(changes.unpack(1), Err(error), "{changes:?}");
        assert_eq!(changes.inputs(1, &[], 1), Err(error), "{changes:?}");
    }
    for text in ["0", "0g", "00 "] {
        assert!(serde_json::from_value::<Changes>(text.into()).is_err(), "{text}");
    }
}
