//! The ledger's subcommands.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use sumac_apps::ledger::{Operation, asset_key};
use sumac_host::say;
use sumac_protocol::{name::Name, signature::PublicKey};

use super::{
    account_statement, balances, group, holds, import,
    request::{DECIMALS, Sum, connect, places, send},
};
use crate::commands::{Connection, NewKey, Program, Run, Sending};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create an asset, as the admin
    CreateAsset {
        /// The asset's name
        #[arg(long)]
        asset: Name,
        /// The asset's decimal places [default: 2]
        #[arg(long, value_parser = places())]
        decimals: Option<u8>,
        /// The public key that issues the asset and opens its accounts [default: a key derived from the seed]
        #[arg(long, value_name = "KEY")]
        owner: Option<PublicKey>,
        #[command(flatten)]
        sending: Sending,
    },
    /// Print an asset's decimals, as its admin signed them
    Asset {
        /// The asset's name
        #[arg(long)]
        asset: Name,
        /// State the asset's decimal places yourself, if a takeover has lost the admin's request
        #[arg(long, value_parser = places())]
        decimals: Option<u8>,
        #[command(flatten)]
        connection: Connection,
    },
    /// Open an account, as its asset's owner
    OpenAccount {
        /// The account's asset
        #[arg(long)]
        asset: Name,
        /// The account's name
        #[arg(long)]
        account: Name,
        /// The public key that spends from the account [default: a key derived from the seed]
        #[arg(long, value_name = "KEY")]
        owner: Option<PublicKey>,
        #[command(flatten)]
        sending: Sending,
    },
    /// Issue an asset to an account, as the asset's owner
    Issue {
        /// The recipient
        #[arg(long)]
        to: Name,
        #[command(flatten)]
        sum: Sum,
        #[command(flatten)]
        sending: Sending,
    },
    /// Pay from one account to another. Exit 3 if it is refused
    Transfer {
        /// The payer
        #[arg(long)]
        from: Name,
        /// The recipient
        #[arg(long)]
        to: Name,
        #[command(flatten)]
        sum: Sum,
        #[command(flatten)]
        sending: Sending,
    },
    /// Take funds out of circulation, as their account's owner
    Retire {
        /// The account
        #[arg(long)]
        from: Name,
        #[command(flatten)]
        sum: Sum,
        #[command(flatten)]
        sending: Sending,
    },
    /// Read a balance with a signed request, so that the answer is proved
    Read {
        /// The asset
        #[arg(long)]
        asset: Name,
        /// The account
        #[arg(long)]
        account: Name,
        #[command(flatten)]
        sending: Sending,
    },
    /// Replace the key of an account, of an asset's issuer, or of the admin
    #[command(group = clap::ArgGroup::new("whose").required(true))]
    RotateKey {
        /// The asset of the account or of the issuer
        #[arg(long)]
        asset: Option<Name>,
        /// Change the key of this account
        #[arg(long, group = "whose", requires = "asset")]
        account: Option<Name>,
        /// Change the key that issues the asset and opens its accounts
        #[arg(long, group = "whose", requires = "asset")]
        issuer: bool,
        /// Change the admin's key
        #[arg(long, group = "whose", conflicts_with = "asset")]
        admin: bool,
        #[command(flatten)]
        new: NewKey,
        #[command(flatten)]
        sending: Sending,
    },
    #[command(flatten)]
    Holds(holds::Command),
    /// Run several operations as a group: either all of them are done, or none
    #[command(subcommand)]
    Group(group::Command),
    /// Print every balance as CSV, from one snapshot. It is the operator's word, and is not proved
    Balances(Connection),
    /// Print an account's statement as CSV. It is the operator's word, and is not proved
    Statement(account_statement::Arguments),
    /// Run a CSV file of issues, transfers and retirements
    Import(import::command::Arguments),
}

impl Run for Command {
    fn run(self, Program { registry, .. }: &Program) -> Result<ExitCode> {
        let success = |()| ExitCode::SUCCESS;
        match self {
            Self::CreateAsset { asset, decimals, owner, sending } => {
                send(&sending, registry, |client| {
                    let owner = sending.owner(owner, |wallet| wallet.asset(&asset))?;
                    // After a takeover this request tells every client the old asset's decimals.
                    let may_be_old = decimals.is_none() && client.was_taken_over();
                    let is_old = may_be_old && client.home(asset_key(&asset))?.is_some();
                    ensure!(!is_old, "\"{asset}\" exists already: pass its --decimals");
                    let decimals = decimals.unwrap_or(DECIMALS);
                    Ok(Operation::CreateAsset { asset, owner, decimals })
                })
            }
            Self::Asset { asset, decimals, connection } => {
                let client = connect(&connection, registry)?;
                decimals.map_or(Ok(()), |decimals| client.state_decimals(&asset, decimals))?;
                say!("{asset} has {} decimals", client.decimals(&asset)?);
                Ok(ExitCode::SUCCESS)
            }
            Self::OpenAccount { asset, account, owner, sending } => {
                send(&sending, registry, |_| {
                    let owner = sending.owner(owner, |wallet| wallet.account(&asset, &account))?;
                    Ok(Operation::OpenAccount { asset, account, owner })
                })
            }
            Self::Issue { to, sum, sending } => send(&sending, registry, |client| {
                Ok(Operation::Issue { amount: sum.units(client)?, asset: sum.asset, to })
            }),
            Self::Transfer { from, to, sum, sending } => send(&sending, registry, |client| {
                Ok(Operation::Transfer { amount: sum.units(client)?, asset: sum.asset, from, to })
            }),
            Self::Retire { from, sum, sending } => send(&sending, registry, |client| {
                Ok(Operation::Retire { amount: sum.units(client)?, asset: sum.asset, from })
            }),
            Self::Read { asset, account, sending } => {
                send(&sending, registry, |_| Ok(Operation::Read { asset, account }))
            }
            Self::RotateKey { asset, account, new, sending, .. } => {
                send(&sending, registry, |_| {
                    Ok(Operation::RotateKey { asset, account, owner: new.public()? })
                })
            }
            Self::Holds(command) => holds::run(command, registry),
            Self::Group(command) => group::run(command, registry),
            Self::Balances(connection) => {
                balances::print(&connect(&connection, registry)?).map(success)
            }
            Self::Statement(arguments) => account_statement::run(arguments).map(success),
            Self::Import(arguments) => import::command::run(&arguments, registry).map(success),
        }
    }
}
