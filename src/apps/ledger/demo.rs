//! The ledger's demo: a buyer pays a shop.

use anyhow::{Result, ensure};
use sumac_framework::app::Registry;
use sumac_host::say;
use sumac_protocol::encoding::Element;
use sumac_sdk::ledger::{Operation, create_asset, issue, open_account, read, retire, transfer};

use super::{
    balances,
    import::{self, Keys, Plan, Settings, Table},
    request::{DECIMALS, describe},
};
use crate::commands::demo::{Cast, Demo, name, tell};

pub fn run(mut demo: Demo, registry: &Registry) -> Result<()> {
    let table = take_input(&mut demo)?;
    let stage = demo.begin(registry)?;
    let send = |cast: &mut Cast| {
        let Some(table) = &table else { return story(cast).map(Some) };
        let keys = Keys { wallet: cast.wallet.clone(), admin: Some(cast.admin.clone()) };
        import::send(Plan::new(&cast.client, table, Settings::default())?, &keys)?
            .print(table.len());
        Ok(None)
    };
    stage.play(send, |client| balances::save(&[client], &stage.dir))
}

/// Reads and checks the file of `--input`, if there is one.
pub fn take_input(demo: &mut Demo) -> Result<Option<Table>> {
    let Some(file) = demo.input.take() else { return Ok(None) };
    let table = import::command::read(&file)?;
    ensure!(!table.is_empty(), "the input has no rows");
    table.check_alone(DECIMALS)?;
    Ok(Some(table))
}

/// Sends the story's requests. Returns the id of one that the demo follows until it is final.
fn story(Cast { client, wallet, admin }: &Cast) -> Result<Element> {
    let send = |what: &str, operation: Operation| {
        let key = wallet.ledger_signer(&operation).unwrap_or_else(|| admin.clone());
        tell(client, (what, &operation), &key, &describe).map(|receipt| receipt.id)
    };

    let euro = name("EUR");
    send("create EUR", create_asset("EUR", wallet.asset(&euro).public(), 2)?)?;
    // The client remembers the decimals, and shows the balances in them.
    client.decimals(&euro)?;
    for account in ["buyer", "shop", "courier"] {
        let owner = wallet.account(&euro, &name(account)).public();
        send(&format!("open {account}"), open_account("EUR", account, owner)?)?;
    }
    send("issue 100.00 to buyer", issue("EUR", "buyer", 10_000)?)?;
    let payment = send("buyer pays shop 42.50", transfer("EUR", "buyer", "shop", 4250)?)?;
    send("shop pays courier 5.00", transfer("EUR", "shop", "courier", 500)?)?;
    send("buyer pays shop 80.00", transfer("EUR", "buyer", "shop", 8000)?)?;
    send("buyer pays nobody 1.00", transfer("EUR", "buyer", "nobody", 100)?)?;
    send("shop refunds buyer 2.50", transfer("EUR", "shop", "buyer", 250)?)?;
    send("shop retires 30.00", retire("EUR", "shop", 3000)?)?;
    send("buyer reads its balance", read("EUR", "buyer")?)?;
    say!("   The first payment, sent again, gets its first receipt:");
    send("buyer pays shop 42.50", transfer("EUR", "buyer", "shop", 4250)?)?;
    Ok(payment)
}
