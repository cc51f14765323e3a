"""The questions that cvc5 is asked about some of a system's rows.

Leaving rows out only adds solutions. So what is impossible for a few rows is impossible for the system.
"""

from collections.abc import Container

from r1cs import ONE, Form, P, Row, combine
from solver import Query, ask, bits_can_differ


class Abbreviations:
    """Rewrites forms so that their parts in the `shared` variables use as few variables as they can.

    A new variable stands for each part that is no combination of earlier ones. Every solution of the
    original rows therefore gives one of the rewritten rows. The new variables are negative.
    """

    def __init__(self, shared: Container[int]) -> None:
        self.shared = shared
        # A pivot, a form whose coefficient there is 1, and that form in the new variables.
        self.basis: list[tuple[int, Form, Form]] = []

    def form(self, form: Form) -> Form:
        own = {v: factor for v, factor in form.items() if v != ONE and v not in self.shared}
        rest = {v: factor for v, factor in form.items() if v not in own}
        short: Form = {}
        for pivot, long, abbreviation in self.basis:
            factor = rest.get(pivot, 0)
            rest, short = combine((1, rest), (-factor, long)), combine((1, short), (factor, abbreviation))
        if rest.keys() <= {ONE}:
            return combine((1, own), (1, short), (1, rest))
        new, pivot = {-1 - len(self.basis): 1}, max(rest)
        scale = pow(rest[pivot], -1, P)
        self.basis.append((pivot, combine((scale, rest)), combine((scale, new), (-scale, short))))
        return own | new

    def row(self, row: Row) -> Row:
        return row.rewritten(self.form)


def twin(form: Form, shared: Container[int], size: int) -> Form:
    """Returns `form` in a second witness, whose own variables come `size` after those of the first."""
    return {v if v <= ONE or v in shared else v + size: factor for v, factor in form.items()}


def two_witnesses(rows: list[Row], shared: Container[int], outputs: list[Form], size: int) -> Query:
    """Asks for two witnesses that agree on `shared`, and differ in one of `outputs`, which is not empty."""
    twins = [row.rewritten(lambda form: twin(form, shared, size)) for row in rows]
    differences = [combine((1, form), (-1, twin(form, shared, size))) for form in outputs]
    return Query(
        rows + [new for new, row in zip(twins, rows, strict=True) if new.forms != row.forms], [], differences
    )


def are_unique(rows: list[Row], known: Container[int], outputs: list[Form], size: int) -> bool:
    """Whether cvc5 shows that `rows` and the `known` variables leave each of `outputs` one value."""
    short = Abbreviations(known)
    query = two_witnesses(list(map(short.row, rows)), (), list(map(short.form, outputs)), size)
    if all(row.a == row.b == row.c for row in rows):
        return not bits_can_differ([row.a for row in query.rows], query.some_nonzero)
    return ask(query).impossible


def has_no_root(n: int) -> bool:
    return ask(Query([Row({1: 1}, {1: 1}, {ONE: n})])).impossible


def is_never_zero(form: Form, rows: list[Row], size: int, non_squares: list[tuple[Form, Form, int]]) -> bool:
    """Whether cvc5 shows that `form` is not 0 in any solution of `rows`.

    For each `(x, y, n)` of `non_squares`, cvc5 first shows that `n` has no square root. It is then told that
    `(x·y)² ≠ n`, which it would not think of.
    """
    short = Abbreviations(range(size))
    query = Query([*map(short.row, rows), Row({}, {}, short.form(form))])
    for product, (x, y, n) in enumerate(non_squares, size):
        if has_no_root(n):
            query.rows.append(Row(short.form(x), short.form(y), {product: 1}))
            query.broken.append(Row({product: 1}, {product: 1}, {ONE: n}))
    return ask(query).impossible
