"""Which RocksDB is linked depends on what the user states, and not on what the machine has."""

import shutil
import subprocess
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
SHOW = 'set -e; source scripts/env; echo "$ROCKSDB_LIB_DIR"'


@pytest.fixture
def run(tmp_path):
    """Runs a command with a cache of its own, on a path that has no installer of any kind."""
    programs = tmp_path / "bin"
    programs.mkdir()
    for name in ("bash", "dirname"):
        (programs / name).symlink_to(shutil.which(name))

    def run(command, **variables):
        bare = {"PATH": programs, "HOME": tmp_path, "XDG_CACHE_HOME": tmp_path}
        arguments = [programs / "bash", "-c", command]
        return subprocess.run(arguments, cwd=REPOSITORY, env=bare | variables, capture_output=True, text=True)

    return run


def test_an_installed_rocksdb_is_linked_only_if_it_is_chosen(run, tmp_path):
    installed = tmp_path / "sumac/rocksdb/lib"
    installed.mkdir(parents=True)
    (installed / "librocksdb.so").touch()
    assert run(SHOW).stdout == "\n"
    assert run(SHOW, SUMAC_ROCKSDB="bundled").stdout == "\n"
    assert run(SHOW, SUMAC_ROCKSDB="prebuilt").stdout == f"{installed}\n"
    assert run(SHOW, ROCKSDB_LIB_DIR="/own").stdout == "/own\n"
    assert run(SHOW, ROCKSDB_LIB_DIR="/own", SUMAC_ROCKSDB="prebuilt").stdout == "/own\n"


@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ({"SUMAC_ROCKSDB": "system"}, "expected bundled or prebuilt"),
        (
            {"SUMAC_ROCKSDB": "prebuilt"},
            "needs micromamba on the path: install it, or set SUMAC_ROCKSDB=bundled",
        ),
        ({"SUMAC_ROCKSDB": "bundled", "ROCKSDB_LIB_DIR": "/own"}, "or set SUMAC_ROCKSDB=prebuilt"),
        ({"ROCKSDB_LIB_DIR": "/absent"}, "there is no RocksDB in ROCKSDB_LIB_DIR"),
    ],
)
def test_a_choice_that_cannot_be_met_is_an_error_that_names_another(run, variables, advice):
    result = run("scripts/prepare", **variables)
    assert result.returncode == 1 and advice in result.stderr, result.stderr
