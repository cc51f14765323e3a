//! The work queue on NATS JetStream. A message is a job's number, and nothing else.
//!
//! The stream lives in the broker's memory, and in a cluster on three of its servers. Each job has a
//! subject of its own that keeps one message, so announcing a job again never makes the queue longer.
//!
//! A cluster can leave a stream or its consumer without a leader for as long as one server is down. So
//! a worker that gets nothing from the queue asks the daemon with a plain NATS request, which needs none.

use std::{sync::Arc, time::Duration};

use async_nats::{
    Client,
    jetstream::{
        Context,
        consumer::{PullConsumer, pull},
        context::CreateStreamErrorKind,
        stream::{self, Stream},
    },
};
use futures_util::{StreamExt, future::try_join_all};
use tokio::time::{sleep, timeout};

use super::{
    Board,
    broker::{PAUSE, TIMEOUT},
};

/// The name of the consumer that all workers share.
const CONSUMER: &str = "workers";

/// The copies of the queue in a cluster. Three are the fewest that keep a majority when one is lost.
const REPLICAS: usize = 3;

type Error = async_nats::Error;

/// Announces the board's jobs for as long as the daemon runs, whatever becomes of the broker.
pub(super) async fn announce(broker: Context, queue: String, board: Arc<Board>) {
    let mut first = true;
    loop {
        let Err(error) = keep_announcing(&broker, &queue, &board).await;
        if board.set_connected(false) || first {
            tracing::warn!(%error, "the broker's queue cannot be used: proofs wait unless one of its servers answers");
        }
        first = false;
        sleep(PAUSE).await;
    }
}

/// Answers each worker that asks with the number of a job that waits, or with nothing.
pub(super) async fn stand_in(broker: Client, queue: String, board: Arc<Board>) {
    // The client keeps a subscription over every break in its connection.
    let Ok(mut requests) = broker.subscribe(stand_in_subject(&queue)).await else { return };
    while let Some(request) = requests.next().await {
        let Some(reply) = request.reply else { continue };
        let job = board.offer().map(|id| id.to_string()).unwrap_or_default();
        _ = broker.publish(reply, job.into()).await;
    }
}

fn stand_in_subject(queue: &str) -> String {
    format!("{queue}-stand-in")
}

fn job_in(payload: &[u8]) -> Option<u64> {
    str::from_utf8(payload).ok()?.parse().ok()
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
            timeout(TIMEOUT, try_join_all(board.due().into_iter().map(publish))).await??;
            _ = timeout(PAUSE.min(board.lease / 10), board.news.notified()).await;
        }
    }
}

async fn create(broker: &Context, queue: &str) -> Result<(), Error> {
    let wanted = if broker.client().server_info().cluster.is_some() { REPLICAS } else { 1 };
    let stream = get_or_create(broker, queue, wanted).await?;
    let consumer = pull::Config {
        durable_name: Some(CONSUMER.to_owned()),
        ack_wait: TIMEOUT,
        max_waiting: 4096,
        ..Default::default()
    };
    stream.get_or_create_consumer(CONSUMER, consumer).await?;
    if stream.cached_info().config.num_replicas < wanted {
        // The cluster refuses for as long as it has too few servers, and the queue works meanwhile.
        _ = broker.update_stream(config(queue, wanted)).await;
    }
    Ok(())
}

/// The stream. A new one has as many of `replicas` as the cluster has servers for just now.
async fn get_or_create(
    broker: &Context,
    queue: &str,
    mut replicas: usize,
) -> Result<Stream, Error> {
    loop {
        match broker.get_or_create_stream(config(queue, replicas)).await {
            Err(error)
                if replicas > 1 && matches!(error.kind(), CreateStreamErrorKind::JetStream(_)) =>
            {
                replicas -= 1;
            }
            stream => return Ok(stream?),
        }
    }
}

fn config(queue: &str, replicas: usize) -> stream::Config {
    stream::Config {
        name: queue.to_owned(),
        subjects: vec![format!("{queue}.*")],
        retention: stream::RetentionPolicy::WorkQueue,
        storage: stream::StorageType::Memory,
        num_replicas: replicas,
        max_messages_per_subject: 1,
        // The jobs of a daemon that has since restarted.
        max_age: Duration::from_secs(60),
        ..Default::default()
    }
}

/// A worker's end of the queue.
pub(super) struct Subscription {
    broker: Context,
    queue: String,
    consumer: Option<PullConsumer>,
    /// Whether the queue has failed and the daemon has had a job each time since. It is then asked alone.
    is_stood_in_for: bool,
}

impl Subscription {
    pub fn new(broker: Context, queue: String) -> Self {
        Self { broker, queue, consumer: None, is_stood_in_for: false }
    }

    /// Waits a moment for a job's number. From then on the daemon answers for the job, not the broker.
    pub async fn next(&mut self) -> Result<Option<u64>, Error> {
        let pulled = if self.is_stood_in_for { Ok(None) } else { self.pull().await };
        if let Ok(Some(_)) = pulled {
            return pulled;
        }
        let (client, subject) = (self.broker.client(), stand_in_subject(&self.queue));
        let answer = timeout(PAUSE, client.request(subject, Default::default())).await;
        let job = answer.ok().and_then(|answer| job_in(&answer.ok()?.payload));
        self.is_stood_in_for = job.is_some() && self.consumer.is_none();
        job.map_or(pulled, |id| Ok(Some(id)))
    }

    async fn pull(&mut self) -> Result<Option<u64>, Error> {
        // After any failure it is looked up again, since the queue may have been made anew.
        let consumer = match self.consumer.take() {
            Some(consumer) => consumer,
            None => self.broker.get_consumer_from_stream(CONSUMER, &self.queue).await?,
        };
        let pull = async {
            let mut batch = consumer.batch().max_messages(1).expires(PAUSE).messages().await?;
            let Some(message) = batch.next().await.transpose()? else { return Ok(None) };
            message.ack().await?;
            Ok::<_, Error>(job_in(&message.payload))
        };
        // A pull can go unanswered on a sound broker. If it is gone, the next look-up says so.
        let Ok(id) = timeout(PAUSE + TIMEOUT, pull).await else { return Ok(None) };
        let id = id?;
        self.consumer = Some(consumer);
        Ok(id)
    }
}
