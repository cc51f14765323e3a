//! `replica`: following a published service, and taking it over. `docs/published.md` is the manual.

use std::{io::BufRead, net::SocketAddr, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Result, ensure};
use clap::value_parser;
use sumac_auditor::TrustArguments;
use sumac_framework::app::Registry;
use sumac_host::{output::explain, remark, say};
use sumac_protocol::verifier::{Authority, Bookmark, Fault, TraceError};
use sumac_prover_daemon::{
    Options, Server, Tls,
    folder::Folder,
    ops::replica::{Replica, ReplicaError},
};
use sumac_verdict::{Grounds, Source, Visit, key_sets};

use super::{KeySource, Logging, Program};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Verify a published service's epochs, keep its records, and serve reads of them
    Follow(Follow),
    /// Turn a stopped replica into the service, under a new operator's key
    Promote(Promote),
}

#[derive(clap::Args)]
pub struct Directory {
    /// The replica's folder
    #[arg(long, env = "SUMAC_REPLICA_DIR", default_value = "sumac-replica")]
    dir: PathBuf,
}

#[derive(clap::Args)]
pub struct Follow {
    /// The URL of the service or of another replica, or a trace file
    source: String,
    #[command(flatten)]
    directory: Directory,
    #[command(flatten)]
    trust: TrustArguments,
    /// Catch up, and serve nothing. Exit 0 done, 1 invalid, 2 unreadable, 3 keys that you have not pinned
    #[arg(long)]
    once: bool,
    /// Also keep and check each receipt's leaf, so that the replica can serve the full trace
    #[arg(long)]
    leaves: bool,
    /// How long to wait before asking the source again
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = value_parser!(u64).range(1..))]
    every: u64,
    /// Where to listen. Port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7371")]
    listen: SocketAddr,
    /// Speak HTTPS, with this chain of certificates in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    #[command(flatten)]
    logging: Logging,
}

#[derive(clap::Args)]
#[command(mut_args = super::founding::for_existing_service)]
pub struct Promote {
    #[command(flatten)]
    directory: Directory,
    #[command(flatten)]
    source: KeySource,
    /// Make new proving keys on this machine, if nobody has kept the service's keys
    #[arg(long, conflicts_with_all = ["keys", "dev_keys"])]
    new_keys: bool,
}

pub fn run(command: Command, program: &Program) -> Result<ExitCode> {
    let Program { registry, stray_variables, .. } = program;
    match command {
        Command::Follow(arguments) if arguments.once => Ok(arguments.once(registry)),
        Command::Follow(arguments) => {
            arguments.logging.clone().run(stray_variables, || arguments.serve(registry))
        }
        Command::Promote(arguments) => arguments.promote(registry).map(|()| ExitCode::SUCCESS),
    }
}

impl Follow {
    fn once(&self, registry: &Registry) -> ExitCode {
        let caught_up = self.open(registry).and_then(|replica| {
            let followed = self.follow(&replica);
            let health = replica.health();
            say!("The replica is at epoch {}, after {} requests.", health.epochs, health.requests);
            followed?;
            self.doubt_keys(&replica.bookmark())
        });
        let (word, status, message) = match caught_up {
            Ok(None) => return ExitCode::SUCCESS,
            Ok(Some(doubt)) => ("incomplete", 3, doubt),
            Err(error) => match (error.downcast_ref(), explain(&error)) {
                (Some(ReplicaError::Trace(TraceError::Invalid(rejection))), message) => {
                    match rejection.fault {
                        Fault::Unpinned { .. } => ("incomplete", 3, message),
                        _ => ("invalid", 1, message),
                    }
                }
                (_, message) => ("error", 2, message),
            },
        };
        remark!("{word}: {message}");
        ExitCode::from(status)
    }

    /// Why the keys under which the replica has verified do not bind the operator, unless they do.
    fn doubt_keys(&self, Bookmark { genesis, upgrades, .. }: &Bookmark) -> Result<Option<String>> {
        let trust = self.trust.read()?;
        let authority = Authority::new(genesis, upgrades, &trust)?;
        Grounds::default().doubt_keys(&trust, key_sets(genesis, upgrades), &authority)
    }

    fn serve(self, registry: &Registry) -> Result<()> {
        let mut options = Options { listen: self.listen, ..Options::default() };
        let files = self.tls_cert.clone().zip(self.tls_key.clone());
        options.tls = files.map(|(certificate, key)| Tls { certificate, key });
        let server = Server::listen(&options)?;
        let replica = self.open(registry)?;
        let service = replica.health().service;
        tracing::info!("a replica of {service} is listening on {}", server.url());
        let pause = Duration::from_secs(self.every);
        Ok(replica.serve(server, pause, move |replica| self.follow(replica))?)
    }

    /// A replica that exists opens whether or not its source is there.
    fn open(&self, registry: &Registry) -> Result<Replica> {
        ensure!(self.source != "-", "a replica reads a URL or a file, and not standard input");
        let (folder, trust) = (Folder::new(&self.directory.dir), self.trust.read()?);
        if folder.is_replica() {
            return Ok(Replica::open(&folder, registry)?);
        }
        folder.require_free()?;
        Ok(Replica::create(&folder, registry, &trust, self.trace(i64::MAX as u64)?)?)
    }

    /// Reads the pins afresh, so that it goes on once an upgrade's keys are pinned.
    fn follow(&self, replica: &Replica) -> Result<(), ReplicaError> {
        let unreadable = |error| ReplicaError::Source(explain(&error));
        let trust = self.trust.read().map_err(unreadable)?;
        // A replica's trace has no end mark, so only the source's checkpoint shows that one was cut.
        let source = Source(&self.source);
        let note = source.is_live().then(|| source.text("checkpoint"));
        let note = note.transpose().map_err(unreadable)?;
        replica.follow(self.trace(replica.progress().log.size()).map_err(unreadable)?, &trust)?;
        let visit = note.map(Visit::begin).transpose().map_err(unreadable)?;
        if visit.is_some_and(|visit| replica.progress().log.size() < visit.size) {
            return Err(ReplicaError::Source("its trace is cut short of its checkpoint".into()));
        }
        Ok(())
    }

    fn trace(&self, after: u64) -> Result<Box<dyn BufRead>> {
        let source = Source(&self.source);
        if self.leaves { source.trace(after) } else { source.compact_trace(after) }
    }
}

impl Promote {
    fn promote(&self, registry: &Registry) -> Result<()> {
        ensure!(
            self.new_keys || self.source.is_named(),
            "say where the proving keys come from: --keys, --new-keys or --dev-keys"
        );
        let folder = Folder::new(&self.directory.dir);
        let replica = Replica::open(&folder, registry)?;
        let health = replica.health();
        let upgrade = replica.promote(|_, keys, target| {
            self.source.replacing(keys, &folder)?.plan(registry)?.provide(target)
        })?;
        let (dir, takeover) = (self.directory.dir.display(), upgrade.takeover());
        let takeover = takeover.expect("a takeover names a new operator");
        say!(
            "{dir} now holds the service {}, from request {} on: run `sumac serve --dir {dir}`.",
            health.service,
            health.requests + 1
        );
        if upgrade.keys.is_some() {
            say!("It has new proving keys, which auditors have to pin. {}", self.source.caveat());
        }
        say!("Its auditors, replicas and clients reject it until they pass:");
        say!("--accept-takeover {takeover}");
        Ok(())
    }
}
