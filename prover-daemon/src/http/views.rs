//! An app's own read-only routes. They need the application token.

use std::sync::Arc;

use axum::{
    Json,
    body::Body,
    extract::{RawQuery, State},
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::get,
};
use futures_util::{StreamExt, stream};
use sumac_circuits::app::{Answer, AnyApp, Csv, View};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use utoipa::openapi::{
    Content, HttpMethod, OpenApi, ResponseBuilder, SecurityRequirement, path::OperationBuilder,
};

use super::{Api, Routes, Shared};
use crate::{Code, Problem};

/// The most tables that a service sends at once.
const MAX_DOWNLOADS: usize = 8;

pub(super) fn routes(app: &dyn AnyApp) -> Routes {
    let downloads = Arc::new(Semaphore::new(MAX_DOWNLOADS));
    let add = |routes: Routes, view: Arc<View>| {
        let (path, downloads) = (view.path, downloads.clone());
        let answer = move |State(api): Shared, RawQuery(query): RawQuery| async move {
            let query = query.unwrap_or_default();
            match api.private(move |api| Ok(view.answer(api.service(), &query)?)).await?.0 {
                Answer::Json(reply) => Ok(Json(reply).into_response()),
                Answer::Csv(table) => download(api, table, downloads).await,
            }
        };
        routes.route(path, get(answer))
    };
    app.views().into_iter().map(Arc::new).fold(Routes::new(), add)
}

/// Sends a table, reading each page once the one before has gone. An error in the first page is the
/// answer. A later one cuts the connection, so that nobody takes a part for the whole.
async fn download(
    api: Arc<Api>,
    table: Csv,
    downloads: Arc<Semaphore>,
) -> Result<Response, Problem> {
    type Download = (Arc<Api>, Csv, OwnedSemaphorePermit);
    async fn next(download: Download) -> Result<Option<(Vec<u8>, Download)>, Problem> {
        let read = |(api, table, _): &mut Download| Ok(table.next_page(api.service())?);
        let (page, download) = off_thread(download, read).await?;
        Ok(page.map(|page| (page, download)))
    }

    let permit = downloads.try_acquire_owned().map_err(|_| {
        Code::Busy.because(format!("a service sends at most {MAX_DOWNLOADS} tables at once"))
    })?;
    let mut pages = Box::pin(stream::try_unfold((api, table, permit), next));
    let first = pages.next().await.transpose()?.unwrap_or_default();
    let headers = [(CONTENT_TYPE, "text/csv; charset=utf-8"), (CONTENT_DISPOSITION, "attachment")];
    Ok((headers, Body::from_stream(stream::iter([Ok(first)]).chain(pages))).into_response())
}

/// Has a stream read its next part where it may block. Streams have limits of their own, so one that
/// has begun is never refused a thread.
pub(super) async fn off_thread<Stream: Send + 'static, Part: Send + 'static>(
    mut stream: Stream,
    read: fn(&mut Stream) -> Result<Part, Problem>,
) -> Result<(Part, Stream), Problem> {
    let done = tokio::task::spawn_blocking(move || Ok((read(&mut stream)?, stream))).await;
    done.map_err(|_| Code::Unknown.because("the call panicked"))?
}

/// Adds them to an OpenAPI document.
pub(super) fn describe(app: &dyn AnyApp, document: &mut OpenApi) {
    for view in app.views() {
        let mut schemas = view.schemas.into_iter();
        let (_, reply) = schemas.next().expect("a view's first schema is its reply");
        document.components.get_or_insert_default().schemas.extend(schemas);
        let response = ResponseBuilder::new()
            .description(view.summary)
            .content(view.media_type, Content::new(Some(reply)));
        let operation = OperationBuilder::new()
            .operation_id(Some(view.path.trim_start_matches('/')))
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
