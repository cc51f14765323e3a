# pragma version 0.4.3
"""
@title Groth16 on BLS12-381, through the precompiles of EIP-2537
@notice A proof (A, B, C) holds for the inputs x when
        e(A, B) e(alpha, -beta) e(IC[0] + sum x[i] IC[i + 1], -gamma) e(C, -delta) = 1.
        The precompiles refuse a point that is off its curve or outside its subgroup.
@dev A key is alpha, -beta, -gamma, -delta and the IC, in the precompiles' encoding. It is kept as
     the code of an account of its own, which is far cheaper to read than storage.
"""

# The order of the scalar field.
P: constant(uint256) = 52435875175126190479447740508185965837690552500527637822603658699938581184513

# The inputs of the widest circuit: 64 terms and their sum.
MAX_INPUTS: constant(uint256) = 65

G1: constant(uint256) = 128
G2: constant(uint256) = 256
MAX_KEY_BYTES: constant(uint256) = G1 + 3 * G2 + G1 * (1 + MAX_INPUTS)

# Places in a key's code, which starts with a STOP so that it cannot be run.
ALPHA_AT: constant(uint256) = 1
GAMMA_AT: constant(uint256) = ALPHA_AT + G1 + G2
DELTA_AT: constant(uint256) = GAMMA_AT + G2
IC_AT: constant(uint256) = DELTA_AT + G2

G1_ADD: constant(address) = 0x000000000000000000000000000000000000000b
G1_MSM: constant(address) = 0x000000000000000000000000000000000000000C
PAIRING: constant(address) = 0x000000000000000000000000000000000000000F


struct Proof:
    a: bytes32[4]
    b: bytes32[8]
    c: bytes32[4]


struct Term:
    point: bytes32[4]
    scalar: uint256


@internal
def keep(key: Bytes[MAX_KEY_BYTES]) -> address:
    # On a chain without the precompiles, deposits would go in and never come out.
    alpha: Bytes[G1] = slice(key, 0, G1)
    doubled: Bytes[G1] = raw_call(G1_ADD, concat(alpha, alpha), max_outsize=G1, is_static_call=True)
    assert len(doubled) == G1, "the chain lacks EIP-2537"

    # PUSH2 size, DUP1, PUSH1 10, PUSH0, CODECOPY, PUSH0, RETURN: all that follows is the code.
    size: bytes2 = convert(convert(1 + len(key), uint16), bytes2)
    return raw_create(concat(x"61", size, x"80600a5f395ff3", x"00", key))


@internal
@view
def verify(key: address, inputs: DynArray[uint256, MAX_INPUTS], proof: Proof):
    assert key.codesize == IC_AT + G1 * (1 + len(inputs)), "the key is for other inputs"
    terms: DynArray[Term, MAX_INPUTS] = []
    for input: uint256 in inputs:
        # The precompile would take x + P for x, and the hashes around this would not.
        assert input < P, "an input is not in the field"
        point: Bytes[G1] = slice(key.code, IC_AT + G1 * (1 + len(terms)), G1)
        terms.append(Term(point=abi_decode(point, bytes32[4]), scalar=input))

    weighted: Bytes[G1] = raw_call(
        G1_MSM,
        slice(abi_encode(terms, ensure_tuple=False), 32, (G1 + 32) * len(terms)),
        max_outsize=G1,
        is_static_call=True,
    )
    combined: Bytes[G1] = raw_call(
        G1_ADD, concat(slice(key.code, IC_AT, G1), weighted), max_outsize=G1, is_static_call=True
    )
    pairs: Bytes[4 * (G1 + G2)] = concat(
        abi_encode(proof.a, proof.b),
        slice(key.code, ALPHA_AT, G1 + G2),
        combined,
        slice(key.code, GAMMA_AT, G2),
        abi_encode(proof.c),
        slice(key.code, DELTA_AT, G2),
    )
    answer: Bytes[32] = raw_call(PAIRING, pairs, max_outsize=32, is_static_call=True)
    assert convert(answer, uint256) == 1, "the proof does not hold"
