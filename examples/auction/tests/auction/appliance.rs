//! The example's own binary, driven by the guide's commands, from `init` to a verified trace.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};
use sumac::client::Api;

use crate::guide::blocks;

/// A shell in `folder`, with the binary on its path and none of the caller's settings.
fn shell(folder: &Path, script: &str) -> Command {
    let binaries = Path::new(env!("CARGO_BIN_EXE_auction")).parent().unwrap();
    let mut shell = Command::new("bash");
    for (name, _) in env::vars().filter(|(name, _)| name.starts_with("SUMAC_")) {
        shell.env_remove(name);
    }
    shell.env("PATH", format!("{}:{}", binaries.display(), env::var("PATH").unwrap()));
    // The guide seals its one epoch, and protocol 2 would otherwise prove another every second.
    shell.env("SUMAC_SEAL_INTERVAL_MS", "86400000");
    shell.current_dir(folder).args(["-euo", "pipefail", "-c", script]);
    shell
}

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

struct Killed(Child);

impl Drop for Killed {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn the_binary_is_the_whole_appliance() {
    follow_the_guide("");
}

#[test]
fn it_runs_on_protocol_2_with_no_change() {
    let genesis = follow_the_guide("--protocol 2");
    assert_eq!(genesis["keys"]["circuits"].as_array().unwrap().last().unwrap()["role"], "leaf");
}

/// Runs the guide's commands, with these further flags to `init`. Returns the service's genesis.
fn follow_the_guide(flags: &str) -> Value {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    let [start, session] = blocks("sh")[..] else { panic!("the guide has two blocks of shell") };
    let (init, serve) = start.split_once('\n').unwrap();
    assert!(
        output(&mut shell(folder, &format!("{init} {flags}")))
            .contains("Created the auction service")
    );

    let serve = serve.split_once(" &").unwrap().0;
    let serve = format!("exec {serve} --listen 127.0.0.1:0 --backend cpu --log error");
    let mut daemon = Killed(shell(folder, &serve).stdout(Stdio::piped()).spawn().unwrap());
    let line = BufReader::new(daemon.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let url = line.strip_prefix("Listening on ").unwrap();

    let session = session.replace("http://127.0.0.1:7370", url);
    let said = output(shell(folder, &session).env("SUMAC_URL", url));
    assert!(said.contains(r#"{"done":true,"sale":{"paddle":1,"price":"250"}}"#), "{said}");
    assert!(said.contains("valid") && said.contains("6 requests"), "{said}");

    let token = fs::read_to_string(folder.join("sumac-data/secrets/app.token")).unwrap();
    let api = Api::new(url, Some(token.trim().to_owned()));
    let sale: Value = api.get("/sale", &[("lot", "7")]).unwrap();
    assert_eq!(sale, json!({"paddle": 1, "price": "250"}));

    let document: Value = api.get("/openapi.json", &[]).unwrap();
    assert_eq!(document["paths"]["/v1/sale"]["get"]["parameters"][0]["name"], "lot");
    assert!(document["components"]["schemas"]["Operation"].to_string().contains("reserve"));
    assert!(document["paths"]["/v1/events"].is_object());
    assert!(document["paths"]["/v1/statement"].is_null());
    fs::read_to_string(folder.join("sumac-data/genesis.json")).unwrap().parse().unwrap()
}
