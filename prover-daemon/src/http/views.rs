//! An app's own read-only routes. They need the application token.

use std::sync::Arc;

use axum::{
    extract::{RawQuery, State},
    routing::get,
};
use sumac_circuits::app::{AnyApp, View};
use utoipa::openapi::{
    Content, HttpMethod, OpenApi, ResponseBuilder, SecurityRequirement, path::OperationBuilder,
};

use super::{Routes, Shared};

pub(super) fn routes(app: &dyn AnyApp) -> Routes {
    let add = |routes: Routes, view: Arc<View>| {
        let path = view.path;
        let answer = move |State(api): Shared, RawQuery(query)| async move {
            api.private(move |api| Ok(view.answer(api.service(), &query.unwrap_or_default())?))
                .await
        };
        routes.route(path, get(answer))
    };
    app.views().into_iter().map(Arc::new).fold(Routes::new(), add)
}

/// Adds them to an OpenAPI document.
pub(super) fn describe(app: &dyn AnyApp, document: &mut OpenApi) {
    for view in app.views() {
        let mut schemas = view.schemas.into_iter();
        let (_, reply) = schemas.next().expect("a view's first schema is its reply");
        document.components.get_or_insert_default().schemas.extend(schemas);
        let response = ResponseBuilder::new()
            .description(view.summary)
            .content("application/json", Content::new(Some(reply)));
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
