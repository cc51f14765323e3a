//! Cutting text into rows and cells.
//!
//! The CSV reader makes something of any text. So each row is compared with how it was written, to
//! find the quotes that the reader has passed over.

use std::iter;

use csv::{ReaderBuilder, StringRecord};
use sumac_framework::app::{NO_BREAK_SPACES, unguarded};

/// A cell, without the spaces around it.
#[derive(Clone, Debug, Default)]
pub(super) struct Cell {
    pub text: String,
    pub is_quoted: bool,
    /// Whether Sumac wrote it behind an apostrophe, so that its spaces are meant as they are.
    is_guarded: bool,
}

impl Cell {
    fn new(text: &str, is_quoted: bool) -> Self {
        let guarded = unguarded(text.trim_start());
        let text = guarded.unwrap_or(text.trim()).to_owned();
        Self { text, is_quoted, is_guarded: guarded.is_some() }
    }

    /// The text as a name, in which a spreadsheet's no-break spaces are plain ones.
    pub fn name(&self) -> String {
        if self.is_guarded { self.text.clone() } else { self.text.replace(NO_BREAK_SPACES, " ") }
    }
}

/// A row that is not empty.
pub(super) struct Record {
    /// The line on which it starts, from 1.
    pub line: u64,
    pub cells: Vec<Cell>,
    /// Whether it has a quote that neither opens nor closes a cell.
    pub has_stray_quote: bool,
}

impl Record {
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| &*cell.text)
    }
}

/// The rows of `text` that are not empty.
pub(super) fn records(text: &str, separator: u8) -> impl Iterator<Item = Record> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true);
    let (mut reader, mut fields) = (builder.from_reader(text.as_bytes()), StringRecord::new());
    let (mut counted, mut line) = (0, 1);
    let next = move || {
        // The reader stands where the row before ended, ahead of any empty lines.
        let rest = text[reader.position().byte() as usize..].trim_start_matches(['\r', '\n']);
        let is_row = reader.read_record(&mut fields).expect("text in memory, read flexibly");
        let start = text.len() - rest.len();
        line += text[counted..start].replace("\r\n", "\n").matches(['\r', '\n']).count() as u64;
        counted = start;
        is_row.then(|| record(line, &fields, rest.trim_start_matches('\u{feff}')))
    };
    iter::from_fn(next).filter(|record| record.texts().any(|text| !text.is_empty()))
}

/// The record of `fields`, which were read from the start of `written`.
fn record(line: u64, fields: &StringRecord, written: &str) -> Record {
    let mut rest = Some(written);
    let mut cell = |field: &str| {
        let found = rest.and_then(|rest| as_written(field, rest));
        // One more byte is the separator.
        rest = rest.zip(found.as_ref()).map(|(rest, found)| rest.get(found.1 + 1..).unwrap_or(""));
        found.map_or_else(|| Cell::new(field, false), |(cell, _)| cell)
    };
    let cells = fields.iter().map(&mut cell).collect();
    Record { line, cells, has_stray_quote: rest.is_none() }
}

/// The cell that `written` starts with and its length there, unless its quotes are out of place.
fn as_written(field: &str, written: &str) -> Option<(Cell, usize)> {
    let quotes = field.matches('"').count();
    let length = field.len() + if written.starts_with('"') { quotes + 2 } else { 0 };
    let written = written.get(..length)?;
    if !written.contains('"') {
        return Some((Cell::new(field, false), length));
    }
    let inner = written.trim().strip_prefix('"')?.strip_suffix('"')?;
    let is_paired = !inner.replace("\"\"", "").contains('"');
    is_paired.then(|| (Cell::new(&inner.replace("\"\"", "\""), true), length))
}
