//! The crate through its public interface, on the CPU and against a mock of ICICLE.

mod circuits;
mod icicle;
mod kernels;
mod key_file;
mod proofs;
mod r1cs;
mod setup;
mod two_round_key_file;
mod two_rounds;
