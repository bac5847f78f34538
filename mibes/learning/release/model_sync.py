"""Each task's model in use, and the account of its last run: as files in a site, and as retained messages."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from pathlib import Path

from mibes.core.errors import MibesError
from mibes.core.files import stamp_of, write_atomically
from mibes.core.registry import task_names
from mibes.learning.release import run_record as runs
from mibes.learning.release.released_model import FILE_NAME, Model
from mibes.messaging.mqtt_link import BrokerLink
from mibes.site import Site

log = logging.getLogger(__name__)

VERSIONS = "versions"  # a folder that only the server has
NONE = b"none"  # an empty message would delete the retained one, and whoever was away would never hear
FILES = {"models": FILE_NAME, "runs": runs.FILE_NAME}  # by the word in their topics


def is_source(site: Site, task: str) -> bool:
    return (site.models(task) / VERSIONS).exists()


class ModelWatch:
    def __init__(self, site: Site, task: str, on_change: Callable[[Model | None, str], None]) -> None:
        """`on_change` gets the new model, or else None and any reason why the file cannot be used."""
        self._site = site
        self._task = task
        self._path = site.models(task) / FILE_NAME
        self._on_change = on_change
        self._stamp: tuple[int, int, int] | None = None

    def look(self) -> None:
        if (stamp := stamp_of(self._path)) == self._stamp:
            return
        self._stamp = stamp
        try:
            model = Model(self._path) if stamp else None
        except (MibesError, OSError) as error:
            log.error("%s", error)
            self._on_change(None, "its file is damaged, or from a later release")
            return
        misfit = model and model.adapt(self._task, self._site.layout)
        self._on_change(None if misfit else model, misfit or "")


def publish_models(site: Site, stop: threading.Event) -> None:
    """On the server: keep the broker's retained copies equal to the files."""
    sent: dict[Path, object] = {}
    with BrokerLink(site, []) as link:
        while not stop.wait(0.5):
            link.check_thread()
            for task, (word, name) in product(task_names(), FILES.items()):
                path = site.models(task) / name
                version = link.connections, stamp_of(path)
                if link.connected and is_source(site, task) and sent.get(path) != version:
                    with suppress(FileNotFoundError):
                        link.publish(
                            site.topics.of(word, task), path.read_bytes() if version[1] else NONE, retain=True
                        )
                    sent[path] = version


def save_published(site: Site, word: str, task: str, contents: bytes) -> None:
    """Elsewhere: keep a copy of what the server published, so that it is still there without the broker."""
    if task not in task_names() or not contents or is_source(site, task):
        return
    path = site.models(task) / FILES[word]
    try:
        if contents == NONE:
            path.unlink(missing_ok=True)
        elif not path.exists() or path.read_bytes() != contents:
            write_atomically(path, contents)
    except OSError as error:
        log.error("%s: cannot be written: %s", path, error)
