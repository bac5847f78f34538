"""Real recordings, replayed through real processes to an alarm on the console."""

import csv
import gzip
import json
import os
import re
import shutil
import signal
from datetime import UTC, datetime

import pytest
from helpers import T0, cli, eventually, sign_in
from playwright.sync_api import expect

from mibes.core.records import Verdict
from mibes.learning.examples import TRAINING
from mibes.learning.release.run_record import load_run
from mibes.learning.splits import standing_part
from mibes.messaging.payloads import Delivery
from mibes.tasks.fall.files import read_trials
from mibes.tasks.fall.motion import strength_g
from mibes.tasks.fall.store import Clips
from mibes.zone_store.store import ZoneStore
from mibes_cli.processes import is_listening, stop


def excerpt(source, name, target, wanted):
    """The rows of a table whose first cell is wanted."""
    with (gzip.open if name.endswith(".gz") else open)(source / name, "rt") as file:
        lines = [line for number, line in enumerate(file) if not number or wanted(line.partition(",")[0])]
    target.mkdir(exist_ok=True)
    (target / name.removesuffix(".gz")).write_text("".join(lines))


def verdicts(ward, node):
    with ZoneStore(ward.site.store(node)) as store:
        return [fall for _, _, fall in store.tables(Clips).judged()]


def test_a_staged_fall_reaches_the_console_and_its_verdict_the_next_training(
    data, ward, broker, page, tmp_path
):
    with (data / "falls/wrist/trials.csv").open() as file:
        trials = {row["trial"]: row for row in csv.DictReader(file) if row["trial"].startswith("uma")}
    for name in ("motion-uma.csv.gz", "trials.csv"):
        excerpt(data / "falls/wrist", name, tmp_path / "uma", trials.__contains__)
    cli(
        "train",
        "fall",
        "--data",
        tmp_path / "uma",
        "--out",
        tmp_path / "m",
        "--hold-out",
        "uma-p02",
        "--rounds",
        4,
    )
    theirs = [trial for trial in read_trials([tmp_path / "uma"]) if trial.label.person == "uma-p02"]
    found = cli("predict", tmp_path / "m", "--data", tmp_path / "uma").stdout
    fall = next(trial.name for trial in theirs if trial.label.fall and f"{trial.name}," in found)
    hop = next(trial for trial in theirs if trials[trial.name]["activity"] == "Hopping")

    ward.change(tasks=["fall"], broker={"port": broker.port})
    ward.start("server")
    ward.start("node")
    ward.start_bridge()
    sign_in(page, ward)
    expect(page.get_by_text("Node Zone_B has no fall model")).to_be_visible()
    cli("models", "add", tmp_path / "m", "--site", ward.root)
    eventually(lambda: not ward.alarms("fault"))
    ward.port.send(f"{T0},1,Zone_B,ANCHOR_B,-61,,0\n".encode())
    for name, start in ((hop.name, "2026-01-05T08:00Z"), (fall, "2026-01-05T09:00Z")):
        cli(
            "replay",
            tmp_path / "uma",
            "--site",
            ward.root,
            "--tag",
            1,
            "--only",
            name,
            "--speed",
            0,
            "--start",
            start,
        )

    card = page.locator(".alarm.fall")
    expect(card).to_contain_text(re.compile("Lounge.*Tag 1 may have fallen."))
    assert [alarm.presses for alarm in ward.alarms("fall")] == [1]
    card.get_by_role("button", name="Close").click()
    page.get_by_label("It was real").check()
    page.get_by_role("button", name="Close alarm").click()
    eventually(lambda: verdicts(ward, "Zone_B") == [True])

    for minutes, words in (
        (20, "nothing near that time for the model to learn from"),
        (2, f"an impact of {strength_g(hop.samples).max():.1f} g"),
    ):
        page.get_by_role("button", name="Record a missed fall").click()
        page.get_by_label("Who fell?").select_option("1")
        when = datetime(2026, 1, 5, 8, minutes, tzinfo=UTC).astimezone()
        page.get_by_label("When").fill(f"{when:%Y-%m-%dT%H:%M}")
        page.get_by_role("button", name="Record fall").click()
        expect(page.locator("#toast")).to_contain_text(words)
    eventually(lambda: verdicts(ward, "Zone_B") == [True, True])
    assert (ward.audit()[-1]["event"], verdicts(ward, "Zone_A")) == ("recorded", [])

    eventually(lambda: is_listening(ward.site.file.server.port))
    train = ("train", "fall", "--site", ward.root, "--rounds", 1, "--out", tmp_path / "again")
    assert "fewer than 5 people" in cli(*train, ok=False).stderr
    with ZoneStore(ward.site.store("Zone_B")) as store:
        samples = store.tables(Clips).judged()[0][1]
        for tag in range(2, 12):
            store.tables(Clips).add(tag, T0, samples)
            store.add(Delivery(id=str(tag), verdicts=[Verdict(tag, T0, True, T0, "fall")]))
    cli(*train)
    run = load_run(tmp_path / "again")
    tags = [tag for tag in (1, 1, *range(2, 12)) if standing_part(f"tag-{tag}") == TRAINING]
    shown = len(tags) * run.plan["settings"]["fall_repeats"]
    assert {name: node.severe for name, node in run.rounds[0].nodes.items()} == {"Zone_B": shown}
    assert run.release.startswith("Not released")


def test_a_fall_outlives_a_restart_of_both_the_node_and_the_bridge(ward, fall_model, tmp_path):
    """The bridge stops before the node can tell it, as a trial that ends early is judged only after a silence."""
    cli("simulate", tmp_path / "all", "--task", "fall", "--people", 1)
    samples = read_trials([tmp_path / "all"])[0].samples
    cut = samples[samples[:, 0] < samples[strength_g(samples).argmax(), 0] + 2.8]
    ward.change(tasks=["fall"], simulated=True)
    cli("models", "add", fall_model, "--site", ward.root)
    bridge, node = ward.start_bridge(), ward.start("node", "--name", "Zone_A")
    ward.wait_for_watch("Zone_A")
    ward.publish(
        "motion/3",
        {"samples": (cut * (1000, 1, 1, 1) + (T0, 0, 0, 0)).tolist()},
        until="zones/Zone_A/motion/3",
    )
    os.kill(bridge.pid, signal.SIGKILL)
    with ZoneStore(ward.site.store("Zone_A")) as store:
        eventually(store.outbox.waiting)
        stop(node, bridge)
        ward.start("node", "--name", "Zone_A")
        ward.start_bridge()
        assert [(alarm.tag, alarm.room) for alarm in eventually(lambda: ward.alarms("fall"))] == [(3, None)]
        eventually(lambda: not store.outbox.waiting())


def test_a_real_walk_out_of_the_kitchen_alarms_and_is_counted(data, ward, broker, listener, page, tmp_path):
    source = data / "door/sphere-kitchen"
    cli("train", "door", "--data", source, "--out", tmp_path / "m", "--hold-out", "s01", "--rounds", 4)
    scores = json.loads((tmp_path / "m/result.json").read_text())["methods"]
    assert scores["federated"]["accuracy"] > 0.98
    assert scores["federated"]["false_per_hour"] < scores["rule"]["false_per_hour"]
    excerpt(source, "packets.csv.gz", tmp_path / "walk", "s01".__eq__)
    shutil.copy(source / "anchors.csv", tmp_path / "walk")

    ward.change(
        broker={"port": broker.port},
        zones={"Zone_A": {"rooms": ["Bedroom 1", "kitchen", "stairs"]}},
        anchors={
            "Kitchen_AP": {"zone": "Zone_A", "room": "kitchen"},
            "Upstairs_AP": {"zone": "Zone_A", "room": "stairs"},
        },
        doors={
            "kitchen": {
                "room": "kitchen",
                "inside_anchor": "Kitchen_AP",
                "outside_anchor": "Upstairs_AP",
                "exit": True,
            }
        },
        tags={"1": {"name": "Bed 1", "at_risk": True}},
    )
    cli("models", "add", tmp_path / "m", "--site", ward.root)
    ward.start_bridge()
    sign_in(page, ward)
    eventually(lambda: any(b'"model"' in state for state in listener.on("mibes/ward/doors/kitchen")))
    ward.play(tmp_path / "walk")
    expect(page.locator(".alarm.door")).to_contain_text("Bed 1 (tag 1) left by the exit kitchen.")
    eventually(lambda: len(listener.on("mibes/ward/doors/kitchen/crossings")) >= 4)
    crossings = [json.loads(body) for body in listener.on("mibes/ward/doors/kitchen/crossings")]
    assert [crossing["inside"] for crossing in crossings] == [True, False, True, False]
    # The recording's own labels
    assert [(c["time_ms"] - T0) / 1000 for c in crossings] == pytest.approx(
        [433.6, 712.0, 981.2, 1100.7], abs=7
    )
    page.get_by_role("link", name="Ward").click()
    expect(page.locator(".door.panel")).to_contain_text("kitchen: 0 inside")
    expect(page.locator(".door.panel")).to_contain_text("Bed 1 went out")
