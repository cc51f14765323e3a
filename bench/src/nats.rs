//! A `nats-server` of the benchmark's own, on loopback.

use std::{
    io::{self, BufRead, BufReader},
    process::{Child, Command, Stdio},
    thread,
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::service::scratch;

/// A running `nats-server`, which is stopped when this is dropped.
pub struct Nats {
    pub url: String,
    child: Child,
    _store: TempDir,
}

impl Nats {
    pub fn start() -> Result<Self> {
        let (store, mut command) = (scratch()?, Command::new("nats-server"));
        command.args(["-js", "-a", "127.0.0.1", "-p", "-1", "-sd"]).arg(store.path());
        let mut child = command
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot run nats-server: is it on PATH?")?;
        let mut log = BufReader::new(child.stderr.take().expect("it is piped"));
        let mut nats = Self { url: String::new(), child, _store: store };

        let address = |line: String| Some(line.split_once("client connections on ")?.1.to_owned());
        let address = (&mut log).lines().map_while(Result::ok).find_map(address);
        nats.url = format!("nats://{}", address.context("nats-server did not start")?);
        thread::spawn(move || io::copy(&mut log, &mut io::sink()));
        Ok(nats)
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
