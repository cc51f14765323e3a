//! The OpenAPI document: the daemon's own routes, and the app's types and views.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use sumac_framework::app::AnyApp;
use sumac_protocol::{name::Name, request::SignedRequest, signature::Signature};
use sumac_wire::{Problem, events::Event};
use utoipa::{
    OpenApi, PartialSchema,
    openapi::{
        Content, Ref, RefOr, ResponseBuilder, Schema,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};

use super::{api::Routes, audience, events, operations, private, public, views};

#[derive(OpenApi)]
#[openapi(
    info(title = "Sumac", description = "Signed requests in, proved epochs out."),
    components(schemas(Problem, Name, Signature, Event))
)]
struct Base;

/// The document for a service of `app`. Where one of the app's types has the name of another of the
/// daemon's, such as `Role`, it is called `AppRole`.
pub fn openapi(app: &dyn AnyApp) -> Value {
    let parts = [public::routes(), operations::routes(), private::routes(), events::routes()];
    let routes = parts.into_iter().fold(Routes::default(), Routes::merge);
    let mut document = Routes::with_openapi(Base::openapi()).nest("/v1", routes).into_openapi();
    let components = document.components.get_or_insert_default();
    for name in ["token", "admin_token"] {
        let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        components.add_security_scheme(name, scheme);
    }
    let of_views = app.views().into_iter().flat_map(|view| view.schemas.into_iter().skip(1));
    let of_app: BTreeMap<_, _> = of_views.chain(app.schemas()).collect();
    let differs =
        |name: &&String| components.schemas.get(*name).is_some_and(|own| *own != of_app[*name]);
    let clashes: BTreeSet<String> = of_app.keys().filter(differs).cloned().collect();
    let mut request = SignedRequest::<String>::schema();
    if let RefOr::T(Schema::Object(object)) = &mut request {
        object.properties.insert("operation".to_owned(), Ref::from_schema_name("Operation").into());
    }
    components.schemas.insert("SignedRequest".to_owned(), request);

    views::describe(app, &mut document);
    if app.confidential() {
        let unsigned = app.views().into_iter().filter(|view| view.is_unsigned);
        // A snapshot's number is the count of requests, which `/health` shows to anyone.
        let exempt = unsigned.map(|view| view.path).chain(["/snapshot"]);
        let exempt: Vec<_> = exempt.map(|path| format!("/v1{path}")).collect();
        audience::describe(&mut document, &exempt);
    }

    let content = Content::new(Some(Ref::from_schema_name("Problem")));
    let problem = ResponseBuilder::new().description("An error");
    let problem = problem.content("application/problem+json", content).build();
    for item in document.paths.paths.values_mut() {
        let operations = [&mut item.get, &mut item.post, &mut item.put, &mut item.delete];
        for operation in operations.into_iter().flatten() {
            operation.responses.responses.insert("default".to_owned(), problem.clone().into());
        }
    }

    let mut document = json!(document);
    for view in app.views() {
        rename_references(&mut document["paths"][format!("/v1{}", view.path)], &clashes);
    }
    for (name, schema) in of_app {
        let name = if clashes.contains(&name) { format!("App{name}") } else { name };
        let entry = &mut document["components"]["schemas"][name];
        *entry = json!(schema);
        rename_references(entry, &clashes);
    }
    document
}

fn rename_references(value: &mut Value, clashes: &BTreeSet<String>) {
    const SCHEMAS: &str = "#/components/schemas/";
    match value {
        Value::String(text) => {
            if let Some(name) = text.strip_prefix(SCHEMAS).filter(|name| clashes.contains(*name)) {
                *text = format!("{SCHEMAS}App{name}");
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| rename_references(item, clashes)),
        Value::Object(members) => {
            members.values_mut().for_each(|member| rename_references(member, clashes))
        }
        _ => {}
    }
}
