"""Real parts for tests: the installed command, a site with its processes, and Mosquitto."""

import csv
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
import tomllib
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import paho.mqtt.client as mqtt
import psutil
import pytest
import tomli_w
from playwright.sync_api import expect

from gateway_bridge.alarms.recall import recall
from gateway_bridge.cli_channel import bridge_status, list_open_alarms
from gateway_bridge.console.logins import Logins
from gateway_bridge.delivery.spool_writer import SpoolWriter
from gateway_bridge.supervision import Worker
from mibes.messaging.connect import open_link
from mibes.site import load_site
from mibes.zone_store.store import ZoneStore
from mibes_cli import processes
from mibes_cli.processes import Child, free_port, is_listening
from mibes_cli.provisioning.new_site import init_site
from mibes_lab.replay.ports import PseudoPort
from mibes_lab.replay.radio import play, windows_of

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
UUID = "00010203-0405-0607-0809-0a0b0c0d0e0f"
T0 = 1_767_600_000_000


def need(available, reason):
    if not available:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    return available


def program(name):
    return need(shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin"), f"{name} is not installed")


def cli(*arguments, ok=True, **options):
    done = subprocess.run(
        [BIN / "mibes", *map(str, arguments)], capture_output=True, text=True, timeout=600, **options
    )
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def with_this_mibes(unit):
    """The text of a kit's unit, running the command that is installed here."""
    return re.sub(r"/opt/mibes/software/\w+/bin", str(BIN), unit.read_text())


def eventually(check, timeout_s=30):
    """The first true value of `check`."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := check()):
        assert time.monotonic() < deadline_s, f"still false after {timeout_s} s"
        time.sleep(0.05)
    return value


def spool_windows(site, windows):
    """As a running bridge would."""
    writer = SpoolWriter(site)
    writer.add_windows(windows, now_s=0)
    worker = Worker("writes the spool", writer.run, stuck_after_s=None)
    worker.start()
    worker.finish(time.monotonic() + 60)
    assert not writer.pending


def sign_in(page, ward, name="admin", role="admin"):
    password = Logins(ward.site).set(name, role)
    page.goto(ward.site.console_url)
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()
    expect(page.locator(".summary:visible")).to_have_count(1)


def marked_processes(mark):
    """Processes that inherited TEST_MARK=mark."""
    found = psutil.process_iter(["environ", "cmdline"])
    return [
        process.info["cmdline"]
        for process in found
        if (process.info["environ"] or {}).get("TEST_MARK") == mark
    ]


def site_file():
    return tomllib.loads(
        files("mibes_cli.provisioning").joinpath("templates/site.toml").read_text().replace("NEW-UUID", UUID)
    )


def merged(base, changes):
    nested = {
        key: merged(base[key], value) for key, value in changes.items() if isinstance(base.get(key), dict)
    }
    return base | changes | nested


class Listener:
    """Everything on a broker."""

    def __init__(self, port):
        self.messages = []
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self.client.reconnect_delay_set(0.05, 0.05)
        self.client.on_connect = lambda client, *_: client.subscribe("#", qos=1)
        self.client.on_message = lambda _, __, message: self.messages.append((message.topic, message.payload))
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()

    def on(self, topic):
        return [payload for name, payload in self.messages if name == topic]


class Mosquitto:
    def __init__(self, folder):
        self.port = free_port()
        self._config = folder / "mosquitto.conf"
        self._config.write_text(f"listener {self.port} 127.0.0.1\nallow_anonymous true\n")

    def start(self):
        self._process = subprocess.Popen(
            [program("mosquitto"), "-c", self._config], stderr=subprocess.DEVNULL
        )
        eventually(lambda: is_listening(self.port))

    def stop(self):
        self._process.kill()
        self._process.wait()


class Ward:
    """The site that `mibes init` writes, on free ports."""

    def __init__(self, root):
        self.root, self.children, self.port = root, processes.Children(), None
        self._file = site_file()
        self._unread = b""
        init_site(root)
        self.change(
            bridge={"udp_port": free_port(socket.SOCK_DGRAM)},
            server={"port": free_port()},
            console={"port": free_port()},
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        processes.stop(*self.children)
        self.unplug()
        for log in self.root.glob("*.log"):
            print(f"--- {log.name}", log.read_text(errors="replace")[-3000:], sep="\n")

    def change(self, **changes):
        self._file = merged(self._file, changes)
        (self.root / "site.toml").write_text(tomli_w.dumps(self._file))
        self.site = load_site(self.root)

    def rewrite(self, old, new):
        """As a person would edit the site file."""
        text = tomli_w.dumps(self._file)
        assert old in text
        self._file = tomllib.loads(text.replace(old, new))
        self.change()

    def remove_anchor(self, name):
        del self._file["anchors"][name]
        self.change()

    def keep_only_zones(self, *zones):
        self._file |= {"zones": {zone: self._file["zones"][zone] for zone in zones}, "anchors": {}}
        self.change()

    def start(self, role, *options, env=None):
        log = self.root / f"{role}.log"
        self.children.append(Child("mibes", role, "--site", self.root, *options, log=log, env=env or {}))
        if role == "server":
            eventually(lambda: is_listening(self.site.file.server.port), 90)
        return self.children[-1]

    def plug(self):
        self.port = PseudoPort(self.root / "tty")

    def unplug(self):
        if self.port:
            self.port.close()
        self.port = None

    def start_bridge(self, env=None):
        if not self.port:
            self.plug()
        bridge = self.start("bridge", "--serial", self.port.path, env=env)
        eventually(lambda: (status := self.status()) and all(status["ports"].values()))
        return bridge

    def status(self):
        return bridge_status(self.site)

    def udp(self, datagram):
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            sender.sendto(datagram, ("127.0.0.1", self.site.file.bridge.udp_port))

    def play(self, recording):
        play(windows_of(recording, T0), self.port.send, speed=0)

    def publish(self, topic, body, *, until):
        """Returns the first message under `until`."""
        with open_link(self.site, [self.site.topics.of(until)]) as link:
            eventually(lambda: link.connected)
            link.publish(self.site.topics.of(topic), json.dumps(body).encode())
            return eventually(lambda: link.receive(0))

    def wait_for_watch(self, node):
        with open_link(self.site, [self.site.topics.from_node(node, "watching")]) as link:
            eventually(lambda: link.receive(0))

    def windows(self, node):
        with ZoneStore(self.site.store(node)) as store:
            return store.windows.own()

    def alarms(self, kind="button"):
        """The open ones that are on disk."""
        return [alarm for alarm in recall(self.site).open_alarms if alarm.kind == kind]

    def shown(self, kind="button"):
        """The open ones that the bridge has, whether or not they are on disk."""
        return [alarm for alarm in list_open_alarms(self.site).alarms if alarm.kind == kind]

    def fault(self, words, timeout_s=30):
        """Waits for an open fault that has these words."""
        return eventually(lambda: next((f for f in self.shown("fault") if words in f.text), None), timeout_s)

    def receipts(self):
        """The presses that the bridge has confirmed on the serial line since the last call, as (tag, seq)."""
        with suppress(OSError):  # nothing is waiting, or nobody has the other end open
            self._unread += os.read(self.port.fileno(), 65536)
        *lines, self._unread = self._unread.split(b"\n")
        return {tuple(map(int, line.split(b",")[1:3])) for line in lines}

    def audit(self):
        return list(csv.DictReader(cli("alarms", "export", "--site", self.root).stdout.splitlines()))

    def labels(self, node):
        with ZoneStore(self.site.store(node)) as store:
            return store.labels()
