"""The ranges of integers that a system's bits and lookups confine its variables to."""

from r1cs import ONE, Form, P, System, combine, constant, signed

# The least and greatest of the integers, one of which is congruent to the variable in every witness.
Range = tuple[int, int]


def span(form: Form, ranges: dict[int, Range]) -> Range:
    """Returns the range of a form, all of whose variables have one."""
    low = high = 0
    for variable, coefficient in form.items():
        ends = [signed(coefficient) * end for end in ranges[variable]]
        low, high = low + min(ends), high + max(ends)
    return low, high


def cannot_be_zero(form: Form, ranges: dict[int, Range]) -> bool:
    low, high = span(form, ranges)
    return (low - 1) // P == high // P


def is_injective(form: Form, ranges: dict[int, Range]) -> bool:
    """Whether the form's value leaves its variables one value each, as a number does its digits.

    Each coefficient has to exceed all that the smaller terms can differ by, and the total must not wrap.
    """
    if not form.keys() <= ranges.keys():
        return False
    reach = 0
    for weight, variable in sorted((abs(signed(factor)), variable) for variable, factor in form.items()):
        if weight <= reach:
            return False
        reach += weight * (ranges[variable][1] - ranges[variable][0])
    return reach < P


class Ranges:
    """A system's linear equations, and its variables' ranges.

    A form that has to be a bit gets a variable of its own, after those of the system, and an equation.
    """

    def __init__(self, system: System) -> None:
        self.equations: list[Form] = []
        # The ranges that a bit's row or a lookup states outright.
        self.stated: dict[int, Range] = {ONE: (1, 1)}
        for index, row in enumerate(system.rows):
            if (equation := row.equation()) is not None:
                self.equations.append(equation)
            elif row.a == row.b == row.c and list(row.a.values()) == [1]:
                self.stated[max(row.a)] = (0, 1)
            elif row.a == row.b == row.c:
                self.stated[system.size + index] = (0, 1)
                self.equations.append(row.a | {system.size + index: P - 1})
        self.read_lookups(system)
        self.all = dict(self.stated)
        for equation in self.equations:
            self.narrow(equation)

    def read_lookups(self, system: System) -> None:
        greatest = {}
        for table, rows in system.tables.items():
            keys = [constant(row[0]) for row in rows]
            if keys and None not in keys:
                greatest[table] = max(key or 0 for key in keys)
        multiples = [
            (factor, variable, greatest[lookup.table])
            for lookup in system.lookups
            if lookup.table in greatest and len(lookup.fields[0]) == 1 and ONE not in lookup.fields[0]
            for variable, factor in lookup.fields[0].items()
        ]
        for factor, variable, most in sorted(multiples):
            high = self.stated.get(variable, (0, P - 1))[1]
            # A multiple that can wrap around says nothing: twice a half is 1.
            if factor * high < P:
                self.stated[variable] = (0, min(high, most // factor))

    def narrow(self, equation: Form) -> None:
        """Bounds each variable that the equation gives as a sum of bounded ones."""
        for variable in equation.keys() - self.stated.keys():
            if equation[variable] not in (1, P - 1) or not equation.keys() - {variable} <= self.all.keys():
                continue
            low, high = span(combine((-equation[variable], equation), (1, {variable: 1})), self.all)
            old_low, old_high = self.all.get(variable, (low, high))
            # Within less than P integers, both ranges speak of the same one.
            if max(high, old_high) - min(low, old_low) < P:
                self.all[variable] = (max(low, old_low), min(high, old_high))
