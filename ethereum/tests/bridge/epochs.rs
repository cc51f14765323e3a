//! What an epoch has to be.

use alloy_primitives::{B256, Bytes};
use sumac_apps::token::Kind::Withdrawal;
use sumac_ethereum::{
    U256,
    abi::{self, SolCall, batchCall, chunkCall, closeCall, combineCall, word},
    steps::{self, Step},
    testing::{Fork, TestChain},
};
use sumac_protocol::{
    F,
    commitment::ZERO,
    field::{from_be_bytes, from_u128},
    memory::set_hash::changes::{Change, Changes},
    trace::Epoch,
};

use crate::world::*;

const ONE: U256 = U256::ONE;

fn order() -> U256 {
    word(-F::from(1)) + ONE
}

fn changed(bytes: &Bytes, change: impl FnOnce(&mut Vec<u8>)) -> Bytes {
    let mut bytes = bytes.to_vec();
    change(&mut bytes);
    bytes.into()
}

/// A change to a call, and the words with which it is refused.
type Alteration<Call> = (&'static str, fn(&mut Call));

/// Checks that each alteration of `step` fails, with its words, and then sends it as it is.
fn only_as_it_is<Call: SolCall>(world: &World, step: &Step, alterations: &[Alteration<Call>]) {
    for (index, (words, alter)) in alterations.iter().enumerate() {
        let mut call = Call::abi_decode(&step.data).unwrap();
        alter(&mut call);
        let error = world.call("operator", &call).expect_err(&format!("{} {index}", step.name));
        assert!(error.to_string().contains(words), "{} {index}: {error}", step.name);
    }
    world.send("operator", std::slice::from_ref(step)).unwrap();
    refused(world.send("operator", std::slice::from_ref(step)), "not the draft's next step");
}

#[test]
fn nothing_in_a_call_can_be_changed() {
    const FALSE: &str = "the proof does not hold";
    let world = World::new();
    let steps = World::steps(&mut world.service.clone(), 0, &[crossing(Withdrawal, "bob", 1); 2]);
    refused(world.send("operator", &steps), "no current draft");
    world.call("operator", &abi::beginCall {}).unwrap();

    only_as_it_is::<batchCall>(
        &world,
        &steps[0],
        &[
            (FALSE, |call| call.count += ONE),
            ("does not fit", |call| call.count = U256::ZERO),
            ("does not fit", |call| call.count = U256::from(9)),
            ("", |call| call.size += ONE),
            (FALSE, |call| call.receipts ^= ONE),
            (FALSE, |call| call.delta ^= ONE),
            ("not in the field", |call| call.delta += order()),
            (FALSE, |call| (call.proof.a, call.proof.c) = (call.proof.c, call.proof.a)),
            (FALSE, |call| {
                call.proof = abi::Proof {
                    a: Default::default(),
                    b: Default::default(),
                    c: Default::default(),
                }
            }),
            ("", |call| call.proof.b[1] ^= B256::with_last_byte(1)),
            (FALSE, |call| call.crossings = Bytes::new()),
            (FALSE, |call| call.crossings = call.crossings.slice(..69)),
            (FALSE, |call| call.crossings = changed(&call.crossings, |list| list[5] ^= 1)),
            (FALSE, |call| call.crossings = changed(&call.crossings, |list| list[36] += 1)),
            ("malformed", |call| call.crossings = call.crossings.slice(..70)),
            ("malformed", |call| call.crossings = changed(&call.crossings, |list| list[37] = 0xff)),
        ],
    );
    only_as_it_is::<chunkCall>(
        &world,
        &steps[1],
        &[
            (FALSE, |call| call.last_key ^= ONE),
            (FALSE, |call| (call.all, call.live) = (call.live, call.all)),
            ("not in the field", |call| call.live += order()),
            (FALSE, |call| call.changes = call.changes.slice(..5)),
            (FALSE, |call| {
                call.changes = changed(&call.changes, |all| *all.last_mut().unwrap() ^= 1)
            }),
            (FALSE, |call| {
                call.changes = changed(&call.changes, |all| all.extend_from_within(5..))
            }),
        ],
    );
    only_as_it_is::<combineCall>(
        &world,
        &steps[2],
        &[
            (FALSE, |call| call.terms.reverse()),
            (FALSE, |call| call.sum ^= ONE),
            ("not in the field", |call| call.sum += order()),
            ("", |call| call.terms.push(word(*ZERO))),
            ("", |call| call.which = U256::from(2)),
        ],
    );
    let (close, rest) = steps[3..].split_last().unwrap();
    world.send("operator", rest).unwrap();
    refused(world.settle_draft("operator"), "not closed");
    only_as_it_is::<closeCall>(&world, close, &[]);
    world.settle_draft("operator").unwrap();
}

#[test]
fn an_epoch_closes_only_if_its_sums_take_every_term_and_balance() {
    let world = World::new();
    let mut service = world.service.clone();
    let honest = service.token_epoch(&[(1, vec![]), (2, vec![])], &[vec![record(1)], vec![]]);
    let keys = &service.genesis.keys;
    let proofs = steps::of(keys, &honest, 0, *ZERO).unwrap();
    let deltas = honest.batches.iter().map(|batch| batch.statement.delta.0);
    let finals = honest.chunks.iter().map(|chunk| chunk.statement.all.0);
    let leaves: Vec<_> = [*ZERO].into_iter().chain(deltas).chain(finals).collect();
    let live: Vec<_> = honest.chunks.iter().map(|chunk| chunk.statement.live.0).collect();

    // The honest batches and chunks, and then trees with good proofs over other leaves.
    let attempt = |leaves: &[F], root: F, live: &[F]| {
        let mut steps = proofs[..4].to_vec();
        for (which, leaves, root) in [(0, leaves, root), (1, live, service.state)] {
            let nodes = service.tree(leaves.to_vec(), root);
            steps.extend(steps::sum(keys, steps.len() as u64, which, leaves, &nodes).unwrap());
        }
        world.call("operator", &abi::beginCall {}).unwrap();
        world.send("operator", &steps).unwrap();
        world.call("operator", &closeCall { step: U256::from(steps.len()) })
    };
    for left_out in [0, 2, 4] {
        let fewer = [&leaves[..left_out], &leaves[left_out + 1..]].concat();
        refused(attempt(&fewer, *ZERO, &live), "does not balance");
    }
    refused(attempt(&[&leaves[..], &leaves[4..]].concat(), *ZERO, &live), "does not balance");
    refused(attempt(&leaves, F::from(7), &live), "does not balance");
    refused(attempt(&leaves, *ZERO, &live[..1]), "the state is no sum");
    attempt(&leaves, *ZERO, &live).unwrap();
}

/// A chunk's commitment may have a blinding, which only the operator would know.
#[test]
fn the_state_cannot_be_a_chunks_own_commitment() {
    let world = World::new();
    let steps = World::steps(&mut world.service.clone(), 0, &[]);
    // All but the one sum towards the state, and the close.
    let step = steps.len() - 2;
    world.call("operator", &abi::beginCall {}).unwrap();
    world.send("operator", &steps[..step]).unwrap();
    refused(world.call("operator", &closeCall { step: U256::from(step) }), "is no sum");
    world.send("operator", &steps[step..]).unwrap();
}

#[test]
fn an_epoch_cannot_be_empty_out_of_order_or_settled_twice() {
    let world = World::new();
    let (mut service, begin) = (world.service.clone(), Step::new(&abi::beginCall {}));
    let of = |epoch: &Epoch| {
        let steps = steps::of(&world.service.genesis.keys, epoch, 0, *ZERO).unwrap();
        world.send("operator", &[std::slice::from_ref(&begin), &steps].concat())
    };
    refused(of(&service.clone().token_epoch(&[], &[vec![]])), "has no request");
    world.call("operator", &abi::beginCall {}).unwrap();
    refused(world.settle_draft("operator"), "not closed");

    let epoch = service.token_epoch(&[(1, vec![]), (1, vec![])], &[vec![], vec![]]);
    let shuffles: [fn(&mut Epoch); 2] =
        [|epoch| epoch.batches.reverse(), |epoch| epoch.chunks.reverse()];
    for shuffle in shuffles {
        let mut shuffled = epoch.clone();
        shuffle(&mut shuffled);
        refused(of(&shuffled), "the proof does not hold");
    }
    of(&epoch).unwrap();
    world.settle_draft("operator").unwrap();
    refused(world.settle_draft("operator"), "no current draft");
    refused(of(&epoch), "the proof does not hold");

    // A chunk of it would list the changes since an older first request.
    let all = steps::of(&service.genesis.keys, &epoch, 0, *ZERO).unwrap();
    let chunk = chunkCall { step: U256::ZERO, ..chunkCall::abi_decode(&all[2].data).unwrap() };
    refused(world.call("operator", &chunk), "the proof does not hold");

    // Nor does another service's epoch pass, under the same keys.
    service.genesis.service.0 += F::from(1);
    refused(world.send("operator", &World::steps(&mut service, 0, &[])), "the proof does not hold");
}

#[test]
fn the_contract_takes_just_the_changes_that_a_replica_can_read() {
    let world = World::new();
    let packed = |widths: [u8; 5], body: &[u8]| Changes([&widths, body].concat());
    let order = order().to_be_bytes::<32>();
    let mut cases = vec![
        Changes(Vec::new()),
        Changes(vec![0, 1, 0, 0]),
        packed([0, 0, 0, 0, 0], &[]),
        packed([1, 0, 0, 0, 0], &[1]),
        packed([0, 7, 0, 0, 0], &[1; 7]),
        packed([0, 1, 0, 0, 33], &[0; 34]),
        packed([1, 1, 0, 0, 0], &[1; 3]),
        packed([32, 1, 0, 0, 0], &[&order[..], &[1]].concat()),
        packed([0, 1, 0, 0, 32], &[&[1], &order[..]].concat()),
        packed([32, 6, 32, 32, 32], &[0x73; 268]),
        packed([20, 3, 32, 0, 9], &[0x55; 128]),
    ];
    // The first 32 bytes are read in a way of their own.
    let bytes: Vec<u8> = (1..=60).collect();
    cases.extend([0, 1, 8, 9, 10, 20].map(|rows| packed([1, 1, 0, 1, 0], &bytes[..3 * rows])));
    for changes in cases {
        let epoch = world.service.clone().epoch(&[(1, vec![])], vec![changes.clone()]);
        let steps = steps::of(&world.service.genesis.keys, &epoch, 0, *ZERO).unwrap();
        world.call("operator", &abi::beginCall {}).unwrap();
        let chunk =
            chunkCall { step: U256::ZERO, ..chunkCall::abi_decode(&steps[1].data).unwrap() };
        match changes.unpack(3) {
            Ok(_) => world.call("operator", &chunk).unwrap(),
            Err(_) => refused(world.call("operator", &chunk), "malformed"),
        }
    }
}

#[test]
fn the_largest_calls_fit_a_transaction() {
    Fork::ALL.into_iter().for_each(send_the_largest_calls);
}

fn send_the_largest_calls(fork: Fork) {
    let world = World::under(fork, TestChain::create_token, [1024, 1024, 64]);
    let value = vec![-F::from(1), from_be_bytes(&[0xff; 14]), from_u128(u128::MAX)];
    let widest = Change { key: from_be_bytes(&[0xff; 20]), time: (1 << 48) - 1, value };
    let mut list = vec![crossing(Withdrawal, "eve", u128::MAX); 1023];
    list.push(crossing(Withdrawal, "bob", 5));
    world.deposit("alice", 5);
    let epoch = world.service.clone().token_epoch(&[(1024, list)], &[vec![widest; 1024]]);
    world.call("operator", &abi::beginCall {}).unwrap();
    world
        .send("operator", &steps::of(&world.service.genesis.keys, &epoch, 0, *ZERO).unwrap())
        .unwrap();
    world.settle_draft("operator").unwrap();
    world.call("bob", &world.owed("bob")[0].claim()).unwrap();

    // A batch of refunds would read a word of the queue for each too, at 2,100 gas and a hash.
    let most = world.chain.mined(address("operator")).iter().skip(1).map(|mined| mined.gas).max();
    assert!(most.unwrap() + 1024 * 4000 < 1 << 24, "{most:?}");
}
