//! Circuits and keys that the tests share.

use std::sync::Arc;

use bellman::{Circuit, ConstraintSystem, SynthesisError};
use ff::Field;
use sumac_groth16::synthetic::FractionCircuit;
use sumac_groth16::{F, Proof, ProvingKey, R1cs, Trapdoor, Witness, setup};

/// Knowledge of a byte `x`, by its bits, with `x²` and `x³` public.
///
/// It allocates inputs after auxiliary variables, uses one long form three times, and leaves one
/// variable unconstrained.
#[derive(Clone, Copy)]
pub struct Cube(pub u8);

impl Cube {
    fn bit(self, index: usize) -> F {
        F::from(u64::from(self.0 >> index & 1))
    }

    pub fn inputs(self) -> Vec<F> {
        [2, 3].map(|power| F::from(u64::from(self.0).pow(power))).to_vec()
    }

    pub fn aux(self) -> Vec<F> {
        (0..8).map(|index| self.bit(index)).chain([F::from(99)]).collect()
    }

    pub fn witness(self) -> Witness {
        Witness::new(self.inputs(), self.aux())
    }
}

impl Circuit<F> for Cube {
    fn synthesize<CS: ConstraintSystem<F>>(self, cs: &mut CS) -> Result<(), SynthesisError> {
        let mut x = bellman::LinearCombination::zero();
        for index in 0..8 {
            let bit = cs.alloc(|| "bit", || Ok(self.bit(index)))?;
            cs.enforce(|| "boolean", |a| a + bit, |b| b + CS::one() - bit, |c| c);
            x = x + (F::from(1 << index), bit);
        }
        let square = cs.alloc_input(|| "square", || Ok(self.inputs()[0]))?;
        cs.enforce(|| "square", |a| a + &x, |b| b + &x, |c| c + square);
        cs.alloc(|| "unconstrained", || Ok(F::ZERO))?;
        let cube = cs.alloc_input(|| "cube", || Ok(self.inputs()[1]))?;
        cs.enforce(|| "cube", |a| a + square, |b| b + &x, |c| c + cube);
        Ok(())
    }
}

/// No variables and no constraints.
pub struct Empty;

impl Circuit<F> for Empty {
    fn synthesize<CS: ConstraintSystem<F>>(self, _: &mut CS) -> Result<(), SynthesisError> {
        Ok(())
    }
}

pub fn secrets() -> [F; 5] {
    [101, 103, 107, 109, 113].map(|small| F::from(small).invert().unwrap())
}

pub fn key_for(circuit: impl Circuit<F>) -> Arc<ProvingKey> {
    let r1cs = R1cs::compile(circuit).unwrap();
    Arc::new(setup(r1cs, &Trapdoor::from_scalars(secrets()), &|_, _| ()).unwrap())
}

pub fn eta() -> F {
    F::from(127).invert().unwrap()
}

pub fn two_round_key(circuit: &FractionCircuit) -> Arc<ProvingKey> {
    let trapdoor = Trapdoor::from_scalars(secrets()).with_eta(eta());
    Arc::new(setup(circuit.compile(), &trapdoor, &|_, _| ()).unwrap())
}

/// The verdict of bellman's verifier, after a trip through its strict decoder.
pub fn verifies(key: &ProvingKey, proof: &Proof, inputs: &[F]) -> bool {
    let mut bytes = Vec::new();
    proof.write(&mut bytes).unwrap();
    let verifier = groth16::prepare_verifying_key(key.verifying_key());
    groth16::verify_proof(&verifier, &Proof::read(&bytes[..]).unwrap(), inputs).is_ok()
}
