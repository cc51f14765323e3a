//! A relay on loopback that stands in front of a test's daemon, and keeps all that passes.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

pub struct Tap {
    pub url: String,
    seen: Arc<Mutex<Vec<u8>>>,
}

impl Tap {
    /// Passes a bounded number of connections on to the daemon at `url`.
    pub fn to(url: &str) -> Self {
        let (daemon, seen) = (url["http://".len()..].to_owned(), Arc::<Mutex<Vec<u8>>>::default());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let tap =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), seen: seen.clone() };
        thread::spawn(move || {
            for client in listener.incoming().take(100) {
                let ends = [client.unwrap(), TcpStream::connect(&daemon).unwrap()];
                for from in [0, 1] {
                    let [from, to] = [from, 1 - from].map(|end| ends[end].try_clone().unwrap());
                    let seen = seen.clone();
                    thread::spawn(move || pass(from, to, &seen));
                }
            }
        });
        tap
    }

    /// The bytes that have passed, either way, since the last call of this.
    pub fn take(&self) -> Vec<u8> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }
}

fn pass(mut from: TcpStream, mut to: TcpStream, seen: &Mutex<Vec<u8>>) {
    let mut buffer = [0; 1 << 14];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        seen.lock().unwrap().extend(&buffer[..length]);
        if to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    _ = to.shutdown(Shutdown::Write);
}
