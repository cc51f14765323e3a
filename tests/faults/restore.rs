//! A restored service signs no second history.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use sumac_framework::app::Terms;
use sumac_sdk::Client;
use sumac_wire::Code;

use crate::{harness::*, site::*};

/// Saves the latest receipt, as its holder would.
fn hold_receipt(site: &Site, payer: &Payer, client: &Client, file: &str) {
    let report = client.submit(&payer.0.last().unwrap().request).unwrap();
    fs::write(site.path(file), serde_json::to_string(&report).unwrap()).unwrap();
}

/// A service that is backed up, running, at request 10, and is lost at request 15.
fn lose_at_fifteen(more: &str, before_the_end: impl Fn(&Client)) -> (Site, Payer) {
    let site = Site::new();
    site.found("lost");
    let served = site.serve("lost", more);
    let (client, mut payer) = (&served.client, Payer::new(&served.client));
    for seq in [7, 10, 13, 15] {
        payer.pay_until(client, seq);
        hold_receipt(&site, &payer, client, &format!("receipt-{seq}"));
        match seq {
            10 => _ = site.run("backup backups --dir lost", 0, "Backup 1 holds 10 requests"),
            13 => before_the_end(client),
            _ => {}
        }
    }
    fs::write(site.path("checkpoint"), checkpoint(client)).unwrap();
    drop(served);
    fs::remove_dir_all(site.path("lost")).unwrap();
    (site, payer)
}

#[track_caller]
fn assert_signs_nothing(site: &Site, payer: &mut Payer, more: &str) {
    let served = site.serve("restored", more);
    let (client, other) = (&served.client, pay("alice", "bob", 777));
    let request = client.sign_next(&other, Terms::default(), &signer(&other)).unwrap();
    assert_eq!(code(client.submit(&request)), Code::Halted);
    assert_eq!(code(client.api.seal()), Code::Halted);
    assert!(!signs_an_end_mark(client));
    assert_eq!(payer.0[5].send(client).unwrap(), 10);
    let health = served.health();
    assert!(health.halted.unwrap().contains("`sumac confirm`"));
    assert_eq!((health.executed, health.epochs_sealed), (10, 0));
}

fn assert_private(path: &Path) {
    let mode = fs::metadata(path).unwrap().permissions().mode();
    assert_eq!(mode & 0o077, 0, "{}", path.display());
    let inside = fs::read_dir(path).into_iter().flatten();
    inside.for_each(|entry| assert_private(&entry.unwrap().path()));
}

#[test]
fn a_backup_alone_signs_no_second_request_eleven() {
    let (site, mut payer) = lose_at_fifteen("", |_| ());
    site.run("restore backups --dir restored", 0, "signs nothing new");
    assert_signs_nothing(&site, &mut payer, "");
    // An archive that it would have to start shows nothing, however often it is asked to.
    (0..2).for_each(|_| assert_signs_nothing(&site, &mut payer, "--archive new"));

    for (grounds, words) in [
        ("", "say why"),
        ("--archive new", "holds no archive"),
        ("--archive backups/journal", "cannot show what came last"),
        ("--checkpoint checkpoint", "says nothing of requests"),
        ("--receipt receipt-7", "not the latest"),
        ("--receipt receipt-15", "request 15 is known to have run"),
        ("--receipt receipt-10", "request 15 is known to have run"),
    ] {
        site.run(&format!("confirm --dir restored {grounds}"), 1, words);
    }
    site.run("upgrade --dir restored --rotate-operator-key", 1, "is behind");
    site.run("export --offline --dir restored --output trace", 1, "is behind");
    site.run("rebuild --dir restored", 0, "10 requests");
    assert_signs_nothing(&site, &mut payer, "");

    site.run("confirm --dir restored --risk-signing-twice", 0, "evidence against you");
    let served = site.serve("restored", "");
    let other = pay("alice", "bob", 777);
    assert_eq!(
        served.client.run(&other, Terms::default(), &signer(&other)).unwrap().receipt.seq,
        11
    );
}

#[test]
fn with_the_archive_a_restore_reaches_fifteen_and_the_same_checkpoint() {
    let (site, mut payer) = lose_at_fifteen("--archive archive", close);
    site.run("restore backups --dir restored --archive archive", 0, "after request 15");
    for path in ["archive", "backups/journal", "backups/files", "restored/secrets"] {
        assert_private(&site.path(path));
    }
    let served = site.serve("restored", "");
    assert_eq!(checkpoint(&served.client), fs::read_to_string(site.path("checkpoint")).unwrap());
    assert_eq!((served.health().executed, served.health().finalised), (15, 13));
    payer.pay_until(&served.client, 16);
    payer.settle(&served.client);

    // A daemon that is set to the archive catches up too, but not while another is using it.
    site.run("restore backups --dir again", 0, "its archive was");
    site.refuse_to_serve("again", "--archive archive", "is a copy of this service running?");
    drop(served);
    let health = site.serve("again", "--archive archive").health();
    assert_eq!((health.finalised, health.halted), (16, None));
}

#[test]
fn an_old_copy_of_a_folder_catches_up_with_its_archive_or_does_not_start() {
    let site = Site::new();
    site.found("service");
    let mut payer = Payer::new(&site.serve("service", "--archive archive").client);
    copy_folder(&site.path("service"), &site.path("old"));
    let served = site.serve("service", "");
    payer.pay_until(&served.client, 6);
    site.refuse_to_serve("old", "", "is a copy of this service running?");
    drop(served);

    fs::rename(site.path("archive"), site.path("unmounted")).unwrap();
    for more in ["", "--archive archive"] {
        site.refuse_to_serve("old", more, "holds no archive");
    }
    fs::rename(site.path("unmounted"), site.path("archive")).unwrap();
    let served = site.serve("old", "--archive another");
    assert_eq!(payer.sign(&served.client, 1)[0].send(&served.client).unwrap(), 7);
}

also_on_protocol_2!(with_the_archive_a_restore_reaches_fifteen_and_the_same_checkpoint,);
