//! The command line: the list of all commands, and how one ends.

use std::{env, io, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use sumac_auditor::ceremony;
use sumac_framework::app::Registry;
use sumac_host::{flags, output, remark, say};
use sumac_verdict::Level;

use crate::{
    apps,
    commands::{
        backup, certificate, circuits, config::Layered, connection, defaults, doctor, export,
        ready, receipt, replica, request, send, serve, settings, setup, token, upgrade, worker,
    },
    demo,
};

#[cfg(feature = "tools")]
use crate::commands::bench;

/// A proving appliance: signed requests in, zero-knowledge proofs of correct execution out.
#[derive(Parser)]
#[command(name = "sumac")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a service from start to verified trace, on development keys
    Demo(demo::Arguments),
    /// Create a service
    Init(setup::Init),
    /// Run a daemon, with one service or several
    Serve(Layered<settings::Settings>),
    /// Prove for a daemon that has a farm
    Worker(Layered<worker::Settings>),
    /// Check the settings, the driver, the cards' memory, the keys and the disks
    Doctor(Layered<settings::Settings>),
    /// Ask a daemon or a worker whether it is ready
    Ready(ready::Arguments),
    /// Show or change a bearer token
    #[command(subcommand)]
    Token(token::Command),
    /// Print the certificate that `serve --https` uses and clients pin, or make a new one
    Certificate(certificate::Arguments),
    /// Show how a service stands
    Status(connection::Connection),
    /// End the open epoch, so that it is audited now
    Seal(receipt::Seal),
    /// Make a signing key or a seed, and print its public key
    Keygen(request::Keygen),
    /// Sign an operation, and print a body for `POST /v1/requests`
    Sign(request::Sign),
    /// Sign an operation of any app, send it, and check its receipt
    Send(send::Arguments),
    #[command(flatten)]
    Ledger(apps::ledger::commands::Command),
    #[command(flatten)]
    Statement(apps::ledger::account_statement::Command),
    /// Run a CSV file of issues, transfers and retirements
    Import(apps::ledger::import::command::Arguments),
    /// Use a key-value service
    #[command(subcommand)]
    Kv(apps::kv::commands::Command),
    /// Link a bank to others, and pay accounts there
    #[command(subcommand)]
    Payments(apps::payments::commands::Command),
    /// Carry notes between the banks of a payment network
    Relay(Layered<apps::payments::relay::Settings>),
    /// Use an exchange
    #[command(subcommand)]
    Exchange(apps::exchange::commands::Command),
    /// Hold a token on Ethereum, and move it here
    #[command(subcommand)]
    Bridge(apps::token::commands::Command),
    /// Fetch and check a receipt
    Receipt(receipt::Arguments),
    /// Write a service's trace
    Export(export::Arguments),
    #[command(flatten)]
    Auditor(sumac_auditor::Command),
    /// Follow a published service, or take it over
    #[command(subcommand)]
    Replica(replica::Command),
    Setup(sumac_auditor::setup::Setup),
    #[command(subcommand)]
    Ceremony(ceremony::Command),
    /// Move a stopped service to new proving keys, or to a new signing key
    Upgrade(upgrade::Arguments),
    #[command(flatten)]
    Backup(backup::Command),
    /// Count the constraints of each app's circuits
    Circuits(circuits::Arguments),
    /// Measure a part of Sumac, or all of it
    #[cfg(feature = "tools")]
    Bench(bench::Arguments),
}

/// Runs the command line of this process, over the apps in `registry`.
pub fn run(registry: &Registry) -> ExitCode {
    sumac_host::allocator::return_large_blocks();
    let status = match parse(registry) {
        // An auditor's command has exit statuses of its own, also for output that is lost.
        Ok(Command::Auditor(command)) => return audit(command, registry),
        // For an auditor's command, 1 would mean that a service has cheated.
        Err(error) if is_auditors() && !error.is::<clap::Error>() => {
            report(&error);
            return ExitCode::from(Level::Unreadable as u8);
        }
        parsed => parsed.and_then(|command| dispatch(command, registry)),
    };
    output::finish(status.unwrap_or_else(|error| report(&error)), 1)
}

fn is_auditors() -> bool {
    let name = env::args_os().nth(1).unwrap_or_default();
    sumac_auditor::Command::has_subcommand(&name.to_string_lossy())
}

fn audit(command: sumac_auditor::Command, registry: &Registry) -> ExitCode {
    command.run(registry, Some(sumac_ethereum::read_queue))
}

fn parse(registry: &Registry) -> Result<Command> {
    let command = flags::tidy(defaults::apply(hide_absent_apps(command(), registry))?);
    let command = Arguments::from_arg_matches(&command.try_get_matches()?)?.command;
    sumac_host::http::Roots::from_variable()?;
    Ok(command)
}

/// Says what has ended a command, and returns its exit status.
fn report(error: &anyhow::Error) -> ExitCode {
    let is_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    let is_output = output::is_closed()
        && (output::lost().is_some() || error.downcast_ref().is_some_and(is_pipe));
    match error.downcast_ref::<clap::Error>() {
        Some(flags) if flags.use_stderr() => flags.exit(),
        Some(help) => say!("{}", help.render().to_string().trim_end()),
        // `finish` knows what a failure of standard output means.
        None if is_output && error.is::<io::Error>() => {}
        None => {
            remark!("error: {}", output::explain(error));
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

pub fn command() -> clap::Command {
    Arguments::command().version(version().leak() as &str)
}

/// Leaves out of the help the commands of the apps that a program does not have.
fn hide_absent_apps(command: clap::Command, registry: &Registry) -> clap::Command {
    let is_ledgers = |name: &str| {
        apps::ledger::commands::Command::has_subcommand(name)
            || ["statement", "import", "demo", "bench"].contains(&name)
    };
    command.mut_subcommands(|command| {
        let app = match command.get_name() {
            "kv" => "kv",
            "exchange" => "exchange",
            "bridge" => "token",
            "payments" | "relay" => "payments",
            name if is_ledgers(name) => "ledger",
            _ => return command,
        };
        command.hide(registry.find(app).is_none())
    })
}

fn dispatch(command: Command, registry: &Registry) -> Result<ExitCode> {
    let done = match command {
        Command::Demo(arguments) => demo::run(&arguments, registry),
        Command::Init(arguments) => setup::init(&arguments, registry),
        Command::Serve(arguments) => return serve::run(&arguments, registry),
        Command::Worker(arguments) => return worker::run(&arguments, registry),
        Command::Doctor(arguments) => return doctor::run(&arguments, registry),
        Command::Ready(arguments) => ready::run(&arguments),
        Command::Token(command) => token::run(&command),
        Command::Certificate(arguments) => certificate::run(&arguments),
        Command::Status(connection) => return receipt::status(&connection),
        Command::Seal(arguments) => receipt::seal(&arguments),
        Command::Keygen(arguments) => request::keygen(&arguments),
        Command::Sign(arguments) => request::sign(&arguments, registry),
        Command::Send(arguments) => return send::run(&arguments, registry),
        Command::Ledger(command) => return apps::ledger::commands::run(command, registry),
        Command::Statement(command) => apps::ledger::account_statement::run(command, registry),
        Command::Backup(command) => return backup::run(command, registry),
        Command::Import(arguments) => apps::ledger::import::command::run(&arguments, registry),
        Command::Kv(command) => return apps::kv::commands::run(command, registry),
        Command::Payments(command) => return apps::payments::commands::run(command, registry),
        Command::Relay(arguments) => return apps::payments::relay::run(&arguments),
        Command::Exchange(command) => return apps::exchange::commands::run(command, registry),
        Command::Bridge(command) => return apps::token::commands::run(command, registry),
        Command::Receipt(arguments) => receipt::run(&arguments, registry),
        Command::Export(arguments) => export::run(&arguments, registry),
        Command::Auditor(command) => return Ok(audit(command, registry)),
        Command::Replica(command) => return replica::run(command, registry),
        Command::Setup(arguments) => sumac_auditor::setup::setup(&arguments, registry),
        Command::Ceremony(command) => return ceremony::run(command, registry),
        Command::Upgrade(arguments) => upgrade::run(&arguments, registry),
        #[cfg(feature = "tools")]
        Command::Bench(arguments) => bench::run(&arguments, version()),
        Command::Circuits(arguments) => circuits::run(&arguments, registry),
    };
    done.map(|()| ExitCode::SUCCESS)
}

fn version() -> String {
    let targets: Vec<_> =
        sumac_gpu_kernels::ARCHITECTURES.iter().map(|sm| format!("sm_{sm}")).collect();
    let cuda = if targets.is_empty() {
        "no CUDA".to_owned()
    } else {
        format!("CUDA for {}", targets.join(" "))
    };
    format!("{}, {cuda}", env!("SUMAC_VERSION"))
}
