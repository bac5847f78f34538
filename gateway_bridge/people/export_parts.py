"""The parts of a resident's export that nodes send. They wait in a folder until the command collects them."""

import logging
import shutil
import zlib
from pathlib import Path

from pydantic import ValidationError

from gateway_bridge.people.register_file import people_folder
from mibes.core.files import write_atomically
from mibes.messaging.payloads import ExportPart
from mibes.site import Site

log = logging.getLogger(__name__)

MOST_UNPACKED_BYTES = 64 * 2**20


def exports_folder(site: Site) -> Path:
    return people_folder(site) / "exports"


def save_part(site: Site, node: str, payload: bytes) -> None:
    """Only for an export that is still wanted."""
    try:
        part = _unpacked(payload)
        folder = exports_folder(site) / part.id
        if folder.is_dir():
            if part.number == 0:  # the node has started again
                shutil.rmtree(folder / node, ignore_errors=True)
            name = f"{part.number:06}{'-last' if part.is_last else ''}"
            write_atomically(folder / node / name, payload, mode=0o600, durable=False)
    except (OSError, ValidationError, zlib.error) as error:
        log.warning("A part of an export from %s was lost, by %s.", node, type(error).__name__)


def has_all_parts(folder: Path) -> bool:
    """`folder` is one node's."""
    last = next(folder.glob("*-last"), None)
    return last is not None and int(last.name[:6]) + 1 == len(list(folder.glob("[0-9]*")))


def read_parts(folder: Path) -> list[ExportPart]:
    return [_unpacked(path.read_bytes()) for path in sorted(folder.glob("[0-9]*"))]


def _unpacked(payload: bytes) -> ExportPart:
    return ExportPart.model_validate_json(zlib.decompressobj().decompress(payload, MOST_UNPACKED_BYTES))
