"""What release 0.1.0 stored, from simulated data, still opens whole."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from gateway_bridge.alarms.journal import Journal
from gateway_bridge.spool import Spool
from mibes.deliveries import Delivery
from mibes.model import Model
from mibes.network import Network
from mibes.runs import load_run
from mibes.site import load_site
from mibes.store import ZoneStore
from server_app.outputs import read_checkpoint

RELEASED = Path(__file__).with_name("released") / "0.1.0"


def test_the_site_and_its_databases(tmp_path):
    shutil.copy(RELEASED / "site.toml", tmp_path)
    (tmp_path / "state/zones").mkdir(parents=True)
    for dump in (RELEASED / "dumps").rglob("*.sql"):
        with closing(
            sqlite3.connect(tmp_path / "state" / dump.relative_to(RELEASED / "dumps").with_suffix(""))
        ) as file:
            file.executescript(dump.read_text())
    site = load_site(tmp_path)
    with ZoneStore(site.store("Zone_A")) as store, Spool(site) as spool, Journal(site) as journal:
        assert (store.counts(), store.clips.judged(), spool.strongest_impact(1, 0, 1)) == ((20, 1), [], None)
        store.add(Delivery.model_validate_json(spool.waiting("Zone_A", 1)[0][1]))
        assert store.counts() == (25, 1)
        assert [(alarm.id, alarm.tag) for alarm in journal.open_alarms()] == [(2, 2)]


def test_the_model_its_checkpoint_and_its_run():
    state, ones = read_checkpoint(RELEASED / "round-002.safetensors"), np.ones((1, 12), np.float32)
    for score in (Model(RELEASED).score, Network(state.plan, state.weights).score):
        assert score(ones)[0] == pytest.approx([0.92, -2.25, -1.148, -0.964, -2.0], abs=1e-3)
    assert load_run(RELEASED).state == "finished"
