//! Amounts as people write them, and as whole numbers of an asset's smallest unit.

use std::{fmt, str::FromStr};

pub use sumac_framework::app::decimal as format;

/// Why text is not an amount.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum AmountError {
    #[error("an amount cannot be negative")]
    Negative,
    #[error("it is not a plain number such as 1234.50")]
    NotANumber,
    #[error("it is in scientific notation, in which spreadsheets drop digits: write it out")]
    Scientific,
    #[error("its mark may set off thousands or decimals: leave it out, or add a 0 to the decimals")]
    Ambiguous,
    #[error("it has more decimals than the asset's {0}")]
    TooPrecise(u8),
    #[error("it is more than 2^128 - 1 of the asset's smallest unit")]
    TooLarge,
}

/// A number that is not negative, with no leading or trailing zeros.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decimal {
    whole: String,
    fraction: String,
    /// It was written like `1.250`, which in much of the world is 1250.
    could_be_thousands: bool,
}

/// What is known of the mark that sets off an amount's decimals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// The decimal mark is a point, so a comma separates thousands.
    Point,
    /// The decimal mark is a comma, so a point separates thousands.
    Comma,
    /// A point is a decimal mark, and a comma may separate either decimals or thousands.
    PointAlone,
}

impl Mark {
    /// The decimal mark that an amount shows beyond doubt, as `1.5` and `1,234,567` do.
    pub fn shown_by(text: &str) -> Option<Self> {
        let last = text.rfind(['.', ','])?;
        let amount = Decimal::parse(text).ok().filter(|amount| !amount.could_be_thousands);
        let sets_off_thousands = text[..last].contains(&text[last..=last]);
        let is_point = text[last..].starts_with('.') != sets_off_thousands;
        amount.map(|_| if is_point { Self::Point } else { Self::Comma })
    }
}

impl FromStr for Decimal {
    type Err = AmountError;

    fn from_str(text: &str) -> Result<Self, AmountError> {
        Self::read(text, Some(Mark::PointAlone))
    }
}

impl Decimal {
    /// Reads an amount. `mark` decides an ambiguous one such as `1,250`, which is 1.25 or 1250.
    pub fn read(text: &str, mark: Option<Mark>) -> Result<Self, AmountError> {
        let amount = Self::parse(text)?;
        match (amount.could_be_thousands, mark, text.contains('.')) {
            (false, ..)
            | (_, Some(Mark::Point | Mark::PointAlone), true)
            | (_, Some(Mark::Comma), false) => Ok(amount),
            (_, Some(Mark::Point | Mark::Comma), _) => Self::parse(&text.replace(['.', ','], "")),
            _ => Err(AmountError::Ambiguous),
        }
    }

    /// Takes a decimal point or comma, and marks between groups of three digits.
    fn parse(text: &str) -> Result<Self, AmountError> {
        if text.starts_with(['-', '−', '(']) || text.ends_with('-') {
            return Err(AmountError::Negative);
        }
        if text.contains(['e', 'E']) && text.replace(',', ".").parse::<f64>().is_ok() {
            return Err(AmountError::Scientific);
        }
        let text = text.strip_prefix('+').unwrap_or(text);
        // The last point or comma sets off the decimals, unless the same mark came before.
        let mark = text.rfind(['.', ',']).filter(|&at| !text[..at].contains(&text[at..=at]));
        let (whole, fraction) = mark.map_or((text, ""), |at| (&text[..at], &text[at + 1..]));

        let groups: Vec<_> =
            whole.split(['.', ',', ' ', '\u{a0}', '\u{202f}', '\'', '’']).collect();
        let leads = (1..=3).contains(&groups[0].len()) && !groups[0].starts_with('0');
        let grouped =
            groups.len() == 1 || leads && groups[1..].iter().all(|group| group.len() == 3);
        let mut marks = whole.chars().filter(|c| !c.is_ascii_digit());
        let one_mark = marks.next().is_none_or(|first| marks.all(|mark| mark == first));
        let whole = groups.concat();
        let digits = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
        if !grouped || !one_mark || !digits || whole.len() + fraction.len() == 0 {
            return Err(AmountError::NotANumber);
        }

        let could_be_thousands = groups.len() == 1 && leads && fraction.len() == 3;
        let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
        Ok(Self { whole: whole.to_owned(), fraction: fraction.to_owned(), could_be_thousands })
    }

    /// The amount in units of `10^−decimals`. It is never rounded.
    pub fn units(&self, decimals: u8) -> Result<u128, AmountError> {
        let places = usize::from(decimals);
        if self.fraction.len() > places || self.could_be_thousands && places < 3 {
            return Err(AmountError::TooPrecise(decimals));
        }
        format!("0{}{:0<places$}", self.whole, self.fraction)
            .parse()
            .map_err(|_| AmountError::TooLarge)
    }
}

/// The one spelling that all ways of writing the number share.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:0>1}.{:0<1}", self.whole, self.fraction)
    }
}
