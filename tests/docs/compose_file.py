"""Reads as much of Compose's format as the project's files use."""

import os
import re

import yaml

INNERMOST = re.compile(r"\$\{(\w+)(?::([-+])([^${}]*))?\}")


class Loader(yaml.SafeLoader):
    pass


Loader.add_constructor("!reset", lambda _loader, _node: None)


def interpolate(value):
    if isinstance(value, dict):
        return {key: interpolate(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [interpolate(inner) for inner in value]
    if not isinstance(value, str):
        return value

    def expand(found):
        given = os.environ.get(found[1], "")
        return (given and found[3]) if found[2] == "+" else (given or found[3] or "")

    value = value.replace("$$", "\0")
    while INNERMOST.search(value):
        value = INNERMOST.sub(expand, value)
    return value.replace("\0", "$")


def names(file):
    return list(yaml.load(file.read_text(), Loader)["services"])


def service(file, name):
    """A service, with all that it extends."""
    own = interpolate(yaml.load(file.read_text(), Loader)["services"][name])
    parent = own.pop("extends", None)
    if isinstance(parent, str):
        parent = {"file": file.name, "service": parent}
    inherited = service(file.parent / parent["file"], parent["service"]) if parent else {}
    lists = {key: inherited.get(key, []) + own.get(key, []) for key in ("environment", "volumes", "ports")}
    return inherited | own | lists


def environment(service):
    """Its variables. One without a value is taken from the shell, if it is set there."""
    entries = (entry.partition("=") for entry in service["environment"])
    return {
        name: value if has else os.environ[name] for name, has, value in entries if has or name in os.environ
    }
