//! An app that assumes a width which a request does not keep to.

use sumac_apps::built_in;
use sumac_framework::app::Terms;
use sumac_prover_daemon::Daemon;
use sumac_sdk::{Api, Client, ClientError};
use sumac_wire::Code;

use crate::{harness::*, narrow_ledger::Careless};

also_on_protocol_2!(a_request_that_makes_an_assumed_width_false_gets_no_receipt);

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
