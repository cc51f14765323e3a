//! The key-value store's demo: a shop sells from its stock.

use anyhow::Result;
use sumac_apps::kv::{Access, Kv1, Operation, Value};
use sumac_framework::app::{App, Registry};
use sumac_protocol::encoding::Element;

use super::commands::describe;
use crate::commands::demo::{Cast, Demo, name, tell};

pub fn run(demo: Demo, registry: &Registry) -> Result<()> {
    demo.begin(registry)?.play(|cast| story(cast).map(Some), |_| Ok(()))
}

/// Sends the story's requests. Returns the id of one that the demo follows until it is final.
fn story(Cast { client, wallet, admin }: &Cast) -> Result<Element> {
    let key = wallet.client(&name("shop"));
    let run = |what, accesses| {
        let operation = Operation::Transact { client: name("shop"), accesses };
        tell(client, (what, &operation), &key, &describe)
    };
    let put = |value: &str, version| Access::Put {
        key: name("stock"),
        value: Value::Text(value.to_owned()),
        if_version: Some(version),
    };
    let value = Value::Text("one kettle, to be left at the side door".to_owned());
    let order = Access::Insert { key: name("order"), value };

    let register = Operation::RegisterClient { client: name("shop"), owner: key.public() };
    tell(client, ("register shop", &register), admin, &describe)?;
    let stocked = run("put stock 10", vec![put("10", 0)])?.seq;
    let sale = if client.app.name() == Kv1::NAME {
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
