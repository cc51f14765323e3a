//! Making, finishing and listing holds.

use std::process::ExitCode;

use anyhow::{Result, bail};
use sumac_apps::ledger::{Hold, Operation};
use sumac_framework::app::Registry;
use sumac_host::output::Stdout;
use sumac_protocol::name::Name;
use sumac_sdk::Client;

use super::request::{Sum, connect, send, units};
use crate::{
    commands::{Connection, Sending},
    decimal::{self, Decimal},
    output,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Set funds aside for a payee, as their account's owner, and print the hold's number
    Hold {
        /// The payer
        #[arg(long)]
        from: Name,
        /// The payee
        #[arg(long)]
        to: Name,
        #[command(flatten)]
        sum: Sum,
        /// The last sequence number at which the hold can be captured [default: it never expires]
        #[arg(long, value_name = "SEQ")]
        expires_after: Option<u64>,
        #[command(flatten)]
        sending: Sending,
    },
    /// Take all or part of a hold, as its payee. The rest goes back to the payer
    Capture {
        /// The amount to take [default: all]
        #[arg(long, allow_negative_numbers = true)]
        amount: Option<Decimal>,
        #[command(flatten)]
        which: Which,
    },
    /// Give a hold back, as its payee
    Void(Which),
    /// Take back a hold that has expired, as its payer
    Release(Which),
    /// Print an account's open holds as CSV. It is the operator's word, and is not proved
    Holds {
        /// The asset
        #[arg(long)]
        asset: Name,
        /// The account
        #[arg(long)]
        account: Name,
        /// The account's side of the holds
        #[arg(long, default_value = "payer", value_parser = ["payer", "payee"])]
        role: String,
        #[command(flatten)]
        connection: Connection,
    },
}

/// A hold to finish.
#[derive(clap::Args)]
pub struct Which {
    /// The hold's number
    #[arg(long)]
    hold: u64,
    /// The hold's asset. If you give this, --from and --to, the hold is not looked up
    #[arg(long, requires_all = ["from", "to"])]
    asset: Option<Name>,
    /// The hold's payer
    #[arg(long, requires = "asset")]
    from: Option<Name>,
    /// The hold's payee
    #[arg(long, requires = "asset")]
    to: Option<Name>,
    #[command(flatten)]
    sending: Sending,
}

impl Which {
    /// Sends the operation that `make` makes of the hold's number, asset, payer and payee.
    fn finish(
        self,
        registry: &Registry,
        make: impl FnOnce(&Client, u64, [Name; 3]) -> Result<Operation>,
    ) -> Result<ExitCode> {
        let Self { hold, asset, from, to, sending } = self;
        send(&sending, registry, |client| {
            if let (Some(asset), Some(from), Some(to)) = (asset, from, to) {
                return make(client, hold, [asset, from, to]);
            }
            let found = client.api.find("/hold", &[("hold", &hold.to_string())])?;
            let Some(Hold { asset, from, to, .. }) = found else {
                bail!(
                    "there is no open hold {hold}. To send a request again after it has finished \
                     its hold, add --asset, --from and --to"
                );
            };
            make(client, hold, [asset, from, to])
        })
    }
}

pub fn run(command: Command, registry: &Registry) -> Result<ExitCode> {
    match command {
        Command::Hold { from, to, sum, expires_after, sending } => {
            send(&sending, registry, |client| {
                let amount = sum.units(client)?;
                Ok(Operation::Hold { asset: sum.asset, from, to, amount, expires_after })
            })
        }
        Command::Capture { amount, which } => {
            which.finish(registry, |client, hold, [asset, from, to]| {
                let amount = amount.map(|amount| units(client, &asset, &amount)).transpose()?;
                Ok(Operation::Capture { asset, hold, from, to, amount })
            })
        }
        Command::Void(which) => which.finish(registry, |_, hold, [asset, from, to]| {
            Ok(Operation::Void { asset, hold, from, to })
        }),
        Command::Release(which) => which.finish(registry, |_, hold, [asset, from, to]| {
            Ok(Operation::Release { asset, hold, from, to })
        }),
        Command::Holds { asset, account, role, connection } => {
            let client = connect(&connection, registry)?;
            let query = [("asset", asset.as_str()), ("account", account.as_str()), ("role", &role)];
            let holds = client.items("/holds", query).collect::<Result<Vec<_>, _>>()?;
            let decimals = client.decimals(&asset)?;
            let row = |Hold { hold, from, to, amount, expires_after, .. }| {
                let amount = decimal::format(amount.0, decimals);
                let expiry = expires_after.map(|seq| seq.to_string()).unwrap_or_default();
                [hold.to_string(), from.to_string(), to.to_string(), amount, expiry]
            };
            let header = ["hold", "from", "to", "amount", "expires_after"];
            output::csv(Stdout, &header, holds.into_iter().map(row))?;
            Ok(ExitCode::SUCCESS)
        }
    }
}
