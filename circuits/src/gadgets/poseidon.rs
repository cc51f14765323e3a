//! Poseidon: three constraints an S-box, and so `24·t + 168` for a hash of width `t`.
//! See docs/protocol.md#poseidon.

use std::{
    collections::BTreeMap,
    mem,
    sync::{Arc, Mutex},
};

use ff::Field;
use sumac_protocol::{
    F,
    poseidon::{self, Domain, Linear, fifth_power, recent},
};

use crate::api::{Bit, Form, Num, Variable};

/// The variables that an S-box makes: `x²`, then `x⁴` or `x³`, and `x⁵`.
const SBOX_VARIABLES: u32 = 3;

/// Returns the Poseidon hash of `inputs`, which must not be empty.
pub fn hash<'c>(domain: Domain, inputs: &[Num<'c>]) -> Num<'c> {
    let cs = inputs[0].cs();
    let values: Vec<F> = inputs.iter().map(|input| input.value()).collect();
    if !cs.keeps_variables() {
        return cs.linear(recent::hash(domain, &values), Form::default);
    }
    let (wiring, first) =
        (cs.compiles().then(|| Wiring::of(domain, inputs.len())), cs.next_variable());
    let wiring = || wiring.as_deref().expect("forms are asked for only while compiling");
    let place = |form: &Form| form.substituted(|index| inputs[index].form(), first);

    let by_cube = cs.size_in_two_rounds().is_some();
    let output = sponge(domain, &values, fifth_power, |index, x| {
        let form = || place(&wiring().sboxes[index as usize]);
        let square = cs.variable(x * x);
        cs.constrain(None, || [form(), form(), square.form()]);
        if by_cube {
            // Here x² is only ever in B, so A has a variable less. Protocol 1's keys fix the other way.
            let cube = cs.variable(square.value() * x);
            cs.constrain(None, || [form(), square.form(), cube.form()]);
            let fifth = cs.variable(cube.value() * square.value());
            cs.constrain(None, || [cube.form(), square.form(), fifth.form()]);
            return fifth.value();
        }
        let fourth = cs.variable(square.value() * square.value());
        cs.constrain(None, || [square.form(), square.form(), fourth.form()]);
        let fifth = cs.variable(fourth.value() * x);
        cs.constrain(None, || [fourth.form(), form(), fifth.form()]);
        fifth.value()
    });
    cs.linear(output, || place(&wiring().output))
}

/// The hash of `inputs`, for a caller whose rules and results depend on it only if it is `needed`.
/// The constraints are those of [`hash`], but an executor skips a hash that is not needed.
pub fn hash_if<'c>(needed: Bit<'c>, domain: Domain, inputs: &[Num<'c>]) -> Num<'c> {
    let cs = inputs[0].cs();
    // A first round needs every hash, because a term that is switched off still has early copies.
    let executes = !cs.keeps_variables() && cs.size_in_two_rounds().is_none();
    if executes && !needed.value() { cs.constant(0) } else { hash(domain, inputs) }
}

/// Computes the hash, calling `sbox` for each S-box that has constraints, counted from 0. The very first
/// S-box has no constraints, because its input is the capacity element, which is still a constant.
#[inline]
fn sponge<T: Linear>(
    domain: Domain,
    inputs: &[T],
    constant_sbox: impl Fn(&T) -> T,
    mut sbox: impl FnMut(u32, &T) -> T,
) -> T {
    let (mut first, mut count) = (true, 0);
    poseidon::hash_with(domain, inputs, |x| {
        if mem::take(&mut first) {
            return constant_sbox(x);
        }
        count += 1;
        sbox(count - 1, x)
    })
}

/// The linear part of a hash, which is the same for all hashes of one domain and length. It is cached,
/// because computing it takes thousands of products.
///
/// In its forms `Input(i)` stands for the hash's input `i`, and `Auxiliary(k)` for the `k`th variable
/// that the hash makes.
struct Wiring {
    /// What goes into each S-box that has constraints.
    sboxes: Vec<Form>,
    output: Form,
}

impl Wiring {
    fn of(domain: Domain, length: usize) -> Arc<Self> {
        static KNOWN: Mutex<BTreeMap<(Domain, usize), Arc<Wiring>>> = Mutex::new(BTreeMap::new());
        let mut known = KNOWN.lock().expect("nothing panics while it is held");
        let derive = || Arc::new(Self::derive(domain, length));
        known.entry((domain, length)).or_insert_with(derive).clone()
    }

    fn derive(domain: Domain, length: usize) -> Self {
        let input = |index| Form::term(Variable::Input(index), F::ONE);
        let inputs: Vec<_> = (0..length as u32).map(input).collect();
        let constant_sbox = |x: &Form| match x.terms() {
            [(Variable::One, value)] => Form::constant(fifth_power(value)),
            _ => unreachable!("the capacity element starts as a constant that is not zero"),
        };
        let mut sboxes = Vec::new();
        let output = sponge(domain, &inputs, constant_sbox, |index, x| {
            sboxes.push(x.clone());
            Form::term(Variable::Auxiliary(SBOX_VARIABLES * (index + 1) - 1), F::ONE)
        });
        Self { sboxes, output }
    }
}

impl Linear for Form {
    fn constant(value: F) -> Self {
        Self::term(Variable::One, value)
    }

    fn add_constant(&mut self, value: &F) {
        self.add_scaled(&F::ONE, &Self::constant(*value));
    }

    fn add_scaled(&mut self, factor: &F, other: &Self) {
        Form::add_scaled(self, factor, other);
    }
}
