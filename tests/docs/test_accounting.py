"""No block of commands goes without a test."""

import importlib
from pathlib import Path

import pages
from pages import REPOSITORY, Page

# Pages whose blocks another suite runs: its file, and the words with which it takes all of them.
ELSEWHERE = {"docs/tutorial.md": ("sdk/tests/test_docs.py", '"".join(blocks("tutorial.md", "sh"))')}
LANGUAGES = {"sh", "text", "csv", "json", "toml", "js", "ts", "python", "rust", "nginx"}


def test_every_page_with_commands_has_one_test():
    modules = [importlib.import_module(file.stem) for file in Path(__file__).parent.glob("test_*.py")]
    tests = [test for module in modules for name, test in vars(module).items() if name.startswith("test_")]
    tested = [
        mark.args[0] for test in tests for mark in getattr(test, "pytestmark", []) if mark.name == "page"
    ]
    assert sorted([*tested, *ELSEWHERE]) == sorted(name for name in pages.names() if Page(name).unrun)


def test_the_other_suites_still_take_their_pages():
    for file, words in ELSEWHERE.values():
        assert words in (REPOSITORY / file).read_text()


def test_no_commands_hide_under_another_fence():
    blocks = [block for name in pages.names() for block in Page(name).blocks]
    assert [str(block) for block in blocks if block.language not in LANGUAGES] == []


def test_a_block_is_found_in_a_list_and_under_any_fence():
    markdown = "1. Do\n\n   ```sh\n   a \\\n     b\n   ```\n\n~~~bash\nc\n~~~\n\n```\nd\n```\n"
    found = [(block.line, block.language, block.text) for block in pages.parse("page", markdown)]
    assert found == [(3, "sh", "a \\\n  b\n"), (8, "bash", "c\n"), (12, "", "d\n")]
