//! The terms of the epoch's sum, against a prover who has seen the challenges.

use ff::Field;
use sumac_circuits::{
    api::Bit,
    circuit::{Circuit, Weight, add_term, rows},
};
use sumac_protocol::{encoding::Element, memory::epoch_sum::terms::Kind};
use sumac_testkit::RoundFault;

use super::*;
use crate::fixtures::gadget;

const BIT: &str = "a term is on or off";

pub fn term(kind: Kind, tuple: &[F]) -> F {
    challenges().denominator(kind, tuple).invert().unwrap()
}

/// A circuit that adds the record `(5, 6)` if `is_on`. Its early copies are the weight, then the fields.
fn one_term(is_on: bool) -> impl FirstRound {
    round(14, move |cs| {
        let tuple = [5, 6].map(|field| cs.hint("field", F::from(field)));
        add_term(Kind::Record, Weight::plus(cs.hint_bit(BIT, is_on)), &tuple);
    })
}

fn share(attempt: &Attempt) -> F {
    *attempt.inputs.last().unwrap()
}

#[test]
fn the_share_is_the_sum_of_the_weighted_terms_and_the_masks() {
    let tuple = |length: u64| (0..length).map(|i| F::from(i) - F::from(2)).collect::<Vec<_>>();
    let cases = [
        (Kind::Bound, tuple(1), [true, false]),
        (Kind::Due, tuple(2), [false, true]),
        (Kind::Change, tuple(4), [true, true]),
        (Kind::Change, tuple(4), [false, false]),
        (Kind::Record, tuple(9), [true, false]),
    ];
    let masks = Masks { subtracted: Element(F::from(70)), added: Element(F::from(71)) };
    let terms = round(14, |cs| {
        for (kind, tuple, bits) in &cases {
            let tuple: Vec<_> = tuple.iter().map(|&field| cs.hint("field", field)).collect();
            let [added, subtracted] = bits.map(|bit| cs.hint_bit(BIT, bit));
            add_term(*kind, Weight::difference(added, subtracted), &tuple);
        }
        add_term(Kind::Bound, Weight::minus(Bit::constant(cs, true)), &[cs.constant(9)]);
    });
    let expected = term(Kind::Bound, &tuple(1)) - term(Kind::Due, &tuple(2))
        + term(Kind::Record, &tuple(9))
        - term(Kind::Bound, &[F::from(9)])
        + term(Kind::Mask, &[masks.added.0])
        - term(Kind::Mask, &[masks.subtracted.0]);
    assert_eq!(outputs(&Round { masks, ..terms }), Some((vec![], expected)));
}

#[test]
fn a_term_of_n_fields_costs_2n_plus_1() {
    let with = |terms: usize| {
        rows(&BothRounds::blank(&round(14, move |cs| {
            let (weight, field) = (Weight::plus(Bit::constant(cs, true)), cs.hint("field", F::ONE));
            (0..terms).for_each(|_| add_term(Kind::Record, weight, &[field; 5]));
        })))
    };
    assert_eq!(with(101) - with(1), 100 * 11);
}

#[test]
fn a_field_cannot_change_once_the_challenges_are_known() {
    // Another tuple with the same denominator: the circuit uses (5 + a², 5) and accounts for (5, 6).
    let (circuit, a) = (one_term(true), challenges().a.0);
    let fields =
        || [Cheat::new("field", 0, move |x| x + a * a), Cheat::new("field", 1, |x| x - F::ONE)];
    let (honest, forged) = (attempt(&circuit, &[]), attempt(&circuit, &fields()));
    assert_eq!((&forged.broken, &forged.inputs), (&[].into(), &honest.inputs));
    assert_ne!(forged.early, honest.early, "it needs another commitment, and so other challenges");

    let committed =
        [(1, 5), (2, 6)].map(|(i, x)| Cheat::new("an early copy", i, move |_| F::from(x)));
    let forged = attempt(&circuit, &fields().into_iter().chain(committed).collect::<Vec<_>>());
    assert_eq!((forged.broken, forged.early), ([COPY].into(), honest.early));
}

#[test]
fn a_term_that_is_off_cannot_move_the_sum() {
    // With a denominator of 0, the fraction 0/0 is whatever the prover needs.
    let circuit = one_term(false);
    let gap = challenges().denominator(Kind::Record, &[5, 6].map(F::from));
    let root = || Cheat::new("field", 0, move |x| x + gap);
    let any = || Cheat::new("a fraction", 0, |_| F::from(1234));
    let (honest, forged) = (attempt(&circuit, &[]), attempt(&circuit, &[root(), any()]));
    assert_eq!((share(&honest), share(&forged)), (F::ZERO, F::from(1234)));
    assert_eq!(forged.broken, [].into());
    assert_ne!(forged.early, honest.early, "it needs another commitment, and so other challenges");

    // Under the commitment that was made, the denominator is not 0.
    let committed = Cheat::new("an early copy", 1, |_| F::from(5));
    assert_eq!(broken(&circuit, &[root(), committed, any()]), [COPY, FRACTION].into());
    assert_eq!(broken(&circuit, &[any()]), [FRACTION].into());
}

#[test]
fn a_weight_is_0_or_1_or_minus_1_and_is_fixed_before_the_challenges() {
    let circuit = one_term(true);
    for weight in [F::from(2), F::from(2).invert().unwrap(), -F::from(2)] {
        let forged = attempt(&circuit, &[Cheat::new(BIT, 0, |_| weight)]);
        assert_eq!(share(&forged), weight * term(Kind::Record, &[5, 6].map(F::from)));
        assert_eq!(forged.broken, [BIT].into());
        assert_eq!(broken(&circuit, &[Cheat::new("an early copy", 0, |_| weight)]), [COPY].into());
    }
    // The circuit acts as if the term were off, under a commitment in which it is on.
    let off = [Cheat::new(BIT, 0, |_| F::ZERO), Cheat::new("an early copy", 0, |_| F::ONE)];
    assert_eq!(broken(&circuit, &off), [COPY].into());
}

#[test]
fn the_share_and_the_masks_cannot_be_chosen_after_the_challenges() {
    let circuit = one_term(true);
    assert_eq!(broken(&circuit, &[Cheat::new(SUM, 0, |_| F::ZERO)]), [SUM].into());
    for mask in 0..2 {
        let forged = attempt(&circuit, &[Cheat::new("mask", mask, |mask| mask + F::ONE)]);
        assert_ne!(forged.early, attempt(&circuit, &[]).early);
    }
}

#[test]
fn the_check_of_the_matrices_finds_a_late_variable_in_a_term() {
    let circuit = round(16, |cs| {
        let field = cs.hint("field", F::from(5)).to_uint("fits", 20).num();
        add_term(Kind::Record, Weight::plus(cs.hint_bit(BIT, false)), &[field, field]);
    });
    let compile = || Matrices::compile(&BothRounds::blank(&circuit));
    assert_eq!(compile().check_rounds(), Ok(()));
    for hint in ["an early copy", "a limb", "a row's count", "mask"] {
        let mut matrices = compile();
        matrices.move_to_round(hint, false);
        assert!(matches!(matrices.check_rounds(), Err(RoundFault::LateInTerm(_))), "{hint}");
        assert_ne!(matrices.digest(), compile().digest());
    }

    // A term written by hand, whose field no other constraint mentions.
    let by_hand = gadget(|cs| {
        let [a, z, sum] = [1, 2, 3].map(|x| cs.hint("input", F::from(x)));
        [a, z, sum].into_iter().for_each(|input| cs.publish("input", input));
        cs.enforce("a term", sum, z - a - cs.hint("field", F::ZERO), 1);
    });
    assert_eq!(Matrices::compile(&by_hand).check_rounds(), Err(RoundFault::LateInTerm("a term")));
}

#[test]
fn the_check_of_the_matrices_finds_what_depends_on_the_challenges() {
    let mut matrices = Matrices::compile(&BothRounds::blank(&one_term(true)));
    matrices.move_to_round("a fraction", true);
    assert_eq!(matrices.check_rounds(), Err(RoundFault::EarlyAfterChallenges(FRACTION)));

    // The first input is hashed, and is the square of `a`.
    let circular = gadget(|cs| {
        let a = cs.hint("input", F::from(3));
        [a.square(), a, a, a].into_iter().for_each(|input| cs.publish("input", input));
    });
    assert!(Matrices::compile(&circular).check_rounds().is_err());
}

#[test]
#[should_panic(expected = "terms and lookups exist only in the first of two rounds")]
fn no_term_can_follow_the_challenges() {
    rows(&gadget(|cs| {
        let (_, sum) = BothRounds::blank(&one_term(true)).define(cs);
        add_term(Kind::Bound, Weight::plus(Bit::constant(cs, true)), &[cs.hint("field", sum)]);
    }));
}

#[test]
#[should_panic(expected = "a circuit has only one first round")]
fn no_first_round_can_follow_the_challenges() {
    rows(&gadget(|cs| (0..2).for_each(|_| _ = BothRounds::blank(&one_term(true)).define(cs))));
}
