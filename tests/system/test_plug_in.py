"""The example plug-in, installed beside MIBES and run by its real processes."""

import csv
import json
import os
import re
import subprocess
import sys
import time
import zipfile

import pytest
from helpers import ROOT, T0, cli, eventually, sign_in
from playwright.sync_api import expect

from mibes.learning.release.run_record import load_run
from mibes.messaging.connect import open_link
from mibes_cli.processes import is_listening, stop

FEVERISH = {"skin_c": 37.4, "room_c": 21, "pulse": 105}
WELL = {"skin_c": 34.7, "room_c": 21, "pulse": 68}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An environment in which the plug-in is installed."""
    target = tmp_path_factory.mktemp("plug-in")
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", target]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, ROOT / "examples/mibes-fever"], check=True
    )
    return {"PYTHONPATH": str(target)}


@pytest.fixture
def fever_ward(ward, installed, monkeypatch):
    """This process has already looked for tasks, so only the ward's own processes know of the plug-in."""
    monkeypatch.setenv("PYTHONPATH", installed["PYTHONPATH"])
    ward.change(simulated=True)
    path = ward.root / "site.toml"
    path.write_text(path.read_text().replace('"room",', '"fever",', 1))
    return ward


def test_it_trains_on_a_real_federation_and_its_alarm_reaches_the_console(fever_ward, page, tmp_path):
    ward = fever_ward
    cli("simulate", tmp_path / "patches", "--task", "fever")
    ward.start("server")
    ward.start("node")
    ward.start_bridge()
    sign_in(page, ward)
    expect(page.get_by_text("Node Zone_C has no fever model")).to_be_visible()

    with (tmp_path / "patches/readings.csv").open() as file:
        readings = list(csv.DictReader(file))
    for tag, zone in {row["person"]: row["zone"] for row in readings}.items():
        ward.port.send(f"{T0},{tag},{zone},ANCHOR_{zone[-1]},-61,,0\n".encode())
    eventually(lambda: ward.status()["windows"] == 30)
    with open_link(ward.site, []) as link:
        for number, row in enumerate(readings):
            link.publish(
                ward.site.topics.of("skin", row["person"]), json.dumps(row | {"time_ms": number}).encode()
            )
            time.sleep(0.005)

    eventually(lambda: is_listening(ward.site.file.server.port))
    cli("train", "fever", "--site", ward.root, "--rounds", 2, "--out", tmp_path / "run")
    run = load_run(tmp_path / "run")
    assert list(run.rounds[-1].nodes) == ["Zone_A", "Zone_B", "Zone_C"]
    assert run.release == "Released as version 1."
    eventually(lambda: not [fault for fault in ward.shown("fault") if "fever model" in fault.text])

    ward.publish("skin/2", {"time_ms": T0, **WELL}, until="zones/Zone_C/skin/2")
    ward.publish("skin/1", {"time_ms": T0, **FEVERISH}, until="nodes/Zone_B/advisory")
    card = page.locator(".alarm.fever")
    expect(card).to_contain_text("Possible fever")
    expect(card).to_contain_text(re.compile("Lounge.*Tag 1 may have a fever."))


def test_kits_carry_it_and_its_sender_gets_a_login(fever_ward, tmp_path):
    cli("provision", fever_ward.root, "--out", tmp_path / "kits")
    for kit in ("server", "bridge", "node-Zone_A"):
        with zipfile.ZipFile(tmp_path / "kits" / kit / "mibes_fever-0.1.0-py3-none-any.whl") as wheel:
            assert b"[mibes.tasks]" in wheel.read("mibes_fever-0.1.0.dist-info/entry_points.txt")
            assert "mibes_fever/live.py" in wheel.namelist()
    assert (
        "user patches\ntopic write mibes/ward/skin/+\n" in (tmp_path / "kits/bridge/broker.acl").read_text()
    )


def test_it_passes_the_contract_that_every_task_does(installed):
    contract = ROOT / "tests/tasks/test_contract.py"
    command = [sys.executable, "-m", "pytest", contract, "-k", "fever", "-q", "-p", "no:cacheprovider"]
    subprocess.run(command, env=os.environ | installed, check=True)


def test_a_bridge_still_starts_when_the_plug_in_has_been_removed(fever_ward, monkeypatch):
    bridge = fever_ward.start_bridge()
    eventually((fever_ward.site.state / "last-good/site.toml").exists)
    stop(bridge)
    monkeypatch.delenv("PYTHONPATH")
    fever_ward.start_bridge()
    fever_ward.fault("There is no task 'fever'")
    fever_ward.port.send(f"{T0},1,Zone_A,ANCHOR_A,-61,3,1\n".encode())
    eventually(fever_ward.shown)
