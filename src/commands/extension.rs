//! What a built-in app adds to the command. The other files in this folder know apps only this way.

use std::{process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use clap::{ArgMatches, Args, Command, Subcommand};
use sumac_framework::app::Registry;
use sumac_protocol::service::Charter;
use sumac_prover_daemon::companion::Companion;
use sumac_verdict::ReadQueue;

use super::{Demo, Transport};

/// One app's entry in the table that the command walks.
pub struct Extension {
    /// The app's name, and then the names of its variants.
    pub names: &'static [&'static str],
    pub add_commands: fn(Command) -> Command,
    pub has_command: fn(&str) -> bool,
    pub run: fn(&ArgMatches, &Program) -> Result<ExitCode>,
    pub demo: fn(Demo, &Registry) -> Result<()>,
    /// The name of the tables in a file of settings that only the app's commands read.
    pub settings_table: Option<&'static str>,
    pub chain: Option<Chain>,
    /// For each of the `names`, the number of operations in a request, if a request has several.
    pub operations: &'static [usize],
}

/// What is special about an app whose services settle through a contract on a chain.
pub struct Chain {
    /// The command that creates such a service, in place of `init`.
    pub init_command: &'static str,
    /// How long the contract waits for the operator. It is `None` for a service without a contract.
    pub timeout: fn(&Charter) -> Option<Duration>,
    pub read_queue: ReadQueue,
}

/// An app's subcommands.
pub trait Run: Subcommand {
    fn run(self, program: &Program) -> Result<ExitCode>;
}

/// A service's settings for a thread that runs beside it.
pub trait CompanionSettings: Args + Clone + Default {
    fn companion(&self, transport: &Transport) -> Result<Arc<dyn Companion>>;
}

impl Extension {
    /// The entry of an app that has the subcommands `C`, a demo, and nothing else.
    pub const fn new<C: Run>(
        names: &'static [&'static str],
        demo: fn(Demo, &Registry) -> Result<()>,
    ) -> Self {
        Self {
            names,
            add_commands: C::augment_subcommands,
            has_command: C::has_subcommand,
            run: |matches, program| C::from_arg_matches(matches)?.run(program),
            demo,
            settings_table: None,
            chain: None,
            operations: &[],
        }
    }
}

/// The program that a command runs in.
pub struct Program {
    pub registry: Registry,
    pub extensions: &'static [Extension],
    /// The variables that begin with `SUMAC_` and that no command reads.
    pub stray_variables: Vec<String>,
}

impl Program {
    fn extension(&self, app: &str) -> Option<&Extension> {
        self.extensions.iter().find(|extension| extension.names.contains(&app))
    }

    /// The number of operations in a request of `app`, if its requests have several.
    pub fn operations(&self, app: &str) -> Option<usize> {
        let Extension { names, operations, .. } = self.extension(app)?;
        operations.get(names.iter().position(|&name| name == app)?).copied()
    }

    pub fn chains(&self) -> impl Iterator<Item = &Chain> {
        self.extensions.iter().filter_map(|extension| extension.chain.as_ref())
    }

    /// The timeout of a service's contract, if the service has a contract.
    pub fn contract_timeout(&self, charter: &Charter) -> Option<Duration> {
        self.chains().find_map(|chain| (chain.timeout)(charter))
    }

    /// Fails if only a command of the app's own can create a service of `app`.
    pub fn require_no_chain(&self, app: &str) -> Result<()> {
        match self.extension(app).and_then(|extension| extension.chain.as_ref()) {
            Some(chain) => bail!("a {app} service needs a chain: use `{}`", chain.init_command),
            None => Ok(()),
        }
    }

    /// Runs the demo of the app that the flags choose.
    pub fn demo(&self, demo: Demo) -> Result<()> {
        let app = demo.circuits.resolve(&self.registry)?.0.name();
        let found = self.extension(app).with_context(|| format!("the app {app} has no demo"))?;
        (found.demo)(demo, &self.registry)
    }
}
