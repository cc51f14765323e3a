//! Counts an app's constraints by the part of the circuit that makes them.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;
use sumac_circuits::{
    api::{Form, Origin, Sink, Variable},
    circuit::{Circuit, constraints},
    sizes::{Blank, accesses},
    slot::Transition,
};
use sumac_protocol::{F, keys::Role, service::Mode};

/// An app's constraints, as counted from its compiled circuits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Costs {
    /// The constraints of one slot of Ψ_req, with its share of the receipt tree.
    pub slot: usize,
    /// The number of accesses in a slot.
    pub accesses: usize,
    /// The constraints of one access.
    pub access: usize,
    /// The constraints of one record of Ψ_audit in a private service.
    pub audited_record: usize,
    /// The constraints of one record of Ψ_audit in a published service, including its place in Δ.
    pub published_record: usize,
    /// The constraints of one slot, by the name of each part.
    pub parts: BTreeMap<String, usize>,
}

impl Costs {
    /// Compiles the circuits of `app` and counts their constraints.
    pub fn of(app: &dyn Transition) -> Self {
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

        let accesses = accesses(app);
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

impl fmt::Display for Costs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { slot, accesses, access, audited_record, published_record, parts } = self;
        write!(
            f,
            "{slot} a slot, with {accesses} accesses of {access}; {audited_record} an audited \
             record, and {published_record} if published"
        )?;
        parts.iter().try_for_each(|(part, count)| write!(f, "\n{count:>9}  {part}"))
    }
}

/// Compiles a circuit, and counts the constraints under each scope, such as `slot/signature`.
/// The total is under the empty name.
fn constraints_by_scope(circuit: &impl Circuit) -> BTreeMap<String, usize> {
    struct Counter(BTreeMap<String, usize>);

    impl Sink for Counter {
        fn variable(&mut self, _: Variable, _: F) {}

        fn constraint(&mut self, origin: Origin<'_>, _: &Form, _: &Form, _: &Form) {
            for depth in 0..=origin.scopes.len() {
                *self.0.entry(origin.scopes[..depth].join("/")).or_default() += 1;
            }
        }
    }

    let mut counter = Counter(BTreeMap::new());
    constraints(circuit, &mut counter);
    counter.0
}
