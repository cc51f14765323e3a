//! A short trading day.

use anyhow::{Context, Result};
use sumac_apps::exchange::{
    Balance, Operation,
    Side::{Buy, Sell},
    trader_key,
};
use sumac_framework::app::Registry;
use sumac_host::say;
use sumac_protocol::encoding::Element;
use sumac_sdk::exchange::{cancel, create_asset, deposit, open_market, place, register, withdraw};

use super::commands::{describe, signer};
use crate::commands::demo::{Cast, Demo, name, tell};

const MARKET: (&str, &str) = ("ORE", "EUR");

pub fn run(demo: Demo, registry: &Registry) -> Result<()> {
    demo.begin(registry)?.play(|cast| day(cast).map(Some), |_| Ok(()))
}

/// Returns the id of the first match, and makes the cast's client read as a party to that match.
fn day(cast: &mut Cast) -> Result<Element> {
    let Cast { client, wallet, admin } = &*cast;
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
        let seq = send(&what, place(trader, MARKET, side, quantity, price)?)?;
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

    for asset in ["ORE", "EUR"] {
        let custodian = wallet.asset(&name(asset)).public();
        send(&format!("create {asset}"), create_asset(asset, custodian)?)?;
    }
    send("open ORE/EUR", open_market(MARKET)?)?;
    for (trader, asset, amount) in [("mine", "ORE", 100), ("mill", "EUR", 5000)] {
        let owner = wallet.client(&name(trader)).public();
        send(&format!("register {trader}"), register(trader, owner)?)?;
        send(&format!("deposit {amount} {asset} for {trader}"), deposit(trader, asset, amount)?)?;
    }
    order("mine", Sell, 30, 52)?;
    order("mine", Sell, 20, 50)?;
    let (dearest, _) = order("mine", Sell, 50, 60)?;
    let (_, first_match) = order("mill", Buy, 60, 55)?;
    order("mill", Buy, 40, 60)?;
    send("mill cancels mine's last order", cancel("mill", MARKET, Sell, dearest)?)?;
    send("mine cancels it", cancel("mine", MARKET, Sell, dearest)?)?;
    order("mine", Sell, 4, 40)?;
    send("mine withdraws 2000 EUR", withdraw("mine", "EUR", 2000)?)?;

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
