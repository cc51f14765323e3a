"""Real daemons on loopback, run from the `sumac` on the path."""

import os
import subprocess
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]

# It is reached only by a command or a call that hangs.
PATIENCE_SECONDS = 1200

# Every client of these tests shares one state folder, which is not the user's.
_STATE = tempfile.TemporaryDirectory(prefix="sumac-state-")
os.environ.pop("SUMAC_STATE_DIR", None)
os.environ["XDG_STATE_HOME"] = _STATE.name

# The command must see only the settings that a test gives it.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("SUMAC_")}


def run(*command, env=None, **options):
    """Runs a command that must succeed, and returns what it printed."""
    done = subprocess.run(
        command,
        env=ENVIRONMENT | (env or {}),
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        **options,
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


class Daemon:
    def __init__(self, folder, app, *flags, protocol=1):
        self.folder, self.flags = folder, ["--backend", "cpu", *flags]
        keys = "--app", app, "--dev-keys", "--sizes=smallest", f"--protocol={protocol}"
        made = run("sumac", "init", "--dir", folder, *keys)
        self.id = next(word for word in made.split() if len(word) == 64)
        self.secrets = folder / "secrets"
        self.token = (self.secrets / "app.token").read_text().strip()
        self.start()

    def start(self):
        with open(self.folder.with_suffix(".log"), "a") as log:
            self.process = subprocess.Popen(
                ["sumac", "serve", "--dir", self.folder, "--listen", "127.0.0.1:0", *self.flags],
                env=ENVIRONMENT,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        line = self.process.stdout.readline()
        assert line.startswith("Listening on "), self.folder.with_suffix(".log").read_text()
        self.url = line.split()[-1]

    def stop(self):
        self.process.terminate()
        self.process.communicate(timeout=PATIENCE_SECONDS)

    def rotate_operator_key(self, *flags):
        self.stop()
        run("sumac", "upgrade", "--dir", self.folder, "--rotate-operator-key", *flags)
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
