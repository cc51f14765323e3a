//! `bridge`: a token service and its contract.

mod holder;
mod service;
#[cfg(feature = "tools")]
mod test_chain;

use std::{path::Path, process::ExitCode};

use anyhow::{Context, Result, anyhow};
use sumac_ethereum::{Address, Bridge, Node, Wallet};
use sumac_framework::app::Registry;

use crate::commands::connection::read_secret;

pub use holder::describe;
pub use service::{found, take_over};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a token service, for a contract that is still to be deployed
    Init(service::Init),
    /// Deploy that contract
    Deploy(service::Deploy),
    /// Check a contract's code and keys, and show what it has settled
    Check(holder::Check),
    /// Print the Ethereum address of a key that `keygen` made
    Address(holder::Holder),
    /// Pay tokens into your account, and set its signing key
    Deposit(holder::Deposit),
    /// Show an account in the service
    Balance(holder::Balance),
    /// Pay another account
    Transfer(holder::Transfer),
    /// Have the contract pay out of your account, once the epoch is settled
    Withdraw(holder::Withdraw),
    /// Have it pay out your whole account, whatever the operator wants
    Exit(holder::Exit),
    /// Collect what it owes
    Claim(holder::Claim),
    /// Rebuild the service from the chain, to prove for it yourself
    TakeOver(service::TakeOver),
    /// Print the contract's ABI
    Abi,
    /// Run a chain in memory, with a token, to try all this on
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
        Command::Balance(arguments) => arguments.run(),
        Command::Transfer(arguments) => return arguments.run(registry),
        Command::Withdraw(arguments) => return arguments.run(registry),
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

/// Which contract.
#[derive(clap::Args)]
#[command(next_help_heading = "The chain")]
struct Contract {
    /// An Ethereum node's JSON-RPC
    #[arg(long, env = "SUMAC_ETHEREUM_RPC", hide_env_values = true, value_name = "URL")]
    ethereum_rpc: String,
    /// The bridge's address
    #[arg(long, env = "SUMAC_CONTRACT", value_name = "ADDRESS", value_parser = address)]
    contract: Address,
}

impl Contract {
    fn open(&self) -> Result<Bridge> {
        Ok(Bridge::open(&Node::new(&self.ethereum_rpc), self.contract)?)
    }
}

/// An address in mixed case carries a checksum (EIP-55), and has to match it.
fn address(text: &str) -> Result<Address> {
    let address: Address = text.parse().map_err(|_| anyhow!("expected 40 hex digits"))?;
    let digits = &text[text.len() - 40..];
    let is_plain = digits == digits.to_lowercase() || digits == digits.to_uppercase();
    anyhow::ensure!(is_plain || address.to_string().ends_with(digits), "its checksum is wrong");
    Ok(address)
}

fn read_wallet(path: &Path) -> Result<Wallet> {
    Wallet::new(read_secret(path)?.expose()).with_context(|| path.display().to_string())
}
