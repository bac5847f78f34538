"""The Red Deer Algorithm, and `mibes tune`."""

import json
import shutil
import tomllib

import numpy as np
import pytest
from helpers import cli
from hypothesis import given
from hypothesis import strategies as st

from mibes.core.registry import task_names
from mibes.learning.lookup import get_task, make_settings
from mibes_lab.tuning import red_deer
from mibes_lab.tuning.fitness import ground
from mibes_lab.tuning.red_deer import Deer, Herd, minimise


def bowl(batch):
    return np.square(batch.points - 0.3).sum(axis=1)


@given(st.integers(1, 8), st.integers(1, 150), st.integers(4, 30), st.integers(0, 999), st.booleans())
def test_a_search_spends_its_budget_inside_the_cube_and_a_longer_one_begins_alike(
    dimensions, budget, size, seed, flat
):
    costs = (lambda batch: np.zeros(len(batch.points))) if flat else bowl
    short, longer = (minimise(costs, dimensions, budget + more, seed, Herd(size)).points for more in (0, 20))
    assert short.shape == (budget, dimensions)
    assert 0 <= longer.min() <= longer.max() <= 1
    np.testing.assert_array_equal(short, longer[:budget])


def test_every_phase_runs_and_the_search_beats_chance_on_a_bowl():
    phases = []
    minimise(lambda batch: phases.append(batch.phase) or bowl(batch), 3, 45, 0, Herd())
    assert phases[:5] == ["start", "roar", "fight", "mate", "roar"]
    ours = [minimise(bowl, 6, 400, seed, Herd()).costs.min() for seed in range(9)]
    chance = [
        np.square(np.random.default_rng(seed).random((400, 6)) - 0.3).sum(axis=1).min() for seed in range(9)
    ]
    assert np.median(ours) < np.median(chance) / 2


@pytest.mark.parametrize(
    ("costs", "sizes"), [([1, 2, 4], [6, 4, 0]), ([-4, -3, -1], [6, 4, 0]), ([2, 2], [5, 5]), ([7], [10])]
)
def test_harems_go_by_the_lead_over_the_worst_commander(costs, sizes):
    assert red_deer.harem_sizes(np.array(costs, float), 10).tolist() == sizes


def test_who_mates_with_whom():
    hinds, harems = np.arange(15.0)[:, None], [np.arange(10), np.arange(10, 15)]
    fathers, mothers = red_deer.pairs(
        np.array([[-1.0], [-2.0]]), np.array([[3.2]]), hinds, harems, np.random.default_rng(0), Herd()
    )
    first = mothers[fathers == -1]
    assert ((first < 10).sum(), (first >= 10).sum(), mothers[fathers == 3.2].tolist()) == (9, 2, [3])


def test_calves_are_centred_on_their_parents_and_the_roulette_favours_the_fit():
    rng, parents = np.random.default_rng(0), np.full((4000, 1), 0.5)
    assert red_deer.mate(parents, parents, 1, rng).mean() == pytest.approx(0.5, abs=0.02)
    deer = Deer(np.zeros((3, 1)), np.array([9.0, 1.0, 5.0]))
    drawn = [red_deer.roulette(deer, 1, rng).costs[0] for _ in range(3000)]
    assert [drawn.count(cost) / 3000 for cost in (1, 5, 9)] == pytest.approx([3 / 6, 2 / 6, 1 / 6], abs=0.03)


@pytest.mark.parametrize("task", task_names())
@pytest.mark.parametrize("share", [0, 1])
def test_every_tasks_space_gives_valid_settings(task, share):
    chosen = {name: span.at(share) for name, span in get_task(task).study.space.items()}
    assert make_settings(task, chosen).model_dump(include=set(chosen)) == chosen


def test_tuning_never_sees_the_walk_that_train_tests_on(recording):
    _, shares, validation, _ = ground("room", (recording,), (), make_settings("room", {}))
    assert set(validation.group) == {"walk-3"}
    assert {group for share in shares.values() for group in share.group} == {"walk-1", "walk-2"}


@pytest.mark.slow
def test_tune_resumes_to_the_same_result_and_train_accepts_it(recording, tmp_path):
    def tune(out, budget, workers):
        options = (
            "--budget",
            budget,
            "--herd",
            4,
            "--workers",
            workers,
            "--set",
            "rounds=2",
            "--set",
            "beta=0.5",
        )
        cli("tune", "room", "--data", recording, "--out", tmp_path / out, *options)
        return json.loads((tmp_path / out / "tuning.json").read_text())

    whole = tune("a", 12, 2)
    shutil.copytree(tmp_path / "a/scores", tmp_path / "b/scores")
    lost, *kept = sorted((tmp_path / "b/scores").iterdir())
    lost.unlink()
    stamps = [path.stat().st_mtime_ns for path in kept]
    assert tune("b", 12, 1) == whole
    assert [path.stat().st_mtime_ns for path in kept] == stamps
    assert len(whole["runs"]) == 12 + 4
    assert whole["best"]["score"] == max(run["score"] for run in whole["runs"][-4:])
    assert whole["runs"][-4]["settings"] == whole["runs"][0]["settings"]

    settings = tmp_path / "a/settings.toml"
    cli(
        "train",
        "room",
        "--data",
        recording,
        "--out",
        tmp_path / "m",
        "--settings",
        settings,
        "--set",
        "steps=20",
    )
    used = json.loads((tmp_path / "m/result.json").read_text())["settings"]
    assert used.items() >= (whole["best"]["settings"] | {"beta": 0.5}).items()
    assert tomllib.loads(settings.read_text())["task"] == "room"
    assert (
        "for room, not for fall"
        in cli("train", "fall", "--data", recording, "--settings", settings, ok=False).stderr
    )
