//! The file of settings, for `sumac-audit`. It may be `sumac`'s too, so other keys are left alone.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use clap::Command;
use serde::Deserialize;
use sumac_host::{state::with_home, text::read_text};

#[derive(Deserialize)]
struct Settings {
    pins: Option<Values>,
    accept_takeover: Option<Values>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Values {
    One(String),
    Many(Vec<String>),
}

/// Gives the flags of each subcommand the defaults in the file that `SUMAC_CONFIG` names.
pub fn apply(command: Command) -> Result<Command> {
    let Some(file) = env::var_os("SUMAC_CONFIG").filter(|file| !file.is_empty()) else {
        return Ok(command);
    };
    let file = with_home(PathBuf::from(file))?;
    // The parser's own message quotes the line, and the file may be a secret named by mistake.
    let Settings { pins, accept_takeover } = toml::from_str(&read_text(&file)?)
        .map_err(|error| anyhow!("{}", error.message()))
        .with_context(|| file.display().to_string())?;

    let beside = |path: String| -> Result<String> {
        let folder = file.parent().unwrap_or(Path::new(""));
        Ok(folder.join(with_home(path.into())?).display().to_string())
    };
    let pins = listed(pins).into_iter().map(beside).collect::<Result<_>>()?;
    let command = with_default(command, "pins", pins);
    Ok(with_default(command, "accept_takeover", listed(accept_takeover)))
}

fn listed(values: Option<Values>) -> Vec<String> {
    match values {
        None => Vec::new(),
        Some(Values::One(value)) => vec![value],
        Some(Values::Many(values)) => values,
    }
}

fn with_default(command: Command, id: &str, values: Vec<String>) -> Command {
    let values: Vec<&'static str> = values.into_iter().map(|value| &*value.leak()).collect();
    command.mut_subcommands(|command| {
        command.mut_args(|flag| {
            if flag.get_id() == id { flag.default_values(values.clone()) } else { flag }
        })
    })
}
