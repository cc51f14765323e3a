//! What a suite found: as JSON, as tables, and as files.

use std::{fmt, io, path::Path};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sumac_host::{draft, files::ORDINARY};

use crate::{Hardware, Size, Suite};

/// All that a figure depends on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conditions {
    /// The suite.
    pub suite: Suite,
    /// The size that ran.
    pub size: Size,
    /// Whether a flag changed that size's records or circuits.
    pub resized: bool,
    /// The program's version.
    pub version: String,
    /// Whether it is a debug build.
    pub debug_build: bool,
    /// `cpu`, `cuda` or `icicle`.
    pub backend: String,
    /// The machine.
    pub hardware: Hardware,
}

impl Conditions {
    /// The name of a saved report, without its ending. Only `e2e` at the full size, from a release
    /// build on a real card, is named for the card alone.
    pub fn file_stem(&self) -> String {
        let device = self.hardware.gpus.first().unwrap_or(&self.backend).to_lowercase();
        let words = device.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty());
        let (suite, size) = (self.suite.to_string(), self.size.to_string());
        let marks = [
            (self.suite != Suite::E2e, &*suite),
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
        write!(f, "{suite}, {size} size{resized}{debug}: {backend} back end, {hardware}")
    }
}

/// A suite's figures, in each of their forms.
pub(crate) struct Findings {
    figures: Value,
    text: String,
    pub chart: Option<String>,
}

impl Findings {
    /// `figures` is a struct, whose fields join the conditions in one JSON object.
    pub fn new(figures: impl Serialize, paragraphs: &[&dyn fmt::Display]) -> Result<Self> {
        let paragraphs: Vec<_> = paragraphs.iter().map(ToString::to_string).collect();
        Ok(Self {
            figures: serde_json::to_value(figures)?,
            text: paragraphs.join("\n\n"),
            chart: None,
        })
    }
}

/// One run of a suite. It serialises as one object, and displays as tables.
pub struct Report {
    /// How it was run.
    pub conditions: Conditions,
    pub(crate) findings: Findings,
}

/// A report's JSON.
#[derive(Serialize, Deserialize)]
pub(crate) struct Saved<C, F> {
    #[serde(flatten)]
    pub conditions: C,
    #[serde(flatten)]
    pub figures: F,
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

impl Serialize for Report {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Saved { conditions: &self.conditions, figures: &self.findings.figures }
            .serialize(serializer)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n\n{}", self.conditions, self.findings.text)
    }
}

/// Columns of text: the first aligned left, and the rest right.
pub(crate) struct Table<const N: usize>(Vec<[String; N]>);

impl<const N: usize> Table<N> {
    pub fn new(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Self {
        Self([header.map(str::to_owned)].into_iter().chain(rows).collect())
    }
}

impl<const N: usize> fmt::Display for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths: [usize; N] = std::array::from_fn(|column| {
            self.0.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
        });
        for (index, row) in self.0.iter().enumerate() {
            write!(f, "{}{:<2$}", if index == 0 { "" } else { "\n" }, row[0], widths[0])?;
            for (cell, width) in row.iter().zip(widths).skip(1) {
                write!(f, "  {cell:>width$}")?;
            }
        }
        Ok(())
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

/// The same, or a dash.
pub(crate) fn optional(value: Option<f64>) -> String {
    value.map_or_else(|| "-".to_owned(), number)
}

/// Bytes as MiB, or a dash.
pub(crate) fn mebibytes(bytes: Option<u64>) -> String {
    optional(bytes.map(|bytes| bytes as f64 / f64::from(1 << 20)))
}

#[cfg(test)]
mod tests {
    use super::number;

    #[test]
    fn a_figure_has_three_digits_or_is_grouped() {
        let shown = [0.0, 0.004_567, 1.0, 12.34, 123.4, 1370.0, 25e6].map(number);
        assert_eq!(shown, ["0", "0.00457", "1.00", "12.3", "123", "1,370", "25,000,000"]);
    }
}
