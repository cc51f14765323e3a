//! `import`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sumac_framework::app::Registry;
use sumac_host::{
    output::{Stdout, explain},
    remark,
};
use sumac_protocol::name::Name;

use super::{Keys, Plan, Row, Settings, Table, layout::COLUMNS, send::send};
use crate::{
    apps::ledger::request::{DECIMALS, places},
    commands::Connection,
    decimal, output,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A file with the columns op, from, to, asset, amount, reference and memo, or `-` for standard input
    #[arg(value_name = "CSV")]
    file: PathBuf,
    /// Send nothing, and print the rows as they are understood. If the service is reachable, also list the assets and accounts that would be created
    #[arg(long)]
    check: bool,
    /// Create no asset and open no account: one that is missing is an error
    #[arg(long)]
    no_create: bool,
    /// A name for this run, such as 2026-02. Rows without references then count as new payments, even if another file had the same rows
    #[arg(long, value_name = "NAME")]
    batch: Option<Name>,
    /// Leave out the rows that may have run before, instead of stopping at them
    #[arg(long)]
    skip_doubtful: bool,
    /// State that no row of the file ran before the service was taken over
    #[arg(long)]
    new_since_takeover: bool,
    /// The decimal places of new assets
    #[arg(long, default_value_t = DECIMALS, value_parser = places())]
    decimals: u8,
    /// The seed from which every owner's key is derived [default: the one in the service's folder]
    #[arg(long, env = "SUMAC_SEED", value_name = "FILE")]
    seed: Option<PathBuf>,
    /// The admin's key, to create assets [default: the one in the service's folder]
    #[arg(long, value_name = "FILE")]
    admin_key: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<()> {
    let Arguments { file, connection, .. } = arguments;
    let (mut table, in_file) = (read(file)?, || file.display().to_string());
    if let Some(batch) = &arguments.batch {
        table = table.in_batch(batch);
    }
    let client = match connection.client(registry) {
        Err(error) if arguments.check => {
            remark!("This is not checked against a service: {}", explain(&error));
            table.check_alone(arguments.decimals).with_context(in_file)?;
            return print(&table, |_| arguments.decimals);
        }
        client => client?,
    };
    let plan = Plan::new(&client, &table, arguments.settings()).with_context(in_file)?;
    if arguments.check {
        if let Ok(keys) = arguments.keys() {
            plan.check_keys(&keys).with_context(in_file)?;
        }
        describe(&plan, table.len());
        return print(&table, |asset| plan.decimals(asset));
    }
    send(plan, &arguments.keys()?).with_context(in_file)?.print(table.len());
    Ok(())
}

impl Arguments {
    fn settings(&self) -> Settings {
        let Self { decimals, skip_doubtful, new_since_takeover, .. } = *self;
        Settings { decimals, create: !self.no_create, skip_doubtful, new_since_takeover }
    }

    fn keys(&self) -> Result<Keys> {
        let admin = self.connection.admin_key(self.admin_key.as_deref(), "--admin-key");
        let admin = if self.admin_key.is_some() { Some(admin?) } else { admin.ok() };
        Ok(Keys { wallet: self.connection.wallet(self.seed.as_deref())?, admin })
    }
}

/// Reads a file, and says which of its columns are ignored.
pub fn read(file: &Path) -> Result<Table> {
    let table = Table::read(file).with_context(|| file.display().to_string())?;
    table.ignored().for_each(|column| remark!("warning: the column {column:?} is ignored"));
    Ok(table)
}

/// Says on standard error what a plan would do.
fn describe(plan: &Plan<'_>, rows: usize) {
    for asset in &plan.new_assets {
        remark!("would create the asset \"{asset}\", with {} decimals", plan.decimals(asset));
    }
    for (line, asset, account) in plan.new_accounts() {
        remark!("would open the account \"{account}\" in \"{asset}\", for line {line}");
    }
    remark!("would run {} of {rows} rows", plan.pending_rows().count());
}

/// Prints the rows as they are understood, as a file that can itself be imported.
fn print(table: &Table, decimals: impl Fn(&Name) -> u8) -> Result<()> {
    let columns = COLUMNS.len() - usize::from(!table.has_memos());
    let cells = |row: Row| {
        let (op, from, to) = row.movement.columns();
        let [from, to] = [from, to].map(|name| name.map(Name::to_string).unwrap_or_default());
        let decimals = decimals(&row.asset);
        let mut amount = decimal::format(row.units(decimals).expect("it was checked"), decimals);
        // With a number after it, `500,12` or `1.250,12` would read as one amount.
        if row.reference.as_str().bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
            amount += match decimals {
                0 => ".0",
                3 => "0",
                _ => "",
            };
        }
        let (asset, reference) = (row.asset.to_string(), row.reference.to_string());
        [op.to_owned(), from, to, asset, amount, reference, row.memo].into_iter().take(columns)
    };
    output::csv(Stdout, &COLUMNS[..columns], table.rows().map(cells))
}
