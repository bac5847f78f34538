"""The simulated home, with example residents who walk about in real time."""

import threading
from contextlib import ExitStack, suppress

from helpers import Ward, eventually
from rigs.lived_in import home_settings

from mibes.tasks.radio.simulation.buildings import HOME
from mibes_cli.demo.example_home import move_in
from mibes_cli.processes import in_background, stop
from mibes_lab.replay.live_ward import play_live, residents

DESKTOP = {"width": 1366, "height": 850}
PHONE = {"width": 375, "height": 720}


class Home(Ward):
    def __init__(self, root, count=30):
        super().__init__(root)
        self.count = count
        self._file |= home_settings()
        self.change(simulated=True)
        move_in(self.site, HOME, count)
        self._playing = ExitStack()
        self._sending = threading.Lock()

    def __exit__(self, *_):
        self._playing.close()
        super().__exit__()

    def open(self, heard=None):
        """`heard` is how many of the tags are played."""
        self.bridge = self.start_bridge()
        self.wearers = residents(self.site, heard or self.count, seed=1)
        self._playing.enter_context(in_background(play_live, self.site, self.wearers, self.send))
        eventually(lambda: self.status()["windows"] >= len(self.wearers))

    def restart(self):
        stop(self.bridge)
        self.bridge = self.start_bridge()

    def send(self, lines):
        with self._sending, suppress(OSError):  # the bridge may be restarting
            self.port.send(lines)

    def press(self, tag):
        self.wearers[tag].press(3)
