//! Cheating witnesses, each with the one rule that stops it.
//!
//! Each breaks that rule and no other, so it would be accepted if the rule were taken out. The
//! cheats' authors hold the clients' keys too, and sign whatever suits them. A cheat in a batch of
//! requests is tried under both protocols.

use std::collections::{BTreeMap, BTreeSet};

use ff::{Field, PrimeField};
use sumac_apps::{
    kv::{self, item_key},
    ledger::{Ledger, Operation, account_key, asset_key},
};
use sumac_circuits::{
    api::Cs,
    circuit::{BothRounds, Circuit},
    gadgets::nonce,
    memory::set_hash::{audit::AuditCircuit, combine::CombineCircuit, point::map_to_curve},
    request::{RequestCircuit, SummedBatch},
    slot::{ADMIN_KEY, NONCES},
};
use sumac_framework::app::App;
use sumac_protocol::{
    F,
    curve::{GENERATOR, MONTGOMERY_A},
    encoding::Element,
    field::power_of_two,
    memory::{epoch_sum::hiding::Masks, set_hash::Elligator},
    request::Message,
    service::Mode,
};
use sumac_testkit::{Cheat, Matrices, Rehearsal, test_key};

use crate::{
    exchange, fixtures::*, framework, gadgets::publish_point, groups, holds, payments, published,
    token,
};

/// A circuit of protocol 1, which may have a counterpart in protocol 2.
pub trait Cheated: Circuit {
    fn summed(&self) -> Option<SummedBatch<'_>> {
        None
    }
}

impl Cheated for RequestCircuit<'_> {
    fn summed(&self) -> Option<SummedBatch<'_>> {
        let batch = RequestCircuit { size: 16, ..self.clone() };
        Some(SummedBatch { batch, masks: Masks::default() })
    }
}

impl Cheated for AuditCircuit {}
impl Cheated for CombineCircuit {}
impl<D: Fn(Cs<'_>)> Cheated for Gadget<D> {}

/// The rules that have been shown to stop a cheat.
#[derive(Default)]
pub struct Stopped {
    pub rules: BTreeSet<&'static str>,
    /// Protocol 2's request circuits, by app and capacity. With `None`, only protocol 1 is tried.
    summed: Option<BTreeMap<(&'static str, usize), Matrices>>,
}

impl Stopped {
    #[track_caller]
    pub fn by(&mut self, rule: &'static str, circuit: &impl Cheated, cheats: &[Cheat]) {
        assert_eq!(Matrices::compile(circuit).attempt(circuit, cheats).broken, [rule].into());
        if let Some((compiled, summed)) = self.summed.as_mut().zip(circuit.summed()) {
            let (both, key) =
                (BothRounds::blank(&summed), (summed.batch.app.name(), summed.batch.capacity));
            let matrices = compiled.entry(key).or_insert_with(|| Matrices::compile(&both));
            assert_eq!(matrices.attempt(&both, cheats).broken, [rule].into(), "under protocol 2");
        }
        self.rules.insert(rule);
    }

    /// A request that `signer` altered and then signed.
    #[track_caller]
    pub fn signed<A: App>(
        &mut self,
        rule: &'static str,
        mut service: Rehearsal<A>,
        (operation, signer): (A::Operation, &str),
        alter: impl FnOnce(&mut Message),
    ) {
        service.force(service.call_altered(&operation, &test_key(signer), alter));
        self.by(rule, &service.latest(), &[]);
    }
}

fn payment() -> (Operation, &'static str) {
    (pay("alice", "bob", 10), "alice")
}

/// [`bank`], after one more request.
fn after((operation, signer): (Operation, &str)) -> Rehearsal<Ledger> {
    let mut service = bank();
    service.submit(&operation, &test_key(signer)).unwrap();
    service
}

fn alice() -> F {
    account_key(&name("EUR"), &name("alice"))
}

fn forgeries(stopped: &mut Stopped) {
    const RULE: &str = "the signature holds";
    stopped.signed(RULE, bank(), (pay("alice", "bob", 10), "bob"), |_| {});
    stopped.signed(RULE, bank(), (issue("bob", 10), "admin"), |_| {});
    let rotated = (rotate(Some("EUR"), Some("alice"), "new"), "alice");
    stopped.signed(RULE, after(rotated), payment(), |_| {});
    stopped.signed(
        RULE,
        after((rotate(None, None, "new"), "admin")),
        (create("X"), "admin"),
        |_| {},
    );

    // Every field is signed, and so is the service.
    let alterations: [fn(&mut Message); 7] = [
        |m| m.home = account_key(&name("EUR"), &name("alice's other")),
        |m| m.nonce += 1,
        |m| m.valid_until -= 1,
        |m| m.operation[0] += F::ONE,
        |m| m.operation[1] += F::ONE,
        |m| m.operation[2] += F::ONE,
        |m| m.text += F::ONE,
    ];
    let (asset, account, owner) = (name("EUR"), name("alice's other"), test_key("alice").public());
    for alter in alterations {
        let second =
            Operation::OpenAccount { asset: asset.clone(), account: account.clone(), owner };
        let mut service = after((second, "bank"));
        let mut call = service.call(&payment().0, &test_key("alice"));
        alter(&mut call.message);
        service.force(call);
        stopped.by(RULE, &service.latest(), &[]);
    }
    let mut service = bank();
    let mut call = service.call(&rotate(Some("EUR"), Some("alice"), "new"), &test_key("alice"));
    call.message.operation[3] = test_key("thief").public().to_field();
    service.force(call);
    stopped.by(RULE, &service.latest(), &[]);
    stopped.by(RULE, &after(payment()).latest(), &[Cheat::new("charter", 0, |x| x + F::ONE)]);

    // The prover cannot bring a key of its own, be it to the ladder or to an absent home.
    let thief = test_key("thief").public().point();
    let stolen = after((pay("alice", "bob", 10), "thief")).latest();
    let broken = LEDGER_SLOT.attempt(&stolen, &[Cheat::new("a key's u", 1, |_| thief.u)]).broken;
    assert!(broken.contains("a key is on the curve"));
    let mut service = bank();
    service.force(service.call(&pay("nobody", "bob", 0), &test_key("admin")));
    assert!(
        LEDGER_SLOT.attempt(&service.latest(), &[]).broken.contains("a key is not of small order")
    );
}

fn replays(stopped: &mut Stopped) {
    stopped.signed("the nonce is unused", after(payment()), payment(), |m| m.nonce = 0);
    let rotated = after((rotate(Some("EUR"), Some("alice"), "new"), "alice"));
    stopped.signed("the nonce is unused", rotated, (payment().0, "new"), |m| m.nonce = 0);

    let mut ahead = bank();
    ahead.force(ahead.call_altered(&payment().0, &test_key("alice"), |m| m.nonce = 100));
    stopped.signed("the nonce is not too old", ahead, payment(), |m| m.nonce = 35);

    let mut replayed = after(payment());
    replayed.force(replayed.steps[4].call.clone());
    let ahead = Cheat::new("a nonce is ahead or not", 0, |_| F::ONE);
    stopped.by("a nonce is on the side claimed", &replayed.latest(), &[ahead]);

    let rule = "a nonce is ahead or not";
    let first_use = gadget(|cs| _ = nonce::spend(cs.hint("input", F::ZERO), cs.constant(1)));
    stopped.by(rule, &first_use, &[Cheat::new(rule, 0, |_| F::from(2))]);

    let mut high = bank();
    high.force(high.call_altered(&payment().0, &test_key("alice"), |m| m.nonce = 1 << 47));
    stopped.signed("a nonce has 48 bits", high, payment(), |m| m.nonce = 1 << 48);
    stopped.signed("the request has not expired", bank(), payment(), |m| m.valid_until = 4);

    let overfull =
        gadget(|cs| _ = nonce::spend(cs.hint("input", power_of_two(112)), cs.constant(1)));
    let broken = Matrices::compile(&overfull).attempt(&overfull, &[]).broken;
    assert!(broken.contains("a window has 112 bits"));
}

fn accesses(stopped: &mut Stopped) {
    let paid = after(payment()).latest();
    let from_the_future = Cheat::new("time read", 0, |_| F::from(5));
    stopped.by("a record is older than its reader", &paid, &[from_the_future]);
    let unrecorded = Cheat::new("a record is stored or not", 0, |_| F::ZERO);
    stopped.by("an absent record reads as zero", &paid, &[unrecorded]);

    let to_self = after((pay("alice", "alice", 1), "alice")).latest();
    let consumed = Cheat::new("a record is stored or not", 1, |_| F::ONE);
    stopped.by("an access that is off reads nothing", &to_self, &[consumed]);
}

fn batches(stopped: &mut Stopped) {
    let mut gap = bank().batch(3, 2);
    gap.steps[0].reads.clear();
    let off = Cheat::new("a slot is active or not", 0, |_| F::ZERO);
    stopped.by("no request follows padding", &gap, &[off]);

    // A padding slot that is switched on has no signature to show.
    let on = Cheat::new("a slot is active or not", 0, |_| F::ONE);
    assert!(LEDGER_SLOT.attempt(&bank().batch(5, 1), &[on]).broken.contains("the signature holds"));

    let (rule, unsigned) = ("a slot is active or not", Rehearsal::<framework::Case<4>>::default());
    stopped.by(rule, &unsigned.batch(1, 1), &[Cheat::new(rule, 0, |_| F::from(2))]);

    stopped.by("a batch ends with nothing carried", &framework::filed().batch(1, 1), &[]);
    let elsewhere = Rehearsal::<framework::Notices>::default();
    let post = (framework::Notice::Post(0), "admin");
    stopped.signed("the home record is the one signed for", elsewhere, post, |m| m.home = F::ONE);
}

fn ledger(stopped: &mut Stopped) {
    let asset = asset_key(&name("EUR"));
    stopped.signed("an amount has 128 bits", bank(), payment(), |m| m.operation[2] = -F::ONE);
    // Operation 12, passed off as eight retirements less seven transfers.
    let (rule, mut unknown) = ("the ledger's operation is a known one", bank());
    unknown.force(
        unknown.call_altered(&payment().0, &test_key("alice"), |m| m.operation[0] = 12.into()),
    );
    let blend = [Cheat::new(rule, 2, |_| -F::from(7)), Cheat::new(rule, 3, |_| F::from(8))];
    stopped.by(rule, &unknown.latest(), &blend);
    // A head whose lowest bit holds all of its code.
    let rule = "a head has 55 bits";
    stopped.by(rule, &after(payment()).latest(), &[Cheat::new(rule, 0, |_| F::ZERO)]);
    stopped.signed("a target has 128 bits", bank(), payment(), |m| {
        m.operation[1] += power_of_two(128)
    });
    let mut beyond = bank();
    beyond.records.insert(alice() + power_of_two(194), beyond.records[&alice()].clone());
    let rotation = (rotate(Some("EUR"), Some("alice"), "x"), "alice");
    stopped.signed("a ledger key has 194 bits", beyond, rotation, |m| m.home += power_of_two(194));
    stopped.signed("only the admin creates assets", bank(), (create("X"), "bank"), |m| {
        (m.home, m.nonce) = (asset, 9);
    });
    for operation in [open("accomplice"), issue("bob", 1)] {
        let rule = "only an asset's owner opens accounts and issues";
        stopped.signed(rule, bank(), (operation, "alice"), |m| m.home = alice());
    }
    for operation in [pay("alice", "bob", 1), retire("alice", 1)] {
        let rule = "only an account's owner transfers and retires";
        stopped.signed(rule, bank(), (operation, "bank"), |m| (m.home, m.nonce) = (asset, 9));
    }
    for operation in [open("dave"), rotate(Some("EUR"), None, "x")] {
        let bad = |key| move |m: &mut Message| m.operation[3] = key;
        stopped.signed("a key is not of small order", bank(), (operation, "bank"), bad(F::ONE));
    }

    // An overdraft, and a false refusal: the difference's top bit is flipped.
    for amount in [101, 100] {
        let flip = |x| if amount == 101 { x + power_of_two(128) } else { x - power_of_two(128) };
        let batch = after((pay("alice", "bob", amount), "alice")).latest();
        let rule = "a comparison's bits add up";
        stopped.by(rule, &batch, &[Cheat::new(rule, 0, flip)]);
    }
    // The recipient exists, and the prover says that its owner is zero.
    let unknown = Cheat::new("inverse, unless zero", 7, |_| F::ZERO);
    stopped.by("what is said to be zero is zero", &after(payment()).latest(), &[unknown]);
}

fn key_value(stopped: &mut Stopped) {
    let read = || (transact(&[get("a", None)]), "carol");
    // Operation 3, passed off as one and a half rotations.
    let (rule, mut unknown) = ("the store's operation is a known one", store());
    unknown.force(unknown.call_altered(&read().0, &test_key("carol"), |m| {
        (m.operation[0], m.operation[3]) = (3.into(), GENERATOR.v);
    }));
    stopped.by(rule, &unknown.latest(), &[Cheat::new(rule, 0, |_| F::from(3) * F::TWO_INV)]);
    stopped.signed("a verb is a known one", store(), read(), |m| {
        m.operation[4] = power_of_two(160) * F::from(7)
    });
    stopped.signed("an access is a verb and an id", store(), read(), |m| {
        m.operation[1] += power_of_two(163)
    });
    stopped.signed("only the admin registers clients", store(), (register("dave"), "carol"), |m| {
        m.home = kv::client_key(&name("carol"));
    });
    stopped.signed("a home is only ever inserted", store(), (register("carol"), "admin"), |m| {
        m.operation[1] -= power_of_two(160);
    });

    // An item that looks like a home.
    let mut service = store();
    let home = service.records[&ADMIN_KEY].clone();
    service.records.insert(item_key(&name("home")), home);
    stopped.signed("a client's id has 160 bits", service, (read().0, "admin"), |m| {
        m.home = item_key(&name("home"));
    });
}

fn audits(stopped: &mut Stopped) {
    let honest = bank().audit(5).remove(0);
    let with = |order: &[usize]| AuditCircuit {
        records: order.iter().map(|&i| honest.records[i].clone()).collect(),
        ..honest.clone()
    };
    stopped.by("keys rise", &with(&[0, 1, 1, 2]), &[]);
    stopped.by("keys rise", &with(&[0, 2, 1]), &[]);
    let again = AuditCircuit { previous_key: Some(honest.records[1].0), ..with(&[1, 2]) };
    stopped.by("keys rise", &again, &[]);
    stopped.by("padding keeps the key", &honest, &[Cheat::new("key", 4, |key| key + F::ONE)]);

    let rule = "a record is there or not";
    stopped.by(rule, &honest, &[Cheat::new(rule, 4, |_| -F::ONE)]);

    // A live record that is dropped from the state, and a deleted one that is kept.
    let mut single = with(&[0]);
    single.records[0].1.value[NONCES] = Element(F::ZERO);
    let dropped = Cheat::new("inverse, unless zero", 0, |_| F::ZERO);
    stopped.by("what is said to be zero is zero", &single, &[dropped]);
    single.records[0].1.value.fill(Element(F::ZERO));
    let matrices = Matrices::compile(&single);
    let kept = matrices.attempt(&single, &[Cheat::new("inverse, unless zero", 0, |_| F::ONE)]);
    assert_eq!(kept.inputs, matrices.attempt(&single, &[]).inputs);

    let off_curve = Cheat::new("u", 0, |u| u + F::ONE);
    stopped.by("a point is on the curve", &CombineCircuit::blank(Mode::Private, 2), &[off_curve]);
}

fn set_hashes(stopped: &mut Stopped) {
    let map = |r: u64| gadget(move |cs| publish_point(map_to_curve(cs.hint("input", F::from(r)))));
    stopped.by("y has the canonical sign", &map(9), &[Cheat::new("a step towards y", 30, |y| -y)]);
    let a = *MONTGOMERY_A;
    stopped.by("the image is on the curve", &map(9), &[Cheat::new("Elligator's x", 0, |x| -a - x)]);
    let elsewhere = Cheat::new("Elligator's x", 0, |_| Elligator::map(F::from(10)).x);
    stopped.by("x is one of the two candidates", &map(9), &[elsewhere]);
    stopped.by("the map's input is not zero", &map(0), &[]);

    // With another candidate the prover could reach any point.
    let other = Elligator::map(F::from(10));
    let cheats = [
        Cheat::new("Elligator's candidate", 0, |_| other.candidate),
        Cheat::new("Elligator's x", 0, |_| other.x),
    ];
    stopped.by("Elligator's candidate", &map(9), &cheats);
}

macro_rules! suites {
    ($($test:ident: $suite:path,)*) => {
        $(#[test]
        fn $test() {
            $suite(&mut Stopped { summed: Some(BTreeMap::new()), ..Stopped::default() });
        })*

        pub fn all() -> Stopped {
            let mut stopped = Stopped::default();
            $($suite(&mut stopped);)*
            stopped
        }
    };
}

suites! {
    a_forged_or_misdirected_signature_is_rejected: forgeries,
    a_replayed_or_expired_request_is_rejected: replays,
    an_access_that_misreports_its_read_is_rejected: accesses,
    a_batch_with_gaps_or_loose_ends_is_rejected: batches,
    minting_overdrafts_and_false_refusals_are_rejected: ledger,
    only_a_holds_parties_can_finish_it_and_only_in_time: holds::cheats,
    a_group_cannot_be_cut_shuffled_or_spliced: groups::rearrangements,
    the_prover_has_no_say_in_a_groups_fate: groups::false_fates,
    only_the_entitled_key_acts_at_a_bank: payments::cheats::entitlements,
    a_banks_fields_cannot_wrap: payments::cheats::ranges,
    a_note_cannot_be_credited_twice: payments::cheats::second_credits,
    a_batch_cannot_omit_add_or_alter_a_note: payments::cheats::lists,
    no_order_can_be_put_out_of_its_turn: exchange::cheats::priority,
    nothing_but_the_right_match_follows_a_crossing_order: exchange::cheats::matches,
    a_trader_cannot_wrap_an_amount_or_reach_anothers_records: exchange::cheats::fields,
    nobody_mints_a_token_or_takes_anothers: token::cheats::requests,
    a_batch_cannot_omit_add_or_alter_a_crossing: token::cheats::lists,
    a_client_cannot_reach_another_kind_of_record: key_value,
    an_audit_with_doubled_or_dropped_records_is_rejected: audits,
    no_record_can_be_left_out_of_the_changes_or_added_to_them: published::cheats,
    the_prover_has_no_choice_in_a_set_hash: set_hashes,
}
