"""Verify with py_ecc the proofs that `sumac export --format snarkjs` wrote to a folder.

Usage: verify_snarkjs.py FOLDER [PROOFS_PER_KEY]

Each proof must hold for its inputs, and must fail once its first input is changed.
"""

import json
import sys
from pathlib import Path
from typing import Any

from py_ecc.fields import optimized_bls12_381_FQ as Fq
from py_ecc.fields import optimized_bls12_381_FQ2 as Fq2
from py_ecc.fields import optimized_bls12_381_FQ12 as Fq12
from py_ecc.optimized_bls12_381 import optimized_curve as curve
from py_ecc.optimized_bls12_381.optimized_pairing import final_exponentiate, pairing

Json = dict[str, Any]


def g1(point: list[str]) -> tuple[Fq, Fq, Fq]:
    x, y, z = (Fq(int(coordinate)) for coordinate in point)
    return x, y, z


def g2(point: list[list[str]]) -> tuple[Fq2, Fq2, Fq2]:
    x, y, z = (Fq2([int(part) for part in coordinate]) for coordinate in point)
    return x, y, z


def holds(key: Json, proof: Json, inputs: list[int]) -> bool:
    """Whether e(-A, B) e(alpha, beta) e(inputs, gamma) e(C, delta) is 1."""
    combined = curve.Z1
    for scalar, point in zip([1, *inputs], key["IC"], strict=True):
        combined = curve.add(combined, curve.multiply(g1(point), scalar))
    product = Fq12.one()
    for first, second in [
        (curve.neg(g1(proof["pi_a"])), proof["pi_b"]),
        (g1(key["vk_alpha_1"]), key["vk_beta_2"]),
        (combined, key["vk_gamma_2"]),
        (g1(proof["pi_c"]), key["vk_delta_2"]),
    ]:
        product *= pairing(g2(second), first, final_exponentiate=False)
    return bool(final_exponentiate(product) == Fq12.one())


def main(folder: str, most: str = "1000000") -> None:
    verified = 0
    for key_path in sorted(Path(folder).glob("*/verification_key.json")):
        key = json.loads(key_path.read_text())
        for path in sorted(key_path.parent.glob("*.proof.json"))[: int(most)]:
            proof = json.loads(path.read_text())
            public = path.with_name(path.name.replace(".proof.", ".public."))
            inputs = [int(number) for number in json.loads(public.read_text())]
            if not holds(key, proof, inputs):
                sys.exit(f"{path} does not hold")
            if holds(key, proof, [inputs[0] + 1, *inputs[1:]]):
                sys.exit(f"{path} holds for other inputs too")
            verified += 1
    if verified == 0:
        sys.exit(f"{folder} holds no proof")
    print(f"py_ecc verified {verified} proofs")


if __name__ == "__main__":
    main(*sys.argv[1:])
