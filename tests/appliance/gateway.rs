//! A server between a client and a real service, which can lose calls and lie.

use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::harness::{Service, mock};

/// A call that has reached the gateway.
pub struct Call<'a> {
    /// The path and the query.
    pub target: &'a str,
    pub body: &'a str,
    upstream: &'a (String, String),
}

impl Call<'_> {
    /// Passes it on to the service.
    pub fn forward(&self) -> (u16, String) {
        let (url, token) = self.upstream;
        let request = ureq::http::Request::builder()
            .method(if self.body.is_empty() { "GET" } else { "POST" })
            .uri(format!("{url}{}", self.target))
            .header("Authorization", format!("Bearer {token}"));
        let mut answer = sumac_host::http::agent().run(request.body(self.body).unwrap()).unwrap();
        (answer.status().as_u16(), answer.body_mut().read_to_string().unwrap())
    }

    /// Passes it on, and changes the answer's JSON.
    pub fn alter(&self, change: impl FnOnce(&mut Value)) -> (u16, String) {
        let (status, text) = self.forward();
        let mut json = serde_json::from_str(&text).unwrap();
        change(&mut json);
        (status, json.to_string())
    }

    pub fn is_post(&self) -> bool {
        !self.body.is_empty()
    }
}

pub struct Gateway {
    pub url: String,
    posted: Arc<Mutex<Vec<String>>>,
}

impl Gateway {
    pub fn new(
        service: &Service,
        answer: impl Fn(&Call<'_>) -> (u16, String) + Send + 'static,
    ) -> Self {
        let upstream =
            (service.url(), service.folder.secret("admin.token").unwrap().expose_as_token());
        let posted = Arc::<Mutex<Vec<String>>>::default();
        let seen = posted.clone();
        let url = mock(move |line, body| {
            seen.lock().unwrap().extend((!body.is_empty()).then(|| body.to_owned()));
            answer(&Call { target: line.split(' ').nth(1).unwrap(), body, upstream: &upstream })
        });
        Self { url, posted }
    }

    /// The different bodies that it has been handed.
    pub fn copies(&self) -> Vec<String> {
        let mut bodies = self.posted.lock().unwrap().clone();
        bodies.sort();
        bodies.dedup();
        bodies
    }
}

/// The answer of a service that has this problem.
pub fn problem(code: sumac_wire::Code) -> (u16, String) {
    let problem = code.because("so the gateway says");
    (problem.status, serde_json::to_string(&problem).unwrap())
}
