//! A row, as it was understood.

use sumac_apps::ledger::{Operation, account_key, asset_key};
use sumac_framework::app::Terms;
use sumac_protocol::{F, encoding::Amount, name::Name};

use super::ImportError;
use crate::decimal::{AmountError, Decimal};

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

/// A row of a table.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Row {
    /// The row's line in the file, counting from 1.
    pub line: u64,
    pub movement: Movement,
    pub asset: Name,
    pub amount: Decimal,
    pub reference: Name,
    /// Whether the file gives the reference. If not, it comes from the file's hash and the row's place.
    pub has_own_reference: bool,
    pub memo: String,
    pub(super) written_amount: String,
}

impl Row {
    /// The amount in the smallest unit of an asset that has this many decimals.
    pub fn units(&self, decimals: u8) -> Result<u128, ImportError> {
        let units = self.amount.units(decimals);
        units.map_err(|error| self.error(bad_amount(&self.written_amount, error)))
    }

    /// The row's operation, for an asset that has this many decimals.
    pub fn operation(&self, decimals: u8) -> Result<Operation, ImportError> {
        let (asset, amount) = (self.asset.clone(), Amount(self.units(decimals)?));
        Ok(match self.movement.clone() {
            Movement::Issue { to } => Operation::Issue { asset, to, amount },
            Movement::Transfer { from, to } => Operation::Transfer { asset, from, to, amount },
            Movement::Retire { from } => Operation::Retire { asset, from, amount },
        })
    }

    /// The terms of the row's request: its reference and its memo.
    pub fn terms(&self) -> Terms {
        let (reference, memo) = (Some(self.reference.clone()), self.memo.clone());
        Terms { reference, memo, ..Terms::default() }
    }

    /// The key of the record whose owner signs the row.
    pub fn home(&self) -> F {
        let (_, payer, _) = self.movement.columns();
        payer.map_or_else(|| asset_key(&self.asset), |payer| account_key(&self.asset, payer))
    }

    /// The accounts that the row names.
    pub fn accounts(&self) -> impl Iterator<Item = &Name> {
        let (_, from, to) = self.movement.columns();
        from.into_iter().chain(to)
    }

    /// An error on this row's line.
    pub fn error(&self, reason: impl ToString) -> ImportError {
        ImportError::Line { line: self.line, reason: reason.to_string() }
    }
}

pub(super) fn bad_amount(written: &str, error: AmountError) -> String {
    format!("the amount {written:?}: {error}")
}

/// As much of a cell as an error quotes.
pub(super) fn shortened(cell: &str) -> String {
    cell.chars().take(60).collect()
}
