//! The service's stream of events, resumed after every break.

use std::{
    io::{self, BufReader},
    time::Duration,
};

use sumac_protocol::receipt::Status;
use sumac_wire::{
    ReceiptReport,
    events::{self, Event, EventId},
};

use crate::{Client, ClientError, Result, deadline::retry_pauses};

/// The pause before a stream that is followed is opened again.
const PAUSE: Duration = Duration::from_millis(100);

/// Where a stream of events starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// Start at the request with this sequence number. The first request has the number 1.
    Since(u64),
    /// Start after the event with this cursor.
    After(EventId),
}

/// An iterator that yields each event once, in order. After an error, resume from the last cursor.
///
/// An error ends the iterator. The receipt of an `executed` event has been checked. A `proven` event is
/// the operator's word. A `final` event comes only after its receipt is fetched and its epoch verified,
/// as in [`Client::receipt`], so a service that was rebuilt from its contract has no `final` events.
pub struct Events {
    client: Client,
    /// Where to resume, until the stream has ended.
    start: Option<Start>,
    follow: bool,
    open: Option<Box<dyn Iterator<Item = io::Result<Event>> + Send>>,
}

impl Client {
    /// Streams every request's receipt, refusals included, and its changes of status. Unless `follow` is
    /// set, the stream ends once it has caught up. The timeout limits how long the service may be down.
    pub fn events(&self, start: Start, follow: bool) -> Events {
        Events { client: self.clone(), start: Some(start), follow, open: None }
    }
}

impl Events {
    fn read(&mut self, start: Start) -> Result<Option<Event>> {
        let (client, api) = (&self.client, &self.client.api);
        let (deadline, mut next_pause) = (api.deadline.begin(), retry_pauses());
        let (name, place) = match start {
            Start::Since(seq) => ("since", seq.to_string()),
            Start::After(cursor) => ("after", cursor.to_string()),
        };
        loop {
            if self.open.is_none() {
                let query = [(name, &*place), ("follow", &self.follow.to_string())];
                let body = BufReader::new(api.stream("/events", query)?);
                self.open = Some(Box::new(events::read(body)));
            }
            match self.open.as_mut().and_then(Iterator::next) {
                Some(Ok(event)) if event.status == Status::Final && client.began_at_contract() => {
                    continue;
                }
                Some(Ok(event)) => return self.check(event).map(Some),
                Some(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
                    return Err(ClientError::Answer(error.to_string()));
                }
                _ if self.follow => api.deadline.pause(PAUSE, "the stream ended")?,
                Some(Err(error)) => {
                    deadline.back_off(api.unreachable(error.into()).into(), next_pause())?
                }
                None => return Ok(None),
            }
            self.open = None;
        }
    }

    fn check(&self, mut event: Event) -> Result<Event> {
        let (client, named) = (&self.client, (event.seq, event.id));
        let is_named = |report: &ReceiptReport| (report.receipt.seq, report.receipt.id) == named;
        let mut is_right = match &event.report {
            Some(report) => client.check(report).map(|_| is_named(report))?,
            None => event.status != Status::Executed,
        };
        if event.status == Status::Final {
            // A compact trace has no leaves, so only the receipt ties this request to its epoch.
            let report = client.confirm(client.ask(event.id, Status::Executed, 0)?)?;
            is_right &= report.status == Status::Final && is_named(&report);
        }
        event.report = event.report.map(|report| Box::new(client.vouch(*report)));
        is_right.then_some(event).ok_or(ClientError::WrongReceipt)
    }
}

impl Iterator for Events {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Result<Event>> {
        let start = self.start.take()?;
        let event = self.read(start).transpose()?;
        self.start = event.as_ref().ok().map(|event| Start::After(event.cursor));
        Some(event)
    }
}
