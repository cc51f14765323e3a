//! An asset's decimals, as far as an exported receipt proves them.

use serde_json::Value;
use sumac_apps::{
    ledger::{Ledger, Operation},
    payments::Payments,
};
use sumac_framework::app::{AnyApp, App, ReceiptReport};
use sumac_protocol::name::Name;
use sumac_verdict::Examined;

use super::wording::action;

/// Returns the asset that a report's request concerns, if assets have decimals in `app`.
pub fn asset_of(app: &dyn AnyApp, report: &ReceiptReport) -> Option<Name> {
    let operation: Value = serde_json::from_str(report.request.operation.get()).ok()?;
    let asset = action(&operation)?.get("asset")?.as_str()?.parse().ok();
    asset.filter(|_| [Ledger::NAME, Payments::NAME].contains(&app.name()))
}

/// The decimals with which `origin` shows that `asset` was created, or why it is not what it claims.
///
/// Each request has to be signed by the admin's key of its time, starting from the charter's. A creation
/// that was refused shows no decimals.
pub(super) fn decimals(
    origin: &[ReceiptReport],
    asset: Option<&Name>,
    Examined { authority, app, standing, .. }: &Examined,
) -> Result<Option<u8>, String> {
    let (mut admin, mut last) = (standing.bookmark.genesis.charter.admin, 0);
    for (index, report) in origin.iter().enumerate() {
        let seq = report.receipt.seq;
        let wrong =
            |why: &str| format!("request {seq}, which is to show the asset's decimals, {why}");
        report.check(authority, *app).map_err(|error| wrong(&format!("fails: {error}")))?;
        if report.request.signer != Some(admin) || seq <= last {
            return Err(wrong("is not the admin's next"));
        }
        let (is_done, is_last) =
            (app.refusal(&report.outcome).is_none(), index + 1 == origin.len());
        // A bank writes these two operations as the ledger does.
        match serde_json::from_str(report.request.operation.get()) {
            Ok(Operation::RotateKey { asset: None, account: None, owner }) if !is_last => {
                admin = if is_done { owner } else { admin };
            }
            Ok(Operation::CreateAsset { asset: created, decimals, .. })
                if is_last && asset == Some(&created) =>
            {
                return Ok(is_done.then_some(decimals));
            }
            _ => return Err(wrong("is about something else")),
        }
        last = seq;
    }
    Ok(None)
}
