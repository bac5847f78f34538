"""From a proxy's socket to the console's feed, while 12 stand-in proxies each give 200 adverts a second.

Three in four of the adverts are from the site's own 30 tags. The baseline is the paper's window of 1,000 ms.
"""

import random
import tempfile
import threading
import time
from functools import partial
from pathlib import Path
from uuid import uuid4

import psutil
import tomli_w
from rigs.bridges import free_ports
from rigs.common import finish, target
from rigs.lived_in import home_settings
from rigs.stand_in_proxy import StandInProxy, ibeacon, shelly
from ward_pages import time_presses

from mibes_cli.processes import Child, Children, in_background
from mibes_cli.provisioning.new_site import init_site

UUID = uuid4()
TAGS = 30
PAPER_WINDOW_MS = 1000


def chatter(proxies: list[StandInProxy], stop: threading.Event) -> None:
    """Each proxy sends 20 adverts every 100 ms."""
    rng = random.Random(0)
    began_s = time.monotonic()
    for turn in range(10**9):
        if stop.wait(began_s + 0.1 * turn / len(proxies) - time.monotonic()):
            return
        own = [
            (tag, rng.randint(-95, -55), ibeacon(UUID, tag, 0)) for tag in rng.sample(range(1, TAGS + 1), 15)
        ]
        foreign = [(rng.getrandbits(48), -80, shelly(rng.randrange(256))) for _ in range(5)]
        proxies[turn % len(proxies)].hear(own + foreign)


def main(folder: Path) -> None:
    settings = free_ports() | home_settings() | {"radio": {"uuid": str(UUID)}}
    proxies = [StandInProxy() for _ in settings["anchors"]]
    for anchor, proxy in zip(settings["anchors"].values(), proxies, strict=True):
        anchor |= proxy.settings
    site = init_site(folder / "site", tomli_w.dumps(settings))

    def press(tag: int) -> None:
        proxies[tag % len(proxies)].hear([(tag, -60, ibeacon(UUID, tag, 0x101))])

    with Children() as children:
        children.append(Child("mibes", "bridge", "--site", site.root, log=folder / "log"))
        children.wait_until(lambda: all(proxy.subscriber for proxy in proxies), "the bridge to subscribe")
        bridge = psutil.Process(children[0].pid)
        with in_background(partial(chatter, proxies)):
            time.sleep(5)
            bridge.cpu_percent()
            delay_ms = time_presses(site, press, first_tag=1000)
            print(
                f"The bridge takes {bridge.cpu_percent():.0f}% of a core, and {bridge.memory_info().rss / 1e6:.0f} MB"
            )
    target("Press to screen, 99th percentile, ms", delay_ms, at_most=100)
    target("As a share of the paper's window", delay_ms / PAPER_WINDOW_MS, at_most=0.1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
    finish()
