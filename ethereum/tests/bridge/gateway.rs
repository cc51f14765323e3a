//! A gateway before the test chain, which answers as a test tells it to, and a clock that never sleeps.

use std::{
    net::TcpListener,
    sync::Arc,
    time::{Duration, Instant},
};

use alloy_primitives::U64;
use axum::{Json, Router, http::StatusCode, routing::post};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use sumac_ethereum::{Bridge, Clock, Node, testing::TestChain};
use tokio::runtime::{Builder, Runtime};

use crate::world::World;

pub const SEND: &str = "eth_sendRawTransaction";
pub const LOGS: &str = "eth_getLogs";

/// What the gateway puts in the `Retry-After` header of a 429.
pub const RETRY_AFTER_SECONDS: u64 = 3;

/// An HTTP status and a body.
pub type Reply = (u16, String);

type Rule = Box<dyn FnMut(&Call) -> Option<Reply> + Send>;

#[derive(Clone)]
pub struct Call {
    request: Value,
    chain: String,
}

impl Call {
    pub fn is(&self, method: &str) -> bool {
        self.request["method"] == method
    }

    pub fn parameter(&self, index: usize) -> &Value {
        &self.request["params"][index]
    }

    /// The first and last blocks of a question about logs.
    pub fn blocks(&self) -> [u64; 2] {
        ["fromBlock", "toBlock"].map(|end| quantity(&self.parameter(0)[end]))
    }

    /// Passes it on to the chain, and returns the chain's answer.
    pub fn forward(&self) -> Value {
        let request = sumac_host::http::agent().post(&self.chain);
        let response = request.content_type("application/json").send(self.request.to_string());
        response.unwrap().body_mut().read_to_string().unwrap().parse().unwrap()
    }
}

pub fn quantity(value: &Value) -> u64 {
    U64::deserialize(value).unwrap().to()
}

pub fn result(value: Value) -> Reply {
    (200, json!({"result": value}).to_string())
}

pub fn error(code: i64, message: &str) -> Reply {
    (200, json!({"error": {"code": code, "message": message}}).to_string())
}

pub fn page(status: u16) -> Reply {
    (status, "<html>nginx</html>".to_owned())
}

pub struct FastClock {
    start: Instant,
    pub pauses: Mutex<Vec<Duration>>,
}

impl Clock for FastClock {
    fn now(&self) -> Instant {
        self.start + self.pauses.lock().iter().sum::<Duration>()
    }

    fn sleep(&self, pause: Duration) -> bool {
        self.pauses.lock().push(pause);
        true
    }
}

pub struct Gateway {
    pub node: Node,
    pub clock: Arc<FastClock>,
    rule: Arc<Mutex<Rule>>,
    calls: Arc<Mutex<Vec<Call>>>,
    _server: Runtime,
}

impl Gateway {
    /// At first it passes on every call.
    pub fn before(chain: &TestChain) -> Self {
        let rule = Arc::new(Mutex::new(Box::new(|_: &Call| None) as Rule));
        let calls = Arc::new(Mutex::new(Vec::new()));
        let (chain, own_rule, own_calls) = (chain.url().to_owned(), rule.clone(), calls.clone());
        let answer = async move |Json(request): Json<Value>| {
            let call = Call { request, chain };
            own_calls.lock().push(call.clone());
            let reply = own_rule.lock()(&call);
            let (status, body) = reply.unwrap_or_else(|| (200, call.forward().to_string()));
            let header =
                (status == 429).then(|| [("retry-after", RETRY_AFTER_SECONDS.to_string())]);
            (StatusCode::from_u16(status).unwrap(), header, body)
        };
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = server.block_on(async { tokio::net::TcpListener::from_std(listener) });
        let routes = Router::new().route("/", post(answer));
        server.spawn(axum::serve(listener.unwrap(), routes).into_future());
        let clock = Arc::new(FastClock { start: Instant::now(), pauses: Mutex::default() });
        Self {
            node: Node::new(&url).with_clock(clock.clone()),
            clock,
            rule,
            calls,
            _server: server,
        }
    }

    /// A gateway before the chain of `world`, and its bridge as seen through the gateway.
    pub fn to(world: &World) -> (Self, Bridge) {
        let gateway = Self::before(&world.chain);
        let bridge = Bridge::of(&gateway.node, world.service.genesis.clone()).unwrap();
        (gateway, bridge)
    }

    /// From now on `rule` answers. A call for which it returns `None` is passed on.
    pub fn answer(&self, rule: impl FnMut(&Call) -> Option<Reply> + Send + 'static) {
        *self.rule.lock() = Box::new(rule);
    }

    pub fn mend(&self) {
        self.answer(|_| None);
    }

    /// Shows no log from before the block `first`, and says nothing of it, as `reth --full` may.
    pub fn prune_before(&self, first: u64) {
        self.answer(move |call| {
            let mut logs = call.is(LOGS).then(|| call.forward()["result"].take())?;
            logs.as_array_mut()?.retain(|log| quantity(&log["blockNumber"]) >= first);
            Some(result(logs))
        });
    }

    /// Leaves waiting transactions out of the pending nonce, as a private relay does.
    pub fn hide_pending(&self) {
        self.answer(|call| {
            (call.parameter(1) == "pending").then(|| {
                let mut mined = call.clone();
                mined.request["params"][1] = json!("latest");
                (200, mined.forward().to_string())
            })
        });
    }

    /// The calls of `method` since this was last asked.
    pub fn take(&self, method: &str) -> Vec<Call> {
        self.calls.lock().drain(..).filter(|call| call.is(method)).collect()
    }
}
