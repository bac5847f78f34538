"""One seeded run of every harm together, under a stream of presses from a gateway that repeats until confirmed."""

import os
import random
import threading
import time
from collections import Counter

from desk import notice
from harms import PAGE, BridgeInTerminal, zero_page
from helpers import T0, cli, eventually

from gateway_bridge.alarms.recall import audit_rows
from gateway_bridge.console.logins import Logins

# Each file, with words of the fault that its damage must raise.
FILES = {
    "state/alarms.db": "The alarm log was damaged",
    "state/alarms-spare.db": "The spare copy of the alarm log was damaged",
    "state/bridge.db": "spool was damaged",
    "state/zones/_unplaced.db": "The store of _unplaced was damaged",
    "state/sessions.json": "must sign in again",
    "state/models/room/model.onnx": "The room model is not in use",
    "secrets/logins.json": "last good logins",
    "secrets/radio.key": "last good radio.key",
    "site.toml": "last good site.toml",
}


class Gateway(threading.Thread):
    """Each of 30 tags presses again once its last press has been confirmed."""

    def __init__(self, ward, rng):
        super().__init__()
        self.presses = Counter()
        self.owed = set()
        self.is_pressing = True
        self.is_running = True
        self._ward = ward
        self._rng = rng

    def run(self):
        second = 0
        while self.is_running:
            time.sleep(self._rng.uniform(0.02, 0.2))
            tag = self._rng.randrange(30)
            if self.is_pressing and tag not in {tag for tag, _ in self.owed}:
                self.presses[tag] += 1
                self.owed.add((tag, self.presses[tag]))
            second += 1
            routine = b"%d,99,Annexe,SPARE,-60,,0\n" % (T0 + 1000 * second)
            try:
                os.write(
                    self._ward.port.fileno(),
                    b"\n" + routine + b"".join(notice(*press) for press in self.owed),
                )
            except OSError:  # the line is full, as the bridge is away
                continue
            self.owed -= self._ward.receipts()


def damage(path, rng):
    if path.suffix != ".db":
        path.write_bytes(rng.choice([b"", rng.randbytes(200)]))
        return
    for leftover in path.parent.glob(f"{path.name}-*"):  # or the write-ahead log would mend the page
        leftover.unlink()
    match rng.randrange(3):
        case 0:
            zero_page(path, rng.choice([1, 2]))
        case 1:
            os.truncate(path, rng.choice([0, PAGE + 100]))
        case 2:
            path.write_bytes(rng.randbytes(3 * PAGE))


def test_no_press_is_lost_or_doubled_and_every_harm_raises_a_fault(ward, broker, slow_disk, room_model):
    def new_fault(words):
        eventually(lambda: [f for f in ward.shown("fault") if words in f.text and f.id not in earlier], 60)

    rng = random.Random(12)
    ward.change(broker={"port": broker.port}, simulated=True)
    Logins(ward.site).set("station")
    (ward.site.state / "sessions.json").write_text("{}")
    cli("models", "add", room_model, "--site", ward.root)
    ward.plug()
    bridge = BridgeInTerminal(ward, slow_disk.env)
    gateway = Gateway(ward, random.Random(13))
    gateway.start()
    try:
        eventually(
            lambda: ward.site.store("_unplaced").exists() or ward.port.send(b"9,98,Annexe,SPARE,-60,1,1\n")
        )
        # These three last through several kills each, and overlap.
        lasting = ["slow disk", "blocked log", "dead broker"]
        steps = [*FILES, *lasting]
        rng.shuffle(steps)
        ends_at = {}
        for number, step in enumerate(steps):
            earlier = {fault.id for fault in ward.shown("fault")}
            if ends_at.get("slow disk") == number:
                slow_disk.set_delay(0)
            if ends_at.get("dead broker") == number:
                broker.start()
            ends_at[step] = number + 3
            if step == "slow disk":
                slow_disk.set_delay(2.5)
                new_fault("disk is slow")
            elif step == "dead broker":
                broker.stop()
                new_fault("The broker cannot be reached")
            elif step == "blocked log":
                bridge.pause()
                ward.port.send(b"\n9,97,Zone_A,ANCHOR_A,-60,1,1\n")  # a new alarm is logged
                new_fault("log is blocked")
            else:
                time.sleep(rng.uniform(0, 1))
                bridge.end()
                damage(ward.root / step, rng)
                bridge = BridgeInTerminal(ward, slow_disk.env)
                new_fault(FILES[step])
                ward.fault("ended without warning")
        slow_disk.set_delay(0)
        gateway.is_pressing = False
        eventually(lambda: not gateway.owed, 60)
    finally:
        gateway.is_running = False
        gateway.join()
        bridge.end()

    assert gateway.presses.total() > 100
    stored = [(alarm.tag, alarm.presses) for alarm in ward.alarms() if alarm.tag < 30]
    assert sorted(stored) == sorted(gateway.presses.items())
    in_audit = [row["tag"] for row in audit_rows(ward.site) if row["event"] in ("raised", "repeated")]
    assert Counter(tag for tag in in_audit if tag is not None and tag < 30) == gateway.presses
