//! The one switch by which every part of a daemon or a worker is told to stop.

use std::{io, sync::Arc, time::Duration};

use crossbeam_channel::{Receiver, Sender, bounded, select_biased};
use parking_lot::Mutex;
use tokio::{
    runtime::Runtime,
    signal::unix::{SignalKind, signal},
    sync::watch,
};

/// Why a daemon or a worker has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The process was told to stop, as by SIGINT or SIGTERM.
    Signalled,
    /// A GPU faulted, and only a new process can use it again. Start one, and no work is lost.
    DeviceLost,
}

#[derive(Clone)]
pub(crate) struct Stop {
    reason: watch::Sender<Option<Exit>>,
    /// A channel that carries nothing. It is disconnected when the switch is set, which wakes threads.
    pub stopped: Receiver<()>,
    running: Arc<Mutex<Option<Sender<()>>>>,
}

impl Stop {
    pub fn new() -> Self {
        let (running, stopped) = bounded(0);
        Self { reason: watch::Sender::default(), stopped, running: Arc::new(Some(running).into()) }
    }

    /// Sets the switch. If it is set already, the first reason stands.
    pub fn set(&self, reason: Exit) {
        self.reason.send_modify(|exit| _ = exit.get_or_insert(reason));
        self.running.lock().take();
    }

    pub fn reason(&self) -> Option<Exit> {
        *self.reason.borrow()
    }

    pub fn is_set(&self) -> bool {
        self.reason().is_some()
    }

    pub async fn wait(&self) -> Exit {
        let mut receiver = self.reason.subscribe();
        let reason = receiver.wait_for(Option::is_some).await.ok().and_then(|reason| *reason);
        reason.expect("the sender is here")
    }

    /// From now on SIGINT and SIGTERM set it. Until the process is `ready` they end it instead:
    /// nothing has been promised then, and whatever was begun is begun again by the next start.
    pub fn on_signal(
        &self,
        runtime: &Runtime,
        ready: impl Fn() -> bool + Send + 'static,
    ) -> io::Result<()> {
        let (_context, stop) = (runtime.enter(), self.clone());
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        runtime.spawn(async move {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if ready() { stop.set(Exit::Signalled) } else { std::process::exit(0) }
        });
        Ok(())
    }

    /// Sleeps on this thread. Returns whether to go on.
    #[must_use]
    pub fn sleep(&self, time: Duration) -> bool {
        _ = self.stopped.recv_timeout(time);
        !self.is_set()
    }

    /// Waits until `channel` takes `item`. Returns false if the switch is set first.
    pub fn send<T>(&self, channel: &Sender<T>, item: T) -> bool {
        select_biased! {
            recv(self.stopped) -> _ => false,
            send(channel, item) -> sent => sent.is_ok(),
        }
    }
}
