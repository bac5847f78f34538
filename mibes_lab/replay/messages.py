"""Publish files as the messages that a wearable's gateway or a bedside monitor would send."""

import time
from collections.abc import Iterable
from pathlib import Path

from mibes.core.errors import MibesError
from mibes.core.registry import working_entries
from mibes.learning.simulator import ReplayOptions, TimedMessage, get_simulator
from mibes.messaging.connect import open_link
from mibes.site import Site
from mibes_lab.replay.pacing import paced

MESSAGES_A_SECOND = 200  # nothing holds a publisher back, so it is never faster than this
CONNECT_S = 10.0
LEAVING_S = 0.5  # for the last messages


def messages_of(site: Site, folder: Path, options: ReplayOptions) -> list[TimedMessage]:
    """From whichever task knows the files in this folder."""
    for task in working_entries() if folder.is_dir() else ():
        simulator = get_simulator(task)
        if simulator and simulator.recognises(folder):
            if task not in site.watched:
                advice = f'add "{task}" to `tasks`, and restart the bridge and the nodes.'
                raise MibesError(f"{site.root / 'site.toml'}: {advice}")
            return simulator.messages(site, folder, options)
    raise MibesError(f"{folder}: holds nothing that goes by message. To play it as radio, give a --port.")


def publish(site: Site, messages: Iterable[TimedMessage], speed: float) -> None:
    """`speed` 1 is real time, and 0 as fast as is safe."""
    with open_link(site, []) as link:
        deadline_s = time.monotonic() + CONNECT_S
        while not link.connected:
            if time.monotonic() > deadline_s:
                raise MibesError(f"{link.complaint or 'The broker cannot be reached'}.")
            time.sleep(0.05)
        for _, topic, payload in paced(messages, lambda message: message.due_s, speed):
            link.publish(topic, payload)
            time.sleep(1 / MESSAGES_A_SECOND)
        time.sleep(LEAVING_S)
