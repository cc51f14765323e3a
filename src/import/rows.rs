//! Reading the table, as people and spreadsheets save it.

use std::{collections::HashMap, fs::File, io::Read, path::Path};

use csv::{ReaderBuilder, StringRecord, Trim};
use sumac_circuits::apps::ledger::Operation;
use sumac_protocol::{
    encoding::{Amount, Transcript},
    name::Name,
};

use unicode_normalization::UnicodeNormalization;

use crate::decimal::{AmountError, Decimal};

/// The largest file.
pub const MAX_FILE_BYTES: u64 = 256 << 20;

/// How far down the header may be.
const MAX_TITLE_ROWS: usize = 50;

const COLUMNS: [&str; 6] = ["op", "from", "to", "asset", "amount", "reference"];
const AMOUNT: usize = 4;

/// Why a file cannot be imported.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ImportError {
    #[error("it cannot be read as UTF-8 text: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error("it is larger than 256 MiB: split it")]
    TooLarge,
    #[error("it has no header row with the columns asset and amount (and op, from, to, reference)")]
    NoHeader,
    #[error("line {line}: {reason}")]
    Line { line: u64, reason: String },
}

/// Where a row's amount comes from and goes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Movement {
    Issue { to: Name },
    Transfer { from: Name, to: Name },
    Retire { from: Name },
}

impl Movement {
    /// The columns `op`, `from` and `to`.
    pub fn columns(&self) -> (&'static str, Option<&Name>, Option<&Name>) {
        match self {
            Self::Issue { to } => ("issue", None, Some(to)),
            Self::Transfer { from, to } => ("transfer", Some(from), Some(to)),
            Self::Retire { from } => ("retire", Some(from), None),
        }
    }
}

/// A row, as it was understood.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Row {
    /// Its line in the file, from 1.
    pub line: u64,
    pub movement: Movement,
    pub asset: Name,
    pub amount: Decimal,
    pub reference: Name,
    written_amount: String,
}

impl Row {
    /// The amount, for an asset of so many decimals.
    pub fn units(&self, decimals: u8) -> Result<u128, ImportError> {
        self.amount
            .units(decimals)
            .map_err(|error| self.error(bad_amount(&self.written_amount, error)))
    }

    /// The operation, for an asset of so many decimals.
    pub fn operation(&self, decimals: u8) -> Result<Operation, ImportError> {
        let (asset, amount) = (self.asset.clone(), Amount(self.units(decimals)?));
        Ok(match self.movement.clone() {
            Movement::Issue { to } => Operation::Issue { asset, to, amount },
            Movement::Transfer { from, to } => Operation::Transfer { asset, from, to, amount },
            Movement::Retire { from } => Operation::Retire { asset, from, amount },
        })
    }

    /// An error on this row's line.
    pub fn error(&self, reason: impl ToString) -> ImportError {
        ImportError::Line { line: self.line, reason: reason.to_string() }
    }
}

/// A whole file.
#[derive(Clone, Debug)]
pub struct Table {
    /// Its rows, in order.
    pub rows: Vec<Row>,
    /// The columns that mean nothing here.
    pub ignored: Vec<String>,
}

impl Table {
    /// Reads a file.
    pub fn read(path: &Path) -> Result<Self, ImportError> {
        let mut text = String::new();
        if File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_string(&mut text)? as u64
            > MAX_FILE_BYTES
        {
            return Err(ImportError::TooLarge);
        }
        Self::parse(&text)
    }

    /// Pairs of rows whose accounts are named alike but not the same, each with the later name.
    pub fn lookalikes(&self) -> Vec<(u64, u64, &Name)> {
        let (mut first, mut found) = (HashMap::new(), Vec::new());
        for row in &self.rows {
            let (_, from, to) = row.movement.columns();
            for name in from.into_iter().chain(to) {
                let (line, earlier) =
                    *first.entry((&row.asset, likeness(name))).or_insert((row.line, name));
                found.extend((earlier != name).then_some((line, row.line, name)));
            }
        }
        found
    }

    /// Reads text. Cells are set off by commas, semicolons, tabs or bars, whichever the header uses.
    pub fn parse(text: &str) -> Result<Self, ImportError> {
        let header = |separator: u8| {
            let mut records = records(text, separator);
            let (line, names) =
                records.by_ref().take(MAX_TITLE_ROWS).find(|(_, record)| is_header(record))?;
            Some((line, separator, names, records))
        };
        let found = b",;\t|".iter().copied().filter_map(header).min_by_key(|(line, ..)| *line);
        let (line, separator, names, records) = found.ok_or(ImportError::NoHeader)?;
        let layout =
            Layout::new(&names, separator).map_err(|reason| ImportError::Line { line, reason })?;

        let mut above = self::records(text, separator).take_while(|(title, _)| *title < line);
        if let Some((line, _)) = above.find(|(line, record)| layout.row(*line, record).is_ok()) {
            return Err(ImportError::Line {
                line,
                reason: "it is a row, but stands above the header".to_owned(),
            });
        }

        let mut drafts = Vec::new();
        for (line, record) in records.filter(|(_, record)| *record != names) {
            drafts.push(
                layout.row(line, &record).map_err(|reason| ImportError::Line { line, reason })?,
            );
        }
        let known = |name: &&str| name.is_empty() || COLUMNS.contains(&&*name.to_lowercase());
        let ignored = names.iter().filter(|name| !known(name)).map(str::to_owned).collect();
        let rows = with_references(drafts)?;
        let mut spellings = HashMap::new();
        for row in &rows {
            let first: &Row = spellings.entry(likeness(&row.asset)).or_insert(row);
            if first.asset != row.asset {
                return Err(row.error(format!(
                    "the asset \"{}\" is \"{}\" on line {}: spell it one way",
                    row.asset, first.asset, first.line
                )));
            }
        }
        Ok(Self { rows, ignored })
    }
}

/// The rows that are not empty, each with the line on which it starts.
fn records(text: &str, separator: u8) -> impl Iterator<Item = (u64, StringRecord)> {
    let mut reader = ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All);
    let (mut counted, mut line) = (0, 1);
    let numbered = reader.from_reader(text.as_bytes()).into_records().map(move |record| {
        let record = record.expect("text in memory, read flexibly, has no errors");
        // The reader's position is where the row before ended, ahead of any empty lines.
        let end = record.position().map_or(0, |position| position.byte() as usize);
        let start = text.len() - text[end..].trim_start_matches(['\r', '\n']).len();
        line += text[counted..start].replace("\r\n", "\n").matches(['\r', '\n']).count() as u64;
        counted = start;
        (line, record)
    });
    numbered.filter(|(_, record)| record.iter().any(|cell| !cell.is_empty()))
}

fn is_header(record: &StringRecord) -> bool {
    ["asset", "amount"].iter().all(|name| record.iter().any(|cell| cell.eq_ignore_ascii_case(name)))
}

/// A row that may still lack its reference.
type Draft = (Row, bool);

struct Layout {
    /// Where each of [`COLUMNS`] is.
    positions: [Option<usize>; 6],
    /// The header's cells: up to the last that is not empty, and all of them.
    width: usize,
    cells: usize,
    separator: u8,
}

impl Layout {
    fn new(names: &StringRecord, separator: u8) -> Result<Self, String> {
        let mut positions = [None; 6];
        for (position, name) in names.iter().enumerate() {
            let column = COLUMNS.iter().position(|column| name.eq_ignore_ascii_case(column));
            if column.is_some_and(|column| positions[column].replace(position).is_some()) {
                return Err(format!("the header has the column {name:?} twice"));
            }
        }
        let width = names.len() - names.iter().rev().take_while(|name| name.is_empty()).count();
        Ok(Self { positions, width, cells: names.len(), separator })
    }

    /// Refuses a row whose cells a stray separator or quote may have shifted or swallowed.
    fn check_cells(&self, record: &StringRecord) -> Result<(), String> {
        let swallowed = |cell: &str| {
            cell.split(['\n', '\r'])
                .skip(1)
                .any(|line| line.matches(char::from(self.separator)).count() >= 3)
        };
        if record.iter().any(swallowed) {
            return Err("a quote on it is not closed, and takes in the rows below".to_owned());
        }
        if record.iter().skip(self.width).any(|cell| !cell.is_empty()) {
            return Err(
                "it has more cells than the header: quote any that holds the separator".to_owned()
            );
        }
        // With commas, an unquoted 1,234.50 or 1,50 leaves its start as a whole amount.
        let cell = |after: usize| {
            self.positions[AMOUNT].and_then(|at| record.get(at + after)).unwrap_or("")
        };
        let digits =
            |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let continues = match cell(1).split_once('.') {
            Some((group, decimals)) => group.len() == 3 && digits(group) && digits(decimals),
            None => digits(cell(1)) && record.len() > self.cells,
        };
        if self.separator == b',' && digits(cell(0)) && continues {
            return Err(format!(
                "the amount may be \"{},{}\": quote it, or give it a point",
                shortened(cell(0)),
                shortened(cell(1))
            ));
        }
        Ok(())
    }

    fn row(&self, line: u64, record: &StringRecord) -> Result<Draft, String> {
        self.check_cells(record)?;
        let [op, from, to, asset, amount, reference] =
            self.positions.map(|position| position.and_then(|at| record.get(at)).unwrap_or(""));
        let name = |column: &str, cell: &str| {
            cell.replace(['\u{a0}', '\u{202f}'], " ")
                .parse::<Name>()
                .map_err(|e| format!("column {column}: {e}"))
        };
        let movement = match &*op.to_lowercase() {
            "issue" if !from.is_empty() => return Err("an issue takes no `from`".to_owned()),
            "retire" if !to.is_empty() => return Err("a retirement takes no `to`".to_owned()),
            "issue" => Movement::Issue { to: name("to", to)? },
            "retire" => Movement::Retire { from: name("from", from)? },
            "transfer" | "" => {
                Movement::Transfer { from: name("from", from)?, to: name("to", to)? }
            }
            _ => {
                return Err(format!("the op {:?} is not issue, transfer or retire", shortened(op)));
            }
        };
        let written_amount = shortened(amount);
        let amount = amount.parse::<Decimal>().and_then(|amount| {
            // Files with semicolons come from where a point sets off thousands.
            let doubtful = amount.could_be_thousands && self.separator == b';';
            if doubtful { Err(AmountError::Ambiguous) } else { Ok(amount) }
        });
        let amount = amount.map_err(|error| bad_amount(&written_amount, error))?;
        let (asset, given) = (name("asset", asset)?, !reference.is_empty());
        let reference = name("reference", if given { reference } else { "none" })?;
        Ok((Row { line, movement, asset, amount, reference, written_amount }, given))
    }
}

/// Gives each row without a reference one made from the hash of all the rows and its place among
/// them. The hash is of what was understood, so saving the file another way does not pay it twice.
fn with_references(drafts: Vec<Draft>) -> Result<Vec<Row>, ImportError> {
    let hash = Transcript::new("sumac/import").list(&drafts, |transcript, (row, given)| {
        let (op, from, to) = row.movement.columns();
        let names = [from, to, Some(&row.asset), given.then_some(&row.reference)];
        let cells = names.map(|name| name.map_or("", Name::as_str));
        cells.iter().fold(transcript.bytes(op), Transcript::bytes).bytes(row.amount.to_string())
    });
    let hash = hash.finish().to_string();

    let mut seen = HashMap::new();
    let row = |(place, (mut row, given)): (usize, Draft)| {
        if !given {
            row.reference =
                format!("import-{}-{}", &hash[..24], place + 1).parse().expect("a name");
        }
        let signer = (row.asset.clone(), row.movement.columns().1.cloned());
        match seen.insert((signer, row.reference.clone()), row.line) {
            Some(first) => Err(row.error(format!("line {first} has the same payer and reference"))),
            None => Ok(row),
        }
    };
    drafts.into_iter().enumerate().map(row).collect()
}

/// What is left of a name without its case, its letters' width and its punctuation at the ends.
/// Names are exact, so two that differ only in these are most likely a slip.
pub(crate) fn likeness(name: &Name) -> String {
    name.as_str().nfkc().collect::<String>().to_lowercase().trim_matches(['.', ',', ' ']).to_owned()
}

fn bad_amount(written: &str, error: AmountError) -> String {
    format!("the amount {written:?}: {error}")
}

fn shortened(cell: &str) -> String {
    cell.chars().take(60).collect()
}
