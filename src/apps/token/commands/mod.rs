//! `bridge`: a token service and its contract.

mod contract;
pub mod holder;
pub mod service;
#[cfg(feature = "tools")]
mod test_chain;

use std::process::ExitCode;

use anyhow::Result;
use sumac_ethereum::Address;
use sumac_framework::app::Registry;

use self::contract::address;
use crate::commands::Connection;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a token service, for a contract that is still to be deployed
    Init(service::Init),
    /// Deploy a token service's contract
    Deploy(service::Deploy),
    /// Check a contract's code and keys, and show what it has settled
    Check(holder::Check),
    /// Print the Ethereum address of a key that `keygen` made
    Address(holder::Holder),
    /// Pay tokens into your account, and set its signing key
    Deposit(holder::Deposit),
    /// Print an account's balance in the service
    Balance {
        /// The account's address
        #[arg(value_parser = address)]
        account: Address,
        #[command(flatten)]
        connection: Connection,
    },
    /// Pay another account
    Transfer {
        /// The recipient's address
        #[arg(long, value_name = "ADDRESS", value_parser = address)]
        to: Address,
        #[command(flatten)]
        payment: holder::Payment,
    },
    /// Have the contract pay out of your account, once the epoch is settled
    Withdraw {
        /// The address that is paid [default: the wallet's]
        #[arg(long, value_name = "ADDRESS", value_parser = address)]
        to: Option<Address>,
        #[command(flatten)]
        payment: holder::Payment,
    },
    /// Have the contract pay out your whole account, with or without the operator's help
    Exit(holder::Exit),
    /// Collect the payouts that the contract owes you
    Claim(holder::Claim),
    /// Rebuild the service from the chain, so that you can prove its epochs yourself
    TakeOver(service::TakeOver),
    /// Print the contract's ABI
    Abi,
    /// Run a chain in memory, with a token, on which to try these commands
    #[cfg(feature = "tools")]
    TestChain(test_chain::Playground),
}

pub fn run(command: Command, registry: &Registry) -> Result<ExitCode> {
    let done = match command {
        Command::Init(arguments) => arguments.run(registry),
        Command::Deploy(arguments) => arguments.run(),
        Command::Check(arguments) => arguments.run(),
        Command::Address(arguments) => arguments.show(),
        Command::Deposit(arguments) => arguments.run(),
        Command::Balance { account, connection } => holder::show_balance(account, &connection),
        Command::Transfer { to, payment } => return payment.transfer(to, registry),
        Command::Withdraw { to, payment } => return payment.withdraw(to, registry),
        Command::Exit(arguments) => arguments.run(),
        Command::Claim(arguments) => arguments.run(),
        Command::TakeOver(arguments) => arguments.run(registry),
        Command::Abi => {
            sumac_host::say!("{}", sumac_ethereum::deployment::ABI.trim_end());
            Ok(())
        }
        #[cfg(feature = "tools")]
        Command::TestChain(arguments) => arguments.run(),
    };
    done.map(|()| ExitCode::SUCCESS)
}
