//! The walls between the crates, and the page that lists the trusted files.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn cargo(arguments: &str) -> String {
    let mut command = Command::new(env!("CARGO"));
    let output =
        command.args(arguments.split(' ')).arg("--locked").current_dir(ROOT).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Checks what a build of one package compiles, to any depth. `cargo metadata` cannot show this,
/// because it merges the features of the whole workspace.
#[track_caller]
fn assert_builds_without(package: &str, forbidden: &[&str]) {
    let tree = cargo(&format!("tree --edges normal,build --prefix none --package {package}"));
    let built: BTreeSet<_> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
    assert!(built.contains("serde"), "{tree}");
    let lock = fs::read_to_string(Path::new(ROOT).join("Cargo.lock")).unwrap();
    for name in forbidden {
        assert!(lock.contains(&format!("name = \"{name}\"")), "no crate is called {name}");
        assert!(!built.contains(name), "{package} depends on {name}");
    }
}

/// Each package of the workspace and each of its direct dependencies, apart from those of its tests.
fn edges() -> Vec<(String, String)> {
    let metadata: Value = cargo("metadata --no-deps --format-version 1").parse().unwrap();
    let name = |item: &Value| item["name"].as_str().unwrap().to_owned();
    let mut edges = Vec::new();
    for package in metadata["packages"].as_array().unwrap() {
        let dependencies = package["dependencies"].as_array().unwrap().iter();
        let needed = dependencies.filter(|dependency| dependency["kind"] != "dev");
        edges.extend(needed.map(|dependency| (name(package), name(dependency))));
    }
    edges
}

#[test]
fn the_protocol_and_the_circuits_need_no_schemas_csv_flags_or_http() {
    for package in ["sumac-protocol", "sumac-circuits"] {
        assert_builds_without(package, &["utoipa", "csv", "clap", "ureq", "hyper", "sumac-host"]);
    }
}

#[test]
fn the_daemon_knows_no_app_no_ethereum_and_no_auditor() {
    let forbidden = ["sumac-apps", "sumac-ethereum", "revm", "sumac-auditor", "sumac-testkit"];
    assert_builds_without("sumac-prover-daemon", &forbidden);
}

#[test]
fn the_auditor_and_the_sdk_build_without_rocksdb() {
    assert_builds_without("sumac-auditor", &["rocksdb", "revm", "sumac-testkit"]);
    assert_builds_without("sumac-sdk", &["rocksdb", "sumac-groth16", "sumac-testkit"]);
}

#[test]
fn an_outside_app_can_do_without_revm_and_arkworks() {
    assert_builds_without("sumac --no-default-features", &["revm", "ark-groth16", "sumac-bench"]);
}

#[test]
fn only_the_command_depends_on_the_auditor() {
    let users = edges().into_iter().filter(|(_, dependency)| dependency == "sumac-auditor");
    assert_eq!(users.map(|(user, _)| user).collect::<Vec<_>>(), ["sumac"]);
}

#[test]
fn a_release_has_no_lying_store_and_no_faulty_device() {
    let tree = cargo("tree --edges normal --prefix none --format {p}[{f}] --package sumac");
    let ours: Vec<_> = tree.lines().filter(|line| line.starts_with("sumac-")).collect();
    assert!(ours.iter().any(|line| line.contains("[test-chain]")), "{tree}");
    assert!(!ours.iter().any(|line| line.contains("testing")), "{tree}");
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

#[test]
fn the_page_on_the_trusted_base_has_one_row_for_each_file_of_the_trusted_crates() {
    let root = Path::new(ROOT);
    let page = fs::read_to_string(root.join("docs/trusted.md")).unwrap();
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let listed: Vec<_> = rows.map(|path| root.join(path)).collect();
    for path in &listed {
        assert!(path.exists(), "{} is listed, and does not exist", path.display());
    }
    let crates =
        ["protocol", "circuits", "framework", "apps", "keys", "verdict", "auditor", "host"]
            .map(|name| format!("{name}/src"));
    let folders = crates.iter().map(String::as_str).chain(["groth16/src/ceremony"]);
    for file in folders.flat_map(|folder| files_under(&root.join(folder))) {
        let count = listed.iter().filter(|path| **path == file).count();
        assert_eq!(count, 1, "the rows for {}", file.display());
    }
}
