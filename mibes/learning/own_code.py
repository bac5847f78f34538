"""A researcher's own network or strategy. Settings name it as `module:name`, even if it came as an object."""

import hashlib
import inspect
import re
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from mibes.core.errors import MibesError

NAME = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w.]*")
OBJECT = "object"  # stands for the module, in the name of one that was passed as an object
FOLDER = "code"  # in a site. Kits carry it

objects: dict[str, Any] = {}  # by name. Worker processes are given a copy


def is_own(name: object) -> bool:
    return isinstance(name, str) and NAME.fullmatch(name) is not None


def name_for(thing: object) -> str:
    """It changes whenever the object does, so that a study never takes one's results for another's."""
    import cloudpickle

    kind = thing if inspect.isclass(thing) or inspect.isfunction(thing) else type(thing)
    try:
        digest = hashlib.sha256(cloudpickle.dumps(thing))
    except Exception as error:  # pickling runs the object's own code
        raise MibesError(f"{kind.__name__} cannot be copied to worker processes: {error}") from error
    with suppress(OSError, TypeError):
        digest.update(inspect.getsource(kind).encode())
    name = f"{OBJECT}:{re.sub(r'[^A-Za-z_]', '', kind.__name__)}_{digest.hexdigest()[:8]}"
    objects[name] = thing
    return name


def resolve(name: str) -> Any:
    if name in objects:
        return objects[name]
    try:
        return resolve_name(name)
    except Exception as error:  # importing someone's module may raise anything
        raise MibesError(f"{name} cannot be loaded: {error!r}.") from error


def look_in(folder: Path) -> None:
    """After everything that is installed, which it therefore cannot replace."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def source_of(name: str) -> Path | None:
    """The file of its top module, found without running it."""
    spec = find_spec(name.partition(":")[0].partition(".")[0])
    return Path(spec.origin) if spec and spec.origin else None


def is_in(folder: Path, name: str) -> bool:
    """Whether it is defined right in one of that folder's modules, and is not merely reached through one."""
    source = source_of(name)
    return source is not None and source.is_relative_to(folder) and "." not in name
