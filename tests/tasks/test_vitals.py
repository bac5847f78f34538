"""NEWS2, the scores, the network, and a node's watch over its patients."""

import csv
import json
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import cli, eventually, sign_in
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect
from sklearn.metrics import average_precision_score, roc_auc_score

from mibes.core.errors import Rejected
from mibes.core.times import HOUR_MS
from mibes.learning.examples import TEST, Examples
from mibes.learning.live import Node
from mibes.learning.lookup import get_task
from mibes.learning.release.released_model import Model
from mibes.learning.release.run_record import load_run
from mibes.learning.simulator import ReplayOptions
from mibes.tasks.vitals import calibration, scoring
from mibes.tasks.vitals import watcher as icu
from mibes.tasks.vitals.cohort import Hours
from mibes.tasks.vitals.live import PatientList
from mibes.tasks.vitals.measures import COLUMN, MEASURES, partial_news2
from mibes.tasks.vitals.replay import vitals_messages
from mibes.tasks.vitals.simulation import write_stays
from mibes.tasks.vitals.store import Patients
from mibes.tasks.vitals.watcher import NEEDED_H, score_stays
from mibes.training.network import Network
from mibes.zone_store.store import ZoneStore
from mibes_cli.processes import is_listening, stop

task = get_task("vitals")
ICUS = {"tasks": ["vitals"], "zones": {"A": {"nodes": ["MICU"]}}, "simulated": True}
WELL = {"hr": 78, "spo2": 98, "temp_c": 36.8, "sbp": 128, "map": 86, "dbp": 66, "resp": 16}
ILL = {"hr": 125, "spo2": 91, "temp_c": 38.9, "sbp": 88, "map": 60, "dbp": 46, "resp": 29}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vitals")
    cli("simulate", folder / "stays", "--task", "vitals", "--people", 600)
    cli("train", "vitals", "--data", folder / "stays", "--out", folder, "--rounds", 4, "--set", "steps=20")
    return folder


@pytest.fixture(scope="module")
def examples(trained):
    return task.examples(task.read([trained / "stays"]).whole, Model(trained).plan)


@pytest.mark.parametrize(
    ("name", "values", "points"),
    [
        ("resp", (8, 9, 11, 12, 20, 20.5, 24, 25), (3, 1, 1, 0, 0, 2, 2, 3)),
        ("spo2", (91, 92, 93, 94, 95, 96), (3, 2, 2, 1, 1, 0)),
        ("sbp", (90, 91, 100, 101, 110, 111, 219, 220), (3, 2, 2, 1, 1, 0, 0, 3)),
        ("hr", (40, 41, 50, 51, 90, 91, 110, 111, 130, 131), (3, 1, 1, 0, 0, 1, 1, 2, 2, 3)),
        ("temp_c", (35.0, 35.1, 36.0, 36.1, 38.0, 38.1, 39.0, 39.1), (3, 1, 1, 0, 0, 1, 1, 2)),
    ],
)
def test_news2_at_the_edge_of_every_band(name, values, points):
    rows = np.full((len(values), len(MEASURES)), np.nan, np.float32)
    rows[:, COLUMN[name]] = values
    assert tuple(partial_news2(rows)) == points


def test_levels_and_the_challenges_utility():
    assert scoring.level_of(np.array([np.inf, 25, 24, 7, 6, -3, np.nan])).tolist() == [0, 0, 1, 1, 2, 2, -1]
    # At onset an alert earns 1/3, and silence −4/3.
    to_onset_h, worth = np.array([np.inf, 13, 12, 9, 6, 0, -3, -4]), [-0.05, -0.05, 0, 0.5, 1, 5 / 3, 2, 0]
    assert scoring.worth_of_alert(to_onset_h) == pytest.approx(worth)


def test_metrics_from_counts_equal_those_from_rows(examples):
    logits = np.random.default_rng(0).normal(-4 + examples.severe, 1)
    rows = examples.source.rows
    best = 2 * (rows["to_onset_h"] <= 12)

    def scored(logits, levels):
        return task.scoring.metrics(
            task.scoring.tally(examples, np.column_stack([logits, levels]), None), None
        )

    scores, never = scored(logits, best), scored(logits, 0 * best)
    assert scores["auroc"] == pytest.approx(roc_auc_score(examples.severe, logits), abs=1e-3)
    assert scores["auprc"] == pytest.approx(average_precision_score(examples.severe, logits), abs=5e-3)
    assert (scores["utility"], scores["false_per_day"], never["utility"]) == (pytest.approx(1), 0, 0)
    by_the_clock = scored(rows["earlier"] / 8 - 9, best)
    assert by_the_clock["auroc"] > by_the_clock["auroc_same_hour"] + 0.15


def test_training_respects_the_split_and_names_no_patient(trained, examples):
    result, plan = json.loads((trained / "result.json").read_text()), Model(trained).plan
    assert result["methods"]["federated"]["auroc"] > result["methods"]["rule"]["auroc"] > 0.6
    assert (plan.layout.nodes, result["data"]) == (["A.MICU", "A.SICU", "B.MICU", "B.SICU"], "simulated")
    assert [set(examples.part[rows]) for rows in task.divide(examples, plan)] == [{1}, {2}, {3}]
    assert np.sum(load_run(trained).confusion) == (examples.part == TEST).sum()
    assert all(
        b"sim-" not in (trained / name).read_bytes() for name in ("model.onnx", "run.json", "result.json")
    )


def test_a_study_tests_on_the_split(trained, examples, tmp_path):
    cli(
        "study",
        "vitals",
        "--data",
        trained / "stays",
        "--out",
        tmp_path,
        "--only",
        "variants",
        "--rounds",
        1,
        "--set",
        "steps=5",
    )
    rule = [
        json.loads((folder / "result.json").read_text())["methods"]["rule"] for folder in (tmp_path, trained)
    ]
    assert rule[0] == pytest.approx(rule[1])


def test_a_site_gets_its_own_thresholds_only_with_enough_patients():
    def tally(site, edge, urgent_hours):
        """Of a node whose urgent hours all have risks just above the others'."""
        rows = np.zeros(20 * urgent_hours, [("to_onset_h", np.float32)])
        is_urgent = np.arange(len(rows)) < urgent_hours
        rows["to_onset_h"] = np.where(is_urgent, 3, np.inf)
        hours = Examples.of_rows(rows, 2 * is_urgent, np.full(len(rows), ""), np.full(len(rows), site))
        logits = scoring.EDGES[edge] + np.where(is_urgent, 0.5, -np.linspace(0.5, 2, len(rows)))
        return calibration.tally(replace(hours, source=SimpleNamespace(rows=rows)), logits, nodes=3)

    total = tally(0, 100, 500) + tally(1, 160, 500) + tally(2, 200, 5)
    chosen = calibration.thresholds(total, ["a", "b", "c"])
    assert list(chosen) == ["*", "a", "b"]
    _, urgent, offset = chosen["b"]
    assert np.log(urgent / (1 - urgent)) - offset == pytest.approx(scoring.EDGES[160], abs=0.2)
    assert chosen["a"].watch < chosen["a"].urgent


@pytest.mark.parametrize("urgent_hours", [300, 3000])
def test_a_sites_risks_follow_how_much_more_sepsis_it_has_than_the_model_expects(urgent_hours):
    rows = np.zeros(100_000, [("to_onset_h", np.float32)])
    is_urgent = np.arange(len(rows)) < urgent_hours
    rows["to_onset_h"] = np.where(is_urgent, 3, np.inf)
    hours = Examples.of_rows(rows, 2 * is_urgent, np.full(len(rows), ""), np.zeros(len(rows), int))
    one_in_a_hundred = np.full(len(rows), np.log(1 / 99))
    total = calibration.tally(replace(hours, source=SimpleNamespace(rows=rows)), one_in_a_hundred, nodes=1)
    chosen = calibration.thresholds(total, ["a"])
    assert np.exp(chosen["a"].offset) == pytest.approx((urgent_hours + 100) / 1100, rel=0.05)
    assert total.min() >= 0  # or the server would refuse it
    assert chosen["*"].offset == 0


def test_inputs_know_nothing_of_the_future_the_clock_or_the_label(trained, examples):
    plan, moment = Model(trained).plan, examples.select(np.array([15]))
    changed = examples.source.rows.copy()
    changed["value"][16:], changed["since_h"][16:] = 99, 0
    changed["hour"] += 100
    changed["to_onset_h"] = 0
    labs = examples.source.labs.copy()
    labs["value"][labs["row"] > 15] = 99
    np.testing.assert_array_equal(
        task.inputs(replace(moment, source=Hours(changed, labs)), plan), task.inputs(moment, plan)
    )


def test_the_plain_cnn_is_the_same_size(trained):
    plan = Model(trained).plan
    ghost, plain = (
        Network(plan.with_settings(network=name)).weights.size for name in ("ghost-elinet", "cnn")
    )
    assert plain == pytest.approx(ghost, rel=0.005)


@given(random=st.randoms())
def test_a_store_is_the_same_whatever_order_observations_come_in(tmp_path_factory, random):
    arrivals = [
        (10, {0: 70}, {"bed": "1"}),
        (50, {0: 75}, {"bed": "2"}),
        (30, {1: 97}, {"age": 80}),
        (130, {0: 90}, {}),
    ] * 2
    random.shuffle(arrivals)
    with ZoneStore(tmp_path_factory.mktemp("store") / "A.db") as store:
        for minute, values, facts in arrivals:
            store.tables(Patients).add("p", 10 * HOUR_MS + 60_000 * minute, values, facts, 0)
        stay = store.tables(Patients).stay("P", 100)
    assert (stay.hours.tolist(), stay.age, stay.bed) == ([11, 13], 80, "2")
    np.testing.assert_array_equal(stay.values[:, :2], [[75, 97], [90, np.nan]])


class Icu:
    def __init__(self, site, model):
        self.site, self.model, self.advisories = site, model, []
        self.start_ms = (int(time.time()) // 3600 - 200) * HOUR_MS
        self.restart()

    def restart(self):
        self.store = ZoneStore(self.site.store("A.MICU"))
        self.watcher = icu.IcuWatcher(Node(self.site, self.store, self.advisories.append, self._told))
        self.watcher.use(self.model)

    def _told(self, _, body):
        self.list = PatientList.model_validate_json(body)

    def hours(self, hours, signs, **more):
        for hour in hours:
            body = {"patient_id": "p", "time_ms": self.start_ms + hour * HOUR_MS, **signs, **more}
            self.watcher.take(None, json.dumps(body).encode(), 0)
            self.watcher.tick(0)


@pytest.fixture
def unit(ward, trained, monkeypatch):
    monkeypatch.setattr(icu, "SCORE_S", 0)
    ward.change(**ICUS)
    return Icu(ward.site, Model(trained))


def test_turning_urgent_is_one_advisory_even_across_a_restart_until_the_patient_has_recovered(unit):
    unit.hours(range(12), WELL)
    assert (unit.advisories, unit.list.patients[0].urgency) == ([], "routine")
    unit.hours(range(12, 20), ILL)
    unit.restart()
    unit.hours(range(20, 24), ILL)
    (patient,) = unit.list.patients
    assert [advisory.reason for advisory in unit.advisories] == ["news2", None]
    assert (patient.sepsis, patient.news2, patient.recent["hr"]) == ("urgent", 12, [125] * 12)
    assert patient.reasons
    assert {measure for measure, _, _ in patient.reasons} <= ILL.keys()
    unit.hours(range(24, 60), WELL)
    unit.hours(range(60, 66), ILL)
    assert len(unit.advisories) == 4
    unit.hours([67], {}, discharged=True)
    assert unit.list.patients == []


def test_what_is_impossible_or_unknown_is_counted_and_the_rest_is_kept(unit):
    unit.hours([0], {"HR": 135, "temp_c": 98.6, "spo2": "low", "colour": 3, "resp": None})
    assert (unit.list.set_aside, unit.list.patients[0].news2) == (3, 3)
    with pytest.raises(Rejected, match="future"):
        unit.hours([300], WELL)


def test_the_site_file_overrides_a_nodes_thresholds(unit, ward):
    ward.change(vitals={"A.MICU": {"watch": 1e-9, "urgent": 1}})
    unit = Icu(ward.site, unit.model)
    unit.hours(range(8), ILL)
    assert unit.list.patients[0].sepsis == "watch"


@pytest.mark.parametrize("has_model", [True, False])
def test_a_high_news2_is_urgent_whatever_the_model_says_and_a_silent_bed_comes_next(unit, has_model):
    unit.watcher.use(unit.model if has_model else None)
    unit.hours([200], WELL, patient_id="well")
    unit.hours([195], WELL, patient_id="silent")
    unit.hours([200], WELL | {"hr": 35, "spo2": 70, "resp": 6}, patient_id="dying")
    listed = [(score.patient, score.urgency, score.is_silent) for score in unit.list.patients]
    assert [(name, is_silent) for name, _, is_silent in listed] == [
        ("dying", False),
        ("silent", True),
        ("well", False),
    ]
    assert listed[0][1] == "urgent"
    assert ("dying", "news2") in [(advisory.patient, advisory.reason) for advisory in unit.advisories]


def test_observations_wait_at_the_broker_while_a_node_is_away(ward, broker):
    ward.change(**ICUS, broker={"port": broker.port})
    ward.keep_only_zones("A")
    cli("init", ward.root)
    node = ward.start("node")
    ward.wait_for_watch("A.MICU")
    stop(node)
    observation = {"patient_id": "p", "time_ms": round(time.time() * 1000), **ILL}
    ward.publish("zones/A.MICU/vitals", observation, until="zones/A.MICU/vitals")
    ward.start("node")
    with ZoneStore(ward.site.store("A.MICU")) as store:
        assert eventually(lambda: store.tables(Patients).present(0)) == ["p"]


def test_only_stays_with_an_outcome_are_trained_on_and_outlive_retention(unit):
    for patient, outcome in (
        ("a", {"sepsis": False}),
        ("b", {"onset_ms": unit.start_ms + 7 * HOUR_MS}),
        ("c", {}),
    ):
        unit.hours(range(2), WELL, patient_id=patient, **outcome)
    assert task.examples(task.load(unit.store), unit.model.plan).label.tolist() == [0, 0, 1, 2]
    unit.store.tables(Patients).add(
        "d", unit.start_ms, {0: 70}, {}, later_ms := unit.start_ms + 1000 * HOUR_MS
    )
    unit.store.tables(Patients).expire(72 * HOUR_MS, later_ms)
    assert unit.store.tables(Patients).present(0) == ["a", "b", "d"]


def test_live_scores_equal_predict_for_real_stays_longer_than_the_look_back(unit, trained, data):
    source = data / "vitals/mimic-iv-demo"
    rows = {}
    for row in csv.DictReader(cli("predict", trained, "--data", source).stdout.splitlines()):
        rows.setdefault(row["patient_id"], []).append(row)
    names = [
        min(rows, key=lambda name: len(rows[name])),
        *[name for name in rows if len(rows[name]) > NEEDED_H + 20][:2],
    ]
    for message in reversed(
        vitals_messages(unit.site, source, ReplayOptions(round(time.time() * 1000), only=names))
    ):
        unit.watcher.take(None, message.payload, 0)
    scores = score_stays(
        [unit.store.tables(Patients).stay(name, NEEDED_H) for name in names], "elsewhere", unit.model
    )
    for name, score in zip(names, scores, strict=True):
        assert score.risks == pytest.approx([float(row["risk"]) for row in rows[name][-12:]], abs=1e-4)
        assert score.sepsis == rows[name][-1]["urgency"]


def test_replayed_stays_reach_the_console_alarm_once_and_train_the_next_model(
    ward, broker, page, trained, tmp_path
):
    ward.change(**ICUS, broker={"port": broker.port})
    ward.keep_only_zones("A")
    cli("init", ward.root)
    cli("models", "add", trained, "--site", ward.root)
    ward.start("server")
    ward.start("node")
    ward.start_bridge()
    sign_in(page, ward)
    ward.wait_for_watch("A.MICU")
    now_ms = round(time.time() * 1000)
    for hours in (range(-12, -3), range(-3, 1)):
        stay = [
            {"patient_id": "<b>7", "bed": "Bed 4", "time_ms": now_ms + hour * HOUR_MS, **ILL}
            for hour in hours
        ]
        ward.publish("zones/A.MICU/vitals", stay, until="nodes/A.MICU/patients")
        expect(page.locator(".alarm.vitals")).to_contain_text("A.MICU, Bed 4Patient <b>7 has a NEWS2 of 7")
        expect(page.locator(".alarm.vitals")).to_contain_text("Patient <b>7 is at raised risk of sepsis.")

    write_stays(tmp_path / "stays", seed=5, count=14)
    cli("replay", tmp_path / "stays", "--site", ward.root, "--speed", 0)
    page.get_by_role("link", name="Patients").click()
    patients = page.locator("#page-patients .patient")
    expect(patients).to_have_count(15)
    expect(patients.first).to_contain_text("Urgent")
    expect(patients.nth(3)).to_contain_text("No observation for")  # the shorter stays ended hours ago
    expect(patients.last).not_to_contain_text("Urgent")
    page.set_viewport_size({"width": 375, "height": 700})
    ill = patients.filter(has_text="<b>7")
    ill.get_by_role("button").click()
    expect(ill).to_contain_text("Heart rate")
    box = ill.get_by_text("NEWS2 12").bounding_box()
    assert 0 < box["x"] < box["x"] + box["width"] < 375
    assert [alarm.presses for alarm in ward.alarms("vitals") if "<b>7" in alarm.text] == [2]

    eventually(lambda: is_listening(ward.site.file.server.port))
    cli("train", "vitals", "--site", ward.root, "--rounds", 1, "--set", "steps=2", "--out", tmp_path / "run")
    assert load_run(tmp_path / "run").rounds[0].nodes["A.MICU"].examples > 100
