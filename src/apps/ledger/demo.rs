//! The ledger's demo: a buyer pays a shop.

use anyhow::Result;
use sumac_apps::ledger::Operation;
use sumac_host::say;
use sumac_protocol::{
    encoding::{Amount, Element},
    signature::SecretKey,
};
use sumac_sdk::{Client, Wallet};

use super::commands;
use crate::commands::story::{name, tell};

/// Sends the story's requests. Returns the id of one that the demo follows until it is final.
pub fn story(client: &Client, wallet: &Wallet, admin: &SecretKey) -> Result<Element> {
    let asset = || name("EUR");
    let open = |account| {
        let owner = wallet.account(&asset(), &name(account)).public();
        Operation::OpenAccount { asset: asset(), account: name(account), owner }
    };
    let pay = |from, to, cents| Operation::Transfer {
        asset: asset(),
        from: name(from),
        to: name(to),
        amount: Amount(cents),
    };
    let send = |what: &str, operation: Operation| {
        let key = wallet.ledger_signer(&operation).unwrap_or_else(|| admin.clone());
        let describe = |report: &_| {
            client.decimals(&asset())?;
            commands::describe(client, &operation, report)
        };
        Ok::<_, anyhow::Error>(tell(client, (what, &operation), &key, describe)?.receipt.id)
    };

    let owner = wallet.asset(&asset()).public();
    send("create EUR", Operation::CreateAsset { asset: asset(), owner, decimals: 2 })?;
    for account in ["buyer", "shop", "courier"] {
        send(&format!("open {account}"), open(account))?;
    }
    send(
        "issue 100.00 to buyer",
        Operation::Issue { asset: asset(), to: name("buyer"), amount: Amount(10_000) },
    )?;
    let payment = send("buyer pays shop 42.50", pay("buyer", "shop", 4250))?;
    send("shop pays courier 5.00", pay("shop", "courier", 500))?;
    send("buyer pays shop 80.00", pay("buyer", "shop", 8000))?;
    send("buyer pays nobody 1.00", pay("buyer", "nobody", 100))?;
    send("shop refunds buyer 2.50", pay("shop", "buyer", 250))?;
    send(
        "shop retires 30.00",
        Operation::Retire { asset: asset(), from: name("shop"), amount: Amount(3000) },
    )?;
    send("buyer reads its balance", Operation::Read { asset: asset(), account: name("buyer") })?;
    say!("   The first payment, sent again, gets its first receipt:");
    send("buyer pays shop 42.50", pay("buyer", "shop", 4250))?;
    Ok(payment)
}
