//! Making a folder of phase 1: from a larger public file, or for a rehearsal from nothing.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use sumac_framework::app::Registry;
use sumac_groth16::{
    Trapdoor,
    ceremony::{self, Folded, Phase1},
};
use sumac_host::say;
use sumac_protocol::encoding::Bytes;

use super::staging::{StagingFolder, require_free};
use crate::{progress::bar, setup::Circuits};

#[derive(clap::Args)]
pub struct Fold {
    /// A file of phase 1 for the largest circuit or a larger one, such as Filecoin's phase1radix2m25
    source: PathBuf,
    /// The folder to write to
    output: PathBuf,
    #[command(flatten)]
    circuits: Circuits,
    /// Trust a source with this hash, as `b2sum` prints it, though it is not a published one
    #[arg(long, value_name = "HASH")]
    phase1_hash: Option<Bytes<64>>,
}

pub fn fold(arguments: &Fold, registry: &Registry) -> Result<()> {
    let Fold { source, output, circuits, phase1_hash } = arguments;
    let (sizes, mut hashes) = (sizes(circuits, registry)?, Vec::new());
    write_files(output, &sizes, |folder| {
        let folded = Folded::read(source, sizes.last().copied().unwrap_or_default())?;
        ensure!(
            ceremony::is_published(folded.source_log_domain, &folded.source_hash)
                || *phase1_hash == Some(Bytes(folded.source_hash)),
            "{} is not a published phase 1 that Sumac knows, nor has it the hash in --phase1-hash: \
             get its hash from a source that you trust",
            source.display()
        );
        for &size in &sizes {
            folded.write(folder, size)?;
            hashes.push(Bytes(Phase1::read(folder, size)?.hash()).to_string());
        }
        Ok(())
    })?;
    say!("Wrote a phase 1 to {}. Give `verify` and `finish` this --phase1-hash:", output.display());
    say!("{}", hashes.join(","));
    Ok(())
}

pub fn rehearse(output: &Path, circuits: &Circuits, registry: &Registry) -> Result<()> {
    let sizes = sizes(circuits, registry)?;
    write_files(output, &sizes, |folder| {
        let bar = bar("rehearsal phase 1", sizes.iter().map(|size| 1 << size).sum());
        let trapdoor = Trapdoor::random();
        for &size in &sizes {
            ceremony::write_rehearsal(folder, size, &trapdoor)?;
            bar.inc(1 << size);
        }
        Ok(())
    })?;
    say!("Wrote a phase 1 to {}, FOR REHEARSAL ONLY.", output.display());
    say!("Whoever ran this can forge proofs under any keys made from it, however many contribute.");
    Ok(())
}

fn sizes(circuits: &Circuits, registry: &Registry) -> Result<BTreeSet<u32>> {
    let (app, sizes) = circuits.resolve(registry)?;
    Ok(sizes.circuits(app)?.iter().map(|&(size, _)| size.into()).collect())
}

/// Has `write` make a file for each of `sizes` in a folder, and only then moves them all to `output`.
/// A run that was killed may have moved some already. Those stay if they come out the same again.
fn write_files(
    output: &Path,
    sizes: &BTreeSet<u32>,
    write: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let naming = || output.display().to_string();
    let staging = StagingFolder::beside(&output.join("phase1")).with_context(naming)?;
    let require_room = |&size: &u32| require_free(&Phase1::path(output, size));
    let (free, taken): (Vec<u32>, Vec<u32>) =
        sizes.iter().partition(|size| require_room(size).is_ok());
    taken.iter().filter(|_| free.is_empty()).try_for_each(require_room)?;
    fs::create_dir(staging.contents())?;
    write(&staging.contents())?;
    let hash = |folder: &Path, size| Phase1::read(folder, size).ok().map(|file| file.hash());
    let differs = |&&size: &&u32| hash(output, size) != hash(&staging.contents(), size);
    taken.iter().filter(differs).try_for_each(require_room)?;
    for size in free {
        fs::rename(Phase1::path(&staging.contents(), size), Phase1::path(output, size))?;
    }
    Ok(())
}
