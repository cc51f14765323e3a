//! The arguments that say what to prove on.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use sumac_groth16::{Choice, Selection, select};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Kind {
    /// Every usable GPU, or the CPU if there is none
    Auto,
    /// Every usable GPU
    Cuda,
    /// The CPU
    Cpu,
    /// The ICICLE library at --icicle-path. Its GPU plug-ins are closed source, need a licence, and
    /// by default call their maker's licence server
    Icicle,
}

#[derive(Clone, Default, clap::Args)]
pub struct Backend {
    /// The back end that makes the proofs [default: auto]
    #[arg(long, env = "SUMAC_BACKEND")]
    backend: Option<Kind>,
    /// The folder of an ICICLE installation
    #[arg(long, env = "SUMAC_ICICLE_PATH", value_name = "DIR")]
    icicle_path: Option<PathBuf>,
}

impl Backend {
    pub fn choice(&self) -> Result<Choice> {
        Ok(match (self.backend.unwrap_or(Kind::Auto), self.icicle_path.clone()) {
            (Kind::Icicle, Some(path)) => Choice::Icicle(path),
            (Kind::Icicle, None) => bail!("--backend icicle needs --icicle-path"),
            (_, Some(_)) => bail!("--icicle-path needs --backend icicle"),
            (Kind::Auto, None) => Choice::Auto,
            (Kind::Cuda, None) => Choice::Cuda,
            (Kind::Cpu, None) => Choice::Cpu,
        })
    }

    pub fn select(&self) -> Result<Selection> {
        match self.choice()? {
            Choice::Cuda => select(&Choice::Cuda).map_err(|why| {
                anyhow!("{why}. To prove on the CPU, which is far slower, set SUMAC_BACKEND=cpu")
            }),
            choice => Ok(select(&choice)?),
        }
    }
}
