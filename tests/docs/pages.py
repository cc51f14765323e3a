"""The pages of the manual, and the blocks of commands in them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
FENCE = re.compile(
    r"^(?P<indent> *)(?P<fence>```+|~~~+)(?P<language>[^\n]*)\n(?P<text>.*?)^ *(?P=fence)$", re.M | re.S
)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def names():
    """Every Markdown file of the project's own."""
    for folder, inner, files in os.walk(REPOSITORY):
        inner[:] = sorted(name for name in inner if name[0] != "." and name not in ("target", "node_modules"))
        for file in sorted(files):
            if file.endswith(".md"):
                yield str(Path(folder, file).relative_to(REPOSITORY))


def parse(page, markdown):
    return [
        Block(
            page,
            markdown.count("\n", 0, found.start()) + 1,
            found["language"].strip(),
            re.sub(f"(?m)^{found['indent']}", "", found["text"]),
        )
        for found in FENCE.finditer(markdown)
    ]


class Page:
    """A page, which knows the `sh` blocks that have not been run."""

    def __init__(self, name):
        self.blocks = parse(name, (REPOSITORY / name).read_text())
        self.unrun = [block for block in self.blocks if block.language == "sh"]

    def block(self, words, language="sh"):
        """The one block that has these words."""
        found = [block for block in self.blocks if block.language == language and words in block.text]
        assert len(found) == 1, f"{len(found)} blocks have {words!r}"
        return found[0]

    def has_run(self, block):
        self.unrun = [other for other in self.unrun if other != block]
