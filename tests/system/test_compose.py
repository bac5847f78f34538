"""docker-compose.yml without Docker: each service's own command, environment, volumes and network."""

import json
import re
import shlex
import subprocess

import yaml
from helpers import ROOT, eventually, program
from hosts import Network

from gateway_bridge.alarms.recall import recall
from mibes.learning.release.run_record import load_run
from mibes.site import load_site


def resolved(*overrides):
    files = [part for name in ("docker-compose.yml", *overrides) for part in ("-f", ROOT / name)]
    command = [program("docker-compose"), *files, "config"]
    return yaml.safe_load(
        subprocess.run(
            command, env={"MIBES_ROUNDS": "2", "PATH": "/usr/bin"}, check=True, capture_output=True
        ).stdout
    )["services"]


def test_only_the_console_is_published_and_the_simulator_can_be_swapped():
    services, real = resolved(), resolved("deploy/serial.yml")
    ports = [
        (name, port["host_ip"], port["target"])
        for name, service in services.items()
        for port in service.get("ports", [])
    ]
    assert ports == [("station", "127.0.0.1", 8080)]
    assert services["proxy"]["network_mode"] == services["trainer"]["network_mode"] == "service:server"
    assert set(services) - set(real) == {"models", "walks", "ward", "trainer"}
    assert real["bridge"]["command"][-1] in str(real["bridge"]["devices"])


class Compose:
    """Volumes are bind mounts in a private mount namespace, and services find each other by name."""

    def __init__(self, network, folder):
        self.services, self.network, self.folder = resolved(), network, folder
        for name in self.services:
            if self.host(name) == name:
                network.add(name)
        names = "".join(f"{address} {name}\n" for name, address in network.addresses.items())
        (folder / "hosts").write_text(f"127.0.0.1 localhost\n{names}")

    def host(self, name):
        return self.services[name].get("network_mode", "").partition("service:")[2] or name

    def inside(self, name, command):
        service, steps = (
            self.services[name],
            ["mount -t tmpfs none /srv", f"mount --bind {self.folder}/hosts /etc/hosts"],
        )
        for volume in service.get("volumes", []):
            (self.folder / volume["source"]).mkdir(exist_ok=True)
            steps += [
                f"mkdir -p {volume['target']}",
                f"mount --bind {self.folder / volume['source']} {volume['target']}",
            ]
        return [
            "sh",
            "-c",
            " && ".join([*steps, f"cd {service['working_dir']}", f"exec {shlex.join(command)}"]),
        ]

    def reached(self, name, condition):
        process = self.network.processes.get(name)
        if process is None or condition == "service_started":
            return bool(process)
        assert process.poll() in (None, 0), f"{name} failed"
        if condition == "service_completed_successfully":
            return process.poll() == 0
        check = self.inside(name, self.services[name]["healthcheck"]["test"][1:])
        return process.poll() is None and self.network.run(self.host(name), *check).returncode == 0

    def start_what_can(self):
        for name, service in self.services.items():
            needs = service.get("depends_on", {})
            if name not in self.network.processes and all(
                self.reached(other, need["condition"]) for other, need in needs.items()
            ):
                self.network.start(
                    name, self.host(name), self.inside(name, service["command"]), env=service["environment"]
                )
        return len(self.network.processes) == len(self.services)


def test_the_services_run_a_federation(tmp_path):
    program("curl")
    with Network(tmp_path) as network:
        compose = Compose(network, tmp_path)
        eventually(compose.start_what_can, 240)
        assert network.processes["trainer"].wait(400) == 0
        assert all(
            compose.reached(name, "service_healthy")
            for name, s in compose.services.items()
            if "healthcheck" in s
        )
        eventually(
            lambda: (run := load_run(tmp_path / "bridge/state/models/room")) and run.state == "finished"
        )
        assert load_run(tmp_path / "bridge/state/models/room").release == "Released as version 1."
        login = json.dumps(
            {"name": "admin", "password": re.search(r"password (\S+)", network.log("setup"))[1]}
        )
        curl = ("curl", "-fsS", "-b", tmp_path / "cookies", "-c", tmp_path / "cookies")
        network.run("station", *curl, "--json", login, "http://127.0.0.1:8080/api/login")

        def ask(route, *options):
            answer = network.run("station", *curl, *options, f"http://127.0.0.1:8080/api/{route}")
            assert answer.returncode == 0, answer.stderr
            return json.loads(answer.stdout)

        assert {device["state"] for device in ask("ward")["devices"]} == {"ok"}
        (wanderer,) = [resident for resident in ask("simulator") if resident["can_leave"]]
        posting = ("--json", "{}", "--header", f"X-CSRF: {ask('me')['csrf']}")
        ask("simulator/1/fall", *posting)
        ask(f"simulator/{wanderer['tag']}/leave", *posting)
        site = load_site(tmp_path / "bridge")
        eventually(lambda: {"fall", "door"} <= {alarm.kind for alarm in recall(site).open_alarms}, 90)
