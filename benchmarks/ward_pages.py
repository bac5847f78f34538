"""The console of a home with 200 residents and 100,000 past calls: its pages' data, and presses during heavy work.

The baseline for a page is what a user would otherwise do to see past calls, which is to export the audit log.
"""

import json
import random
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import tomli_w
from rigs.bridges import free_ports
from rigs.common import finish, mibes_command, target
from rigs.lived_in import home_settings, write_past_calls, write_past_stays

from gateway_bridge.console.logins import Logins
from mibes.core.times import DAY_MS
from mibes.site import Site
from mibes.tasks.radio.simulation.buildings import HOME
from mibes.wire.signatures import with_checksum
from mibes_cli.demo.example_home import move_in
from mibes_cli.processes import Child, Children, in_background, is_listening
from mibes_cli.provisioning.new_site import init_site
from mibes_lab.replay.live_ward import play_live, residents
from mibes_lab.replay.ports import PseudoPort

RESIDENTS = 200
CALLS = 100_000
DAYS = 90
PRESSES = 300
REPEATS = 9

Send = Callable[[bytes], None]


@contextmanager
def busy_home(folder: Path) -> Iterator[tuple[Site, Send]]:
    site = init_site(folder / "site", tomli_w.dumps(free_ports() | home_settings()))
    move_in(site, HOME, RESIDENTS)
    write_past_calls(site, CALLS, DAYS)
    write_past_stays(site, days=3)
    sending = threading.Lock()
    with PseudoPort() as port, Children() as children:

        def send(lines: bytes) -> None:
            with sending:
                port.send(lines)

        started_s = time.monotonic()
        children.append(
            Child("mibes", "bridge", "--site", site.root, "--serial", port.path, log=folder / "log")
        )
        children.wait_until(lambda: is_listening(site.file.console.port), "the bridge to start")
        print(f"The bridge started in {time.monotonic() - started_s:.1f} s")
        with in_background(play_live, site, residents(site, RESIDENTS, seed=1), send):
            time.sleep(5)
            yield site, send


def signed_in(site: Site, name: str) -> httpx.Client:
    client = httpx.Client(base_url=f"{site.console_url}/api/", timeout=120)
    client.post("login", json={"name": name, "password": Logins(site).set(name, "admin")})
    client.headers["X-CSRF"] = client.get("me").json()["csrf"]
    return client


def time_ms(client: httpx.Client, path: str) -> float:
    started_s = time.perf_counter()
    response = client.post(path, json={}) if path.endswith("look") else client.get(path)
    response.raise_for_status()
    return 1000 * (time.perf_counter() - started_s)


def time_pages(client: httpx.Client) -> None:
    def since(days: float) -> str:
        return f"start_ms={round(time.time() * 1000 - days * DAY_MS)}&zone=Europe/London"

    paths = {
        "Ward": "ward",
        "History of a shift": f"history?{since(0.5)}",
        "Report on every call": f"report?{since(DAYS + 1)}",
        "A resident": "residents/7/look",
        "Test round": "pendants",
        "Survey": "survey",
        "Learning": "learning",
        "Logins": "logins",
        "Faults": "faults",
        "Who is on duty": "duty",
        "Buttons": "buttons",
        "The login's own details": "me",
        "Health": "../health",
        "Metrics": "../metrics",
    }
    slowest_ms = {name: max(time_ms(client, path) for _ in range(REPEATS)) for name, path in paths.items()}
    for name, taken_ms in slowest_ms.items():
        target(f"{name}, slowest of {REPEATS}, ms", taken_ms, at_most=200)
    export_ms = time_ms(client, "audit.csv")
    target(
        f"The report against the audit's export of {export_ms / 1000:.1f} s",
        slowest_ms["Report on every call"] / export_ms,
        at_most=0.1,
    )
    print(f"Every call as CSV: {time_ms(client, 'calls.csv') / 1000:.1f} s")


def time_changes(client: httpx.Client) -> None:
    """Each of these waits for the disk. A password's hash is slow on purpose."""
    changes = {
        "residents": {"name": "New Example", "tag": 900},
        "residents/7/change": {"away": True},
        "residents/8/discharge": {},
        "pendants/9/start": {},
        "pendants/9/stop": {},
        "duty/floors": {"floors": []},
        "logins/add": {"name": "night", "role": "staff"},
        "logins/remove": {"name": "night"},
        "survey/10/enter": {"room": HOME.layout.rooms[0]},
        "survey/10/finish": {},
        "faults/acknowledge": {"newest": 2 * CALLS},
    }
    for path, body in changes.items():
        response = client.post(path, json=body).raise_for_status()
        target(f"POST {path}, ms", 1000 * response.elapsed.total_seconds(), at_most=500)


def time_presses(site: Site, press: Callable[[int], None], first_tag: int) -> float:
    """The 99th percentile from a press being sent to the console's feed, in ms. Each call is closed as it comes."""
    client = signed_in(site, "nurse")
    sent_s: dict[int, float] = {}
    delays_ms: dict[int, float] = {}
    closings: list[threading.Timer] = []

    def press_each(stop: threading.Event) -> None:
        rng = random.Random(0)
        for tag in range(first_tag, first_tag + PRESSES):
            stop.wait(rng.uniform(0.05, 0.15))
            sent_s[tag] = time.monotonic()
            press(tag)

    with client.stream("GET", "events") as feed, in_background(press_each):
        for line in feed.iter_lines():
            arrived_s = time.monotonic()
            for alarm in json.loads(line[6:]) if line.startswith("data: [") else ():
                if alarm["tag"] in sent_s and alarm["tag"] not in delays_ms:
                    delays_ms[alarm["tag"]] = 1000 * (arrived_s - sent_s[alarm["tag"]])
                    closing = {"url": f"alarms/{alarm['id']}/close", "json": {"outcome": "test"}}
                    closings.append(threading.Timer(1, client.post, kwargs=closing))
                    closings[-1].start()
            if len(delays_ms) == PRESSES:
                break
    for timer in closings:
        timer.join()
    return float(np.percentile(list(delays_ms.values()), 99))


def main(folder: Path) -> None:
    with busy_home(folder) as (site, send):
        client = signed_in(site, "manager")
        time_pages(client)
        time_changes(client)

        def press(tag: int) -> None:
            anchor = HOME.layout.anchors[0]
            send(with_checksum(f"1,{tag},{anchor.node},{anchor.name},-60,1,1,,17,0"))

        def report_on(stop: threading.Event) -> None:
            while not stop.is_set():
                time_ms(client, "report?zone=Europe/London")
                time_ms(client, "calls.csv?zone=Europe/London")

        def back_up(stop: threading.Event) -> None:
            while not stop.is_set():
                command = [*mibes_command(), "backup", folder / "backup.tar.gz", "--site", site.root]
                subprocess.run(command, check=True, capture_output=True)

        print(f"Press to screen, 99th percentile: {time_presses(site, press, 1000):.0f} ms")
        for place, (name, work) in enumerate({"reports": report_on, "backups": back_up}.items(), start=2):
            with in_background(work):
                target(f"  during {name}, ms", time_presses(site, press, 1000 * place), at_most=100)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
    finish()
