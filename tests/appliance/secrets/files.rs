//! What other users of the host can read.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{harness::*, process::*};

/// The command in `folder`, under a umask that protects nothing.
fn unmasked(folder: &Path, line: &str) -> Command {
    let (sumac, mut shell) = (command(&[""; 0]), Command::new("sh"));
    shell.args(["-c", r#"umask 0 && exec "$0" "$@""#]).arg(sumac.get_program());
    for (name, value) in sumac.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell.args(line.split(' ')).current_dir(folder);
    shell
}

fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

/// The files under `folder` that its group or others can reach and read, but for proving keys.
fn readable(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name())).unwrap();
        if path.is_file() && mode(&path) & 0o044 != 0 {
            found.push(name.into());
        } else if path.is_dir() && mode(&path) & 0o011 != 0 && name != "keys" {
            found.extend(readable(&path).iter().map(|inner| Path::new(&name).join(inner)));
        }
    }
    found.sort();
    found
}

#[test]
fn under_any_umask_others_can_read_only_a_services_public_files() {
    let scratch = tempfile::tempdir().unwrap();
    let top = scratch.path();
    let run = |line: &str| expect(&mut unmasked(top, line), 0, "");
    // As on a disk of their own, these two folders are there already, and open to all.
    for name in ["archive", "backups"] {
        fs::create_dir(top.join(name)).unwrap();
        fs::set_permissions(top.join(name), Permissions::from_mode(0o755)).unwrap();
    }
    run("init --dir data --sizes smallest --dev-keys");
    let serve =
        "serve --dir data --archive archive --listen 127.0.0.1:0 --backend cpu --pause-proving";
    let mut daemon = Process::start(&mut unmasked(top, serve));
    let url = daemon.after("Listening on ");
    run(&format!("create-asset --asset EUR --dir data --url {url}"));
    run(&format!("seal --dir data --url {url}"));
    run("backup backups --dir data");
    daemon.terminate();
    run("rebuild --dir data");
    run("restore backups --dir restored --archive archive");

    assert!(top.join("data/store/snapshots/1").is_dir() && top.join("data/store/old").is_dir());
    let mut found = readable(top);
    // These hold a path, and times that `/status` shows to anyone.
    found.retain(|path| !path.ends_with("archive.json") && !path.ends_with("lag.json"));
    assert_eq!(found, ["data/genesis.json", "data/pins.json", "data/tls.pem"].map(PathBuf::from));
    let modes = ["data", "restored", "data/genesis.json"].map(|name| mode(top.join(name)));
    assert_eq!(modes, [0o755, 0o755, 0o644]);
}

#[test]
fn an_old_store_archive_and_backup_are_closed_when_they_are_next_used() {
    let mut service = Service::paused_bank();
    service.client.api.seal().unwrap();
    service.stop();
    let top = service.scratch.path().to_owned();
    let run = |line: &str| expect(&mut unmasked(&top, line), 0, "");
    run("archive start archive --dir service");
    run("backup backups --dir service");
    let private = ["service/store", "archive", "backups/journal", "backups/files"];
    let loosen =
        Command::new("chmod").args(["-R", "a+rX"]).args(private).current_dir(&top).status();
    assert!(loosen.unwrap().success());
    assert!(private.iter().all(|name| !readable(&top.join(name)).is_empty()));

    service.restart(|options| options.service.paused = true);
    let folders = ["", "db", "snapshots"].map(|name| mode(service.folder.store().join(name)));
    assert_eq!(folders, [0o700; 3]);
    let harmless = ["format", "lock", "place.json", "user.json"];
    assert_eq!(readable(&top.join("archive")), harmless.map(PathBuf::from));
    run("backup backups --dir service");
    assert_eq!(readable(&top.join("backups")), [""; 0].map(PathBuf::from));
    assert_eq!(service.balance("alice"), 100);
}
