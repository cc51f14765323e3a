//! A service moves to a new version of its app's circuits.

use sumac_apps::built_in;
use sumac_framework::app::{Registry, Terms};
use sumac_keys::Secrets;
use sumac_protocol::{receipt::Status, verifier::Fault};
use sumac_prover_daemon::{Daemon, StartError, upgrade};
use sumac_sdk::{Api, Client};
use sumac_wire::Code;

use crate::{harness::*, narrow_ledger::Capped};

#[test]
fn a_new_version_takes_over_the_state_at_a_closed_epoch_and_the_old_one_cannot_return() {
    let (mut service, newer) = (Service::paused_bank(), built_in().with::<Capped>());
    let folder = service.folder.clone();
    let move_to = |registry: &Registry| {
        upgrade::<StartError>(&folder, registry, false, |app, _, keys| {
            let secrets = Secrets::Development(keys.with_file_name("cache"));
            Ok(Some(sumac_keys::generate(app, &smallest(app), &secrets, keys, &|_, _, _, _| ())?))
        })
    };
    let start = |registry: &Registry| Daemon::start(&folder, registry, &options(|_| ()));
    service.stop();
    assert!(matches!(start(&newer), Err(StartError::Version { keys: 1, build: 2 })));
    assert!(matches!(move_to(&newer), Err(StartError::NotFinal(4))));

    service.restart(|_| ());
    service.close();
    service.stop();
    move_to(&newer).unwrap();
    assert!(matches!(start(&built_in()), Err(StartError::Version { keys: 2, build: 1 })));
    let Err(StartError::Rejected(back)) = move_to(&built_in()) else { panic!("it went back") };
    assert!(matches!(back.fault, Fault::RetiredKey { .. }));

    let daemon = start(&newer).unwrap();
    let token = folder.secret("admin.token").unwrap().expose_as_token();
    service.client = Client::connect(Api::new(&daemon.url(), Some(token)), &newer).unwrap();
    let too_much = pay("alice", "bob", 32);
    assert_eq!(
        code(service.client.run(&too_much, Terms::default(), &signer(&too_much))),
        Code::Unprovable
    );
    let payment = service.run(&pay("alice", "bob", 31));
    assert_eq!((payment.receipt.seq, payment.outcome["balance"].as_str()), (5, Some("69")));
    service.close();
    assert_eq!(service.finalised(&payment).status, Status::Final);
    assert_eq!(verify(&service.trace()).unwrap().progress.epochs, 2);
}
