"""Picks the few rows that cvc5 needs for one step of propagation.

The rules' names only guide the choice. cvc5 gets the exported rows, so a wrong choice proves nothing.
"""

import itertools
from collections.abc import Iterator

from elligator import CANDIDATES_RULE, IMAGE_RULE, Map
from queries import are_unique, is_never_zero
from r1cs import ONE, Form, P, Row, System, variables

EDWARDS_D = -10240 * pow(10241, -1, P) % P

# For each division, the rows that keep its denominator from 0: the latest row of a rule, and this many of
# the rows before it.
REASONS = {
    "u of a sum": ("u of a sum", 1),
    "v of a sum": ("v of a sum", 5),
    "x from v": ("x from v", 0),
    "v from x": ("v from x", 0),
    "y from u": ("a key is not of small order", 2),
    "slope of a tangent": ("slope of a tangent", 2),
}


def divides(system: System, index: int) -> bool:
    """Whether cvc5 shows that the first factor of the row `index` is never 0."""
    rows, rule = system.rows, system.rows[index].rule
    if rule == "u from y" and rows[index - 1].rule == IMAGE_RULE and (found := Map.around(system, index)):
        return found.keeps_from_zero(rows[index].a, {ONE: 1})
    if rule not in REASONS:
        return False
    name, before = REASONS[rule]
    end = next((i + 1 for i in range(index, -1, -1) if rows[i].rule == name), 0)
    reasons, non_squares = rows[max(end - before - 1, 0) : end], []
    if rule == "v of a sum" and len(reasons) > 2:
        # If this denominator were 0, the square of u₁·u₂ would be −1/d.
        non_squares.append((reasons[0].a, reasons[1].b, -pow(EDWARDS_D, -1, P) % P))
        reasons = [row for row in reasons if row.rule != "u of a sum"]
    return is_never_zero(rows[index].a, reasons, system.size, non_squares)


def picked_candidate(system: System, index: int, known: set[int]) -> Form:
    """Returns Elligator's `x`, if the row `index` picks it and cvc5 shows it unique, and otherwise 0."""
    found = Map.around(system, index) if system.rows[index].rule == CANDIDATES_RULE else None
    return found.x if found and found.has_one_x(known) else {}


def tests_for_zero(system: System, index: int, known: set[int]) -> bool:
    """Whether the row `index` ends a test for zero, and cvc5 shows that its second factor is unique."""
    row = system.rows[index]
    if row.rule != "what is said to be zero is zero":
        return False
    return are_unique(system.rows[max(index - 1, 0) : index + 1], known, [row.b], system.size)


def choices_of_a_case(rows: list[Row], known: set[int]) -> Iterator[list[Row]]:
    """Yields each run of bits that `Num::to_case` may have made of a known value, if it is still unknown."""
    for (_, are_bits), group in itertools.groupby(rows, lambda row: (row.rule, row.a == row.b == row.c)):
        run = list(group)
        if are_bits and len(run) > 2 and len(run[1].a) > 1:
            hints = variables(row.a for row in run[2:])
            if not hints <= known and variables(row.a for row in run[:2]) - hints <= known:
                yield run
