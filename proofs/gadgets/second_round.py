"""Reads a circuit's lookups, tables and terms out of the constraints of its second round.

Each fraction is `weight / (z - x1 - a·kind - a²·x2 - …)`, for the challenges `a` and `z`. This file expands
each denominator to find its tuple, and refuses a second round of any other shape.
See docs/protocol-2.md#terms.
"""

from dataclasses import dataclass

from r1cs import LOOKUP_RULE, ONE, Form, Lookup, P, Row, System, combine, constant, variables

FRACTION_RULE = "a fraction is its weight over its denominator"
SUM_RULE = "the sum is the public one"

# The coefficient of each power of `a`, as a form in the first round's variables and `z`.
Polynomial = dict[int, Form]


@dataclass(frozen=True)
class Fraction:
    weight: Form
    kind: int
    fields: list[Form]


def require(condition: bool, fault: str) -> None:
    if not condition:
        raise ValueError(f"the second round has an unknown shape: {fault}")


class Reader:
    """Follows the second round's rows. Its variables begin with `a` and `z`."""

    def __init__(self, a: int) -> None:
        self.a, self.z = a, a + 1
        self.polynomials: dict[int, Polynomial] = {a: {1: {ONE: 1}}}
        self.fractions: dict[int, Fraction] = {}
        self.subtotals: dict[int, Form] = {}
        self.sums: dict[str, list[Fraction]] = {LOOKUP_RULE: []}

    def read(self, row: Row) -> None:
        if row.rule == FRACTION_RULE:
            self.read_fraction(row)
        elif row.rule == LOOKUP_RULE:
            require(not row.a, "the lookups' sum is not 0")
            self.sums[LOOKUP_RULE] = self.take_summands(row.c)
        elif row.rule == SUM_RULE:
            require(row.b == {ONE: 1} and list(row.a.values()) == [1], "the epoch's sum is not public")
            self.sums[SUM_RULE] = self.take_summands(row.c)
        else:
            self.read_definition(row)

    def read_definition(self, row: Row) -> None:
        new = max(row.c)
        rest = {variable: factor for variable, factor in row.c.items() if variable != new}
        is_new = new > self.z and not any(new in made for made in (self.polynomials, self.subtotals))
        require(row.rule is None and is_new and new not in self.fractions, "a row defines nothing")
        require(row.c[new] == (1 if row.a else P - 1), "a definition is scaled")
        if not row.a:
            self.subtotals[new] = rest
            return
        factor, power = self.expand(row.a), self.expand(row.b)
        require(list(power.values()) == [{ONE: 1}], "a factor is not a power of a")
        product = {degree + max(power): form for degree, form in factor.items()}
        for degree, form in self.expand(rest).items():
            product[degree] = combine((1, product.get(degree, {})), (-1, form))
        self.polynomials[new] = product

    def read_fraction(self, row: Row) -> None:
        folded = {degree: combine((-1, form)) for degree, form in self.expand(row.b).items()}
        require(folded[0].pop(self.z, 0) == P - 1, "a denominator lacks z")
        kind = constant(folded.pop(1))
        fields = [folded.get(degree, {}) for degree in [0, *range(2, max(folded) + 1)]]
        require(all(v < self.a for v in variables([row.c, *fields])), "a term has a late variable")
        require(kind is not None and list(row.a.values()) == [1], "a fraction is malformed")
        self.fractions[max(row.a)] = Fraction(row.c, kind or 0, fields)

    def expand(self, form: Form) -> Polynomial:
        parts: dict[int, list[tuple[int, Form]]] = {}
        for variable, factor in form.items():
            is_plain = variable < self.a or variable == self.z
            for degree, part in ({0: {variable: 1}} if is_plain else self.polynomials[variable]).items():
                parts.setdefault(degree, []).append((factor, part))
        return {degree: combine(*scaled) for degree, scaled in parts.items()}

    def take_summands(self, total: Form) -> list[Fraction]:
        """Returns the fractions that `total` adds up. None of them can be taken again."""
        summands, pending = [], list(total.items())
        while pending:
            variable, factor = pending.pop()
            require(factor == 1, "a sum scales a fraction")
            if variable in self.subtotals:
                pending.extend(self.subtotals.pop(variable).items())
            else:
                summands.append(self.fractions.pop(variable))
        return summands


def first_round(rows: list[Row], a: int) -> tuple[System, list[Form]]:
    """Returns the first round with its lookups, and every weight and field of the epoch's terms."""
    reader, first = Reader(a), []
    for row in rows:
        if max(variables(row.forms), default=ONE) < a:
            first.append(row)
        else:
            reader.read(row)
    require(not reader.fractions, "a fraction is in no sum")

    # Folding cannot tell a tuple from the same tuple with zeros after it.
    widths: dict[int, int] = {}
    for fraction in reader.sums[LOOKUP_RULE]:
        widths[fraction.kind] = max(widths.get(fraction.kind, 0), len(fraction.fields))
    system = System(a, first, tables={kind: [] for kind in widths})
    for fraction in reader.sums[LOOKUP_RULE]:
        fields = fraction.fields + [{}] * (widths[fraction.kind] - len(fraction.fields))
        if fraction.weight == {ONE: 1}:
            system.lookups.append(Lookup(fraction.kind, fields))
        else:
            system.tables[fraction.kind].append(fields)
    return system, [form for term in reader.sums[SUM_RULE] for form in (term.weight, *term.fields)]
