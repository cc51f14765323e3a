//! Groth16 on BLS12-381: setup, key files and one prover over several back ends.
