"""Options that several commands share."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mibes.core.errors import MibesError
from mibes.core.registry import task_names

TASK_NAMES = ", ".join(task_names())

SiteOption = Annotated[Path, Option("--site", envvar="MIBES_SITE", metavar="SITE", help="The site's folder.")]
LaterSite = Annotated[Path | None, Option("--site", metavar="SITE")]  # it may also follow the action
TaskArgument = Annotated[str, Argument(metavar="TASK", help=f"One of {TASK_NAMES}.")]
DataOption = Annotated[
    list[Path], Option("--data", metavar="PATH", help="A recording or a file. May be repeated.")
]
HomeOption = Annotated[
    bool, Option("--home", help="A care home: two floors, 36 rooms, 12 anchors, 4 zones and 30 residents.")
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
RoundsOption = Annotated[int | None, Option(min=1, help="Rounds of training. Each task has its own default.")]
SeedOption = Annotated[list[int] | None, Option(metavar="N", help="The default is 42.")]
SetOption = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A setting from docs/training.md. May be repeated."),
]
SettingsFile = Annotated[Path | None, Option("--settings", metavar="FILE", help="What `mibes tune` wrote.")]
HoldOutOption = Annotated[list[str] | None, Option(metavar="GROUP", help="A walk or person to test on.")]
WorkersOption = Annotated[int | None, Option(min=1, max=256, help="The default is one for each core.")]


def saved_settings(path: Path | None, task: str) -> dict[str, Any]:
    if path is None:
        return {}
    path = path / "settings.toml" if path.is_dir() else path
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise MibesError(f"{path}: {error}") from None
    if (version := settings.pop("version", 1)) != 1:
        raise MibesError(f"{path}: is in format {version!r}, and this MIBES reads format 1.")
    if (theirs := settings.pop("task", task)) != task:
        raise MibesError(f"{path}: holds settings for {theirs}, not for {task}.")
    return settings


def changed_settings(pairs: Sequence[str] | None, **named: object) -> dict[str, Any]:
    """A value is read as TOML, and failing that as a bare word."""
    changes: dict[str, Any] = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not equals:
            raise MibesError(f"--set {pair}: expected KEY=VALUE, such as beta=0.5.")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text.strip()
        if changes.setdefault(key.strip().replace("-", "_"), value) != value:
            raise MibesError(f"--set gives {key.strip()} two values. Give one.")
    return changes | {key: value for key, value in named.items() if value is not None}


def one_seed(seeds: Sequence[int] | None) -> int | None:
    if len(set(seeds or ())) > 1:
        raise MibesError("Give one --seed. Only `study` takes several.")
    return seeds[0] if seeds else None


def moment_ms(text: str) -> int:
    from mibes.core.times import iso_seconds

    if (seconds := iso_seconds(text)) is None:
        raise MibesError(f"{text!r} is not a date and time such as 2026-01-31T14:05:00Z.")
    return round(seconds * 1000)
