//! The transforms and the quotient, against polynomials evaluated by Horner's rule.

use crate::common::{evaluate_at, root_of_unity, scalars};
use crate::harness::card;
use blstrs::Scalar;
use ff::Field;
use sumac_gpu_kernels::{Buffer, Error, Ntt};

/// Tiny domains, and each side of the sizes at which a transform takes one more pass.
const LOG_SIZES: [u32; 9] = [0, 1, 2, 5, 6, 10, 11, 14, 19];

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn transforms_evaluate_and_interpolate_on_the_standard_domain() {
    let card = card();
    let ntt = Ntt::new(&card).unwrap();
    for size in LOG_SIZES.map(|log| 1usize << log) {
        let coefficients = scalars(size, size as u64);
        let mut values = Buffer::from_slice(&card, &coefficients).unwrap();

        ntt.evaluate(&mut values).unwrap();
        let evaluations = values.to_vec().unwrap();
        for index in [0, 1 % size, size / 3, size - 1] {
            let point = root_of_unity(size).pow_vartime([index as u64]);
            let expected = evaluate_at(&coefficients, size, point);
            assert_eq!(evaluations[index], expected, "point {index} of {size}");
        }

        ntt.interpolate(&mut values).unwrap();
        assert!(values.to_vec().unwrap() == coefficients, "the round trip of {size}");
    }
}

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn the_quotient_times_the_vanishing_polynomial_is_ab_minus_c() {
    let card = card();
    let (ntt, x) = (Ntt::new(&card).unwrap(), scalars(1, 0)[0]);
    for size in [0, 1, 2, 5, 11, 15].map(|log| 1usize << log) {
        let (a, b) = (scalars(size, 1), scalars(size, 2));
        let c = a.iter().zip(&b).map(|(a, b)| a * b).collect();
        let columns = [a, b, c];
        let mut abc = Buffer::from_slice(&card, &columns.concat()).unwrap();
        let mut h = Buffer::new(&card, size - 1).unwrap();
        ntt.quotient(&mut abc, &mut h).unwrap();

        let [a, b, c] = columns.map(|column| {
            let mut values = Buffer::from_slice(&card, &column).unwrap();
            ntt.interpolate(&mut values).unwrap();
            evaluate_at(&values.to_vec().unwrap(), size, x)
        });
        let h = evaluate_at(&h.to_vec().unwrap(), size, x);
        assert_eq!(h * (x.pow_vartime([size as u64]) - Scalar::ONE), a * b - c, "size {size}");
    }
}

#[test]
#[ignore = "it needs a GPU: see `make test-gpu`"]
fn a_length_that_is_no_domain_is_refused() {
    let card = card();
    let (ntt, buffer) = (Ntt::new(&card).unwrap(), |len| Buffer::new(&card, len).unwrap());
    for result in [
        ntt.evaluate(&mut buffer(0)),
        ntt.interpolate(&mut buffer(3)),
        ntt.quotient(&mut buffer(12), &mut buffer(4)),
        ntt.quotient(&mut buffer(11), &mut buffer(3)),
    ] {
        assert!(matches!(result, Err(Error::Invalid(_))), "{result:?}");
    }
}
