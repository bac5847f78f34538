"""The test round. `alarms/pendant_tests.py` has its rules."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path

from gateway_bridge.console.routes.auth_routes import Staff, staff
from gateway_bridge.console.services import TheBridge
from gateway_bridge.now import Now
from mibes.core.records import MAX_TAG

Tag = Annotated[int, Path(ge=0, le=MAX_TAG)]

router = APIRouter(prefix="/api/pendants", dependencies=[Depends(staff)])


@router.get("")
def pendants(bridge: TheBridge) -> list[dict[str, Any]]:
    def listed(now: Now) -> list[dict[str, Any]]:
        tests = bridge.engine.tests
        return [
            {
                "tag": tag,
                "name": resident.shown_name,
                "bedroom": resident.bedroom,
                "passed": tests.passed.get(tag),
                "trial": (trial := tests.trials.get(tag))
                and {
                    "state": trial.state,
                    "by": trial.by,
                    "left_s": round(max(trial.until_s - now.monotonic_s, 0)),
                },
            }
            for tag, resident in bridge.engine.wearers.register.by_tag.items()
        ]

    return bridge.call(listed)


@router.post("/{tag}/start")
def start(tag: Tag, login: Staff, bridge: TheBridge) -> None:
    bridge.call(partial(bridge.engine.start_test, tag, login.name))


@router.post("/{tag}/confirm")
def confirm(tag: Tag, login: Staff, bridge: TheBridge) -> str:
    bridge.call(partial(bridge.engine.confirm_test, tag, login.name))
    return f"Tag {tag} works. Now reset it: press its button five times, quickly."


@router.post("/{tag}/stop")
def stop(tag: Tag, bridge: TheBridge) -> None:
    bridge.call(lambda _: bridge.engine.tests.give_up(tag))
