//! A whole file, as people and spreadsheets save it.
//!
//! A table keeps the text and not the rows, which are read from it again for each pass. So its
//! memory is little more than the file's size.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    io,
    path::Path,
};

use serde::{Deserialize, Serialize};
use sumac_host::text;
use sumac_protocol::{
    encoding::{Hash, Transcript},
    name::Name,
};

use super::{
    ImportError, Row,
    cells::{Record, records},
    layout::{Layout, is_header},
    names::{self, NewNames, likenesses},
};

/// The largest file, in MiB.
const MAX_FILE_MIB: u64 = 256;

/// How far down the header may be.
const MAX_TITLE_ROWS: usize = 50;

/// What every reference that an import makes begins with.
pub(super) const DERIVED: &str = "import-";

/// Hashes of what a file says besides its operations and references, where it says anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Remarks {
    /// The rows above the header.
    pub title: Option<Hash>,
    /// The columns that are ignored, such as a date.
    pub columns: Option<Hash>,
}

/// A file whose every row is well formed.
pub struct Table {
    text: String,
    layout: Layout,
    length: usize,
    /// Each asset, and the first line that has it.
    pub(super) assets: BTreeMap<Name, u64>,
    /// The hash of the rows as they are understood, so saving the file another way does not change it.
    pub(super) hash: Hash,
    /// Whether any row has a reference of its own.
    pub(super) has_own_references: bool,
    pub(super) remarks: Remarks,
    /// What its derived references begin with: [`DERIVED`], and then the mark of its batch, if any.
    pub(super) scope: String,
}

impl Table {
    /// Reads a file, or standard input if `path` is `-`.
    pub fn read(path: &Path) -> Result<Self, ImportError> {
        let advise = |error: io::Error| {
            let advice = match error.kind() {
                io::ErrorKind::InvalidData => {
                    ". From a spreadsheet or a workbook, choose \"CSV UTF-8\""
                }
                io::ErrorKind::FileTooLarge => ": split it",
                _ => "",
            };
            io::Error::new(error.kind(), format!("{error}{advice}"))
        };
        Self::parse(text::read(path, MAX_FILE_MIB).map_err(advise)?)
    }

    /// Reads text. Cells are set off by commas, semicolons, tabs or bars, whichever the header uses.
    pub fn parse(text: impl Into<String>) -> Result<Self, ImportError> {
        let text = text.into();
        let header = |&separator: &u8| {
            Some((records(&text, separator).take(MAX_TITLE_ROWS).find(is_header)?, separator))
        };
        let found = b",;\t|".iter().filter_map(header).min_by_key(|(header, _)| header.line);
        let (header, separator) = found.ok_or(ImportError::NoHeader)?;
        let mut layout = Layout::new(&header, separator).map_err(at(header.line))?;
        layout.judge(body(&text, &Layout::new(&header, separator).map_err(at(header.line))?));

        let remarks = Remarks { title: title(&text, &layout)?, columns: None };
        let mut table = Self {
            text,
            layout,
            length: 0,
            assets: BTreeMap::new(),
            hash: Transcript::new("").finish(),
            has_own_references: false,
            remarks,
            scope: DERIVED.to_owned(),
        };
        table.check_rows()?;
        table.check_references()?;
        table.hash = table.hash_rows();
        Ok(table)
    }

    /// Puts the rows in a named batch, so that they are distinct from equal rows outside that batch.
    #[must_use]
    pub fn in_batch(self, batch: &Name) -> Self {
        let mark = Transcript::new("sumac/import/batch").bytes(batch.as_str()).finish().to_string();
        Self { scope: format!("{DERIVED}{}.", &mark[..16]), ..self }
    }

    /// The rows, in order.
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        body(&self.text, &self.layout).enumerate().map(|(place, record)| {
            let row = self.layout.row(&record, || self.derived_reference(place));
            row.expect("every row was checked")
        })
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.length
    }

    /// Whether the table has no rows.
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// Whether the table has the column `memo`.
    pub fn has_memos(&self) -> bool {
        self.layout.has_memos()
    }

    /// The names of the columns that an import ignores.
    pub fn ignored(&self) -> impl Iterator<Item = &str> {
        let names = self.layout.ignored().into_iter().map(|place| &*self.layout.names[place]);
        names.filter(|name| !name.is_empty())
    }

    /// Checks what can be checked without a service, as if every asset were new and had `decimals`.
    pub fn check_alone(&self, decimals: u8) -> Result<(), ImportError> {
        self.assets.iter().try_for_each(|(asset, &line)| names::check_asset(asset, line))?;
        self.rows().try_for_each(|row| row.units(decimals).map(drop))?;
        NewNames::of(self.rows(), |_, _| true).finish()
    }

    /// The reference of the row at `place`, from 0, if it has none of its own.
    fn derived_reference(&self, place: usize) -> Name {
        let reference = format!("{}{}-{}", self.scope, &self.hash.to_string()[..24], place + 1);
        reference.parse().expect("a name")
    }

    fn check_rows(&mut self) -> Result<(), ImportError> {
        let (ignored, mut spellings) = (self.layout.ignored(), BTreeMap::new());
        let (mut columns, mut has_columns) = (Transcript::new("sumac/import/columns"), false);
        let placeholder = self.derived_reference(0);
        for record in body(&self.text, &self.layout) {
            self.layout.check(&record).map_err(at(record.line))?;
            let row = self.layout.row(&record, || placeholder.clone()).map_err(at(record.line))?;
            if let Entry::Vacant(new) = self.assets.entry(row.asset.clone()) {
                let asset = &row.asset;
                let spell = |form| spellings.insert(form, (asset.clone(), row.line));
                if let Some((first, line)) = likenesses(asset).into_iter().find_map(spell) {
                    let clash = format!("the asset \"{asset}\" is \"{first}\" on line {line}");
                    return Err(row.error(format!("{clash}: spell it one way")));
                }
                new.insert(row.line);
            }
            for cell in ignored.iter().map(|&place| &record.cells[place].text) {
                (columns, has_columns) = (columns.bytes(cell), has_columns || !cell.is_empty());
            }
            self.length += 1;
            self.has_own_references |= row.has_own_reference;
        }
        self.remarks.columns = has_columns.then(|| columns.finish());
        Ok(())
    }

    /// Fails if two rows have the same payer and reference.
    fn check_references(&self) -> Result<(), ImportError> {
        let filed = |row: Row| {
            let payer = row.movement.columns().1.map_or("", Name::as_str);
            let names = [row.asset.as_str(), payer, row.reference.as_str()];
            let hash = names.iter().fold(Transcript::new("sumac/import/row"), Transcript::bytes);
            (*hash.finish().0.first_chunk::<16>().expect("a hash is longer"), row.line)
        };
        let mut all: Vec<_> = self.rows().filter(|row| row.has_own_reference).map(filed).collect();
        all.sort_unstable();
        let twins = all.windows(2).filter(|pair| pair[0].0 == pair[1].0);
        match twins.map(|pair| (pair[1].1, pair[0].1)).min() {
            Some((line, first)) => {
                Err(at(line)(format!("line {first} has the same payer and reference")))
            }
            None => Ok(()),
        }
    }

    /// Services hold references that were made from this hash, so it cannot change.
    fn hash_rows(&self) -> Hash {
        let start = Transcript::new("sumac/import").number(self.length as u64);
        let add = |transcript: Transcript, row: Row| {
            let (op, from, to) = row.movement.columns();
            let reference = row.has_own_reference.then_some(&row.reference);
            let names = [from, to, Some(&row.asset), reference];
            let cells = names.map(|name| name.map_or("", Name::as_str));
            cells.iter().fold(transcript.bytes(op), Transcript::bytes).bytes(row.amount.to_string())
        };
        self.rows().fold(start, add).finish()
    }
}

fn at(line: u64) -> impl Fn(String) -> ImportError {
    move |reason| ImportError::Line { line, reason }
}

/// The records below the header, but for those that repeat it.
fn body<'t>(text: &'t str, layout: &'t Layout) -> impl Iterator<Item = Record> + 't {
    let below = records(text, layout.separator).skip_while(|record| record.line <= layout.line);
    below.filter(|record| !record.texts().eq(layout.names.iter().map(String::as_str)))
}

/// The hash of the words above the header, if there are any. A payment among them is an error.
fn title(text: &str, layout: &Layout) -> Result<Option<Hash>, ImportError> {
    let mut words = String::new();
    for record in records(text, layout.separator).take_while(|record| record.line < layout.line) {
        if layout.row(&record, || "none".parse().expect("a name")).is_ok() {
            return Err(at(record.line)("it is a row, but stands above the header".to_owned()));
        }
        // `sep=;` only tells a spreadsheet the separator.
        let cells = record.texts().filter(|cell| !cell.starts_with("sep="));
        words.extend(cells.flat_map(str::chars).filter(|c| c.is_alphanumeric()));
    }
    Ok((!words.is_empty()).then(|| Transcript::new("sumac/import/title").bytes(words).finish()))
}
