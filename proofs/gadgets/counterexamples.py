"""Looks for two witnesses that have the same inputs and different outputs.

The search is trusted for nothing: `is_counterexample` evaluates every row and lookup on both witnesses.
"""

from collections.abc import Collection, Iterator

from exported import Exported
from r1cs import ONE, Form, Row, System, Witness, combine, evaluate, variables
from solver import Query, ask

# cvc5 searches for a second witness in systems of at most this many rows.
MAX_SEARCHED_ROWS = 100

# The values of some hints, by their names.
Hints = dict[str, int]
# Values for each of two witnesses, which cvc5 completes.
Corner = tuple[Hints, Hints] | None


def is_counterexample(
    system: System, inputs: Collection[int], outputs: list[Form], first: Witness, second: Witness
) -> bool:
    return (
        all(first[variable] == second[variable] for variable in inputs)
        and any(evaluate(form, first) != evaluate(form, second) for form in outputs)
        and system.holds(second)
        and system.holds(first)
    )


def has_counterexample(
    circuit: Exported, system: System, inputs: set[int], outputs: list[Form], corner: Corner
) -> bool:
    """Whether a counterexample is found in `system`, which is the circuit's without some rule.

    `corner` says where else to search, if the honest inputs show nothing.
    """
    pairs = candidates(circuit, system, inputs, outputs, corner)
    return any(is_counterexample(system, inputs, outputs, *pair) for pair in pairs)


def candidates(
    circuit: Exported, system: System, inputs: set[int], outputs: list[Form], corner: Corner
) -> Iterator[tuple[Witness, Witness]]:
    honest = dict(enumerate(circuit.honest))
    lies = [honest | lie for lie in circuit.lies if inputs.isdisjoint(lie)]
    lies = [lie for lie in lies if any(evaluate(form, lie) != evaluate(form, honest) for form in outputs)]
    yield from ((honest, lie) for lie in lies)

    # Once nothing is looked up, the limbs can take up what a lie breaks.
    limbs = looked_up(circuit.system) - looked_up(system) - inputs
    for lie in lies if limbs else ():
        if mended := ask(Query(fix(system.rows, lie, lie.keys() - limbs))).solution:
            yield honest, lie | mended

    if len(system.rows) > MAX_SEARCHED_ROWS:
        return

    def complete(chosen: Hints, moves: list[Form]) -> Witness:
        values = honest | {v: chosen[hint] for v, hint in circuit.hints.items() if hint in chosen}
        # cvc5 knows no tables, so what is looked up keeps its honest value.
        fixed = inputs | looked_up(system) | {v for v, hint in circuit.hints.items() if hint in chosen}
        return values | (ask(Query(fix(system.rows, values, fixed), [], moves)).solution or {})

    if corner:
        yield complete(corner[0], []), complete(corner[1], [])
    yield honest, complete({}, [combine((1, form), (-evaluate(form, honest), {ONE: 1})) for form in outputs])


def looked_up(system: System) -> set[int]:
    return variables(field for lookup in system.lookups for field in lookup.fields)


def fix(rows: list[Row], values: dict[int, int], fixed: set[int]) -> list[Row]:
    """Returns the rows with a value in place of each `fixed` variable."""

    def substitute(form: Form) -> Form:
        return combine(*((k, {ONE: values[v]} if v in fixed else {v: 1}) for v, k in form.items()))

    return [row.rewritten(substitute) for row in rows]
