//! arkworks' Groth16, on the very constraints that Sumac compiled.

use anyhow::{Result, ensure};
use ark_bls12_381::{Bls12_381, Fr};
use ark_ff::{PrimeField, UniformRand};
use ark_groth16::{Groth16, prepare_verifying_key};
use ark_relations::r1cs::{
    ConstraintSynthesizer, ConstraintSystem, ConstraintSystemRef, LinearCombination,
    SynthesisError, Variable,
};
use sumac_groth16::{F, R1cs, Witness};

use crate::measure::{fastest, timed};

type Scheme = Groth16<Bls12_381>;

/// The seconds of a setup and of a proof. The proof is made arkworks' fastest way, from matrices and
/// an assignment that are ready.
pub fn measure(r1cs: &R1cs, witness: &Witness) -> Result<(f64, f64)> {
    let coefficients: Vec<_> = r1cs.coefficients().iter().map(convert).collect();
    let assignment: Vec<_> = witness.assignment().iter().map(convert).collect();
    let circuit = Compiled { r1cs, coefficients: &coefficients, assignment: &assignment };
    let mut rng = ark_std::test_rng();
    let (key, setup) =
        timed(|| Ok(Scheme::generate_random_parameters_with_reduction(circuit, &mut rng)?))?;

    let system = ConstraintSystem::new_ref();
    circuit.generate_constraints(system.clone())?;
    system.finalize();
    let matrices = system.to_matrices().ok_or(SynthesisError::MissingCS)?;
    let (public, rows) = (1 + r1cs.inputs(), r1cs.constraints());
    let (proof, prove) = fastest(|| {
        let (r, s) = (Fr::rand(&mut rng), Fr::rand(&mut rng));
        let prove = Scheme::create_proof_with_reduction_and_matrices;
        Ok(prove(&key, r, s, &matrices, public, rows, &assignment)?)
    })?;
    let holds =
        Scheme::verify_proof(&prepare_verifying_key(&key.vk), &proof, &assignment[1..public])?;
    ensure!(holds, "arkworks' proof does not verify");
    Ok((setup, prove))
}

fn convert(scalar: &F) -> Fr {
    Fr::from_le_bytes_mod_order(&scalar.to_bytes_le())
}

#[derive(Clone, Copy)]
struct Compiled<'a> {
    r1cs: &'a R1cs,
    coefficients: &'a [Fr],
    assignment: &'a [Fr],
}

impl ConstraintSynthesizer<Fr> for Compiled<'_> {
    fn generate_constraints(self, cs: ConstraintSystemRef<Fr>) -> Result<(), SynthesisError> {
        let Self { r1cs, coefficients, assignment } = self;
        let mut variables = vec![Variable::One];
        for (index, &value) in assignment.iter().enumerate().skip(1) {
            variables.push(if index <= r1cs.inputs() {
                cs.new_input_variable(|| Ok(value))?
            } else {
                cs.new_witness_variable(|| Ok(value))?
            });
        }
        // The rows after the constraints bind the inputs, and arkworks adds its own.
        for row in 0..r1cs.constraints() {
            let [a, b, c] = r1cs.matrices().map(|forms| {
                let terms =
                    r1cs.form(forms[row] as usize).iter().map(|&[variable, coefficient]| {
                        (coefficients[coefficient as usize], variables[variable as usize])
                    });
                LinearCombination(terms.collect())
            });
            cs.enforce_constraint(a, b, c)?;
        }
        Ok(())
    }
}
