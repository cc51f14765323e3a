//! Reading text files. They are UTF-8, unless a byte-order mark says UTF-16.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::files::FileError;

/// The longest file or answer that is read whole. A trace is not.
pub const MAX_SMALL_BYTES: u64 = 16 << 20;

/// The text in `input` as UTF-8, without its byte-order mark. The bytes are not validated.
pub fn decoded<R: Read>(input: R) -> impl Read + use<R> {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}

/// Opens the file at `path`, or standard input if `path` is `-`, and returns it [`decoded`].
pub fn open(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    if path == Path::new("-") {
        return Ok(Box::new(decoded(io::stdin())));
    }
    Ok(Box::new(decoded(File::open(path)?)))
}

/// Reads all the text at `path`, which may be `-`. More than `max_mib` MiB of it is an error.
pub fn read(path: &Path, max_mib: u64) -> io::Result<String> {
    read_all(open(path)?, max_mib)
}

/// Reads a text file of at most [`MAX_SMALL_BYTES`].
pub fn read_text(path: &Path) -> Result<String, FileError> {
    read(path, MAX_SMALL_BYTES >> 20).map_err(FileError::at(path))
}

/// Reads input that is already [`decoded`]. More than `max_mib` MiB of it is an error.
pub(crate) fn read_all(input: impl Read, max_mib: u64) -> io::Result<String> {
    let (mut bytes, limit) = (Vec::new(), max_mib << 20);
    if input.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        let message = format!("it is longer than {max_mib} MiB");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
        let message = format!("line {line} is not UTF-8: save the file as UTF-8 text");
        io::Error::new(io::ErrorKind::InvalidData, message)
    })
}
