"""Page people when the bridge goes quiet. A dead bridge cannot say so itself, so the nodes and the server do."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from gateway_bridge.alarms.records import duration_words
from gateway_bridge.cli_channel import ask_bridge
from mibes.core.errors import MibesError
from mibes.core.files import folder_lock
from mibes.messaging.link import Link
from mibes.messaging.mqtt_link import BrokerLink
from mibes.messaging.notify import Address, addresses
from mibes.site import Site

log = logging.getLogger(__name__)

LOOK_S = 1.0
REPEAT_S = 600.0


def watch_bridge(site: Site, watcher: str, stop: threading.Event) -> None:
    """`watcher` names this machine in its pages."""
    settings = site.file.alarms
    try:
        if settings.notify_when_down is None:
            to_tell = addresses(settings.notify, "notify")
        else:
            to_tell = addresses(settings.notify_when_down, "notify_when_down")
    except MibesError as error:
        log.error("Nobody will be told if the bridge stops: %s", error)
        to_tell = []
    while to_tell and not stop.is_set():
        with _turn_on_this_machine(site) as is_our_turn:
            if is_our_turn:
                _Watch(site, watcher, stop).run(to_tell)
    stop.wait()


@contextmanager
def _turn_on_this_machine(site: Site) -> Iterator[bool]:
    """Where several roles share a site's folder, one of them watches, so that nobody is paged twice."""
    folder = site.state / "bridge-watch"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not folder.is_dir():
        yield True
        return
    with folder_lock(folder, LOOK_S) as is_won:
        yield is_won


class _Watch:
    def __init__(self, site: Site, watcher: str, stop: threading.Event) -> None:
        self._site = site
        self._watcher = watcher
        self._stop = stop
        self._heard_s = time.monotonic()

    def run(self, to_tell: list[Address]) -> None:
        # A thread for each address, so that a slow one holds up no other.
        pagers = [threading.Thread(target=self._page, args=(address,), daemon=True) for address in to_tell]
        with ExitStack() as stack:
            link = None
            if self._site.file.broker:
                link = stack.enter_context(BrokerLink(self._site, [self._site.topics.bridge_heartbeat]))
            for pager in pagers:
                pager.start()
            while not self._stop.wait(LOOK_S):
                if self._hears_bridge(link):
                    self._heard_s = time.monotonic()
                if not all(pager.is_alive() for pager in pagers) and not self._stop.is_set():
                    raise RuntimeError("a thread that pages about the bridge has died")

    def _hears_bridge(self, link: Link | None) -> bool:
        has_heartbeat = False
        while link and link.receive(0):
            has_heartbeat = True
        if has_heartbeat:
            return True
        answer = ask_bridge(self._site)  # in case it runs on this machine
        return answer is not None and not answer.is_stalled

    def _page(self, address: Address) -> None:
        title = f"MIBES {self._site.file.name}"
        told_s: float | None = None
        while not self._stop.wait(address.retry_after_s if address.is_failing else LOOK_S / 4):
            silence_s = time.monotonic() - self._heard_s
            if silence_s < self._site.file.alarms.down_after_s:
                words = f"{self._watcher} hears the bridge again."
                if told_s is not None and address.send(f"{title}: the bridge is back", words, urgent=False):
                    told_s = None
            elif told_s is None or time.monotonic() - told_s >= REPEAT_S:
                words = (
                    f"{self._watcher} has not heard the bridge for {duration_words(silence_s)}. Calls for help "
                    "may be reaching nobody. Check on the residents, and then on the bridge and its network."
                )
                if address.send(f"{title}: the bridge is down", words, urgent=True):
                    log.warning("Told %s that the bridge is down.", address.name)
                    told_s = time.monotonic()
