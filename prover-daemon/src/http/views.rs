//! An app's own read-only routes. They need the application token, and in a confidential app a
//! signature too.

use std::{io, sync::Arc};

use axum::{
    extract::FromRequestParts,
    http::{
        header::{CONTENT_DISPOSITION, CONTENT_TYPE},
        request::Parts,
    },
    response::{IntoResponse, Response},
    routing::get,
};
use serde_json::Value;
use sumac_framework::app::{Answer, AnyApp, Csv, ReadBy, View};
use sumac_protocol::F;
use sumac_storage::MOMENT_LIFETIME;
use sumac_wire::{
    Code, Problem,
    last_line::{LAST_LINE, LastLine},
};
use utoipa::{
    PartialSchema,
    openapi::{
        Content, HttpMethod, ObjectBuilder, OpenApi, ResponseBuilder, SecurityRequirement, Type,
        path::{OperationBuilder, Parameter, ParameterBuilder, ParameterIn},
    },
};

use super::{
    api::{Api, Call, Routes},
    audience::Audience,
};
use crate::{
    server::{Allowance, Held, ended, streamed},
    service::Service,
};

/// The parameter that asks for one snapshot, and the member of the answer that names it.
const AS_OF: &str = "as_of";

/// The most tables that a service sends at once.
pub(super) const MAX_DOWNLOADS: usize = 8;

/// What a view has answered.
enum Reply {
    Json(Held),
    /// A table that is yet to be read, and the moment to read it at.
    Csv(Csv, Option<u64>),
}

pub(super) fn routes(app: &dyn AnyApp) -> Routes {
    let add = |routes: Routes, view: Arc<View>| {
        routes.route(view.path, get(move |api, call| serve(api, call, view)))
    };
    app.views().into_iter().map(Arc::new).fold(Routes::default(), add)
}

async fn serve(
    Call { api, allowance }: Call,
    mut call: Parts,
    view: Arc<View>,
) -> Result<Response, Problem> {
    let reader = match view.is_unsigned {
        true => None,
        false => Audience::from_request_parts(&mut call, &api).await?.home(),
    };
    let mut query = call.uri.query().unwrap_or_default().to_owned();
    let last_line = take(&mut query, &view, LAST_LINE)?.map(LastLine::try_from).transpose();
    let last_line = last_line.map_err(|error| Code::Malformed.because(error))?;
    let service = api.service.clone();
    let reply = move |allowance: &Allowance| match answer(&service, &view, reader, query)? {
        (Answer::Json(reply), _) => Held::new(allowance, &reply).map(Reply::Json),
        (Answer::Csv(table), at) => Ok(Reply::Csv(table, at)),
    };
    match allowance.in_turn(reply).await? {
        Reply::Json(reply) => Ok(reply.into_response()),
        Reply::Csv(table, at) => {
            Ok(download(api, table, reader, at).await?.map(|body| ended(body, last_line)))
        }
    }
}

/// Whether the daemon adds its parameter `name` to a view. An app's own of the same name comes first.
fn takes(view: &View, name: &str) -> bool {
    let applies = name != LAST_LINE || view.media_type != "application/json";
    applies && view.parameters.iter().all(|parameter| parameter.name != name)
}

/// Takes one of the daemon's own parameters out of a view's query.
fn take(query: &mut String, view: &View, name: &str) -> Result<Option<String>, Problem> {
    let is_named = |pair: &&str| takes(view, name) && pair.split('=').next() == Some(name);
    let (asked, rest): (Vec<_>, Vec<_>) = query.split('&').partition(is_named);
    let value = match asked[..] {
        [] => None,
        [pair] => Some(pair.split_once('=').unwrap_or_default().1.to_owned()),
        _ => return Err(Code::Malformed.because(format!("`{name}` is given twice"))),
    };
    *query = rest.join("&");
    Ok(value)
}

/// Answers a view from the moment that the query's `as_of` names, if any. Returns that moment too.
fn answer(
    service: &Service,
    view: &View,
    reader: Option<F>,
    mut query: String,
) -> Result<(Answer, Option<u64>), Problem> {
    let at = take(&mut query, view, AS_OF)?.map(|asked| moment(service, &asked)).transpose()?;
    let mut answer = service.view(at, |state| view.answer(&ReadBy(state, reader), &query))?;
    if let (Answer::Json(Value::Object(reply)), Some(at)) = (&mut answer, at) {
        if reply.get("next").is_some_and(Value::is_string) {
            service.store.renew_moment(at)?;
        }
        reply.insert(AS_OF.to_owned(), at.into());
    }
    Ok((answer, at))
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
    reader: Option<F>,
    at: Option<u64>,
) -> Result<Response, Problem> {
    let permit = api.downloads.clone().try_acquire_owned().map_err(|_| {
        Code::Busy.because(format!("a service sends at most {MAX_DOWNLOADS} tables at once"))
    })?;
    let mut next_page =
        move |api: &Api| api.service.view(at, |state| table.next_page(&ReadBy(state, reader)));
    let (mut page, mut next_page) =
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

/// The parameters that the daemon may add to a view.
fn own_parameters() -> [Parameter; 2] {
    let about = "Read one snapshot: `now`, or the `as_of` member of an earlier answer, which is the \
                 number of requests in its snapshot";
    let as_of = ObjectBuilder::new().schema_type(Type::String).pattern(Some("^(now|[0-9]{1,15})$"));
    let named = |name| ParameterBuilder::new().name(name).parameter_in(ParameterIn::Query);
    [
        named(AS_OF).description(Some(about)).schema(Some(as_of)).build(),
        named(LAST_LINE).schema(Some(LastLine::schema())).build(),
    ]
}

/// Adds an app's views to an OpenAPI document, but not the schemas that they refer to.
pub(super) fn describe(app: &dyn AnyApp, document: &mut OpenApi) {
    for mut view in app.views() {
        for parameter in own_parameters() {
            if takes(&view, &parameter.name) {
                view.parameters.push(parameter);
            }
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
        let path = format!("/v1{}", view.path);
        document.paths.add_path_operation(path, vec![HttpMethod::Get], operation);
    }
}
