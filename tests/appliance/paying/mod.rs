//! Nobody pays twice or the wrong amount, whatever the network loses and the operator says.

mod decimals;
mod keys;
mod outbox;
mod rivals;
mod snapshots;

const PAY: &str = "transfer --asset EUR --from alice --to bob --amount";
