"""Each rule of propagation, on a system that it proves and on under-constrained ones that it must not."""

import unittest
from unittest import mock

import solver
from counterexamples import is_counterexample
from propagation import Propagation
from queries import has_no_root
from r1cs import LOOKUP_RULE, ONE, Form, Lookup, P, Row, System
from second_round import FRACTION_RULE, SUM_RULE, first_round

# In each system, the variable X is the input and Y is the output.
X, Y, U, V, W = 1, 2, 3, 4, 5
HALF = pow(2, -1, P)
ZERO_RULE = "what is said to be zero is zero"


def form(*terms: int | tuple[int, int]) -> Form:
    """Adds up variables, and pairs of a coefficient and a variable."""
    pairs = [(1, term) if isinstance(term, int) else term for term in terms]
    return {variable: factor % P for factor, variable in pairs}


def bit(*terms: int | tuple[int, int]) -> Row:
    return Row(form(*terms), form(*terms), form(*terms), "a bit")


def zero(*terms: int | tuple[int, int]) -> Row:
    return Row({}, {}, form(*terms))


def system(*rows: Row, below: dict[int, int] | None = None, fields: tuple[Form, ...] = ()) -> System:
    """Each variable of `below` is looked up in a table of that many integers, and `fields` in one of 16."""
    bounds = [(form(variable), bound) for variable, bound in (below or {}).items()]
    bounds += [(field, 16) for field in fields]
    tables = {bound: [[form((n, ONE)) if n else {}] for n in range(bound)] for _, bound in bounds}
    return System(6, list(rows), [Lookup(bound, [field]) for field, bound in bounds], tables)


class Rules(unittest.TestCase):
    def assert_unique(self, system: System) -> None:
        self.assertEqual(Propagation(system, [X]).propagate([form(Y)]), [])

    def assert_ambiguous(self, system: System, first: list[int], second: list[int]) -> None:
        """The two witnesses, which start at X, show that Y is not unique. The checker has to agree."""
        one, other = ([1, *(value % P for value in values), 0, 0, 0] for values in (first, second))
        self.assertTrue(is_counterexample(system, [X], [form(Y)], one, other))
        self.assertEqual(Propagation(system, [X]).undetermined([form(Y)]), [form(Y)])

    def test_a_product_is_known_but_not_a_root_or_two_summands(self) -> None:
        self.assert_unique(system(Row(form(X), form(X), form(Y))))
        self.assert_ambiguous(system(Row(form(Y), form(Y), form(X))), [4, 2], [4, -2])
        self.assert_ambiguous(system(Row(form(X), form(X), form(Y, U))), [1, 1, 0], [1, 0, 1])

    def test_a_quotient_is_known_unless_it_can_be_zero_over_zero(self) -> None:
        self.assert_unique(system(Row(form(X), form(Y), form(ONE))))
        self.assert_unique(system(Row(form(X), form(Y), form(X, ONE), "x from v")))
        self.assert_ambiguous(system(Row(form(X), form(Y), {})), [0, 1], [0, 2])
        self.assert_ambiguous(system(Row(form(X), form(Y), form((2, X)), "x from v")), [0, 1], [0, 2])

    def test_an_assumption_covers_only_its_own_rule(self) -> None:
        division = system(Row(form(X), form(Y), form(X), "a slope"))
        self.assertEqual(Propagation(division, [X], ["a slope"]).propagate([form(Y)]), [])
        self.assertEqual(Propagation(division, [X], ["another"]).propagate([form(Y)]), [form(Y)])

    def test_a_test_for_zero_needs_both_rows_and_not_just_its_name(self) -> None:
        rule = Row(form(X), form(Y), {}, ZERO_RULE)
        self.assert_unique(system(Row(form((-1, X)), form(U), form(Y, (-1, ONE))), rule))
        self.assert_ambiguous(system(Row(form(X, ONE), form(U), form(Y)), rule), [0, 0, 0], [0, 1, 1])

    def test_digits_are_known_unless_they_overlap_wrap_or_are_unbounded(self) -> None:
        self.assert_unique(system(bit(Y), bit(X, (-2, Y))))
        self.assert_ambiguous(system(bit(Y), bit(X, (-1, Y))), [1, 0], [1, 1])
        self.assert_ambiguous(system(bit(Y), zero(Y, (2, U), (-1, X))), [1, 1, 0], [1, 0, HALF])
        wrapping = system(zero(Y, (P // 2, U), (-1, X)), below={Y: 2, U: 3})
        self.assert_ambiguous(wrapping, [0, 0, 0], [0, 1, 2])

    def test_254_bits_are_known_and_255_are_not(self) -> None:
        for width in (254, 255):
            bits = range(Y, Y + width)
            rows = [*map(bit, bits), zero((-1, X), *((1 << i, v) for i, v in enumerate(bits)))]
            left = Propagation(System(Y + width, rows), [X]).undetermined([form(Y)])
            self.assertEqual(left, [] if width == 254 else [form(Y)])

    def test_a_short_limb_needs_both_its_lookups(self) -> None:
        total, plain, shifted = zero(Y, (8, U), (-1, X)), form(Y), form((2, Y))
        self.assert_unique(system(total, fields=(plain, shifted, form(U))))
        self.assert_ambiguous(system(total, fields=(plain, form(U))), [8, 8, 0], [8, 0, 1])
        halves = system(zero((2, Y), U, (-1, X)), below={U: 2}, fields=(shifted,))
        self.assert_ambiguous(halves, [1, HALF, 0], [1, 0, 1])

    def test_a_range_is_narrowed_by_exactly_what_an_equation_allows(self) -> None:
        def capped(most: int) -> System:
            rows = zero(Y, (-1, U)), zero(Y, V, (-most, ONE)), zero(Y, (4, W), (-1, X))
            return system(*rows, below={U: 16, V: 16, W: 16})

        self.assert_unique(capped(3))
        self.assert_ambiguous(capped(4), [4, 4, 4, 0, 0], [4, 0, 0, 4, 1])

    def test_a_lookup_is_a_function_only_of_distinct_keys_in_a_known_table(self) -> None:
        def table(key: int, value: Form) -> System:
            rows = [[form(ONE), form(ONE)], [form((key, ONE)), value]]
            return System(6, [], [Lookup(0, [form(X), form(Y)])], {0: rows})

        self.assert_unique(table(2, form(X)))
        self.assert_ambiguous(table(1, {}), [1, 1], [1, 0])
        self.assert_ambiguous(table(2, form(U)), [2, 5, 5], [2, 6, 6])

    def test_a_side_is_known_unless_both_distances_can_be_in_range(self) -> None:
        def sides(gap: int) -> System:
            # V is X - gap if Y is set, and otherwise -X.
            select = Row(form((2, X), (-gap, ONE)) if gap else form((2, X)), form(Y), form(U))
            return system(bit(Y), select, zero(U, (-1, X), (-1, V)), below={V: 16})

        self.assert_unique(sides(1))
        self.assert_ambiguous(sides(0), [0, 0, 0, 0], [0, 1, 0, 0])
        self.assert_ambiguous(sides(-30), [-15, 0, 0, 15], [-15, 1, 0, 15])

    def test_a_case_is_known_only_if_exactly_one_bit_is_set(self) -> None:
        second = bit(X, (-2, Y), (-3, U))
        self.assert_unique(system(bit(ONE, (-1, X), Y, (2, U)), second, bit(Y), bit(U)))
        self.assert_ambiguous(system(bit(Y), second, bit(Y), bit(U)), [3, 1, 0], [3, 0, 1])


class Solver(unittest.TestCase):
    def test_only_a_non_square_has_no_root(self) -> None:
        self.assertEqual([has_no_root(n) for n in (7, 4, P - 1)], [True, False, False])

    def test_a_solver_that_is_killed_proves_nothing(self) -> None:
        self.addCleanup(solver.run.cache_clear)
        with mock.patch("subprocess.run", return_value=mock.Mock(returncode=-9, stdout="unsat")):
            self.assertEqual(solver.ask(solver.Query([zero((11, ONE))])), solver.Answer())
            self.assertTrue(solver.bits_can_differ([form(X)], [{}]))


class Counterexamples(unittest.TestCase):
    def test_a_pair_has_to_share_inputs_differ_in_an_output_and_satisfy_everything(self) -> None:
        roots = system(Row(form(Y), form(Y), form(X)), below={U: 2})
        seconds = [[1, 4, P - 2, 1], [1, 9, 3, 0], [1, 4, 2, 1], [1, 4, 3, 0], [1, 4, P - 2, 2]]
        verdicts = [is_counterexample(roots, [X], [form(Y)], [1, 4, 2, 0], second) for second in seconds]
        self.assertEqual(verdicts, [True, False, False, False, False])


class SecondRound(unittest.TestCase):
    A, Z, LOOKED_UP, ROW, SHARE = range(3, 8)

    def read(self, field: int, *summed: int) -> System:
        """Reads a round that looks `field` up in a table of the kind 9, whose one row is 5."""
        start = self.Z, (-9, self.A)
        rows = [
            Row(form(self.LOOKED_UP), form(*start, (-1, field)), form(ONE), FRACTION_RULE),
            Row(form(self.ROW), form(*start, (-5, ONE)), form((-1, Y)), FRACTION_RULE),
            Row({}, {}, form(*summed), LOOKUP_RULE),
            Row(form(self.SHARE), form(ONE), {}, SUM_RULE),
        ]
        return first_round(rows, self.A)[0]

    def test_a_lookup_and_its_table_come_from_the_fractions(self) -> None:
        read = self.read(X, self.LOOKED_UP, self.ROW)
        self.assertEqual((read.lookups, read.tables), ([Lookup(9, [form(X)])], {9: [[form((5, ONE))]]}))

    def test_a_lookup_outside_the_sum_is_refused(self) -> None:
        with self.assertRaisesRegex(ValueError, "in no sum"):
            self.read(X, self.ROW)


if __name__ == "__main__":
    unittest.main()
