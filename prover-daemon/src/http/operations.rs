//! The routes that need the admin token.

use axum::Json;
use sumac_wire::{Code, EpochReport, Problem, Proving};
use utoipa_axum::routes;

use super::api::{Api, Call, Routes};
use crate::server::extract::Text;

/// The most epochs that may be sealed and not closed. Each holds room on the disk: a snapshot under
/// protocol 1, and its attempt and its changes to the tree under protocol 2.
const MAX_UNCLOSED_EPOCHS: u64 = 8;

pub(super) fn routes() -> Routes {
    Routes::default().routes(routes!(seal)).routes(routes!(proving))
}

/// Seal the open epoch
///
/// If it has no request, nothing is sealed. Either way the answer is the latest sealed epoch, which
/// holds every request that had a receipt, or `null` if there has been none.
#[utoipa::path(post, path = "/seal", security(("admin_token" = [])),
    responses((status = 200, description = "The latest sealed epoch", body = Option<EpochReport>)))]
async fn seal(Call { api, .. }: Call) -> Result<Json<Option<EpochReport>>, Problem> {
    let seal = |api: &Api| {
        let service = &api.service;
        let closed = service.marks(|marks| marks.epochs_closed);
        let position = service.store.position();
        if position.epoch > closed + MAX_UNCLOSED_EPOCHS && position.seq > position.last_seal + 1 {
            let detail = format!("{MAX_UNCLOSED_EPOCHS} epochs are not yet closed");
            return Err(Code::Backlog.because(detail));
        }
        let latest = service.seal()?.map_or(0, |seal| seal.epoch);
        Ok(service.epoch_report(latest)?)
    };
    api.private(seal).await.map(Json)
}

/// Pause or resume proving
#[utoipa::path(put, path = "/proving", request_body = Proving, security(("admin_token" = [])),
    responses((status = 200, description = "The new setting", body = Proving)))]
async fn proving(Call { api, .. }: Call, body: Text<1024>) -> Result<Json<Proving>, Problem> {
    let proving: Proving = body.json()?;
    api.service.mark(|marks| marks.paused = proving.paused);
    Ok(Json(proving))
}
