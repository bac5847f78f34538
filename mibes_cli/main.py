"""The `mibes` command."""

import atexit
import gc
import logging
import os
import signal
import sys
from importlib.metadata import version
from typing import Annotated

import typer.core
from pydantic import ValidationError
from typer import Exit, Option, Typer

from mibes.core.errors import MibesError, explain
from mibes.core.garbage import sweep_seldom
from mibes_cli import PACKAGES
from mibes_cli.commands import (
    alarms,
    deployment,
    devices,
    learning,
    logins,
    models,
    people,
    privacy,
    records,
    roles,
    simulation,
    upkeep,
)

# Otherwise Typer escapes the help for Rich even where Rich does not print it, and shows "\[default: 1]".
typer.core.HAS_RICH = False

app = Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for group in (
    learning,
    roles,
    alarms,
    people,
    upkeep,
    logins,
    models,
    simulation,
    records,
    devices,
    deployment,
    privacy,
):
    app.add_typer(group.app)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"mibes {version('mibes')}")
        raise Exit


@app.callback()
def about(
    _: Annotated[bool, Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Help buttons that find the room, and a ward's zones that learn together over Flower."""


def _log_to_standard_error() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger().handlers[0].addFilter(lambda record: record.name.partition(".")[0] in PACKAGES)
    for package in PACKAGES:
        logging.getLogger(package).setLevel(logging.INFO)


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    _log_to_standard_error()
    # So that whatever was started is stopped. Windows has no SIGHUP.
    for number in (each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")):
        if number == signal.SIGINT or signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    sweep_seldom()
    atexit.register(gc.freeze)  # or the last sweep would take a second
    try:
        app()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except ValidationError as error:
        sys.exit(f"mibes: {explain(error)}")
    except (MibesError, OSError) as error:
        sys.exit(f"mibes: {error}")
