"""Finds the variables on which any two witnesses with the same inputs agree, which are called *known*.

- If `a · b = c`, and `a` and `b` are known, then `c` is.
- If `a · b = c`, and `a` and `c` are known, and `a` is never 0, then `b` is known.
- If a known form has one unknown variable, or its unknown variables are digits that cannot wrap around the
  field, then they are known.
- If a table is known, and its first column is distinct constants, then a lookup's first field determines
  the others.

`lemmas.py` says which other rows are put to cvc5, and `sides.py` decides a bit by its range checks.
"""

import heapq
from collections.abc import Collection, Iterable

import lemmas
from queries import are_unique
from r1cs import ONE, Form, Lookup, Row, System, constant, variables
from ranges import Ranges, is_injective
from sides import has_one_side

# cvc5 gets a whole system only if it has at most this many rows.
MAX_SOLVED_ROWS = 40


class Propagation:
    """`assumed` names the divisions whose denominators are taken, without proof, never to be 0."""

    def __init__(self, system: System, inputs: Iterable[int], assumed: Collection[str] = ()) -> None:
        self.system, self.assumed, self.ranges = system, assumed, Ranges(system)
        self.known = {ONE, *inputs}
        equations = [Row({}, {}, equation) for equation in self.ranges.equations]
        self.facts: list[Row | Lookup] = [*system.rows, *equations, *system.lookups]
        self.keyed = {
            table: variables(cells(rows)) for table, rows in system.tables.items() if is_keyed(rows)
        }
        self.watchers: dict[int, list[int]] = {}
        for index, fact in enumerate(self.facts):
            if isinstance(fact, Row):
                watched = variables(fact.forms)
            else:
                watched = variables(fact.fields) | self.keyed.get(fact.table, set())
            for variable in watched:
                self.watchers.setdefault(variable, []).append(index)
        self.queue = list(range(len(self.facts)))
        self.queued = set(self.queue)

    def undetermined(self, outputs: list[Form]) -> list[Form]:
        """Returns the outputs that neither propagation, nor cvc5 after it, shows to be unique."""
        left, rows = self.propagate(outputs), self.system.rows
        if left and len(rows) <= MAX_SOLVED_ROWS and are_unique(rows, self.known, left, self.system.size):
            return []
        return left

    def propagate(self, outputs: list[Form]) -> list[Form]:
        """Applies the rules until `outputs` are known or no rule applies. Returns the unknown outputs."""
        while True:
            while self.queue:
                index = heapq.heappop(self.queue)
                self.queued.remove(index)
                self.examine(index)
            left = [form for form in outputs if not self.is_known(form)]
            if not left or not self.decide_bits():
                return left

    def is_known(self, form: Form) -> bool:
        return form.keys() <= self.known

    def learn(self, learnt: Iterable[int]) -> None:
        for variable in learnt:
            self.known.add(variable)
            for index in set(self.watchers.get(variable, ())) - self.queued:
                self.queued.add(index)
                heapq.heappush(self.queue, index)

    def learn_from(self, form: Form) -> None:
        """Takes in that `form` has the same value in both witnesses."""
        unknown = {variable: factor for variable, factor in form.items() if variable not in self.known}
        if len(unknown) == 1 or is_injective(unknown, self.ranges.all):
            self.learn(unknown)

    def examine(self, index: int) -> None:
        fact = self.facts[index]
        if isinstance(fact, Lookup):
            if fact.table in self.keyed and self.keyed[fact.table] <= self.known:
                for field in fact.fields if self.is_known(fact.fields[0]) else ():
                    self.learn_from(field)
        elif self.is_known(fact.a) and self.is_known(fact.b):
            if fact.rule and not self.is_known(fact.c):
                self.learn_from(lemmas.picked_candidate(self.system, index, self.known))
            self.learn_from(fact.c)
        elif self.is_known(fact.a) and self.is_known(fact.c):
            # A product that is a constant other than 0 has no factor of 0.
            divides = constant(fact.c) or fact.rule in self.assumed or lemmas.divides(self.system, index)
            if divides or lemmas.tests_for_zero(self.system, index, self.known):
                self.learn_from(fact.b)

    def decide_bits(self) -> bool:
        """Tries the bits that are no digits of a known sum. Returns whether any became known."""
        before, rows = len(self.known), self.system.rows
        for run in lemmas.choices_of_a_case(rows, self.known):
            unknown = sorted(variables(row.a for row in run) - self.known)
            if are_unique(run, self.known, [{variable: 1} for variable in unknown], self.system.size):
                self.learn(unknown)
        selectors = {
            max(row.b) for row in rows if row.rule is None and len(row.b) == 1 and self.is_known(row.a)
        }
        for bit in sorted(selectors - self.known):
            if self.ranges.stated.get(bit) == (0, 1):
                uses = [rows[index] for index in self.watchers[bit] if index < len(rows)]
                if has_one_side(bit, uses, self.ranges, self.known):
                    self.learn([bit])
        return len(self.known) > before


def cells(rows: list[list[Form]]) -> Iterable[Form]:
    return (field for row in rows for field in row)


def is_keyed(rows: list[list[Form]]) -> bool:
    """Whether a table's first column is made of distinct constants."""
    keys = {constant(row[0]) for row in rows}
    return None not in keys and len(keys) == len(rows)
