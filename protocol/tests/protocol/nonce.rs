//! The nonce window against a set that forgets nothing.

use std::collections::BTreeSet;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use sumac_protocol::{
    field::from_u128,
    request::{MAX_COUNTER, NonceError, NonceWindow},
};

#[test]
fn the_window_answers_as_a_plain_set_does() {
    let mut rng = StdRng::seed_from_u64(1);
    let (mut window, mut used) = (NonceWindow::default(), BTreeSet::<u64>::new());
    let mut refusals = Vec::new();
    for _ in 0..20_000 {
        let highest = used.last().copied().unwrap_or(0);
        let reach = [0, 0, 3, 70][rng.random_range(0..4)];
        let nonce = rng.random_range(highest.saturating_sub(70)..=highest + reach);
        let expected = match nonce {
            _ if nonce + 64 <= highest => Err(NonceError::TooOld),
            _ if !used.insert(nonce) => Err(NonceError::Used),
            _ => Ok(()),
        };
        assert_eq!(window.spend(nonce).map(|spent| window = spent), expected, "nonce {nonce}");
        assert_eq!(window.next(), used.last().unwrap() + 1);
        assert_eq!(NonceWindow::from_field(window.to_field()), window);
        refusals.extend(expected.err());
    }
    assert!(refusals.contains(&NonceError::TooOld) && refusals.contains(&NonceError::Used));
}

#[test]
fn nonce_zero_is_the_first_and_works_once() {
    assert_eq!(NonceWindow::default().next(), 0);
    let window = NonceWindow::default().spend(0).unwrap();
    assert_eq!((window.next(), window.spend(0)), (1, Err(NonceError::Used)));
}

#[test]
fn a_used_nonce_is_remembered_until_it_is_too_old() {
    let after = |jump: u64| NonceWindow::default().spend(5)?.spend(5 + jump)?.spend(5);
    assert_eq!(after(63), Err(NonceError::Used));
    assert_eq!(after(64), Err(NonceError::TooOld));
}

#[test]
fn the_longest_jump_clears_the_window_and_packs_into_112_bits() {
    let window = NonceWindow::default().spend(0).unwrap().spend(MAX_COUNTER).unwrap();
    assert_eq!(window.to_field(), from_u128((1 << 112) - (1 << 64) + 1));
}
