//! A company's network: its own authorities, and a proxy for all that leaves the host.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Shutdown, TcpListener, TcpStream},
    process::Command,
    sync::{Arc, Barrier, Mutex},
    thread,
};

use crate::{access::certify, harness::*, process::*};

/// Reads a call up to its body, and returns its first line.
fn first_line(stream: &TcpStream) -> Option<String> {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().into_iter().next()
}

/// A daemon with a certificate for `sumac.test`, and a proxy that tunnels every call to it.
struct Company {
    service: Service,
    url: String,
    certificate: String,
    proxy: String,
    tunnels: Arc<Mutex<Vec<String>>>,
    _daemon: Process,
}

impl Company {
    fn new() -> Self {
        let mut service = Service::paused_bank();
        service.sumac("certificate --replace --tls-name sumac.test", 0, "");
        service.stop();
        let flags = ["--https", "--pause-proving", "--dir", &service.path("service")];
        let (_daemon, url) = Process::serve(&flags, &[]);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = format!("http://{}", listener.local_addr().unwrap());
        let tunnels = Arc::<Mutex<Vec<String>>>::default();
        let (seen, address) = (tunnels.clone(), url["https://".len()..].to_owned());
        thread::spawn(move || {
            for client in listener.incoming().take(100).map(Result::unwrap) {
                seen.lock().unwrap().extend(first_line(&client));
                tunnel([client, TcpStream::connect(&address).unwrap()]);
            }
        });
        let certificate = service.path("service/tls.pem");
        Self { service, url, certificate, proxy, tunnels, _daemon }
    }

    /// `sumac balances`, on a host that has the proxy and no folder.
    fn balances(&self, url: &str) -> Command {
        let token = self.service.path("service/secrets/app.token");
        let mut balances = command(&["balances", "--url", url, "--token-file", &token]);
        balances.envs(self.variables());
        balances
    }

    fn variables(&self) -> [(&str, &str); 4] {
        [("HTTPS_PROXY", &self.proxy), ("https_proxy", ""), ("NO_PROXY", ""), ("no_proxy", "")]
    }

    fn take_tunnels(&self) -> Vec<String> {
        std::mem::take(&mut self.tunnels.lock().unwrap())
    }
}

fn tunnel(ends: [TcpStream; 2]) {
    (&ends[0]).write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
    for from in [0, 1] {
        let [mut from, mut to] = [from, 1 - from].map(|end| ends[end].try_clone().unwrap());
        thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
    }
}

#[test]
fn a_command_adds_up_its_roots_unless_one_is_pinned_and_only_loopback_goes_round_the_proxy() {
    let company = Company::new();
    let (own, (other, _)) = (&company.certificate, certify(company.service.scratch.path(), "ca"));
    let balances = |system: &str, extra: &str| {
        let mut balances = company.balances(&company.url);
        balances.env("SSL_CERT_FILE", system).env("SUMAC_CA_FILE", extra);
        balances
    };
    expect(&mut balances(own, &other), 0, "alice");
    expect(&mut balances(&other, own), 0, "alice");
    expect(&mut balances(&other, &other), 1, "UnknownIssuer");
    expect(balances(own, own).args(["--ca-file", &other]), 1, "UnknownIssuer");
    let settings = company.service.save("sumac.toml", &format!("ca_file = {other:?}"));
    expect(balances(own, own).args(["--config", &settings]), 1, "UnknownIssuer");
    assert_eq!(company.take_tunnels(), [""; 0]);

    let mut afar = company.balances("https://sumac.test");
    expect(afar.args(["--ca-file", own]), 0, "alice");
    assert_eq!(company.take_tunnels(), ["CONNECT sumac.test:443 HTTP/1.1"]);
    expect(afar.env("HTTPS_PROXY", company.proxy.replace("http", "socks5")), 1, "proxy");
}

#[test]
fn a_daemon_calls_its_cosigners_with_the_same_roots_and_proxy() {
    let (company, mut service) = (Company::new(), Service::paused_bank());
    service.stop();
    let key = crate::witnesses::verifier_key(1);
    let cosigner = format!("{key},https://sumac.test");
    let flags = ["--pause-proving", "--dir", &service.path("service"), "--witness", &cosigner];
    let variables = [&company.variables()[..], &[("SUMAC_CA_FILE", &company.certificate)]].concat();
    let (mut daemon, _) = Process::serve(&flags, &variables);
    // What answers is no cosigner, but it could only say so over TLS.
    assert!(daemon.after("no cosignature").contains("it answers 404"));
}

#[test]
fn a_client_keeps_a_connection_for_each_of_its_threads() {
    const THREADS: usize = 16;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        // No call is answered until all of its round have come, so each has a connection of its own.
        let round = Arc::new(Barrier::new(THREADS));
        for (number, stream) in listener.incoming().take(2 * THREADS).enumerate() {
            let (mut stream, round) = (stream.unwrap(), round.clone());
            thread::spawn(move || {
                while first_line(&stream).is_some() {
                    round.wait();
                    write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{number:02}")
                        .unwrap();
                }
            });
        }
    });
    let agent = sumac_host::http::agent();
    let call = || agent.get(&url).call().unwrap().body_mut().read_to_string().unwrap();
    let [first, second] = [(); 2].map(|()| {
        let mut connections = thread::scope(|scope| {
            [(); THREADS].map(|()| scope.spawn(call)).map(|thread| thread.join().unwrap())
        });
        connections.sort();
        connections
    });
    assert_eq!(first, second);
}
