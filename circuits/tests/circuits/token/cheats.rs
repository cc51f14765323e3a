//! A token's operator cheats, with every holder's key and the admin's.

use ff::Field;
use sumac_protocol::{encoding::elements, field::power_of_two, trace::BatchStatement};
use sumac_testkit::Cheat;

use super::*;
use crate::{cheats::Stopped, fixtures::slots};

pub fn requests(stopped: &mut Stopped) {
    let mut signed = |rule, operation, signer, alter: fn(&mut F, &mut [F])| {
        stopped.signed(rule, service(&[pay("alice", "bob", 10)]), (operation, signer), |message| {
            alter(&mut message.home, &mut message.operation);
        });
    };
    for operation in [pay("alice", "bob", 1), withdraw("alice", "bob", 1), rotate("alice", "bob")] {
        signed("the signature holds", operation, "bob", |_, _| ());
    }
    // An amount of −1 would take from the recipient.
    let minus_one = |_: &mut F, fields: &mut [F]| fields[2] = -F::ONE;
    signed("a token's amount has 128 bits", pay("alice", "bob", 0), "alice", minus_one);
    for operation in [pay("alice", "bob", 0), withdraw("alice", "bob", 0)] {
        // A transfer there would move the queue's count, and skip a deposit.
        signed("nothing is paid to address 0", operation, "alice", |_, fields| fields[1] = F::ZERO);
        // In the list, a higher bit would turn a withdrawal into another kind.
        signed("a token's target has 160 bits", operation, "alice", |_, fields| {
            fields[1] -= power_of_two(160)
        });
    }
    signed("a token's account has 160 bits", exit(1, "alice"), "", |home, _| {
        *home += power_of_two(160)
    });
    // The admin's key owns record 0, whose count would pass for a balance.
    signed("the queue's record is no account", withdraw("\0", "bob", 1), "admin", |_, _| ());
    for entry in
        [deposit(0, "bob", 1, key("bob")), deposit(2, "bob", 1, key("bob")), exit(0, "alice")]
    {
        signed("the queue's entries run in order", entry, "", |_, _| ());
    }

    // Code 5 would be five withdrawals, less four transfers.
    let unknown = |_: &mut F, fields: &mut [F]| fields[0] = F::from(5);
    signed(
        "the token's operation is a known one",
        withdraw("alice", "alice", 1000),
        "alice",
        unknown,
    );

    // An account that was only ever paid has no key, and nothing signs for it.
    let mut paid = service(&[pay("alice", "bob", 10)]);
    paid.force(paid.call(&withdraw("bob", "bob", 10), &test_key("bob")));
    assert!(!slots::<Token>(1).attempt(&paid.latest(), &[]).broken.is_empty());

    // Neither an overdraft nor a false refusal gets past a comparison.
    for (amount, comparison) in [(101, 1), (100, 1), (100, 0)] {
        let rule = "a comparison's bits add up";
        let flip = |x: F| {
            if x.to_bytes_le()[16] == 1 { x - power_of_two(128) } else { x + power_of_two(128) }
        };
        stopped.by(
            rule,
            &service(&[pay("alice", "bob", amount)]).latest(),
            &[Cheat::new(rule, comparison, flip)],
        );
    }
}

pub fn lists(stopped: &mut Stopped) {
    let (batch, matrices) =
        (service(&[withdraw("alice", "bob", 7)]).batch(1, 3), slots::<Token>(3));
    let statement = witness(&batch, 0).unwrap().1.statement;
    let alterations: [fn(&mut Vec<Crossing>); 9] = [
        Vec::clear,
        |list| _ = list.remove(0),
        |list| list.push(list[1]),
        |list| list.reverse(),
        |list| list[0].amount -= 1,
        |list| list[0].owner = key("eve"),
        |list| list[0].kind = Kind::Refund,
        |list| list[1].amount += 1,
        |list| list[1].address = address("eve"),
    ];
    let rule = "a batch lists just what crosses the bridge";
    for alter in alterations {
        let mut list = crossings(statement.publication()).unwrap();
        alter(&mut list);
        let data = elements(&list.iter().flat_map(Crossing::words).collect::<Vec<_>>());
        let inputs =
            Token::inputs(BatchStatement { count: 3, data, ..statement.clone() }.publication())
                .unwrap();
        let cheats = [0, 1].map(|index| (index, inputs[index]));
        let cheats = cheats.map(|(index, input)| Cheat::new("app input", index, move |_| input));
        assert_eq!(matrices.attempt(&batch, &cheats).broken, [rule].into());
    }
    stopped.rules.insert(rule);

    // A slot of padding that plays a deposit lists nothing.
    let padding = [(8, 3), (10, 1000)]
        .map(|(at, value)| Cheat::new("operation", at, move |_| F::from(value)));
    let attempt = matrices.attempt(&batch, &padding);
    assert_eq!((attempt.broken, attempt.inputs), ([].into(), matrices.attempt(&batch, &[]).inputs));
}
