//! A service's threads. If one panics, the service halts.

use std::{io, sync::Arc, thread};

use super::Service;

/// Halts a service if it is dropped by a panic, so that the service does not go on without the work.
pub(crate) struct Watch<'a>(pub &'static str, pub &'a Service);

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.1.halt(format!("the {} thread panicked", self.0));
        }
    }
}

impl Service {
    /// Starts a thread of the service. What it logs says which service.
    pub fn spawn(
        self: &Arc<Self>,
        name: &'static str,
        run: impl FnOnce(&Self) + Send + 'static,
    ) -> io::Result<()> {
        let (service, span) = (self.clone(), tracing::Span::current());
        let thread = thread::Builder::new().name(name.to_owned()).spawn(move || {
            let _watch = Watch(name, &service);
            span.in_scope(|| run(&service));
        })?;
        self.threads.lock().push(thread);
        Ok(())
    }
}
