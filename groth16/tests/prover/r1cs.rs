//! Compiling circuits and checking witnesses.

use bellman::{Circuit, ConstraintSystem, Index, SynthesisError, Variable};
use ff::Field;
use sumac_groth16::synthetic::DenseCircuit;
use sumac_groth16::{CompileError, F, R1cs, Unsatisfied, Witness};

use crate::circuits::Cube;

/// Two variables, and one constraint `(Σ coefficient · variable) · 1 = 0`.
struct Sum(&'static [(u64, usize)]);

impl Circuit<F> for Sum {
    fn synthesize<CS: ConstraintSystem<F>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
        for _ in 0..2 {
            cs.alloc(|| "x", || Err(SynthesisError::AssignmentMissing))?;
        }
        let terms =
            self.0.iter().map(|&(k, i)| (F::from(k), Variable::new_unchecked(Index::Aux(i))));
        cs.enforce(|| "sum", |a| terms.fold(a, |a, term| a + term), |b| b + CS::one(), |c| c);
        Ok(())
    }
}

#[test]
fn inputs_come_before_auxiliary_variables_and_each_gets_a_row() {
    let r1cs = R1cs::compile(Cube(0)).unwrap();
    assert_eq!((r1cs.constraints(), r1cs.inputs(), r1cs.variables(), r1cs.rows()), (10, 2, 12, 13));
    let [a, b, c] = r1cs.matrices();
    assert_eq!(r1cs.form(a[0] as usize), [[3, 0]]);
    assert_eq!(r1cs.form(b[0] as usize), [[0, 0], [3, 1]]);
    for input in 0..3 {
        assert_eq!(r1cs.form(a[10 + input] as usize), [[input as u32, 0]]);
        assert_eq!((b[10 + input], c[10 + input]), (0, 0));
    }
}

#[test]
fn a_repeated_combination_is_stored_once() {
    let r1cs = R1cs::compile(Cube(0)).unwrap();
    let [a, b, _] = r1cs.matrices();
    assert_eq!([b[8], b[9]], [a[8]; 2]);
    assert_eq!(r1cs.terms().len(), 8 * 3 + 8 + 3);
    assert_eq!(r1cs.coefficients().len(), 2 + 7);
}

#[test]
fn the_domain_counts_the_rows_of_the_inputs() {
    let log_domain = |size| R1cs::compile(DenseCircuit::new(size)).unwrap().log_domain();
    assert_eq!([30, 31].map(log_domain), [5, 6]);
}

#[test]
fn the_digest_depends_on_the_constraints_and_not_on_their_spelling() {
    let digest = |terms| R1cs::compile(Sum(terms)).unwrap().digest();
    assert_eq!(digest(&[(2, 0), (5, 1)]), digest(&[(4, 1), (2, 0), (1, 1), (0, 0)]));
    assert_eq!(digest(&[(2, 0)]), digest(&[(2, 0), (0, 1)]));
    assert_ne!(digest(&[(2, 0), (5, 1)]), digest(&[(2, 0), (6, 1)]));
    assert_ne!(digest(&[(2, 0)]), digest(&[(2, 1)]));
}

#[test]
fn a_variable_that_was_never_allocated_is_an_error() {
    assert!(matches!(R1cs::compile(Sum(&[(1, 2)])), Err(CompileError::UnknownVariable(0))));
}

#[test]
fn a_circuit_whose_key_could_not_be_read_back_does_not_compile() {
    struct Idle;
    impl Circuit<F> for Idle {
        fn synthesize<CS: ConstraintSystem<F>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
            (0..70_000).try_for_each(|_| cs.alloc(|| "x", || Ok(F::ZERO)).map(drop))
        }
    }
    assert!(matches!(R1cs::compile(Idle), Err(CompileError::Unconstrained)));
}

#[test]
fn checking_names_the_first_row_that_fails() {
    let (r1cs, circuit) = (R1cs::compile(Cube(0)).unwrap(), Cube(201));
    assert_eq!(r1cs.check(&circuit.witness()), Ok(()));
    let mut aux = circuit.aux();
    (aux[3], aux[6]) = (F::from(2), -F::ONE);
    assert_eq!(r1cs.check(&Witness::new(circuit.inputs(), aux)), Err(Unsatisfied::Row(3)));
}

#[test]
fn a_witness_does_not_print_its_values() {
    assert_eq!(format!("{:?}", Cube(7).witness()), "Witness(12 variables)");
}
