//! `circuits`.

use std::collections::BTreeMap;

use anyhow::Result;
use sumac_auditor::setup::find_app;
use sumac_framework::app::Registry;
use sumac_host::say;
use sumac_testkit::Costs;

use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// Count only this app's circuits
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
    if *json {
        let costs = apps.into_iter().map(|app| (app.name(), Costs::of(app)));
        output::json(&costs.collect::<BTreeMap<_, _>>());
    } else {
        apps.into_iter().for_each(|app| say!("{}: {}", app.name(), Costs::of(app)));
    }
    Ok(())
}
