//! A bank's operator cheats, with every client's key.

use ff::Field;
use sumac_apps::payments::{Event, listings, note_key};
use sumac_circuits::circuit::witness;
use sumac_protocol::{
    field::{power_of_two, to_limbs},
    trace::BatchStatement,
};
use sumac_testkit::Cheat;

use super::*;
use crate::cheats::Stopped;

/// `operation`, with its message altered and then signed by `key`.
#[track_caller]
fn signed(
    stopped: &mut Stopped,
    rule: &'static str,
    (operation, key): (Operation, &str),
    alter: impl FnOnce(&mut F, &mut [F]),
) {
    let service = bank(1, 2, &[link(id(3))]);
    stopped.signed(rule, service, (operation, key), |message| {
        message.nonce += 20;
        alter(&mut message.home, &mut message.operation);
    });
}

pub fn entitlements(stopped: &mut Stopped) {
    let (payment, incoming) = (debit(id(2), "bob", 1), note(1, "bob", 1));
    let [alice, asset, linked] = [&payment, &link(id(2)), &credit(2, &incoming)].map(home);
    let mut from = |rule, operation: &Operation, key, other_home: F| {
        signed(stopped, rule, (operation.clone(), key), |home, _| *home = other_home);
    };
    let appoint = Operation::AppointRelay { owner: test_key("alice").public() };
    for operation in [appoint, same(fixtures::create("USD"))] {
        from("only a bank's admin makes assets and the relay", &operation, "alice", alice);
    }
    let issuing = [same(fixtures::open("eve")), same(fixtures::issue("bob", 1))];
    for operation in issuing.into_iter().chain([link(id(4)), raise(2, 1), lower(2, 1)]) {
        from("only an asset's owner opens, issues and links", &operation, "alice", alice);
    }
    for operation in [same(fixtures::pay("alice", "bob", 1)), same(fixtures::retire("alice", 1))] {
        from("only an account's owner pays", &operation, "link", linked);
    }
    from("only an account's owner pays", &payment, "bank", asset);
    from("only the relay turns notes away", &turn_away(2, &incoming), "alice", alice);

    for carry in [credit, refund, settle] {
        // An account's fourth field is 0, so it would pass for a link to the bank 0.
        let rule = "only a link's owner carries notes";
        signed(stopped, rule, (carry(2, &incoming), "alice"), |home, fields| {
            (*home, fields[3]) = (alice, F::ZERO);
        });
        // Bank 3 has no headroom, and may not use bank 2's.
        let rule = "a link is for one bank's notes";
        signed(stopped, rule, (carry(3, &incoming), "link"), |home, _| *home = linked);
        signed(stopped, "the signature holds", (carry(2, &incoming), "relay"), |_, _| ());
    }

    // The operator cannot put in a salt that it has told others, or change anything else.
    for field in 0..6 {
        let mut service = bank(1, 2, &[]);
        let mut call = service.call(&payment, &test_key("alice"));
        call.message.operation[field] += F::from(16);
        service.force(call);
        stopped.by("the signature holds", &service.latest(), &[]);
    }
}

pub fn ranges(stopped: &mut Stopped) {
    // An amount of −1 would take from the recipient.
    let minus_one = |_: &mut F, fields: &mut [F]| fields[2] = -F::ONE;
    let rule = "a bank's amount has 128 bits";
    signed(stopped, rule, (credit(2, &note(1, "bob", 0)), "link"), minus_one);
    signed(stopped, rule, (debit(id(2), "bob", 0), "alice"), minus_one);

    // Bits that spell another value than was signed.
    let paid = bank(1, 2, &[same(fixtures::pay("alice", "bob", 1))]).latest();
    let flip = |x: F| if to_limbs(x)[0] & 2 == 0 { x + F::from(2) } else { x - F::from(2) };
    for rule in
        ["a bank's head has 100 bits", "a bank's target has 128 bits", "a bank's key has 195 bits"]
    {
        stopped.by(rule, &paid, &[Cheat::new(rule, 0, flip)]);
    }

    // Two credits, less three refunds, and two settlements have a credit's code too.
    let (rule, note) = ("the bank's operation is a known one", note(1, "nobody", 0));
    let blend = [(12, F::from(2)), (14, -F::from(3)), (15, F::from(2))];
    let blend = blend.map(|(code, weight)| Cheat::new(rule, code - 2, move |_| weight));
    stopped.by(rule, &bank(1, 2, &[turn_away(2, &note), credit(2, &note)]).latest(), &blend);
}

pub fn second_credits(stopped: &mut Stopped) {
    // For a small hash h, the bits of h + p also add up to it, and would name a record that is absent.
    let small = |note: &Note| to_limbs(note.hash(id(2), id(1)).0)[3] < 1 << 59;
    let note = (1..).map(|seq| note(seq, "bob", 10)).find(small).unwrap();
    let hash = note.hash(id(2), id(1));
    let mut service = bank(1, 2, &[credit(2, &note)]);
    service.records.remove(&note_key(hash));
    assert_eq!(run(&mut service, &credit(2, &note)).result, Verdict::Ok);

    let p_top = to_limbs(-F::ONE)[3];
    let fits = |top: F| to_limbs(hash.0 - top * power_of_two(192))[3] == 0;
    let tops = [0, 1].map(|carry| F::from(to_limbs(hash.0)[3] + p_top + carry));
    let other = tops.into_iter().find(|&top| fits(top)).unwrap();
    let cheat = Cheat::new("a note's top limb", 0, |_| other);
    stopped.by("a note has one key", &service.latest(), &[cheat]);

    // Nor can it deny a record that it has read. To read none is caught by the audit.
    let twice = bank(1, 2, &[credit(2, &note), credit(2, &note)]).latest();
    let honest = SLOT.attempt(&twice, &[]).inputs;
    let claims = (0..8)
        .map(|at| SLOT.attempt(&twice, &[Cheat::new("inverse, unless zero", at, |_| F::ZERO)]));
    let changed: Vec<_> = claims.filter(|attempt| attempt.inputs != honest).collect();
    assert!(!changed.is_empty() && changed.iter().all(|attempt| !attempt.broken.is_empty()));
}

pub fn lists(stopped: &mut Stopped) {
    let operations = [debit(id(2), "bob", 1), credit(2, &note(1, "nobody", 2))];
    let (batch, matrices) = (bank(1, 2, &operations).batch(NEXT, 3), slots::<Payments>(3));
    let statement = witness(&batch, 0).unwrap().1.statement;
    let listed = listings(statement.publication()).unwrap();
    let returned = 3 * listed.iter().position(|listing| listing.event == Event::Returned).unwrap();

    type Alteration<'a> = &'a dyn Fn(&mut Vec<Element>);
    let alterations: [Alteration; 7] = [
        &|data| data.clear(),
        &|data| data.truncate(3),
        &|data| data.extend([-F::ONE, F::ZERO, F::ONE].map(Element)),
        &|data| data[returned].0 += F::ONE,
        &|data| data[returned + 1] = id(3),
        &|data| data[returned + 2].0 -= F::ONE,
        &|data| data[returned + 2].0 += F::from(8),
    ];
    let rule = "a batch lists just the notes that it handled";
    for alter in alterations {
        let mut claimed = BatchStatement { count: 3, ..statement.clone() };
        alter(&mut claimed.data);
        let inputs = Payments::inputs(claimed.publication()).unwrap();
        let cheats = [0, 1, 2].map(|index| (index, inputs[index]));
        let cheats = cheats.map(|(index, input)| Cheat::new("app input", index, move |_| input));
        assert_eq!(matrices.attempt(&batch, &cheats).broken, [rule].into());
    }
    stopped.rules.insert(rule);

    // A slot of padding that plays a return lists nothing.
    let padding = [
        Cheat::new("operation", 12, |_| F::from(13)),
        Cheat::new("home key", 2, |_| power_of_two(194)),
    ];
    let attempt = matrices.attempt(&batch, &padding);
    assert_eq!((attempt.broken, attempt.inputs), ([].into(), matrices.attempt(&batch, &[]).inputs));
}

#[test]
fn a_list_that_is_not_in_its_one_form_is_rejected() {
    let batch = bank(1, 2, &[debit(id(2), "bob", 1), debit(id(2), "bob", 2)]).batch(NEXT, 2);
    let statement = witness(&batch, 0).unwrap().1.statement;
    let alterations: [fn(&mut BatchStatement); 7] = [
        |batch| batch.data.rotate_left(3),
        |batch| batch.data.copy_within(..3, 3),
        |batch| batch.data.truncate(5),
        |batch| batch.data[2] = Element(F::ZERO),
        |batch| batch.data[2] = Element(F::from(6)),
        |batch| batch.data[2].0 += power_of_two(64),
        |batch| batch.count = 1,
    ];
    for alter in alterations {
        let mut altered = statement.clone();
        alter(&mut altered);
        assert!(Payments::inputs(altered.publication()).is_err());
    }
    // The challenges move with the receipts, which bind what the slots did.
    let other = BatchStatement { receipts: id(1), ..statement.clone() };
    assert_ne!(
        Payments::inputs(other.publication()).unwrap()[..2],
        Payments::inputs(statement.publication()).unwrap()[..2]
    );
}
