//! `serve`.

use std::{
    collections::BTreeMap,
    env,
    os::unix::process::CommandExt,
    process::{Command, ExitCode},
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use sumac_auditor::setup::Preset;
use sumac_host::say;
use sumac_protocol::{keys::Role, trace::Genesis};
use sumac_prover_daemon::{Daemon, Exit, Server, folder::Folder};

use super::{
    Program, certificate, founding,
    settings::{Plan, ServiceSettings},
};

pub fn run(plan: Plan, program: &Program) -> Result<ExitCode> {
    plan.logging.clone().run(&program.stray_variables, || serve(plan, program))
}

fn serve(plan: Plan, program: &Program) -> Result<()> {
    let Plan { mut options, mut tenants, services, tls_names, .. } = plan;
    options.require_confidential()?;
    if options.farm.is_none() {
        let selection = plan.backend.select()?;
        tracing::info!("{}", selection.reason);
        options.devices = selection.devices;
    }
    let on_cpu = options.farm.is_none() && options.devices[0].backend() == "cpu";
    let sizes = if on_cpu { Preset::Small } else { Preset::Production };
    for (tenant, service) in tenants.iter().zip(&services) {
        let _span = tracing::error_span!("service", name = tenant.name).entered();
        service.check(&tenant.folder, sizes, program)?;
    }

    if plan.uses_own_certificate {
        provide_certificate(&tenants[0].folder, &services[0], &tls_names)?;
    }
    let server = Server::listen(&options)?;
    server.stop_on_signal()?;
    let first = tenants[0].folder.clone();
    for (tenant, service) in tenants.iter_mut().zip(&services) {
        let _span = tracing::error_span!("service", name = tenant.name).entered();
        prepare(&tenant.folder, service, sizes, &tls_names, program)?;
        if plan.uses_own_certificate {
            tenant.folder.serve_under(&first)?;
        }
        let Genesis { charter, keys, .. } = tenant.folder.genesis()?;
        for warning in service.unused(keys.protocol()) {
            tracing::warn!("{warning}");
        }
        // On a chain each epoch costs an audit of every account.
        let timeout = program.contract_timeout(&charter);
        if let (None, Some(timeout)) = (service.epoch_seconds, timeout) {
            tenant.options.epoch_interval = timeout / 4;
        }
        founding::own_keys(&tenant.folder);
    }
    let daemon = Daemon::host(server, &tenants, &program.registry, &options)?;
    let url = daemon.url();
    tracing::info!(url, "ready, with a console at {url}/console/");
    if !plan.logging.is_json() {
        say!("Listening on {url}");
    }
    restart_if_lost(daemon.run()?)
}

/// Makes the first service's certificate if it has none. The server needs it before the service exists.
fn provide_certificate(
    folder: &Folder,
    settings: &ServiceSettings,
    names: &[String],
) -> Result<()> {
    if !folder.exists() && settings.init == Some(true) {
        folder.require_free()?;
    } else {
        folder.genesis()?;
    }
    let tls = folder.certificate_or_new(names)?;
    certificate::require_names(&tls, names)?;
    tracing::info!("clients on other hosts need a copy of {}", tls.certificate.display());
    Ok(())
}

/// Creates a service if its settings ask for that, and sets its archive.
fn prepare(
    folder: &Folder,
    settings: &ServiceSettings,
    sizes: Preset,
    tls_names: &[String],
    program: &Program,
) -> Result<()> {
    let path = folder.path().display();
    if settings.init == Some(true) && !folder.exists() {
        let source = settings.key_source(sizes)?;
        let Genesis { service, charter, .. } = founding::in_claimed(folder, || {
            tracing::info!("{path} holds no service: creating one");
            let keys =
                source.plan(&program.registry)?.provide_with(&folder.keys(), &logged_progress())?;
            folder.certificate_or_new(tls_names)?;
            founding::create(folder, keys, settings.admin)
        })?;
        tracing::info!("created the {} service {service}. {}", charter.app, source.caveat());
        let secrets = folder.secret_path("");
        tracing::info!("its tokens are in {}: see `sumac token show`", secrets.display());
    }
    folder.genesis()?;
    if let Some(archive) = &settings.archive {
        folder.archive_to(archive)?;
    }
    Ok(())
}

/// Logs each key's start and end, and every few seconds how far it has come.
fn logged_progress() -> impl Fn(Role, u8, u64, u64) + Sync {
    let logged = Mutex::new(BTreeMap::<(Role, u8), (u64, Instant)>::new());
    move |role, size, done, total| {
        let mut logged = logged.lock().expect("nothing panics while it is held");
        let percent = 100 * done / total.max(1);
        let due = |&(said, at): &(u64, Instant)| {
            said != percent && (percent == 100 || at.elapsed() >= Duration::from_secs(3))
        };
        if logged.get(&(role, size)).is_none_or(due) {
            tracing::info!("the {role} key of size 2^{size}: {percent}%");
            logged.insert((role, size), (percent, Instant::now()));
        }
    }
}

/// If a GPU was lost, this process becomes a new one with the same arguments.
pub fn restart_if_lost(exit: Exit) -> Result<()> {
    if exit == Exit::DeviceLost {
        tracing::warn!("a GPU faulted, and CUDA gives it back only to a new process: restarting");
        thread::sleep(Duration::from_secs(1));
        let error = Command::new(env::current_exe()?).args(env::args_os().skip(1)).exec();
        return Err(error).context("cannot restart");
    }
    Ok(())
}
