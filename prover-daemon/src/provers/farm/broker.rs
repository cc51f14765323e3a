//! The connection to NATS: which servers are called, whom it trusts, and where its token may go.

use std::{io, path::Path, sync::Arc, time::Duration};

use async_nats::{
    Client, ConnectOptions, Event, ServerAddr,
    jetstream::{self, Context},
};
use futures_util::StreamExt;
use parking_lot::Mutex;
use sumac_host::{
    files::naming,
    http::{Roots, is_loopback},
    secret::read_private,
};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto::aws_lc_rs};

use crate::Broker;

/// How long the broker has to answer.
pub(super) const TIMEOUT: Duration = Duration::from_secs(3);

/// How long one request for a job waits, and the longest pause between other attempts.
pub(super) const PAUSE: Duration = Duration::from_secs(1);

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

/// The certificates in `ca_file` alone, or without one the usual roots.
pub(super) fn roots(ca_file: Option<&Path>) -> io::Result<Roots> {
    ca_file.map_or_else(Roots::usual, |path| Roots::in_file(path).map_err(naming(path)))
}

fn tls(roots: &Roots) -> io::Result<ClientConfig> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(roots.certificates().iter().map(|root| root.der().into()));
    let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    Ok(builder.with_root_certificates(store).with_no_client_auth())
}

fn settings(broker: &Broker) -> io::Result<(ConnectOptions, Vec<ServerAddr>)> {
    broker.require_confidential()?;
    let addresses = broker.addresses()?;
    let mut options = ConnectOptions::new()
        .name("sumac")
        // A server names others that it knows, and they would get the token too.
        .ignore_discovered_servers()
        .tls_client_config(tls(&roots(broker.ca_file.as_deref())?)?)
        .ping_interval(TIMEOUT)
        .connection_timeout(TIMEOUT)
        .reconnect_delay_callback(|attempts| {
            PAUSE.min(Duration::from_millis(50) * attempts.min(20) as u32)
        });
    if let Some(path) = &broker.token_file {
        options = options.token(read_private(path).map_err(naming(path))?.trim().to_owned());
    }
    // The client would take its roots as a demand for TLS. Only a `tls://` address is one.
    if addresses.iter().all(is_plain) {
        options = options.tls_optional();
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
    context.set_timeout(TIMEOUT);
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
