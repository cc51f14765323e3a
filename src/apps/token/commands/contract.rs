//! The flags that name a contract, and the reading of addresses.

use anyhow::{Result, anyhow};
use sumac_ethereum::{Address, Bridge, Node};

#[derive(clap::Args)]
#[command(next_help_heading = "The chain")]
pub struct Contract {
    /// The URL of an Ethereum node's JSON-RPC interface
    #[arg(long, env = "SUMAC_ETHEREUM_RPC", hide_env_values = true, value_name = "URL")]
    pub ethereum_rpc: String,
    /// The bridge's address
    #[arg(long, env = "SUMAC_CONTRACT", value_name = "ADDRESS", value_parser = address)]
    pub contract: Address,
}

impl Contract {
    pub fn open(&self) -> Result<Bridge> {
        Ok(Bridge::open(&Node::new(&self.ethereum_rpc), self.contract)?)
    }
}

/// An address in mixed case carries a checksum (EIP-55), and has to match it.
pub fn address(text: &str) -> Result<Address> {
    let address: Address = text.parse().map_err(|_| anyhow!("expected 40 hex digits"))?;
    let digits = &text[text.len() - 40..];
    let is_plain = digits == digits.to_lowercase() || digits == digits.to_uppercase();
    anyhow::ensure!(is_plain || address.to_string().ends_with(digits), "its checksum is wrong");
    Ok(address)
}
