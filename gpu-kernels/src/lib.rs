//! CUDA kernels for Groth16 on BLS12-381, and their safe wrappers.
