//! A short trading day.

use anyhow::{Context, Result};
use sumac_apps::exchange::{
    Balance, Operation,
    Side::{Buy, Sell},
    trader_key,
};
use sumac_framework::app::Registry;
use sumac_host::say;
use sumac_protocol::encoding::{Amount, Element};

use super::commands::{describe, signer};
use crate::commands::demo::{Cast, Demo, name, tell};

pub fn run(demo: Demo, registry: &Registry) -> Result<()> {
    demo.begin(registry)?.play(|cast| day(cast).map(Some), |_| Ok(()))
}

/// Returns the id of the first match, and makes the cast's client read as a party to that match.
fn day(cast: &mut Cast) -> Result<Element> {
    let Cast { client, wallet, admin } = &*cast;
    let (base, quote) = (|| name("ORE"), || name("EUR"));
    let reading_as =
        |trader| client.reading_as(trader_key(&name(trader)), &wallet.client(&name(trader)));
    let send = |what: &str, operation: Operation| {
        let key = signer(&operation).map_or_else(|| admin.clone(), |derive| derive(wallet));
        anyhow::Ok(tell(client, (what, &operation), &key, &describe)?.seq)
    };
    // What an order forces has the next sequence numbers, and no signer. Returns its first match too.
    let order = |trader, side, quantity, price| {
        let verb = if side == Buy { "bids for" } else { "offers" };
        let what = format!("{trader} {verb} {quantity} at {price}");
        let (base, quote, price, quantity) = (base(), quote(), Amount(price), Amount(quantity));
        let place = Operation::Place { trader: name(trader), base, quote, side, price, quantity };
        let seq = send(&what, place)?;
        let (mut first, mut next) = (None, seq + 1);
        for event in reading_as(trader).events(sumac_sdk::Start::Since(seq + 1), false) {
            let Some(report) = event?.report else { continue };
            if report.request.signer.is_some() || report.receipt.seq != next {
                break;
            }
            let what = if report.outcome.get("trade").is_some() { "match" } else { "refund" };
            say!("   {next:>2}    forced: {what:<28} {}", describe(client, &report)?.1);
            next += 1;
            first.get_or_insert(report.receipt.id);
        }
        anyhow::Ok((seq, first))
    };

    for asset in [base(), quote()] {
        let owner = wallet.asset(&asset).public();
        send(&format!("create {asset}"), Operation::CreateAsset { asset, owner })?;
    }
    send("open ORE/EUR", Operation::OpenMarket { base: base(), quote: quote() })?;
    for (trader, asset, amount) in [("mine", base(), 100), ("mill", quote(), 5000)] {
        let what = format!("deposit {amount} {asset} for {trader}");
        let owner = wallet.client(&name(trader)).public();
        send(&format!("register {trader}"), Operation::Register { trader: name(trader), owner })?;
        send(&what, Operation::Deposit { asset, trader: name(trader), amount: Amount(amount) })?;
    }
    order("mine", Sell, 30, 52)?;
    order("mine", Sell, 20, 50)?;
    let (dearest, _) = order("mine", Sell, 50, 60)?;
    let (_, first_match) = order("mill", Buy, 60, 55)?;
    order("mill", Buy, 40, 60)?;
    let cancel = |trader| {
        let (trader, base, quote) = (name(trader), base(), quote());
        Operation::Cancel { trader, base, quote, side: Sell, order: dearest }
    };
    send("mill cancels mine's last order", cancel("mill"))?;
    send("mine cancels it", cancel("mine"))?;
    order("mine", Sell, 4, 40)?;
    let proceeds =
        Operation::Withdraw { asset: quote(), trader: name("mine"), amount: Amount(2000) };
    send("mine withdraws 2000 EUR", proceeds)?;

    say!("   Each trader signs a read, and sees only its own:");
    for trader in ["mine", "mill"] {
        for balance in reading_as(trader).api.list("/balances", &[])? {
            let Balance { asset, free, escrowed, .. } = balance;
            say!("       {trader} has {} {asset} free, and {} in escrow", free.0, escrowed.0);
        }
    }
    cast.client = reading_as("mill");
    first_match.context("the bid did not trade")
}
