//! `import`.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use sumac_apps::ledger::MAX_DECIMALS;
use sumac_framework::app::Registry;
use sumac_host::{
    output::{Stdout, explain},
    remark, say,
};
use sumac_protocol::name::Name;

use crate::{
    apps::ledger::{
        commands::verdict,
        import::{self, Keys, Plan, Row, Settings, Summary, Table},
    },
    commands::connection::Connection,
    decimal, output,
};

/// The decimal places of a new asset, unless the command is told otherwise.
pub const DECIMALS: u8 = 2;

#[derive(clap::Args)]
pub struct Arguments {
    /// A file with the columns op, from, to, asset, amount, reference and memo, or `-` for standard input
    #[arg(value_name = "CSV")]
    file: PathBuf,
    /// Send nothing, and print the rows as they are understood. With a service, also list what would be opened
    #[arg(long)]
    check: bool,
    /// Create no asset and open no account: one that is missing is an error
    #[arg(long)]
    no_create: bool,
    /// Name this run, such as 2026-02. Its rows without references are new payments, even if another file had the same
    #[arg(long, value_name = "NAME")]
    batch: Option<Name>,
    /// Leave out the rows that may have run before, instead of stopping at them
    #[arg(long)]
    skip_doubtful: bool,
    /// State that no row of the file ran before the service was taken over
    #[arg(long)]
    new_since_takeover: bool,
    /// The decimal places of new assets
    #[arg(long, default_value_t = DECIMALS, value_parser = clap::value_parser!(u8).range(..=i64::from(MAX_DECIMALS)))]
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
    report(&table, &import::send(plan, &arguments.keys()?).with_context(in_file)?);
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
    for asset in plan.new_assets() {
        remark!("would create the asset \"{asset}\", with {} decimals", plan.decimals(asset));
    }
    for (line, asset, account) in plan.new_accounts() {
        remark!("would open the account \"{account}\" in \"{asset}\", for line {line}");
    }
    remark!("would run {} of {rows} rows", plan.pending_rows().count());
}

/// Prints the rows as they are understood, as a file that can itself be imported.
fn print(table: &Table, decimals: impl Fn(&Name) -> u8) -> Result<()> {
    let header = ["op", "from", "to", "asset", "amount", "reference", "memo"];
    let columns = header.len() - usize::from(!table.has_memos());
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
    output::csv(Stdout, &header[..columns], table.rows().map(cells))
}

/// Lines in words, with those that follow one another as one.
fn runs(lines: &BTreeSet<u64>) -> impl Iterator<Item = String> {
    let lines: Vec<_> = lines.iter().collect();
    let words = |run: &[&u64]| match run {
        [first, .., last] => format!("lines {first} to {last}"),
        _ => format!("line {}", run[0]),
    };
    lines.chunk_by(|line, next| *line + 1 == **next).map(words).collect::<Vec<_>>().into_iter()
}

pub fn report(table: &Table, summary: &Summary) {
    let Summary { opened, repeated: repeated_lines, skipped, refused } = summary;
    let repeated = &repeated_lines.len();
    // In a file that is partly new, an old row may be a reference that was used twice by mistake.
    if *repeated < table.len() {
        runs(repeated_lines).for_each(|lines| say!("{lines} had run before"));
    }
    runs(skipped).for_each(|lines| say!("{lines} left out as doubtful"));
    let skipped = &skipped.len();
    for (line, &reason) in refused {
        let before = " (in an earlier run: to try it again, give it a new reference)";
        let when = if repeated_lines.contains(line) { before } else { "" };
        say!("line {line}: {}{when}", verdict(reason));
    }
    let (rows, refused) = (table.len(), refused.len());
    let left_out =
        if *skipped > 0 { format!("; {skipped} left out as doubtful") } else { String::new() };
    let plural = if rows == 1 { "" } else { "s" };
    say!(
        "{rows} row{plural}: {} done and {refused} refused, of which {repeated} had run before{left_out}; {opened} assets and accounts opened",
        rows - refused - skipped
    );
}
