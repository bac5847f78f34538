"""The bridge's main loop: the path from a press to the console.

It alone touches the engine, and every other thread hands it jobs. It never waits for a disk, a log, a broker, a
notification or a model. Each of those has a bounded queue and a thread, which `main.py` starts.
"""

import logging
import math
import select
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple, TypeVar

from gateway_bridge.alarms import outages
from gateway_bridge.alarms.actions import Action, NotInMemory, Request
from gateway_bridge.alarms.journal_writer import JournalWriter
from gateway_bridge.alarms.recall import recall, stored_alarm
from gateway_bridge.alarms.records import Alarm
from gateway_bridge.buttons.paired import PairedButtons
from gateway_bridge.delivery.spool_writer import SpoolWriter
from gateway_bridge.engine import Engine
from gateway_bridge.intake.lines import Intake
from gateway_bridge.intake.raw_adverts import AdvertIntake
from gateway_bridge.intake.serial_watch import SerialWatch
from gateway_bridge.intake.sightings import Batch
from gateway_bridge.intake.udp import UdpPort
from gateway_bridge.jobs import Job, Jobs
from gateway_bridge.location.scoring import DoorAnswers, DoorScorer, RoomAnswers, RoomScorer, ScoringQueue
from gateway_bridge.now import Now
from gateway_bridge.outputs.live_feed import BEAT_S, Feed
from gateway_bridge.outputs.mqtt import Announcer
from gateway_bridge.people.register_file import RegisterFile
from gateway_bridge.people.whereabouts import Whereabouts
from mibes.core.pacing import Every
from mibes.core.records import Window
from mibes.receivers.receiver import Heard
from mibes.site import Site
from mibes.wire.ports import SerialPort
from mibes.wire.signatures import MARK

log = logging.getLogger(__name__)
T = TypeVar("T")

TICK_S = 0.1
UDP_SLICE_S = 0.01  # how long the socket is read before jobs get a turn
CALL_TIMEOUT_S = 4.0
SAVE_WAIT_S = 1.0  # how long a person's action waits for the disk before it is reported as not yet saved
MAX_RECEIPTS = 20_000  # past this, a sender goes unanswered and asks again
REPLAY_PAUSE_S = 0.02


class Outcome(NamedTuple):
    """Of a person's action."""

    alarm: Alarm
    saved: bool


class Bridge:
    def __init__(
        self, site: Site, radio_key: bytes | None, serial_path: str | None, stop: threading.Event
    ) -> None:
        now = Now.read()
        settings = site.file.bridge
        recalled = recall(site)
        self.site = site
        self.stop = stop
        self.jobs = Jobs()
        self.intake = Intake(site.file, radio_key)
        self.register_file = RegisterFile(site)
        self.engine = Engine(site, recalled, self.register_file.read(), now)
        self.paired_buttons = PairedButtons(site)
        self.engine.use_buttons(self.paired_buttons.read())
        self.adverts = AdvertIntake(site, self.intake, self.engine.buttons)
        self.whereabouts = Whereabouts(site)
        self.feed = Feed()
        self.announcer: Announcer | None = None
        self.on_tick: list[Job] = []
        self.on_windows: list[Callable[[list[Window]], None]] = []

        self.udp = UdpPort((str(settings.udp_host), settings.udp_port))
        self.serial = SerialPort(serial_path, settings.baud, self._on_serial, stop) if serial_path else None
        self.serial_watch = SerialWatch(site.file.alarms.silent_after_s)

        self.journal = JournalWriter(site, self._on_journal_opened, self.jobs.wake)
        self.spool = SpoolWriter(site)
        self.scoring: list[ScoringQueue[Any]] = [ScoringQueue(site, RoomScorer(site), self._on_rooms)]
        if site.file.doors:
            self.scoring.append(ScoringQueue(site, DoorScorer(site), self._on_doors))

        self._receipts: deque[tuple[int, Callable[[], object]]] = deque()  # each waits for a journal ticket
        self._ticks = Every(TICK_S)
        self._beats = Every(BEAT_S)
        self._signs_of_life = Every(outages.ALIVE_EVERY_S, first_after_s=outages.ALIVE_EVERY_S)

        outage = outages.outage(recalled, now)
        rescued = [] if recalled.is_whole else recalled.alarms.values()
        self.journal.add([outage] if outage else [], outages.sign_of_life(now), rescued)
        if outage and outages.ended_without_warning(recalled):
            self.engine.health.passing("crash", f"{outage.detail} Check its power, and see its log.", now)

    # For other threads

    def call(self, job: Callable[[Now], T]) -> T:
        """Run `job` on the main loop, and return once what it changed has been shown."""
        outcome: Future[T] = Future()

        def run(now: Now) -> None:
            if not outcome.set_running_or_notify_cancel():
                return
            try:
                result = job(now)
                self.settle(now)
            except Exception as error:  # noqa: BLE001 (raised again in the caller's thread)
                outcome.set_exception(error)
            else:
                outcome.set_result(result)

        self.jobs.submit(run, CALL_TIMEOUT_S)
        try:
            return outcome.result(CALL_TIMEOUT_S)
        finally:
            outcome.cancel()  # someone who was told that it failed must not find it done later

    def act(self, action: Action) -> Outcome:
        answering = self.engine.answering
        try:
            alarm = self.call(partial(answering.act, action))
        except NotInMemory:
            stored = stored_alarm(self.site, action.alarm) if isinstance(action, Request) else None
            if stored is None or stored.state != "closed":
                raise
            alarm = self.call(partial(answering.act, action, stored=stored))
        return Outcome(alarm, saved=self.journal.wait_until_saved(self.journal.ticket, SAVE_WAIT_S))

    def forget(self, resident: int) -> bool:
        """Drop what memory holds of someone who is being erased. Returns whether all else is on disk by now."""

        def drop(_: Now) -> None:
            self.engine.alarms.forget_closed(resident)
            self.whereabouts.forget(resident)

        self.call(drop)
        return self.journal.wait_until_saved(self.journal.ticket, SAVE_WAIT_S)

    def on_heard(self, heard: Heard) -> None:
        arrived = Now.read()
        self.jobs.submit(lambda _: self.take(self.adverts.take(*heard, arrived), lambda _: None, arrived))

    def _on_serial(self, chunk: bytes) -> None:
        arrived = Now.read()
        if MARK.encode() not in chunk and self._is_behind(arrived):
            time.sleep(REPLAY_PAUSE_S)  # rows with no checksum may be a replay, which can be held back
        self.jobs.submit(lambda _: self._take_serial(chunk, arrived))

    def _is_behind(self, now: Now) -> bool:
        is_scoring = any(queue.is_catching_up(now.monotonic_s) for queue in self.scoring)
        return is_scoring or self.spool.is_catching_up(now.monotonic_s)

    def _on_journal_opened(self, alarms: list[Alarm]) -> None:
        """A log that could not be read at the start may turn out to hold open calls."""
        self.jobs.submit(partial(self.engine.alarms.restore, alarms))

    def _on_rooms(self, answers: RoomAnswers) -> None:
        self.jobs.submit(partial(self.engine.take_rooms, answers))

    def _on_doors(self, answers: DoorAnswers) -> None:
        self.jobs.submit(partial(self._take_doors, answers))

    # On the main loop

    def turn(self) -> None:
        """Wait a moment for something to do, and do all that is due."""
        sockets = [self.jobs.bell, self.udp.socket] if self.udp.socket else [self.jobs.bell]
        select.select(sockets, [], [], TICK_S / 2)
        self._guarded(self._read_udp)
        for job in self.jobs.take_waiting():
            self._guarded(job)
        if self._ticks.due():
            for job in (self._close_windows, self.engine.tick, *self.on_tick):
                self._guarded(job)
        if self._beats.due():
            self._guarded(self._beat)
        self._guarded(self.settle)

    def finish(self) -> None:
        now = Now.read()
        self.udp.close()
        self.spool.add_windows(self.intake.close_due(math.inf), now.monotonic_s)
        self.journal.add([], outages.sign_of_life(now, stopping=True))

    def take(self, batch: Batch, reply: Callable[[bytes], object], now: Now) -> None:
        windows = self.engine.take(batch, now)
        for line in batch.replies:
            reply(line)
        if batch.receipts or self.engine.alarms.needs_redraw:
            self.confirm_once_saved([partial(reply, line) for line in batch.receipts], now)
        if windows:
            self.spool.add_windows(windows, now.monotonic_s)
            for queue in self.scoring:
                queue.add(windows, now.monotonic_s)
            for listener in self.on_windows:
                listener(windows)

    def confirm_once_saved(self, receipts: Sequence[Callable[[], object]], now: Now) -> None:
        """Show what has changed now, and send the receipts once all of it is on disk."""
        self.settle(now)
        room_left = MAX_RECEIPTS - len(self._receipts)
        self._receipts += [(self.journal.ticket, send) for send in receipts[:room_left]]

    def settle(self, now: Now) -> None:
        """Show what has changed, queue it for the disk, and send the receipts that the disk has earned."""
        alarms = self.engine.alarms
        changes, memories = self.engine.take_changes()
        try:
            if alarms.needs_redraw:
                alarms.needs_redraw = False
                self.feed.show(alarms, changes, now)
                if self.announcer:
                    self.announcer.alarms(changes, now)
        finally:
            if changes or memories:
                self.journal.add(changes, memories)
        answering = self.engine.answering
        self.spool.add_lessons(answering.labels, answering.verdicts)
        answering.labels.clear()
        answering.verdicts.clear()
        while self._receipts and self._receipts[0][0] <= self.journal.saved_ticket:
            _, send = self._receipts.popleft()
            send()

    def _guarded(self, job: Job) -> None:
        now = Now.read()
        try:
            job(now)
        except Exception:  # a bug in one job must not take the ward's alarms with it
            log.exception("Internal error")
            self.engine.health.passing("bug", "The bridge had an internal error. See its log.", now)

    def _read_udp(self, began: Now) -> None:
        now = began
        while now.monotonic_s - began.monotonic_s < UDP_SLICE_S and (received := self.udp.receive()):
            datagram, sender = received
            now = Now.read()
            self.take(
                self.intake.from_udp(datagram, sender[0], now), partial(self.udp.send, address=sender), now
            )

    def _take_serial(self, chunk: bytes, arrived: Now) -> None:
        if not chunk or self.serial is None:
            self.intake.serial_lost()
            return
        batch = self.intake.from_serial(chunk, arrived)
        self.serial_watch.heard(valid=batch.accepted > 0, now_s=arrived.monotonic_s)
        self.take(batch, self.serial.send, arrived)

    def _take_doors(self, answers: DoorAnswers, now: Now) -> None:
        crossings = self.engine.take_doors(answers, now)
        if self.announcer:
            self.announcer.doors(crossings)

    def _close_windows(self, now: Now) -> None:
        self.intake.shedder.protected = self.engine.tags_to_protect()
        self.take(Batch(windows=self.intake.close_due(now.monotonic_s)), lambda _: None, now)

    def _beat(self, now: Now) -> None:
        if self.udp.socket is None and not self.stop.is_set():
            self.udp.try_to_open()
        self.feed.beat(now)
        self.whereabouts.note(self.engine.wearers.register, self.engine.locator.tags, now)
        if self.announcer:
            self.announcer.beat(now)
        if self._signs_of_life.due():
            self.journal.add([], outages.sign_of_life(now))
