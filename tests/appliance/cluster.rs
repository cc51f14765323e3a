//! A farm whose broker is three `nats-server`s on loopback.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
};

use serde_json::Value;

use crate::{
    farm::{Nats, Port},
    harness::*,
    process::*,
};

/// The server that leads the queue, once all three have a current copy.
fn leader(monitors: &[String; 3]) -> Option<usize> {
    (0..3).find(|&server| {
        let url = format!("http://127.0.0.1:{}/jsz?accounts=true&streams=true", monitors[server]);
        let report: Value = serde_json::from_str(&get(&url, None).1).unwrap();
        let cluster = &report["account_details"][0]["stream_detail"][0]["cluster"];
        let is_current = |copy: usize| cluster["replicas"][copy]["current"] == true;
        cluster["leader"] == format!("server{server}") && is_current(0) && is_current(1)
    })
}

/// This is how a stream without a leader looks to its clients.
#[test]
fn proofs_go_on_when_the_queue_can_be_looked_up_and_pulled_from_but_takes_no_job() {
    let nats = Nats::start("-1", &[]);
    let service = Service::with(&LEDGER_KEYS, nats.farm());
    eventually(|| (metric(&service.url(), "broker_connected") == 1.0).then_some(()));

    let mut socket = TcpStream::connect(nats.url().trim_start_matches("nats://")).unwrap();
    let mut lines = BufReader::new(socket.try_clone().unwrap()).lines().map(Result::unwrap);
    write!(socket, "CONNECT {{}}\r\nSUB answer 1\r\n").unwrap();
    let mut call = |route: &str, body: String| -> Value {
        write!(socket, "PUB $JS.API.STREAM.{route} answer {}\r\n{body}\r\n", body.len()).unwrap();
        serde_json::from_str(&lines.find(|line| line.starts_with('{')).unwrap()).unwrap()
    };
    let mut config = call("LIST", String::new())["streams"][0]["config"].take();
    config["subjects"][0] = "elsewhere".into();
    let updated = call(&format!("UPDATE.{}", config["name"].as_str().unwrap()), config.to_string());
    assert_eq!(updated["config"]["subjects"][0], "elsewhere");

    let _worker = Process::start(&mut nats.worker(&service, "one"));
    service.proved(&service.run(&create()));
}

#[test]
fn proofs_go_on_with_one_or_two_of_three_servers_down_and_no_other_address_is_called() {
    let ports = [(); 3].map(|()| [(); 3].map(|()| Port::reserve()));
    let [clients, routes, monitors] =
        ports.each_ref().map(|ports| ports.each_ref().map(Port::number));
    let urls =
        |ports: &[String; 3]| ports.each_ref().map(|port| format!("nats://127.0.0.1:{port}"));
    let unnamed = TcpListener::bind("127.0.0.1:0").unwrap();
    let start = |server: usize| {
        let flags = format!(
            "--name server{server} --cluster_name farm --cluster {} --routes {} -m {} \
             --client_advertise {}",
            urls(&routes)[server],
            urls(&routes).join(","),
            monitors[server],
            unnamed.local_addr().unwrap(),
        );
        Nats::start(&clients[server], &flags.split(' ').collect::<Vec<_>>())
    };

    // The queue is first made while the third server is down.
    let (mut servers, broker) = (vec![start(0), start(1)], urls(&clients).join(","));
    let service = Service::with(&LEDGER_KEYS, |options| {
        servers[0].farm()(options);
        options.farm.as_mut().unwrap().broker.url.clone_from(&broker);
    });
    let _worker = Process::start(&mut crate::farm::worker(&broker, &service, "one"));
    let prove = |operation| drop(service.proved(&service.run(&operation)));
    prove(create());

    servers.push(start(2));
    servers.remove(eventually(|| leader(&monitors)));
    prove(open("alice"));

    // One server alone can elect no leader.
    servers.pop();
    let is_down = || (metric(&service.url(), "broker_connected") == 0.0).then_some(());
    eventually(is_down);
    prove(open("bob"));
    // The last server answers for a moment longer if it led the queue, so the queue may have come back.
    eventually(is_down);
    unnamed.set_nonblocking(true).unwrap();
    assert_eq!(unnamed.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);
}
