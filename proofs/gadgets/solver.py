"""Asks cvc5 whether constraints have a solution in the field.

cvc5's finite fields ignore its resource limit while they compute a Gröbner basis. So each query runs in a
child process with a limit on its CPU time, which the machine's load hardly affects.
"""

import functools
import importlib
import resource
import subprocess
import sys
from dataclasses import dataclass, field

from r1cs import ONE, Form, P, Row, signed, variables

CPU_SECONDS = 5


@dataclass(frozen=True)
class Query:
    """Every row holds, no row of `broken` holds, and some form of `some_nonzero` is not 0, if it has any."""

    rows: list[Row]
    broken: list[Row] = field(default_factory=list)
    some_nonzero: list[Form] = field(default_factory=list)


@dataclass(frozen=True)
class Answer:
    """A query that ran out of time is not `impossible`, and has no `solution` either."""

    impossible: bool = False
    solution: dict[int, int] | None = None


def ask(query: Query) -> Answer:
    forms = [form for row in query.rows + query.broken for form in row.forms] + query.some_nonzero
    # Numbering the variables afresh lets equal queries share one run.
    order = sorted(variables(forms))
    names = {variable: f"x{index}" for index, variable in enumerate(order)}

    def term(form: Form) -> str:
        parts = [
            f"(as ff{signed(factor)} F)" if v == ONE else f"(ff.mul (as ff{signed(factor)} F) {names[v]})"
            for v, factor in sorted(form.items())
        ]
        return f"(ff.add {' '.join(parts)})" if len(parts) > 1 else "".join(parts) or "(as ff0 F)"

    def holds(row: Row) -> str:
        return f"(= (ff.mul {term(row.a)} {term(row.b)}) {term(row.c)})"

    facts = [*map(holds, query.rows), *(f"(not {holds(row)})" for row in query.broken)]
    if query.some_nonzero:
        facts.append(f"(not (and true {' '.join(f'(= {term(f)} {term({})})' for f in query.some_nonzero)}))")
    lines = [f"(set-logic QF_FF) (define-sort F () (_ FiniteField {P}))"]
    lines += [f"(declare-const {name} F)" for name in names.values()]
    lines += [f"(assert {fact})" for fact in facts]

    # `split` is made for sums of bits. Only `gb` finds that a polynomial has no root.
    has_bits = sum(row.a == row.b == row.c for row in query.rows) > 2
    verdict, *values = run("\n".join(lines), "split" if has_bits else "gb")
    if verdict == "sat":
        return Answer(solution={ONE: 1, **{v: int(x) % P for v, x in zip(order, values, strict=True)}})
    return Answer(impossible=verdict == "unsat")


def bits_can_differ(bits: list[Form], differences: list[Form]) -> bool:
    """False if cvc5 shows that every difference is 0 whenever each form of `bits` is 0 or 1.

    The question is linear, and is put over the integers modulo `P`, where cvc5 answers it far sooner.
    """
    names = {variable: f"x{index}" for index, variable in enumerate(sorted(variables(bits + differences)))}

    def residue(form: Form) -> str:
        terms = [
            f"(* {integer(factor)} {'1' if v == ONE else names[v]})" for v, factor in sorted(form.items())
        ]
        return f"(mod (+ 0 0 {' '.join(terms)}) {P})"

    def integer(factor: int) -> str:
        return str(factor) if signed(factor) > 0 else f"(- {P - factor})"

    lines = ["(set-logic QF_LIA)"]
    for variable, name in names.items():
        most = 1 if {variable: 1} in bits else P - 1
        lines.append(f"(declare-const {name} Int) (assert (<= 0 {name} {most}))")
    lines += [f"(assert (<= {residue(form)} 1))" for form in bits]
    lines.append(f"(assert (not (and true {' '.join(f'(= {residue(form)} 0)' for form in differences)})))")
    return run("\n".join(lines), "integers") != ["unsat"]


@functools.cache
def run(script: str, method: str) -> list[str]:
    command = [sys.executable, __file__, method]
    child = subprocess.run(command, input=script, stdout=subprocess.PIPE, text=True, check=False)
    if child.returncode > 0:
        raise RuntimeError("cvc5 failed")
    return child.stdout.split() if child.returncode == 0 else ["unknown"]


def solve(script: str, method: str) -> None:
    """Prints the verdict, and the value of each variable if it is `sat`."""
    # The package has no types, and only `check` installs it.
    cvc5 = importlib.import_module("cvc5")

    # At a hard limit the kernel kills the process, and writes no core file.
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    solver = cvc5.Solver(cvc5.TermManager())
    if method != "integers":
        solver.setOption("ff-solver", method)
    solver.setOption("produce-models", "true")
    parser = cvc5.InputParser(solver)
    parser.setStringInput(cvc5.InputLanguage.SMT_LIB_2_6, script, "query")
    symbols = parser.getSymbolManager()
    while not (command := parser.nextCommand()).isNull():
        if error := command.invoke(solver, symbols):
            raise RuntimeError(error)
    result = solver.checkSat()
    if result.isSat() and method != "integers":
        print("sat", *(solver.getValue(name).getFiniteFieldValue() for name in symbols.getDeclaredTerms()))
    else:
        print("unsat" if result.isUnsat() else "unknown")


if __name__ == "__main__":
    solve(sys.stdin.read(), sys.argv[1])
