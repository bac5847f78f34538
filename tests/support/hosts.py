"""Machines on a private network of their own: a namespace each, around a switch in one more."""

import os
import signal
import subprocess
import uuid
from contextlib import suppress

from helpers import BIN, eventually, need, program


class Network:
    def __init__(self, logs):
        need(os.geteuid() == 0, "network namespaces need root")
        for name in ("ip", "nginx", "mosquitto"):
            program(name)
        self.logs, self.addresses, self.processes = logs, {}, {}
        self._prefix = f"mibes-{uuid.uuid4().hex[:6]}-"
        self._ip("netns", "add", self._prefix + "switch")
        self._ip("link", "add", "switch", "type", "bridge", on="switch")
        self._ip("link", "set", "switch", "up", on="switch")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for host in (*self.addresses, "switch"):
            self.power_off(host)
            self._ip("netns", "delete", self._prefix + host)
        for name, process in self.processes.items():
            process.wait()
            print(f"--- {name}", self.log(name)[-2500:], sep="\n")

    def _ip(self, *arguments, on=None):
        command = [program("ip"), *(["-n", self._prefix + on] if on else []), *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def add(self, host):
        self.addresses[host] = f"10.77.0.{len(self.addresses) + 1}"
        self._ip("netns", "add", self._prefix + host)
        self._ip(
            "link",
            "add",
            f"to-{host}",
            "type",
            "veth",
            "peer",
            "eth0",
            "netns",
            self._prefix + host,
            on="switch",
        )
        self._ip("link", "set", f"to-{host}", "master", "switch", on="switch")
        self._ip("address", "add", f"{self.addresses[host]}/24", "dev", "eth0", on=host)
        for device in ("lo", "eth0"):
            self._ip("link", "set", device, "up", on=host)
        self.cable(host, "up")
        return self.addresses[host]

    def cable(self, host, state):
        self._ip("link", "set", f"to-{host}", state, on="switch")

    def pids(self, host):
        """Only this test starts anything in its namespaces."""
        return [int(pid) for pid in self._ip("netns", "pids", self._prefix + host).split()]

    def power_off(self, host):
        def killed():
            for pid in (pids := self.pids(host)):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            return not pids

        eventually(killed)

    def _on(self, host, command, env):
        path = f"{BIN}:/usr/local/bin:/usr/sbin:/usr/bin:/bin"
        arguments = [program("ip"), "netns", "exec", self._prefix + host, *map(str, command)]
        return {"args": arguments, "env": {"PATH": path, "HOME": str(self.logs), **env}}

    def start(self, name, host, command, cwd=None, env={}):  # noqa: B006
        with (self.logs / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(
                **self._on(host, command, env), cwd=cwd, stdout=log, stderr=log
            )
        return self.processes[name]

    def run(self, host, *command, cwd=None, env={}):  # noqa: B006
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 300}
        return subprocess.run(**self._on(host, command, env), cwd=cwd, **options)

    def log(self, name):
        return (self.logs / f"{name}.log").read_text(errors="replace")
