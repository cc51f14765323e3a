//! `demo`: a real daemon on loopback, from its first request to a verified trace.
//!
//! Every request has a reference, so a demo that is cut short and run again pays nothing twice.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use sumac_apps::{exchange::Exchange, kv::Kv, ledger::Ledger, payments::Payments, token::Token};
use sumac_auditor::{progress::circuit_bars, setup::Circuits};
use sumac_framework::app::{App, Registry};
use sumac_host::{output::write_to, say};
use sumac_protocol::{
    F,
    receipt::Status,
    service::Mode,
    signature::SecretKey,
    trace::Entry,
    verifier::{TraceError, Trust},
};
use sumac_prover_daemon::{Daemon, Options, folder::Folder};
use sumac_sdk::{Api, Client, Wallet};

use crate::{
    apps::{
        self,
        ledger::{
            commands::write_balances,
            import::{Keys, Plan, Settings, Table, command as import, command::DECIMALS},
        },
    },
    commands::{
        backend::Backend,
        export::replace,
        logging::Verbosity,
        setup,
        story::{TIMEOUT, state_in},
    },
    output,
};

const TRACE: &str = "trace.jsonl";

#[derive(clap::Args)]
pub struct Arguments {
    /// Run this file, as `import` would, in place of the story
    #[arg(long, value_name = "CSV")]
    input: Option<PathBuf>,
    /// Where to leave trace.jsonl, balances.csv and the service [default: a new temporary folder]
    #[arg(long)]
    dir: Option<PathBuf>,
    #[command(flatten)]
    backend: Backend,
    #[command(flatten)]
    circuits: Circuits,
    #[command(flatten)]
    verbosity: Verbosity,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<()> {
    arguments.verbosity.start();
    let (app, sizes) = arguments.circuits.resolve(registry)?;
    let is_ledger = app.name() == Ledger::NAME;
    let is_network = app.name() == Payments::NAME;
    let is_exchange = app.name() == Exchange::NAME;
    let has_rows = is_ledger || is_network;
    let is_token = app.name() == Token::NAME;
    let has_story = has_rows || is_token || is_exchange || app.name().starts_with(Kv::NAME);
    ensure!(has_story, "the app {} has no demo", app.name());
    ensure!(has_rows || arguments.input.is_none(), "only the ledger and payments take --input");
    let table = arguments.input.as_deref().map(import::read).transpose()?;
    if let Some(table) = &table {
        ensure!(!table.is_empty(), "the input has no rows");
        table.check_alone(DECIMALS)?;
    }
    let selection = arguments.backend.select()?;

    let temporary = || {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        tempfile::Builder::new()
            .prefix("sumac-demo-")
            .permissions(private)
            .tempdir()
            .map(|dir| dir.keep())
    };
    let dir = arguments.dir.clone().map_or_else(temporary, Ok)?;
    sumac_host::files::create_private_folder(&dir)?;
    say!("1. Start a {} service, on development keys that anyone can forge", app.name());
    let found = |name: &str| {
        let folder = Folder::new(dir.join(name));
        if !folder.exists() {
            let _exclusive = folder.claim()?;
            let secrets = setup::development_secrets();
            let keys =
                sumac_keys::generate(app, &sizes, &secrets, &folder.keys(), &circuit_bars())?;
            setup::create(&folder, keys, None)?;
        }
        let charter = folder.genesis()?.charter;
        ensure!(charter.app == app.name(), "{} holds another app's demo", dir.display());
        ensure!(charter.mode == sizes.mode, "{} holds a {} demo", dir.display(), charter.mode);
        Ok(folder)
    };
    let mut options = Options::default();
    options.listen.set_port(0);
    (options.devices, options.service.batch_deadline) = (selection.devices, Duration::from_secs(2));
    if is_token {
        say!("   {}", selection.reason);
        #[cfg(feature = "tools")]
        return apps::token::demo::run(&dir, (app, &sizes), options, registry);
        #[cfg(not(feature = "tools"))]
        bail!("this program is built without the test chain that the token's demo needs");
    }
    let folder = found("service")?;
    if is_network {
        say!("   {}", selection.reason);
        let folders = [folder, found("service-others")?];
        return apps::payments::demo::run(&dir, folders, table.as_ref(), &options, registry);
    }
    let daemon = Daemon::start(&folder, registry, &options)?;
    say!("   {}\n   listening on {}", selection.reason, daemon.url());

    let is_story = while_serving(&daemon, &folder, |api| {
        transact(Client::connect(api, registry)?, &folder, table.as_ref(), &dir)
    })?;
    let trace = dir.join(TRACE);
    drop(daemon);
    audit(&trace, sizes.mode, registry, is_story)?;
    say!("\nCheck it yourself: sumac verify {} --allow-dev-keys", trace.display());
    Ok(())
}

/// Runs `work` with the daemon's API. A daemon that loses a GPU stops answering, and the calls then
/// end with that fault instead of waiting for it to come back.
fn while_serving<T: Send>(
    daemon: &Daemon,
    folder: &Folder,
    work: impl FnOnce(Api) -> Result<T> + Send,
) -> Result<T> {
    let stopped = Arc::new(AtomicBool::new(false));
    let api = Api::new(&daemon.url(), Some(folder.secret("admin.token")?.expose_as_token()));
    let api = api.with_timeout(TIMEOUT).cancelled_by(stopped.clone());
    let result = thread::scope(|scope| {
        let working = scope.spawn(|| work(api));
        while !working.is_finished() {
            stopped.store(daemon.exit().is_some(), Ordering::Relaxed);
            thread::sleep(Duration::from_millis(20));
        }
        working.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    match daemon.exit().and(daemon.fault()) {
        Some(fault) => result.map_err(|_| anyhow!("the daemon has stopped: {fault}")),
        None => result,
    }
}

/// Sends the table or else the app's story, closes the epoch, and leaves the trace and any balances
/// in `dir`. Returns whether it was a story.
fn transact(
    mut client: Client,
    folder: &Folder,
    table: Option<&Table>,
    dir: &Path,
) -> Result<bool> {
    client.state = state_in(dir, &client);
    let is_ledger = client.app.name() == Ledger::NAME;
    let is_exchange = client.app.name() == Exchange::NAME;
    let admin = SecretKey::from_seed(folder.secret("admin.key")?.expose());
    let wallet = Wallet(folder.secret("wallet.seed")?);
    say!("\n2. Send signed requests; each gets a signed receipt at once");
    let started = Instant::now();
    let followed = match table {
        None if is_ledger => Some(apps::ledger::demo::story(&client, &wallet, &admin)?),
        None if is_exchange => {
            let followed;
            (client, followed) = apps::exchange::demo::day(&client, &wallet, &admin)?;
            Some(followed)
        }
        None => Some(apps::kv::demo::story(&client, &wallet, &admin)?),
        Some(table) => {
            let keys = Keys { wallet, admin: Some(admin) };
            let plan =
                Plan::new(&client, table, Settings { decimals: DECIMALS, ..Settings::default() })?;
            import::report(table, &crate::apps::ledger::import::send(plan, &keys)?);
            None
        }
    };

    say!("\n3. Seal the epoch, and prove it");
    let epoch = client.api.seal()?.context("nothing ran")?;
    if let Some(id) = followed {
        let proven = client.receipt(id, Status::Proven)?;
        say!("   request {} is proven: its batch has a proof", proven.receipt.seq);
    }
    output::watch_until_final(&client.api, epoch.last)?;
    if let Some(id) = followed {
        let closed = client.receipt(id, Status::Final)?;
        say!(
            "   request {} is final: storage is audited, and a checkpoint covers it",
            closed.receipt.seq
        );
    }
    say!("   epoch {} is closed, with requests {} to {}", epoch.number, epoch.first, epoch.last);
    say!("   {:.1} s from the first request to the checkpoint", started.elapsed().as_secs_f64());

    replace(&dir.join(TRACE), |file| Ok(io::copy(&mut client.api.trace(false)?, file).map(drop)?))?;
    if is_ledger {
        write_to(&dir.join("balances.csv"), 0o600, |file| write_balances(&[&client], file))?;
    }
    Ok(followed.is_some())
}

fn audit(trace: &Path, mode: Mode, registry: &Registry, alter: bool) -> Result<()> {
    let trust = Trust { allow_development_keys: true, ..Trust::default() };
    let shows = if mode == Mode::Published {
        "every record, for `sumac replica` to follow"
    } else {
        "no name, key or amount"
    };
    say!("\n4. Verify the trace, which shows {shows}");
    let report = sumac_verdict::check(File::open(trace)?, &trust, registry)?;
    ensure!(report.is_complete(), "the trace is incomplete");
    say!("   valid: {}", sumac_verdict::describe(&report));
    if !alter {
        return Ok(());
    }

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
    match sumac_verdict::check(altered.as_bytes(), &trust, registry) {
        Err(TraceError::Invalid(rejection)) => say!("   invalid: {rejection}"),
        _ => bail!("the altered trace was not rejected"),
    }
    Ok(())
}
