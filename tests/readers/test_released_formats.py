"""What each release stored still opens whole. The sites were written by real processes, from simulated data."""

import csv
import json
import shutil
import sqlite3
import time
import tomllib
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
import pytest
from desk import notice
from helpers import cli, eventually

from gateway_bridge.alarms.recall import recall
from gateway_bridge.console.logins import Logins
from gateway_bridge.delivery.spool import Spool
from mibes.learning.lookup import make_settings
from mibes.learning.release.released_model import Model
from mibes.learning.release.run_record import load_run
from mibes.messaging.payloads import Delivery
from mibes.site import load_site
from mibes.tasks.fall.store import Clips
from mibes.tasks.vitals.store import Patients
from mibes.training.network import Network
from mibes.zone_store.guest import as_guest
from mibes.zone_store.store import ZoneStore
from mibes_cli.commands.options import saved_settings
from server_app.checkpoints import read_checkpoint

FIRST = Path(__file__).parents[1] / "released" / "0.1.0"
SECOND = Path(__file__).parents[1] / "released" / "0.2.0"
STATION_COOKIE = "3JkrVPNPfpSg3Yis8LcdYZ0i4U0HTKMK2uzhnvWwCHY"


def restore_databases(release, root):
    (root / "state/zones").mkdir(parents=True)
    for dump in (release / "dumps").rglob("*.sql"):
        path = root / "state" / dump.relative_to(release / "dumps").with_suffix("")
        with closing(sqlite3.connect(path)) as database:
            database.executescript(dump.read_text())


def restored_site(release, root):
    shutil.copy(release / "site.toml", root)
    restore_databases(release, root)
    return load_site(root)


def test_the_site_and_databases_of_0_1_0(tmp_path):
    site = restored_site(FIRST, tmp_path)
    with ZoneStore(site.store("Zone_A")) as store, Spool(site) as spool:
        assert (store.counts(), store.tables(Clips).judged(), spool.strongest_event("fall", 1, 0, 1)) == (
            (20, 1),
            [],
            None,
        )
        store.add(Delivery.model_validate_json(spool.waiting("Zone_A", 1)[0][1]))
        assert store.counts() == (25, 1)
        assert [(alarm.id, alarm.tag) for alarm in recall(site).open_alarms] == [(2, 2)]


def test_the_model_checkpoint_and_run_of_0_1_0():
    state = read_checkpoint(FIRST / "round-002.safetensors")
    ones = np.ones((1, 12), np.float32)
    for score in (Model(FIRST).score, Network(state.plan, state.weights).score):
        assert score(ones)[0] == pytest.approx([0.92, -2.25, -1.148, -0.964, -2.0], abs=1e-3)
    assert load_run(FIRST).state == "finished"


def test_the_stores_of_0_2_0(tmp_path):
    site = restored_site(SECOND, tmp_path)
    with ZoneStore(site.store("Zone_A")) as store:
        assert [(tag, fall) for tag, _, fall in store.tables(Clips).judged()] == [(2, True)]
    with ZoneStore(site.store("Zone_B")) as store:
        assert len(store.windows.between(1, 0, 2**53)) == 100
        assert [label.walk for label in store.labels()] == ["walk-1"]
    with ZoneStore(site.store("ICU.MICU")) as store:
        assert len(store.tables(Patients).stay("sim-1", 1000).hours) == 20
    with Spool(site) as spool:
        assert spool.coverage() == {"Bedroom 1": (10, 1), "Lounge": (10, 1), "Bathroom": (1, 1)}
        assert spool.strongest_event("fall", 2, 0, 2**53).node == "Zone_A"


@pytest.mark.slow
def test_a_bridge_carries_on_from_the_site_of_0_2_0(ward):
    stored = tomllib.loads((SECOND / "site.toml").read_text())
    ward.change(**{key: value for key, value in stored.items() if key not in ("bridge", "console", "server")})
    restore_databases(SECOND, ward.root)
    shutil.copytree(SECOND / "models", ward.site.state / "models")
    shutil.copy(SECOND / "logins.json", ward.site.secrets)
    sessions = json.loads((SECOND / "sessions.json").read_text())
    used_today = {key: session | {"used_s": time.time()} for key, session in sessions.items()}
    (ward.site.state / "sessions.json").write_text(json.dumps(used_today))
    with Spool(ward.site) as spool:
        [waiting_node] = spool.backlog()
    windows_before = len(ward.windows(waiting_node))

    ward.start_bridge()
    ward.port.send(notice(2, 6) + notice(4, 5) + notice(8, 1))  # only the last is a new press
    eventually(lambda: len(ward.alarms()) == 3)

    listed = json.loads(cli("alarms", "--site", ward.root, "--json").stdout)
    calls = sorted((a["id"], a["kind"], a["tag"], a["presses"]) for a in listed if a["kind"] != "fault")
    assert calls[:4] == [(1, "door", 1, 2), (2, "button", 2, 2), (3, "button", 3, 1), (6, "vitals", None, 1)]
    with (SECOND / "audit.csv").open() as file:
        exported = list(csv.DictReader(file))
    for before, after in zip(exported, ward.audit()[: len(exported)], strict=True):
        assert before.items() <= after.items()
    eventually(lambda: len(ward.windows(waiting_node)) == windows_before + 5)
    assert Logins(ward.site).check("admin", "example-admin-password").role == "admin"
    cookies = {f"mibes-{ward.site.file.console.port}": STATION_COOKIE}
    assert httpx.get(f"{ward.site.console_url}/api/me", cookies=cookies).json()["name"] == "station"


@pytest.mark.parametrize(
    ("task", "inputs", "expected"),
    [
        ("room", 80, [2.623, -3.971, -1.787, 0.804, -2.557, -1.997, 1.378]),
        ("door", 69, [-3.253, 2.199]),
        ("fall", 234, [-0.54]),
        ("vitals", 432, [-0.598, -0.352, -0.78]),
        ("status", 7, [0.267]),
    ],
)
def test_each_model_and_run_of_0_2_0(task, inputs, expected):
    folder = SECOND / "models" / task
    assert Model(folder).score(np.ones((1, inputs), np.float32))[0] == pytest.approx(expected, abs=1e-3)
    assert load_run(folder).state == "finished"


def test_the_checkpoint_and_tuned_settings_of_0_2_0():
    state = read_checkpoint(SECOND / "round-002.safetensors")
    scores = Network(state.plan, state.weights).score(np.ones((1, 69), np.float32))
    assert scores[0] == pytest.approx([-3.253, 2.199], abs=1e-3)
    assert make_settings("room", saved_settings(SECOND / "settings.toml", "room")).beta == 0.555


def test_code_from_the_server_reads_an_old_store_without_migrating_it(tmp_path):
    path = restored_site(SECOND, tmp_path).store("Zone_B")
    before = path.read_bytes()
    with as_guest(path) as store:
        assert store.counts()[0] > 0
    assert path.read_bytes() == before
    assert not list(path.parent.glob(".copy-*"))
