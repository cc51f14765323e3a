//! A command's output. A failure to write it fails the command, unless its reader has only gone away.

use std::{
    fmt,
    fs::{self, File},
    io::{self, BufWriter, IsTerminal, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    sync::{LazyLock, OnceLock},
};

use anyhow::{Context, Result};
use serde::Serialize;

use crate::{draft::Draft, files::ORDINARY};

/// Prints a line on standard output. [`finish`](crate::output::finish) reports any failure.
#[macro_export]
macro_rules! say {
    ($($argument:tt)*) => {
        $crate::output::line(format_args!($($argument)*))
    };
}

/// Prints a line on standard error, and does not panic if that is closed.
#[macro_export]
macro_rules! remark {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        _ = writeln!(std::io::stderr(), $($argument)*);
    }};
}

/// The most symbolic links that are followed, as in Linux.
const MAX_LINKS: usize = 40;

/// The first failure to write standard output.
static FAILURE: OnceLock<io::Error> = OnceLock::new();

/// Standard output, which remembers its first failure for [`finish`].
pub struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        static IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| io::stdout().is_terminal());
        if *IS_TERMINAL {
            let written = io::stdout().write_all(&without_controls(bytes));
            return written.map(|()| bytes.len()).inspect_err(remember);
        }
        io::stdout().write(bytes).inspect_err(remember)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush().inspect_err(remember)
    }
}

/// Spells out the characters that a terminal would obey, since a payer's memo may hold them.
fn without_controls(bytes: &[u8]) -> Vec<u8> {
    let mut shown = Vec::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if c.is_control() && !matches!(c, '\n' | '\t') {
                shown.extend(format!("\\u{:04x}", u32::from(c)).bytes());
            } else {
                shown.extend(c.encode_utf8(&mut [0; 4]).bytes());
            }
        }
        // Part of a character whose rest is in the next write.
        shown.extend(chunk.invalid());
    }
    shown
}

fn remember(error: &io::Error) {
    if error.kind() != io::ErrorKind::Interrupted {
        FAILURE.get_or_init(|| io::Error::new(error.kind(), error.to_string()));
    }
}

/// Prints `text` and a newline on standard output. [`say`] calls this.
pub fn line(text: fmt::Arguments<'_>) {
    _ = Stdout.write_all(format!("{text}\n").as_bytes());
}

/// Whether standard output can take no more, so that a command which only prints can stop.
pub fn is_closed() -> bool {
    FAILURE.get().is_some()
}

/// Why output was lost, if it was. A reader such as `head` that has seen enough loses nothing.
pub fn lost() -> Option<&'static io::Error> {
    FAILURE.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe)
}

/// The exit status of a command that ended with `status`. If output was lost, it says so, and
/// `failure` replaces a status of success.
pub fn finish(status: ExitCode, failure: u8) -> ExitCode {
    _ = Stdout.flush();
    let Some(error) = lost() else { return status };
    remark!("error: standard output cannot be written: {error}");
    if status == ExitCode::SUCCESS { failure.into() } else { status }
}

/// Formats an error and its causes on one line.
pub fn explain(error: &anyhow::Error) -> String {
    let mut message = error.to_string();
    for cause in error.chain().map(ToString::to_string) {
        // A library's error often repeats its source's words.
        if !message.ends_with(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    message
}

/// Whether `path` is `-`, which stands for standard output.
pub fn is_stdout(path: &Path) -> bool {
    path == Path::new("-")
}

/// Writes to the place that a user has named.
///
/// `-` is standard output, and a pipe or a device is written through. A file, also at the end of a
/// symbolic link, is replaced only once `write` has succeeded. It keeps its mode, and a new one gets
/// `mode` less the umask.
pub fn write_to(
    path: &Path,
    mode: u32,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let buffered = |output: &mut dyn Write| {
        let mut output = BufWriter::new(output);
        write(&mut output).and_then(|()| Ok(output.flush()?))
    };
    if is_stdout(path) {
        return buffered(&mut Stdout);
    }
    let naming = || path.display().to_string();
    let (existing, target) = (fs::metadata(path).ok(), end_of_links(path).with_context(naming)?);
    // `/dev/stdout` leads through `/proc` to a file that is already open, and cannot be replaced.
    if existing.as_ref().is_some_and(|found| !found.is_file()) || target.starts_with("/proc") {
        return buffered(&mut File::options().append(true).open(path).with_context(naming)?);
    }

    let draft = Draft::new(&target, mode).with_context(naming)?;
    if let Some(existing) = existing {
        draft.file().set_permissions(existing.permissions()).with_context(naming)?;
    }
    buffered(&mut draft.file())?;
    draft.publish().map(drop).with_context(naming)
}

/// Writes JSON that holds nothing private to the place that a user has named, as [`write_to`] does.
pub fn json_to(path: &Path, value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string_pretty(value)?;
    write_to(path, ORDINARY, |file| Ok(writeln!(file, "{json}")?))
}

/// Where `path` leads, whether or not a file is there yet. It follows no link in `/proc`.
fn end_of_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        path = path.with_file_name(".").canonicalize()?.join(path.file_name().unwrap_or_default());
        match fs::read_link(&path) {
            Ok(next) if !path.starts_with("/proc") => path = path.with_file_name(next),
            _ => return Ok(path),
        }
    }
    Err(io::Error::other("its symbolic links go round in a circle"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_is_sent_no_control_character_but_newlines_and_tabs() {
        let shown = without_controls("é\t\x1b[2J\r\u{9b}\n".as_bytes());
        assert_eq!(shown, "é\t\\u001b[2J\\u000d\\u009b\n".as_bytes());
    }
}
