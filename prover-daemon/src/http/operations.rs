//! The routes that need the admin token.

use axum::{Json, extract::State};
use sumac_wire::{Code, EpochReport, Problem, Proving};

use super::{
    Shared,
    extract::{Text, json},
};
use crate::epochs::MAX_UNCLOSED_EPOCHS;

/// Seal the open epoch
///
/// If it has no request, nothing is sealed. Either way the answer is the latest sealed epoch, which
/// holds every request that had a receipt, or `null` if there has been none.
#[utoipa::path(post, path = "/v1/seal", security(("admin_token" = [])),
    responses((status = 200, description = "The latest sealed epoch", body = Option<EpochReport>)))]
pub(super) async fn seal(State(api): Shared) -> Result<Json<Option<EpochReport>>, Problem> {
    api.private(|api| {
        let service = api.service();
        let (closed, position) =
            (service.marks(|marks| marks.epochs_closed), service.store.position());
        if position.epoch > closed + MAX_UNCLOSED_EPOCHS && position.seq > position.last_seal + 1 {
            return Err(
                Code::Backlog.because(format!("{MAX_UNCLOSED_EPOCHS} epochs are not yet closed"))
            );
        }
        let latest = service.seal()?.map_or(0, |seal| seal.epoch);
        Ok(service.epoch_report(latest)?)
    })
    .await
}

/// Pause or resume proving
#[utoipa::path(put, path = "/v1/proving", request_body = Proving, security(("admin_token" = [])),
    responses((status = 200, description = "The new setting", body = Proving)))]
pub(super) async fn proving(
    State(api): Shared,
    Text(body): Text<1024>,
) -> Result<Json<Proving>, Problem> {
    let proving: Proving = json(&body)?;
    api.service().mark(|marks| marks.paused = proving.paused);
    Ok(Json(proving))
}
