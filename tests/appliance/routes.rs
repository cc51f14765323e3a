//! The OpenAPI document, against the routes that are served.

use std::collections::BTreeSet;

use serde_json::Value;
use sumac_apps::built_in;
use sumac_prover_daemon::openapi;
use sumac_sdk::Api;
use sumac_wire::Code;

use crate::harness::*;

#[test]
fn every_documented_route_exists_and_needs_the_token_that_it_says() {
    let service = Service::paused_bank();
    let token = |name| Some(service.folder.secret(name).unwrap().expose_as_token());
    let callers = [None, Some("ab".repeat(32)), token("app.token"), token("admin.token")];
    let document: Value = Api::new(&service.url(), None).get("/openapi.json", &[]).unwrap();
    let mut public = BTreeSet::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            let expected =
                match operation["security"][0].as_object().map(|needs| needs.contains_key("token"))
                {
                    None => (public.insert(&path[4..]), [false; 4]).1,
                    Some(true) => [true, true, false, false],
                    Some(false) => [true, true, true, false],
                };
            let turned_away = callers.clone().map(|token| {
                let path =
                    path[3..].replace(['{', '}'], "").replace("/events", "/events?follow=false&");
                match Api::new(&service.url(), token).send::<Value>(
                    &method.to_uppercase(),
                    &path,
                    &(),
                ) {
                    Err(sumac_sdk::ClientError::Problem(problem)) => {
                        assert!(
                            !problem.detail.contains("openapi.json"),
                            "{method} {path} is not served"
                        );
                        [Code::Unauthorized, Code::Forbidden].contains(&problem.code)
                    }
                    _ => false,
                }
            });
            assert_eq!(turned_away, expected, "{method} {path}");
        }
    }
    let open = "batches batches/{seq} checkpoint consistency epochs epochs/{number} genesis health keys openapi.json trace upgrades";
    assert_eq!(public, open.split(' ').collect());
    assert_eq!(code(service.client.api.get::<Value>("/nothing", &[])), Code::NotFound);
    assert_eq!(code(service.client.api.get::<Value>("/requests", &[])), Code::MethodNotAllowed);
}

#[test]
fn every_schema_that_a_document_refers_to_is_in_it() {
    for &app in built_in().apps() {
        let text = openapi(app).to_string();
        let document: Value = serde_json::from_str(&text).unwrap();
        let names = text
            .split("\"#/components/schemas/")
            .skip(1)
            .map(|rest| rest.split('"').next().unwrap());
        let missing: BTreeSet<_> =
            names.filter(|name| document["components"]["schemas"].get(name).is_none()).collect();
        assert_eq!(missing, [].into(), "{}", app.name());
        assert!(document["components"]["schemas"]["Operation"]["oneOf"].is_array());
    }
}
