//! What a holder of the token does, on the chain and in the service.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use sumac_apps::token::{self, Account, Operation, Outcome, Token, Verdict};
use sumac_auditor::TrustArguments;
use sumac_ethereum::{
    Address, B256, Bridge, BridgePosition, ChainError, Deposited, Node, Receipt, Sender, U256,
    Wallet, abi, deployment,
};
use sumac_framework::app::{App, Registry};
use sumac_host::{output, remark, say, state::StateFolder};
use sumac_protocol::{
    encoding::{Amount, DecodeError, Element},
    signature::PublicKey,
    verifier::Authority,
};
use sumac_sdk::Client;
use sumac_verdict::Grounds;
use sumac_wire::ReceiptReport;

use super::contract::{Contract, address};
use crate::commands::{Connection, Showing, TermsArguments, read_key, read_secret, tense};

fn amount(text: &str) -> Result<Amount, DecodeError> {
    text.to_owned().try_into()
}

fn account(address: Address) -> token::Address {
    token::Address(address.into())
}

fn mined(Receipt { transaction_hash, gas_used, .. }: Receipt) -> String {
    format!("transaction {transaction_hash}, {gas_used} gas")
}

#[derive(clap::Args)]
pub struct Holder {
    /// Your Ethereum private key, as 64 hex digits
    #[arg(long, env = "SUMAC_WALLET", value_name = "FILE")]
    wallet: PathBuf,
}

impl Holder {
    fn read(&self) -> Result<Wallet> {
        let secret = read_secret(&self.wallet)?;
        Wallet::new(secret.expose()).with_context(|| self.wallet.display().to_string())
    }

    pub fn show(&self) -> Result<()> {
        say!("{}", self.read()?.address());
        Ok(())
    }
}

/// How a holder's transactions are sent.
#[derive(clap::Args)]
struct Transacting {
    /// Replace a waiting transaction of the wallet even if it was sent from elsewhere
    #[arg(long)]
    replace: bool,
}

impl Transacting {
    /// A sender whose journal is in the user's state folder, so that a second run finishes the first.
    fn sender(&self, node: &Node, wallet: &Wallet, service: Element) -> Result<Sender> {
        let folder = StateFolder::of_user()?.service(service).folder("ethereum");
        let sender = Sender::new(node, wallet).with_journal(folder)?;
        Ok(sender.replacing_unlisted(self.replace).telling(|notice| remark!("{notice}")))
    }
}

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    trust: TrustArguments,
    #[command(flatten)]
    contract: Contract,
}

impl Check {
    /// The bridge, if its code is this build's and its keys are trusted.
    fn open(&self) -> Result<Bridge> {
        let (trust, bridge) = (self.trust.read()?, self.contract.open()?);
        let authority = Authority::new(&bridge.genesis, &[], &trust)
            .map_err(|fault| anyhow!("the contract's service is not trusted: {fault}"))?;
        let keys = [&bridge.genesis.keys].into_iter();
        if let Some(doubt) = Grounds::default().doubt_keys(&trust, keys, &authority)? {
            bail!("the contract's service is not trusted: {doubt}");
        }
        deployment::require_time(&bridge.genesis.keys, bridge.anchor.timeout_seconds)?;
        Ok(bridge)
    }

    pub fn run(&self) -> Result<()> {
        let bridge = self.open()?;
        let (anchor, service) = (bridge.anchor, bridge.genesis.service);
        let BridgePosition { epochs, requests, entries, payouts, .. } = bridge.position()?;
        say!("It is the bridge of the service {service}, on chain {}.", anchor.chain);
        say!("   token  {}, of which it holds {}", anchor.token, bridge.balance(anchor.contract)?);
        say!("operator  {}, with a timeout of {} s", anchor.operator, anchor.timeout_seconds);
        say!(" settled  {epochs} epochs, {requests} requests, {payouts} payouts");
        let waiting = bridge.view(&abi::queuedCall {})?.saturating_sub(U256::from(entries));
        let waited = bridge.view(&abi::waitedCall { index: U256::from(entries) })?;
        say!("   queue  {waiting} entries wait, the oldest for {waited} s");
        let is_open = bridge.view(&abi::is_openCall {})?;
        say!("{} may settle the next epoch.", if is_open { "Anyone" } else { "Only the operator" });
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Deposit {
    /// The amount, in the token's smallest unit. A deposit of 0 only sets the signing key
    #[arg(value_parser = amount)]
    amount: Amount,
    #[command(flatten)]
    holder: Holder,
    /// The key that signs for the account from then on [default: one derived from the wallet]
    #[arg(long, value_name = "KEY")]
    owner: Option<PublicKey>,
    /// Leave the account's key as it is
    #[arg(long, conflicts_with = "owner")]
    keep_owner: bool,
    /// Make a new deposit, although the node cannot say whether this earlier transaction was mined
    #[arg(long, value_name = "HASH")]
    forget: Option<B256>,
    #[command(flatten)]
    transacting: Transacting,
    #[command(flatten)]
    check: Check,
}

impl Deposit {
    pub fn run(&self) -> Result<()> {
        let (wallet, bridge, amount) = (self.holder.read()?, self.check.open()?, self.amount.0);
        let (from, own) = (wallet.address(), wallet.signing_key(bridge.genesis.service).public());
        let owner = (!self.keep_owner).then(|| self.owner.unwrap_or(own));
        let mut sender = self.transacting.sender(&bridge.node, &wallet, bridge.genesis.service)?;
        self.forget.map_or(Ok(()), |hash| sender.forget(hash))?;
        let Deposited { receipt, is_repeat, .. } = match bridge.deposit(&mut sender, amount, owner)
        {
            Err(error @ ChainError::Unaccounted(hash)) => bail!(
                "{error}. Look at the wallet's transactions. To deposit anew, add --forget {hash}"
            ),
            deposited => deposited?,
        };
        if is_repeat {
            say!("An earlier run began this deposit, so no second one is made.");
        }
        let hash = receipt.transaction_hash;
        let how = mined(receipt);
        say!("Queued {amount} for {from}, to be credited once its block is final: {how}");
        // A user who has not been told will run the command again, and must get this deposit back.
        if output::lost().is_none() {
            sender.forget(hash)?;
        }
        Ok(())
    }
}

/// Prints the balance that an account has in the service.
pub fn show_balance(account: Address, connection: &Connection) -> Result<()> {
    let api = connection.with_bearer("app.token")?;
    let found: Option<Account> = api.find("/account", &[("account", &account.to_string())])?;
    say!("{}", found.map_or(0, |account| account.balance.0));
    Ok(())
}

/// A signed request of the wallet's account.
#[derive(clap::Args)]
pub struct Payment {
    /// The amount, in the token's smallest unit
    #[arg(value_parser = amount)]
    amount: Amount,
    #[command(flatten)]
    holder: Holder,
    /// The account's signing key [default: the one derived from the wallet]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    terms: TermsArguments,
    #[command(flatten)]
    connection: Connection,
}

impl Payment {
    pub fn transfer(&self, to: Address, registry: &Registry) -> Result<ExitCode> {
        self.send(registry, |from, amount| Operation::Transfer { from, to: account(to), amount })
    }

    pub fn withdraw(&self, to: Option<Address>, registry: &Registry) -> Result<ExitCode> {
        let to = |from| to.map_or(from, account);
        self.send(registry, |from, amount| Operation::Withdraw { from, to: to(from), amount })
    }

    fn send(
        &self,
        registry: &Registry,
        operation: impl FnOnce(token::Address, Amount) -> Operation,
    ) -> Result<ExitCode> {
        let (wallet, client) = (self.holder.read()?, self.connection.client(registry)?);
        ensure!(client.app.name() == Token::NAME, "the service runs {}", client.app.name());
        let derived = || Ok(wallet.signing_key(client.service));
        let key = self.key.as_deref().map_or_else(derived, read_key)?;
        let operation = operation(account(wallet.address()), self.amount);
        self.showing.show(&client, self.terms.run(&client, &operation, &key)?, &describe)
    }
}

/// Whether a request was done, and what came of it.
pub fn describe(_: &Client, report: &ReceiptReport) -> Result<(bool, String)> {
    let Outcome { result, balance: Amount(balance), paid_out, .. } =
        Outcome::deserialize(&report.outcome)?;
    let is = tense(report, "is", "was");
    let text = match (result, paid_out.0) {
        (Verdict::Ok, 0) => format!("ok; the balance {is} {balance}"),
        (Verdict::Ok, paid) => format!("ok; the balance {is} {balance}, and {paid} {is} paid out"),
        (Verdict::InsufficientFunds, _) => format!("refused: the balance {is} only {balance}"),
        _ => "refused: the recipient's balance would be too large".to_owned(),
    };
    Ok((result == Verdict::Ok, text))
}

#[derive(clap::Args)]
pub struct Exit {
    #[command(flatten)]
    holder: Holder,
    #[command(flatten)]
    transacting: Transacting,
    #[command(flatten)]
    contract: Contract,
}

impl Exit {
    pub fn run(&self) -> Result<()> {
        let (wallet, node) = (self.holder.read()?, Node::new(&self.contract.ethereum_rpc));
        let contract = self.contract.contract;
        // An exit gives the contract nothing, so a node without history must not stand in its way.
        match deployment::read(&node, contract) {
            Err(error @ (ChainError::Pruned(_) | ChainError::Refused(_))) => {
                remark!("The contract's code is not checked, because {error}");
            }
            checked => _ = checked?,
        }
        let service = abi::element(node.view(contract, &abi::SERVICECall {})?)?;
        let timeout = node.view(contract, &abi::TIMEOUTCall {})?;
        let mut sender = self.transacting.sender(&node, &wallet, service)?;
        let receipt = sender.call(contract, &abi::exitCall {})?;
        say!("Queued the exit of {}: {}", wallet.address(), mined(receipt));
        say!(
            "Claim it once it is settled. If it is not within {timeout} s, anyone may prove it: see `sumac bridge take-over`."
        );
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Claim {
    #[command(flatten)]
    holder: Holder,
    /// Claim the payouts of this address instead. The tokens go to that address
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    to: Option<Address>,
    /// Only list what is owed
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    transacting: Transacting,
    #[command(flatten)]
    contract: Contract,
}

impl Claim {
    pub fn run(&self) -> Result<()> {
        let (wallet, bridge) = (self.holder.read()?, self.contract.open()?);
        let to = self.to.unwrap_or(wallet.address());
        let owed = bridge.unclaimed(to)?;
        if owed.payouts.is_empty() {
            owed.require_whole()?;
            say!("Nothing that is settled is owed to {to}.");
            return Ok(());
        }
        let sender = || self.transacting.sender(&bridge.node, &wallet, bridge.genesis.service);
        let mut sender = (!self.list).then(sender).transpose()?;
        for payout in &owed.payouts {
            let how = match &mut sender {
                None => "not claimed".to_owned(),
                Some(sender) => mined(sender.call(bridge.anchor.contract, &payout.claim())?),
            };
            say!("Payout {} of {} to {to}: {how}", payout.number, payout.amount);
        }
        Ok(owed.require_whole()?)
    }
}
