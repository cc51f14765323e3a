//! `serve`.

use std::{
    env,
    os::unix::process::CommandExt,
    process::{Command, ExitCode},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use sumac_auditor::setup::Preset;
use sumac_framework::app::Registry;
use sumac_host::say;
use sumac_protocol::service::Charter;
use sumac_prover_daemon::{Daemon, Exit, Server, Tenant, folder::Folder};

use super::{
    certificate,
    config::Layered,
    settings::{Plan, ServiceSettings, Settings},
    setup::{self, KeySource},
};

pub fn run(arguments: &Layered<Settings>, registry: &Registry) -> Result<ExitCode> {
    let plan = Plan::load(arguments)?;
    plan.settings.logging.clone().run(|| serve(plan, registry))
}

fn serve(
    Plan { settings, mut options, mut tenants, services }: Plan,
    registry: &Registry,
) -> Result<()> {
    options.require_confidential()?;
    if options.farm.is_none() {
        let selection = settings.backend.select()?;
        tracing::info!("{}", selection.reason);
        options.devices = selection.devices;
    }
    let on_cpu = options.farm.is_none() && options.devices[0].backend() == "cpu";
    let sizes = if on_cpu { Preset::Small } else { Preset::Production };

    if settings.uses_own_certificate() {
        provide_certificate(&tenants[0].folder, &services[0], &settings.tls_name)?;
    }
    let server = Server::listen(&options)?;
    server.stop_on_signal()?;
    let first = tenants[0].folder.clone();
    for (tenant, service) in tenants.iter_mut().zip(&services) {
        let _span = tracing::error_span!("service", name = tenant.name).entered();
        prepare(tenant, service, sizes, &settings.tls_name, registry)?;
        if settings.uses_own_certificate() {
            tenant.folder.serve_under(&first)?;
        }
        service.complete(tenant)?;
        super::setup::own_keys(&tenant.folder);
    }
    let daemon = Daemon::host(server, &tenants, registry, &options)?;
    let url = daemon.url();
    tracing::info!(url, "ready, with a console at {url}/console/");
    if !settings.logging.is_json() {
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

/// Creates a service if its settings ask for that, and checks them against it.
fn prepare(
    Tenant { folder, .. }: &Tenant,
    settings: &ServiceSettings,
    sizes: Preset,
    tls_names: &[String],
    registry: &Registry,
) -> Result<()> {
    let path = folder.path().display();
    if settings.init == Some(true) && !folder.exists() {
        let source = KeySource::for_first_start(settings, sizes)?;
        let _exclusive = folder.claim()?;

        tracing::info!("{path} holds no service: creating one");
        let keys = source.provide_with(registry, &folder.keys(), &setup::logged_progress())?;
        folder.certificate_or_new(tls_names)?;
        let genesis = setup::create(folder, keys, settings.admin)?;
        tracing::info!(
            "created the {} service {}. {}",
            genesis.charter.app,
            genesis.service,
            source.caveat()
        );
        tracing::info!(
            "its tokens are in {}: see `sumac token show`",
            folder.secret_path("").display()
        );
    }
    let Charter { app, mode, .. } = folder.genesis()?.charter;
    ensure!(
        settings.mode.is_none_or(|wanted| wanted == mode),
        "{path} holds a {mode} service, and the settings name another mode"
    );
    ensure!(
        settings.app.as_ref().is_none_or(|wanted| *wanted == app),
        "{path} holds a service of the app {app}, and the settings name another"
    );
    if let Some(archive) = &settings.archive {
        folder.archive_to(archive)?;
    }
    Ok(())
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
