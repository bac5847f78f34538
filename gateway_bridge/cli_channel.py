"""How a command on the bridge's machine reads and changes alarms, whether or not the bridge runs.

A running bridge is asked through a socket in the site's state folder, so that a slow or full disk hides nothing.
With no bridge, the command takes the bridge's lock and uses the alarm log itself.
"""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from gateway_bridge.alarms.actions import Action, Request
from gateway_bridge.alarms.journal import Journal
from gateway_bridge.alarms.recall import has_run_before, recall, stored_alarm
from gateway_bridge.alarms.records import Alarm
from gateway_bridge.people.register_file import RegisterFile
from mibes.core.database import STORAGE_ERRORS
from mibes.core.errors import MibesError
from mibes.core.files import folder_lock
from mibes.site import Site

MAX_QUESTION_BYTES = 16_384
ANSWER_S = 6.0
LONGEST_ADDRESS = 100  # bytes; the system's limit for a socket's path is a little more
STALLED = "The bridge is running, but is not answering, so calls may not be reaching anyone. Restart it."
DOWN = "The bridge is not running, so no new call reaches anyone. Start it with `mibes bridge`."


class Question(BaseModel):
    deadline_s: float  # on this machine's monotonic clock
    wants_alarms: bool = False
    action: Action | None = None
    rereads_residents: bool = False
    forget: int | None = None  # a resident who is being erased
    flush: bool = False  # write the routine records that wait in memory


class Answer(BaseModel):
    is_stalled: bool = False
    refusal: str = ""
    status: dict[str, Any] = {}
    alarms: list[Alarm] = []
    is_saved: bool = True


class Listing(NamedTuple):
    alarms: list[Alarm]
    warnings: list[str]


def socket_path(site: Site) -> Path:
    return site.state / "bridge.sock"


@contextmanager
def socket_address(site: Site) -> Iterator[str]:
    """A path that is too long for a socket is reached through an open descriptor of its folder."""
    path = socket_path(site)
    if len(os.fsencode(path)) <= LONGEST_ADDRESS:
        yield str(path)
        return
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


def ask_bridge(site: Site, **wishes: Any) -> Answer | None:
    """`wishes` are fields of a `Question`. None if no bridge is listening."""
    question = Question(deadline_s=time.monotonic() + ANSWER_S - 1, **wishes)
    try:
        with socket.socket(socket.AF_UNIX) as connection, socket_address(site) as address:
            connection.settimeout(ANSWER_S)
            connection.connect(address)
            connection.sendall(question.model_dump_json().encode() + b"\n")
            with connection.makefile("rb") as stream:
                return Answer.model_validate_json(stream.read())
    except (FileNotFoundError, ConnectionError, ValidationError):
        return None
    except (TimeoutError, BlockingIOError):
        return Answer(is_stalled=True)


def bridge_status(site: Site) -> dict[str, Any]:
    """The running bridge's counts, or nothing."""
    answer = ask_bridge(site)
    return answer.status if answer else {}


def bridge_trouble(site: Site, answer: Answer | None) -> str | None:
    if answer is not None:
        return STALLED if answer.is_stalled else None
    with folder_lock(site.root, wait_s=0) as is_unheld:
        return DOWN if is_unheld else STALLED


def list_open_alarms(site: Site) -> Listing:
    answer = ask_bridge(site, wants_alarms=True)
    trouble = bridge_trouble(site, answer)
    if answer and not trouble:
        return Listing(answer.alarms, [])
    recalled = recall(site)
    warnings = [trouble or DOWN]
    if not recalled.is_whole and has_run_before(site):
        warnings.append("The alarm log is damaged or cannot be read, so this list may lack some alarms.")
    return Listing(recalled.open_alarms, warnings)


def act_on_alarm(site: Site, action: Action) -> bool:
    """Returns whether the change is on disk yet. If not, the bridge has made it, and will save it when it can."""
    deadline_s = time.monotonic() + ANSWER_S
    while (answer := ask_bridge(site, action=action)) is None:
        with folder_lock(site.root, wait_s=0.2) as is_alone:
            if is_alone:
                _act_without_bridge(site, action)
                return True
        if time.monotonic() > deadline_s:  # until then, a bridge may have been starting
            raise MibesError(STALLED)
    if answer.is_stalled or answer.refusal:
        raise MibesError(answer.refusal or STALLED)
    return answer.is_saved


def tell_of_residents(site: Site, *, forget: int | None = None) -> None:
    """Once this returns, a running bridge goes by the register as it is now."""
    answer = ask_bridge(site, rereads_residents=True, forget=forget)
    if answer and (answer.is_stalled or answer.refusal):
        raise MibesError(
            f"The change is saved, but the bridge has not taken it up. {answer.refusal or STALLED}"
        )
    if answer and not answer.is_saved:
        raise MibesError("The bridge's disk is too slow just now. Try again.")


def _act_without_bridge(site: Site, action: Action) -> None:
    # The engine loads the tasks' features, which merely listing alarms does not need.
    from gateway_bridge.delivery.label_import import import_labels
    from gateway_bridge.engine import Engine
    from gateway_bridge.now import Now

    now = Now.read()
    recalled = recall(site)
    engine = Engine(site, recalled, RegisterFile(site).read(), now)
    stored = stored_alarm(site, action.alarm) if isinstance(action, Request) else None
    engine.answering.act(action, now, stored)
    changes, memories = engine.take_changes()
    latest = {} if recalled.is_whole else dict(recalled.alarms)
    latest |= {change.alarm.id: change.alarm for change in changes if change.alarm}
    try:
        with Journal(site) as journal:
            journal.save(latest.values(), changes, memories, journal.next_line)
    except STORAGE_ERRORS as error:
        raise MibesError(f"The alarm log cannot be written: {error}") from None
    if engine.answering.labels or engine.answering.verdicts:
        import_labels(site, engine.answering.labels, engine.answering.verdicts)
