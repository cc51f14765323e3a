"""Shows that a bit is determined because a range check refuses one of its two values.

Take a witness in which the bit is 0, and another in which it is 1. Each row that has the bit as a factor is
then linear. If those equations add up to one that no integers in range satisfy, there is no such pair.
"""

from collections.abc import Container

from queries import twin
from r1cs import ONE, Form, P, Row, combine, variables
from ranges import Ranges, cannot_be_zero


def has_one_side(bit: int, rows: list[Row], ranges: Ranges, known: Container[int]) -> bool:
    """Whether all witnesses that agree on `known` agree on `bit`, which has to be 0 or 1."""
    size = max(variables([*ranges.equations, *(form for row in rows for form in row.forms)]) | {bit}) + 1
    equations = with_bit(bit, 0, rows, ranges, known)
    equations += [twin(equation, known, size) for equation in with_bit(bit, 1, rows, ranges, known)]
    digits = {v: stated for v, stated in ranges.stated.items() if v < size and (v == ONE or v not in known)}
    digits |= {v + size: stated for v, stated in digits.items() if v != ONE}

    while equations:
        equation = equations.pop()
        unbounded = equation.keys() - digits.keys()
        if not unbounded:
            scales = [pow(factor, -1, P) for factor in equation.values()]
            if any(cannot_be_zero(combine((scale, equation)), digits) for scale in scales):
                return True
            continue
        pivot = max(unbounded, key=lambda variable: (variable not in known, variable))
        scale = pow(equation[pivot], -1, P)
        equations = [combine((1, other), (-scale * other.get(pivot, 0), equation)) for other in equations]
    return False


def with_bit(bit: int, value: int, rows: list[Row], ranges: Ranges, known: Container[int]) -> list[Form]:
    """Returns the rows that the bit's value makes linear, and the equations that share their unknowns."""

    def fix(form: Form) -> Form:
        return combine((1, form), (form.get(bit, 0), {bit: -1, ONE: value}))

    fixed = [row.rewritten(fix).equation() for row in rows if bit in row.a or bit in row.b]
    linear = [equation for equation in fixed if equation]
    unknown = {variable for variable in variables(linear) if variable not in known}
    return linear + [fix(equation) for equation in ranges.equations if not unknown.isdisjoint(equation)]
