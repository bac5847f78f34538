"""What every signed-in person may see of the ward."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Depends, HTTPException

from gateway_bridge.console.routes.auth_routes import staff
from gateway_bridge.console.services import Services, TheServices
from gateway_bridge.console.ward_view import ward_view
from gateway_bridge.now import Now
from mibes.core.registry import task_entry
from mibes.learning.live import live_tasks

STALE_S = 10

router = APIRouter(prefix="/api", dependencies=[Depends(staff)])
boards = APIRouter(prefix="/api", dependencies=[Depends(staff)])  # it matches any word, so it is added last


@router.get("/ward")
def ward(services: TheServices) -> dict[str, Any]:
    view = services.bridge.call(partial(ward_view, services.bridge.engine))
    return view | {"plans": services.plans.read()}


@router.get("/simulator")
def simulator(services: TheServices) -> list[dict[str, Any]]:
    """The tags that a program is playing."""
    site = services.bridge.site
    has_exit = any(door.exit for door in site.file.doors.values())
    register = services.bridge.engine.wearers.register
    at_risk = {tag for tag, resident in register.by_tag.items() if resident.at_risk}
    worn = [task for task, live in live_tasks(site).items() if live.is_worn and task_entry(task).simulator]
    return [
        {
            "tag": tag,
            "name": register.label(tag),
            "can_leave": has_exit and tag in at_risk,
            "emergencies": worn,
        }
        for tag in _simulated_tags(services)
    ]


def _simulated_tags(services: Services) -> list[int]:
    heard_s, tags = services.messages.simulated_tags
    return tags if Now.read().monotonic_s - heard_s < STALE_S else []


@router.post("/simulator/{tag}/{deed}")
def simulate(tag: int, deed: str, services: TheServices) -> None:
    """Asks a simulated ward, if one is playing. What it does then arrives like anything real."""
    if deed not in ("press", "leave", *services.bridge.site.watched):
        raise HTTPException(404, "A simulated ward cannot do that.")
    services.messages.urgent.publish(services.bridge.site.topics.of("simulator", deed), str(tag).encode())


@boards.get("/{subject}")
def board(subject: str, services: TheServices) -> dict[str, Any]:
    """A task's own list, such as `patients`."""
    messages = services.messages
    if subject not in messages.boards:
        raise HTTPException(404, "None of this site's tasks has such a list.")
    now = Now.read()
    lists = {
        node: (listed, now.monotonic_s - came_s)
        for (about, node), (came_s, listed) in list(messages.lists.items())
        if about == subject
    }
    is_gone = partial(services.bridge.engine.beds.is_gone, messages.board_tasks[subject])
    waiting_for = [node for node in services.bridge.site.layout.nodes if node not in lists]
    return messages.boards[subject].view(lists, now.utc_s, is_gone) | {"waiting_for": waiting_for}
