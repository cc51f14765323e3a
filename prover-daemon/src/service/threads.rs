//! A service's threads. If one panics, the service halts.

use std::{
    io,
    sync::Arc,
    thread::{self, JoinHandle},
};

use super::Service;

/// Halts a service if it is dropped by a panic, so that the service does not go on without the work.
pub(crate) struct Watch(pub &'static str, pub Arc<Service>);

impl Drop for Watch {
    fn drop(&mut self) {
        if thread::panicking() {
            self.1.halt(format!("the {} thread panicked", self.0));
        }
    }
}

/// Starts a thread of a service. What it logs says which service.
pub(crate) fn spawn(
    name: &'static str,
    service: &Arc<Service>,
    run: impl FnOnce(&Service) + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let (watch, span) = (Watch(name, service.clone()), tracing::Span::current());
    thread::Builder::new().name(name.to_owned()).spawn(move || {
        let watch = watch;
        span.in_scope(|| run(&watch.1));
    })
}
