//! The rules that every flag of every command follows.

use std::{any::TypeId, env, path::PathBuf};

use clap::{
    Arg, Command,
    builder::{PathBufValueParser, TypedValueParser},
};
use sumac_protocol::name::Name;

use crate::state::with_home;

/// Applies the rules to `command` and all its subcommands.
///
/// An empty variable counts as unset, because Compose passes on one that is not set as empty. A path
/// may begin with `~/` where no shell has expanded it. A name may begin with a hyphen.
pub fn tidy(command: Command) -> Command {
    command.mut_args(tidy_flag).mut_subcommands(tidy)
}

fn tidy_flag(mut flag: Arg) -> Arg {
    if flag.get_env().and_then(env::var_os).is_some_and(|value| value.is_empty()) {
        flag = flag.env(None);
    }
    let kind = flag.get_value_parser().type_id();
    if kind == TypeId::of::<PathBuf>() {
        flag.value_parser(PathBufValueParser::new().try_map(with_home))
    } else if kind == TypeId::of::<Name>() && !flag.is_positional() {
        flag.allow_hyphen_values(true)
    } else {
        flag
    }
}
