"""From samples to a verdict, without processes."""

import csv
import json
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import T0, cli
from hypothesis import given
from hypothesis import strategies as st
from rigs.fall_endings import lying_still, struggling

from mibes.core.errors import MibesError
from mibes.core.records import Verdict
from mibes.learning.live import Node
from mibes.learning.lookup import get_task, make_settings
from mibes.learning.plan import Plan
from mibes.learning.release.released_model import Model
from mibes.messaging.payloads import Delivery
from mibes.tasks.fall import aftermath, impacts, scoring
from mibes.tasks.fall import dataset as episodes
from mibes.tasks.fall.files import read_trials
from mibes.tasks.fall.motion import MotionMessage, Trial, TrialLabel
from mibes.tasks.fall.simulation import simulate_trials, write_trials
from mibes.tasks.fall.store import Clips
from mibes.tasks.fall.streams import Streams
from mibes.tasks.fall.watcher import FallWatcher
from mibes.training.network import Network
from mibes.zone_store.store import ZoneStore
from server_app.main import starting_point

task = get_task("fall")
TRIALS = simulate_trials(seed=7, people=2)


def plan_for(dataset, **fields):
    return Plan("fall", dataset.layout, make_settings("fall", {}), **fields)


def still(seconds, *blows, rate_hz=20):
    times = np.arange(0, seconds, 1 / rate_hz)
    samples = np.column_stack([times, 0 * times, 0 * times, 1 + 0 * times])
    for at_s, strength_g in blows:
        samples[round(at_s * rate_hz), 3] = strength_g
    return samples


def advisories_for(samples, model, site):
    """Each with the second at which a node gives it, when the stream comes a second at a time."""
    given, timed = [], []
    with ZoneStore(site.store("Zone_A")) as store:
        watcher = FallWatcher(Node(site, store, given.append, lambda *_: None))
        watcher.use(model)
        for second in range(1, int(samples[-1, 0]) + 40):
            if len(part := samples[np.floor(samples[:, 0]) == second - 1]):
                message = MotionMessage.of(part + np.array([T0 / 1000, 0, 0, 0]))
                watcher.take(1, message.model_dump_json().encode(), second)
            watcher.tick(second)
            timed += [(second, advisory) for advisory in given[len(timed) :]]
    return timed


def test_an_impact_is_the_strongest_sample_of_its_neighbourhood():
    samples = still(20, (2, 1.7), (5, 2.5), (5.5, 3), (6.2, 2), (9, 2), (9.5, 2))
    assert samples[impacts.find(samples), 0].tolist() == [5.5, 9]


@pytest.mark.parametrize("rate_hz", [20, 50, 200])
@pytest.mark.parametrize("burst_s", [None, 0.1])
def test_a_window_is_the_same_at_any_rate_and_with_stamps_in_bursts(rate_hz, burst_s):
    times = np.arange(-3, 3, 1 / rate_hz)
    stamps = (
        times if burst_s is None else np.floor(times / burst_s + 1e-9) * burst_s + (burst_s - 1 / rate_hz) / 2
    )
    window = impacts.window(np.column_stack([stamps, np.sin(5 * times), 0 * times, 1 + 0 * times]))
    assert window[0, 5:-5] == pytest.approx(np.sin(5 * impacts.SLOTS_S[5:-5]), abs=0.05)
    assert not window[impacts.BLANK].any()


def test_a_stream_that_ends_is_marked_blank_and_not_taken_for_stillness():
    blank = impacts.window(impacts.clip(still(6.01, (5, 3)), 5))[impacts.BLANK]
    assert impacts.SLOTS_S[blank > 0].min() == pytest.approx(1.25, abs=0.051)


@given(st.integers(0, len(TRIALS) - 2), st.integers(1, 60), st.randoms())
def test_live_clips_equal_stored_ones_however_the_stream_is_cut_or_repeated(number, size, random):
    samples = np.vstack([TRIALS[number + k % 2].samples + np.array([12 * k, 0, 0, 0]) for k in range(4)])
    streams, clips = Streams(), []
    for start in range(0, len(samples), size):
        for _ in range(random.choice([1, 1, 2])):
            clips += streams.add(1, samples[start : start + size], 0)
    clips += streams.tick(2)
    expected = samples[impacts.find(samples), 0]
    assert [clip.time_ms for clip in clips] == [round(1000 * at_s) for at_s in expected]
    for clip, at_s in zip(clips, expected, strict=True):
        np.testing.assert_array_equal(clip.samples, impacts.clip(samples, at_s))


def test_a_clock_that_is_set_back_does_not_blind_the_stream():
    streams = Streams()
    streams.add(1, still(5) + np.array([9999, 0, 0, 0]), 0)
    assert [clip.time_ms for clip in streams.add(1, still(10, (5, 3)), 1)] == [5000]


def test_any_alarm_in_a_trial_counts_and_one_fall_is_one_alarm():
    trials = [
        Trial("caught", still(20, (5, 2), (8, 4)), TrialLabel("a", True)),
        Trial("missed without an impact", still(20), TrialLabel("a", True)),
        Trial("quiet", still(20, (5, 2)), TrialLabel("a", False)),
        Trial("worn", still(1800.05, (5, 4), (8, 4), (60, 4)), TrialLabel("a", False)),
    ]
    dataset = episodes.as_dataset(trials, simulated=True)
    examples = task.examples(dataset.whole, plan := plan_for(dataset))
    scores = task.scoring.metrics(task.scoring.tally(examples, None, plan), plan)
    assert (scores["sensitivity"], scores["specificity"], scores["wear_false_per_hour"]) == (
        0.5,
        0.5,
        pytest.approx(4),
    )
    assert examples.label[examples.trainable].tolist() == [1, 0, 0, 0, 0]


def test_the_threshold_lies_between_the_classes_and_needs_a_few_falls():
    def chosen(falls):
        caught, disturbed = falls * (scoring.LEVELS <= 9), 50 * (scoring.LEVELS <= 2)
        return scoring.threshold(
            np.column_stack([50 - disturbed, disturbed, falls - caught, caught, *[0 * caught] * 5])
        )

    assert 3 < chosen(20) < 8
    assert chosen(4) == 0


def test_people_stay_whole_and_thresholds_come_from_neither_training_nor_test():
    dataset = episodes.as_dataset(simulate_trials(seed=1, people=12), simulated=True)
    examples = task.examples(dataset.whole, plan := plan_for(dataset, hold_out=tuple(dataset.groups[-2:])))
    training, validation, held = (set(examples.group[rows]) for rows in task.divide(examples, plan))
    assert len(training) + len(validation) + len(held) == len(training | validation | held) == 12
    assert validation
    assert len(set(zip(examples.group, examples.node, strict=True))) == 12
    assert len(dataset.nodes) == 4


@pytest.mark.parametrize(
    ("parting", "highest_other", "expected"),
    [(1.0, 2.0, 2.3), (0.0, 2.0, 1.75), (0.4, -3.0, 0.4), (3.0, 3.5, 3.0)],
)
def test_the_threshold_rises_only_where_other_things_come_near_it(parting, highest_other, expected):
    assert aftermath.cautious(parting, highest_other) == expected


def test_predict_finds_the_falls_without_labels_and_agrees_with_the_node(fall_model, ward, tmp_path):
    write_trials(tmp_path / "data", TRIALS)
    (tmp_path / "data/trials.csv").unlink()
    found = [
        row["trial"]
        for row in csv.DictReader(cli("predict", fall_model, "--data", tmp_path / "data").stdout.splitlines())
    ]
    assert len(set(found) ^ {trial.name for trial in TRIALS if trial.label.fall}) <= 1
    model = Model(fall_model)
    given = {trial.name: advisories_for(trial.samples, model, ward.site) for trial in TRIALS}
    live = [name for name, timed in given.items() if any(not advisory.quiet for _, advisory in timed)]
    assert live == found


@pytest.mark.parametrize(
    ("margin", "ending", "expected"),
    [
        pytest.param(0.1, struggling, [(False, 5)], id="no struggle cancels a clear fall"),
        pytest.param(0.1, None, [(False, 5)], id="nor does a sensor that breaks"),
        pytest.param(-2.0, lying_still, [(False, 20)], id="stillness settles a doubt"),
        pytest.param(-0.5, struggling, [(True, 30)], id="a doubt that remains is a quiet note"),
        pytest.param(-0.5, None, [(True, 30)], id="the end of a stream is not stillness"),
        pytest.param(-2.0, struggling, [], id="someone who carries on is left alone"),
        pytest.param(-5.0, lying_still, [], id="so is someone who rests after a knock"),
    ],
)
def test_what_follows_an_impact_decides_between_an_alarm_a_note_and_nothing(ward, margin, ending, expected):
    plan = Plan("fall", ward.site.layout, make_settings("fall", {}))
    model = SimpleNamespace(plan=plan, score=lambda inputs: np.full((1, 1), margin))
    samples = still(7, (5, 4))
    timed = advisories_for(ending(samples, np.random.default_rng(0)) if ending else samples, model, ward.site)
    first = [(second, advisory) for second, advisory in timed if advisory.time_ms == T0 + 5000]
    assert [advisory.quiet for _, advisory in first] == [quiet for quiet, _ in expected]
    assert all(second - 5 <= within_s for (second, _), (_, within_s) in zip(first, expected, strict=True))


def test_only_seconds_that_were_received_count_as_still():
    samples = still(30, (2, 4))
    assert aftermath.still_s(samples, 2) == 24
    assert aftermath.still_s(samples[(samples[:, 0] < 8) | (samples[:, 0] > 22)], 2) == 5


def test_verdicts_become_examples_and_outlive_retention(tmp_path):
    with ZoneStore(tmp_path / "Zone_A.db") as store:
        for at_ms in (T0, T0 + 5000, T0 + 9000, T0 + 10**9):
            store.tables(Clips).add(1, at_ms, impacts.clip(still(10, (5, 3)), 5))
        verdicts = [Verdict(1, T0, False, 2), Verdict(1, T0, True, 1), Verdict(1, T0 + 5040, True, 1)]
        store.add(Delivery(id="1", verdicts=verdicts))
        store.expire(3, T0 + 10**9, monotonic_s=0)
        store.add(Delivery(id="2", verdicts=[Verdict(1, T0 + 9000, True, 1)]))
        examples = task.examples(task.load(store), plan_for(episodes.as_dataset(TRIALS, simulated=True)))
    assert examples.label[examples.trainable].tolist() == [0, 1]


def test_a_site_goes_on_from_its_model_in_use(fall_model):
    model = Model(fall_model)
    plan, weights = starting_point(model.plan.with_settings(width=8), model)
    inputs = np.random.default_rng(0).normal(size=(5, task.input_count(plan))).astype(np.float32)
    assert Network(plan, weights).score(inputs) == pytest.approx(model.score(inputs), abs=1e-4)


def test_a_quieter_model_that_misses_more_falls_is_not_released():
    in_use, quieter = (
        task.scoring.merit(task.scoring.metrics(np.array([*counts, 0, 0, 0, 0, 0]), None))
        for counts in ((0, 20, 0, 10), (20, 0, 3, 7))
    )
    assert quieter < in_use
    assert task.scoring.merit(task.scoring.metrics(np.array([20, 0, 0, 2, 0, 0, 0, 0, 0]), None)) is None


@pytest.mark.parametrize(
    ("scale", "words"),
    [((1, 9.81, 9.81, 9.81), "name the unit in the headings"), ((1000, 1, 1, 1), "head the column time_ms")],
)
def test_other_units_are_refused_with_the_cause(tmp_path, scale, words):
    write_trials(tmp_path, [Trial("a", TRIALS[0].samples * scale, TRIALS[0].label)])
    with pytest.raises(MibesError, match=words):
        read_trials([tmp_path])


def test_a_zone_column_is_followed(tmp_path):
    write_trials(tmp_path, TRIALS[:2])
    (tmp_path / "trials.csv").write_text("Zone;Trial;Fall;Person\nEast wing;P1-1;yes;a\nwest;p1-2;no;b\n")
    assert list(task.read([tmp_path]).nodes) == ["East_wing", "west"]


@pytest.mark.slow
def test_the_rare_falls_study_says_whether_severity_helps(tmp_path):
    write_trials(tmp_path / "data", simulate_trials(seed=1, people=9))
    printed = cli(
        "study",
        "fall",
        "--data",
        tmp_path / "data",
        "--out",
        tmp_path,
        "--quick",
        "--only",
        "rare",
        "--rounds",
        2,
    ).stdout
    result = json.loads((tmp_path / "result.json").read_text())
    assert "with one fall in ten kept" in printed
    rare = {row["name"]: row for row in result["tables"]["rare"]}
    assert rare["local"]["falls"] == 72  # the test people keep all theirs
    assert rare["local"]["sensitivity"] < result["methods"]["federated"]["sensitivity"]


def test_data_without_a_fall_is_refused(tmp_path):
    write_trials(tmp_path, TRIALS[1:3])
    with pytest.raises(MibesError, match="no trial with a fall"):
        task.read([tmp_path])
