"""Has cvc5 show that the map to the curve allows one `x`, and that its `y` is not 0.

The two candidates for `x` have `y²` in the ratio `Z·r²`, and `Z` is no square. So only one is on the curve.
"""

from queries import Abbreviations, has_no_root, is_never_zero, twin, two_witnesses
from r1cs import ONE, Form, P, Row, System, combine
from solver import ask

CANDIDATES_RULE = "x is one of the two candidates"
IMAGE_RULE = "the image is on the curve"
MONTGOMERY_A = 40962
Z = 7


class Map:
    """The rows of one map, without those that fix the sign of `y`. Any other rows prove nothing."""

    def __init__(self, rows: list[Row], size: int) -> None:
        self.rows, self.size = rows, size
        self.r, self.x, self.y = rows[0].a, rows[-1].b, rows[-2].a

    @classmethod
    def around(cls, system: System, index: int) -> "Map | None":
        """Returns the map whose rule about the candidates is the last one up to the row `index`."""
        rows = system.rows
        start = next((i for i in range(index, 3, -1) if rows[i].rule == CANDIDATES_RULE), len(rows))
        end = next((i for i in range(start, len(rows)) if rows[i].rule == IMAGE_RULE), None)
        return cls(rows[start - 4 : start + 1] + rows[end - 1 : end + 1], system.size) if end else None

    def keeps_from_zero(self, form: Form, factor: Form) -> bool:
        """Whether `form · factor` is never 0. The curve's `x² + A·x + 1` has no root."""
        product, root = {self.size: 1}, combine((2, self.x), (MONTGOMERY_A, {ONE: 1}))
        rows = [*self.rows, Row(form, factor, product)]
        return is_never_zero(product, rows, self.size + 1, [(root, {ONE: 1}, (MONTGOMERY_A**2 - 4) % P)])

    def has_one_x(self, known: set[int]) -> bool:
        if not (has_no_root(Z) and self.keeps_from_zero(self.y, self.r)):
            return False
        short = Abbreviations(known)
        rows = list(map(short.row, self.rows))
        r, x, y = map(short.form, (self.r, self.x, self.y))
        query = two_witnesses(rows, (), [x], self.size)
        # As r·y is not 0 in either witness, the other's y can be divided by it.
        sides = [(r, y), (twin(r, (), self.size), twin(y, (), self.size))]
        for new, (own, other) in ((2 * self.size, sides), (2 * self.size + 2, sides[::-1])):
            product, ratio = {new: 1}, {new + 1: 1}
            query.rows.extend([Row(*own, product), Row(ratio, product, other[1])])
            query.broken.append(Row(ratio, ratio, {ONE: Z}))
        return ask(query).impossible
