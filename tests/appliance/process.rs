//! A daemon, a worker or a broker in a process of its own, and plain calls to it.

use std::{
    fs::{self, File},
    io::{Read, Seek},
    path::Path,
    process::{Child, Command},
};

use rustix::process::{Pid, Signal, kill_process};
use sumac_prover_daemon::ops::monitor::Status;

use crate::harness::{command, eventually};

/// It is killed when dropped.
pub struct Process {
    child: Child,
    output: tempfile::NamedTempFile,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let output = tempfile::NamedTempFile::new().unwrap();
        let file = || File::options().append(true).open(&output).unwrap();
        let child = command.stdout(file()).stderr(file()).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("{command:?}: {error}")), output }
    }

    /// `sumac serve` on the CPU and a free port, and its URL once it is ready.
    pub fn serve(arguments: &[&str], environment: &[(&str, &str)]) -> (Self, String) {
        let mut serve = command(&["serve", "--listen", "127.0.0.1:0", "--backend", "cpu"]);
        let mut process = Self::start(serve.args(arguments).envs(environment.iter().copied()));
        let console = process.after("with a console at ");
        (process, console.split("/console/").next().unwrap().to_owned())
    }

    /// All that it has written.
    pub fn log(&self) -> String {
        let (mut file, mut log) = (self.output.as_file(), String::new());
        file.rewind().and_then(|()| file.read_to_string(&mut log)).unwrap();
        log
    }

    /// Waits until it says `words`, and returns the rest of that line.
    #[track_caller]
    pub fn after(&mut self, words: &str) -> String {
        eventually(|| {
            let (ended, log) = (self.child.try_wait().unwrap(), self.log());
            let rest = log.split_once(words).and_then(|(_, rest)| rest.split_once('\n'));
            assert!(rest.is_some() || ended.is_none(), "it ended without {words:?}:\n{log}");
            rest.map(|(line, _)| line.to_owned())
        })
    }

    /// The most memory that it has had at once.
    pub fn peak_bytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let peak = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
        peak.unwrap().parse::<u64>().unwrap() << 10
    }

    /// Sends it SIGTERM, sees it end well, and returns its log.
    pub fn terminate(mut self) -> String {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        assert!(self.child.wait().unwrap().success(), "{}", self.log());
        self.log()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            println!("{}", self.log());
        }
    }
}

/// The status and the body of a `GET`.
pub fn get(url: &str, token: Option<&str>) -> (u16, String) {
    let mut call = sumac_host::http::agent().get(url);
    if let Some(token) = token {
        call = call.header("Authorization", format!("Bearer {token}"));
    }
    let mut response = call.call().unwrap();
    (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
}

pub fn status(url: &str) -> Status {
    serde_json::from_str(&get(&format!("{url}/status"), None).1).unwrap()
}

/// The value of the metric whose line starts with `name`.
#[track_caller]
pub fn metric(url: &str, name: &str) -> f64 {
    let (_, text) = get(&format!("{url}/metrics"), None);
    let line = text.lines().find(|line| line.starts_with(&format!("sumac_{name}")));
    line.unwrap_or_else(|| panic!("no {name} in\n{text}"))
        .rsplit(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

/// Writes a file with this mode, and returns its path.
pub fn write(folder: &Path, name: &str, text: &str, mode: u32) -> String {
    let path = folder.join(name);
    fs::write(&path, text).unwrap();
    fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
    path.to_str().unwrap().to_owned()
}
