//! `doctor`: whether `serve` would run here with these settings. It changes nothing, and can run
//! beside a daemon.

use std::{
    collections::BTreeMap,
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Error, Result, ensure};
use indicatif::HumanBytes;
use rustix::fs::{Access, access, statvfs};
use sumac_auditor::setup::{Preset, find_app};
use sumac_framework::app::Registry;
use sumac_gpu_kernels as gpu;
use sumac_groth16::{Choice, Prover};
use sumac_host::{output::explain, say, secret::read_private};
use sumac_protocol::{encoding::Hash, keys::KeySet, trace::Genesis};
use sumac_prover_daemon::{TLS_KEY, Tenant, folder::Folder, provers::farm::check_broker};

use super::{
    Backend, Program,
    certificate::require_names,
    read_secret,
    settings::{Plan, ServiceSettings},
};

/// With less room than the first a store soon cannot write, and with less than the second it is time to act.
const DISK_BYTES: [u64; 2] = [1 << 30, 10 << 30];

/// What a card needs besides the keys, for each row of the largest circuit: the scratch of an MSM
/// twice as long, and two witnesses. See "Memory" in `docs/gpu.md`.
const CARD_BYTES_PER_ROW: u64 = 2 * 350 + 2 * 32;

#[derive(Default)]
struct Examination {
    failures: usize,
    /// Each distinct key's circuit size, and its length.
    keys: BTreeMap<Hash, (u8, u64)>,
}

pub fn run(plan: &Plan, program: &Program) -> Result<ExitCode> {
    let (mut exam, listen) = (Examination::default(), plan.options.listen);
    ok("settings", format!("they are well formed, and it would listen on {listen}"));
    for name in &program.stray_variables {
        warn("settings", format!("the variable {name} means nothing to Sumac"));
    }
    exam.tls(plan);
    for (tenant, settings) in plan.tenants.iter().zip(&plan.services) {
        exam.service(tenant, settings, program);
    }
    match &plan.options.farm {
        Some(farm) => exam.check("broker", check_broker(&farm.broker).map(|()| "it has JetStream")),
        None => exam.devices(&plan.backend)?,
    }
    Ok(if exam.failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn ok(subject: &str, finding: impl Display) {
    say!("ok    {subject}: {finding}");
}

fn warn(subject: &str, finding: impl Display) {
    say!("warn  {subject}: {finding}");
}

impl Examination {
    fn fail(&mut self, subject: &str, error: impl Into<Error>) {
        self.failures += 1;
        say!("FAIL  {subject}: {}", explain(&error.into()));
    }

    fn check(&mut self, subject: &str, finding: Result<impl Display, impl Into<Error>>) {
        match finding {
            Ok(finding) => ok(subject, finding),
            Err(error) => self.fail(subject, error),
        }
    }

    fn tls(&mut self, Plan { options, tls_names, uses_own_certificate, .. }: &Plan) {
        if let Err(error) = options.require_confidential() {
            return self.fail("TLS", error);
        }
        match &options.tls {
            Some(tls) if *uses_own_certificate && !tls.certificate.exists() => {
                ok("TLS", "the first start will make a certificate");
            }
            Some(tls) => {
                let names = if *uses_own_certificate { &tls_names[..] } else { &[] };
                let fits = tls.check().map_err(Into::into).and_then(|()| require_names(tls, names));
                self.check("TLS", fits.map(|()| "the key fits the certificate"));
            }
            None if options.listen.ip().is_loopback() => {}
            None => warn("TLS", "there is none, so tokens are safe only on a private network"),
        }
    }

    fn service(
        &mut self,
        Tenant { name, folder, options }: &Tenant,
        settings: &ServiceSettings,
        program: &Program,
    ) {
        let (subject, registry) = (|part| format!("{part} ({name})"), &program.registry);
        let warn_of_unused = |protocol| {
            settings.unused(protocol).for_each(|warning| warn(&subject("settings"), warning));
        };
        self.disk(&subject("disk"), folder.path());
        let find_archive = || {
            folder.check_archive(settings.archive.as_deref())?;
            let archive = settings.archive.clone().or(folder.archive()?);
            options.check_retention(archive.is_some())?;
            anyhow::Ok(archive)
        };
        match find_archive() {
            Ok(archive) => archive.iter().for_each(|path| self.disk(&subject("archive"), path)),
            Err(error) => self.fail(&subject("archive"), error),
        }
        let fits = settings.check(folder, Preset::Small, program);
        if !folder.exists() && settings.init == Some(true) {
            if let Err(error) = fits {
                return self.fail(&subject("service"), error);
            }
            ok(&subject("service"), "the first start will create it");
            let Some(keys) = &settings.keys else {
                return warn_of_unused(settings.protocol.unwrap_or_default());
            };
            let finding = sumac_keys::read_set(keys).map_err(Error::from).and_then(|set| {
                warn_of_unused(set.protocol());
                self.keys(&set, keys, registry)
            });
            return self.check(&subject("keys"), finding);
        }
        let Genesis { service, charter, keys: first, .. } = match folder.genesis() {
            Ok(genesis) => genesis,
            Err(error) => return self.fail(&subject("service"), error),
        };
        let finding = format!("{} {service}, on protocol {}", charter.app, first.protocol());
        self.check(&subject("service"), fits.map(|()| finding));
        warn_of_unused(first.protocol());
        self.check(&subject("secrets"), secrets(folder));
        let finding =
            latest_keys(folder, first).and_then(|(set, path)| self.keys(&set, &path, registry));
        self.check(&subject("keys"), finding);
    }

    fn disk(&mut self, subject: &str, path: &Path) {
        let room = || {
            let path = std::path::absolute(path)?;
            let existing =
                path.ancestors().find(|path| path.exists()).context("there is no root")?;
            let shown = existing.display();
            access(existing, Access::WRITE_OK)
                .with_context(|| format!("cannot write to {shown}"))?;
            let disk = statvfs(existing)?;
            let free = HumanBytes(disk.f_bavail * disk.f_frsize);
            ensure!(free.0 >= DISK_BYTES[0], "only {free} is free under {shown}");
            Ok(free)
        };
        match room() {
            Ok(free) if free.0 < DISK_BYTES[1] => warn(subject, format!("only {free} is free")),
            free => self.check(subject, free.map(|free| format!("{free} is free"))),
        }
    }

    /// Reads every key whole, as a start does.
    fn keys(&mut self, set: &KeySet, folder: &Path, registry: &Registry) -> Result<String> {
        let (own, build) = (set.version, find_app(registry, &set.app)?.version());
        ensure!(own == build, "they are for version {own} of the app, and this build has {build}");
        for (circuit, pin) in set.circuits.iter().zip(set.pins()) {
            sumac_keys::load(folder, circuit)?;
            let bytes = fs::metadata(sumac_keys::file(folder, circuit.role, circuit.size))?.len();
            self.keys.insert(pin.fingerprint, (circuit.size, bytes));
        }
        if set.circuits.iter().any(|key| key.is_development()) {
            let folder = folder.display();
            warn("keys", format!("{folder} has development keys: anyone can forge proofs"));
        }
        Ok(format!("all {} are whole", set.circuits.len()))
    }

    fn devices(&mut self, backend: &Backend) -> Result<()> {
        let choice = backend.choice()?;
        let selection = match backend.select() {
            Ok(selection) => selection,
            Err(error) => {
                self.fail("driver", error);
                return Ok(());
            }
        };
        match selection.devices[0].backend() {
            "cpu" if choice == Choice::Auto => warn("driver", &selection.reason),
            _ => ok("driver", &selection.reason),
        }
        if selection.devices[0].backend() == "cuda" {
            gpu::devices()?.iter().for_each(|card| self.card_memory(card));
        }
        for device in &selection.devices {
            let prover = Prover::new(device, &[]);
            if let Some(fallback) = prover.as_ref().ok().and_then(|prover| prover.usage().fallback)
            {
                warn("prover", format!("{device}: {fallback}"));
            }
            let tested = prover.map(|_| format!("{device} made a known proof"));
            self.check("prover", tested.with_context(|| device.to_string()));
        }
        Ok(())
    }

    fn card_memory(&mut self, card: &gpu::Device) {
        let subject = format!("memory (card {})", card.ordinal);
        let rows = self.keys.values().map(|(size, _)| 1 << size).max().unwrap_or(0);
        let needed =
            self.keys.values().map(|(_, bytes)| bytes).sum::<u64>() + rows * CARD_BYTES_PER_ROW;
        let [needs, total] = [needed, card.memory_bytes].map(HumanBytes);
        let need = format!("the keys need about {needs}");
        let free = || {
            ensure!(needed <= card.memory_bytes, "{need}, and the card has {total}");
            Ok(HumanBytes(gpu::Card::open(card.ordinal)?.free_bytes()?))
        };
        match free() {
            Ok(free) if free.0 < needed => {
                warn(&subject, format!("{need}, and only {free} is free: is a daemon running?"));
            }
            Ok(free) => ok(
                &subject,
                format!("{free} of {total} is free, and the keys so far need about {needs}"),
            ),
            Err(error) => self.fail(&subject, error),
        }
    }
}

fn secrets(folder: &Folder) -> Result<&'static str> {
    for name in ["blinding.key", "app.token", "admin.token"] {
        folder.secret(name)?;
    }
    for entry in fs::read_dir(folder.secret_path(""))? {
        let path = entry?.path();
        let ending = path.extension().and_then(|ending| ending.to_str());
        if path.ends_with(TLS_KEY) {
            read_private(&path).with_context(|| path.display().to_string())?;
        } else if matches!(ending, Some("key" | "token" | "seed" | "previous")) {
            read_secret(&path)?;
        }
    }
    Ok("they are there, and private")
}

/// The keys of the latest upgrade that has some, or else the first.
fn latest_keys(folder: &Folder, first: KeySet) -> Result<(KeySet, PathBuf)> {
    let position = |entry: fs::DirEntry| {
        entry.file_name().to_str()?.strip_prefix("keys-")?.parse::<u64>().ok()
    };
    let latest = fs::read_dir(folder.path())?.flatten().filter_map(position).max();
    match latest.map(|position| folder.keys_since(position)) {
        Some(path) => Ok((sumac_keys::read_set(&path)?, path)),
        None => Ok((first, folder.keys())),
    }
}
