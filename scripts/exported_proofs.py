"""Read a folder of proofs that `sumac export` wrote, and check each with py_ecc.

This is what verify_snarkjs.py and verify_two_rounds.py share. Each of them states its own equation.
"""

import json
import sys
from collections.abc import Callable
from itertools import combinations
from pathlib import Path
from typing import Any

from py_ecc.fields import optimized_bls12_381_FQ as Fq
from py_ecc.fields import optimized_bls12_381_FQ2 as Fq2
from py_ecc.fields import optimized_bls12_381_FQ12 as Fq12
from py_ecc.optimized_bls12_381 import optimized_curve as curve
from py_ecc.optimized_bls12_381.optimized_pairing import final_exponentiate, pairing

Json = dict[str, Any]
G1 = tuple[Fq, Fq, Fq]
G2 = tuple[Fq2, Fq2, Fq2]
Pair = tuple[G1, G2]

# Takes a key and a proof. Returns the pairs, other than the inputs' own, whose pairings multiply to 1.
Equation = Callable[[Json, Json], list[Pair]]


class Invalid(Exception):
    """Why a proof or its key is refused."""


def require(condition: bool, reason: str) -> None:
    if not condition:
        raise Invalid(reason)


def reduced(text: str, modulus: int) -> int:
    number = int(text)
    require(0 <= number < modulus, "a number is not reduced")
    return number


def g1(point: list[str]) -> G1:
    """Decodes a point, which must generate G1."""
    x, y, z = (Fq(reduced(coordinate, Fq.field_modulus)) for coordinate in point)
    require(z == Fq.one() and curve.is_on_curve((x, y, z), curve.b), "a point is not on the curve")
    require(curve.is_inf(curve.multiply((x, y, z), curve.curve_order)), "a point is outside G1")
    return x, y, z


def g2(point: list[list[str]]) -> G2:
    """Decodes a point, which must generate G2."""
    x, y, z = (
        Fq2([reduced(real, Fq.field_modulus), reduced(imaginary, Fq.field_modulus)])
        for real, imaginary in point
    )
    require(z == Fq2.one() and curve.is_on_curve((x, y, z), curve.b2), "a point is not on the twist")
    require(curve.is_inf(curve.multiply((x, y, z), curve.curve_order)), "a point is outside G2")
    return x, y, z


def negative(point: G1) -> G1:
    x, y, z = point
    return x, -y, z


def require_unrelated(gamma: G2, *secrets: G2) -> None:
    """Refuses a key in which delta or eta is, up to sign, the other one, gamma or the generator."""
    pairs = [
        *combinations(secrets, 2),
        *((secret, known) for secret in secrets for known in (gamma, curve.G2)),
    ]
    # A point shares its first coordinate only with its negative.
    require(all(first[0] != second[0] for first, second in pairs), "anyone can forge proofs under its key")


def miller_product(pairs: list[Pair]) -> Fq12:
    product = Fq12.one()
    for first, second in pairs:
        product *= pairing(second, first, final_exponentiate=False)
    return product


def verify(equation: Equation, key: Json, proof: Json, public: list[str]) -> None:
    """Checks that the proof holds for its inputs, and fails once its first input is changed."""
    inputs = [reduced(number, curve.curve_order) for number in public]
    bases = [g1(point) for point in key["IC"]]
    require(len(bases) == len(inputs) + 1 and len(inputs) > 0, "its key is for another number of inputs")
    gamma, rest = g2(key["vk_gamma_2"]), miller_product(equation(key, proof))

    def holds(combined: G1) -> bool:
        return bool(final_exponentiate(rest * miller_product([(combined, gamma)])) == Fq12.one())

    combined = bases[0]
    for scalar, base in zip(inputs, bases[1:], strict=True):
        combined = curve.add(combined, curve.multiply(base, scalar))
    require(holds(combined), "it does not hold")
    require(not holds(curve.add(combined, bases[1])), "it holds for other inputs too")


def main(protocol: str, equation: Equation, folder: str, most: str = "1000000") -> None:
    """Verifies the first `most` proofs under each key, all of which must be of `protocol`."""
    verified = 0
    for key_path in sorted(Path(folder).glob("*/verification_key.json")):
        for path in sorted(key_path.parent.glob("*.proof.json"))[: int(most)]:
            public_path = path.with_name(path.name.replace(".proof.", ".public."))
            try:
                key, proof, public = (json.loads(file.read_text()) for file in (key_path, path, public_path))
                require(key["protocol"] == proof["protocol"] == protocol, f"its protocol is not {protocol}")
                verify(equation, key, proof, public)
            except Invalid as reason:
                sys.exit(f"{path} is invalid: {reason}")
            except (OSError, KeyError, TypeError, ValueError) as error:
                sys.exit(f"{path}, its inputs or its key cannot be read: {error!r}")
            verified += 1
    if verified == 0:
        sys.exit(f"{folder} holds no proof")
    print(f"py_ecc verified {verified} proofs")
