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
use serde_json::Value;
use sumac_circuits::app::{Answer, AnyApp, Csv, ReadBy, View};
use sumac_protocol::F;
use sumac_storage::MOMENT_LIFETIME;
use tokio::sync::Semaphore;
use utoipa::openapi::{
    Content, HttpMethod, ObjectBuilder, OpenApi, ResponseBuilder, SecurityRequirement, Type,
    path::{OperationBuilder, Parameter, ParameterBuilder, ParameterIn},
};

use super::{Api, Routes, Shared, audience::Audience, stream::streamed};
use crate::{Code, Problem, service::Service};

/// The parameter that asks for one snapshot, and the member of the answer that names it.
const AS_OF: &str = "as_of";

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
            let answer = move |api: &Api| answer(api.service(), &view, reader, &query);
            match api.private(answer).await?.0 {
                (Answer::Json(reply), _) => Ok(Json(reply).into_response()),
                (Answer::Csv(table), at) => download(api, table, (reader, at), downloads).await,
            }
        };
        routes.route(path, get(answer))
    };
    app.views().into_iter().map(Arc::new).fold(Routes::new(), add)
}

/// Answers a view from the moment that the query's `as_of` names, if any. Returns that moment too.
fn answer(
    service: &Service,
    view: &View,
    reader: Option<F>,
    query: &str,
) -> Result<(Answer, Option<u64>), Problem> {
    let is_moment = |pair: &&str| takes_moment(view) && pair.split('=').next() == Some(AS_OF);
    let (asked, rest): (Vec<_>, Vec<_>) = query.split('&').partition(is_moment);
    let at = match asked[..] {
        [] => None,
        [pair] => Some(moment(service, pair.split_once('=').unwrap_or_default().1)?),
        _ => return Err(Code::Malformed.because("`as_of` is given twice")),
    };
    let mut answer = view.answer(&ReadBy(&service.state_at(at), reader), &rest.join("&"))?;
    if let (Answer::Json(Value::Object(reply)), Some(at)) = (&mut answer, at) {
        if reply.get("next").is_some_and(Value::is_string) {
            service.store.renew_moment(at)?;
        }
        reply.insert(AS_OF.to_owned(), at.into());
    }
    Ok((answer, at))
}

/// An app's own parameter of the same name comes first.
fn takes_moment(view: &View) -> bool {
    view.parameters.iter().all(|parameter| parameter.name != AS_OF)
}

fn moment(service: &Service, asked: &str) -> Result<u64, Problem> {
    if asked == "now" {
        return Ok(service.store.keep_moment()?);
    }
    let seq = asked
        .parse()
        .map_err(|_| Code::Malformed.because("`as_of` is `now`, or the `as_of` of an answer"))?;
    service.store.renew_moment(seq)?.then_some(seq).ok_or_else(|| {
        Code::SnapshotExpired.because(format!(
            "no snapshot as of request {seq} is kept: one lasts {} minutes from its last use, and \
             not past a restart. Start again with `as_of=now`",
            MOMENT_LIFETIME.as_secs() / 60
        ))
    })
}

/// Sends a table a page at a time. An error in the first page is the answer, and a later one cuts
/// the connection.
async fn download(
    api: Arc<Api>,
    mut table: Csv,
    (reader, at): (Option<F>, Option<u64>),
    downloads: Arc<Semaphore>,
) -> Result<Response, Problem> {
    let permit = downloads.try_acquire_owned().map_err(|_| {
        Code::Busy.because(format!("a service sends at most {MAX_DOWNLOADS} tables at once"))
    })?;
    let mut next_page =
        move |api: &Api| table.next_page(&ReadBy(&api.service().state_at(at), reader));
    let Json((mut page, mut next_page)) =
        api.private(move |api| Ok((next_page(api)?, next_page))).await?;
    let body = streamed(move |output| {
        let _permit = permit;
        while let Some(rows) = page.take() {
            output.write_all(&rows)?;
            page = next_page(&api).map_err(io::Error::other)?;
        }
        Ok(())
    });
    let headers = [(CONTENT_TYPE, "text/csv; charset=utf-8"), (CONTENT_DISPOSITION, "attachment")];
    Ok((headers, body).into_response())
}

fn as_of_parameter() -> Parameter {
    let about = "Read one snapshot: `now`, or the `as_of` member of an earlier answer, which is the \
                 number of requests in its snapshot";
    let schema =
        ObjectBuilder::new().schema_type(Type::String).pattern(Some("^(now|[0-9]{1,15})$"));
    let parameter = ParameterBuilder::new().name(AS_OF).parameter_in(ParameterIn::Query);
    parameter.description(Some(about)).schema(Some(schema)).build()
}

/// Adds them to an OpenAPI document, but not the schemas that they refer to.
pub(super) fn describe(app: &dyn AnyApp, document: &mut OpenApi) {
    for mut view in app.views() {
        if takes_moment(&view) {
            view.parameters.push(as_of_parameter());
        }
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
