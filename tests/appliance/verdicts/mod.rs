//! What the tools call `final` and `valid`: exit 0 means that nothing is left to check.

mod evidence;
mod finality;
mod keys;
mod live;
mod receipts;

use std::sync::{Arc, Mutex};

use sumac_apps::built_in;
use sumac_host::state::StateFolder;
use sumac_protocol::operator::Operator;
use sumac_sdk::{Api, Client};

use crate::{harness::*, process::get};

const DEV: &str = "--allow-dev-keys";

/// A server in front of a service.
struct Gateway {
    url: String,
    /// The path and the query of each call so far.
    calls: Arc<Mutex<Vec<String>>>,
}

impl Gateway {
    /// It passes on each `GET` for which `answer`, given the path and the query, has no answer.
    fn new(
        service: &Service,
        answer: impl Fn(&str) -> Option<(u16, String)> + Send + 'static,
    ) -> Self {
        let (behind, token, calls) =
            (service.url(), token(service), Arc::<Mutex<Vec<_>>>::default());
        let log = calls.clone();
        let url = mock(move |request, _| {
            let target = request.split(' ').nth(1).unwrap();
            log.lock().unwrap().push(target.to_owned());
            answer(target).unwrap_or_else(|| get(&format!("{behind}{target}"), Some(&token)))
        });
        Self { url, calls }
    }

    /// It serves `trace`, whatever part of the trace is asked for.
    fn with_trace(service: &Service, trace: String) -> Self {
        Self::new(service, move |target| {
            target.starts_with("/v1/trace").then(|| (200, trace.clone()))
        })
    }

    fn traces_asked_for(&self) -> Vec<String> {
        let calls = self.calls.lock().unwrap();
        calls.iter().filter_map(|call| Some(call.strip_prefix("/v1/trace?")?.to_owned())).collect()
    }
}

fn token(service: &Service) -> String {
    service.folder.secret("admin.token").unwrap().expose_as_token()
}

fn operator(service: &Service) -> Operator {
    Operator::from_seed(service.folder.secret("operator.key").unwrap().expose())
}

/// A client of `service` at `url`, for the user whose state folder has this name.
fn client(service: &Service, url: &str, user: &str) -> Client {
    let mut client = Client::connect(Api::new(url, Some(token(service))), &built_in()).unwrap();
    client.state = StateFolder::new(service.path(user)).service(client.service);
    client
}

/// Changes one digit of the last proof in a trace, which is one of the audit's.
fn with_false_proof(trace: &str) -> String {
    let at = trace.rfind("\"groth16\":\"").unwrap() + 30;
    [&trace[..at], if &trace[at..=at] == "0" { "1" } else { "0" }, &trace[at + 1..]].concat()
}
