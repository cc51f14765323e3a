//! `ceremony`: proving keys from several parties. `docs/ceremony.md` is the manual.

mod phase1;
mod staging;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, bail, ensure};
use sumac_circuits::sizes::Blank;
use sumac_framework::app::{AnyApp, Registry};
use sumac_groth16::{
    ProvingKey,
    ceremony::{
        self, Ceremony, CeremonyError, CircuitEntry, Phase1, Phase1Folder, Rounds, Text,
        Transcript, Verifier,
    },
};
use sumac_host::{remark, say};
use sumac_keys::Sizes;
use sumac_protocol::{
    encoding::Bytes,
    keys::{Protocol, Role},
    service::Mode,
};

use crate::{
    progress::circuit_bars,
    setup::{Circuits, describe_keys, find_app},
};
use staging::{StagingFolder, require_free};

/// Make proving keys among several parties, of whom one has to be honest
#[derive(clap::Subcommand)]
#[allow(missing_docs)]
pub enum Command {
    /// Begin a ceremony for an app's circuits, from a public phase 1
    New {
        /// The ceremony file to write
        output: PathBuf,
        #[command(flatten)]
        circuits: Circuits,
        /// The folder with a file `phase1radix2m<N>` for each size
        #[arg(long, value_name = "DIR")]
        phase1: PathBuf,
    },
    /// Add fresh secrets to a ceremony, and print the hash to publish
    Contribute {
        /// The ceremony file that you were given
        input: PathBuf,
        /// The ceremony file to write, and pass on
        output: PathBuf,
        /// What to call you in the transcript
        #[arg(long)]
        name: Text,
    },
    /// Check a ceremony against this build's circuits; exits 0 if valid, 1 if not, 2 if unreadable, 3 if its phase 1 is unknown
    Verify(Check),
    /// Verify a ceremony, and write its keys for `sumac init --keys`
    Finish {
        #[command(flatten)]
        check: Check,
        /// The folder to write the keys to
        output: PathBuf,
    },
    /// Make the files of phase 1 for an app's circuits from one larger, published file
    FoldPhase1(phase1::Fold),
    /// Make a phase 1 for a rehearsal only: whoever runs this can forge proofs
    RehearsalPhase1 {
        /// The folder to write it to
        output: PathBuf,
        #[command(flatten)]
        circuits: Circuits,
    },
}

/// A ceremony, and what to hold it against.
#[derive(clap::Args)]
pub struct Check {
    /// The ceremony file
    input: PathBuf,
    /// The folder with a file `phase1radix2m<N>` for each size
    #[arg(long, value_name = "DIR")]
    phase1: PathBuf,
    /// Refuse the ceremony unless it has the contribution with this hash; may be repeated
    #[arg(long, value_name = "HASH")]
    expect: Vec<Bytes<32>>,
    /// Trust the file of phase 1 with this hash, as `b2sum` prints it; may be repeated
    #[arg(long, value_name = "HASH", value_delimiter = ',')]
    phase1_hash: Vec<Bytes<64>>,
}

/// The files of phase 1 that nobody has vouched for.
#[derive(Debug, thiserror::Error)]
#[error(
    "the contributions and the keys hold, but whoever made phase 1 may be able to forge proofs. No \
     published hash is known for {}: get each from a source that you trust, and pass --phase1-hash",
    .0.join(", ")
)]
struct UnknownPhase1(Vec<String>);

#[derive(Debug, thiserror::Error)]
#[error("no contribution has the hash {0}")]
struct Missing(Bytes<32>);

/// Runs one step of a ceremony.
pub fn run(command: Command, registry: &Registry) -> Result<ExitCode> {
    let done = match command {
        Command::New { output, circuits, phase1 } => new(&output, &circuits, &phase1, registry),
        Command::Contribute { input, output, name } => contribute(&input, &output, name),
        Command::Verify(check) => return Ok(verdict(verify(&check, registry))),
        Command::Finish { check, output } => return Ok(verdict(finish(&check, &output, registry))),
        Command::FoldPhase1(fold) => phase1::fold(&fold, registry),
        Command::RehearsalPhase1 { output, circuits } => {
            phase1::rehearse(&output, &circuits, registry)
        }
    };
    done.map(|()| ExitCode::SUCCESS)
}

fn new(output: &Path, circuits: &Circuits, phase1: &Path, registry: &Registry) -> Result<()> {
    require_free(output)?;
    let (app, sizes) = circuits.resolve(registry)?;
    let blanks = sizes.circuits(app)?;
    // Find out now, and not an hour in, that a file has not been fetched.
    for (size, _) in &blanks {
        let path = Phase1::path(phase1, (*size).into());
        ensure!(path.exists(), "phase 1 has no file {}", path.display());
    }
    let transcript = ceremony::begin(
        output,
        subject(app, &sizes).parse().context("the app's name is too long")?,
        Phase1Folder::new(phase1),
        blanks.iter().map(|(_, blank)| sumac_keys::compile(blank)),
        &bars(blanks.iter().map(|(size, blank)| (blank.role, *size)).collect()),
    )?;
    describe(&transcript);
    say!("Give {} to the first contributor.", output.display());
    Ok(())
}

fn contribute(input: &Path, output: &Path, name: Text) -> Result<()> {
    require_free(output)?;
    let ceremony = Ceremony::open(input)?;
    let progress = bars(roles(ceremony.transcript()));
    let transcript = ceremony.contribute(name, output, &progress)?;
    describe(&transcript);
    say!("Pass {} on, and publish this hash under your own name:", output.display());
    say!("{}", Bytes(transcript.head()));
    Ok(())
}

fn verify(check: &Check, registry: &Registry) -> Result<()> {
    let mut checking = Checking::start(check, registry)?;
    for (_, blank) in checking.sizes.circuits(checking.app)? {
        checking.next_key(&blank)?;
    }
    checking.require_known_phase1(&check.phase1_hash)?;
    say!("{VALID}");
    Ok(())
}

fn finish(check: &Check, output: &Path, registry: &Registry) -> Result<()> {
    require_free(output)?;
    let mut checking = Checking::start(check, registry)?;
    // The folder gets its name only once every key in it has been verified.
    let staging = StagingFolder::beside(output)?;
    let (folder, sizes) = (staging.contents(), checking.sizes.clone());
    let keys = sumac_keys::write_folder(checking.app, &sizes, &folder, |_, blank| {
        checking.next_key(blank)
    })?;
    checking.require_known_phase1(&check.phase1_hash)?;
    fs::rename(folder, output).with_context(|| output.display().to_string())?;
    say!("{VALID}");
    describe_keys(&keys, output);
    Ok(())
}

/// A ceremony whose contributions have been verified, and whose circuits are verified in turn.
struct Checking {
    app: &'static dyn AnyApp,
    sizes: Sizes,
    verifier: Verifier,
    transcript: Transcript,
}

impl Checking {
    /// The app, the mode, the protocol and the sizes are the file's word. The constraints, and which
    /// variables are early, come from this build.
    fn start(check: &Check, registry: &Registry) -> Result<Self> {
        let ceremony = Ceremony::open(&check.input)?;
        let transcript = ceremony.transcript().clone();
        let found = transcript.subject();
        let name = found.unescaped().rsplit_once(VERSION).map_or("", |(name, _)| name);
        let app = find_app(registry, name)?;
        let mode =
            if found.unescaped().ends_with(PUBLISHED) { Mode::Published } else { Mode::Private };
        let sizes = Sizes::of_circuits(mode, protocol(&transcript), &roles(&transcript));
        let built = subject(app, &sizes);
        ensure!(found.unescaped() == built, "the ceremony is for \"{found}\", not {built}");

        ensure!(!sizes.request.is_empty(), "the ceremony has too few circuits for a service");
        let requests = sizes.request.iter().collect::<BTreeSet<_>>().len();
        let circuits = requests + sizes.audit_circuits().len();
        let verifier = Verifier::new(ceremony, Phase1Folder::new(&check.phase1), circuits)
            .map_err(CeremonyError::from)?;

        let hashes: Vec<_> = transcript.contributions().map(|(_, hash)| Bytes(hash)).collect();
        if let Some(&hash) = check.expect.iter().find(|hash| !hashes.contains(hash)) {
            bail!(Missing(hash));
        }
        Ok(Self { app, sizes, verifier, transcript })
    }

    fn next_key(&mut self, blank: &Blank<'_>) -> Result<ProvingKey> {
        let r1cs = sumac_keys::compile(blank)?;
        Ok(self.verifier.next_key(r1cs, &bars(roles(&self.transcript)))?)
    }

    /// Shows the transcript, and fails unless each file of its phase 1 has a published or `given` hash.
    fn require_known_phase1(&self, given: &[Bytes<64>]) -> Result<(), UnknownPhase1> {
        describe(&self.transcript);
        let unknown = self.transcript.circuits().iter().filter(|circuit| {
            !ceremony::is_published(circuit.log_domain, &circuit.phase1)
                && !given.contains(&Bytes(circuit.phase1))
        });
        let sizes: BTreeSet<u32> = unknown.map(|circuit| circuit.log_domain).collect();
        let files: Vec<_> = sizes.iter().map(|size| format!("phase1radix2m{size}")).collect();
        if files.is_empty() { Ok(()) } else { Err(UnknownPhase1(files)) }
    }
}

const VALID: &str =
    "VALID. Its keys are sound if one contributor above has destroyed their secrets.";

/// 0 for a valid ceremony, 1 for an invalid one, 2 if there is no telling, and 3 if only its phase 1
/// is left to check.
fn verdict(outcome: Result<()>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    if error.is::<Missing>() || matches!(error.downcast_ref(), Some(CeremonyError::Invalid(_))) {
        say!("INVALID: {error}");
        ExitCode::from(1)
    } else if error.is::<UnknownPhase1>() {
        say!("INCOMPLETE: {error}");
        ExitCode::from(3)
    } else {
        remark!("error: {error:#}");
        ExitCode::from(2)
    }
}

/// Separates the app's name from its version, in a ceremony's subject.
const VERSION: &str = " version ";

/// Ends the subject of a ceremony for a published service.
const PUBLISHED: &str = ", published";

fn subject(app: &dyn AnyApp, sizes: &Sizes) -> String {
    let protocol = if sizes.protocol == Protocol::EpochSum { ", protocol 2" } else { "" };
    let mode = if sizes.mode == Mode::Published { PUBLISHED } else { "" };
    format!("{}{VERSION}{}{protocol}{mode}", app.name(), app.version())
}

fn protocol(transcript: &Transcript) -> Protocol {
    match transcript.rounds() {
        Rounds::One => Protocol::SetHash,
        Rounds::Two => Protocol::EpochSum,
    }
}

/// Each circuit's role and size. They come in the order of [`Sizes::circuits`].
fn roles(transcript: &Transcript) -> Vec<(Role, u8)> {
    let as_request = |circuit: &CircuitEntry| (Role::Request, circuit.log_domain as u8);
    let mut circuits: Vec<_> = transcript.circuits().iter().map(as_request).collect();
    // Under protocol 2 the last circuit has the audit's size, which says how many circuits audit.
    let audit = circuits.last().map_or(0, |&(_, size)| size);
    let audits =
        Sizes { audit, ..Sizes::production() }.under(protocol(transcript)).audit_circuits();
    for (circuit, &(role, _)) in circuits.iter_mut().rev().zip(audits.iter().rev()) {
        circuit.0 = role;
    }
    circuits
}

fn bars(circuits: Vec<(Role, u8)>) -> impl Fn(usize, u64, u64) + Sync {
    let bars = circuit_bars();
    move |index, done, total| bars(circuits[index].0, circuits[index].1, done, total)
}

fn describe(transcript: &Transcript) {
    say!("Ceremony {} for \"{}\"", Bytes(transcript.id()), transcript.subject());
    say!("Circuits:");
    let mut phase1 = BTreeSet::new();
    for ((role, size), circuit) in roles(transcript).into_iter().zip(transcript.circuits()) {
        say!("  {role:>7} 2^{size:<2} {}", Bytes(circuit.digest));
        phase1.insert((size, circuit.phase1));
    }
    say!("Phase 1, as b2sum prints it:");
    for (size, hash) in phase1 {
        say!("  {}  phase1radix2m{size}", Bytes(hash));
    }
    say!("Contributions: {}", transcript.contributions().count());
    for (number, (contribution, hash)) in (1..).zip(transcript.contributions()) {
        say!("  {number:>2} {} \"{}\"", Bytes(hash), contribution.name());
    }
}
