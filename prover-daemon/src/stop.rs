//! The one switch by which every part of a daemon or a worker is told to stop.

use std::{
    io, thread,
    time::{Duration, Instant},
};

use tokio::{
    runtime::Runtime,
    signal::unix::{SignalKind, signal},
    sync::watch,
};

/// Why a daemon or a worker has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// It was told to, as by SIGINT or SIGTERM.
    Signalled,
    /// A GPU faulted, and only a new process can use it again. Start one, and no work is lost.
    DeviceLost,
}

#[derive(Clone, Default)]
pub(crate) struct Stop(watch::Sender<Option<Exit>>);

impl Stop {
    /// The first reason stands.
    pub fn set(&self, reason: Exit) {
        self.0.send_modify(|exit| _ = exit.get_or_insert(reason));
    }

    pub fn reason(&self) -> Option<Exit> {
        *self.0.borrow()
    }

    pub fn is_set(&self) -> bool {
        self.reason().is_some()
    }

    pub async fn wait(&self) -> Exit {
        let mut receiver = self.0.subscribe();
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
        let started = Instant::now();
        while !self.is_set() && started.elapsed() < time {
            thread::sleep(time.saturating_sub(started.elapsed()).min(Duration::from_millis(50)));
        }
        !self.is_set()
    }
}
