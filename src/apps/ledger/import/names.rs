//! Names that are most likely a slip. Names are exact, so each would open an account of its own.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
};

use sumac_protocol::name::Name;
use unicode_normalization::UnicodeNormalization;
use unicode_security::skeleton;

use super::{ImportError, Row, error::Findings};

/// The digits of a number that a spreadsheet keeps.
const KEPT_DIGITS: usize = 15;

const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

/// The forms under which a name is compared with others. Two names look alike if they share one.
/// A capital I has two, since it may stand for its small letter or for an l.
pub(super) fn likenesses(name: &Name) -> Vec<String> {
    let mut forms = vec![likeness(name.as_str())];
    if name.as_str().contains('I') {
        forms.push(likeness(&name.as_str().replace('I', "l")));
    }
    forms
}

/// What is left of a name without its case, its accents, its invisible characters, its spaces, the
/// punctuation at its ends and a number's leading zeros, and with letters that look alike as one.
fn likeness(name: &str) -> String {
    let is_unseen = |c: &char| {
        matches!(c, '\u{300}'..='\u{36f}' | '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}')
            || matches!(c, '\u{2060}'..='\u{206f}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}')
    };
    // A Cyrillic capital looks like a Latin one, though their small letters differ.
    let mut latin = String::new();
    for c in name.nfkd().filter(|c| !is_unseen(c)) {
        if c.is_ascii() { latin.push(c) } else { latin.extend(skeleton(&c.to_string())) }
    }
    let words = latin.to_lowercase().split_whitespace().collect::<String>();
    let mut text = words.trim_matches(['.', ',', '\'', '"']);
    if let number = text.strip_suffix(".0").unwrap_or(text)
        && is_number(number)
    {
        text = number.trim_start_matches('0');
    }
    skeleton(text).collect::<String>().to_lowercase()
}

pub(super) fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// What is wrong with a cell in which a spreadsheet has put something else for what was typed.
pub(super) fn lost_value(text: &str) -> Option<&'static str> {
    let has_exponent = ["E+", "E-", "e+"].iter().any(|mark| text.contains(mark));
    let is_error = text.strip_prefix('#').is_some_and(|code| {
        let is_word = code.ends_with(['!', '?']) && !code.contains(char::is_lowercase);
        is_word || ["N/A", "N/D", "NV"].contains(&code) || code.starts_with("##")
    });
    if has_exponent && text.replace(',', ".").parse::<f64>().is_ok() {
        Some("is a number whose digits a spreadsheet has dropped")
    } else if is_error || text.strip_prefix("Err:").is_some_and(is_number) {
        Some("is a spreadsheet's error")
    } else {
        None
    }
}

/// What is wrong with a name that a spreadsheet or a wrong encoding has damaged.
fn damage(name: &str) -> Option<&'static str> {
    let is_date = |(one, other): (&str, &str)| {
        let is_day = |text: &str| text.len() <= 2 && is_number(text);
        is_day(one) && MONTHS.contains(&other) || MONTHS.contains(&one) && is_day(other)
    };
    // UTF-8 that was read as Latin-1 has one of these two before each accented letter's second byte.
    let mut pairs = name.chars().zip(name.chars().skip(1));
    if name.contains('\u{fffd}') || pairs.any(|pair| matches!(pair, ('Ã' | 'Â', '\u{a0}'..='¿')))
    {
        Some("has letters that were read in the wrong encoding")
    } else if name.split_once('-').is_some_and(is_date) {
        Some("is a date that a spreadsheet has made of a name")
    } else {
        lost_value(name)
    }
}

/// For a number that is longer than a spreadsheet keeps, whether only zeros follow what it keeps.
fn ends_in_zeros(name: &Name) -> Option<bool> {
    let rest = name.as_str().get(KEPT_DIGITS..).filter(|rest| !rest.is_empty())?;
    is_number(name.as_str()).then(|| rest.bytes().all(|digit| digit == b'0'))
}

/// The check of the names that a table would open.
#[derive(Default)]
pub(super) struct NewNames {
    hasher: RandomState,
    /// By the hash of an asset and a likeness: the first line with a new name like that, and that
    /// name's hash. A large file has too many names to keep whole.
    first: HashMap<u64, (u64, u64)>,
    findings: Findings,
}

impl NewNames {
    /// Checks each new name for damage, and against the table's other new names.
    pub fn of(rows: impl Iterator<Item = Row>, is_new: impl Fn(&Name, &Name) -> bool) -> Self {
        let mut names = Self::default();
        let (mut rounded, mut all_rounded) = (Findings::default(), true);
        for row in rows {
            for account in row.accounts() {
                all_rounded &= ends_in_zeros(account) != Some(false);
                if !is_new(&row.asset, account) {
                    continue;
                }
                let own = names.hasher.hash_one(account);
                let (known, mut other) = (names.first.len(), None);
                for key in names.keys(&row.asset, account) {
                    let (line, first) = *names.first.entry(key).or_insert((row.line, own));
                    other = other.or((first != own).then_some(line));
                }
                if let Some(line) = other {
                    let reason = format!("\"{account}\" looks like another name, on line {line}");
                    names.findings.add(row.line, reason);
                } else if names.first.len() == known {
                    continue;
                } else if let Some(damage) = damage(account.as_str()) {
                    names.findings.add(row.line, format!("\"{account}\" {damage}"));
                } else if ends_in_zeros(account) == Some(true) {
                    let reason = format!("\"{account}\" ends in zeros, as if it were rounded");
                    rounded.add(row.line, reason);
                }
            }
        }
        // One long number in ten ends in a zero by chance, but a spreadsheet rounds them all.
        if all_rounded && names.findings.count == 0 {
            names.findings = rounded;
        }
        names
    }

    /// Checks the new names against an account that the service has.
    pub fn compare(&mut self, asset: &Name, existing: &Name) {
        let mut alike =
            self.keys(asset, existing).into_iter().filter_map(|key| self.first.get(&key));
        if let Some(&(line, _)) = alike.find(|(_, own)| *own != self.hasher.hash_one(existing)) {
            self.findings.add(line, format!("a new name looks like the account \"{existing}\""));
        }
    }

    /// Fails if any name was a slip.
    pub fn finish(self) -> Result<(), ImportError> {
        self.findings.stop(
            "Correct the names. If one is meant as it is, open it with `sumac open-account` first",
        )
    }

    fn keys(&self, asset: &Name, account: &Name) -> Vec<u64> {
        likenesses(account).iter().map(|form| self.hasher.hash_one((asset, form))).collect()
    }
}

/// Fails if the name of a new asset is damaged.
pub(super) fn check_asset(asset: &Name, line: u64) -> Result<(), ImportError> {
    let error = |damage| ImportError::Line { line, reason: format!("\"{asset}\" {damage}") };
    damage(asset.as_str()).map(error).map_or(Ok(()), Err)
}
