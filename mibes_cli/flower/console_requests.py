"""On the server: carry out what an admin asks for on the console, and say how things stand.

The bridge sends only a verb and a task's name. Flower's Control API stays on this machine's loopback.
"""

import logging
import threading
from contextlib import suppress

from pydantic import ValidationError

from mibes.core.errors import MibesError
from mibes.core.pacing import Every
from mibes.core.registry import task_names
from mibes.learning.release.releases import Releases
from mibes.messaging.connect import open_link
from mibes.messaging.payloads import ServerRequest, ServerStatus
from mibes.site import Site
from mibes_cli.flower.train_on_site import train_live

log = logging.getLogger(__name__)

STATUS_EVERY_S = 2.0


class ConsoleRequests:
    def __init__(self, site: Site, stopping: threading.Event) -> None:
        self._site = site
        self._stopping = stopping
        self._runs: dict[str, threading.Thread] = {}  # by task
        self._news: dict[str, str] = {}

    def serve(self) -> None:
        topics = self._site.topics
        beats = Every(STATUS_EVERY_S)
        with open_link(self._site, [topics.of("server", "requests")]) as link:
            while not self._stopping.is_set():
                message = link.receive(timeout_s=0.2)
                if message and not message.from_store:
                    with suppress(ValidationError):
                        self._carry_out(ServerRequest.model_validate_json(message.payload))
                if link.connected and (message or beats.due()):
                    link.publish(topics.of("server", "status"), self._status().model_dump_json().encode())

    def _status(self) -> ServerStatus:
        versions = {}
        for task in task_names():
            with suppress(OSError, ValidationError):
                versions[task] = Releases(self._site, task).listing()
        training = [task for task, thread in self._runs.items() if thread.is_alive()]
        return ServerStatus(versions=versions, training=training, news=dict(self._news))

    def _carry_out(self, request: ServerRequest) -> None:
        task = request.task
        if task not in task_names():
            return
        log.info("%s asked on the console to %s %s.", request.by, request.verb, task)
        if request.verb == "rollback":
            try:
                to = Releases(self._site, task).roll_back(request.to)
                self._news[task] = f"{request.by} went back to {f'version {to}' if to else 'no model'}."
            except (MibesError, OSError) as error:
                self._news[task] = str(error)
        elif task not in self._runs or not self._runs[task].is_alive():
            self._news[task] = f"{request.by} started this run."
            self._runs[task] = threading.Thread(target=self._train, args=(task,), daemon=True)
            self._runs[task].start()

    def _train(self, task: str) -> None:
        try:
            train_live(self._site, task, self._site.new_run(task), {}, (), lambda run: None)
            del self._news[task]  # the run's own account says the rest
        except (MibesError, OSError) as error:
            self._news[task] = str(error)
