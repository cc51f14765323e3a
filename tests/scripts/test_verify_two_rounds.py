"""scripts/verify_two_rounds.py, on a proof that `sumac export --format two-rounds` wrote."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from py_ecc.bls.hash_to_curve import map_to_curve_G1, map_to_curve_G2
from py_ecc.fields import optimized_bls12_381_FQ as Fq
from py_ecc.fields import optimized_bls12_381_FQ2 as Fq2
from py_ecc.optimized_bls12_381 import add, curve_order, field_modulus, multiply, normalize

SCRIPTS = Path(__file__).parents[2] / "scripts"
STORED = Path(__file__).parent / "two-rounds"


@pytest.fixture
def verdict(tmp_path):
    """Runs a script on the stored proof after `change`. Returns its exit status and all it printed."""

    def run(change, script="verify_two_rounds.py"):
        shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
        names = ["verification_key.json", "*.proof.json", "*.public.json"]
        paths = [next(tmp_path.glob(f"*/{name}")) for name in names]
        contents = [json.loads(path.read_text()) for path in paths]
        change(*contents)
        for path, content in zip(paths, contents, strict=True):
            path.write_text(json.dumps(content))
        command = [sys.executable, "-B", SCRIPTS / script, tmp_path]
        result = subprocess.run(command, capture_output=True, text=True)
        return result.returncode, result.stdout + result.stderr

    return run


def unchanged(key, proof, inputs):
    pass


def another_commitment(key, proof, inputs):
    proof["pi_d"] = proof["pi_c"]


def another_sum(key, proof, inputs):
    inputs[-1] = str(int(inputs[-1]) + 1)


def an_input_plus_the_order(key, proof, inputs):
    inputs[-1] = str(int(inputs[-1]) + curve_order)


def a_commitment_plus_a_point_of_the_cofactor(key, proof, inputs):
    commitment = tuple(Fq(int(coordinate)) for coordinate in proof["pi_d"])
    stray = multiply(map_to_curve_G1(Fq(1)), curve_order)
    proof["pi_d"] = [*(str(coordinate.n) for coordinate in normalize(add(commitment, stray))), "1"]


def b_outside_its_subgroup(key, proof, inputs):
    point = normalize(map_to_curve_G2(Fq2([1, 2])))
    proof["pi_b"] = [*([str(part) for part in coordinate.coeffs] for coordinate in point), ["1", "0"]]


def the_identity_for_a_commitment(key, proof, inputs):
    proof["pi_d"] = ["0", "1", "0"]


def no_commitment(key, proof, inputs):
    del proof["pi_d"]


def eta_equal_to_minus_delta(key, proof, inputs):
    x, y, z = key["vk_delta_2"]
    key["vk_eta_2"] = [x, [str(field_modulus - int(part)) for part in y], z]


def test_a_real_proof_is_accepted(verdict):
    assert verdict(unchanged) == (0, "py_ecc verified 1 proofs\n")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (another_commitment, "it does not hold"),
        (another_sum, "it does not hold"),
        (an_input_plus_the_order, "not reduced"),
        (a_commitment_plus_a_point_of_the_cofactor, "outside G1"),
        (b_outside_its_subgroup, "outside G2"),
        (the_identity_for_a_commitment, "not on the curve"),
        (no_commitment, "cannot be read"),
        (eta_equal_to_minus_delta, "anyone can forge"),
    ],
)
def test_a_changed_proof_or_key_is_rejected(verdict, change, reason):
    status, output = verdict(change)
    assert status == 1 and reason in output


def test_the_script_for_plain_groth16_refuses_it(verdict):
    status, output = verdict(unchanged, "verify_snarkjs.py")
    assert status == 1 and "its protocol is not groth16" in output
