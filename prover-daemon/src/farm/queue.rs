//! The work queue on NATS JetStream. A message is a job's number, and nothing else.
//!
//! The stream lives in the broker's memory. Each job has a subject of its own that keeps one
//! message, so announcing a job again never makes the queue longer.

use std::{io, sync::Arc, time::Duration};

use async_nats::{
    Client, ConnectOptions, Event, ServerAddr,
    jetstream::{
        self, Context,
        consumer::{PullConsumer, pull},
        stream,
    },
};
use futures_util::{StreamExt, future::try_join_all};
use parking_lot::Mutex;
use sumac_auditor::http::is_loopback;
use tokio::time::{sleep, timeout};

use super::Board;
use crate::{
    Broker,
    secret::{naming, read_private},
};

/// The name of the consumer that all workers share.
const CONSUMER: &str = "workers";

/// How long the broker has to answer.
const PATIENCE: Duration = Duration::from_secs(3);

/// How long one request for a job waits, and the longest pause between other attempts.
const PAUSE: Duration = Duration::from_secs(1);

type Error = async_nats::Error;

impl Broker {
    /// Fails if its token would go to another host without TLS, and that is not allowed.
    pub fn require_confidential(&self) -> io::Result<()> {
        let addresses = self.addresses()?;
        let is_exposed = |address: &&ServerAddr| is_plain(address) && !is_loopback(address.host());
        match addresses.iter().find(is_exposed) {
            Some(address) if self.guards_token() => Err(io::Error::other(format!(
                "the broker's token is not sent to {} without TLS: use tls://, or on a network that \
                 you trust set --plain-http",
                address.host()
            ))),
            _ => Ok(()),
        }
    }

    fn guards_token(&self) -> bool {
        self.token_file.is_some() && !self.plain
    }

    fn addresses(&self) -> io::Result<Vec<ServerAddr>> {
        self.url.split(',').map(address).collect()
    }
}

fn address(url: &str) -> io::Result<ServerAddr> {
    // Neither error quotes the URL, which may hold a password.
    let address = url.trim().parse::<ServerAddr>();
    let address =
        address.map_err(|_| io::Error::other("the broker's URL is not like nats://HOST:4222"))?;
    match address.username().or(address.password()) {
        None => Ok(address),
        Some(_) => {
            Err(io::Error::other("the broker's URL cannot hold a secret: use nats_token_file"))
        }
    }
}

fn is_plain(address: &ServerAddr) -> bool {
    !["tls", "wss"].contains(&address.scheme())
}

fn settings(broker: &Broker) -> io::Result<(ConnectOptions, Vec<ServerAddr>)> {
    broker.require_confidential()?;
    let addresses = broker.addresses()?;
    let mut options = ConnectOptions::new()
        .name("sumac")
        .ping_interval(PATIENCE)
        .connection_timeout(PATIENCE)
        .reconnect_delay_callback(|attempts| {
            PAUSE.min(Duration::from_millis(50) * attempts.min(20) as u32)
        });
    if let Some(path) = &broker.token_file {
        options = options.token(read_private(path).map_err(naming(path))?.trim().to_owned());
    }
    // A broker on loopback may name the other hosts of its cluster, which would get the token too.
    if broker.guards_token() && addresses.iter().any(is_plain) {
        options = options.ignore_discovered_servers();
    }
    if let Some(path) = broker.ca_file.clone() {
        options = options.add_root_certificates(path);
    }
    Ok((options, addresses))
}

/// A client that connects when it can, and again whenever it is cut off.
pub(super) async fn connect(broker: &Broker) -> io::Result<Context> {
    let (options, addresses) = settings(broker)?;
    // A wrong token, say, would otherwise show only as calls that time out.
    let last = Arc::new(Mutex::new(String::new()));
    let options = options.event_callback(move |event| {
        let is_news = std::mem::replace(&mut *last.lock(), event.to_string()) != event.to_string();
        if is_news && matches!(event, Event::ClientError(_) | Event::ServerError(_)) {
            tracing::warn!("the broker: {event}");
        }
        async {}
    });
    let client = options.retry_on_initial_connect().connect(addresses).await;
    Ok(context(client.map_err(io::Error::other)?))
}

fn context(client: Client) -> Context {
    let mut context = jetstream::new(client);
    context.set_timeout(PATIENCE);
    context
}

/// Fails unless `broker` can be reached now, and has JetStream.
pub fn check_broker(broker: &Broker) -> io::Result<()> {
    let (options, addresses) = settings(broker)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let client = options.connect(addresses).await.map_err(io::Error::other)?;
        let stream = context(client).stream_names().next().await.transpose();
        stream
            .map(drop)
            .map_err(|error| io::Error::other(format!("{error}: start nats-server with -js")))
    })
}

/// Announces the board's jobs for as long as the daemon runs, whatever becomes of the broker.
pub(super) async fn announce(broker: Context, queue: String, board: Arc<Board>) {
    let mut first = true;
    loop {
        let Err(error) = keep_announcing(&broker, &queue, &board).await;
        if board.set_connected(false) || first {
            tracing::warn!(%error, "the broker cannot be used: proofs wait until it is back");
        }
        first = false;
        sleep(PAUSE).await;
    }
}

async fn keep_announcing(
    broker: &Context,
    queue: &str,
    board: &Board,
) -> Result<std::convert::Infallible, Error> {
    loop {
        create(broker, queue).await?;
        if board.set_connected(true) {
            tracing::info!(queue, "the broker has the queue");
        }
        // An idle daemon has to notice too that the broker is gone, or has lost the queue.
        let until = tokio::time::Instant::now() + board.lease / 3;
        while tokio::time::Instant::now() < until {
            let publish = async |id: u64| {
                broker.publish(format!("{queue}.{id}"), id.to_string().into()).await?.await
            };
            timeout(PATIENCE, try_join_all(board.due().into_iter().map(publish))).await??;
            _ = timeout(PAUSE.min(board.lease / 10), board.news.notified()).await;
        }
    }
}

async fn create(broker: &Context, queue: &str) -> Result<(), Error> {
    let stream = stream::Config {
        name: queue.to_owned(),
        subjects: vec![format!("{queue}.*")],
        retention: stream::RetentionPolicy::WorkQueue,
        storage: stream::StorageType::Memory,
        max_messages_per_subject: 1,
        // The jobs of a daemon that has since restarted.
        max_age: Duration::from_secs(60),
        ..Default::default()
    };
    let consumer = pull::Config {
        durable_name: Some(CONSUMER.to_owned()),
        ack_wait: PATIENCE,
        max_waiting: 4096,
        ..Default::default()
    };
    let stream = broker.get_or_create_stream(stream).await?;
    stream.get_or_create_consumer(CONSUMER, consumer).await?;
    Ok(())
}

/// A worker's end of the queue.
pub(super) struct Subscription {
    pub broker: Context,
    pub queue: String,
    pub consumer: Option<PullConsumer>,
}

impl Subscription {
    /// Waits a moment for a job's number. From then on the daemon answers for the job, not the broker.
    pub async fn next(&mut self) -> Result<Option<u64>, Error> {
        // After any failure it is looked up again, since the queue may have been made anew.
        let consumer = match self.consumer.take() {
            Some(consumer) => consumer,
            None => self.broker.get_consumer_from_stream(CONSUMER, &self.queue).await?,
        };
        let pull = async {
            let mut batch = consumer.batch().max_messages(1).expires(PAUSE).messages().await?;
            let Some(message) = batch.next().await.transpose()? else { return Ok(None) };
            message.ack().await?;
            Ok::<_, Error>(str::from_utf8(&message.payload).ok().and_then(|id| id.parse().ok()))
        };
        // A pull can go unanswered on a sound broker. If it is gone, the next look-up says so.
        let Ok(id) = timeout(PAUSE + PATIENCE, pull).await else { return Ok(None) };
        let id = id?;
        self.consumer = Some(consumer);
        Ok(id)
    }
}
