//! The command line: the list of all commands, and how one ends.

use std::{env, io, process::ExitCode};

use anyhow::Result;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use sumac_auditor::ceremony;
use sumac_framework::app::Registry;
use sumac_host::{flags, output, remark, say};
use sumac_verdict::Level;

#[cfg(feature = "tools")]
use crate::commands::bench;
use crate::{
    apps::{EXTENSIONS, Lookup, Reader, SettlerSettings},
    commands::{
        Connection, Demo, Extension, Layered, Program, backup, bearer, certificate, circuits,
        config, defaults, doctor, events, export, init, keygen, ready, receipt, replica, send,
        serve, settings::Settings, upgrade, worker,
    },
};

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
    Demo(Demo),
    /// Create a service
    Init(init::Arguments),
    /// Run a daemon, with one service or several
    Serve(Layered<Settings<SettlerSettings>>),
    /// Make proofs for a daemon, as a worker in its farm
    Worker(Layered<worker::Settings>),
    /// Check the settings, the GPU driver, the GPUs' memory, the keys and the disks
    Doctor(Layered<Settings<SettlerSettings>>),
    /// Ask a daemon or a worker whether it is ready
    Ready(ready::Arguments),
    /// Show or change a bearer token
    #[command(subcommand)]
    Token(bearer::Command),
    /// Print the certificate that `serve --https` uses and clients pin, or make a new one
    Certificate(certificate::Arguments),
    /// Print a service's health and progress, as JSON
    Status(Connection),
    /// End the open epoch, so that it is audited now
    Seal(receipt::Seal),
    /// Make a signing key or a seed, and print its public key
    Keygen(keygen::Arguments),
    /// Sign an operation, and print a body for `POST /v1/requests`
    Sign(send::Sign),
    /// Sign an operation of any app, send it, and check its receipt
    Send(send::Arguments),
    #[command(flatten)]
    App(AppCommand),
    /// Follow the service's receipts, and their changes of status
    Events {
        #[command(flatten)]
        arguments: events::Arguments,
        #[command(flatten)]
        reader: Reader,
    },
    /// Fetch and check a receipt
    Receipt {
        #[command(flatten)]
        lookup: Lookup,
        #[command(flatten)]
        arguments: receipt::Arguments,
        #[command(flatten)]
        reader: Reader,
    },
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

/// A subcommand of any of the [`EXTENSIONS`].
struct AppCommand(ArgMatches);

impl Subcommand for AppCommand {
    fn augment_subcommands(command: clap::Command) -> clap::Command {
        EXTENSIONS.iter().fold(command, |command, app| (app.add_commands)(command))
    }

    fn augment_subcommands_for_update(command: clap::Command) -> clap::Command {
        Self::augment_subcommands(command)
    }

    fn has_subcommand(name: &str) -> bool {
        owner(name).is_some()
    }
}

impl FromArgMatches for AppCommand {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.clone_from(matches);
        Ok(())
    }
}

/// The app that has the subcommand `name`.
fn owner(name: &str) -> Option<&'static Extension> {
    EXTENSIONS.iter().find(|app| (app.has_command)(name))
}

/// Runs the command line of this process, over the apps in `registry`.
pub fn run(registry: &Registry) -> ExitCode {
    sumac_host::allocator::return_large_blocks();
    let command = command(registry);
    let stray_variables = config::stray_variables(&command);
    let program = Program { registry: registry.clone(), extensions: EXTENSIONS, stray_variables };
    let status = match parse(command) {
        // An auditor's command has exit statuses of its own, also for output that is lost.
        Ok(Command::Auditor(command)) => return audit(command, &program),
        // For an auditor's command, 1 would mean that a service has cheated.
        Err(error) if is_auditors() && !error.is::<clap::Error>() => {
            report(&error);
            return ExitCode::from(Level::Unreadable as u8);
        }
        parsed => parsed.and_then(|command| dispatch(command, &program)),
    };
    output::finish(status.unwrap_or_else(|error| report(&error)), 1)
}

fn is_auditors() -> bool {
    let name = env::args_os().nth(1).unwrap_or_default();
    sumac_auditor::Command::has_subcommand(&name.to_string_lossy())
}

fn audit(command: sumac_auditor::Command, program: &Program) -> ExitCode {
    command.run(&program.registry, program.chains().next().map(|chain| chain.read_queue))
}

fn parse(command: clap::Command) -> Result<Command> {
    let tables: Vec<_> = EXTENSIONS.iter().filter_map(|app| app.settings_table).collect();
    let command = flags::tidy(defaults::apply(command, &tables)?);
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

/// Every command. The help leaves out those of the apps that `registry` does not have.
fn command(registry: &Registry) -> clap::Command {
    let root = Arguments::command().version(version().leak() as &str);
    // `events` works for any app, but is listed with the commands that read and write in bulk.
    let before_import = root.find_subcommand("import").map(clap::Command::get_display_order);
    root.mut_subcommands(|command| {
        let app = match (command.get_name(), before_import) {
            ("events", Some(place)) => return command.display_order(place),
            ("demo" | "bench", _) => EXTENSIONS.first(),
            (name, _) => owner(name),
        };
        command.hide(app.is_some_and(|app| registry.find(app.names[0]).is_none()))
    })
}

fn dispatch(command: Command, program: &Program) -> Result<ExitCode> {
    let registry = &program.registry;
    let done = match command {
        Command::Demo(demo) => program.demo(demo),
        Command::Init(arguments) => init::run(&arguments, program),
        Command::Serve(arguments) => return serve::run(arguments.plan()?, program),
        Command::Worker(arguments) => return worker::run(&arguments.load()?, program),
        Command::Doctor(arguments) => return doctor::run(&arguments.plan()?, program),
        Command::Ready(arguments) => ready::run(&arguments),
        Command::Token(command) => bearer::run(&command),
        Command::Certificate(arguments) => certificate::run(&arguments),
        Command::Status(connection) => return receipt::status(&connection),
        Command::Seal(arguments) => receipt::seal(&arguments),
        Command::Keygen(arguments) => keygen::run(&arguments),
        Command::Sign(arguments) => send::sign(&arguments, registry),
        Command::Send(arguments) => return send::run(&arguments, registry),
        Command::App(AppCommand(matches)) => {
            let app = matches.subcommand_name().and_then(owner).expect("an app has parsed it");
            return (app.run)(&matches, program);
        }
        Command::Events { arguments, reader } => events::run(&arguments, &reader.client(registry)?),
        Command::Backup(command) => backup::run(command, registry),
        Command::Receipt { lookup, arguments, reader } => {
            let client = reader.client(registry)?;
            receipt::run(&arguments, &client, lookup.id(&client, reader.home())?)
        }
        Command::Export(arguments) => export::run(&arguments, registry),
        Command::Auditor(command) => return Ok(audit(command, program)),
        Command::Replica(command) => return replica::run(command, program),
        Command::Setup(arguments) => sumac_auditor::setup::setup(&arguments, registry),
        Command::Ceremony(command) => return ceremony::run(command, registry),
        Command::Upgrade(arguments) => upgrade::run(&arguments, program),
        #[cfg(feature = "tools")]
        Command::Bench(arguments) => bench::run(&arguments, version()),
        Command::Circuits(arguments) => circuits::run(&arguments, program),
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
