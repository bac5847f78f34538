"""From the serial line to an event in Chromium, with 200 tags reporting and a live federation training.

The baseline is the paper's gateway, which holds the same press for its 1,000 ms window before it writes.
"""

import random
import shutil
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
from bridge_intake import TAGS, rows
from playwright.sync_api import sync_playwright
from rigs.common import finish, target

from gateway_bridge.console.logins import Logins
from mibes.learning.release.run_record import load_run
from mibes.tasks.radio.simulation.walks import as_recording, simulate_walks
from mibes.wire.signatures import with_checksum
from mibes_cli.demo.local_ward import LocalWard, local_ward
from mibes_cli.flower.train_on_site import train_live
from mibes_cli.processes import Child, in_background

PRESSES, PAPER_PRESSES = 300, 10
# A second feed on the page notes when each alarm arrives, and closes it so that the list stays a ward's size.
WATCH = """async () => {
  const { act } = await import("./shared/api.js");
  window.arrived = {};
  new EventSource("api/events").onmessage = (event) => {
    const now = Date.now();
    for (const { tag, id, kind } of JSON.parse(event.data)) {
      if (kind !== "button" || tag in arrived) continue;
      arrived[tag] = now;
      setTimeout(() => act(`alarms/${id}/close`, { outcome: "test" }), 1000);
    }
  };
}"""
writing = threading.Lock()


def report_every_second(ward: LocalWard, stop: threading.Event) -> None:
    lines, started_s = rows(TAGS * 600).splitlines(keepends=True), time.monotonic()
    for start in range(0, len(lines), 10):
        if stop.wait(started_s + start / TAGS - time.monotonic()):
            return
        with writing:
            ward.port.send(b"".join(lines[start : start + 10]))


def main(ward: LocalWard, out: Path) -> None:
    site, rng, sent_s = ward.site, random.Random(0), {}
    train_live(
        site, "room", out / "first", {"rounds": 3}, ["walk-6"], lambda _: None
    )  # so that the model answers
    with sync_playwright() as playwright, in_background(report_every_second, ward):
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_page()
        page.request.post(
            f"{site.console_url}/api/login", data={"name": "staff", "password": Logins(site).set("staff")}
        )
        page.goto(site.console_url)
        page.evaluate(WATCH)
        options = ("--site", site.root, "--out", out / "busy", "--rounds", 100)
        ward.children.append(Child("mibes", "train", "room", *options, log=out / "train.log"))
        ward.children.wait_until(lambda: (run := load_run(out / "busy")) and run.rounds, "training to begin")
        for number in range(PRESSES + PAPER_PRESSES):
            time.sleep(rng.uniform(0.1, 0.3))
            tag, sent_s[1000 + number] = 1000 + number, time.time()
            time.sleep(1.0 if number >= PRESSES else 0)
            with writing:
                ward.port.send(with_checksum(f"1,{tag},Zone_A,ANCHOR_A,-60,1,1,,17,0"))
        page.wait_for_timeout(2000)
        arrived_ms = page.evaluate("arrived")
        ward.children.check()
    delays_ms = [arrived_ms[str(tag)] - 1000 * at_s for tag, at_s in sent_s.items()]
    ours_ms, paper_ms = np.percentile(delays_ms[:PRESSES], 99), np.median(delays_ms[PRESSES:])
    print(f"Median {np.median(delays_ms[:PRESSES]):.0f} ms; with the paper's window {paper_ms:.0f} ms")
    target("99th percentile, ms", ours_ms, at_most=100)
    target("As a share of the paper's median", ours_ms / paper_ms, at_most=0.1)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        local_ward(as_recording(simulate_walks(42)), Path(folder)) as made,
    ):
        main(made, Path(folder))
    finish()
