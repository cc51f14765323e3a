//! A holder's transactions, through a gateway that loses answers.

use std::time::Duration;

use serde_json::Value;
use sumac_ethereum::{
    Anchor, B256, Bridge, ChainError, Clock, Deposited, Notice, Result, Sender, U256, abi,
    deployment,
    testing::{CHAIN_ID, TestChain, test_wallet},
};
use sumac_host::state::StateFolder;
use tempfile::TempDir;

use crate::{gateway::*, world::*};

/// Alice, who has 1,000 of the token and a state folder.
struct Alice {
    world: World,
    gateway: Gateway,
    bridge: Bridge,
    state: TempDir,
}

impl Alice {
    /// She has approved exactly one deposit of 100, so that deposit is her next transaction.
    fn new() -> Self {
        let world = World::new();
        let ((gateway, bridge), anchor) = (Gateway::to(&world), world.bridge.anchor);
        world.chain.mint(anchor.token, address("alice"), 1000).unwrap();
        let approve = abi::approveCall { spender: anchor.contract, amount: U256::from(100) };
        test_wallet("alice").call(&world.bridge.node, anchor.token, &approve).unwrap();
        Self { world, gateway, bridge, state: tempfile::tempdir().unwrap() }
    }

    /// A sender as a new process would have it.
    fn sender(&self) -> Result<Sender> {
        self.bridge.sender(&test_wallet("alice")).with_journal(StateFolder::new(self.state.path()))
    }

    fn deposit(&self) -> Result<Deposited> {
        self.bridge.deposit(&mut self.sender()?, 100, None)
    }

    /// Leaves her deposit waiting in the pool. Blocks then come again, with each transaction.
    fn leave_unmined(&self) {
        self.world.chain.hold_mining(true);
        assert!(matches!(self.deposit(), Err(ChainError::Unmined(_))));
        self.world.chain.hold_mining(false);
    }

    #[track_caller]
    fn has_deposited(&self, times: u128) {
        self.world.chain.mine(1);
        assert_eq!(self.world.balance("alice"), 1000 - 100 * times);
    }
}

#[test]
fn a_send_with_an_unknown_outcome_ends_in_one_deposit_whether_or_not_it_arrived() {
    let replies = [
        page(502),
        page(504),
        (200, r#"{"jsonrpc":"2.0","res"#.to_owned()),
        (503, error(-32000, "insufficient funds").1),
        error(-32000, "already known"),
        error(-32000, "nonce too low"),
        error(-32002, "request timed out"),
        error(-32603, "internal error"),
    ];
    for (reply, arrives) in replies.iter().flat_map(|reply| [(reply, true), (reply, false)]) {
        let (alice, mut once) = (Alice::new(), Some(reply.clone()));
        alice.gateway.answer(move |call| {
            let reply = once.take_if(|_| call.is(SEND))?;
            if arrives {
                call.forward();
            }
            Some(reply)
        });
        assert!(!alice.deposit().unwrap().is_repeat, "{reply:?}");
        alice.has_deposited(1);
    }
}

#[test]
fn a_deposit_that_was_mined_unseen_is_not_made_again_until_it_has_been_reported() {
    let (alice, mut is_down) = (Alice::new(), false);
    alice.gateway.answer(move |call| {
        if call.is(SEND) {
            call.forward();
            is_down = true;
        }
        is_down.then(|| page(502))
    });
    let Err(ChainError::Unmined(hash)) = alice.deposit() else { panic!("its outcome is unknown") };
    alice.gateway.mend();
    // Another command in between does not make the journal lose it.
    alice.sender().unwrap().call(alice.bridge.anchor.contract, &abi::exitCall {}).unwrap();
    for _ in 0..2 {
        let Deposited { receipt, is_repeat, .. } = alice.deposit().unwrap();
        assert_eq!((receipt.transaction_hash, is_repeat), (hash, true));
        alice.has_deposited(1);
    }
    alice.sender().unwrap().forget(hash).unwrap();
    assert!(!alice.deposit().unwrap().is_repeat);
    alice.has_deposited(2);
}

#[test]
fn a_second_run_replaces_a_deposit_that_waits_even_at_a_private_relay() {
    for is_private in [false, true] {
        let alice = Alice::new();
        if is_private {
            alice.gateway.hide_pending();
        }
        alice.leave_unmined();
        assert!(alice.deposit().unwrap().is_repeat);
        alice.has_deposited(1);
        assert_eq!(alice.world.chain.waiting(), 0);
    }
}

#[test]
fn a_transaction_that_the_base_fee_has_passed_is_offered_for_more() {
    let alice = Alice::new();
    alice.world.chain.set_base_fee(50 * GWEI);
    alice.deposit().unwrap();
    assert_eq!(alice.gateway.take(SEND).len(), 2);
    alice.has_deposited(1);
}

#[test]
fn another_call_takes_the_place_of_a_stuck_deposit_which_can_then_be_made_anew() {
    let alice = Alice::new();
    alice.leave_unmined();
    alice.sender().unwrap().call(alice.bridge.anchor.contract, &abi::exitCall {}).unwrap();
    alice.has_deposited(0);
    assert!(!alice.deposit().unwrap().is_repeat);
    alice.has_deposited(1);
}

#[test]
fn a_used_nonce_without_a_receipt_is_not_taken_for_a_deposit_that_never_ran() {
    let alice = Alice::new();
    alice.leave_unmined();
    alice.world.chain.mine(1);
    alice.gateway.answer(|call| call.is("eth_getTransactionReceipt").then(|| result(Value::Null)));
    for _ in 0..2 {
        assert!(matches!(alice.deposit(), Err(ChainError::Unaccounted(_))));
    }
    alice.has_deposited(1);
}

#[test]
fn a_waiting_transaction_from_elsewhere_is_replaced_only_on_request() {
    let alice = Alice::new();
    alice.world.chain.hold_mining(true);
    let exit = alice.bridge.call(&test_wallet("alice"), &abi::exitCall {});
    assert!(matches!(exit, Err(ChainError::Unmined(_))));
    alice.world.chain.hold_mining(false);
    assert!(matches!(alice.deposit(), Err(ChainError::Busy(_))));
    alice.gateway.hide_pending();
    assert!(matches!(alice.deposit(), Err(ChainError::Busy(_))));

    alice.bridge.deposit(&mut alice.sender().unwrap().replacing_unlisted(true), 100, None).unwrap();
    alice.has_deposited(1);
    assert_eq!(alice.world.queued(), U256::from(1));
}

#[test]
fn a_slow_node_that_takes_no_replacement_does_not_hold_a_command_past_its_timeout() {
    let alice = Alice::new();
    let (clock, mut sends) = (alice.gateway.clock.clone(), 0);
    alice.gateway.answer(move |call| {
        clock.sleep(Duration::from_secs(20));
        sends += u32::from(call.is(SEND));
        (call.is(SEND) && sends < 50).then(|| error(-32000, "replacement transaction underpriced"))
    });
    let mut sender = alice.sender().unwrap().replacing_unlisted(true);
    assert!(matches!(alice.bridge.deposit(&mut sender, 100, None), Err(ChainError::Unmined(_))));
}

#[test]
fn a_rejected_deposit_fails_at_once_and_is_not_remembered() {
    let alice = Alice::new();
    alice.world.chain.set_balance(address("alice"), 1);
    let error = alice.deposit().unwrap_err().to_string();
    assert!(error.contains("insufficient funds"), "{error}");
    assert!(alice.gateway.clock.pauses.lock().is_empty());
    alice.world.chain.set_balance(address("alice"), ETHER);
    assert!(!alice.deposit().unwrap().is_repeat);
}

#[test]
fn a_second_command_is_refused_while_the_first_runs() {
    let alice = Alice::new();
    let first = alice.sender().unwrap();
    assert!(matches!(alice.deposit(), Err(ChainError::Journal(_))));
    drop(first);
    alice.deposit().unwrap();
}

#[test]
fn a_stuck_deployment_is_replaced_by_running_it_again() {
    let (chain, operator) = (TestChain::start(0).unwrap(), test_wallet("operator"));
    let anchor = Anchor::new(CHAIN_ID, chain.create_token().unwrap(), operator.address(), TIMEOUT);
    let (genesis, gateway) = (simulator(&anchor, [8, 4, 2]).genesis, Gateway::before(&chain));
    chain.hold_mining(true);
    let stuck = deployment::deploy(&gateway.node, &operator, &genesis);
    assert!(matches!(stuck, Err(ChainError::Unmined(_))));
    chain.hold_mining(false);
    let receipt = deployment::deploy(&gateway.node, &operator, &genesis).unwrap().unwrap();
    assert_eq!(receipt.contract_address, Some(anchor.contract));
}

#[test]
fn a_notice_shows_its_transaction_or_its_error_in_full() {
    let hash = B256::repeat_byte(0xab);
    let sent = format!("Waiting for transaction 0x{}", "ab".repeat(32));
    assert_eq!(Notice::Sent(hash).to_string(), sent);
    let trouble = Notice::Trouble(&ChainError::RateLimited).to_string();
    assert_eq!(trouble, "Still waiting, though the Ethereum node is limiting the rate of calls");
}
