//! A real disk that fills and is freed: a small tmpfs, in a mount namespace of the test's own.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::symlink,
    process::{Command, Stdio},
};

use sumac_sdk::{Client, ClientError};
use sumac_wire::Code;

use crate::{harness::*, site::*};

/// Mounts a disk at `small` in `site`, for as long as the process lives.
fn mount(site: &Site) -> Process {
    let point = site.path("mount");
    fs::create_dir(&point).unwrap();
    let script = r#"mount -t tmpfs -o size=32m tmpfs "$0" && echo && exec cat"#;
    let mut unshare = Command::new("unshare");
    unshare.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(&point);
    let mut holder = Process(unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let mounted = holder.0.stdout.take().unwrap().read_exact(&mut [0]);
    mounted.expect("these tests need to mount a tmpfs, with `unshare --map-root-user --mount`");
    symlink(format!("/proc/{}/root{}", holder.0.id(), point.display()), site.path("small"))
        .unwrap();
    holder
}

fn fill(site: &Site) {
    let filled = io::copy(
        &mut io::repeat(1).take(64 << 20),
        &mut File::create(site.path("small/filler")).unwrap(),
    );
    assert_eq!(filled.unwrap_err().kind(), io::ErrorKind::StorageFull);
}

/// Pays until that fails, which takes a few since the files' last pages have room.
fn pay_until_refused(payer: &mut Payer, client: &Client) {
    let refused = (0..40).find_map(|_| payer.sign(client, 1)[0].send(client).err());
    let Some(ClientError::Problem(problem)) = refused else { panic!("{refused:?}") };
    assert_eq!((problem.code, problem.status, problem.retryable), (Code::Storage, 503, true));
}

fn fill_and_free(dir: &str, more: &str) {
    let site = Site::new();
    let _disk = mount(&site);
    site.found(dir);
    let served = site.serve(dir, more);
    let (client, mut payer) = (&served.client, Payer::new(&served.client));
    client.api.seal().unwrap();
    // An epoch's first request is followed by a note of its time. If that were the write to fail,
    // no request would be caught. `reached` begins with the last request and the frames since.
    payer.pay_until(client, OPENING + 1);
    let reached = site.path(dir).join("store/reached");
    eventually(|| (fs::read(&reached).unwrap()[8..16] != [0; 8]).then_some(()));

    fill(&site);
    pay_until_refused(&mut payer, client);
    // The pipeline now has cuts, proofs and an epoch that it cannot store.
    resume_proving(client);
    assert_eq!(code(payer.sign(client, 1)[0].send(client)), Code::Storage);
    assert_eq!(code(client.api.seal()), Code::Storage);
    let (health, paid) = (served.health(), payer.receipts().count() as u64);
    assert_eq!((health.halted, health.executed), (None, OPENING + paid));
    let balances = ["alice", "bob"].map(|account| balance(client, account));
    assert_eq!(balances, [FUNDS - u128::from(paid), paid.into()]);

    // With nobody asking, the request that was caught runs, and the one turned away does not.
    fs::remove_file(site.path("small/filler")).unwrap();
    eventually(|| (served.health().epochs_closed == 1).then_some(()));
    assert_eq!(served.health().executed, OPENING + paid + 1);

    // The same again, but the daemon dies and starts again while the disk is full.
    payer.retry(client);
    fill(&site);
    pay_until_refused(&mut payer, client);
    drop(served);
    let mut served = site.serve(dir, more);
    assert!(balance(&served.client, "bob") >= payer.receipts().count() as u128);
    fs::remove_file(site.path("small/filler")).unwrap();
    // An archive with room has the request that was caught, and the store had none to catch up.
    let halted = served.health().halted;
    assert_eq!(halted.is_some(), more == "--archive archive");
    if let Some(reason) = halted {
        assert!(reason.contains("start it again"), "{reason}");
        drop(served);
        served = site.serve(dir, more);
    }
    eventually(|| payer.0.last_mut().unwrap().send(&served.client).ok());
    payer.settle(&served.client);
}

#[test]
fn a_store_whose_disk_fills_answers_503_and_recovers_by_itself() {
    fill_and_free("small/service", "");
}

#[test]
fn so_does_one_whose_archive_has_room() {
    fill_and_free("small/service", "--archive archive");
}

#[test]
#[ignore = "proves for some seconds"]
fn so_does_one_whose_archives_disk_fills() {
    fill_and_free("service", "--archive small/archive");
}

#[test]
fn a_backup_that_runs_out_of_room_is_not_listed_and_can_be_made_again() {
    let site = Site::new();
    let _disk = mount(&site);
    let folder = site.found("service");
    fs::remove_file(folder.keys()).unwrap();
    site.run("backup small/backups --dir service", 0, "Backup 1");
    folder.secret_or_new("wallet.seed").unwrap();
    fill(&site);
    site.run("backup small/backups --dir service", 1, "No space left");
    site.run("backup check small/backups", 0, "Backup 1 is sound");
    fs::remove_file(site.path("small/filler")).unwrap();
    site.run("backup small/backups --dir service", 0, "Backup 2");
    site.run("backup check small/backups", 0, "Backup 2 is sound");
}
