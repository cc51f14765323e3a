//! Writes compiled constraints for proofs/gadgets/check, which shows that their outputs are unique.
//! See docs/proofs.md#gadgets.

use std::{collections::BTreeMap, env, fs, path::PathBuf};

use ff::Field;
use serde_json::json;
use sumac_apps::{built_in, token::Token};
use sumac_circuits::{
    api::{Bit, Cs, Form, Num, Origin, Reading, Sink, Variable, first_of, run},
    circuit::{BothRounds, Circuit},
    gadgets::{edwards::Edwards, montgomery, nonce, poseidon, signature, windows},
    memory::set_hash::point::map_to_curve,
    sizes::{Blank, Scheme},
};
use sumac_framework::app::App;
use sumac_protocol::{
    F, curve::GENERATOR, field::to_limbs, keys::Role, poseidon::Domain, request::NonceWindow,
    service::Mode,
};
use sumac_testkit::test_key;

use crate::{
    fixtures::gadget,
    gadgets::{ladder, publish_point},
    rounds::round,
};

/// A change to the hint that has this index among all of a circuit's hints.
type Lie = (usize, fn(F) -> F);

/// The variables of a linear combination, each with its coefficient.
type Terms = Vec<(usize, String)>;

const CHANGES: [fn(F) -> F; 4] = [|x| x + F::from(2), |x| x - F::ONE, |x| F::ONE - x, |_| F::ZERO];

/// One run of a circuit. Variables are numbered from 1 as they are made, and 0 is the constant.
#[derive(Default)]
struct Recording {
    lie: Option<Lie>,
    hints: Vec<&'static str>,
    pending: Option<(&'static str, F)>,
    numbers: BTreeMap<Variable, usize>,
    names: Vec<Option<&'static str>>,
    values: Vec<String>,
    public: Vec<usize>,
    constraints: Vec<(Option<&'static str>, [Terms; 3])>,
}

impl Sink for Recording {
    fn variable(&mut self, variable: Variable, value: F) {
        let number = self.values.len() + 1;
        self.numbers.insert(variable, number);
        self.names.push(self.pending.take().filter(|hint| hint.1 == value).map(|hint| hint.0));
        self.values.push(hex(value));
        self.public.extend(matches!(variable, Variable::Input(_)).then_some(number));
    }

    fn constraint(&mut self, origin: Origin<'_>, a: &Form, b: &Form, c: &Form) {
        let term = |&(variable, factor): &(Variable, F)| {
            (if variable == Variable::One { 0 } else { self.numbers[&variable] }, hex(factor))
        };
        let forms = [a, b, c].map(|form| form.terms().iter().map(term).collect());
        self.constraints.push((origin.name, forms));
    }

    fn hint(&mut self, origin: Origin<'_>, honest: F) -> F {
        let (name, lie) = (origin.name.unwrap(), self.lie.filter(|lie| lie.0 == self.hints.len()));
        let value = lie.map_or(honest, |(_, change)| change(honest));
        self.hints.push(name);
        self.pending = Some((name, value));
        value
    }
}

fn hex(value: F) -> String {
    let [a, b, c, d] = to_limbs(value);
    if [b, c, d] == [0; 3] { format!("{a:x}") } else { format!("{d:x}{c:016x}{b:016x}{a:016x}") }
}

/// Writes a circuit and its honest witness. `with_lies` adds the witnesses that follow from changing the
/// first or last hint of each name, among which the checker looks for counterexamples.
fn export(name: &str, circuit: &impl Circuit, with_lies: bool) {
    let mut honest = Recording::default();
    run(Reading::Constraints(&mut honest), |cs| circuit.define(cs));
    let Recording { hints, names, values, public, constraints, .. } = honest;

    let last: BTreeMap<_, _> = hints.iter().zip(0..).collect();
    let first: BTreeMap<_, _> = hints.iter().enumerate().rev().map(|(i, name)| (name, i)).collect();
    let places = first.into_values().chain(last.into_values()).filter(|_| with_lies);
    let tell = |lie: Lie| {
        let mut told = Recording { lie: Some(lie), ..Recording::default() };
        run(Reading::Variables(&mut told), |cs| circuit.define(cs));
        let changed = (1..).zip(told.values).filter(|(number, value)| *value != values[number - 1]);
        changed.collect::<Vec<(usize, _)>>()
    };
    let lies: Vec<_> = places.flat_map(|at| CHANGES.map(|change| tell((at, change)))).collect();

    let system = json!({
        "minus_one": hex(-F::ONE), "names": names, "values": values, "public": public,
        "constraints": constraints, "lies": lies,
    });
    let folder = PathBuf::from(env::var_os("SUMAC_EXPORT_DIR").expect("SUMAC_EXPORT_DIR is set"));
    fs::write(folder.join(format!("{name}.json")), system.to_string()).unwrap();
}

/// Exports a gadget as each protocol compiles it.
fn export_both(name: &str, define: &dyn Fn(Cs<'_>)) {
    export(&format!("{name}.1"), &gadget(define), true);
    export(&format!("{name}.2"), &BothRounds::blank(&round(16, define)), true);
}

fn input(cs: Cs<'_>, value: impl Into<F>) -> Num<'_> {
    cs.hint("input", value.into())
}

fn output(num: Num<'_>) {
    num.cs().publish("output", num);
}

#[test]
#[ignore = "proofs/gadgets/check runs it"]
fn gadgets() {
    export_both("bits", &|cs| {
        let [a, b] = [1, 0].map(|x| input(cs, x).to_bit("a bit"));
        [a & b, a | b, !a].map(Bit::num).into_iter().for_each(output);
    });
    export_both("select", &|cs| {
        output(input(cs, 1).to_bit("a bit").select(input(cs, 5), input(cs, 7)));
    });
    export_both("equality", &|cs| output(input(cs, 5).equals(input(cs, 7)).num()));
    export_both("first-of", &|cs| {
        let (status, passes) = first_of([1u64, 2, 3].map(|x| (input(cs, x - 1).is_zero(), x)));
        [status, passes.num()].into_iter().for_each(output);
    });
    export_both("cases", &|cs| {
        input(cs, 3).to_case::<8>("a case").bits().map(Bit::num).into_iter().for_each(output);
    });
    export_both("slices", &|cs| {
        let bits = input(cs, 12345).to_bits("in range", 129);
        [0..1, 1..13, 13..128, 128..129].into_iter().for_each(|at| output(bits.slice(at).num()));
    });
    export_both("comparison", &|cs| {
        let [a, b] = [5, 7].map(|x| input(cs, x).to_uint("in range", 128));
        output(a.less_than(b).num());
    });
    let widths = |cs: Cs<'_>| (1..=254).for_each(|n| _ = input(cs, 1).to_uint("in range", n));
    export("widths.1", &gadget(widths), false);
    export("widths.2", &BothRounds::blank(&round(22, widths)), false);
    export_both("poseidon", &|cs| {
        for length in (1..=12).chain([23]) {
            output(poseidon::hash(
                Domain::LEAF,
                &Vec::from_iter((0..length).map(|x| input(cs, x))),
            ));
        }
    });
    export_both("nonce", &|cs| {
        let window = NonceWindow { highest: 70, seen: 0b101 }.to_field();
        for nonce in [69, 1 << 20] {
            output(nonce::spend(input(cs, window), input(cs, nonce)));
        }
    });

    let (secret, s) = (test_key("a"), jubjub::Fr::from(99));
    let (key, signed) = (secret.public().to_field(), secret.sign(F::ONE));
    export_both("edwards", &|cs| {
        let [a, b] = [*GENERATOR, secret.public().point()].map(|point| Edwards::hint(cs, point));
        publish_point(a + -b.when(input(cs, 1).to_bit("a bit")));
    });
    export_both("key", &|cs| output(Edwards::public_key(input(cs, key)).coordinates()[0].square()));
    export_both("doubling", &|cs| {
        publish_point(montgomery::ladder(Edwards::public_key(input(cs, key)), &[]));
    });
    export_both("times-generator", &|cs| publish_point(windows::times_generator(cs, s)));
    export("times-challenge.1", &gadget(|cs| ladder(cs, key, 12345)), true);
    let by_digits = round(16, |cs| {
        let key = Edwards::public_key(input(cs, key));
        publish_point(windows::times_challenge(key, input(cs, 12345)));
    });
    export("times-challenge.2", &BothRounds::blank(&by_digits), true);
    export_both("signature", &|cs| {
        let enabled = input(cs, 1).to_bit("a bit");
        signature::verify(enabled, input(cs, key), input(cs, 1), Some(&signed));
    });
    export("map-to-curve.1", &gadget(|cs| publish_point(map_to_curve(input(cs, 5)))), true);
}

#[test]
#[ignore = "proofs/gadgets/check runs it"]
fn circuits() {
    for &app in built_in().apps() {
        let size = if app.name() == "ledger" { 22 } else { 16 };
        let first = [Role::Request, Role::Audit, Role::Combine]
            .map(|role| (1, Scheme::SetHash(Mode::Private), role));
        let second = [Role::Request, Role::Node, Role::Leaf]
            .map(|role| (2, Scheme::EpochSum { size }, role));
        // The token is published, and so has no circuits in protocol 2.
        let second = second.into_iter().filter(|_| app.name() != Token::NAME);
        for (protocol, scheme, role) in second.chain(first) {
            let circuit = Blank { app, scheme, role, capacity: 2 };
            export(&format!("{role}-{}.{protocol}", app.name()), &circuit, false);
        }
    }
}
