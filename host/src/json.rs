//! Reading and writing JSON. Reading gives errors that name the member at fault.
//!
//! Serde reads a tagged enum, such as an operation, through a buffer that forgets where each value
//! was. So the place is found by experiment: members are taken away for as long as the error stays.

use std::{io, path::Path};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{draft, files::FileError, text::read_text};

/// The longest input that is searched, and how many times its length the experiments may parse.
const MAX_BYTES: usize = 1 << 20;
const MAX_EFFORT: usize = 32;

/// The members that choose an enum's variant. They are at fault only if no other member is.
const TAGS: [&str; 2] = ["type", "op"];

/// Reads a file of JSON, of at most 16 MiB.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, FileError> {
    let invalid = |reason| FileError::at(path)(io::Error::new(io::ErrorKind::InvalidData, reason));
    parse(&read_text(path)?).map_err(invalid)
}

/// Writes a file of JSON durably, and whole or not at all. The file gets `mode`, less the umask.
pub fn write_json(path: &Path, mode: u32, value: &impl Serialize) -> Result<(), FileError> {
    let write =
        || draft::write(path, mode, (serde_json::to_string_pretty(value)? + "\n").as_bytes());
    write().map(drop).map_err(FileError::at(path))
}

/// Reads `text` as a `T`. An error begins with the path of the member at fault, as in `legs[1].to`.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_str(text).map_err(|error| {
        let read = |text: &str| serde_json::from_str::<T>(text).err().map(|error| cause(&error));
        let named = (error.is_data() && text.len() <= MAX_BYTES).then(|| locate(text, &read));
        named.flatten().unwrap_or_else(|| error.to_string())
    })
}

/// An error's message without its line and column.
fn cause(error: &serde_json::Error) -> String {
    let place = format!(" at line {} column {}", error.line(), error.column());
    error.to_string().trim_end_matches(&place).to_owned()
}

/// The error that `read` gives for `text`, after the path of the member that causes it.
fn locate(text: &str, read: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    let mut root: Value = serde_json::from_str(text).ok()?;
    let (error, mut budget) = (read(&root.to_string())?, MAX_EFFORT * text.len());
    let mut persists = |root: &Value| {
        let text = root.to_string();
        budget = budget.checked_sub(text.len())?;
        Some(read(&text).as_ref() == Some(&error))
    };

    // These messages name the member themselves, and taking members away would only repeat them.
    if error.starts_with("missing field") || error.starts_with("unknown field") {
        return None;
    }
    let (mut pointer, mut path) = (String::new(), String::new());
    loop {
        let mut needed = Vec::new();
        for name in parts(root.pointer(&pointer)?).into_iter().rev() {
            let mut without = root.clone();
            match without.pointer_mut(&pointer)? {
                Value::Object(members) => _ = members.remove(&name),
                // Only the last item can go, or the others would move.
                Value::Array(items) if needed.is_empty() => _ = items.pop(),
                _ => break,
            }
            if persists(&without)? { root = without } else { needed.push(name) }
        }
        let Some(name) = needed.into_iter().min_by_key(|name| TAGS.contains(&&**name)) else {
            let path = path.strip_prefix('.').unwrap_or(&path);
            return (!path.is_empty()).then(|| format!("{path}: {error}"));
        };
        let in_array = root.pointer(&pointer)?.is_array();
        path += &if in_array { format!("[{name}]") } else { format!(".{}", name.escape_debug()) };
        pointer += &format!("/{}", name.replace('~', "~0").replace('/', "~1"));
    }
}

/// The names of an object's members, or the positions of an array's items.
fn parts(value: &Value) -> Vec<String> {
    match value {
        Value::Object(members) => members.keys().cloned().collect(),
        Value::Array(items) => (0..items.len()).map(|index| index.to_string()).collect(),
        _ => Vec::new(),
    }
}
