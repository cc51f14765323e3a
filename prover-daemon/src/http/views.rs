//! An app's own read-only routes. They need the application token, and in a confidential app a
//! signature too.

use std::{io, sync::Arc};

use axum::{
    Json,
    extract::{FromRequestParts, State},
    http::{
        header::{CONTENT_DISPOSITION, CONTENT_TYPE},
        request::Parts,
    },
    response::{IntoResponse, Response},
    routing::get,
};
use sumac_circuits::app::{Answer, AnyApp, Csv, ReadBy, View};
use sumac_protocol::F;
use tokio::sync::Semaphore;
use utoipa::openapi::{
    Content, HttpMethod, OpenApi, ResponseBuilder, SecurityRequirement, path::OperationBuilder,
};

use super::{Api, Routes, Shared, audience::Audience, stream::streamed};
use crate::{Code, Problem};

/// The most tables that a service sends at once.
const MAX_DOWNLOADS: usize = 8;

pub(super) fn routes(app: &dyn AnyApp) -> Routes {
    let downloads = Arc::new(Semaphore::new(MAX_DOWNLOADS));
    let add = |routes: Routes, view: Arc<View>| {
        let (path, downloads) = (view.path, downloads.clone());
        let answer = move |State(api): Shared, mut call: Parts| async move {
            let reader = match view.is_unsigned {
                true => None,
                false => Audience::from_request_parts(&mut call, &api).await?.home(),
            };
            let query = call.uri.query().unwrap_or_default().to_owned();
            let answer = move |api: &Api| Ok(view.answer(&ReadBy(api.service(), reader), &query)?);
            match api.private(answer).await?.0 {
                Answer::Json(reply) => Ok(Json(reply).into_response()),
                Answer::Csv(table) => download(api, (table, reader), downloads).await,
            }
        };
        routes.route(path, get(answer))
    };
    app.views().into_iter().map(Arc::new).fold(Routes::new(), add)
}

/// Sends a table a page at a time. An error in the first page is the answer, and a later one cuts
/// the connection.
async fn download(
    api: Arc<Api>,
    (mut table, reader): (Csv, Option<F>),
    downloads: Arc<Semaphore>,
) -> Result<Response, Problem> {
    let permit = downloads.try_acquire_owned().map_err(|_| {
        Code::Busy.because(format!("a service sends at most {MAX_DOWNLOADS} tables at once"))
    })?;
    let Json((mut page, mut table)) = api
        .private(move |api| Ok((table.next_page(&ReadBy(api.service(), reader))?, table)))
        .await?;
    let body = streamed(move |output| {
        let _permit = permit;
        while let Some(rows) = page.take() {
            output.write_all(&rows)?;
            page = table.next_page(&ReadBy(api.service(), reader)).map_err(io::Error::other)?;
        }
        Ok(())
    });
    let headers = [(CONTENT_TYPE, "text/csv; charset=utf-8"), (CONTENT_DISPOSITION, "attachment")];
    Ok((headers, body).into_response())
}

/// Adds them to an OpenAPI document, but not the schemas that they refer to.
pub(super) fn describe(app: &dyn AnyApp, document: &mut OpenApi) {
    for view in app.views() {
        let first = view.schemas.into_iter().next();
        let (_, reply) = first.expect("a view's first schema is its reply");
        let response = ResponseBuilder::new()
            .description(view.summary)
            .content(view.media_type, Content::new(Some(reply)));
        let operation = OperationBuilder::new()
            .operation_id(Some(view.path.trim_start_matches('/').replace(['/', '.'], "_")))
            .summary(Some(view.summary))
            .parameters(Some(view.parameters))
            .security(SecurityRequirement::new("token", [""; 0]))
            .response("200", response);
        document.paths.add_path_operation(
            format!("/v1{}", view.path),
            vec![HttpMethod::Get],
            operation,
        );
    }
}
