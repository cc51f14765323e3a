//! `circuits`.

use std::collections::BTreeMap;

use anyhow::Result;
use sumac_auditor::say;
use sumac_circuits::{app::Registry, sizes::Costs};

use super::setup::find_app;
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only this app
    #[arg(long)]
    app: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(Arguments { app, json }: &Arguments, registry: &Registry) -> Result<()> {
    let apps = match app {
        Some(name) => vec![find_app(registry, name)?],
        None => registry.apps().to_vec(),
    };
    let costs = apps.into_iter().map(|app| (app.name(), Costs::of(app)));
    if *json {
        output::json(&costs.collect::<BTreeMap<_, _>>());
        return Ok(());
    }
    for (name, Costs { slot, accesses, access, audited_record, parts }) in costs {
        say!(
            "{name}: {slot} a slot, with {accesses} accesses of {access}; {audited_record} an audited record"
        );
        parts.iter().for_each(|(part, count)| say!("{count:>9}  {part}"));
    }
    Ok(())
}
