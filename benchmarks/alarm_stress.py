"""From a press to its card in Chromium: with a disk whose every fsync takes 5 s, and in a flood of 2,000 tags.

The baseline is the last release. A press that has not arrived when the wait ends counts as that long.
"""

import random
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright
from rigs.bridges import ANCHORS, RunningBridge, running_bridge
from rigs.common import finish, target
from rigs.signing_anchor import SigningAnchor, press_entry, routine_entry
from rigs.slow_disk import SlowDisk

from mibes.wire.signatures import with_checksum
from mibes_cli.processes import in_background

PRESSES = 200
FIRST_CALLING_TAG = 10_000
FLOOD_TAGS = 2000
FLOOD_ANCHORS = 10
LAST_WAIT_S = 15
NOTE_ARRIVALS = """() => {
  window.arrived = {};
  new MutationObserver((changes) => {
    const now = Date.now();
    for (const node of changes.flatMap((change) => [...change.addedNodes])) {
      const tag = node.textContent.match(/Tag (\\d+) called/)?.[1];
      if (tag) arrived[tag] ??= now;
    }
  }).observe(document.querySelector("#emergencies"), { childList: true, subtree: true });
}"""


def open_console(page: Page, bridge: RunningBridge) -> None:
    login = {"name": "staff", "password": bridge.password}
    page.request.post(f"{bridge.site.console_url}/api/login", data=login)
    page.goto(bridge.site.console_url)
    page.get_by_role("button", name="Sign out").wait_for()
    page.evaluate(NOTE_ARRIVALS)


def delays_ms(page: Page, press: Callable[[int], None]) -> list[float]:
    rng = random.Random(0)
    sent_s = {}
    for tag in range(FIRST_CALLING_TAG, FIRST_CALLING_TAG + PRESSES):
        time.sleep(rng.uniform(0.1, 0.3))
        sent_s[tag] = time.time()
        press(tag)
    page.wait_for_timeout(1000 * LAST_WAIT_S)
    ended_ms = 1000 * time.time()
    arrived_ms = page.evaluate("arrived")
    print(f"  {len(arrived_ms)} of {PRESSES} arrived")
    return [arrived_ms.get(str(tag), ended_ms) - 1000 * at_s for tag, at_s in sent_s.items()]


def with_slow_disk(page: Page, *, released: bool) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        disk = SlowDisk(Path(folder))
        with running_bridge(released=released, env=disk.env) as bridge:
            open_console(page, bridge)
            disk.set_delay(5)
            row = "1,{},Zone_A,ANCHOR_00,-60,1,1,,17,0"
            delays = delays_ms(page, lambda tag: bridge.port.send(with_checksum(row.format(tag))))
            disk.set_delay(0)
            return delays


def in_a_flood(page: Page, *, released: bool) -> list[float]:
    with running_bridge(released=released) as bridge:
        key, port = bridge.site.radio_key(), bridge.site.file.bridge.udp_port
        *crowded, calling = [
            SigningAnchor(name, zone, key, port) for name, zone in list(ANCHORS.items())[: FLOOD_ANCHORS + 1]
        ]
        open_console(page, bridge)
        with in_background(flood, crowded):
            delays = delays_ms(page, lambda tag: calling.report([press_entry(tag, 1)]))
            if not released:
                target("Faults that report shedding", page.get_by_text("is shedding").count(), at_least=1)
        return delays


def flood(anchors: list[SigningAnchor], stop: threading.Event) -> None:
    """Each anchor reports every tag once a second, at its own place in the second."""
    rng = random.Random(1)
    heard = [[routine_entry(tag, rng.randint(-90, -55)) for tag in range(FLOOD_TAGS)] for _ in anchors]
    began_s = time.monotonic()
    turn = 0
    while not stop.wait(began_s + turn / len(anchors) - time.monotonic()):
        anchors[turn % len(anchors)].report(heard[turn % len(anchors)])
        turn += 1


if __name__ == "__main__":
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        for scenario, most_ms in ((with_slow_disk, 100), (in_a_flood, 250)):
            slowest_ms = {}
            for released in (True, False):
                print(f"{scenario.__name__}, {'the last release' if released else 'this checkout'}:")
                with browser.new_page() as page:
                    median_ms, slowest_ms[released] = np.percentile(
                        scenario(page, released=released), [50, 99]
                    )
                print(f"  median {median_ms:,.0f} ms, 99th percentile {slowest_ms[released]:,.0f} ms")
            target("99th percentile, ms", slowest_ms[False], at_most=most_ms)
            target("As a share of the last release's", slowest_ms[False] / slowest_ms[True], at_most=0.5)
    finish()
