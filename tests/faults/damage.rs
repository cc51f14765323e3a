//! A second daemon, damaged keys, and a store that was altered on the disk.

use std::fs;

use rocksdb::{DB, Options};
use sumac_apps::ledger::account_key;
use sumac_prover_daemon::folder::Folder;
use sumac_wire::Code;

use crate::{harness::*, site::*};

/// The database of a stopped service.
fn raw(folder: &Folder) -> DB {
    let (options, path) = (Options::default(), folder.store().join("db"));
    DB::open_cf(&options, &path, DB::list_cf(&options, &path).unwrap()).unwrap()
}

#[test]
fn a_second_daemon_on_a_folder_is_turned_away_and_disturbs_nothing() {
    let site = Site::new();
    let folder = site.found("service");
    let served = site.serve("service", "");
    let mut payer = Payer::new(&served.client);
    for more in ["", "--archive archive"] {
        site.refuse_to_serve("service", more, "another process is using the store");
    }
    site.run("rebuild --dir service", 1, "another process is using the store");
    assert_eq!((folder.archive().unwrap(), site.path("archive").exists()), (None, false));
    payer.pay_until(&served.client, 5);
}

#[test]
fn a_damaged_key_file_is_named_and_neither_served_nor_backed_up() {
    let site = Site::new();
    let folder = site.found("service");
    fs::remove_file(folder.keys()).unwrap();
    copy_folder(&LEDGER_KEYS.0, &folder.keys());
    let mut payer = Payer::new(&site.serve("service", "").client);

    for name in ["keys/request-14.key", "secrets/operator.key", "secrets/blinding.key"] {
        let path = folder.path().join(name);
        let sound = fs::read(&path).unwrap();
        flip_middle(&path);
        site.refuse_to_serve("service", "", name);
        site.run("backup backups --dir service", 1, name);
        fs::write(&path, &sound[..sound.len() / 2]).unwrap();
        site.refuse_to_serve("service", "", name);
        fs::write(&path, sound).unwrap();
    }
    site.run("backup backups --dir service", 0, "Backup 1 holds 4 requests");
    payer.pay_until(&site.serve("service", "").client, 5);
}

#[test]
fn a_balance_put_back_halts_only_its_service_before_any_proof_and_is_rebuilt() {
    let site = Site::new();
    let (folder, alice) =
        (site.found("data/altered"), account_key(&name("EUR"), &name("alice")).to_bytes_be());
    site.found("data/sound");
    let mut payer = Payer::new(&site.serve("data/altered", "").client);
    let db = raw(&folder);
    let rich = db.get_cf(db.cf_handle("records").unwrap(), alice).unwrap().unwrap();
    drop(db);
    payer.pay_until(&site.serve("data/altered", "").client, 6);
    let db = raw(&folder);
    db.put_cf(db.cf_handle("records").unwrap(), alice, rich).unwrap();
    drop(db);

    fs::write(
        site.path("both.toml"),
        "[[service]]\nname = 'altered'\n[[service]]\nname = 'sound'\n",
    )
    .unwrap();
    let (process, url) = site.launch("--dir data --config both.toml");
    let [altered, sound] = ["altered", "sound"]
        .map(|name| site.connect(&format!("{url}/services/{name}"), &format!("data/{name}")));
    resume_proving(&altered);
    Payer::new(&sound).settle(&sound);
    let health = altered.api.health().unwrap();
    let reason = health.halted.unwrap();
    assert!(
        reason.contains("records have been altered") && reason.contains("`sumac rebuild`"),
        "{reason}"
    );
    assert_eq!((health.executed, health.proven), (6, 0));
    assert_eq!(code(payer.sign(&altered, 1)[0].send(&altered)), Code::Halted);
    assert!(!signs_an_end_mark(&altered));
    drop(process);

    site.run("rebuild --dir data/altered", 0, "with 6 requests");
    payer.settle(&site.serve("data/altered", "").client);
}

#[test]
fn a_start_reads_only_the_last_checkpoint_and_halts_if_that_has_been_taken_away() {
    let site = Site::new();
    let folder = site.found("service");
    let served = site.serve("service", "");
    let mut payer = Payer::new(&served.client);
    for seq in [5, 6] {
        payer.pay_until(&served.client, seq);
        close(&served.client);
    }
    let latest = checkpoint(&served.client);
    drop(served);

    let [first, last] = [1u64, 2].map(|position| ("log", position.to_be_bytes().to_vec()));
    let outline = ("chunks", vec![0xff; 17]);
    for (entries, halts) in
        [(vec![&first], false), (vec![&last], true), (vec![&last, &outline], true)]
    {
        let db = raw(&folder);
        entries
            .iter()
            .for_each(|(family, key)| db.delete_cf(db.cf_handle(family).unwrap(), key).unwrap());
        drop(db);
        let served = site.serve("service", "");
        assert_eq!(
            served.health().halted.is_some_and(|why| why.contains("`sumac rebuild`")),
            halts
        );
        assert!(!signs_an_end_mark(&served.client));
        drop(served);
        site.run("rebuild --dir service", 0, "with 6 requests");
    }
    assert_eq!(checkpoint(&site.serve("service", "").client), latest);
}

#[test]
fn a_store_that_cannot_be_opened_or_is_gone_is_served_halted_and_rebuilt_from_its_archive() {
    let site = Site::new();
    let folder = site.found("service");
    let mut payer = Payer::new(&site.serve("service", "--archive archive").client);
    let damages: [&dyn Fn(); 2] =
        [&|| fs::write(folder.store().join("db/CURRENT"), "MANIFEST-999999\n").unwrap(), &|| {
            fs::remove_dir_all(folder.store()).unwrap()
        }];
    for (seq, damage) in (5..).zip(damages) {
        damage();
        let served = site.serve("service", "--archive archive");
        assert!(served.health().halted.unwrap().contains("`sumac rebuild`"));
        assert_eq!(code(payer.sign(&served.client, 1)[0].send(&served.client)), Code::Halted);
        drop(served);
        site.run("rebuild --dir service", 0, &format!("with {} requests", seq - 1));
        assert_eq!(
            payer.0.last_mut().unwrap().send(&site.serve("service", "").client).unwrap(),
            seq
        );
    }
}
