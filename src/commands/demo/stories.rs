//! The requests that a demo sends when it is given none. Each story returns one to follow.

use anyhow::Result;
use serde::Serialize;
use sumac_auditor::say;
use sumac_circuits::{
    app::{App, Terms},
    apps::{
        kv::{self, Access, Value},
        ledger::Operation,
    },
};
use sumac_protocol::{
    encoding::{Amount, Element},
    name::Name,
    signature::SecretKey,
};
use sumac_prover_daemon::wire::ReceiptReport;

use crate::{client::Client, commands, wallet::Wallet};

pub(super) fn name(text: &str) -> Name {
    text.parse().expect("a name")
}

/// Sends `operation` under the reference `what`, and tells of it.
pub(super) fn tell<O: Serialize>(
    client: &Client,
    (what, operation): (&str, &O),
    key: &SecretKey,
    describe: impl Fn(&ReceiptReport) -> Result<(bool, String)>,
) -> Result<ReceiptReport> {
    let terms = Terms { reference: Some(name(what)), ..Terms::default() };
    let report = client.run(operation, terms, key)?;
    say!("   {:>2}  {what:<38} {}", report.receipt.seq, describe(&report)?.1);
    Ok(report)
}

pub fn ledger(client: &Client, wallet: &Wallet, admin: &SecretKey) -> Result<Element> {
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
            commands::ledger::describe(client, &operation, report)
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

pub fn key_value(client: &Client, wallet: &Wallet, admin: &SecretKey) -> Result<Element> {
    let (shop, key) = (name("shop"), wallet.client(&name("shop")));
    let send = |what: &str, operation: kv::Operation, key: &SecretKey| {
        let describe = commands::kv::describe;
        Ok::<_, anyhow::Error>(tell(client, (what, &operation), key, describe)?.receipt)
    };
    let run = |what, accesses| {
        send(what, kv::Operation::Transact { client: shop.clone(), accesses }, &key)
    };
    let text = |value: &str| Value::Text(value.to_owned());
    let put = |value, version| Access::Put {
        key: name("stock"),
        value: text(value),
        if_version: Some(version),
    };
    let order = Access::Insert {
        key: name("order"),
        value: text("one kettle, to be left at the side door"),
    };

    send(
        "register shop",
        kv::Operation::RegisterClient { client: shop.clone(), owner: key.public() },
        admin,
    )?;
    let stocked = run("put stock 10", vec![put("10", 0)])?.seq;
    let sale = if client.app.name() == kv::Kv1::NAME {
        run("insert an order", vec![order])?;
        run("put stock 9, if unchanged", vec![put("9", stocked)])?
    } else {
        run("sell one, if stock is unchanged", vec![put("9", stocked), order])?
    };
    run("sell again, from the same reading", vec![put("9", stocked)])?;
    run("get the order", vec![Access::Get { key: name("order"), if_version: None }])?;
    run("delete the order", vec![Access::Delete { key: name("order"), if_version: None }])?;
    Ok(sale.id)
}
