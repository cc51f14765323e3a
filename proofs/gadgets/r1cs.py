"""Constraint systems over the circuits' field, and what it means for a witness to satisfy one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

P = 0x73EDA753299D7D483339D80809A1D80553BDA402FFFE5BFEFFFFFFFF00000001

# The variable whose value is always 1.
ONE = 0

# The rule that a system's lookups stand for.
LOOKUP_RULE = "every lookup is in its table"

# A linear combination: the coefficient of each variable, which is never 0.
Form = dict[int, int]
Witness = Sequence[int] | Mapping[int, int]


def combine(*scaled: tuple[int, Form]) -> Form:
    """Returns the sum of the forms, each times its factor."""
    total: Form = {}
    for factor, form in scaled:
        for variable, coefficient in form.items():
            total[variable] = (total.get(variable, 0) + factor * coefficient) % P
    return {variable: coefficient for variable, coefficient in total.items() if coefficient}


def constant(form: Form) -> int | None:
    """Returns the form's value, if it has no variable."""
    return form.get(ONE, 0) if form.keys() <= {ONE} else None


def signed(value: int) -> int:
    """Returns the integer nearest to 0 that stands for a field element."""
    return value - P if value > P // 2 else value


def evaluate(form: Form, witness: Witness) -> int:
    return sum(coefficient * witness[variable] for variable, coefficient in form.items()) % P


def variables(forms: Iterable[Form]) -> set[int]:
    return {variable for form in forms for variable in form} - {ONE}


@dataclass(frozen=True)
class Row:
    """The constraint `a · b = c`. A row that only defines a product has no rule."""

    a: Form
    b: Form
    c: Form
    rule: str | None = None

    @property
    def forms(self) -> tuple[Form, Form, Form]:
        return self.a, self.b, self.c

    def rewritten(self, rewrite: Callable[[Form], Form]) -> "Row":
        return Row(rewrite(self.a), rewrite(self.b), rewrite(self.c), self.rule)

    def equation(self) -> Form | None:
        """Returns the form that the row makes 0, if a factor is constant."""
        for factor, other in ((constant(self.a), self.b), (constant(self.b), self.a)):
            if factor is not None:
                return combine((factor, other), (-1, self.c))
        return None

    def holds(self, witness: Witness) -> bool:
        return evaluate(self.a, witness) * evaluate(self.b, witness) % P == evaluate(self.c, witness)


@dataclass(frozen=True)
class Lookup:
    """The assumption that `fields` equal one row of a table."""

    table: int
    fields: list[Form]


@dataclass(frozen=True)
class System:
    """Constraints and lookups over the variables from 1 to `size - 1`."""

    size: int
    rows: list[Row]
    lookups: list[Lookup] = field(default_factory=list)
    tables: dict[int, list[list[Form]]] = field(default_factory=dict)

    def rules(self) -> list[str]:
        named = {row.rule for row in self.rows if row.rule}
        return sorted(named | {LOOKUP_RULE} if self.lookups else named)

    def without(self, rule: str) -> "System":
        rows = [row for row in self.rows if row.rule != rule]
        return replace(self, rows=rows, lookups=[] if rule == LOOKUP_RULE else self.lookups)

    def holds(self, witness: Witness) -> bool:
        def values(forms: list[Form]) -> tuple[int, ...]:
            return tuple(evaluate(form, witness) for form in forms)

        if witness[ONE] != 1 or not all(row.holds(witness) for row in self.rows):
            return False
        tables = {table: set(map(values, rows)) for table, rows in self.tables.items()}
        return all(values(lookup.fields) in tables[lookup.table] for lookup in self.lookups)
