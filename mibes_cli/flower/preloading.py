"""Spare each task from importing MIBES again, whenever the server's app is the same code as this machine's."""

import io
import sys
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from typing import Any

from mibes.core.errors import MibesError
from mibes.core.registry import load_part, task_entry
from mibes_cli.flower.bundle import bundle
from mibes_cli.flower.children import BUNDLED

MANIFEST = ".info/CONTENT"  # in an app. Each line has a file's name and its SHA-256
MODULES = ("client_app.main", "mibes.training.local_round")


def forget_installed_code() -> None:
    """So that the next import takes the app's own copy."""
    for name in [name for name in sys.modules if name.partition(".")[0] in BUNDLED]:
        del sys.modules[name]


def preload_client_app(tasks: Iterable[str]) -> None:
    """In this process, and so in every task that it forks."""
    from flwr.supernode.runtime import run_clientapp as runtime

    installed = _code_in(bundle())
    for name in MODULES:
        import_module(name)
    for task in tasks:
        with suppress(MibesError):  # a broken plug-in fails when it is used, and not here
            entry = task_entry(task)
            load_part(task, entry.task)
            load_part(task, entry.networks)
    install = getattr(runtime, "install_from_fab")  # noqa: B009

    def install_and_compare(app: bytes, **options: Any) -> None:
        if _code_in(app) != installed:
            forget_installed_code()
        install(app, **options)

    setattr(runtime, "install_from_fab", install_and_compare)  # noqa: B010


def _code_in(app: bytes) -> set[bytes]:
    with zipfile.ZipFile(io.BytesIO(app)) as archive:
        return {line for line in archive.read(MANIFEST).splitlines() if b".py," in line}
