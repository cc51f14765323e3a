//! A trace's keys, proofs and inputs in the JSON of snarkjs, for a second opinion.
//!
//! Each key has a folder, `ROLE-SIZE-FINGERPRINT/`, with `verification_key.json` and, for each proof
//! under it, `epoch-E-N.proof.json` and `epoch-E-N.public.json`.
//!
//! Protocol 2's proofs are not plain Groth16, so snarkjs cannot check them. Their files name another
//! `protocol`, and add `vk_eta_2` to a key and `pi_d` to a proof. See docs/auditing.md#second-opinions.

use std::{
    fs,
    io::{BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result, bail};
use blstrs::{G1Affine, G2Affine};
use num_bigint::BigUint;
use serde_json::{Value, json};
use sumac_framework::app::Registry;
use sumac_protocol::{
    encoding::Bytes,
    keys::{Pin, Protocol},
    proof::{Claim, VerifyingKey},
    verifier::{Checked, Trust, Verifier},
};
use sumac_verdict::follow;

/// What the files of protocol 2 have in place of `groth16`.
const TWO_ROUNDS: &str = "groth16-two-rounds";

/// Writes every proof of `trace` under `folder`, and returns their number. The inputs are the ones
/// that the verifier derives, so the trace has to verify, though under any keys. Nothing is written
/// unless the trace is of `protocol`.
pub fn export(
    trace: impl Read,
    protocol: Protocol,
    registry: &Registry,
    folder: &Path,
) -> Result<usize> {
    let (trace, mut written) = (BufReader::new(trace), Ok(0));
    follow(trace, &Trust::everything(), registry, None, &mut |verifier, _, checked| {
        if let Ok(count) = written {
            written = require_protocol(verifier, protocol).and_then(|()| {
                let more = write_epoch(verifier, &checked, folder);
                Ok(count + more.with_context(|| folder.display().to_string())?)
            });
        }
    })?;
    written
}

fn require_protocol(verifier: &Verifier<'_>, wanted: Protocol) -> Result<()> {
    match verifier.authority().keys.protocol() {
        found if found == wanted => Ok(()),
        Protocol::SetHash => bail!("protocol 1's proofs are plain Groth16: use --format snarkjs"),
        Protocol::EpochSum => bail!(
            "protocol 2's proofs are not plain Groth16, so snarkjs cannot check them: use \
             --format two-rounds, and check that with scripts/verify_two_rounds.py"
        ),
    }
}

fn write_epoch(verifier: &Verifier<'_>, checked: &[Checked], folder: &Path) -> Result<usize> {
    let (keys, epoch) = (&verifier.authority().keys, verifier.progress().epochs);
    let mut count = 0;
    for (circuit, Pin { role, size, fingerprint, .. }) in keys.circuits.iter().zip(keys.pins()) {
        let under_key = checked.iter().filter(|found| (found.role, found.size) == (role, size));
        let folder = folder.join(format!("{role}-{size}-{}", &fingerprint.to_string()[..16]));
        let write = |name: &str, value: Value| fs::write(folder.join(name), format!("{value:#}\n"));
        for (index, claim) in under_key.flat_map(|found| &found.claims).enumerate() {
            if index == 0 {
                fs::create_dir_all(&folder)?;
                let key = key(&circuit.key).context("a key that was accepted")?;
                write("verification_key.json", key)?;
            }
            let proof = proof(claim).context("a proof that was accepted")?;
            write(&format!("epoch-{epoch}-{index}.proof.json"), proof)?;
            let inputs = claim.inputs.iter().map(|input| decimal(&input.to_bytes_be()));
            write(&format!("epoch-{epoch}-{index}.public.json"), inputs.collect())?;
            count += 1;
        }
    }
    Ok(count)
}

fn key(key: &VerifyingKey) -> Option<Value> {
    let first = |point: &Bytes<48>| G1Affine::from_compressed(&point.0).into_option().map(g1);
    let second = |point: &Bytes<96>| G2Affine::from_compressed(&point.0).into_option().map(g2);
    let mut json = json!({
        "protocol": "groth16",
        "curve": "bls12381",
        "nPublic": key.ic.len() - 1,
        "vk_alpha_1": first(&key.alpha)?,
        "vk_beta_2": second(&key.beta)?,
        "vk_gamma_2": second(&key.gamma)?,
        "vk_delta_2": second(&key.delta)?,
        "IC": key.ic.iter().map(first).collect::<Option<Vec<_>>>()?,
    });
    if let Some(eta) = &key.eta {
        json["protocol"] = TWO_ROUNDS.into();
        json["vk_eta_2"] = second(eta)?;
    }
    Some(json)
}

fn proof(claim: &Claim) -> Option<Value> {
    let (a, b, c) = claim.proof.points()?;
    let (a, b, c) = (g1(a), g2(b), g1(c));
    let mut json =
        json!({ "protocol": "groth16", "curve": "bls12381", "pi_a": a, "pi_b": b, "pi_c": c });
    if let Some(commitment) = claim.commitment {
        json["protocol"] = TWO_ROUNDS.into();
        json["pi_d"] = g1(commitment.point()?);
    }
    Some(json)
}

fn g1(point: G1Affine) -> Value {
    let bytes = point.to_uncompressed();
    json!([decimal(&bytes[..48]), decimal(&bytes[48..]), "1"])
}

/// The bytes have `c1` before `c0`, and snarkjs the reverse.
fn g2(point: G2Affine) -> Value {
    let parts: Vec<_> = point.to_uncompressed().chunks(48).map(decimal).collect();
    json!([[parts[1], parts[0]], [parts[3], parts[2]], ["1", "0"]])
}

fn decimal(big_endian: &[u8]) -> String {
    BigUint::from_bytes_be(big_endian).to_string()
}
