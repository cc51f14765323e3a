"""Checks every claim against the circuits in a folder: `verify.py FOLDER [PATTERN]`."""

import sys
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from claims import CLAIMS, Claim
from counterexamples import has_counterexample
from exported import Exported, load
from propagation import Propagation


def faults(name: str, circuit: Exported, claim: Claim) -> Iterator[str]:
    inputs = {variable for variable, hint in circuit.hints.items() if hint in claim.inputs}
    system, outputs = circuit.system, claim.outputs.of(circuit)
    if not outputs:
        yield "it has no outputs"
    propagation = Propagation(system, inputs, claim.assumed)
    if left := propagation.undetermined(outputs):
        hints = dict.fromkeys(hint for v, hint in circuit.hints.items() if v not in propagation.known)
        yield f"{len(left)} outputs are not shown to be unique; the undetermined hints are {list(hints)}"
        return
    assuming = " under assumptions" if claim.assumed else ""
    print(f"{name}: {len(system.rows)} rows leave {claim.outputs.value} one value{assuming}", flush=True)

    for rule in system.rules() if claim.removed is None else claim.removed:
        weaker = Propagation(system.without(rule), inputs, claim.assumed)
        if rule in claim.only_refuse:
            verdict, is_met = "still unique", not weaker.undetermined(outputs)
        elif not weaker.propagate(outputs):
            verdict, is_met = "outputs that propagation cannot determine", False
        elif rule in claim.undecided:
            verdict, is_met = f"undecided, because {claim.undecided[rule]}", True
        else:
            verdict = "a counterexample"
            is_met = has_counterexample(circuit, weaker.system, inputs, outputs, claim.corner)
        if is_met:
            print(f'    without "{rule}": {verdict}', flush=True)
        else:
            yield f'without "{rule}", expected {verdict}'


def main(folder: str, pattern: str = "*") -> int:
    paths = sorted(Path(folder).glob("*.json"))
    unmatched = [claim for claim in CLAIMS if not any(fnmatch(path.stem, claim.files) for path in paths)]
    errors = [f"{claim.files}: no such circuit was exported" for claim in unmatched]
    for path in (path for path in paths if fnmatch(path.stem, pattern)):
        circuit, claims = load(path), [claim for claim in CLAIMS if fnmatch(path.stem, claim.files)]
        if not claims:
            errors.append(f"{path.stem}: claims.py has no claim about it")
        errors += [f"{path.stem}: {fault}" for claim in claims for fault in faults(path.stem, circuit, claim)]
    for error in errors:
        print(f"error: {error}", file=sys.stderr)
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
