"""The bridge's intake, engine, models and alarm log, without threads and on a clock that the test turns."""

from helpers import T0

from gateway_bridge.alarms.actions import Request
from gateway_bridge.alarms.journal import Journal
from gateway_bridge.alarms.recall import recall
from gateway_bridge.engine import Engine
from gateway_bridge.intake.lines import Intake
from gateway_bridge.intake.raw_adverts import AdvertIntake
from gateway_bridge.intake.sightings import Batch
from gateway_bridge.location.scoring import DoorScorer, RoomScorer
from gateway_bridge.now import Now
from gateway_bridge.people.register_file import RegisterFile
from mibes.core.records import Reading, Window, summarise
from mibes.receivers.adverts import Advert
from mibes.wire.signatures import with_checksum
from mibes_lab.replay.live_ward import device_row

NEAR_A = {"A": -60, "B": -85}


def notice(tag, seq, age_ms=0, anchor="A", rssi=-60):
    """Our gateway's row for a press that the bridge has yet to confirm."""
    return with_checksum(f"1,{tag},Zone_{anchor},ANCHOR_{anchor},{rssi},{seq},1,,17,{age_ms}")


class Desk:
    def __init__(self, site):
        self.site = site
        self.now = Now(1000.0, T0 / 1000)
        self.events = []
        self.restart()

    def restart(self):
        self.intake = Intake(self.site.file, self.site.radio_key())
        self.engine = Engine(self.site, recall(self.site), RegisterFile(self.site).read(), self.now)
        self.engine.use_buttons(self.site.file.buttons)
        self.adverts = AdvertIntake(self.site, self.intake, self.engine.buttons)
        self.room_scorer = RoomScorer(self.site)
        self.door_scorer = DoorScorer(self.site)
        self.journal = Journal(self.site)

    def take(self, batch):
        windows = self.engine.take(batch, self.now)
        self.engine.take_rooms(self.room_scorer.score(windows, self.now.monotonic_s), self.now)
        if self.site.file.doors:
            self.engine.take_doors(self.door_scorer.score(windows, self.now.monotonic_s), self.now)
        self.engine.tick(self.now)
        changes, memories = self.engine.take_changes()
        self.events += changes
        if changes or memories:
            self.journal.save([change.alarm for change in changes], changes, memories, self.journal.next_line)
        return windows

    def send(self, line):
        chunk = line if isinstance(line, bytes) else f"{line}\n".encode()
        return self.take(self.intake.from_serial(chunk, self.now))

    def wait(self, seconds, *, clock_jump_s=0):
        self.now = Now(self.now.monotonic_s + seconds, self.now.utc_s + seconds + clock_jump_s)
        self.take(Batch(windows=self.intake.close_due(self.now.monotonic_s)))

    def hear(self, anchor, address, data, rssi=-60, age_ms=0):
        """A raw advert, from a receiver that is not one of ours."""
        self.take(
            self.adverts.take(
                f"ANCHOR_{anchor}", self.uptime_ms, [Advert(address, rssi, data, age_ms)], self.now
            )
        )

    def row(self, tag=1, seq=0, status=0, heard=NEAR_A, flags=0):
        """The next second's row from our gateway."""
        self.wait(1)
        readings = summarise(Reading(f"ANCHOR_{name}", rssi, 4) for name, rssi in heard.items())
        anchor, rssi_dbm, _ = readings[0]
        window = Window(self.uptime_ms, tag, f"Zone_{anchor[-1]}", anchor, rssi_dbm, seq, status, readings)
        body = device_row(window).decode().rpartition(",*")[0]
        return self.send(with_checksum(f"{body[:-2]}{status | flags},"))

    def rows(self, count, *arguments, **options):
        for _ in range(count):
            self.row(*arguments, **options)

    def paper(self, tag, anchor, rssi, seq, status):
        self.send(f"{self.uptime_ms},{tag},Zone_{anchor},ANCHOR_{anchor},{rssi},{seq},{status}")

    def beat(self, anchors="ABC", adverts=None, refused=0, twin=0):
        self.send(with_checksum(f"#MG1,{self.uptime_ms},{refused},0"))
        for name in anchors:
            self.send(with_checksum(f"#MH1,ANCHOR_{name},{adverts or self.uptime_ms},{twin}"))

    def act(self, verb, alarm, by="night nurse", **fields):
        done = self.engine.answering.act(Request(verb=verb, alarm=alarm.id, by=by, **fields), self.now)
        self.take(Batch())
        return done

    def close_all(self):
        for alarm in self.calls:
            self.act("close", alarm, outcome="real")

    @property
    def uptime_ms(self):
        return round(self.now.monotonic_s * 1000)

    @property
    def open(self):
        return self.engine.alarms.ranked()

    @property
    def calls(self):
        return [alarm for alarm in self.open if alarm.kind != "fault"]

    @property
    def faults(self):
        return {alarm.key for alarm in self.open if alarm.kind == "fault"}

    def count(self, event, kind="button"):
        return sum(change.event == event and change.alarm.kind == kind for change in self.events)
