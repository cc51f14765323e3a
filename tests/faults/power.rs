//! Losses of power, failed writes and failed fsyncs, at seeded points. `power.c` is the disk.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::{
        fs::{MetadataExt, PermissionsExt},
        process::ExitStatusExt,
    },
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use sumac_sdk::{Client, ClientError};
use sumac_wire::Proving;

use crate::{harness::*, site::*};

/// About the writes and fsyncs of a start, a few payments and the closing of their epoch.
const EVENTS: u32 = 300;

/// The disk under the folder `host` of a site.
struct Disk {
    root: PathBuf,
    image: PathBuf,
    library: PathBuf,
}

/// When the power goes, and which calls fail before that.
#[derive(Debug, Default)]
struct Trouble {
    cut: u32,
    failing: &'static str,
    fault: u32,
    failures: u32,
}

impl Trouble {
    fn random(random: &mut SmallRng) -> Self {
        let fault = random.random_range(1..EVENTS);
        match ["", "", "write", "fsync"][random.random_range(0..4)] {
            "" => Self { cut: fault, ..Self::default() },
            failing => {
                let (later, failures) =
                    (random.random_range(1..EVENTS / 2), random.random_range(1..4));
                Self { cut: fault + later, failing, fault, failures }
            }
        }
    }
}

impl Disk {
    fn new(site: &Site) -> Self {
        let [root, image, library] = ["host", "image", "power.so"].map(|name| site.path(name));
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/faults/power.c");
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-o"])
            .arg(&library)
            .arg(source);
        expect(&mut cc, 0, "");
        fs::create_dir_all(&root).unwrap();
        Self { root: root.canonicalize().unwrap(), image, library }
    }

    fn put_under(&self, command: &mut Command, trouble: &Trouble) {
        fs::create_dir(&self.image).unwrap();
        command.env("LD_PRELOAD", &self.library).env("POWER_FAILING", trouble.failing);
        command.env("POWER_ROOT", &self.root).env("POWER_DISK", &self.image);
        let Trouble { cut, fault, failures, .. } = trouble;
        for (name, number) in [("CUT", cut), ("FAULT", fault), ("FAILURES", failures)] {
            command.env(format!("POWER_{name}"), number.to_string());
        }
    }

    /// Takes back all that was not synced.
    fn lose_power(&self) {
        self.revert(&self.root, &fs::metadata(&self.root).unwrap().ino().to_string());
        fs::remove_dir_all(&self.image).unwrap();
    }

    /// Folders are changed in place, or else the service would take itself for a copy.
    fn revert(&self, folder: &Path, inode: &str) {
        let synced = |inode: &str| fs::read(self.image.join(inode)).unwrap_or_default();
        let listing = String::from_utf8(synced(inode)).unwrap();
        let entries: BTreeMap<_, _> = listing
            .lines()
            .map(|line| {
                let (inode, name) = line[2..].split_once(' ').unwrap();
                (folder.join(name), (&line[..1], inode))
            })
            .collect();
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            match entries.get(&path) {
                Some(("d" | "l", _)) => {}
                _ if path.is_dir() => fs::remove_dir_all(path).unwrap(),
                _ => fs::remove_file(path).unwrap(),
            }
        }
        for (path, (kind, inode)) in entries {
            if kind == "d" {
                fs::create_dir_all(&path).unwrap();
                self.revert(&path, inode);
            } else if kind == "f" {
                fs::write(&path, synced(inode)).unwrap();
                fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
            }
        }
    }
}

#[test]
fn the_disk_keeps_only_what_was_synced_in_a_folder_that_was_synced() {
    let site = Site::new();
    let disk = Disk::new(&site);
    fs::write(site.path("host/removed"), "old").unwrap();
    let script = r#"
import os
def add(name, text):
    file = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.write(file, text)
    return file
for name in "synced", "failed":
    os.fsync(add(name, b"a"))
add("named", b"a")
os.fsync(os.open(".", os.O_RDONLY))
try:
    os.fsync(add("failed", b"b"))
except OSError:
    os.fsync(add("failed", b"c"))
add("synced", b"b")
os.fsync(add("unnamed", b"a"))
os.remove("removed")
os.fsync(os.open(".", os.O_RDONLY))
"#;
    let mut python = Command::new("/usr/bin/python3");
    disk.put_under(&mut python, &Trouble { cut: 14, failing: "fsync", fault: 7, failures: 1 });
    let status = python.args(["-c", script]).current_dir(&disk.root).status().unwrap();
    assert_eq!(status.signal(), Some(9));
    disk.lose_power();
    let read = |name| fs::read_to_string(disk.root.join(name)).ok();
    assert_eq!(
        ["synced", "failed", "named", "unnamed", "removed"].map(read),
        [Some("a"), Some("a\0c"), Some(""), None, Some("old")].map(|text| text.map(String::from))
    );
}

/// Pays, seals and waits for finality, until a call fails.
fn work(
    client: &Client,
    payer: &mut Payer,
    checkpoints: &mut BTreeSet<String>,
) -> Result<(), ClientError> {
    let health = client.api.health()?;
    assert!(payer.receipts().all(|receipt| receipt.seq <= health.executed), "a receipt is lost");
    // This comes first, because a full backlog refuses payments until some are proved.
    client.api.send::<Proving>("PUT", "/proving", &Proving { paused: false })?;
    for payment in payer.0.iter_mut().filter(|payment| payment.receipt.is_none()) {
        payment.send(client)?;
    }
    payer.sign(client, 2).iter_mut().try_for_each(|payment| payment.send(client).map(drop))?;
    let last = client.api.seal()?.map_or(0, |epoch| epoch.last);
    loop {
        checkpoints.extend(std::io::read_to_string(client.api.stream("/checkpoint", ())?).ok());
        let health = client.api.health()?;
        assert!(!health.halted.as_ref().is_some_and(|why| why.contains("damaged")), "{health:?}");
        if health.finalised >= last {
            return Ok(());
        }
        thread::sleep(Duration::from_millis(20));
    }
}

/// Starts a daemon `cuts` times on a disk that fails. One that is `archived` prunes all that it can.
fn cut_repeatedly(seed: u64, cuts: usize, archived: bool) {
    let (site, mut random) = (Site::new(), SmallRng::seed_from_u64(seed));
    let (disk, dir) = (Disk::new(&site), "host/service");
    site.found(dir);
    site.run(&format!("backup backups --dir {dir}"), 0, "holds 0 requests");
    let archive = archived.then_some("host/archive");
    let more = archive.map(|archive| format!("--archive {archive}")).unwrap_or_default();
    let retention = if archived { "--retention 0s" } else { "" };
    let mut payer = Payer::new(&site.serve(dir, &more).client);
    let mut checkpoints = BTreeSet::new();

    for _ in 0..cuts {
        let (trouble, mut serve) =
            (Trouble::random(&mut random), site.daemon(&format!("--dir {dir} {retention}")));
        println!("{trouble:?}");
        disk.put_under(&mut serve, &trouble);
        let (mut process, url) = site.spawn(serve);
        if let Some(client) = url.and_then(|url| site.try_to_connect(&url, dir).ok()) {
            eventually(|| {
                _ = work(&client, &mut payer, &mut checkpoints);
                process.0.try_wait().unwrap()
            });
        }
        // Only a failed call may end a start, and nothing else but the cut may end the daemon.
        let (status, log) = (process.0.wait().unwrap(), site.log());
        assert!(
            status.signal() == Some(9) || log.contains("Input/output error"),
            "{status}: {log}"
        );
        assert!(!log.contains("halted"), "{log}");
        disk.lose_power();
    }
    let served = site.serve(dir, "");
    close(&served.client);
    site.conclude(served, (dir, archive), payer, &checkpoints);
}

#[test]
fn a_loss_of_power_loses_no_receipt_and_starts_no_second_history() {
    cut_repeatedly(1, 8, true);
}

/// Cuts the power a hundred times for each of ten seeds. Much of that is waiting, so five run at once.
fn cut_a_thousand_times(first_seed: u64, archived: bool) {
    let protocol = protocol();
    thread::scope(|scope| {
        for seed in first_seed..first_seed + 5 {
            scope.spawn(move || {
                use_protocol(protocol);
                [seed, seed + 5].map(|seed| cut_repeatedly(seed, 100, archived))
            });
        }
    });
}

#[test]
#[ignore = "takes a quarter of an hour"]
fn nor_do_a_thousand_without_an_archive() {
    cut_a_thousand_times(100, false);
}

#[test]
#[ignore = "takes a quarter of an hour"]
fn nor_do_a_thousand_with_an_archive() {
    cut_a_thousand_times(200, true);
}
