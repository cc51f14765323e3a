"""Verify with py_ecc the proofs that `sumac export --format two-rounds` wrote to a folder.

Usage: verify_two_rounds.py FOLDER [PROOFS_PER_KEY]

Each proof must hold for its inputs, and must fail once its first input is changed.
See docs/protocol-2.md#groth16-in-two-rounds.
"""

import sys

from exported_proofs import Json, Pair, g1, g2, main, negative, require_unrelated


def equation(key: Json, proof: Json) -> list[Pair]:
    """e(-A, B) e(alpha, beta) e(D, eta) e(C, delta) e(inputs, gamma) is 1."""
    delta, eta = g2(key["vk_delta_2"]), g2(key["vk_eta_2"])
    require_unrelated(g2(key["vk_gamma_2"]), delta, eta)
    return [
        (negative(g1(proof["pi_a"])), g2(proof["pi_b"])),
        (g1(key["vk_alpha_1"]), g2(key["vk_beta_2"])),
        (g1(proof["pi_d"]), eta),
        (g1(proof["pi_c"]), delta),
    ]


if __name__ == "__main__":
    main("groth16-two-rounds", equation, *sys.argv[1:])
