//! The key-value store's demo: a shop sells from its stock.

use anyhow::Result;
use sumac_apps::kv::{self, Access, Value};
use sumac_framework::app::App;
use sumac_protocol::{encoding::Element, signature::SecretKey};
use sumac_sdk::{Client, Wallet};

use super::commands;
use crate::commands::story::{name, tell};

/// Sends the story's requests. Returns the id of one that the demo follows until it is final.
pub fn story(client: &Client, wallet: &Wallet, admin: &SecretKey) -> Result<Element> {
    let (shop, key) = (name("shop"), wallet.client(&name("shop")));
    let send = |what: &str, operation: kv::Operation, key: &SecretKey| {
        let describe = commands::describe;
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
