//! The calls and events of `contracts/bridge.vy` and of a token, and how values are written in them.

#![allow(missing_docs)]

use alloy_primitives::{B256, U256};
use alloy_sol_types::sol;
pub use alloy_sol_types::{SolCall, SolEvent};
use blstrs::{G1Affine, G2Affine};
use sumac_protocol::{F, encoding::Element, proof};

use crate::{ChainError, Result};

sol! {
    struct Proof { bytes32[4] a; bytes32[8] b; bytes32[4] c; }
    struct SizedKey { uint256 capacity; bytes key; }
    struct Position {
        uint256 epochs; uint256 requests; uint256 entries; uint256 payouts; uint256 state;
    }
    struct EpochDraft {
        uint256 id; uint256 base; uint256 steps; uint256 closed; Position position;
        uint256 first; uint256 key; bytes32[2] owed; bytes32[2] taken; uint256 sum;
    }

    event Deployed(bytes genesis);
    event Queued(
        uint256 indexed index, address indexed account, bool is_exit, uint256 amount, uint256 owner
    );
    event Crossed(uint256 indexed draft, uint256 first_payout, bytes crossings);
    event Changed(uint256 indexed draft, bytes changes);
    event Settled(uint256 indexed draft, address indexed prover, Position position);

    function SERVICE() returns (uint256);
    function TIMEOUT() returns (uint256);
    function DEPLOYED_IN() returns (uint256);
    function position() returns (Position);
    function drafts(address prover) returns (EpochDraft);
    function heard() returns (uint256);
    function queued() returns (uint256);
    function waited(uint256 index) returns (uint256);
    function is_open() returns (bool);
    function is_claimed(uint256 number) returns (bool);

    function deposit(uint256 amount, uint256 owner);
    function exit();
    function claim(uint256 draft, uint256 number, address to, uint256 amount, bytes32[] path);

    function begin();
    function batch(
        uint256 step, uint256 size, uint256 count, uint256 receipts, uint256 delta, Proof proof,
        bytes crossings
    );
    function chunk(
        uint256 step, uint256 last_key, uint256 all, uint256 live, Proof proof, bytes changes
    );
    function combine(uint256 step, uint256 which, uint256[] terms, uint256 sum, Proof proof);
    function close(uint256 step);
    function settle(uint256 step);
    function stay();

    function balanceOf(address holder) returns (uint256);
    function allowance(address holder, address spender) returns (uint256);
    function approve(address spender, uint256 amount);
    function transfer(address to, uint256 amount);
    function mint(address to, uint256 amount);
}

/// Writes a field element as an EVM word.
pub fn word(element: F) -> U256 {
    U256::from_be_bytes(element.to_bytes_be())
}

/// Reads the field element in an EVM word. It fails unless the word is below the field's order.
pub fn element(word: U256) -> Result<Element> {
    let element = F::from_bytes_be(&word.to_be_bytes()).into_option();
    element.map(Element).ok_or(ChainError::Malformed("a field element"))
}

/// A point as EIP-2537 writes it: each coordinate in 64 bytes, and in G2 the real part first.
fn g1(point: G1Affine) -> Vec<u8> {
    padded(&point.to_uncompressed(), &[0, 1])
}

fn g2(point: G2Affine) -> Vec<u8> {
    padded(&point.to_uncompressed(), &[1, 0, 3, 2])
}

fn padded(coordinates: &[u8], order: &[usize]) -> Vec<u8> {
    order.iter().flat_map(|i| [&[0; 16], &coordinates[48 * i..][..48]].concat()).collect()
}

fn words<const N: usize>(bytes: &[u8]) -> [B256; N] {
    std::array::from_fn(|i| B256::from_slice(&bytes[32 * i..][..32]))
}

pub(crate) fn proof(proof: &proof::Proof) -> Option<Proof> {
    let (a, b, c) = proof.points()?;
    Some(Proof { a: words(&g1(a)), b: words(&g2(b)), c: words(&g1(c)) })
}

/// A verifying key as `contracts/groth16.vy` keeps it.
pub(crate) fn key(key: &proof::VerifyingKey) -> Option<Vec<u8>> {
    key.prepare().ok()?;
    let mut bytes = g1(G1Affine::from_compressed(&key.alpha.0).into_option()?);
    for point in [key.beta, key.gamma, key.delta] {
        bytes.extend(g2(-G2Affine::from_compressed(&point.0).into_option()?));
    }
    for point in &key.ic {
        bytes.extend(g1(G1Affine::from_compressed(&point.0).into_option()?));
    }
    Some(bytes)
}
