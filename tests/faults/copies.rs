//! No command destroys a service, and no copy of a folder signs a second history.

use std::fs::{self, File};

use sumac_wire::Code;

use crate::{harness::*, site::*};

/// A stopped service with four requests.
fn used(more: &str) -> (Site, Payer) {
    let site = Site::new();
    site.found("service");
    let payer = Payer::new(&site.serve("service", more).client);
    (site, payer)
}

/// Puts copies of the service and its archive at their paths, as on another host.
fn replace_with_copies(site: &Site) {
    for name in ["service", "archive"] {
        fs::rename(site.path(name), site.path(format!("original-{name}"))).unwrap();
        copy_folder(&site.path(format!("original-{name}")), &site.path(name));
    }
}

#[track_caller]
fn assert_signs_nothing(site: &Site, dir: &str, payer: &mut Payer) {
    let served = site.serve(dir, "");
    assert!(served.health().halted.unwrap().contains("this folder is a copy"));
    assert_eq!(code(payer.sign(&served.client, 1)[0].send(&served.client)), Code::Halted);
    payer.0.pop();
    assert_eq!(code(served.client.api.seal()), Code::Halted);
    assert!(!signs_an_end_mark(&served.client));
    assert_eq!(balance(&served.client, "alice"), FUNDS);
}

#[test]
fn a_copy_signs_nothing_until_it_is_confirmed_and_a_folder_that_is_renamed_goes_on() {
    let (site, mut payer) = used("");
    copy_folder(&site.path("service"), &site.path("copy"));
    // The copy has the original's path, and the original another.
    fs::rename(site.path("service"), site.path("renamed")).unwrap();
    fs::rename(site.path("copy"), site.path("service")).unwrap();
    assert_eq!(site.serve("renamed", "").health().halted, None);
    site.run("confirm --dir renamed --moved", 1, "not waiting");

    assert_signs_nothing(&site, "service", &mut payer);
    site.run("upgrade --dir service --rotate-operator-key", 1, "is a copy");
    site.run("rebuild --dir service", 0, "4 requests");
    assert_signs_nothing(&site, "service", &mut payer);
    site.run("confirm --dir service --moved", 0, "Delete the original");
    payer.pay_until(&site.serve("service", "").client, 5);

    site.run("backup backups --dir service", 0, "5 requests");
    site.run("restore backups --dir restored --moved", 1, "not merely been moved");
    site.run("restore backups --dir restored", 1, "run `sumac confirm` to go on");
}

#[test]
fn an_archive_that_was_copied_with_the_folder_confirms_nothing_by_itself() {
    let (site, mut payer) = used("--archive archive");
    replace_with_copies(&site);
    assert_signs_nothing(&site, "service", &mut payer);
    site.run("confirm --dir service --archive archive", 0, "after request 4");
    payer.pay_until(&site.serve("service", "").client, 5);
}

#[test]
fn an_archive_that_no_daemon_has_used_yet_is_known_for_a_copy_too() {
    let (site, mut payer) = used("");
    site.run("archive start archive --dir service", 0, "Every write");
    replace_with_copies(&site);
    assert_signs_nothing(&site, "service", &mut payer);
}

#[test]
fn a_wrong_path_or_another_spelling_does_not_cost_a_copy_its_archive() {
    let (site, mut payer) = used("--archive archive");
    copy_folder(&site.path("service"), &site.path("copy"));
    site.run("confirm --dir copy --archive mistyped", 1, "holds no archive");
    site.run("confirm --dir copy --archive copy/../archive", 0, "after request 4");
    payer.pay_until(&site.serve("copy", "").client, 5);
}

#[test]
fn of_two_folders_that_have_used_one_archive_only_the_later_goes_on_without_it() {
    let (site, mut payer) = used("--archive archive");
    site.run("backup backups --dir service", 0, "4 requests");
    for name in ["second", "third"] {
        site.run(&format!("restore backups --dir {name} --archive archive"), 0, "after request 4");
    }
    site.run("archive start other --dir service", 1, "another folder has used the archive");
    site.run("archive stop --dir service", 0, "signs nothing until");
    site.run("confirm --dir service --moved", 1, "not merely been moved");
    assert!(site.serve("service", "").health().halted.is_some());

    site.run("archive stop --dir third", 0, "no archive");
    payer.pay_until(&site.serve("third", "").client, 5);
    site.refuse_to_serve("second", "", "went on without the archive");
    site.run("archive start archive --dir second", 1, "went on without the archive");
}

#[test]
fn a_copy_that_gives_up_the_originals_archive_leaves_it_fit_for_a_restore() {
    let (site, _) = used("--archive archive");
    site.run("backup backups --dir service", 0, "4 requests");
    copy_folder(&site.path("service"), &site.path("copy"));
    site.run("archive stop --dir copy", 0, "signs nothing until");
    site.run("restore backups --dir restored --archive archive", 0, "after request 4");
}

#[test]
fn a_folder_that_is_moved_without_its_archive_goes_on_as_its_error_says() {
    let (site, mut payer) = used("--archive archive");
    copy_folder(&site.path("service"), &site.path("moved"));
    fs::remove_dir_all(site.path("archive")).unwrap();
    site.run("confirm --dir moved --moved", 1, "first run `sumac archive stop`");
    for step in ["archive stop", "confirm --moved", "archive start archive"] {
        site.run(&format!("{step} --dir moved"), 0, "");
    }
    payer.pay_until(&site.serve("moved", "").client, 5);
}

#[test]
fn nothing_founds_a_service_over_one_that_has_lost_its_genesis() {
    let (site, mut payer) = used("");
    let hide = |name: &str| fs::rename(site.path("service").join(name), site.path(name)).unwrap();
    let show = |name: &str| fs::rename(site.path(name), site.path("service").join(name)).unwrap();
    hide("genesis.json");
    for missing in ["pins.json", "store"] {
        hide(missing);
        for command in [
            "init --dev-keys --sizes smallest",
            "bridge init --dev-keys --chain-id 1 --erc20 0x0000000000000000000000000000000000000001",
        ] {
            site.run(&format!("{command} --dir service"), 1, "not its genesis.json");
        }
        site.run("replica follow trace --once --dir service", 2, "not its genesis.json");
        site.run("demo --dir . --sizes smallest --backend cpu", 1, "not its genesis.json");
        for more in ["", "--init --dev-keys"] {
            site.refuse_to_serve("service", more, "not its genesis.json");
        }
        show(missing);
    }
    show("genesis.json");
    payer.pay_until(&site.serve("service", "").client, 5);
}

#[test]
fn a_folder_is_filled_by_one_command_at_a_time_which_clears_what_a_killed_one_left() {
    let (site, _) = used("");
    site.run("backup backups --dir service", 0, "4 requests");
    fs::create_dir_all(site.path("new/keys")).unwrap();
    let other = File::open(site.path("new")).unwrap();
    other.lock().unwrap();
    for command in ["init --dev-keys --dir new", "restore backups --dir new", "setup new"] {
        site.run(command, 1, "another process is writing");
    }
    other.unlock().unwrap();

    let init = "init --dev-keys --sizes smallest --dir new";
    site.run(init, 0, "Created");
    // It is killed just before its last step, with a draft of a key left from an earlier attempt.
    fs::rename(site.path("new/genesis.json"), site.path("new/genesis.partial")).unwrap();
    fs::write(site.path("new/keys/.draft-abcdef"), "").unwrap();
    site.run(init, 0, "Created");
    assert!(!site.path("new/keys/.draft-abcdef").exists());
    assert!(!site.path("new/genesis.partial").exists());
    assert_eq!(site.serve("new", "").health().halted, None);
}
