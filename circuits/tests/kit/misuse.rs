//! Each way to misuse the app API, and the message that it gets. A comment that begins with `here`
//! marks the line that the message has to name.

use std::panic::catch_unwind;

use sumac_framework::prelude::*;
use sumac_testkit::{Fault, Kit, test_key};

/// An app with the bug that `BUG` names, on an operation of two numbers.
struct Buggy<const BUG: u8>;

#[derive(serde::Serialize, serde::Deserialize, ToSchema)]
struct Numbers([u64; 2]);

const NONE: u8 = 0;
const KEY_TWICE: u8 = 1;
const WIDE_PRODUCT: u8 = 2;
const WRAPPED: u8 = 3;
const FREE_HINT: u8 = 4;
const LEFT_LOCKED: u8 = 5;
const UNCHECKED_KEY: u8 = 6;
const LOOSELY_CHECKED_KEY: u8 = 7;
const MISCOUNTED_ENCODING: u8 = 8;
const MISCOUNTED_PATTERN: u8 = 9;
const SHORT_RECORD: u8 = 10;
const WIDE_KEY: u8 = 11;
const ANONYMOUS: u8 = 12;
const AUTHENTICATES_TWICE: u8 = 13;
const BREAKS_PADDING: u8 = 14;
const BRANCHES: u8 = 15;
const FREEZES_A_VALUE: u8 = 16;
const CARRIES: u8 = 17;
const UNREADABLE: u8 = 18;
const REQUIRES: u8 = 19;

impl<const BUG: u8> App for Buggy<BUG> {
    const NAME: &'static str = "buggy";
    const VERSION: u32 = 1;
    const SHAPE: Shape = Shape { carry_fields: 1, ..Shape::new(17, 2, 2) }; // here: shape
    type Operation = Numbers;
    type Outcome = ();

    fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>> {
        let (cs, [a, b]) = (slot.cs(), slot.fields());
        let (admin, top) = (Uint::constant(cs, 0, 1), Uint::constant(cs, 1, 1));
        if BUG != ANONYMOUS {
            let home = slot.authenticate(admin);
            slot.unlock(home);
        }
        let number = |field: Num<'c>| field.to_uint("a number has 16 bits", 16);
        let key = top.followed_by(number(a));
        let result = match BUG {
            KEY_TWICE => {
                let first = slot.get(key); // here: first
                first[0] + slot.get(top.followed_by(number(b)))[0] // here: second
            }
            WIDE_PRODUCT => {
                let wide = b.to_uint("an amount has 128 bits", 128);
                (wide * wide).num() // here: product
            }
            WRAPPED => Uint::assume(a - number(b), 16).num(), // here: wrapped
            FREE_HINT => slot.hint("salt"),                   // here: hint
            LEFT_LOCKED => slot.lock(key).value[0],           // here: lock
            UNCHECKED_KEY | LOOSELY_CHECKED_KEY => {
                if BUG == LOOSELY_CHECKED_KEY {
                    b.to_uint("a number has 32 bits", 32);
                }
                slot.get(top.followed_by(Uint::assume(b, 16)))[0] // here: unchecked
            }
            MISCOUNTED_PATTERN => slot.fields::<3>()[0], // here: pattern
            SHORT_RECORD => slot.put(slot.active(), key, &[b])[0], // here: record
            WIDE_KEY => slot.get(top.followed_by(key))[0], // here: key
            AUTHENTICATES_TWICE => slot.authenticate(admin).value[0], // here: again
            BREAKS_PADDING => (b - 1).to_uint("b is not 0", 16).num(), // here: padding
            BRANCHES if b.value() != F::from(0) => b.to_uint("b is small", 8).num(), // here: branch
            FREEZES_A_VALUE => {
                b.enforce_equal("b is itself", b.value()); // here: frozen
                b
            }
            CARRIES => std::mem::replace(&mut slot.carry[0], b),
            REQUIRES => {
                slot.require("the two differ", !a.equals(b)); // here: rule
                b
            }
            _ => {
                let half = slot.hint("half").to_uint("a half has 15 bits", 15);
                slot.require("the half is right", (half + half).num().equals(b));
                slot.put(slot.active(), key, &[half.num(), b])[0]
            }
        };
        vec![result]
    }

    fn encode(Numbers(numbers): &Numbers) -> Result<Encoded, Invalid> {
        let count = if BUG == MISCOUNTED_ENCODING { 1 } else { 2 };
        let encoded = Encoded::new(ADMIN_KEY, &numbers.map(F::from)[..count]);
        (numbers[0] != 0).then_some(encoded).ok_or_else(|| Invalid("a is 0".to_owned()))
    }

    fn outcome(_: &Numbers, _: &[F], _: &dyn State) -> Result<(), StateError> {
        (BUG != UNREADABLE).then_some(()).ok_or_else(|| StateError("too short".to_owned()))
    }

    fn hints(
        Numbers([_, b]): &Numbers,
        _: &mut dyn FnMut(F) -> Vec<F>,
        _: &mut Lookup<'_>,
    ) -> Vec<F> {
        vec![F::from(b / 2)]
    }
}

/// The start of a message about the line with this mark.
fn here(mark: &str) -> String {
    let mark = format!("// here: {mark}");
    let line = include_str!("misuse.rs").lines().position(|line| line.ends_with(&mark)).unwrap();
    format!("{}:{}:", file!(), line + 1)
}

/// What the app's author is told, by a finding or a panic, on running `operation` and checking.
fn message<const BUG: u8>(operation: [u64; 2]) -> Option<String> {
    let test = || {
        let mut kit = Kit::<Buggy<BUG>>::default();
        kit.run(&Numbers(operation), &test_key("admin"))?; // here: test
        kit.check()
    };
    match catch_unwind(test) {
        Ok(result) => result.err().map(|finding| format!("{finding:?}")),
        Err(panic) => Some(*panic.downcast().unwrap()),
    }
}

#[track_caller]
fn says<const BUG: u8>(operation: [u64; 2], mark: &str, words: &str) {
    let message = message::<BUG>(operation).expect("nothing was found");
    assert!(message.starts_with(&here(mark)) && message.contains(words), "{message}");
}

#[test]
fn an_app_without_a_bug_passes() {
    assert_eq!(message::<NONE>([3, 4]), None);
    assert_eq!(message::<KEY_TWICE>([3, 4]), None);
}

#[test]
fn a_key_accessed_twice_is_reported_with_both_lines() {
    says::<KEY_TWICE>([3, 3], "second", &format!("the same key as {}", here("first")));
}

#[test]
fn a_value_that_can_wrap_is_reported() {
    says::<WIDE_PRODUCT>([3, 4], "product", "a value of 256 bits can wrap around the field");
    says::<WRAPPED>([3, 4], "wrapped", "assumed to have 16 bits, and has more");
}

#[test]
fn a_wrap_that_no_test_reaches_is_found_too() {
    says::<WRAPPED>([4, 3], "wrapped", "a signer can give it more through operation field 1");
}

#[test]
fn an_unconstrained_hint_is_reported_even_under_the_name_of_one_of_the_slots_own() {
    says::<FREE_HINT>([3, 4], "hint", "the hint \"salt\" is unconstrained");
}

#[test]
fn a_hint_can_be_allowed_to_be_free() {
    let mut kit = Kit::<Buggy<FREE_HINT>>::default();
    kit.run(&Numbers([3, 4]), &test_key("admin")).unwrap();
    kit.allow("salt");
    assert_eq!(kit.check(), Ok(()));
}

#[test]
fn a_record_left_locked_is_reported() {
    says::<LEFT_LOCKED>([3, 4], "lock", "buggy leaves a record locked");
}

#[test]
fn a_field_that_reaches_a_key_without_its_range_check_is_reported() {
    says::<UNCHECKED_KEY>([3, 4], "unchecked", "through operation field 1: range-check");
    says::<LOOSELY_CHECKED_KEY>([3, 4], "unchecked", "through operation field 1: range-check");
}

#[test]
fn miscounted_fields_are_reported() {
    let words = "declares 2 operation fields here, and `encode` returns 1";
    says::<MISCOUNTED_ENCODING>([3, 4], "shape", words);
    says::<MISCOUNTED_PATTERN>([3, 4], "pattern", "an operation has 2 fields, and not 3");
    says::<SHORT_RECORD>([3, 4], "record", "a record has 2 fields, and not 1");
}

#[test]
fn a_key_wider_than_declared_is_reported() {
    says::<WIDE_KEY>([3, 4], "key", "a key of 18 bits, where the app declares 17");
}

#[test]
fn an_app_has_to_authenticate_exactly_once() {
    says::<ANONYMOUS>([3, 4], "shape", "buggy never authenticates");
    says::<AUTHENTICATES_TWICE>([3, 4], "again", "a slot authenticates once");
}

#[test]
fn a_rule_that_padding_breaks_is_reported() {
    says::<BREAKS_PADDING>([3, 4], "padding", "all zero, breaks the rule \"b is not 0\"");
}

#[test]
fn constraints_that_depend_on_a_value_are_reported() {
    says::<BRANCHES>([3, 4], "branch", "the constraints depend on a value");
    says::<FREEZES_A_VALUE>([3, 4], "frozen", "the constraints depend on a value");
}

#[test]
fn a_carry_left_over_or_a_response_that_cannot_be_read_is_reported() {
    says::<CARRIES>([3, 4], "shape", "no batch could end after it");
    says::<UNREADABLE>([3, 4], "shape", "cannot read what `step` returned: too short");
}

#[test]
fn a_request_that_is_not_admitted_says_why_and_changes_nothing() {
    says::<REQUIRES>([3, 3], "rule", "breaks the rule \"the two differ\"");
    says::<NONE>([0, 4], "test", "malformed: a is 0");
    let mut kit = Kit::<Buggy<NONE>>::default();
    assert_eq!(
        kit.run(&Numbers([3, 4]), &test_key("mallory")).unwrap_err().fault,
        Fault::WrongSigner
    );
    assert!(kit.rehearsal().records.is_empty());
}
