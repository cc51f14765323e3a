//! The answer to a bulk call.
//!
//! A receipt can be a thousand times as long as its request, as when that reads sixteen long values.
//! So an answer is made whole only while it is short. Otherwise only the sequence numbers are kept,
//! and each receipt is read back from the store when the client is ready for it.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use axum::{
    body::Body,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use sumac_wire::{BulkResult, Problem, ReceiptReport};

use super::api::{Api, Call};
use crate::{
    execute::{Executor, Outcome, Place, Placed, RequestError},
    server::{JSON, streamed, to_json},
};

/// The longest answer that is made whole. A thousand payments with memos fit.
const MAX_WHOLE_BYTES: usize = 4 << 20;

/// The most of a service's longer answers that are sent at once. The others wait.
pub(super) const MAX_LONG_ANSWERS: usize = 8;

/// What stands around the results in [`BulkResults`](sumac_wire::BulkResults).
const OPENING: &[u8] = br#"{"results":["#;
const CLOSING: &[u8] = b"]}";

/// Answers for requests that are durable. `requests` is what counts them against the limit on memory.
pub(super) async fn answer(
    Call { api, allowance }: Call,
    placed: Vec<Outcome>,
    requests: impl Send + 'static,
) -> Result<Response, Problem> {
    let place = |placed: &Outcome| placed.as_ref().map(Placed::place).map_err(Clone::clone);
    let (places, executor) = (placed.iter().map(place).collect(), api.executor.clone());
    let whole = allowance.in_turn(move |allowance| {
        let _requests = requests;
        Ok(whole(&executor, placed).and_then(|answer| allowance.hold(answer).ok()))
    });
    let body = match whole.await? {
        Some(answer) => answer.into(),
        None => read_back(api, places).await,
    };
    Ok(([(CONTENT_TYPE, JSON)], body).into_response())
}

/// The whole answer, unless it is too long.
fn whole(executor: &Executor, placed: Vec<Outcome>) -> Option<Vec<u8>> {
    let length = AtomicUsize::new(0);
    let results = executor.each(placed, |placed| {
        let has_room = length.load(Relaxed) <= MAX_WHOLE_BYTES;
        let report = has_room.then(|| placed?.report(&executor.service))?;
        let json = to_json(&result(report));
        (length.fetch_add(json.len(), Relaxed) + json.len() <= MAX_WHOLE_BYTES).then_some(json)
    });
    let results = results.into_iter().collect::<Option<Vec<_>>>()?.join(&b',');
    Some([OPENING, &results, CLOSING].concat())
}

async fn read_back(api: Arc<Api>, places: Vec<Result<Place, RequestError>>) -> Body {
    let permit = api.long_answers.clone().acquire_owned().await;
    streamed(move |mut output| {
        let _permit = permit;
        output.write_all(OPENING)?;
        for (index, place) in places.into_iter().enumerate() {
            output.write_all(if index == 0 { b"" } else { b"," })?;
            let report = place.map_err(Problem::from).and_then(|place| place.report(&api.service));
            serde_json::to_writer(&mut output, &result(report)).map_err(io::Error::from)?;
        }
        output.write_all(CLOSING)
    })
}

fn result(report: Result<ReceiptReport, Problem>) -> BulkResult {
    report.map(Box::new).map_or_else(BulkResult::Error, BulkResult::Ok)
}
