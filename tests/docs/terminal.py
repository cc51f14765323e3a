"""A reader's terminal: one strict shell, in a scratch folder, into which blocks are pasted."""

import os
import select
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pages import REPOSITORY, Block

HERE = Path(__file__).resolve().parent
# It is reached only by a command that hangs.
PATIENCE_SECONDS = 1200
# The stand-in for docker takes one of these for each container that publishes no port.
SPARE_PORTS = 6


@dataclass
class Pasted:
    """A block, and where its standard output goes."""

    block: Block
    file: Path

    @property
    def output(self):
        return self.file.read_text()

    def prints(self, *phrases):
        for phrase in phrases:
            assert phrase in self.output, f"{self.block} does not print {phrase!r}:\n{self.output}"

    def bears_out(self, comment, *phrases):
        """The block has this comment, and prints it, or else the phrases that it stands for."""
        assert f"# {comment}\n" in self.block.text, f"{self.block} has no comment {comment!r}"
        self.prints(*phrases or [comment])


class Terminal:
    """It has a home, a state folder and ports of its own. Only development keys are shared."""

    def __init__(self, page, root):
        self.page, self.root, self.folder = page, root, root / "work"
        self.reserved, self.steps = [], 0
        self.port = self.reserve_port()
        self.url = f"http://127.0.0.1:{self.port}"
        for name in "work", "home", "tmp", "steps":
            (root / name).mkdir(parents=True)
        path = HERE / "stand-ins", Path(sys.executable).parent, os.environ["PATH"]
        environment = {
            "PATH": os.pathsep.join(map(str, path)),
            "HOME": str(root / "home"),
            "TMPDIR": str(root / "tmp"),
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
            "LANG": "C.UTF-8",
            "PYTHONDONTWRITEBYTECODE": "1",
            "SUMAC_LISTEN": f"127.0.0.1:{self.port}",
            "SUMAC_URL": self.url,
            "SUMAC_BACKEND": "cpu",
            "SPARE_PORTS": " ".join(str(self.reserve_port()) for _ in range(SPARE_PORTS)),
        }
        self.shell = subprocess.Popen(
            ["bash", "-euo", "pipefail"],
            cwd=self.folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        self.do(f"source {shlex.quote(str(HERE / 'preludes.sh'))}")

    def reserve_port(self):
        """Returns a port on loopback that the system gives to nobody else until the terminal closes.

        The port refuses connections until a server listens on it, which any may that sets `SO_REUSEADDR`.
        """
        holder = socket.socket()
        self.reserved.append(holder)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]

    def do(self, commands):
        """Runs commands of the test's own, and returns what they print."""
        return self._run(commands, "the test's own step").read_text().strip()

    def paste(self, words, put=None, meanwhile=None, stays=False):
        """Runs the block that has `words`.

        `put` maps text in the block to what a reader would put in its place. `meanwhile` maps a line that
        is only a comment to the commands that do what it says. A block that `stays` ends in a command
        that never returns, so it runs as a job.
        """
        block = self.page.block(words)
        text = block.text
        for old, new in (put or {}).items():
            assert old in text, f"{block} no longer has {old!r}"
            text = text.replace(old, str(new))
        text = text.replace("0.0.0.0:7370", "127.0.0.1:7370").replace(":7370", f":{self.port}")
        for comment, commands in (meanwhile or {}).items():
            assert f"\n# {comment}\n" in f"\n{text}", f"{block} has no line '# {comment}'"
            text = text.replace(f"# {comment}\n", f"{commands}\n")
        pasted = Pasted(block, self._run(f"(\n{text}) &" if stays else text, block))
        self.page.has_run(block)
        return pasted

    def clone(self):
        """Makes the folder look like a checkout."""
        for name in "Cargo.toml", "Makefile", "auditor", "compose.yaml", "docker", "groth16", "scripts":
            (self.folder / name).symlink_to(REPOSITORY / name)

    def _run(self, text, name):
        self.steps += 1
        script, output, errors = (self.root / f"steps/{self.steps}.{kind}" for kind in ("sh", "out", "err"))
        script.write_text(text)
        line = "source {} </dev/null >>{} 2>>{}; echo\n"
        self.shell.stdin.write(line.format(*(shlex.quote(str(f)) for f in (script, output, errors))).encode())
        answered, _, _ = select.select([self.shell.stdout], [], [], PATIENCE_SECONDS)
        assert answered, f"{name} does not end:\n{text}"
        assert self.shell.stdout.read(1), f"{name} fails:\n{text}"
        return output

    def close(self):
        """Ends all that was started, and prints each step for the report of a failure."""
        self.shell.stdin.close()
        # The first signal lets a script end what it has put in other process groups.
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(self.shell.pid, signal.SIGTERM)
            self.shell.wait(timeout=30)
        with suppress(ProcessLookupError):
            os.killpg(self.shell.pid, signal.SIGKILL)
        self.shell.wait()
        self.shell.stdout.close()
        for holder in self.reserved:
            holder.close()
        for step in range(2, self.steps + 1):
            for kind in "sh", "out", "err":
                text = (self.root / f"steps/{step}.{kind}").read_text(errors="replace")
                if text:
                    print(f"--- {self.root.name}, step {step}, {kind}\n{text[-3000:].rstrip()}")
