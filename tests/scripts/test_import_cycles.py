"""scripts/import_cycles.py, on small crates."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/import_cycles.py"


@pytest.fixture
def check(tmp_path):
    """Writes a crate's files, and returns the script's exit status and all that it printed."""

    def run(files):
        for name, code in files.items():
            path = tmp_path / "src" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(code)
        result = subprocess.run([sys.executable, SCRIPT, "."], cwd=tmp_path, capture_output=True, text=True)
        return result.returncode, result.stdout + result.stderr

    return run


def test_a_crate_in_layers_passes(check):
    assert check(
        {
            "lib.rs": "mod high;\nmod low;\npub use high::High;\npub use low::Low;",
            "high.rs": "use crate::Low;\npub struct High(Low);",
            "low.rs": "use std::fmt;\npub struct Low;",
        }
    ) == (0, "")


def test_comments_strings_and_unit_tests_are_not_imports(check):
    low = """// crate::high::High
/* crate::high::High */
const TEXT: &str = "crate::high::High";
const BYTES: &[u8] = br#"a " crate::high::High"#;
#[cfg(test)]
mod tests {
    use crate::high::High;
}"""
    files = {"lib.rs": "", "high.rs": "use crate::low::TEXT;", "low/mod.rs": low}
    assert check(files | {"low/tests.rs": "use crate::high::High;"}) == (0, "")


@pytest.mark.parametrize("root", ["lib.rs", "main.rs"])
def test_a_circle_of_files_is_found(check, root):
    status, said = check(
        {
            root: "mod a;\nmod b;\nmod c;",
            "a.rs": "use crate::b::{self, B};",
            "b.rs": "fn make() { super::c::make() }",
            "c.rs": "use crate::{a::A as Renamed};",
        }
    )
    assert status == 1
    assert all(step in said for step in ("a -[B, b]->", "b -[make]->", "c -[A]->")), said


def test_a_circle_of_folders_is_found_although_no_file_is_in_one(check):
    status, said = check(
        {
            "lib.rs": "mod left;\nmod right;",
            "left/mod.rs": "mod high;\nmod low;",
            "left/high.rs": "use crate::right::low::Right;",
            "left/low.rs": "pub struct Left;",
            "right/mod.rs": "mod high;\nmod low;",
            "right/high.rs": "use crate::left::low::Left;",
            "right/low.rs": "pub struct Right;",
        }
    )
    assert status == 1
    assert "left -[Right]->" in said and "right -[Left]->" in said, said


@pytest.mark.parametrize("export", ["b::B", "b::*"])
def test_a_circle_through_a_re_export_is_found(check, export):
    status, said = check(
        {
            "lib.rs": f"mod a;\nmod b;\npub use a::A;\npub use {export};",
            "a.rs": "use crate::B;\npub struct A;",
            "b.rs": "use crate::A;\npub struct B;",
        }
    )
    assert status == 1
    assert "a -[B]->" in said and "b -[A]->" in said and "(self)" not in said, said


def test_a_folder_that_is_not_a_crate_does_not_pass(check):
    assert check({}) == (1, "error: src has neither lib.rs nor main.rs\n")
