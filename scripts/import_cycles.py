"""Fail if the source files of a crate import one another in a circle.

Usage: import_cycles.py [CRATE_FOLDER...]

A file imports another if its code names an item that the other defines. A re-export is followed to the
definition, and is not itself an import. Comments and unit tests do not count. Two folders are in a circle,
too, if files in each import files in the other.

This reads text and does not compile it. So it does not see a call of a method from another file's `impl`.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Name = tuple[str, ...]
"""A path from the crate's root, such as ("verifier", "epoch")."""

NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|\b[bc]?r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL
)
USE = re.compile(r"\b(pub(?:\([^)]*\))? )?use ([^;]+);")
ITEM = re.compile(r"^pub\S* (?:\w+ )*?(?:struct|enum|trait|type|const(?! fn)|static|fn) (\w+)", re.MULTILINE)
PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)+")


@dataclass
class Module:
    imported: dict[str, Name] = field(default_factory=dict)
    """What each `use` brings in, under its local name."""
    named: set[Name] = field(default_factory=set)
    """Every path that the code names."""
    globs: list[Name] = field(default_factory=list)
    """The modules that are imported with `*`."""
    items: set[str] = field(default_factory=set)
    """The public items that the code defines."""


def leaves(tree: str) -> Iterator[tuple[str, Name]]:
    """The local name and the path of each item of a `use` tree."""
    prefixes: list[Name] = [()]
    for text, mark in re.findall(r"([^{},]*)([{},])", tree + ","):
        written, _, alias = text.strip().partition(" as ")
        path = prefixes[-1] + tuple(part for part in written.split("::") if part)
        if mark == "{":
            prefixes.append(path)
        elif written:
            path = path[:-1] if path[-1] == "self" else path
            yield alias or path[-1], path
        if mark == "}":
            prefixes.pop()


def parse(source: str) -> Module:
    code = NOT_CODE.sub("", source).split("#[cfg(test)]\nmod tests {")[0]
    body = USE.sub("", code)
    module = Module(named={tuple(path.split("::")) for path in PATH.findall(body)})
    module.items.update(ITEM.findall(body))
    for public, tree in USE.findall(code):
        for local, path in leaves(tree):
            module.imported[local] = path
            if local == "*":
                module.globs.append(path[:-1])
            if not public or re.search(rf"(?<!mod )\b{re.escape(local)}\b", body):
                module.named.add(path)
    return module


def definer(crate: dict[Name, Module], place: Name, path: Name) -> Name | None:
    """The module that defines `path`, as it is written in `place`. None if another crate does."""
    for position, part in enumerate(path):
        imported = crate.get(place, Module()).imported.get(part)
        if part == "crate":
            place = ()
        elif part == "super":
            place = place[:-1]
        elif (*place, part) in crate:
            place = (*place, part)
        elif imported and imported[0] != part:
            return definer(crate, place, imported + path[position + 1 :])
        elif part != "self":
            return place if position else None
    return place


def imports(source: Path) -> dict[tuple[Name, Name], set[str]]:
    """For each pair of modules, the names that the first takes from the second."""
    root = source / "lib.rs" if (source / "lib.rs").exists() else source / "main.rs"
    if not root.exists():
        sys.exit(f"error: {source} has neither lib.rs nor main.rs")
    crate: dict[Name, Module] = {}
    for file in sorted(source.rglob("*.rs")):
        parts = file.relative_to(source).with_suffix("").parts
        # Beside a library, `main.rs` is another crate.
        if file == root or (parts != ("main",) and "tests" not in parts):
            name = parts[:-1] if file == root or parts[-1] == "mod" else parts
            crate[name] = parse(file.read_text(encoding="utf-8"))
    for name, module in crate.items():
        for glob in module.globs:
            target = definer(crate, name, glob)
            if target is not None and target in crate:
                for item in crate[target].items - module.items:
                    module.imported.setdefault(item, ("crate", *target, item))
    found: dict[tuple[Name, Name], set[str]] = {}
    for name, module in crate.items():
        for path in module.named:
            target = definer(crate, name, path)
            if target is not None and target != name:
                found.setdefault((name, target), set()).add(path[-1])
    return found


def circles(source: Path) -> Iterator[str]:
    """Describes circles until no more are left once one import of each is ignored."""
    graph: dict[Name, dict[Name, set[str]]] = {}
    for (user, used), names in sorted(imports(source).items()):
        # Each is named down to the level at which the two differ: a file, or a whole folder.
        shared = next((i for i, (a, b) in enumerate(zip(user, used, strict=False)) if a != b), None)
        depth = 1 + (min(len(user), len(used)) if shared is None else shared)
        # A folder's own file (`mod.rs`) is one more member of the folder.
        first, second = ((*name, "(self)")[:depth] for name in (user, used))
        graph.setdefault(first, {}).setdefault(second, set()).update(names)
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as error:
            circle = error.args[1][::-1]
        steps = list(zip(circle, circle[1:], strict=False))
        yield "".join(f"{'::'.join(a)} -[{', '.join(sorted(graph[a][b])[:4])}]-> " for a, b in steps) + "..."
        user, used = min(steps, key=lambda step: len(graph[step[0]][step[1]]))
        del graph[user][used]


def main(folders: list[str]) -> int:
    if not folders:
        manifests = subprocess.check_output(["git", "ls-files", "*Cargo.toml"], text=True)
        folders = [str(Path(manifest).parent) for manifest in manifests.splitlines()]
    found = [f"{folder}: {circle}" for folder in folders for circle in circles(Path(folder, "src"))]
    for line in found:
        print(line)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
