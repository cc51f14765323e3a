//! `bridge test-chain`.

use std::{thread, time::Duration};

use anyhow::{Context, Result};
use sumac_ethereum::{
    Address,
    testing::{CHAIN_ID, Fork, TestChain},
};
use sumac_host::say;

use super::contract::address;

/// What the test chain gives each address.
const TEST_FUNDS: u128 = 1_000_000;

#[derive(clap::Args)]
pub struct Playground {
    /// The port to listen on, at 127.0.0.1. Port 0 picks a free one
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// Give these addresses 1000000 of the token each
    #[arg(long, value_name = "ADDRESS,..", value_delimiter = ',', value_parser = address)]
    fund: Vec<Address>,
    /// Follow the rules of Ethereum's Glamsterdam fork instead of the Osaka fork
    #[arg(long)]
    glamsterdam: bool,
}

impl Playground {
    pub fn run(&self) -> Result<()> {
        let chain = TestChain::start(self.port).context("cannot listen")?;
        chain.set_fork(if self.glamsterdam { Fork::Glamsterdam } else { Fork::Osaka });
        let token = chain.create_token()?;
        self.fund.iter().try_for_each(|&holder| chain.mint(token, holder, TEST_FUNDS))?;
        say!("Chain {CHAIN_ID} is at {}, with the token {token}", chain.url());
        say!(
            "Every address starts with 1000 ether, every block is final, and all is lost when this stops."
        );
        loop {
            thread::sleep(Duration::from_secs(1));
            chain.mine(1);
        }
    }
}
