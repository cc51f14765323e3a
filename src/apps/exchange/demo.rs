//! A short trading day.

use anyhow::{Context, Result};
use sumac_apps::exchange::{
    Balance, Operation,
    Side::{Buy, Sell},
    trader_key,
};
use sumac_host::say;
use sumac_protocol::{
    encoding::{Amount, Element},
    signature::SecretKey,
};
use sumac_sdk::{Client, Wallet};

use crate::{
    apps::exchange::commands::{describe, signer},
    commands::story::{name, tell},
};

/// Returns the first match, and a client that reads as a party to it.
pub fn day(client: &Client, wallet: &Wallet, admin: &SecretKey) -> Result<(Client, Element)> {
    let (base, quote) = (|| name("ORE"), || name("EUR"));
    let reading_as =
        |trader| client.reading_as(trader_key(&name(trader)), &wallet.client(&name(trader)));
    let send = |what: &str, operation: Operation| {
        let key = signer(&operation).map_or_else(|| admin.clone(), |derive| derive(wallet));
        anyhow::Ok(tell(client, (what, &operation), &key, describe)?.receipt.seq)
    };
    // What an order forces has the next sequence numbers, and no signer. Returns its first match too.
    let order = |trader, side, quantity, price| {
        let what = format!(
            "{trader} {} {quantity} at {price}",
            if side == Buy { "bids for" } else { "offers" }
        );
        let (price, quantity) = (Amount(price), Amount(quantity));
        let seq = send(
            &what,
            Operation::Place {
                trader: name(trader),
                base: base(),
                quote: quote(),
                side,
                price,
                quantity,
            },
        )?;
        let (mut first, mut next) = (None, seq + 1);
        for event in reading_as(trader).events(sumac_sdk::Start::Since(seq + 1), false) {
            let Some(report) = event?.report else { continue };
            if report.request.signer.is_some() || report.receipt.seq != next {
                break;
            }
            next += 1;
            let what = if report.outcome.get("trade").is_some() { "match" } else { "refund" };
            say!(
                "   {:>2}    {:<36} {}",
                report.receipt.seq,
                format!("forced: {what}"),
                describe(&report)?.1
            );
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
        let (what, owner) = (
            format!("deposit {amount} {asset} for {trader}"),
            wallet.client(&name(trader)).public(),
        );
        send(&format!("register {trader}"), Operation::Register { trader: name(trader), owner })?;
        send(&what, Operation::Deposit { asset, trader: name(trader), amount: Amount(amount) })?;
    }
    order("mine", Sell, 30, 52)?;
    order("mine", Sell, 20, 50)?;
    let (dearest, _) = order("mine", Sell, 50, 60)?;
    let (_, first_match) = order("mill", Buy, 60, 55)?;
    order("mill", Buy, 40, 60)?;
    let cancel = |trader| Operation::Cancel {
        trader: name(trader),
        base: base(),
        quote: quote(),
        side: Sell,
        order: dearest,
    };
    send("mill cancels mine's last order", cancel("mill"))?;
    send("mine cancels it", cancel("mine"))?;
    order("mine", Sell, 4, 40)?;
    let proceeds =
        Operation::Withdraw { asset: quote(), trader: name("mine"), amount: Amount(2000) };
    send("mine withdraws 2000 EUR", proceeds)?;

    say!("   Each trader signs a read, and sees only its own:");
    for trader in ["mine", "mill"] {
        for Balance { asset, free, escrowed, .. } in
            reading_as(trader).api.list("/balances", &[])?
        {
            say!("       {trader} has {} {asset} free, and {} in escrow", free.0, escrowed.0);
        }
    }
    Ok((reading_as("mill"), first_match.context("the bid did not trade")?))
}
