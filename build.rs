//! Stamps the commit into release builds, and lets the binary find a prebuilt RocksDB.

use std::{env, path::Path, process::Command};

fn main() {
    println!("cargo::rerun-if-env-changed=ROCKSDB_LIB_DIR");
    if let Ok(folder) = env::var("ROCKSDB_LIB_DIR") {
        // `make build` copies the libraries to the second folder, in case the first is removed.
        println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}:$ORIGIN/lib");
    }

    // Other builds go without, so that a commit does not make them stale.
    let mut commit = String::new();
    if env::var("PROFILE").as_deref() == Ok("release") && Path::new(".git/logs/HEAD").exists() {
        println!("cargo::rerun-if-changed=.git/logs/HEAD");
        if let Ok(output) = Command::new("git").args(["rev-parse", "--short", "HEAD"]).output() {
            commit = format!(" ({})", String::from_utf8_lossy(&output.stdout).trim());
        }
    }
    println!("cargo::rustc-env=SUMAC_VERSION={}{commit}", env!("CARGO_PKG_VERSION"));
}
