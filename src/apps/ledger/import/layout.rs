//! Which column is which, and what a row's cells mean.

use std::sync::LazyLock;

use sumac_protocol::{name::Name, request::MAX_MEMO_BYTES};

use super::{
    Movement, Row,
    cells::{Cell, Record},
    names::{is_number, lost_value},
    row::{bad_amount, shortened},
};
use crate::decimal::{Decimal, Mark};

pub(super) const COLUMNS: [&str; 7] = ["op", "from", "to", "asset", "amount", "reference", "memo"];
const AMOUNT: usize = 4;
const MEMO: usize = 6;

static EMPTY: LazyLock<Cell> = LazyLock::new(Cell::default);

pub(super) fn is_header(record: &Record) -> bool {
    ["asset", "amount"]
        .iter()
        .all(|name| record.texts().any(|cell| cell.eq_ignore_ascii_case(name)))
}

pub(super) struct Layout {
    /// The header's line, and its cells.
    pub line: u64,
    pub names: Vec<String>,
    pub separator: u8,
    /// Where each of [`COLUMNS`] is.
    positions: [Option<usize>; 7],
    /// The number of the header's cells up to the last that is not empty.
    width: usize,
    /// The decimal mark that the file's amounts agree on.
    mark: Option<Mark>,
    /// Whether the column after the amount is known to hold numbers of its own.
    numbers_follow: bool,
}

impl Layout {
    pub fn new(header: &Record, separator: u8) -> Result<Self, String> {
        let (mut positions, names) =
            ([None; 7], header.texts().map(str::to_owned).collect::<Vec<_>>());
        for (position, name) in names.iter().enumerate() {
            let column = COLUMNS.iter().position(|column| name.eq_ignore_ascii_case(column));
            if column.is_some_and(|column| positions[column].replace(position).is_some()) {
                return Err(format!("the header has the column {name:?} twice"));
            }
        }
        let width = names.len() - names.iter().rev().take_while(|name| name.is_empty()).count();
        let line = header.line;
        Ok(Self { line, names, separator, positions, width, mark: None, numbers_follow: false })
    }

    pub fn has_memos(&self) -> bool {
        self.positions[MEMO].is_some()
    }

    /// The places of the columns that mean nothing here, in the order of their names.
    pub fn ignored(&self) -> Vec<usize> {
        let mut places: Vec<_> =
            (0..self.width).filter(|place| !self.positions.contains(&Some(*place))).collect();
        places.sort_by_key(|&place| self.names[place].to_lowercase());
        places
    }

    /// Settles what one row cannot tell: the decimal mark, and what the digits after an amount are.
    pub fn judge(&mut self, records: impl Iterator<Item = Record>) {
        let (mut marks, mut rows) = (Vec::new(), 0);
        let (mut all_numbers, mut some_apart, mut counts, mut last) = (true, false, true, None);
        for record in records {
            let (amount, next) = self.amount_and_next(&record);
            let mark = Mark::shown_by(&amount.text).filter(|mark| !marks.contains(mark));
            marks.extend(mark);
            let number = next.text.parse::<u128>().ok();
            all_numbers &= is_number(&next.text);
            some_apart |= !could_be_one_amount(amount, next);
            counts &= rows == 0 || number == last.and_then(|last: u128| last.checked_add(1));
            (last, rows) = (number, rows + 1);
        }
        self.numbers_follow = all_numbers && (some_apart || counts && rows > 1);
        self.mark = match marks[..] {
            // Among commas, a few quoted decimal commas do not make `1.250` a thousand.
            [Mark::Comma] if self.separator == b',' => None,
            [mark] => Some(mark),
            // A spreadsheet that writes a decimal comma does not set its cells off with commas.
            [] if self.separator == b',' => Some(Mark::PointAlone),
            _ => None,
        };
    }

    fn amount_and_next<'r>(&self, record: &'r Record) -> (&'r Cell, &'r Cell) {
        let at = self.positions[AMOUNT].expect("a header has an amount");
        (record.cells.get(at).unwrap_or(&EMPTY), record.cells.get(at + 1).unwrap_or(&EMPTY))
    }

    /// Refuses a row whose cells a stray separator or quote may have shifted, swallowed or cut off.
    pub fn check(&self, record: &Record) -> Result<(), String> {
        // A quote that a later row closes in the same column takes in whole rows of separators.
        let swallows = |cell: &str| {
            let separators = cell.matches(char::from(self.separator)).count();
            let is_rows =
                separators > 0 && separators.is_multiple_of(record.cells.len().max(2) - 1);
            is_rows && cell.contains(['\n', '\r'])
        };
        let (cells, width) = (record.cells.len(), self.width);
        if record.has_stray_quote || record.texts().any(swallows) {
            let advice = "quote the whole cell, and double any quote inside it";
            return Err(format!("a quote on it is not closed, or is out of place: {advice}"));
        }
        if cells < width {
            return Err(format!("it has {cells} cells and the header {width}: is it cut off?"));
        }
        if record.texts().skip(width).any(|cell| !cell.is_empty()) {
            let advice = "quote any that holds the separator";
            return Err(format!("it has more cells than the header: {advice}"));
        }

        // With commas, an unquoted 1,234.50 or 1,50 leaves its start as a whole amount.
        let (amount, next) = self.amount_and_next(record);
        let after = self.positions[AMOUNT].map(|at| at + 1);
        let is_free_text = !self.positions[..AMOUNT].contains(&after);
        let is_doubtful = cells > self.names.len() || is_free_text && !self.numbers_follow;
        if self.separator == b',' && is_doubtful && could_be_one_amount(amount, next) {
            let (whole, rest) = (shortened(&amount.text), shortened(&next.text));
            let advice = "quote it, or give it a point";
            return Err(format!("the amount may be \"{whole},{rest}\": {advice}"));
        }
        Ok(())
    }

    /// The row in `record`. If it has no reference of its own, it gets what `derive` returns.
    pub fn row(&self, record: &Record, derive: impl FnOnce() -> Name) -> Result<Row, String> {
        let cell = |position: Option<usize>| position.and_then(|at| record.cells.get(at));
        let [op, from, to, asset, amount, reference, memo] =
            self.positions.map(|position| cell(position).unwrap_or(&EMPTY));
        let name = |column: &str, cell: &Cell| {
            cell.name().parse::<Name>().map_err(|error| format!("column {column}: {error}"))
        };
        let movement = match &*op.text.to_lowercase() {
            "issue" if !from.text.is_empty() => return Err("an issue takes no `from`".to_owned()),
            "retire" if !to.text.is_empty() => return Err("a retirement takes no `to`".to_owned()),
            "issue" => Movement::Issue { to: name("to", to)? },
            "retire" => Movement::Retire { from: name("from", from)? },
            "transfer" | "" => {
                Movement::Transfer { from: name("from", from)?, to: name("to", to)? }
            }
            _ => {
                let op = shortened(&op.text);
                return Err(format!("the op {op:?} is not issue, transfer or retire"));
            }
        };
        let written_amount = shortened(&amount.text);
        let amount = Decimal::read(&amount.text, self.mark);
        let amount = amount.map_err(|error| bad_amount(&written_amount, error))?;
        if let Some(damage) = lost_value(&reference.text) {
            return Err(format!("the reference {:?} {damage}", shortened(&reference.text)));
        }
        if memo.text.len() > MAX_MEMO_BYTES {
            return Err(format!("a memo cannot be longer than {MAX_MEMO_BYTES} bytes"));
        }
        let (asset, has_own_reference) = (name("asset", asset)?, !reference.text.is_empty());
        let reference = if has_own_reference { name("reference", reference)? } else { derive() };
        let (line, memo) = (record.line, memo.text.clone());
        Ok(Row {
            line,
            movement,
            asset,
            amount,
            reference,
            has_own_reference,
            memo,
            written_amount,
        })
    }
}

/// Whether two cells could be one amount that a comma has cut in two, as `12,50` or `1,234.50`.
fn could_be_one_amount(whole: &Cell, rest: &Cell) -> bool {
    let continues = match rest.text.split_once('.') {
        Some((group, decimals)) => group.len() == 3 && is_number(group) && is_number(decimals),
        None => rest.text.len() <= 3 && is_number(&rest.text),
    };
    let is_whole = whole.text.split('.').enumerate().all(|(place, group)| {
        is_number(group) && (place == 0 || group.len() == 3 && rest.text.len() == 2)
    });
    continues && is_whole && !whole.is_quoted && !rest.is_quoted
}
