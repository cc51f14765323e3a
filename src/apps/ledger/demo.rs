//! The ledger's demo: a buyer pays a shop.

use anyhow::{Result, ensure};
use sumac_apps::ledger::Operation;
use sumac_framework::app::Registry;
use sumac_host::say;
use sumac_protocol::encoding::{Amount, Element};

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
    let asset = || name("EUR");
    let open = |account| {
        let owner = wallet.account(&asset(), &name(account)).public();
        Operation::OpenAccount { asset: asset(), account: name(account), owner }
    };
    let pay = |from, to, cents| {
        let (from, to, amount) = (name(from), name(to), Amount(cents));
        Operation::Transfer { asset: asset(), from, to, amount }
    };
    let send = |what: &str, operation: Operation| {
        let key = wallet.ledger_signer(&operation).unwrap_or_else(|| admin.clone());
        tell(client, (what, &operation), &key, &describe).map(|receipt| receipt.id)
    };

    let owner = wallet.asset(&asset()).public();
    send("create EUR", Operation::CreateAsset { asset: asset(), owner, decimals: 2 })?;
    // The client remembers the decimals, and shows the balances in them.
    client.decimals(&asset())?;
    for account in ["buyer", "shop", "courier"] {
        send(&format!("open {account}"), open(account))?;
    }
    let issue = Operation::Issue { asset: asset(), to: name("buyer"), amount: Amount(10_000) };
    send("issue 100.00 to buyer", issue)?;
    let payment = send("buyer pays shop 42.50", pay("buyer", "shop", 4250))?;
    send("shop pays courier 5.00", pay("shop", "courier", 500))?;
    send("buyer pays shop 80.00", pay("buyer", "shop", 8000))?;
    send("buyer pays nobody 1.00", pay("buyer", "nobody", 100))?;
    send("shop refunds buyer 2.50", pay("shop", "buyer", 250))?;
    let retire = Operation::Retire { asset: asset(), from: name("shop"), amount: Amount(3000) };
    send("shop retires 30.00", retire)?;
    send("buyer reads its balance", Operation::Read { asset: asset(), account: name("buyer") })?;
    say!("   The first payment, sent again, gets its first receipt:");
    send("buyer pays shop 42.50", pay("buyer", "shop", 4250))?;
    Ok(payment)
}
