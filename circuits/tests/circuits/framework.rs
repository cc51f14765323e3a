//! The parts of the app API that the built-in apps do not use, through a small app of their own.

use serde::{Deserialize, Serialize};
use sumac_circuits::{
    api::{Bit, Num, Uint},
    circuit::witness,
    execute::Flaw,
    slot::{ADMIN_KEY, Slot},
};
use sumac_framework::app::{App, Emitted, Encoded, Invalid, Lookup, Shape, State, StateError};
use sumac_protocol::{F, encoding::Transcript, service::Publication};
use sumac_testkit::{Cheat, Rehearsal, test_key};

use crate::fixtures::slots;

/// The admin posts a number, and an unsigned step has to file its half next, in the same batch.
/// Each batch publishes what it filed.
pub struct Notices;

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub enum Notice {
    Post(u64),
    File(u64),
}

impl App for Notices {
    const NAME: &'static str = "notices";
    const VERSION: u32 = 1;
    const SHAPE: Shape = Shape { carry_fields: 1, batch_inputs: 2, ..Shape::new(9, 2, 1) };
    type Operation = Notice;
    type Outcome = ();

    fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>> {
        let (cs, pending) = (slot.cs(), slot.carry[0]);
        let files = slot.active() & !pending.is_zero();
        let home = slot.authenticate_if(!files, Uint::constant(cs, 0, 1));
        slot.unlock(home);
        slot.carry[0] = !files * slot.operation()[0];

        let half = slot.hint("half").to_uint("a half has 8 bits", 8);
        slot.require("the half is right", !files | (half + half).num().equals(pending));
        let key = Uint::from(Bit::constant(cs, true)).followed_by(half);
        let fresh = slot.insert(files, key, &[cs.constant(1), pending]);
        slot.emit(&[files * half]);
        vec![fresh.num()]
    }

    fn encode(notice: &Notice) -> Result<Encoded, Invalid> {
        let posted = if let Notice::Post(number) = notice { *number } else { 0 };
        Ok(Encoded { home: ADMIN_KEY, fields: vec![posted.into()], text: Vec::new() })
    }

    fn outcome(_: &Notice, _: &[F], _: &dyn State) -> Result<(), StateError> {
        Ok(())
    }

    fn hints(notice: &Notice, _: &mut dyn FnMut(F) -> Vec<F>, _: &mut Lookup<'_>) -> Vec<F> {
        if let Notice::File(half) = notice { vec![F::from(*half)] } else { Vec::new() }
    }

    fn data(emitted: &[Vec<F>]) -> Vec<F> {
        emitted.concat()
    }

    /// A challenge `z` over the data and the receipts, and the data as a polynomial at `z`.
    fn inputs(batch: Publication<'_>) -> Result<Vec<F>, String> {
        let transcript = Transcript::new("notices").element(batch.receipts.0);
        let z = transcript.list(batch.data, |t, word| t.element(word.0)).finish_in_field();
        Ok(vec![z, batch.data.iter().fold(F::from(1), |y, word| y * z + word.0)])
    }

    fn finish<'c>(emitted: &[Emitted<'c>], inputs: &[Num<'c>]) {
        let (z, one) = (inputs[0], inputs[0].cs().constant(1));
        let y = emitted.iter().fold(one, |y, slot| slot.active.select(y * z + slot.values[0], y));
        y.enforce_equal("the data is what was filed", inputs[1]);
    }
}

/// A posted 14, and its filing.
pub fn filed() -> Rehearsal<Notices> {
    let mut service = Rehearsal::default();
    service.submit(&Notice::Post(14), &test_key("admin")).unwrap();
    let mut unsigned = service.call(&Notice::File(7), &test_key("nobody"));
    unsigned.signature = None;
    assert_eq!(service.execute(&unsigned).signer, None);
    assert_eq!(service.force(unsigned), [F::from(1)]);
    service
}

#[test]
fn a_forced_step_needs_no_signature_and_its_batch_publishes_data() {
    let batch = filed().batch(1, 3);
    let attempt = slots::<Notices>(3).attempt(&batch, &[]);
    assert_eq!(attempt.broken, [].into());
    let statement = witness(&batch, 0).unwrap().1.statement;
    assert_eq!(statement.data.iter().map(|word| word.0).collect::<Vec<_>>(), [0, 7].map(F::from));
    assert_eq!(
        attempt.inputs,
        statement.inputs(batch.identity.id, &Notices::inputs(statement.publication()).unwrap())
    );
}

#[test]
fn a_step_that_is_not_forced_needs_one() {
    let broken = slots::<Notices>(1).attempt(&filed().batch(2, 1), &[]).broken;
    assert!(broken.contains("the signature holds"));
}

#[test]
fn a_wrong_hint_is_not_admitted() {
    let mut service = Rehearsal::<Notices>::default();
    service.submit(&Notice::Post(14), &test_key("admin")).unwrap();
    let refused = service.submit(&Notice::File(6), &test_key("nobody"));
    assert_eq!(refused, Err(Flaw::Rule("the half is right")));
}

#[test]
fn other_data_than_the_slots_emitted_is_rejected() {
    let cheat = Cheat::new("app input", 1, |y| y + F::from(1));
    let broken = slots::<Notices>(2).attempt(&filed().batch(1, 2), &[cheat]).broken;
    assert_eq!(broken, ["the data is what was filed"].into());
}

/// An app whose transition is one of these cases.
pub struct Case<const N: u8>;

impl<const N: u8> App for Case<N> {
    const NAME: &'static str = "case";
    const VERSION: u32 = 1;
    const SHAPE: Shape = Shape::new(8, 2, 1);
    type Operation = u64;
    type Outcome = ();

    fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>> {
        let (cs, value) = (slot.cs(), slot.operation()[0]);
        let key = |key, width| Uint::constant(cs, key, width);
        if N != 0 {
            let home = slot.authenticate_if(Bit::constant(cs, N != 4), key(0, 1));
            slot.unlock(home);
        }
        match N {
            1 => slot.lock(key(1, 8)).value,
            2 => slot.get(key(1, 9)),
            _ => {
                let deletes = value.is_zero();
                let put = slot.put(!deletes, key(1, 8), &[value, value])[0];
                vec![put + slot.delete(deletes, key(1, 8))[0], slot.get(key(2, 8))[0]]
            }
        }
    }

    fn encode(value: &u64) -> Result<Encoded, Invalid> {
        Ok(Encoded { home: ADMIN_KEY, fields: vec![F::from(*value)], text: Vec::new() })
    }

    fn outcome(_: &u64, _: &[F], _: &dyn State) -> Result<(), StateError> {
        Ok(())
    }
}

#[test]
fn put_and_delete_return_what_was_there() {
    let (mut service, matrices) = (Rehearsal::<Case<3>>::default(), slots::<Case<3>>(1));
    for (value, before) in [(5, 0), (6, 5), (0, 6), (7, 0)] {
        assert_eq!(service.submit(&value, &test_key("admin")).unwrap(), [before, 0].map(F::from));
        assert_eq!(matrices.attempt(&service.latest(), &[]).broken, [].into());
    }
}

#[test]
#[should_panic(expected = "case never authenticates")]
fn an_app_that_never_authenticates_does_not_compile() {
    slots::<Case<0>>(1);
}

#[test]
#[should_panic(expected = "case leaves a record locked")]
fn an_app_that_leaves_a_record_locked_does_not_compile() {
    slots::<Case<1>>(1);
}

#[test]
#[should_panic(expected = "a key of 9 bits, where the app declares 8")]
fn an_app_with_too_wide_a_key_does_not_compile() {
    slots::<Case<2>>(1);
}
