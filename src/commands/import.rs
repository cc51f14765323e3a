//! `import`.

use std::{
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use sumac_auditor::say;
use sumac_circuits::{app::Registry, apps::ledger::MAX_DECIMALS};
use sumac_protocol::name::Name;

use super::{connection::Connection, ledger::verdict};
use crate::{
    decimal,
    import::{self, ImportError, Keys, Row, Summary, Table},
    output,
};

/// The decimal places of a new asset, unless the command is told otherwise.
pub const DECIMALS: u8 = 2;

#[derive(clap::Args)]
pub struct Arguments {
    /// A file with the columns op, from, to, asset, amount, reference
    #[arg(value_name = "CSV")]
    file: PathBuf,
    /// Send nothing, and print the rows as they are understood. This needs no daemon
    #[arg(long)]
    check: bool,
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
    let Arguments { file, check, decimals, seed, admin_key, connection } = arguments;
    let (table, in_file) = (read(file)?, || file.display().to_string());
    if *check {
        let rows = cells(&table, *decimals).with_context(in_file)?;
        return output::csv(
            io::stdout(),
            ["op", "from", "to", "asset", "amount", "reference"],
            rows,
        );
    }
    let admin = connection.admin_key(admin_key.as_deref(), "--admin-key");
    let admin = if admin_key.is_some() { Some(admin?) } else { admin.ok() };
    let (client, wallet) = (connection.client(registry)?, connection.wallet(seed.as_deref())?);
    let summary =
        import::send(&client, &table, &Keys { wallet, admin }, *decimals).with_context(in_file)?;
    report(&table, &summary);
    Ok(())
}

/// Reads a file, and says which of its columns are ignored.
pub fn read(file: &Path) -> Result<Table> {
    let table = Table::read(file).with_context(|| file.display().to_string())?;
    table.ignored.iter().for_each(|column| eprintln!("warning: the column {column:?} is ignored"));
    for (earlier, line, name) in table.lookalikes() {
        eprintln!(
            "warning: line {line}: \"{name}\" is another account than its lookalike on line {earlier}"
        );
    }
    Ok(table)
}

/// The rows as they are understood, for assets of so many decimals.
pub fn cells(table: &Table, decimals: u8) -> Result<Vec<[String; 6]>, ImportError> {
    let cells = |row: &Row| {
        let (op, from, to) = row.movement.columns();
        let [from, to] = [from, to].map(|name| name.map(Name::to_string).unwrap_or_default());
        let amount = decimal::format(row.units(decimals)?, decimals);
        Ok([op.to_owned(), from, to, row.asset.to_string(), amount, row.reference.to_string()])
    };
    table.rows.iter().map(cells).collect()
}

pub fn report(table: &Table, Summary { opened, repeated, refused }: &Summary) {
    for (line, &reason) in refused {
        say!("line {line}: {}", verdict(reason));
    }
    let (rows, refused) = (table.rows.len(), refused.len());
    say!(
        "{rows} rows: {} done and {refused} refused, of which {repeated} had run before; {opened} assets and accounts opened",
        rows - refused
    );
}
