//! `backup`, `archive`, `restore`, `confirm` and `rebuild`.

use std::{
    io::BufReader,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use sumac_framework::app::Registry;
use sumac_host::{output::Stdout, say, text::read_text};
use sumac_protocol::receipt::Receipt;
use sumac_prover_daemon::{
    folder::Folder,
    ops::backup::{self, Assurance, Backup, Backups, PrunedFrom},
};

use super::Directory;
use crate::output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Back up a running or stopped service, or list or check its backups
    #[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
    Backup {
        /// The folder of the service's backups. Only what is new is copied
        #[arg(required = true)]
        backups: Option<PathBuf>,
        #[command(flatten)]
        directory: Directory,
        #[command(subcommand)]
        command: Option<Inspect>,
    },
    /// Keep every write in a second place, so that a restore reaches the last receipt
    #[command(subcommand)]
    Archive(Archive),
    /// Restore a service's folder from a backup
    Restore {
        #[command(flatten)]
        choice: Choice,
        #[command(flatten)]
        directory: Directory,
        #[command(flatten)]
        grounds: Grounds,
    },
    /// Let a restored or copied service sign again, once it is known to have lost nothing
    Confirm {
        #[command(flatten)]
        directory: Directory,
        #[command(flatten)]
        grounds: Grounds,
    },
    /// Rebuild a stopped service's damaged store from its journal
    Rebuild {
        #[command(flatten)]
        directory: Directory,
        /// Where to find what the journal has lost [default: the service's archive]
        #[arg(long, value_name = "DIR")]
        archive: Option<PathBuf>,
    },
}

#[derive(clap::Subcommand)]
pub enum Inspect {
    /// List the backups in a folder, as CSV
    List {
        /// The folder of backups
        backups: PathBuf,
    },
    /// Read a whole backup, and verify it
    Check(Choice),
}

#[derive(clap::Subcommand)]
pub enum Archive {
    /// Give a stopped service an archive folder, in place of any that it has
    Start {
        /// The archive's folder, which should be on another disk
        archive: PathBuf,
        /// A folder of backups, or an archive, that holds the requests pruned from the store [default: the service's archive]
        #[arg(long, value_name = "DIR")]
        from: Option<PathBuf>,
        /// Continue without the pruned requests, because they are lost. Their receipts and statements cannot be shown
        #[arg(long, conflicts_with = "from")]
        without_pruned: bool,
        #[command(flatten)]
        directory: Directory,
    },
    /// Let a stopped service continue without an archive. Any pruned requests are copied back into its store
    Stop(Directory),
    /// Check a backup, and remove from the archive what the backup holds
    Prune {
        #[command(flatten)]
        choice: Choice,
        /// The archive [default: the one that the service had at the backup]
        #[arg(long, value_name = "DIR")]
        archive: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
pub struct Choice {
    /// The folder of backups
    backups: PathBuf,
    /// The backup's number [default: the latest]
    #[arg(long, value_name = "N")]
    number: Option<u64>,
}

impl Choice {
    fn open(&self) -> Result<(Backups, Backup)> {
        let backups = Backups::new(&self.backups);
        let backup = backups.get(self.number)?;
        Ok((backups, backup))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Why the service may sign again")]
pub struct Grounds {
    /// The service catches up with the archive in this folder, and continues to write to that archive
    #[arg(long, value_name = "DIR", conflicts_with_all = ["receipt", "checkpoint"])]
    archive: Option<PathBuf>,
    /// This is the latest receipt that anyone holds, as the API or `sumac receipt` gave it
    #[arg(long, value_name = "FILE")]
    receipt: Vec<PathBuf>,
    /// This is the latest checkpoint that anyone holds
    #[arg(long, value_name = "FILE")]
    checkpoint: Vec<PathBuf>,
    /// You have no receipt to show, and you know that none was given out after the backup
    #[arg(long, requires = "checkpoint", conflicts_with = "receipt")]
    no_later_receipt: bool,
    /// The folder was copied here after the original had stopped, and the original will never run again
    #[arg(long, conflicts_with_all = ["archive", "receipt", "checkpoint", "risk_signing_twice"])]
    moved: bool,
    /// Continue without a check. Any request after the backup is lost, and its receipt proves that you signed
    /// two histories
    #[arg(long, conflicts_with_all = ["archive", "receipt", "checkpoint"])]
    risk_signing_twice: bool,
}

pub fn run(command: Command, registry: &Registry) -> Result<()> {
    match command {
        Command::Backup { command: Some(command), .. } => inspect(command)?,
        Command::Backup { backups, directory, command: None } => {
            let backups = Backups::new(backups.unwrap_or_default());
            let Backup { number, requests, .. } = backups.add(&directory.folder())?;
            say!("Backup {number} holds {requests} requests, the keys and the secrets.");
        }
        Command::Archive(command) => archive(command)?,
        Command::Restore { choice, directory, grounds } => {
            restore(&choice, &directory.folder(), &grounds, registry)?;
        }
        Command::Confirm { directory, grounds } => {
            ensure!(
                confirm(&directory.folder(), &grounds, registry)?,
                "say why it may sign again: --archive, --receipt and --checkpoint, or for a copy --moved"
            );
        }
        Command::Rebuild { directory, archive } => {
            let folder = directory.folder();
            say!("Rebuilt the store, with {} requests.", folder.rebuild(archive.as_deref())?);
            let old = folder.store().join("old");
            if old.exists() {
                say!("The old one is in {}: remove it when you no longer need it.", old.display());
            }
        }
    }
    Ok(())
}

fn inspect(command: Inspect) -> Result<()> {
    match command {
        Inspect::List { backups } => {
            let row = |Backup { number, made_at, requests, service, .. }| {
                [number.to_string(), made_at.to_string(), requests.to_string(), service.to_string()]
            };
            let rows = Backups::new(backups).list()?.into_iter().map(row);
            output::csv(Stdout, &["number", "made_at", "requests", "service"], rows)?;
        }
        Inspect::Check(choice) => {
            let (backups, backup) = choice.open()?;
            backups.check(&backup)?;
            say!("Backup {} is sound, and holds {} requests.", backup.number, backup.requests);
        }
    }
    Ok(())
}

fn archive(command: Archive) -> Result<()> {
    match command {
        Archive::Start { archive, from, without_pruned, directory } => {
            let pruned = match &from {
                Some(from) => PrunedFrom::Copy(from),
                None if without_pruned => PrunedFrom::Nowhere,
                None => PrunedFrom::OldArchive,
            };
            directory.folder().start_archive(&archive, pruned)?;
            say!("Every write now goes to {} first.", archive.display());
        }
        Archive::Stop(directory) => {
            let pruned = directory.folder().stop_archive()?;
            say!("The service has no archive: a restore reaches only its last backup.");
            if pruned > 0 {
                say!(
                    "Its requests up to {pruned} are only in the archive that it had, and in its backups: keep them."
                );
            }
            if directory.folder().is_unconfirmed() {
                say!(
                    "It may have gone on in another folder, so this one signs nothing until `sumac confirm`."
                );
            }
        }
        Archive::Prune { choice, archive } => {
            let (backups, backup) = choice.open()?;
            let archive = archive.or(backup.archive.clone());
            let archive = archive.context("the service had no archive then: pass --archive")?;
            match backups.prune(&backup, &archive)? {
                0 => say!("Removed 0 segments: the backup covers none of them whole."),
                removed => say!(
                    "Removed {removed} segments. A restore now needs backup {} or a later one.",
                    backup.number
                ),
            }
        }
    }
    Ok(())
}

fn restore(choice: &Choice, folder: &Folder, grounds: &Grounds, registry: &Registry) -> Result<()> {
    let (backups, backup) = choice.open()?;
    backups.restore_beside(&backup, folder, grounds.archive.as_deref())?;
    let (Backup { number, requests, .. }, path) = (&backup, folder.path().display());
    say!("Restored backup {number}, with {requests} requests, to {path}.");
    let confirmed = confirm(folder, grounds, registry);
    if Backups::has_other_tokens(&backup, folder) {
        say!(
            "A token in the backup has been retired since, so it has a new one: see `sumac token show`."
        );
    }
    if !confirmed.context("the service signs nothing new until `sumac confirm` succeeds")? {
        say!(
            "It may have taken more requests since, so it signs nothing new until `sumac confirm`."
        );
        if let Some(archive) = backup.archive {
            say!("At the backup, its archive was {}.", archive.display());
        }
    }
    Ok(())
}

/// Returns whether any grounds were given.
fn confirm(folder: &Folder, grounds: &Grounds, registry: &Registry) -> Result<bool> {
    let read = |path: &PathBuf| read_text(path);
    let mut checkpoints = grounds.checkpoint.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let mut receipts = Vec::new();
    for path in &grounds.receipt {
        let (receipt, checkpoint) =
            read_receipt(path).with_context(|| format!("{} holds no receipt", path.display()))?;
        receipts.push(receipt);
        checkpoints.extend(checkpoint);
    }
    let (assurance, caveat) = match grounds {
        Grounds { archive: Some(archive), .. } => {
            (Assurance::Archive(archive), "It has all that its archive has.")
        }
        Grounds { moved: true, .. } => (
            Assurance::Moved,
            "Delete the original: to start it again would sign a second history.",
        ),
        Grounds { risk_signing_twice: true, .. } => (
            Assurance::Nothing,
            "Nothing was checked: any later receipt or checkpoint is now evidence against you.",
        ),
        _ if receipts.is_empty() && checkpoints.is_empty() => return Ok(false),
        &Grounds { no_later_receipt, .. } => (
            Assurance::Latest { receipts: &receipts, checkpoints: &checkpoints, no_later_receipt },
            "What you showed matches. That nobody holds anything later rests on your word.",
        ),
    };
    let requests = backup::confirm(folder, registry, assurance)?;
    say!("{caveat} The service goes on after request {requests}.");
    Ok(true)
}

/// The receipt in a report or in an export of one, and the checkpoint that it has if it is final.
fn read_receipt(path: &Path) -> Result<(Receipt, Option<String>)> {
    let values =
        serde_json::Deserializer::from_reader(BufReader::new(sumac_host::text::open(path)?));
    let first: Value = values.into_iter().next().context("it is empty")??;
    let report = first.get("report").unwrap_or(&first);
    let checkpoint = report.pointer("/batch/epoch/checkpoint").and_then(Value::as_str);
    Ok((serde_json::from_value(report["receipt"].clone())?, checkpoint.map(str::to_owned)))
}
