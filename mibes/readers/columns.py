"""The columns that a reader wants, and how the headings that people write are matched to them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

from mibes.core.errors import MibesError

BRACKETED = re.compile(r"(.+?)\s*[(\[](.+)[)\]]")


class Unit(NamedTuple):
    """A value in this unit, times `factor` plus `offset`, is in the column's own."""

    factor: float = 1.0
    offset: float = 0.0


SAME = Unit()
TIME_UNITS = {
    **dict.fromkeys(("s", "sec", "seconds"), SAME),
    **dict.fromkeys(("ms", "milliseconds"), Unit(1e-3)),
    "µs": Unit(1e-6),
    "ns": Unit(1e-9),
    "min": Unit(60),
    "h": Unit(3600),
    **dict.fromkeys(("UTC", "local"), SAME),  # these name the clock of a column of dates
}


@dataclass(frozen=True)
class Column:
    name: str
    aliases: tuple[str, ...] = ()
    numeric: bool = False
    required: bool = True
    units: Mapping[str, Unit] = field(default_factory=dict)  # those that a heading may name
    as_text: bool = False  # it holds numbers, but its reader wants them as they were written
    unheaded: bool = False  # rows may have it even under a header that stops short of it

    @property
    def is_time(self) -> bool:
        return self.units is TIME_UNITS


def time_column(name: str, *aliases: str) -> Column:
    return Column(name, aliases, numeric=True, units=TIME_UNITS)


class Found(NamedTuple):
    """Where a column is in a file."""

    place: int
    heading: str = ""
    unit: str | None = None  # a key of the column's `units`, if the heading names one


class _Match(NamedTuple):
    column: Column
    unit: str | None  # as the heading has it


class Headings:
    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._matches: dict[str, _Match] = {}
        names = [(name, column) for column in columns for name in (column.name, *column.aliases)]
        for name, column in names:
            for unit in column.units:
                self._matches[plain(name + unit)] = _Match(column, unit)  # such as `time_ms`
        for name, column in names:
            self._matches[plain(name)] = _Match(column, None)

    def count_known(self, cells: Sequence[str]) -> int:
        return len({match.column.name for cell in cells if (match := self._match(cell))})

    def find(self, header: Sequence[str], where: str) -> dict[str, Found]:
        """Each column that the header has. Raises if it lacks one that is required, or is ambiguous."""
        found: dict[str, Found] = {}
        for place, heading in enumerate(header):
            match = self._match(heading)
            if match is None:
                continue
            name = match.column.name
            if earlier := found.get(name):
                # A column's own name outranks an alias, which is then just a column that is not used.
                is_exact = plain(heading) == plain(name)
                if is_exact == (plain(earlier.heading) == plain(name)):
                    raise MibesError(
                        f"{where}: both {earlier.heading!r} and {heading!r} could be {name}. Keep one."
                    )
                if not is_exact:
                    continue
            found[name] = Found(place, heading, _known_unit(match, heading, where))
        missing = [column.name for column in self._columns if column.required and column.name not in found]
        if missing:
            raise MibesError(f"{where}: the header has no {' or '.join(missing)} column.")
        return found

    def _match(self, heading: str) -> _Match | None:
        if (parts := BRACKETED.fullmatch(heading)) and (match := self._matches.get(plain(parts[1]))):
            return _Match(match.column, parts[2])
        return self._matches.get(plain(heading))


def _known_unit(match: _Match, heading: str, where: str) -> str | None:
    column = match.column
    if match.unit is None or not column.units:
        return None
    for unit in column.units:
        if plain(unit) == plain(match.unit):
            return unit
    raise MibesError(
        f"{where}: {heading!r} is in a unit that MIBES cannot convert. "
        f"Give {column.name} in one of: {', '.join(column.units)}."
    )


@lru_cache(1024)
def plain(heading: str) -> str:
    """`RSSI (dBm)` and `rssi_dbm` are the same heading, and `m/s²` and `m/s^2` the same unit."""
    folded = normalize("NFKC", heading).lower().replace("μ", "u")
    return re.sub(r"[^a-z0-9]", "", folded)
