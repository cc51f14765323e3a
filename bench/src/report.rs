//! What a suite found: as JSON, as tables, and as files.

use std::{fmt, io, path::Path};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sumac_host::{draft, files::ORDINARY};
use sumac_protocol::keys::Protocol;

use crate::{Hardware, Size, Suite};

/// All that a figure depends on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conditions {
    /// The suite that ran.
    pub suite: Suite,
    /// The size that ran.
    pub size: Size,
    /// The protocol that was measured. It is 1 for a suite that measures both, or neither.
    #[serde(default)]
    pub protocol: Protocol,
    /// Whether a flag changed the size's records, circuits or backlog.
    pub resized: bool,
    /// The program's version.
    pub version: String,
    /// Whether the program is a debug build.
    pub debug_build: bool,
    /// The back end that proved: `cpu`, `cuda` or `icicle`.
    pub backend: String,
    /// The machine that the suite ran on.
    pub hardware: Hardware,
}

impl Conditions {
    /// The name of a saved report, without its ending. Only `e2e` of protocol 1 at the full size, from
    /// a release build on a real card, is named for the card alone.
    pub fn file_stem(&self) -> String {
        let device = self.hardware.gpus.first().unwrap_or(&self.backend).to_lowercase();
        let words = device.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty());
        let (suite, size) = (self.suite.to_string(), self.size.to_string());
        let marks = [
            (self.suite != Suite::E2e, &*suite),
            (self.protocol == Protocol::EpochSum, "protocol-2"),
            (self.size != Size::Full, &*size),
            (self.resized, "resized"),
            (self.debug_build, "debug"),
            (self.hardware.emulated, "emulated"),
        ];
        let marks = marks.into_iter().filter_map(|(applies, mark)| applies.then_some(mark));
        words.chain(marks).collect::<Vec<_>>().join("-")
    }
}

impl fmt::Display for Conditions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { suite, size, backend, hardware, .. } = self;
        let resized = if self.resized { ", resized" } else { "" };
        let debug = if self.debug_build { ", debug build" } else { "" };
        let protocol = if self.protocol == Protocol::EpochSum { ", protocol 2" } else { "" };
        write!(f, "{suite}{protocol}, {size} size{resized}{debug}: {backend} back end, {hardware}")
    }
}

/// A suite's figures, in each of their forms.
#[derive(Serialize)]
pub(crate) struct Findings {
    #[serde(flatten)]
    figures: Value,
    #[serde(skip)]
    text: String,
    #[serde(skip)]
    pub chart: Option<String>,
}

impl Findings {
    /// `figures` is a struct, whose fields join the conditions in one JSON object. An empty paragraph
    /// is left out.
    pub fn new(figures: impl Serialize, paragraphs: &[&dyn fmt::Display]) -> Result<Self> {
        let paragraphs = paragraphs.iter().map(ToString::to_string);
        let text = Vec::from_iter(paragraphs.filter(|text| !text.is_empty())).join("\n\n");
        Ok(Self { figures: serde_json::to_value(figures)?, text, chart: None })
    }
}

/// One run of a suite. It serialises as one object, and displays as tables.
#[derive(Serialize)]
pub struct Report {
    /// The conditions under which the suite ran.
    #[serde(flatten)]
    pub conditions: Conditions,
    #[serde(flatten)]
    pub(crate) findings: Findings,
}

impl Report {
    /// Each file is replaced whole, so a run that is killed leaves the last one that it saved.
    pub(crate) fn save(&self, folder: &Path) -> io::Result<()> {
        let json = Some(serde_json::to_string_pretty(self)? + "\n");
        for (ending, contents) in [("json", &json), ("svg", &self.findings.chart)] {
            if let Some(contents) = contents {
                let path = folder.join(self.conditions.file_stem()).with_extension(ending);
                draft::write(&path, ORDINARY, contents.as_bytes())?;
                progress!("Saved {}", path.display());
            }
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n\n{}", self.conditions, self.findings.text)
    }
}

/// A row for each of some items. The first column is aligned left, and the others right.
pub(crate) struct Table<T> {
    items: Vec<T>,
    /// The text of each row, after that of the header.
    lines: Vec<String>,
}

impl<T> Table<T> {
    /// Begins a table with its first column, in which `name` gives each item's cell.
    pub fn new<C: ToString>(
        items: impl IntoIterator<Item = T>,
        header: &str,
        name: impl Fn(&T) -> C,
    ) -> Self {
        let items = Vec::from_iter(items);
        Self { lines: vec![String::new(); 1 + items.len()], items }.column(header, name)
    }

    /// Adds a column, in which `figure` gives each item's cell.
    pub fn column<C: ToString>(mut self, header: &str, figure: impl Fn(&T) -> C) -> Self {
        let mut cells = vec![header.to_owned()];
        cells.extend(self.items.iter().map(|item| figure(item).to_string()));
        let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
        for (line, cell) in self.lines.iter_mut().zip(cells) {
            let is_first = line.is_empty();
            *line +=
                &if is_first { format!("{cell:<width$}") } else { format!("  {cell:>width$}") };
        }
        self
    }
}

impl<T> fmt::Display for Table<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines.join("\n"))
    }
}

/// A figure that is not negative, to three digits or to a whole number.
pub(crate) fn number(value: f64) -> String {
    if value > 0.0 && value < 100.0 {
        return format!("{value:.*}", (2.0 - value.log10().floor()) as usize);
    }
    count(value.round() as u64)
}

/// A whole number, with its thousands marked.
pub(crate) fn count(value: u64) -> String {
    let mut digits = value.to_string();
    for end in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(end, ',');
    }
    digits
}

/// A figure as [`number`] shows it, or a dash.
pub(crate) fn optional(value: Option<f64>) -> String {
    value.map_or_else(|| "-".to_owned(), number)
}

/// Bytes as MiB, or a dash.
pub(crate) fn mebibytes(bytes: Option<u64>) -> String {
    optional(bytes.map(|bytes| bytes as f64 / f64::from(1 << 20)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_aligns_its_first_column_left_and_the_others_right() {
        let table =
            Table::new([("a", 1), ("long", 1000)], "", |row| row.0).column("µs", |row| row.1);
        assert_eq!(table.to_string(), "        µs\na        1\nlong  1000");
    }

    #[test]
    fn a_figure_has_three_digits_or_is_grouped() {
        let shown = [0.0, 0.004_567, 1.0, 12.34, 123.4, 1370.0, 25e6].map(number);
        assert_eq!(shown, ["0", "0.00457", "1.00", "12.3", "123", "1,370", "25,000,000"]);
    }
}
