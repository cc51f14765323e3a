//! An app that assumes a width which a request does not keep to.

use sumac_apps::{
    built_in,
    ledger::{Ledger, Operation, Outcome},
};
use sumac_circuits::{
    api::{Num, Uint},
    slot::Slot,
};
use sumac_framework::app::{App, Encoded, Invalid, Shape, State, StateError, Terms};
use sumac_protocol::F;
use sumac_prover_daemon::Daemon;
use sumac_sdk::{Api, Client, ClientError};
use sumac_wire::Code;

use crate::harness::*;

also_on_protocol_2!(a_request_that_makes_an_assumed_width_false_gets_no_receipt);

/// The ledger, assuming that an amount is below 32. That adds no constraint, so the ledger's keys fit.
struct Careless;

impl App for Careless {
    const NAME: &'static str = Ledger::NAME;
    const VERSION: u32 = Ledger::VERSION;
    const SHAPE: Shape = Ledger::SHAPE;
    type Operation = Operation;
    type Outcome = Outcome;

    fn step<'c>(slot: &mut Slot<'c, '_>) -> Vec<Num<'c>> {
        Uint::assume(slot.operation()[2], 5);
        Ledger::step(slot)
    }

    fn encode(operation: &Operation) -> Result<Encoded, Invalid> {
        Ledger::encode(operation)
    }

    fn outcome(
        operation: &Operation,
        response: &[F],
        state: &dyn State,
    ) -> Result<Outcome, StateError> {
        Ledger::outcome(operation, response, state)
    }
}

#[test]
fn a_request_that_makes_an_assumed_width_false_gets_no_receipt() {
    let (mut service, apps) = (Service::paused_bank(), built_in().with::<Careless>());
    service.stop();
    let paused = options(|options| options.service.paused = true);
    let daemon = Daemon::start(&service.folder, &apps, &paused).unwrap();
    let token = service.folder.secret("admin.token").unwrap().expose_as_token();
    service.client = Client::connect(Api::new(&daemon.url(), Some(token)), &apps).unwrap();

    let too_wide = pay("alice", "bob", 32);
    let refused = service.client.run(&too_wide, Terms::default(), &signer(&too_wide));
    let Err(ClientError::Problem(problem)) = refused else { panic!("it ran: {refused:?}") };
    assert_eq!(problem.code, Code::Unprovable);
    assert!(problem.detail.contains("has 5 bits"), "{}", problem.detail);

    let payment = service.run(&pay("alice", "bob", 31));
    assert_eq!((payment.receipt.seq, payment.outcome["balance"].as_str()), (5, Some("69")));
}
