"""Take an erased resident's name out of the site's other files: site files, logs, and files set aside as damaged."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import tomlkit
from tomlkit.exceptions import TOMLKitError

from gateway_bridge.people.register import Resident
from mibes.core.files import DAMAGED_MARK, write_atomically
from mibes.site import Site

NOWHERE = re.compile("(?!)")
SHORTEST_IN_BINARY = 6  # characters. A shorter name turns up in any large file by chance
MOST_SEARCHED_BYTES = 2**28


def name_pattern(name: str) -> re.Pattern[str]:
    """As whole words, so that erasing Bed 1 leaves Bed 12 alone."""
    return re.compile(rf"(?<!\w){re.escape(name)}(?!\w)", re.IGNORECASE) if name else NOWHERE


def sweep_files(site: Site, resident: Resident, other_names: Iterable[str]) -> Iterator[str]:
    """Yields a sentence for each file that still has the name."""
    name = resident.name
    if not name:
        return
    is_part_of_another = any(name_pattern(name).search(other) for other in other_names)
    spellings = {
        name.encode(),
        json.dumps(name)[1:-1].encode(),
        json.dumps(name, ensure_ascii=False)[1:-1].encode(),
    }
    in_bytes = re.compile(b"|".join(rb"%s(?![a-z0-9])" % re.escape(spelling) for spelling in spellings))
    for path in sorted(site.root.rglob("*")):
        if not path.is_file() or path.is_symlink() or path.stat().st_size > MOST_SEARCHED_BYTES:
            continue
        try:
            if path.name == "site.toml":
                _drop_entries(path, resident)
            if is_part_of_another or not in_bytes.search(path.read_bytes()):
                continue
            if path.suffix == ".log" or DAMAGED_MARK in path.name:
                _blot_out(path, in_bytes)
            elif len(name) >= SHORTEST_IN_BINARY or path.suffix in (".toml", ".csv", ".json", ".txt"):
                yield f"{path} still has the name. Edit or delete it yourself."
        except FileNotFoundError:
            continue
        except (OSError, TOMLKitError, UnicodeError) as error:
            yield f"{path} may still have the name: {error}"


def _drop_entries(path: Path, resident: Resident) -> None:
    """The rest of the file keeps its comments and its layout."""
    document = tomlkit.parse(path.read_text(encoding="utf-8-sig"))
    entries = document.get("tags", {})
    worn = {str(wearing.tag) for wearing in resident.wearings}
    theirs = [
        tag
        for tag, entry in entries.items()
        if tag in worn and " ".join(entry.get("name", "").split()) == resident.name
    ]
    for tag in theirs:
        del entries[tag]
    if theirs:
        write_atomically(path, tomlkit.dumps(document).encode(), mode=path.stat().st_mode & 0o777)


def _blot_out(path: Path, pattern: re.Pattern[bytes]) -> None:
    """In place, as a program may still be adding to the file."""
    with path.open("r+b") as file:
        for found in pattern.finditer(file.read()):
            file.seek(found.start())
            file.write(b"x" * len(found[0]))
