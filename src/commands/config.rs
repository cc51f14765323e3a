//! Settings from flags, the environment and a TOML file, which beat one another in that order.
//!
//! A setting is defined once, as a flag. The key `x_y` in the file is read as the flag `--x-y`, by
//! the same parser, so the three sources cannot come to differ.

use std::{
    any::TypeId,
    env,
    marker::PhantomData,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};
use clap::{
    Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, parser::ValueSource, value_parser,
};
use sumac_host::{
    state::{STATE_VARIABLE, with_home},
    text,
};
use toml::{Table, Value};

/// The longest file of settings, in MiB.
const MAX_FILE_MIB: u64 = 1;

/// The flags of `T`, every one of which is optional, and `--config`.
pub struct Layered<T> {
    matches: ArgMatches,
    settings: PhantomData<T>,
}

/// Keys of a file of settings.
#[derive(Default)]
pub struct Section {
    pub table: Table,
    /// The file, which relative paths start from.
    file: PathBuf,
}

impl<T: Args + Default> Layered<T> {
    /// The file of settings, which is empty if none was named.
    pub fn file(&self) -> Result<Section> {
        let file = self.matches.get_one::<PathBuf>("config");
        file.map_or_else(|| Ok(Section::default()), |file| Section::read(file))
    }

    /// What `file` says, and over that the environment and the flags.
    pub fn over(&self, file: &Section) -> Result<T> {
        let mut settings = T::default();
        file.apply(&mut settings)?;
        settings.update_from_arg_matches(&self.matches)?;
        Ok(settings)
    }

    /// Whether the command line itself gives the setting `key`.
    pub fn has_flag(&self, key: &str) -> bool {
        self.matches.value_source(key) == Some(ValueSource::CommandLine)
    }

    pub fn load(&self) -> Result<T> {
        self.over(&self.file()?)
    }
}

impl Section {
    /// Reads a whole file.
    pub fn read(file: &Path) -> Result<Self> {
        let read = || {
            let text = text::read(file, MAX_FILE_MIB)?;
            // The parser's own message quotes the line, and the file may be a secret named by mistake.
            text.parse().map_err(|error: toml::de::Error| {
                let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
                let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
                anyhow!("line {line} is not TOML: {}", error.message())
            })
        };
        let table = read().with_context(|| file.display().to_string())?;
        Ok(Self { table, file: file.to_owned() })
    }

    /// The path under `key`, if there is one.
    pub fn path(&self, key: &str) -> Result<Option<PathBuf>> {
        self.table.get(key).and_then(Value::as_str).map(|path| self.resolve(path)).transpose()
    }

    fn resolve(&self, path: &str) -> Result<PathBuf> {
        Ok(self.file.parent().unwrap_or(Path::new("")).join(with_home(path.into())?))
    }

    /// Takes out the tables written `[[key]]`.
    pub fn take_tables(&mut self, key: &str) -> Result<Vec<Self>> {
        let Some(tables) = self.table.remove(key) else { return Ok(Vec::new()) };
        let Ok(tables) = tables.try_into::<Vec<Table>>() else {
            bail!("{}: write each {key} as [[{key}]]", self.file.display());
        };
        Ok(tables.into_iter().map(|table| Self { table, file: self.file.clone() }).collect())
    }

    /// Takes the name out of a `[[service]]` table.
    pub fn take_name(&mut self) -> Result<String> {
        match self.table.remove("name") {
            Some(Value::String(name)) => Ok(name),
            _ => bail!("each [[service]] needs a name, as text"),
        }
    }

    /// Sets what these keys say. A key that `T` has no flag for is an error.
    pub fn apply<T: Args>(&self, settings: &mut T) -> Result<()> {
        let parser = T::augment_args(Command::new("")).mut_args(|flag| flag.env(None));
        let parser = parser.no_binary_name(true);
        for (key, value) in &self.table {
            let mut set = || {
                let Some(flag) = parser.get_arguments().find(|flag| flag.get_id() == key) else {
                    let known: Vec<_> =
                        parser.get_arguments().map(|flag| flag.get_id().as_str()).collect();
                    bail!("there is no such key here, only {}", known.join(", "));
                };
                let long = flag.get_long().expect("every setting is a long flag");
                let words = self.values(flag, value)?.into_iter().map(|v| format!("--{long}={v}"));
                let matches = parser.clone().try_get_matches_from(words);
                Ok(settings.update_from_arg_matches(&matches.map_err(reason)?)?)
            };
            set().with_context(|| format!("{}: {key}", self.file.display()))?;
        }
        Ok(())
    }

    /// `value`, as it would be written after `flag`.
    pub fn values(&self, flag: &Arg, value: &Value) -> Result<Vec<String>> {
        let values = match value {
            Value::Array(values) if matches!(flag.get_action(), ArgAction::Append) => &values[..],
            value => std::slice::from_ref(value),
        };
        let is_path = flag.get_value_parser().type_id() == TypeId::of::<PathBuf>();
        let text = |value: &Value| match value {
            Value::String(path) if is_path && !path.is_empty() => {
                Ok(self.resolve(path)?.display().to_string())
            }
            Value::String(text) => Ok(text.clone()),
            Value::Integer(_) | Value::Boolean(_) if !is_path => Ok(value.to_string()),
            _ => bail!("its value cannot be of the type {}", value.type_str()),
        };
        values.iter().map(text).collect()
    }
}

/// Fails unless the parser of `flag` takes each of `values`.
pub fn require_valid(flag: &Arg, values: &[String]) -> Result<()> {
    let long = flag.get_long().expect("every setting is a long flag");
    let alone = Arg::new("value").long(&*long.to_owned().leak()).action(ArgAction::Append);
    let alone = alone.value_parser(flag.get_value_parser().clone());
    let parser = Command::new("").arg(alone.value_delimiter(flag.get_value_delimiter()));
    let words = values.iter().map(|value| format!("--{long}={value}"));
    parser.no_binary_name(true).try_get_matches_from(words).map(drop).map_err(reason)
}

/// What the parser says is wrong, without its advice on the command line.
fn reason(error: clap::Error) -> anyhow::Error {
    let text = error.to_string();
    let first = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    anyhow!(first.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// The flag that names the file of settings.
pub fn config_flag() -> Arg {
    let help =
        "A TOML file, in which the flag --x-y is the key x_y. Flags and variables override it";
    let config = Arg::new("config").long("config").value_name("FILE").help(help);
    config.env("SUMAC_CONFIG").value_parser(value_parser!(PathBuf))
}

impl<T: Args> Args for Layered<T> {
    fn augment_args(command: Command) -> Command {
        T::augment_args(command.arg(config_flag())).mut_args(|flag| flag.hide_env_values(true))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<T> FromArgMatches for Layered<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self { matches: matches.clone(), settings: PhantomData })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.matches.clone_from(matches);
        Ok(())
    }
}

/// The variables that begin with `SUMAC_` and that nothing reads. They are no error, since
/// Kubernetes makes some for any service called `sumac`.
pub fn stray_variables(command: &Command) -> Vec<String> {
    fn reads(command: &Command, name: &str) -> bool {
        command.get_arguments().any(|flag| flag.get_env().is_some_and(|known| known == name))
            || command.get_subcommands().any(|command| reads(command, name))
    }
    let set = env::vars_os().filter(|(_, value)| !value.is_empty());
    let names = set.filter_map(|(name, _)| name.into_string().ok());
    let elsewhere = |name: &str| {
        ["SUMAC_CA_FILE", "SUMAC_CPU_PORTABLE", "SUMAC_ROCKSDB", STATE_VARIABLE].contains(&name)
            || name.starts_with("SUMAC_CUDA_")
    };
    names
        .filter(|name| name.starts_with("SUMAC_") && !elsewhere(name) && !reads(command, name))
        .collect()
}
