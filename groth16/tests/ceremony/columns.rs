//! Circuits in which one base can be rebuilt from the others.

use ff::Field;
use sumac_groth16::ceremony::{Invalid, begin};
use sumac_groth16::{Compiler, F, R1cs, Variable};

use crate::stage::{G1, Parts, QUIET, Stage, invalid};

/// One constraint for each form: the form, in three private variables, times 1 is the input.
fn circuit(forms: &[[i8; 3]]) -> R1cs {
    let mut compiler = Compiler::default();
    compiler.input();
    (0..3).for_each(|_| _ = compiler.auxiliary());
    let element =
        |n: i8| F::from(u64::from(n.unsigned_abs())) * if n < 0 { -F::ONE } else { F::ONE };
    for form in forms {
        let terms: Vec<_> = (0..).map(Variable::Auxiliary).zip(form.map(element)).collect();
        compiler.constraint([&terms, &[(Variable::One, F::ONE)], &[(Variable::Input(0), F::ONE)]]);
    }
    compiler.finish().unwrap()
}

#[test]
fn a_variable_is_dependent_just_when_the_forms_do_not_determine_it() {
    for (forms, dependent) in [
        (&[[1, 0, 0]][..], None),
        (&[[1, 1, 0], [1, -1, 0]], None),
        (&[[0, 1, 1], [1, 1, 0], [1, 0, 1]], None),
        (&[[0, 1, 1], [1, 1, 0], [1, 0, 0]], None),
        (&[[1, 1, 0]], Some(0)),
        (&[[1, 0, 0], [1, 2, 3], [0, 4, 6]], Some(1)),
        (&[[1, -1, 0], [0, 1, -1], [-1, 0, 1]], Some(0)),
    ] {
        assert_eq!(circuit(forms).dependent_variable(), dependent, "{forms:?}");
    }
}

#[test]
fn a_contributor_divides_any_point_so_a_circuit_with_a_spare_base_gets_no_ceremony() {
    let stage = Stage::new(vec![circuit(&[[1, 1, 0], [1, -1, 0]])]);
    let swapped = Parts::of(&stage.begin()).forge(|parts| {
        let input = parts.queries[0][Parts::IC][G1..].to_vec();
        parts.queries[0][Parts::L][G1..].copy_from_slice(&input);
    });
    // The base that made way is lost, so the swap shows. A spare base could be put back.
    let contributed = stage.contribute(&swapped, "honest").unwrap();
    assert_eq!(stage.refusal(&contributed), Invalid::Query(0, "L or input"));

    let stage = Stage::new(vec![circuit(&[[1, 1, 0], [2, 2, 0]])]);
    assert_eq!(stage.refusal(&contributed), Invalid::DependentVariable(0, 0));
    let circuits = stage.circuits.iter().cloned().map(Ok);
    let begun = begin(&stage.path(), "a test".parse().unwrap(), stage.phase1(), circuits, QUIET);
    assert_eq!(invalid(begun), Invalid::DependentVariable(0, 0));
}
