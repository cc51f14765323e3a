//! Groups: how their legs are judged, and the cheats against them.

use ff::Field;
use sumac_apps::ledger::{
    Ledger, Operation,
    Verdict::{self, *},
};
use sumac_circuits::{execute::Call, request::RequestCircuit};
use sumac_framework::app::App;
use sumac_protocol::{F, encoding::Element};
use sumac_testkit::{Cheat, Rehearsal, test_key};

use crate::{cheats::Stopped, fixtures::*};

/// [`bank`] with carol too, for whom alice has put 40 of a further 40 on hold, as request 7.
fn town() -> Rehearsal<Ledger> {
    let mut service = bank();
    for operation in [open("carol"), issue("alice", 40), hold("alice", "carol", 40, None)] {
        service.submit(&operation, &signer(&operation)).unwrap();
    }
    service
}

/// Runs the legs after [`town`], checks their results and the constraints, and returns the balances.
#[track_caller]
fn play(rows: &[(Operation, Verdict)]) -> [u128; 3] {
    let (mut service, (legs, expected)): (_, (Vec<_>, Vec<_>)) =
        (town(), rows.iter().cloned().unzip());
    let responses = service.submit_group(&group("g", &legs)).unwrap();
    assert_eq!(responses.iter().map(|response| verdict(response)).collect::<Vec<_>>(), expected);
    assert_eq!(LEDGER_BATCH.attempt(&service.batch(8, 3), &[]).broken, [].into());
    ["alice", "bob", "carol"].map(|who| balance(&service, "EUR", who))
}

const UNCHANGED: [u128; 3] = [100, 0, 0];

#[test]
fn one_payers_legs_add_up() {
    let first = |result| (pay("alice", "bob", 80), result);
    assert_eq!(play(&[first(Ok), (pay("alice", "carol", 20), Ok)]), [0, 80, 20]);
    let second = (pay("alice", "carol", 30), InsufficientFunds);
    assert_eq!(play(&[first(GroupFailed), second.clone()]), UNCHANGED);
    let between = (issue("bob", 1), GroupFailed);
    assert_eq!(play(&[first(GroupFailed), between, second]), UNCHANGED);
}

#[test]
fn a_payee_can_pay_on_what_an_earlier_leg_brings_but_not_a_later_one() {
    let (first, on) = (pay("alice", "bob", 50), pay("bob", "carol", 50));
    assert_eq!(play(&[(first.clone(), Ok), (on.clone(), Ok)]), [50, 0, 50]);
    assert_eq!(play(&[(on.clone(), InsufficientFunds), (first.clone(), GroupFailed)]), UNCHANGED);
    let lost = (pay("carol", "nobody", 1), UnknownRecipient);
    assert_eq!(play(&[(first, GroupFailed), (on, GroupFailed), lost]), UNCHANGED);
}

#[test]
fn only_the_first_leg_that_fails_names_its_reason() {
    let rows = [
        (retire("alice", 1), GroupFailed),
        (pay("alice", "nobody", 1), UnknownRecipient),
        (pay("bob", "alice", 1), GroupFailed),
    ];
    assert_eq!(play(&rows), UNCHANGED);
}

#[test]
fn a_group_names_a_hold_once() {
    let part = capture(7, "alice", "carol", Some(15));
    let spent =
        [(part.clone(), Ok), (pay("alice", "bob", 125), Ok), (hold("carol", "bob", 15, None), Ok)];
    assert_eq!(play(&spent), [0, 125, 0]);
    assert_eq!(play(&[(part.clone(), GroupFailed), (part, UnknownHold)]), UNCHANGED);
    let made = (hold("alice", "bob", 1, None), GroupFailed);
    assert_eq!(play(&[made, (capture(8, "alice", "bob", None), UnknownHold)]), UNCHANGED);
}

#[test]
fn the_last_of_eight_legs_still_sees_the_first() {
    let matrices = slots::<Ledger>(8);
    for (last, result, left) in [(20, Ok, 0), (21, InsufficientFunds, 100)] {
        let mut legs = vec![issue("bob", 1); 8];
        (legs[0], legs[7]) = (pay("alice", "bob", 80), pay("alice", "bob", last));
        let mut service = town();
        let responses = service.submit_group(&group("g", &legs)).unwrap();
        assert_eq!((verdict(&responses[7]), balance(&service, "EUR", "alice")), (result, left));
        assert_eq!(matrices.attempt(&service.batch(8, 8), &[]).broken, [].into());
    }
}

#[test]
fn a_list_that_is_no_group_has_no_encoding() {
    let payment = pay("alice", "bob", 1);
    let leg = |legs: Vec<Operation>, index| Operation::Leg { group: name("g"), legs, index };
    let nested = leg(vec![payment.clone(); 2], 0);
    for (operation, words) in [
        (leg(vec![payment.clone()], 0), "from 2 to 8 legs"),
        (leg(vec![payment.clone(); 9], 0), "from 2 to 8 legs"),
        (leg(vec![payment.clone(); 2], 2), "no leg 2"),
        (leg(vec![payment.clone(), open("carol")], 0), "a leg is one of"),
        (leg(vec![nested, payment], 0), "a leg is one of"),
        (void(1 << 48, "alice", "bob"), "below 2^48"),
    ] {
        assert!(Ledger::encode(&operation).unwrap_err().0.contains(words), "{operation:?}");
    }
}

/// The batch in which `calls` run after [`town`], whatever rules they break.
fn batch(calls: &[&Call]) -> RequestCircuit<'static> {
    let mut service = town();
    calls.iter().for_each(|&call| _ = service.force(call.clone()));
    service.batch(8, calls.len())
}

fn signed<const N: usize>(name: &str, legs: &[Operation; N]) -> [Call; N] {
    town().call_group(&group(name, legs)).try_into().unwrap()
}

pub fn rearrangements(stopped: &mut Stopped) {
    const NEXT: &str = "a leg is the next in its group";
    const BETWEEN: &str = "nothing comes between a group's legs";
    let legs = [pay("alice", "bob", 1), issue("bob", 2), pay("carol", "bob", 0)];
    let [first, second, third] = &signed("g", &legs);
    assert_eq!(LEDGER_BATCH.attempt(&batch(&[first, second, third]), &[]).broken, [].into());

    // Alone, dropped, shuffled, and split over batches.
    stopped.by(NEXT, &batch(&[third]), &[]);
    stopped.by(NEXT, &batch(&[second, third]), &[]);
    stopped.by(NEXT, &batch(&[first, third]), &[]);
    stopped.by(NEXT, &batch(&[second, first, third]), &[]);
    stopped.by("a batch ends with nothing carried", &batch(&[first]), &[]);
    stopped.by("a batch ends with nothing carried", &batch(&[first, second]), &[]);

    // The prover ends the chain early, with the link of the leg that it wants next.
    let skip = Cheat::new("the next link", 0, |_| second.hints[0].0);
    stopped.by(NEXT, &batch(&[first, third]), &[skip]);

    // A party signs its leg again and it runs twice; or signs for less; or signs that it is the last.
    let again = |alter: &dyn Fn(&mut Vec<F>)| {
        let (leg, key) = &group("g", &legs)[1];
        town().call_altered(leg, key, |message| {
            message.nonce += 1;
            alter(&mut message.operation);
        })
    };
    stopped.by(NEXT, &batch(&[first, second, &again(&|_| ()), third]), &[]);
    stopped.by(NEXT, &batch(&[first, &again(&|fields| fields[2] = F::ONE), third]), &[]);
    stopped.by(NEXT, &batch(&[first, &again(&|fields| fields[0] -= F::from(16))]), &[]);

    // A request of no group ends it.
    let bystander = town().call(&issue("carol", 1), &test_key("bank"));
    stopped.by(BETWEEN, &batch(&[first, &bystander]), &[]);

    // The last leg was signed for another group, which ends in the same way.
    let [_, _, foreign] =
        &signed("g", &[pay("alice", "carol", 99), legs[1].clone(), legs[2].clone()]);
    stopped.by(BETWEEN, &batch(&[first, second, foreign]), &[]);

    // Or for the same list under another name.
    let [_, _, renamed] = signed("h", &legs);
    stopped.by(
        BETWEEN,
        &batch(&[first, second, &Call { hints: third.hints.clone(), ..renamed }]),
        &[],
    );
}

pub fn false_fates(stopped: &mut Stopped) {
    let told = |calls: &[Call], fates: &[u64]| {
        let tell = |(call, &fails): (&Call, &u64)| Call {
            hints: vec![call.hints[0], Element(fails.into())],
            ..call.clone()
        };
        let calls: Vec<_> = calls.iter().zip(fates).map(tell).collect();
        batch(&calls.iter().collect::<Vec<_>>())
    };
    let bad = signed("g", &[pay("alice", "bob", 80), pay("alice", "carol", 30)]);
    stopped.by("no leg is refused unless its group fails", &told(&bad, &[0, 0]), &[]);
    stopped.by("a group's legs share one fate", &told(&bad, &[0, 1]), &[]);

    // The second leg of each good group would be refused if the first were forgotten.
    const GOOD: &str = "no group fails unless a leg is refused";
    for legs in [
        [pay("alice", "bob", 80), pay("bob", "carol", 80)],
        [issue("bob", 5), retire("bob", 5)],
        [capture(7, "alice", "carol", None), pay("carol", "bob", 40)],
        [void(7, "alice", "carol"), pay("alice", "bob", 140)],
    ] {
        stopped.by(GOOD, &told(&signed("g", &legs), &[1, 1]), &[]);
    }

    // A request of no group is no more the prover's to refuse, or to give another reason.
    const FAILS: &str = "a group fails or not";
    for (rule, amount, fails) in [(GOOD, 100, 1), (FAILS, 101, 2)] {
        let call = town().call(&pay("alice", "bob", amount), &test_key("alice"));
        stopped.by(rule, &batch(&[&call]), &[Cheat::new(FAILS, 0, |_| fails.into())]);
    }
}
