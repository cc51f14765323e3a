"""The stand-in for `docker`. A container is a process of the real program, and a volume is a folder.

Each gets the variables, the mounts and the command that the Dockerfile and the compose file give it. It
listens on loopback, and proves on the CPU with the smallest development keys.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import compose_file

STATE = Path.home() / "docker"
FILE = Path(os.environ.get("COMPOSE_FILE", "compose.yaml"))


def remembered_port(name):
    file = STATE / f"{name}.port"
    if not file.exists():
        taken = len(list(STATE.glob("*.port")))
        file.write_text(os.environ["SPARE_PORTS"].split()[taken])
    return file.read_text()


def image_environment():
    instruction = re.search(r"^ENV (SUMAC_(?:.*\\\n)*.*)", Path("docker/Dockerfile").read_text(), re.M)
    return dict(re.findall(r"(\w+)=(\S+)", instruction[1]))


def describe(name, service):
    """What a container of this service is made of, with the host's paths and ports."""
    mounts = {"/tmp": f"{name}-tmp", "/data": f"{name}-data"}
    for source, target, *_ in (volume.split(":") for volume in service["volumes"]):
        mounts[target] = source
    for target, source in mounts.items():
        if not source.startswith("/"):
            mounts[target] = str(STATE / "volumes" / source)
            Path(mounts[target]).mkdir(mode=0o700, parents=True, exist_ok=True)

    daemon = os.environ["SUMAC_LISTEN"]
    broker = os.environ.get("SUMAC_PUBLISH_NATS") or f"127.0.0.1:{remembered_port('nats')}"
    listen = daemon if service["ports"] else f"127.0.0.1:{remembered_port(name)}"
    addresses = {
        "0.0.0.0:7370": listen,
        "127.0.0.1:7370": daemon,
        "sumac:7370": daemon,
        "nats:4222": broker,
        "--http_port 8222": "--addr 127.0.0.1 --port " + broker.split(":")[1],
    }
    container = {"name": name, "mounts": mounts, "addresses": addresses}
    variables = image_environment() | compose_file.environment(service)
    # A command's default address is inside its container too.
    variables["SUMAC_URL"] = variables.get("SUMAC_URL") or "http://127.0.0.1:7370"
    variables = {key: outside(container, value) for key, value in variables.items()}
    variables |= {"SUMAC_BACKEND": "cpu", "SUMAC_SIZES": "smallest"}
    if not variables.get("SUMAC_KEYS"):
        variables["SUMAC_DEV_KEYS"] = "true"
    command = service.get("entrypoint") or ["sumac", *service.get("command", "serve").split()]
    return container | {"variables": variables, "command": command}


def outside(container, text):
    """Text that has a container's paths and addresses, with the host's in their place."""
    places = container["mounts"] | container["addresses"]
    pattern = rf"(?<![\w.-])(?:{'|'.join(map(re.escape, places))})\b"
    return re.sub(pattern, lambda found: places[found[0]], text)


def start(container, command, **streams):
    host = {name: os.environ[name] for name in ("PATH", "HOME", "TMPDIR", "XDG_CACHE_HOME")}
    words = [outside(container, word) for word in command]
    return subprocess.Popen(
        words, cwd=container["mounts"]["/data"], env=host | container["variables"], **streams
    )


def is_alive(container):
    try:
        return Path(f"/proc/{container['pid']}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def running(name):
    file = STATE / f"{name}.json"
    container = json.loads(file.read_text()) if file.exists() else None
    return container if container and is_alive(container) else None


def stop(name):
    if container := running(name):
        os.kill(container["pid"], signal.SIGTERM)
        while is_alive(container):
            time.sleep(0.05)
        (STATE / f"{name}.json").unlink()


def up(name, wait):
    service = compose_file.service(FILE, name)
    for needed in service.get("depends_on", []):
        up(needed, wait)
    wanted, container = describe(name, service), running(name)
    if service["restart"] == "no":
        assert start(wanted, wanted["command"]).wait() == 0, f"{name} has failed"
        return
    if not container or container != wanted | {"pid": container["pid"]}:
        stop(name)
        container = wanted | {"pid": start(wanted, wanted["command"], stdout=sys.stderr).pid}
        (STATE / f"{name}.json").write_text(json.dumps(container))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    while wait and "entrypoint" not in service and start(container, ["sumac", "ready"], **quiet).wait():
        assert is_alive(container), f"{name} has exited"
        time.sleep(0.1)


def main(arguments):
    STATE.mkdir(exist_ok=True)
    match arguments:
        case ["compose", "up", "-d", *rest]:
            names = [word for word in rest if word not in ("--wait", "--build")]
            for name in names or compose_file.names(FILE):
                up(name, "--wait" in rest)
        case ["compose", "stop", *names]:
            for name in names or compose_file.names(FILE):
                stop(name)
        case ["compose", "exec", "-T", name, *command] | ["compose", "exec", name, *command]:
            return start(running(name) or sys.exit(f"{name} is not running"), command).wait()
        case ["compose", "run", "--rm", name, *command]:
            return start(describe(name, compose_file.service(FILE, name)), ["sumac", *command]).wait()
        case ["compose", "cp", source, target]:
            name, path = source.split(":")
            shutil.copytree(outside(running(name), path), target)
        case ["volume", "rm", volume]:
            shutil.rmtree(STATE / "volumes" / volume.removeprefix("sumac_"))
        case ["build", "-f", file, "-t", tag, "."]:
            shutil.copy(file, STATE / f"{tag}.image")
        case ["run", "--rm", "--gpus", "all", tag, *command] if (STATE / f"{tag}.image").exists():
            bare = {"volumes": [], "ports": [], "environment": []}
            return start(describe("run", bare), ["sumac", *command]).wait()
        case _:
            return f"the stand-in for docker does not know: {' '.join(arguments)}"
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
