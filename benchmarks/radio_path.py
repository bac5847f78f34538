"""10,000 presses through the real firmware core on a simulated clock, beside the paper's send-once design.

Twenty tags and three anchors lose 54% on the radio and 54% each way on UDP, and every board reboots now and
then. The gateway's lines go through the bridge's own intake and its judgement of which press is which.
"""

import subprocess
import tempfile
from collections import defaultdict, deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rigs.common import finish, target

from gateway_bridge.alarms.presses import Presses
from gateway_bridge.intake.lines import Intake
from gateway_bridge.now import Now
from mibes_cli.provisioning.new_site import init_site

ESP32 = Path(__file__).parents[1] / "esp32"
PRESSES = 10_000

Event = tuple[str, float, tuple[int, int]]  # whose, when, and the tag and seq


def events(outages: bool, intake: Intake) -> Iterator[Event]:
    command, presses = [ESP32 / "build/radio_path", str(PRESSES), str(int(outages))], Presses({}, 0.0)
    for line in subprocess.run(command, capture_output=True, check=True).stdout.splitlines(keepends=True):
        time_ms, kind, rest = line.split(b" ", 2)
        now = Now(int(time_ms) / 1000, 1.8e9 + int(time_ms) / 1000)
        if kind != b"line":
            yield kind.decode(), now.monotonic_s, (int(rest.split()[0]), int(rest.split()[1]))
            continue
        for sighting in intake.from_serial(rest, now).sightings:
            if not sighting.window.status:
                presses.at_rest(sighting)
            elif presses.is_new(sighting, alarm_open=False):
                yield "MIBES", now.monotonic_s, (sighting.window.tag, sighting.window.seq or 0)


def score(happened: list[Event], design: str) -> tuple[int, int, float]:
    """Presses lost, presses invented, and the percentage of all presses that arrived within 1.5 s."""
    waiting: defaultdict[tuple[int, int], deque[float]] = defaultdict(deque)
    delays_s, invented = [], 0
    for kind, at_s, press in sorted(happened, key=lambda event: (event[1], event[0] != "press")):
        if kind == "press":
            waiting[press].append(at_s)
        elif kind == design and waiting[press]:
            delays_s.append(at_s - waiting[press].pop())
        elif kind == design:
            invented += 1
    lost = sum(map(len, waiting.values()))
    print(
        f"  {design}: lost {lost}, invented {invented}, 99th percentile {np.percentile(delays_s, 99):.2f} s"
    )
    return lost, invented, 100 * sum(delay_s <= 1.5 for delay_s in delays_s) / (lost + len(delays_s))


if __name__ == "__main__":
    subprocess.run(["make", "-s", "-C", ESP32, "build/radio_path"], check=True)
    for outages in (False, True):
        print("With 30 s outages of Wi-Fi, the gateway and the host" if outages else "Without outages")
        with tempfile.TemporaryDirectory() as folder:
            happened = list(events(outages, Intake(init_site(Path(folder)).file)))
        (_, _, paper_prompt), (lost, invented, prompt) = (
            score(happened, name) for name in ("paper", "MIBES")
        )
        target("  Lost or invented", lost + invented, at_most=0)
        if not outages:
            target(f"  Within 1.5 s, where the paper's design has {paper_prompt:.1f}, %", prompt, at_least=99)
    finish()
