//! Counts an app's constraints by the part of the circuit that makes them.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;
use sumac_circuits::{
    api::{Form, Origin, Sink, Variable},
    circuit::{Circuit, constraints, rows},
    sizes::{Blank, Scheme, accesses},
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
        let Slot { accesses, access, parts } = Slot::of(app, Mode::Private.into());
        let second = |mode: Mode, role| second_unit(app, mode.into(), role);
        Self {
            slot: parts.values().sum(),
            accesses,
            access,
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

/// An app's constraints under protocol 2, in circuits of one size. Each figure for a slot includes the
/// slot's share of the lookup tables in a full circuit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SumCosts {
    /// The circuits have at most `2^size` rows.
    pub size: u8,
    /// The constraints of one slot of Ψ_req, with its share of the receipt tree.
    pub slot: usize,
    /// The number of accesses in a slot.
    pub accesses: usize,
    /// The constraints of one access.
    pub access: usize,
    /// The constraints of one slot of Ψ_leaf.
    pub leaf: usize,
    /// The constraints of one slot of Ψ_node.
    pub node: usize,
    /// The constraints of one slot of Ψ_req, by the name of each part.
    pub parts: BTreeMap<String, usize>,
}

impl SumCosts {
    /// Counts the constraints of `app`. Returns `None` unless each circuit has room for a slot.
    pub fn of(app: &dyn Transition, size: u8) -> Option<Self> {
        let scheme = Scheme::EpochSum { size };
        let rows_of = |role, capacity| rows(&Blank { app, scheme, role, capacity });
        // The rows of one more slot, and the rows that a circuit has whatever its capacity.
        let measure = |role| {
            let (one, two) = (rows_of(role, 1), rows_of(role, 2));
            (two - one, (2 * one).saturating_sub(two))
        };
        let share = |slot: usize, fixed: usize| {
            let capacity = 1usize.checked_shl(size.into())?.checked_sub(fixed)? / slot;
            (capacity > 0).then(|| fixed.div_ceil(capacity))
        };
        let amortised = |(slot, fixed)| Some(slot + share(slot, fixed)?);

        let Slot { accesses, access, mut parts } = Slot::of(app, scheme);
        let tables = share(parts.values().sum(), measure(Role::Request).1)?;
        parts.insert("tables".to_owned(), tables);
        let (leaf, node) = (amortised(measure(Role::Leaf))?, amortised(measure(Role::Node))?);
        Some(Self { size, slot: parts.values().sum(), accesses, access, leaf, node, parts })
    }
}

impl fmt::Display for SumCosts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { size, slot, accesses, access, leaf, node, parts } = self;
        write!(
            f,
            "{slot} a slot at 2^{size}, with {accesses} accesses of {access}; {leaf} a changed leaf, \
             and {node} a changed node"
        )?;
        parts.iter().try_for_each(|(part, count)| {
            // The part `leaf` is the receipt's leaf, and no leaf of the tree of records.
            write!(f, "\n{count:>9}  {}", if part == "leaf" { "receipt leaf" } else { part })
        })
    }
}

/// The constraints of one slot of Ψ_req, under either protocol.
struct Slot {
    accesses: usize,
    access: usize,
    parts: BTreeMap<String, usize>,
}

impl Slot {
    fn of(app: &dyn Transition, scheme: Scheme) -> Self {
        let request = second_unit(app, scheme, Role::Request);
        let part = |(path, &count): (&String, &usize)| {
            Some((path.strip_prefix("slot/").filter(|name| !name.contains('/'))?.to_owned(), count))
        };
        let mut parts: BTreeMap<_, _> = request.iter().filter_map(part).collect();
        parts.insert("rules".to_owned(), request["slot"] - parts.values().sum::<usize>());
        // A large tree has one node for every seven leaves.
        let node = constraints_by_scope(&Blank::least(app, scheme, Role::Request))["receipt tree"];
        let share = node.div_ceil(sumac_protocol::receipt_tree::ARITY - 1);
        parts.insert("receipt tree".to_owned(), share);

        let accesses = accesses(app);
        let all_accesses = request.iter().filter(|(path, _)| path.ends_with("/access"));
        let access = all_accesses.map(|(_, count)| count).sum::<usize>().div_ceil(accesses);
        Self { accesses, access, parts }
    }
}

/// The constraints of a circuit's second slot or record, by scope. The first starts from constants, and
/// is cheaper.
fn second_unit(app: &dyn Transition, scheme: Scheme, role: Role) -> BTreeMap<String, usize> {
    let count = |capacity| constraints_by_scope(&Blank { app, scheme, role, capacity });
    let mut both = count(2);
    for (path, first) in count(1) {
        both.entry(path).and_modify(|count| *count -= first);
    }
    both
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
