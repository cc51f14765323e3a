//! `statement` and `events`.

use std::{
    io::{self, Write},
    time::Duration,
};

use anyhow::{Context, Result};
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use sumac_apps::ledger::statement::{Direction, Filter, Line, Movement};
use sumac_framework::app::{Order, Registry};
use sumac_host::output::Stdout;
use sumac_protocol::name::Name;
use sumac_sdk::Start;
use sumac_verdict::tame;
use sumac_wire::events::{Event, EventId};

use crate::{apps::exchange::commands::Reader, commands::connection::Connection};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print an account's statement as CSV, on the operator's word
    Statement(Statement),
    /// Follow the service's receipts, and their changes of status
    Events(Events),
}

#[derive(clap::Args)]
pub struct Statement {
    /// The asset
    #[arg(long)]
    asset: Name,
    /// The account
    #[arg(long)]
    account: Name,
    /// Which lines come first: oldest or newest
    #[arg(long, default_value = "oldest", value_parser = variant::<Order>)]
    order: Order,
    /// Only lines in this direction: in, out or none
    #[arg(long, value_parser = variant::<Direction>)]
    direction: Option<Direction>,
    /// Only lines of this operation, such as transfer
    #[arg(long, value_parser = variant::<Movement>)]
    operation: Option<Movement>,
    /// Only lines from this sequence number on
    #[arg(long, value_name = "SEQ")]
    since: Option<u64>,
    /// Only lines up to and including this sequence number
    #[arg(long, value_name = "SEQ")]
    until: Option<u64>,
    /// Print each line as JSON instead
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct Events {
    /// Resume after the event with this id, with which each line begins
    #[arg(long, value_name = "ID", conflicts_with = "since")]
    after: Option<EventId>,
    /// Begin with the request that has this sequence number
    #[arg(long, value_name = "SEQ", default_value = "1")]
    since: u64,
    /// End once all that has happened so far is printed
    #[arg(long)]
    no_follow: bool,
    /// How long to keep trying while the service is away
    #[arg(long, value_name = "SECONDS", default_value = "300")]
    timeout: u32,
    /// Print each event as JSON, with its receipt
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reader: Reader,
    #[command(flatten)]
    connection: Connection,
}

/// Reads a variant's name as the API spells it.
fn variant<T: DeserializeOwned>(name: &str) -> Result<T, value::Error> {
    T::deserialize(name.into_deserializer())
}

pub fn run(command: Command, registry: &Registry) -> Result<()> {
    match command {
        Command::Statement(arguments) => statement(arguments),
        Command::Events(arguments) => events(&arguments, registry),
    }
}

fn statement(arguments: Statement) -> Result<()> {
    let Statement { asset, account, order, direction, operation, since, until, .. } = arguments;
    let mut filter = Filter::new(asset, account);
    (filter.order, filter.direction, filter.operation) = (order, direction, operation);
    (filter.since, filter.until) = (since, until);

    let (api, mut output) = (arguments.connection.with_token("app.token")?, Stdout);
    if arguments.json {
        for line in api.items::<Line, _>("/statement", &filter) {
            writeln!(output, "{}", serde_json::to_string(&line?)?)?;
        }
    } else {
        let members = serde_json::to_value(&filter)?;
        let pairs: Vec<_> = members
            .as_object()
            .into_iter()
            .flatten()
            .filter(|m| !m.1.is_null())
            .map(|(name, value)| {
                (name, value.as_str().map_or_else(|| value.to_string(), String::from))
            })
            .collect();
        let query: Vec<_> =
            pairs.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        let mut table = api.stream("/statement.csv", &query)?;
        io::copy(&mut table, &mut output).context("the statement is cut short")?;
    }
    Ok(output.flush()?)
}

fn events(arguments: &Events, registry: &Registry) -> Result<()> {
    let mut client = arguments.reader.client(&arguments.connection, registry)?;
    client.api = client.api.with_timeout(Duration::from_secs(arguments.timeout.into()));
    let start = arguments.after.map_or(Start::Since(arguments.since), Start::After);
    for event in client.events(start, !arguments.no_follow) {
        let event = event?;
        let Event { cursor, status, seq, id, report, .. } = &event;
        let line = match report {
            _ if arguments.json => serde_json::to_string(&event)?,
            Some(report) => {
                let (operation, outcome) = (&report.request.operation, &report.outcome);
                format!("{cursor} request {seq} is {status}: {id} {operation} {outcome}")
            }
            None => format!("{cursor} request {seq} is {status}: {id}"),
        };
        writeln!(Stdout, "{}", tame(&line))?;
    }
    Ok(())
}
