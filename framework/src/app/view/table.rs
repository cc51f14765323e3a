//! Tables for spreadsheets.

use super::{Lister, Paging, State, ViewError};

/// What a spreadsheet takes for the start of a formula, in ASCII and at full width.
const FORMULA: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// The spaces that spreadsheets put in place of plain ones.
pub const NO_BREAK_SPACES: [char; 2] = ['\u{a0}', '\u{202f}'];

/// Whether a cell needs an apostrophe before it: so that no spreadsheet runs it as a formula, or so
/// that a reader which tidies spaces, or takes such an apostrophe off, gets it back unchanged.
fn needs_guard(cell: &str) -> bool {
    let text = cell.trim_start_matches('\'');
    text.starts_with(FORMULA) || text.trim() != text || text.contains(NO_BREAK_SPACES)
}

/// Strips the apostrophe that [`csv_rows`] put before `cell`. Returns `None` if it put none.
pub fn unguarded(cell: &str) -> Option<&str> {
    cell.strip_prefix('\'').filter(|text| needs_guard(text))
}

/// Rows of one length as CSV. A cell that a spreadsheet would run as a formula gets an apostrophe
/// before it, and so does one whose spaces would be lost.
pub fn csv_rows(rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>) -> Vec<u8> {
    let as_text = |cell: String| if needs_guard(&cell) { format!("'{cell}") } else { cell };
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        writer.write_record(row.into_iter().map(as_text)).expect("rows of one length, into memory");
    }
    writer.into_inner().expect("into memory")
}

/// `units` of `10^−decimals`, with all its decimals.
pub fn decimal(units: u128, decimals: u8) -> String {
    let places = usize::from(decimals);
    let digits = format!("{units:0>width$}", width = places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    if places == 0 { digits } else { format!("{whole}.{fraction}") }
}

type NextPage = dyn FnMut(&dyn State) -> Result<Option<Vec<u8>>, ViewError> + Send;

/// A table in the course of being read. It holds none of its rows.
pub struct Csv(Box<NextPage>);

impl Csv {
    pub(super) fn new<Filter: Clone + Send + 'static, const N: usize>(
        header: [&'static str; N],
        filter: Filter,
        page: Lister<Filter, [String; N]>,
    ) -> Self {
        let (mut header, mut paging) = (Some(header.map(String::from)), Some(Paging::largest()));
        Self(Box::new(move |state| {
            let Some(wanted) = &mut paging else { return Ok(None) };
            let page = page(state, filter.clone(), wanted)?;
            match page.next {
                Some(cursor) => wanted.resume(&cursor)?,
                None => paging = None,
            }
            Ok(Some(csv_rows(header.take().into_iter().chain(page.items))))
        }))
    }

    /// The next page of rows, unless all have been read. The first has the header too.
    pub fn next_page(&mut self, state: &dyn State) -> Result<Option<Vec<u8>>, ViewError> {
        self.0(state)
    }
}
