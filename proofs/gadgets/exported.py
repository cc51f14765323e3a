"""Reads the files that circuits/tests/circuits/export.rs writes."""

import json
from dataclasses import dataclass
from pathlib import Path

from r1cs import Form, P, Row, System
from second_round import FRACTION_RULE, first_round


@dataclass(frozen=True)
class Exported:
    """A compiled circuit. Of a circuit in two rounds, `system` is the first round."""

    system: System
    # The hint that made each variable that is a hint.
    hints: dict[int, str]
    # The public inputs of the first round.
    public: list[Form]
    # The weights and fields of the epoch's terms.
    terms: list[Form]
    honest: list[int]
    # For each change to one hint, the variables that change with it.
    lies: list[dict[int, int]]


def load(path: Path) -> Exported:
    def parse(pairs: list[tuple[int, str]]) -> dict[int, int]:
        return {variable: int(value, 16) for variable, value in pairs}

    data = json.loads(path.read_text())
    if int(data["minus_one"], 16) != P - 1:
        raise ValueError(f"{path} is over another field")
    rows = [Row(parse(a), parse(b), parse(c), rule) for rule, (a, b, c) in data["constraints"]]
    honest = [1, *(int(value, 16) for value in data["values"])]
    if not all(row.holds(honest) for row in rows):
        raise ValueError(f"{path} has no witness, and so would be unique for no reason")

    system, public = System(len(honest), rows), data["public"]
    terms: list[Form] = []
    if any(row.rule == FRACTION_RULE for row in rows):
        # The last three public inputs are the challenges and the sum.
        (system, terms), public = first_round(rows, public[-3]), public[:-3]
    hints = {variable: name for variable, name in enumerate(data["names"][: system.size - 1], 1) if name}
    lies = list(map(parse, data["lies"]))
    return Exported(system, hints, [{variable: 1} for variable in public], terms, honest, lies)
