//! How much fits in a circuit, and what each part costs.

use std::collections::BTreeMap;

use serde::Serialize;
use sumac_protocol::{keys::Role, service::Mode};

use crate::{
    api::Cs,
    app::AnyApp,
    audit::AuditCircuit,
    circuit::{Circuit, constraints_by_scope, rows},
    combine::CombineCircuit,
    request::RequestCircuit,
};

/// One of an app's circuits, holding nothing but padding: what a setup is run on.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Blank<'a> {
    pub app: &'a dyn AnyApp,
    pub mode: Mode,
    pub role: Role,
    pub capacity: usize,
}

impl Circuit for Blank<'_> {
    type Output = ();

    fn define(&self, cs: Cs<'_>) {
        match self.role {
            Role::Request => drop(RequestCircuit::blank(self.app, self.capacity).define(cs)),
            Role::Audit => {
                _ = AuditCircuit::blank(self.app.shape(), self.mode, self.capacity).define(cs)
            }
            Role::Combine => CombineCircuit::blank(self.mode, self.capacity).define(cs),
        }
    }
}

impl<'a> Blank<'a> {
    /// The circuit with the greatest capacity among those of at most `2^size` rows, if there is one.
    pub fn filling(app: &'a dyn AnyApp, mode: Mode, role: Role, size: u8) -> Option<Self> {
        let with = |capacity| Self { app, mode, role, capacity };
        let least = if role == Role::Combine { 2 } else { 1 };
        let (budget, smallest) = (1usize << size, rows(&with(least)));
        // Each further unit costs `step` rows, and now and then a node of the receipt tree as well.
        let step = rows(&with(least + 1)) - smallest;
        let mut capacity = least + budget.checked_sub(smallest)? / step;
        while let Some(excess @ 1..) = rows(&with(capacity)).checked_sub(budget) {
            capacity -= (excess / step).max(1);
        }
        Some(with(capacity))
    }
}

/// An app's constraints, as counted from its compiled circuits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Costs {
    /// One slot of Ψ_req, with its share of the receipt tree.
    pub slot: usize,
    /// The accesses in a slot.
    pub accesses: usize,
    /// One access.
    pub access: usize,
    /// One record of Ψ_audit.
    pub audited_record: usize,
    /// The same in a published service, with its place in Δ.
    pub published_record: usize,
    /// The slot by part.
    pub parts: BTreeMap<String, usize>,
}

impl Costs {
    /// Counts them.
    pub fn of(app: &dyn AnyApp) -> Self {
        // The first slot or record starts from constants and is cheaper, so the second is counted.
        let count =
            |mode, role, capacity| constraints_by_scope(&Blank { app, mode, role, capacity });
        let second = |mode, role| {
            let mut both = count(mode, role, 2);
            for (path, first) in count(mode, role, 1) {
                both.entry(path).and_modify(|count| *count -= first);
            }
            both
        };
        let request = second(Mode::Private, Role::Request);
        let part = |(path, &count): (&String, &usize)| {
            Some((path.strip_prefix("slot/").filter(|name| !name.contains('/'))?.to_owned(), count))
        };
        let mut parts: BTreeMap<_, _> = request.iter().filter_map(part).collect();
        parts.insert("rules".to_owned(), request["slot"] - parts.values().sum::<usize>());
        // A large tree has one node for every seven leaves.
        let share = count(Mode::Private, Role::Request, 1)["receipt tree"]
            .div_ceil(sumac_protocol::receipt_tree::ARITY - 1);
        parts.insert("receipt tree".to_owned(), share);

        let accesses = crate::app::accesses(app);
        let all_accesses = request.iter().filter(|(path, _)| path.ends_with("/access"));
        Self {
            slot: parts.values().sum(),
            accesses,
            access: all_accesses.map(|(_, count)| count).sum::<usize>().div_ceil(accesses),
            audited_record: second(Mode::Private, Role::Audit)["record"],
            published_record: second(Mode::Published, Role::Audit)["record"],
            parts,
        }
    }
}
