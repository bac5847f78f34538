"""A real walk gets the same rooms through each kind of receiver as through our gateway.

The adverts go through the real libraries. The test turns the bridge's clock, so the walk need not take its real time.
"""

import queue
import threading
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from desk import Desk
from helpers import eventually
from mock_bluez import MockBluez
from rigs.stand_in_proxy import StandInProxy, ibeacon

from gateway_bridge.intake.sightings import Batch
from mibes.learning.lookup import get_task, make_settings
from mibes.learning.plan import Plan
from mibes.learning.release.released_model import Model
from mibes.readers.recording import read_recording
from mibes.receivers.bluez import OwnBluetooth
from mibes.receivers.esphome import Proxy
from mibes.receivers.receiver import run_receivers
from mibes.training.export import export_model
from mibes_cli.processes import in_background
from mibes_lab.federation.baselines import run_in_process
from mibes_lab.replay.live_ward import device_row

SECONDS = 900


@pytest.fixture(scope="module")
def house(data):
    """The recording, a model of all walks but the last, and that walk's packets by second and anchor."""
    folder = data / "rooms/sphere-a"
    recording = read_recording([folder])
    dataset = get_task("room").read([folder])
    state = run_in_process(
        dataset.nodes,
        Plan("room", dataset.layout, make_settings("room", {"rounds": 1}), hold_out=(dataset.groups[-1],)),
    )
    packets = defaultdict(lambda: defaultdict(list))
    for row in (
        pd.concat(map(pd.read_csv, folder.glob("packets*")))
        .query(f"walk == '{dataset.groups[-1]}'")
        .itertuples()
    ):
        packets[int(row.time_s) + 1][row.anchor].append(round(row.rssi))
    return recording, export_model(state.plan, state.weights, state.run), packets


@pytest.mark.parametrize("kind", ["esphome", "bluetooth"])
def test_the_rooms_agree_to_within_a_point(ward, house, kind, tmp_path, monkeypatch, request):
    recording, model, packets = house
    anchors = recording.layout.anchors
    walk = recording.walks[-1]
    proxies = {anchor.name: StandInProxy() for anchor in anchors}
    ward._file |= {"zones": {"Z": {"rooms": list(recording.layout.rooms)}}, "anchors": {}}
    ward.change(
        anchors={
            each.name: {"zone": "Z", "room": each.room, **proxies[each.name].settings} for each in anchors
        }
    )
    heard = queue.Queue()

    def keep(news):
        for advert in news.adverts:
            heard.put(advert)

    if kind == "esphome":
        radios = proxies
        receivers = [Proxy(name, anchor, keep) for name, anchor in ward.site.file.anchors.items()]
    else:
        bluez = MockBluez(tmp_path)  # one adapter takes each anchor's part in turn
        request.addfinalizer(bluez.close)
        monkeypatch.setenv(*next(iter(bluez.env.items())))
        radios = dict.fromkeys(proxies, bluez)
        receivers = [OwnBluetooth("any", "hci0", keep)]

    def rooms(play_second):
        desk = Desk(ward.site)
        desk.now = desk.now._replace(utc_s=desk.now.utc_s + 0.5)
        adapted = Model(model)
        assert not adapted.adapt("room", ward.site.layout)
        desk.room_scorer.use(adapted)
        answers = []
        for second in range(1, SECONDS):
            desk.wait(1)
            play_second(desk, second)
            answers.append(desk.engine.locator.place_of(1).room)
        return np.array(answers)

    windows = {round(window.time_ms / 1000): window for window in walk.windows}

    def through_the_gateway(desk, second):
        if second in windows:
            desk.send(device_row(windows[second]._replace(time_ms=desk.uptime_ms, tag=1)))

    def through_the_receivers(desk, second):
        for anchor, strengths in packets[second].items():
            radios[anchor].hear(
                [(1, rssi_dbm, ibeacon(ward.site.tags_uuid(), 1, 0)) for rssi_dbm in strengths]
            )
            desk.take(desk.adverts.take(anchor, second, [heard.get(timeout=10) for _ in strengths], desk.now))
        desk.take(Batch(windows=desk.intake.close_due(np.inf)))

    def listen(stop: threading.Event):
        run_receivers(receivers, lambda: not stop.is_set(), every_s=0.1)

    with in_background(listen):
        eventually(
            lambda: all(
                getattr(radio, "subscriber", None) or getattr(radio, "is_discovering", False)
                for radio in radios.values()
            )
        )
        theirs = rooms(through_the_receivers)
    ours = rooms(through_the_gateway)
    assert len(set(ours)) >= 4
    assert np.mean(ours == theirs) >= 0.99
