//! `demo`: a real daemon on loopback, from its first request to a verified trace. Each app tells its
//! own story on the [`Stage`] that this file sets up.
//!
//! Every request has a reference, so a demo that is cut short and run again pays nothing twice.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Serialize;
use sumac_auditor::{progress::circuit_bars, setup::Circuits};
use sumac_framework::app::{AnyApp, Registry, Terms};
use sumac_host::{files, output::write_to, say, state::StateFolder};
use sumac_keys::{Secrets, Sizes};
use sumac_protocol::{
    F,
    encoding::Element,
    keys::{KeySet, Protocol},
    name::Name,
    receipt::{Receipt, Status},
    service::Mode,
    signature::SecretKey,
    trace::{Entry, Genesis},
    verifier::{TraceError, Trust},
};
use sumac_prover_daemon::{Daemon, Options, folder::Folder};
use sumac_sdk::{Api, Client, ClientError, Wallet};

use super::{Backend, founding, logging::Verbosity, request::Describe};
use crate::output;

pub const TRACE: &str = "trace.jsonl";

/// How long a call is tried again, if its connection drops.
pub const TIMEOUT: Duration = Duration::from_secs(300);

/// Takes its variable from a flag that describes the user's service. A demo has a service of its own.
fn without_setting(flag: clap::Arg) -> clap::Arg {
    if Circuits::PERMANENT.contains(&flag.get_id().as_str()) { flag.env(None) } else { flag }
}

#[derive(clap::Args)]
#[command(mut_args = without_setting)]
pub struct Demo {
    /// Run the payments in this file, as `import` would, in place of the built-in story
    #[arg(long, value_name = "CSV")]
    pub input: Option<PathBuf>,
    /// Where to leave trace.jsonl, balances.csv and the service [default: a new temporary folder]
    #[arg(long)]
    dir: Option<PathBuf>,
    #[command(flatten)]
    backend: Backend,
    #[command(flatten)]
    pub circuits: Circuits,
    #[command(flatten)]
    verbosity: Verbosity,
}

/// A demo's folder, and what it needs to run services there.
pub struct Stage<'a> {
    pub dir: PathBuf,
    pub options: Options,
    pub registry: &'a Registry,
    app: &'static dyn AnyApp,
    sizes: Sizes,
    /// Ends the clients' calls once it is set.
    stopped: Arc<AtomicBool>,
}

/// A client of one of a demo's services, and the keys that sign for its users.
pub struct Cast {
    pub client: Client,
    pub wallet: Wallet,
    pub admin: SecretKey,
}

impl Demo {
    /// Chooses the devices and makes the folder. An app that reads `input` has to take it out first.
    pub fn begin(self, registry: &Registry) -> Result<Stage<'_>> {
        self.circuits.require_compatible()?;
        self.verbosity.start();
        ensure!(self.input.is_none(), "only the ledger and payments take --input");
        let (app, sizes) = self.circuits.resolve(registry)?;
        let selection = self.backend.select()?;

        let mut temporary = tempfile::Builder::new();
        temporary.prefix("sumac-demo-").permissions(PermissionsExt::from_mode(0o700));
        let dir = self.dir.map_or_else(|| temporary.tempdir().map(|dir| dir.keep()), Ok)?;
        files::create_private_folder(&dir)?;
        say!("1. Start the {} service, on development keys that anyone can forge", app.name());
        say!("   {}", selection.reason);

        let mut options = Options { devices: selection.devices, ..Options::default() };
        options.listen.set_port(0);
        options.service.batch_deadline = Duration::from_secs(2);
        // The story is one epoch, which the demo seals.
        options.service.seal_interval = options.service.epoch_interval;
        Ok(Stage { dir, options, registry, app, sizes, stopped: Arc::default() })
    }
}

impl Stage<'_> {
    pub fn make_keys(&self, folder: &Folder) -> Result<KeySet> {
        let secrets = Secrets::development();
        Ok(sumac_keys::generate(self.app, &self.sizes, &secrets, &folder.keys(), &circuit_bars())?)
    }

    /// Creates a service in the subfolder `name`, unless an earlier run has done so.
    pub fn found(&self, name: &str) -> Result<Folder> {
        let folder = Folder::new(self.dir.join(name));
        if !folder.exists() {
            let found = || founding::create(&folder, self.make_keys(&folder)?, None);
            founding::in_claimed(&folder, found)?;
        }
        let (Genesis { charter, keys, .. }, dir) = (folder.genesis()?, self.dir.display());
        let (app, mode, protocol) = (&charter.app, charter.mode, keys.protocol());
        ensure!(
            app == self.app.name() && mode == self.sizes.mode && protocol == self.sizes.protocol,
            "{dir} holds another demo: pass --app {app} --mode {mode} --protocol {protocol}, or another --dir"
        );
        Ok(folder)
    }

    /// Connects a client that keeps its state beside the services, and leaves the user's own alone.
    pub fn connect(&self, folder: &Folder, url: &str) -> Result<Client> {
        let api = Api::new(url, Some(folder.secret("admin.token")?.expose_as_token()));
        let api = api.with_timeout(TIMEOUT).cancelled_by(self.stopped.clone());
        let mut client = Client::connect(api, self.registry)?;
        client.state = StateFolder::new(self.dir.join("state")).service(client.service);
        Ok(client)
    }

    pub fn cast(&self, folder: &Folder, url: &str) -> Result<Cast> {
        let client = self.connect(folder, url)?;
        let admin = SecretKey::from_seed(folder.secret("admin.key")?.expose());
        Ok(Cast { client, wallet: Wallet(folder.secret("wallet.seed")?), admin })
    }

    pub fn save_trace(&self, client: &Client, name: &str) -> Result<()> {
        write_to(&self.dir.join(name), files::ORDINARY, |file| {
            Ok(io::copy(&mut client.api.trace(false)?, file).map(drop)?)
        })
    }

    /// Runs a whole demo on one service. `story` sends the requests, and may return the id of one to
    /// follow until it is final. `epilogue` runs last, before the daemon stops.
    pub fn play(
        &self,
        story: impl FnOnce(&mut Cast) -> Result<Option<Element>> + Send,
        epilogue: impl FnOnce(&Client) -> Result<()> + Send,
    ) -> Result<()> {
        let folder = self.found("service")?;
        let daemon = Daemon::start(&folder, self.registry, &self.options)?;
        let url = daemon.url();
        say!("   listening on {url}");
        let followed = self.while_serving(&daemon, || {
            let mut cast = self.cast(&folder, &url)?;
            say!("\n2. Send signed requests; each gets a signed receipt at once");
            let started = Instant::now();
            let followed = story(&mut cast)?;
            close_epoch(&cast.client, followed)?;
            let seconds = started.elapsed().as_secs_f64();
            say!("   {seconds:.1} s from the first request to the checkpoint");
            self.save_trace(&cast.client, TRACE)?;
            epilogue(&cast.client).map(|()| followed)
        })?;
        drop(daemon);

        let trace = self.dir.join(TRACE);
        let shows = match self.sizes.mode {
            Mode::Published => "every record, for `sumac replica` to follow",
            _ => "no name, key or amount",
        };
        say!("\n4. Verify the trace, which shows {shows}");
        let report = sumac_sdk::verify(File::open(&trace)?, &trust(), self.registry, &[])?;
        say!("   valid: {}", sumac_verdict::describe(&report));
        if followed.is_some() {
            verify_altered(&trace, self.registry)?;
        }
        say!("\nCheck it yourself: sumac verify {} --allow-dev-keys", trace.display());
        Ok(())
    }

    /// Runs `work`. A daemon that loses a GPU stops answering, and the calls then end with that fault
    /// instead of waiting for the daemon to come back.
    fn while_serving<T: Send>(
        &self,
        daemon: &Daemon,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> Result<T> {
        let result = thread::scope(|scope| {
            let working = scope.spawn(work);
            while !working.is_finished() {
                self.stopped.store(daemon.exit().is_some(), Ordering::Relaxed);
                thread::sleep(Duration::from_millis(20));
            }
            working.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        match daemon.exit().and(daemon.fault()) {
            Some(fault) => result.map_err(|_| anyhow!("the daemon has stopped: {fault}")),
            None => result,
        }
    }
}

/// What a demo's auditor trusts.
pub fn trust() -> Trust {
    Trust { allow_development_keys: true, ..Trust::default() }
}

pub fn name(text: &str) -> Name {
    text.parse().expect("a name")
}

/// Sends `operation` under the reference `what`, and prints what came of it.
pub fn tell(
    client: &Client,
    (what, operation): (&str, &impl Serialize),
    key: &SecretKey,
    describe: Describe<'_>,
) -> Result<Receipt> {
    let terms = Terms { reference: Some(name(what)), ..Terms::default() };
    let report = client.run(operation, terms, key)?;
    say!("   {:>2}  {what:<38} {}", report.receipt.seq, describe(client, &report)?.1);
    Ok(report.receipt)
}

fn close_epoch(client: &Client, followed: Option<Element>) -> Result<()> {
    say!("\n3. Seal the epoch, and prove it");
    let epoch = client.api.seal()?.context("nothing ran")?;
    if let Some(id) = followed.filter(|_| client.protocol() == Protocol::SetHash) {
        let seq = client.receipt(id, Status::Proven)?.receipt.seq;
        say!("   request {seq} is proven: its batch has a proof");
    }
    output::watch_until_final(&client.api, epoch.last)?;
    if let Some(id) = followed {
        let seq = client.receipt(id, Status::Final)?.receipt.seq;
        say!("   request {seq} is final: storage is audited, and a checkpoint covers it");
    }
    say!("   epoch {} is closed, with requests {} to {}", epoch.number, epoch.first, epoch.last);
    Ok(())
}

fn verify_altered(trace: &Path, registry: &Registry) -> Result<()> {
    say!("\n5. Alter one receipt's leaf in the trace, and verify that");
    let mut altered = String::new();
    for line in fs::read_to_string(trace)?.lines() {
        let mut entry = serde_json::from_str(line)?;
        if let Entry::Epoch(epoch) = &mut entry {
            let mut leaves =
                epoch.batches.iter_mut().flat_map(|batch| batch.leaves.iter_mut().flatten());
            leaves.next_back().context("the trace has no leaf")?.0 += F::from(1);
        }
        altered += &(serde_json::to_string(&entry)? + "\n");
    }
    fs::write(trace.with_file_name("altered.jsonl"), &altered)?;
    match sumac_sdk::verify(altered.as_bytes(), &trust(), registry, &[]) {
        Err(ClientError::Trace(TraceError::Invalid(rejection))) => say!("   invalid: {rejection}"),
        _ => bail!("the altered trace was not rejected"),
    }
    Ok(())
}
