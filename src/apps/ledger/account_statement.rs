//! `statement`.

use std::io::{self, Write};

use anyhow::{Context, Result};
use sumac_apps::ledger::account_statement::{Direction, Filter, Line, Movement};
use sumac_framework::app::Order;
use sumac_host::output::Stdout;
use sumac_protocol::name::Name;

use crate::{
    commands::{Connection, variant},
    output,
};

#[derive(clap::Args)]
pub struct Arguments {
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

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { asset, account, order, direction, operation, since, until, .. } = arguments;
    let mut filter = Filter::new(asset, account);
    (filter.order, filter.direction, filter.operation) = (order, direction, operation);
    (filter.since, filter.until) = (since, until);

    let api = arguments.connection.with_bearer("app.token")?;
    if arguments.json {
        output::json_lines(api.items::<Line, _>("/statement", &filter))?;
    } else {
        let mut table = api.stream("/statement.csv", &filter)?;
        io::copy(&mut table, &mut Stdout).context("the statement is cut short")?;
    }
    Ok(Stdout.flush()?)
}
