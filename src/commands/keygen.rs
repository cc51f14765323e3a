//! Making signing keys, for `keygen` and for every app's `rotate-key`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sumac_host::{remark, say, secret::Secret};
use sumac_protocol::signature::PublicKey;

use super::read_key;

#[derive(clap::Args)]
pub struct Arguments {
    /// The file to write. It must not exist
    file: PathBuf,
    /// Write nothing, and print the public key of an existing file
    #[arg(long)]
    show: bool,
}

pub fn run(Arguments { file, show }: &Arguments) -> Result<()> {
    if !show {
        make_key(file)?;
    }
    say!("{}", read_key(file)?.public());
    Ok(())
}

/// Writes a new secret to a file that does not exist.
fn make_key(file: &Path) -> Result<()> {
    require_key_file(file)?;
    Secret::random().write(file).with_context(|| file.display().to_string())
}

/// Fails if `file` stands for standard output, where a secret could end up in a log.
fn require_key_file(file: &Path) -> Result<()> {
    let is_output = sumac_host::output::is_stdout(file) || file == "/dev/stdout";
    ensure!(!is_output, "a secret key is kept only in a file: name one");
    Ok(())
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct NewKey {
    /// The new public key
    #[arg(long, value_name = "KEY")]
    owner: Option<PublicKey>,
    /// A file with the new signing key, which is made if it does not exist
    #[arg(long, value_name = "FILE")]
    new_key: Option<PathBuf>,
}

impl NewKey {
    /// The new public key. A key that has to be made is on the disk before anything is signed.
    pub fn public(&self) -> Result<PublicKey> {
        let Some(file) = &self.new_key else {
            return self.owner.context("pass --owner or --new-key");
        };
        require_key_file(file)?;
        if let Ok(existing) = file.canonicalize() {
            // Every secret has the same form, and others hold a token or can derive from a seed.
            let kind = existing.extension().filter(|kind| *kind == "token" || *kind == "seed");
            ensure!(kind.is_none(), "{} is a token or a seed, and no signing key", file.display());
            remark!("took the key that is in {}", file.display());
        } else {
            make_key(file)?;
            remark!("made a new key in {}", file.display());
        }
        Ok(read_key(file)?.public())
    }
}
