"""Each task's models and its last run, for admins. Training and rolling back are requests to the server."""

import time
from contextlib import suppress
from typing import Any, Literal

from fastapi import APIRouter, Depends
from pydantic import BaseModel, ValidationError

from gateway_bridge.console.routes.auth_routes import Staff, admin
from gateway_bridge.console.services import Services, TheServices
from mibes.core.errors import MibesError
from mibes.core.registry import task_names
from mibes.learning.release.model_sync import is_source
from mibes.learning.release.released_model import FILE_NAME
from mibes.learning.release.releases import Releases
from mibes.learning.release.run_record import load_run
from mibes.messaging.payloads import ServerRequest, ServerStatus

SERVER_SILENT_S = 10.0

router = APIRouter(prefix="/api/learning", dependencies=[Depends(admin)])


def _server(services: Services) -> ServerStatus | None:
    heard_s, status = services.messages.server
    return status if time.monotonic() - heard_s < SERVER_SILENT_S else None


@router.get("")
def learning(services: TheServices) -> dict[str, Any]:
    site = services.bridge.site
    locator = services.bridge.engine.locator
    server = _server(services)
    status = server or ServerStatus()
    tasks = []
    for task in dict.fromkeys([*site.file.tasks, *task_names()]):
        run = None
        versions = status.versions.get(task, [])
        with suppress(ValidationError):
            run = load_run(site.models(task))
            if is_source(site, task):
                versions = Releases(site, task).listing()
        if task in site.file.tasks or versions or run:
            tasks.append(
                {
                    "task": task,
                    "has_model": (site.models(task) / FILE_NAME).exists(),
                    "versions": versions,
                    "run": run and run.model_dump(exclude={"plan", "confusion"}),
                    "is_training": task in status.training,
                    "news": status.news.get(task),
                }
            )
    model = locator.model
    rooms = {
        "by_model": model is not None,
        "notices": model.notices if model else [],
        "trouble": locator.trouble,
    }
    return {"tasks": tasks, "rooms": rooms, "has_server": server is not None}


class Target(BaseModel):
    to: int | None = None


@router.post("/{task}/{verb}")
def ask_server(
    task: str, verb: Literal["train", "rollback"], target: Target, login: Staff, services: TheServices
) -> str:
    if task not in task_names():
        raise MibesError("There is no such task.")
    request = ServerRequest(verb=verb, task=task, to=target.to, by=login.name)
    topic = services.bridge.site.topics.of("server", "requests")
    if not _server(services) or not services.messages.urgent.publish(
        topic, request.model_dump_json().encode()
    ):
        raise MibesError("The server cannot be reached. Start `mibes server`, and try again.")
    return "The server has been asked."
