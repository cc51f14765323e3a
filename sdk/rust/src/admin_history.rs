//! The admin's requests that bear on assets' decimals. Nothing here checks their receipts.

use std::collections::HashMap;

use sumac_apps::ledger::{Operation, asset_key};
use sumac_protocol::{name::Name, signature::PublicKey};
use sumac_wire::ReceiptReport;

use crate::Result;

#[derive(Default)]
pub(crate) struct AdminHistory {
    /// Each asset's name, decimals and `create_asset`, by the key of the asset's record.
    pub creations: HashMap<[u8; 32], (Name, u8, ReceiptReport)>,
    /// Each new key of the admin, in order.
    pub rotations: Vec<(PublicKey, ReceiptReport)>,
}

impl AdminHistory {
    /// Picks those requests out of all the admin's `reports`.
    pub fn read(
        reports: impl Iterator<Item = Result<ReceiptReport>>,
        taken_over: bool,
    ) -> Result<Self> {
        let mut history = Self::default();
        for report in reports {
            let report = report?;
            match serde_json::from_str(report.request.operation.get()) {
                Ok(Operation::RotateKey { asset: None, account: None, owner }) => {
                    history.rotations.push((owner, report));
                }
                // A takeover loses the request that took effect. The first attempt to repeat it counts.
                Ok(Operation::CreateAsset { asset, decimals, .. })
                    if taken_over || report.outcome["result"] == "ok" =>
                {
                    let record = asset_key(&asset).to_bytes_be();
                    let first = history.creations.get(&record);
                    if first.is_none_or(|(.., first)| report.receipt.seq < first.receipt.seq) {
                        history.creations.insert(record, (asset, decimals, report));
                    }
                }
                _ => {}
            }
        }
        history.rotations.sort_by_key(|(_, report)| report.receipt.seq);
        Ok(history)
    }
}
