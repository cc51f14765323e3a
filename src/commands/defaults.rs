//! The file of settings, for the commands that are not a daemon, a worker or a relay.
//!
//! A key in the file does for such a command what its variable does: `dir` acts as `SUMAC_DIR`. A
//! daemon's file also gives the address to call, and `init` its choices. Flags and variables beat it,
//! except that a `[[service]]` table's app, mode and protocol beat their variables, as in the daemon.

use std::{net::SocketAddr, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{Arg, ArgMatches, Command, parser::ValueSource};
use sumac_auditor::setup::Circuits;
use sumac_host::flags;
use toml::{Table, Value};

use super::config::{Section, config_flag, require_valid};

/// The values that a file gives to the flag `id`.
struct FileDefault {
    id: String,
    values: Vec<String>,
    beats_variable: bool,
}

/// Adds `--config` to each command that has a use for it, and takes defaults from the file named.
/// The tables in `app_tables` are for one app's command, and mean nothing to any other.
pub fn apply(command: Command, app_tables: &[&str]) -> Result<Command> {
    let offered = offer(command.clone());
    let Ok(matches) = flags::tidy(offered.clone()).ignore_errors(true).try_get_matches() else {
        return Ok(offered);
    };
    let (mut path, mut own, mut given) = (Vec::new(), &command, &matches);
    while let Some((name, inner)) = given.subcommand() {
        let Some(found) = own.find_subcommand(name) else { break };
        (own, given) = (found, inner);
        path.push(name);
    }
    let file = given.try_get_one::<PathBuf>("config").ok().flatten();
    let Some(file) = file.filter(|_| flag(own, "config").is_none()) else { return Ok(offered) };

    let mut section = Section::read(file)?;
    section.table.retain(|key, _| !app_tables.contains(&key));
    let defaults = defaults(section, &command, (own, given), path == ["init"]);
    let defaults = defaults.with_context(|| file.display().to_string())?;
    Ok(set(offered, &path, defaults))
}

fn offer(command: Command) -> Command {
    let has_variables = command.get_arguments().any(|flag| flag.get_env().is_some());
    let command = command.mut_subcommands(offer);
    if has_variables && flag(&command, "config").is_none() {
        command.arg(config_flag().help_heading(None))
    } else {
        command
    }
}

fn flag<'c>(command: &'c Command, key: &str) -> Option<&'c Arg> {
    let is_key = |long: &str| long.replace('-', "_") == key;
    command.get_arguments().find(|flag| flag.get_long().is_some_and(is_key))
}

/// Whether a file may set `flag`. It may set any flag that has a variable, and also `ca_file`. That flag
/// has none, because `SUMAC_CA_FILE` adds to the usual roots whereas the flag replaces them.
fn is_setting(flag: &Arg, key: &str) -> bool {
    key == "ca_file"
        || flag.get_env().is_some_and(|name| *name == *format!("SUMAC_{}", key.to_uppercase()))
}

/// Whether the command line or a variable sets `flag`.
fn is_given(given: &ArgMatches, flag: &Arg) -> bool {
    let source = given.value_source(flag.get_id().as_str());
    source.is_some_and(|source| source != ValueSource::DefaultValue)
}

/// Whether any command takes `key` from a file.
fn is_known(command: &Command, key: &str) -> bool {
    let is_layered = flag(command, "config").is_some();
    flag(command, key).is_some_and(|flag| is_layered || is_setting(flag, key))
        || command.get_subcommands().any(|command| is_known(command, key))
}

/// The values that `file` gives to the flags of the command `own`.
fn defaults(
    mut file: Section,
    root: &Command,
    (own, given): (&Command, &ArgMatches),
    is_init: bool,
) -> Result<Vec<FileDefault>> {
    let has_tables = file.table.get("service").is_some_and(Value::is_array);
    let services = if has_tables { file.take_tables("service")? } else { Vec::new() };
    if let Some(key) = file.table.keys().find(|key| !is_known(root, key)) {
        bail!("no command has the setting {key}");
    }
    let (name, table) = choose_service(&file, services, (own, given))?.unzip();
    let table = table.unwrap_or_default();
    file.table.extend(table.clone());
    if let Some(url) = url(&file, name.as_deref()).filter(|_| !file.table.contains_key("url")) {
        file.table.insert("url".to_owned(), url.into());
    }

    let mut defaults = Vec::new();
    for (key, value) in &file.table {
        let is_overruled = |flag: &Arg| {
            let clashes = |other: &Arg| {
                own.get_arg_conflicts_with(other).contains(&flag)
                    || own.get_arg_conflicts_with(flag).contains(&other)
            };
            own.get_arguments().any(|other| is_given(given, other) && clashes(other))
        };
        let takes = |flag: &&Arg| (is_init || is_setting(flag, key)) && !is_overruled(flag);
        if let Some(flag) = flag(own, key).filter(takes) {
            let values = file.values(flag, value).with_context(|| key.clone())?;
            let beats_variable = table.contains_key(key) && Circuits::PERMANENT.contains(&&**key);
            if beats_variable || !is_given(given, flag) {
                require_valid(flag, &values).with_context(|| key.clone())?;
            }
            defaults.push(FileDefault { id: flag.get_id().to_string(), values, beats_variable });
        }
    }
    Ok(defaults)
}

/// Returns one of a daemon's `[[service]]` tables, with its name. It is the only one, or the one whose
/// folder the user has given.
fn choose_service(
    file: &Section,
    services: Vec<Section>,
    (own, given): (&Command, &ArgMatches),
) -> Result<Option<(String, Table)>> {
    let is_given = |key| flag(own, key).is_some_and(|flag| is_given(given, flag));
    let dir =
        is_given("dir").then(|| given.get_one::<PathBuf>("dir")?.canonicalize().ok()).flatten();
    let (count, mut names) = (services.len(), Vec::new());
    for mut service in services {
        let name = service.take_name()?;
        for (key, default) in [("dir", Some(super::connection::DEFAULT_DIR)), ("archive", None)] {
            let shared = file.path(key)?.or(default.map(PathBuf::from));
            if let Some(path) = service.path(key)?.or(shared.map(|shared| shared.join(&name))) {
                let path = std::path::absolute(path)?.display().to_string();
                service.table.insert(key.to_owned(), path.into());
            }
        }
        let folder = service.path("dir")?.and_then(|folder| folder.canonicalize().ok());
        if count == 1 && !is_given("dir") || dir.is_some() && dir == folder {
            return Ok(Some((name, service.table)));
        }
        names.push(name);
    }
    let needs_one = flag(own, "dir").is_some() && !is_given("dir") && !is_given("url");
    ensure!(count == 0 || !needs_one, "it has the services {}: pass --dir", names.join(", "));
    Ok(None)
}

/// Where the daemon of these settings is called from its own host, if that is not the default.
fn url(file: &Section, service: Option<&str>) -> Option<String> {
    let has_own_certificate = file.table.get("https").and_then(Value::as_bool) == Some(true);
    let is_secure = has_own_certificate || file.table.contains_key("tls_cert");
    let listen = file.table.get("listen").and_then(Value::as_str);
    if listen.is_none() && !is_secure && service.is_none() {
        return None;
    }
    let mut address: SocketAddr = listen.unwrap_or("127.0.0.1:7370").parse().ok()?;
    if address.ip().is_unspecified() {
        address.set_ip([127, 0, 0, 1].into());
    }
    let path = service.map(|name| format!("/services/{name}")).unwrap_or_default();
    Some(format!("{}://{address}{path}", if is_secure { "https" } else { "http" }))
}

fn set(command: Command, path: &[&str], defaults: Vec<FileDefault>) -> Command {
    if let [name, rest @ ..] = path {
        return command.mut_subcommand(name, |inner| set(inner, rest, defaults));
    }
    defaults.into_iter().fold(command, |command, FileDefault { id, values, beats_variable }| {
        let values = values.into_iter().map(|value| value.leak() as &str);
        // `mut_arg` would move the flag, which changes the order of positional ones.
        let mut values = Some(values);
        command.mut_args(|flag| match values.take_if(|_| *flag.get_id() == *id) {
            Some(values) => {
                let flag = if beats_variable { flag.env(None) } else { flag };
                flag.required(false).hide_default_value(true).default_values(values)
            }
            None => flag,
        })
    })
}
