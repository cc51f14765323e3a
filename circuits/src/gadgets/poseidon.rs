//! Poseidon: three constraints an S-box, and so `24·t + 168` for a hash of width `t`.

use ff::Field;
use sumac_protocol::{
    F,
    poseidon::{self, Domain, Linear},
};

use crate::api::{Cs, Form, Num, Variable};

/// The hash of `inputs`, of which there is at least one.
pub fn hash<'c>(domain: Domain, inputs: &[Num<'c>]) -> Num<'c> {
    let cs = inputs[0].cs();
    if cs.compiles() {
        let inputs: Vec<_> = inputs.iter().map(|&input| Tracked::of(input)).collect();
        let output = sponge(cs, domain, &inputs);
        cs.linear(output.value, || output.form)
    } else {
        let inputs: Vec<F> = inputs.iter().map(|input| input.value()).collect();
        cs.linear(sponge(cs, domain, &inputs), Form::default)
    }
}

fn sponge<T: Cell>(cs: Cs<'_>, domain: Domain, inputs: &[T]) -> T {
    // The first S-box of all is on the capacity element, which is still a constant.
    let mut first = true;
    poseidon::hash_with(domain, inputs, |x| {
        if std::mem::take(&mut first) {
            return T::constant(poseidon::fifth_power(&x.value()));
        }
        let square = product(cs, x, x);
        let fourth = product(cs, &square, &square);
        product(cs, &fourth, x)
    })
}

#[inline]
fn product<T: Cell>(cs: Cs<'_>, a: &T, b: &T) -> T {
    let c = T::of(cs.variable(a.value() * b.value()));
    cs.constrain(None, || [a.form(), b.form(), c.form()]);
    c
}

/// An element of the state. Partial rounds make long forms, which should not outlive the hash as a
/// [`Num`]'s would.
trait Cell: Linear {
    fn of(num: Num<'_>) -> Self;
    fn value(&self) -> F;
    fn form(&self) -> Form;
}

impl Cell for F {
    fn of(num: Num<'_>) -> Self {
        num.value()
    }

    fn value(&self) -> F {
        *self
    }

    fn form(&self) -> Form {
        unreachable!("forms are asked for only while compiling")
    }
}

#[derive(Clone)]
struct Tracked {
    value: F,
    form: Form,
}

impl Cell for Tracked {
    fn of(num: Num<'_>) -> Self {
        Self { value: num.value(), form: num.form() }
    }

    fn value(&self) -> F {
        self.value
    }

    fn form(&self) -> Form {
        self.form.clone()
    }
}

impl Linear for Tracked {
    fn constant(value: F) -> Self {
        Self { value, form: Form::term(Variable::One, value) }
    }

    fn add_constant(&mut self, value: &F) {
        self.add_scaled(&F::ONE, &Self::constant(*value));
    }

    fn add_scaled(&mut self, factor: &F, other: &Self) {
        self.value += factor * other.value;
        self.form.add_scaled(factor, &other.form);
    }
}
