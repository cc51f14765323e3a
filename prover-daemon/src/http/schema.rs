//! The OpenAPI document: the daemon's own routes, and the app's types and views.

use sumac_circuits::app::AnyApp;
use sumac_protocol::request::SignedRequest;
use utoipa::{
    OpenApi, PartialSchema,
    openapi::{
        self, Content, HttpMethod, Ref, RefOr, ResponseBuilder, Schema, SecurityRequirement,
        path::OperationBuilder,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};

use super::{operations, private, public};
use crate::Problem;

#[derive(OpenApi)]
#[openapi(
    info(title = "Sumac", description = "Signed requests in, proved epochs out."),
    paths(
        private::submit,
        private::submit_bulk,
        private::receipt,
        private::receipt_by_reference,
        private::home,
        operations::seal,
        operations::proving,
        public::health,
        public::document,
        public::genesis,
        public::keys,
        public::checkpoint,
        public::consistency,
        public::upgrades,
        public::trace,
        public::batches,
        public::batch,
        public::epochs,
        public::epoch,
    ),
    components(schemas(
        Problem,
        sumac_protocol::name::Name,
        sumac_protocol::signature::Signature
    ))
)]
struct Routes;

/// The document for a service of `app`.
pub fn openapi(app: &dyn AnyApp) -> openapi::OpenApi {
    let mut document = Routes::openapi();
    let components = document.components.get_or_insert_default();
    for name in ["token", "admin_token"] {
        components
            .add_security_scheme(name, SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    }
    components.schemas.extend(app.schemas());
    let mut request = SignedRequest::<String>::schema();
    if let RefOr::T(Schema::Object(object)) = &mut request {
        object.properties.insert("operation".to_owned(), Ref::from_schema_name("Operation").into());
    }
    components.schemas.insert("SignedRequest".to_owned(), request);

    let response = |description: &str, media_type: &str, schema: RefOr<Schema>| {
        ResponseBuilder::new()
            .description(description)
            .content(media_type, Content::new(Some(schema)))
    };
    for view in app.views() {
        let mut schemas = view.schemas.into_iter();
        let (_, reply) = schemas.next().expect("a view's first schema is its reply");
        components.schemas.extend(schemas);
        let operation = OperationBuilder::new()
            .operation_id(Some(view.path.trim_start_matches('/')))
            .summary(Some(view.summary))
            .parameters(Some(view.parameters))
            .security(SecurityRequirement::new("token", [""; 0]))
            .response("200", response(view.summary, "application/json", reply));
        document.paths.add_path_operation(
            format!("/v1{}", view.path),
            vec![HttpMethod::Get],
            operation,
        );
    }

    let problem =
        response("An error", "application/problem+json", Ref::from_schema_name("Problem").into());
    let problem = problem.build();
    for item in document.paths.paths.values_mut() {
        for operation in [&mut item.get, &mut item.post, &mut item.put].into_iter().flatten() {
            operation.responses.responses.insert("default".to_owned(), problem.clone().into());
            operation.tags = None;
        }
    }
    document
}
