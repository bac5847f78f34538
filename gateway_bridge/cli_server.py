"""The bridge's end of the socket through which commands on this machine reach it. See `cli_channel.py`."""

import queue
import socket
import time
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from gateway_bridge.cli_channel import MAX_QUESTION_BYTES, Answer, Question, socket_address, socket_path
from gateway_bridge.live_settings import LiveSettings
from gateway_bridge.loop import Bridge
from gateway_bridge.self_check import SelfCheck
from gateway_bridge.supervision import Worker
from mibes.core.errors import MibesError, explain

LOOK_S = 0.2
CLIENT_TIMEOUT_S = 2.0
FLUSH_WAIT_S = 2.0


def serve_commands(bridge: Bridge, self_check: SelfCheck, settings: LiveSettings, worker: Worker) -> None:
    while True:
        with suppress(OSError):  # a disk that refuses has a fault of its own
            _listen(bridge, self_check, settings, worker)
        if not worker.wait(1):
            return


def _listen(bridge: Bridge, self_check: SelfCheck, settings: LiveSettings, worker: Worker) -> None:
    path = socket_path(bridge.site)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        with socket_address(bridge.site) as address:
            listener.bind(address)
        path.chmod(0o600)
        listener.listen()
        listener.settimeout(LOOK_S)
        while worker.wait(0) and path.exists():
            with suppress(OSError), listener.accept()[0] as client:
                client.settimeout(CLIENT_TIMEOUT_S)
                with client.makefile("rb") as stream:
                    question = stream.readline(MAX_QUESTION_BYTES)
                client.sendall(_answer(bridge, self_check, settings, question).model_dump_json().encode())
        path.unlink(missing_ok=True)


def _answer(bridge: Bridge, self_check: SelfCheck, settings: LiveSettings, line: bytes) -> Answer:
    try:
        question = Question.model_validate_json(line)
        # A bridge that was paused must not carry out what a command has since reported as failed.
        if not bridge.feed.is_fresh or time.monotonic() > question.deadline_s:
            return Answer(is_stalled=True)
        if question.rereads_residents:
            settings.reread_residents()
        return Answer(status=self_check.status(), **_carry_out(bridge, question))
    except ValidationError as error:
        return Answer(refusal=explain(error))
    except MibesError as error:
        return Answer(refusal=str(error))
    except (TimeoutError, queue.Full):
        return Answer(is_stalled=True)


def _carry_out(bridge: Bridge, question: Question) -> dict[str, Any]:
    if question.forget is not None:
        return {"is_saved": bridge.forget(question.forget)}
    if question.flush:
        _flush(bridge)
    if question.action:
        alarm, saved = bridge.act(question.action)
        return {"alarms": [alarm], "is_saved": saved}
    if question.wants_alarms:
        return {"alarms": bridge.call(lambda _: bridge.engine.alarms.ranked())}
    return {}


def _flush(bridge: Bridge) -> None:
    windows_before = bridge.spool.windows
    bridge.spool.write_soon()
    bridge.whereabouts.is_write_wanted = True
    deadline_s = time.monotonic() + FLUSH_WAIT_S
    while time.monotonic() < deadline_s and (
        bridge.whereabouts.is_write_wanted or bridge.spool.windows - bridge.spool.pending < windows_before
    ):
        time.sleep(0.02)
