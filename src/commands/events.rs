//! `events`.

use std::{io::Write, time::Duration};

use anyhow::Result;
use sumac_host::output::Stdout;
use sumac_sdk::{Client, Start};
use sumac_verdict::tame;
use sumac_wire::events::{Event, EventId};

#[derive(clap::Args)]
pub struct Arguments {
    /// Resume after the event with this id. Each printed line begins with its event's id
    #[arg(long, value_name = "ID", conflicts_with = "since")]
    after: Option<EventId>,
    /// Begin with the request that has this sequence number
    #[arg(long, value_name = "SEQ", default_value = "1")]
    since: u64,
    /// Exit after printing the events that have happened so far
    #[arg(long)]
    no_follow: bool,
    /// How long to keep trying while the service is unreachable
    #[arg(long, value_name = "SECONDS", default_value = "300")]
    timeout: u32,
    /// Print each event as JSON, with its receipt
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments, client: &Client) -> Result<()> {
    let client = client.with_timeout(Duration::from_secs(arguments.timeout.into()));
    let start = arguments.after.map_or(Start::Since(arguments.since), Start::After);
    for event in client.events(start, !arguments.no_follow) {
        let event = event?;
        let Event { cursor, status, seq, id, report, .. } = &event;
        let line = format!("{cursor} request {seq} is {status}: {id}");
        let line = match report {
            _ if arguments.json => serde_json::to_string(&event)?,
            Some(report) => format!("{line} {} {}", report.request.operation, report.outcome),
            None => line,
        };
        writeln!(Stdout, "{}", tame(&line))?;
    }
    Ok(())
}
