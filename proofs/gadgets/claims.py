"""What is claimed of each exported circuit. See docs/proofs.md#gadgets."""

from dataclasses import dataclass, field
from enum import Enum

from counterexamples import Corner
from exported import Exported
from r1cs import LOOKUP_RULE, Form, P


class Outputs(Enum):
    """What has to be unique."""

    PUBLIC = "the public inputs and terms"
    # Protocol 1's fifth public input commits to points from the map to the curve.
    PUBLIC_BUT_DELTA = "the public inputs but the delta"
    V = "the point's v"
    # The inverse in a test for zero is free when there is none.
    EVERYTHING = "every variable"

    def of(self, circuit: Exported) -> list[Form]:
        if self is Outputs.EVERYTHING:
            every = range(1, circuit.system.size)
            wanted = [v for v in every if circuit.hints.get(v) not in ("inverse, unless zero", *UNREAD)]
            return [{variable: 1} for variable in wanted]
        if self is Outputs.V:
            return circuit.public[1:]
        if self is Outputs.PUBLIC_BUT_DELTA:
            return circuit.public[:4] + circuit.public[5:]
        masks = [{variable: 1} for variable, name in circuit.hints.items() if name in UNREAD]
        return circuit.public + [form for form in circuit.terms if form not in masks]


@dataclass(frozen=True)
class Claim:
    """The hints that are named in `inputs` leave `outputs` one value, in each file that matches `files`."""

    files: str
    inputs: set[str]
    outputs: Outputs = Outputs.PUBLIC
    # The divisions whose denominators are assumed not to be 0.
    assumed: set[str] = field(default_factory=set)
    # The rules that are removed in turn, if not all. The circuits' own tests remove those of whole slots.
    removed: tuple[str, ...] | None = None
    # Where to look for a counterexample that the exported inputs do not show.
    corner: Corner = None
    # The rules without which the outputs are still shown to be unique. They refuse inputs, or bind no output.
    only_refuse: set[str] = field(default_factory=set)
    # The rules whose removal gives neither that nor a counterexample, each with the reason.
    undecided: dict[str, str] = field(default_factory=dict)


# Only the second round reads these hints, which no other variable can therefore depend on.
UNREAD = ("a row's count", "mask")

INPUT = {"input"}
KEY = {"input", "a key's u"}
SCALAR = {"a digit of s is made of bits", "a multiple of the generator"}
SIGNATURE = {"a key's u", "c", *SCALAR}
SIGN = {"z", "a step towards y"}

NOT_ZERO = "the map's input is not zero"
# The point of order 2, as the image of 0 and as a key.
ORIGIN = dict.fromkeys(["input", "Elligator's x", *SIGN], 0)
ORDER_TWO = {"input": P - 1, "a key's u": 0}

# These rest on the order of a point, as circuits/src/gadgets/montgomery.rs and windows.rs argue.
CHAINS = {"slope of a chord", "two slopes together", "slope of a tangent", "u from y"}

AUDIT = {"previous key", "a record is there or not", "key", "time", "value", "blinding"}
NODE = {
    *("state before", "state after", "a proof opens the states or not", "root", "blinding"),
    *("a node slot is active or not", "level", "node index", "old child", "new child"),
    "a child changes or not",
}
LEAF = {
    *("a leaf slot is active or not", "a slot had a leaf or not", "a slot has a leaf or not"),
    *("a leaf is dropped or not", "leaf index", "leaf key", "leaf time", "leaf value", "next key"),
}
REQUEST = {
    *("admin key", "charter", "first", "a slot is active or not", "salt", "blinding", "app input"),
    *("home key", "nonce", "expiry", "operation", "text"),
    *("a record is stored or not", "value read", "time read"),
    *("a batch starts with a forced step or not", "due"),
    *("the next link", "a group fails or not", "predecessor"),
}

CLAIMS = [
    Claim("bits.?", INPUT, only_refuse={"a bit"}),
    Claim("select.?", INPUT, only_refuse={"a bit"}),
    Claim("equality.?", INPUT),
    Claim("first-of.?", INPUT),
    Claim("cases.?", INPUT),
    Claim("slices.?", INPUT),
    Claim("comparison.?", INPUT, only_refuse={"in range"}),
    Claim("widths.?", INPUT, Outputs.EVERYTHING, removed=()),
    Claim("poseidon.?", INPUT),
    Claim(
        "nonce.?",
        INPUT,
        only_refuse={"a nonce has 48 bits", "the nonce is not too old", "the nonce is unused"},
        undecided={"the shift to a nonce's bit": "it only finds the bit that shows a nonce to be used"},
    ),
    Claim("edwards.?", {"input", "u", "v"}, only_refuse={"a bit", "a point is on the curve"}),
    Claim("key.?", INPUT, only_refuse={"a key is not of small order"}),
    Claim(
        "doubling.?",
        KEY,
        assumed={"u from y"},
        corner=(ORDER_TWO | {"y from u": 1}, ORDER_TWO | {"y from u": 2}),
        only_refuse={"a key is on the curve"},
    ),
    Claim(
        "times-generator.?", SCALAR, assumed=CHAINS, only_refuse={"a digit of s is made of bits", LOOKUP_RULE}
    ),
    Claim(
        "times-challenge.?",
        KEY,
        assumed=CHAINS,
        only_refuse={"input", "a key is on the curve"},
        undecided={"a key is not of small order": "the chain is too long to search; see doubling"},
    ),
    Claim("signature.?", INPUT | SIGNATURE, Outputs.EVERYTHING, CHAINS, removed=()),
    Claim(
        "map-to-curve.1",
        INPUT,
        Outputs.V,
        only_refuse={"u from y", "y has the canonical sign"},
        undecided={NOT_ZERO: "0 leaves only u free, as the next claim shows"},
    ),
    Claim(
        "map-to-curve.1",
        INPUT | SIGN,
        removed=(NOT_ZERO,),
        corner=(ORIGIN | {"u from y": 1}, ORIGIN | {"u from y": 2}),
    ),
    Claim("audit-*.1", AUDIT | SIGN, Outputs.EVERYTHING, removed=()),
    Claim("combine-*.1", {"u", "v", "blinding"}, Outputs.EVERYTHING, removed=()),
    Claim("node-*.2", NODE, Outputs.EVERYTHING, removed=()),
    Claim("leaf-*.2", LEAF, Outputs.EVERYTHING, removed=()),
    Claim("request-*.2", REQUEST, removed=()),
    Claim("request-*.2", REQUEST | SIGNATURE, Outputs.EVERYTHING, CHAINS, removed=()),
    Claim("request-*.1", REQUEST, Outputs.PUBLIC_BUT_DELTA, removed=()),
    Claim("request-*.1", REQUEST | SIGNATURE | SIGN, Outputs.EVERYTHING, CHAINS, removed=()),
]
