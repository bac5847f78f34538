"""Noise, its bounds and its ledger."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import cli
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from opacus.accountants import PRVAccountant, RDPAccountant
from tapped import live_homes, step_of, train

from client_app import private_answers
from client_app.ledger import Allowance, BudgetSpent, read_ledger
from client_app.memory import MemoryOnDisk
from client_app.work import holding
from mibes.core.errors import MibesError
from mibes.learning.lookup import get_task, make_settings
from mibes.learning.plan import Plan
from mibes.learning.privacy.private_scoring import PrivateScoring
from mibes.privacy.accounting import cost_of, epsilon_of, most_advantage
from mibes.privacy.noise import bounded_sum, noised
from mibes.site.schema import PrivacySection
from mibes.tasks.vitals.simulation import write_stays
from mibes.tasks.vitals.usual_scale import usual_scale
from mibes.training import private_round
from mibes.training.network import Network
from server_app.main import site_plan

task = get_task("vitals")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("stays")
    write_stays(made, 1, 1400)
    return made


@pytest.fixture(scope="module")
def stays(folder):
    return task.read([folder])


def private_plan(stays, **changes):
    settings = make_settings("vitals", {"epsilon": 3, **changes})
    return Plan("vitals", stays.layout, settings, scale=usual_scale(labs=True))


def train_privately(stays, homes=None, **changes):
    return train(stays, task="vitals", homes=homes, hold_out=None, **{"epsilon": 3, "steps": 2, **changes})


@given(arrays(np.float32, (6, 4), elements=st.floats(width=32)), st.floats(0.01, 100))
def test_no_row_adds_more_than_the_bound_whatever_it_holds(rows, bound):
    with np.errstate(all="ignore"):
        change = bounded_sum(rows, bound) - bounded_sum(rows[1:], bound)
    assert np.linalg.norm(change) <= bound * 1.0001


def test_noise_has_the_stated_size_and_owes_nothing_to_a_seed():
    draws = []
    for _ in range(2):
        np.random.seed(0)
        draws.append(noised(np.zeros(200_000), bound=3, cost=0.25))
    assert draws[0].std() == pytest.approx(6, rel=0.02)
    assert abs(np.corrcoef(*draws)[0, 1]) < 0.02


@pytest.mark.parametrize("network", ["linear", "ghost-elinet"])
def test_removing_a_patient_changes_a_nodes_sums_by_no_more_than_the_bound(stays, network):
    plan = private_plan(stays, network=network, group_clip=5.0)
    examples = task.examples(stays.nodes[min(stays.nodes)], plan)
    some = examples.select(np.isin(examples.group, np.unique(examples.group)[:40]))
    model = Network(plan)

    def sums(examples):
        groups = private_round.draw_groups(examples.select(examples.trainable), plan, server_round=3)
        votes = PrivateScoring().tally(examples, task.logits(examples, plan, model.score), plan)
        return private_round.bounded_gradient(model, groups, plan), votes

    whole = sums(some)
    removed = [*np.unique(some.group[some.severe])[:3], *np.unique(some.group)[:3]]
    changes = np.array(
        [
            [
                np.linalg.norm(all_of - rest)
                for all_of, rest in zip(whole, sums(some.select(some.group != patient)), strict=True)
            ]
            for patient in removed
        ]
    )
    assert changes.max(axis=0) == pytest.approx([5, 1], rel=1e-3)


@pytest.mark.filterwarnings("ignore")
def test_all_that_leaves_a_node_is_within_epsilon_by_two_other_accountants(stays, monkeypatch):
    """The noise is taken from what was really added, and the accountants know nothing of the ledger."""
    releases = []

    def spy(total, bound, cost):
        releases.append((total.size, cost**-0.5))
        return noised(total, bound, cost)

    monkeypatch.setattr(private_answers, "noised", spy)
    monkeypatch.setattr(private_round, "noised", spy)
    node = min(stays.nodes)
    homes = live_homes([node])
    _, grid = train_privately(replace(stays, nodes={node: stays.nodes[node]}), homes, rounds=4)

    assert [step_of(reply) for reply in grid.replies] == ["train"] * 4 + ["evaluate"]
    assert {name for reply in grid.replies for name in reply.content["sums"]} == {
        *("move", "move-length", "tally-model", "tally-rule")
    }
    training = [multiplier for size, multiplier in releases if size != 4]
    assert len(training) == 1 + 4 * 2  # the counts, and each step
    found = []
    for accountant in (PRVAccountant(), RDPAccountant()):
        for multiplier in training:
            accountant.step(noise_multiplier=multiplier, sample_rate=1.0)
        found.append(accountant.get_epsilon(1e-5))
    assert found[0] == pytest.approx(3, abs=0.02)
    assert 3 < found[1] < 3.3  # Rényi's bound is known to be a little loose
    assert epsilon_of(read_ledger(homes[node].memory, "vitals").spent()) == pytest.approx(3, abs=1e-6)


def test_the_most_that_an_attacker_can_gain():
    assert most_advantage(3) == pytest.approx(0.281, abs=1e-3)


def test_no_patient_is_both_trained_on_and_scored_whatever_the_plan_says(stays):
    examples = task.examples(stays.whole, private_plan(stays))
    examples.part[::7] = 1
    usual = task.divide(examples, private_plan(stays))
    asked = task.divide(examples, replace(private_plan(stays), hold_out=tuple(stays.groups[:9])))
    assert np.array_equal(usual, asked)
    assert usual.training.any()
    assert not set(examples.group[usual.training]) & set(examples.group[usual.held_out])


def test_a_second_night_finds_the_budget_spent(stays, tmp_path):
    def homes(**privacy):
        made = live_homes(stays.nodes, privacy=PrivacySection(**privacy))
        return {
            node: replace(home, memory=MemoryOnDisk(tmp_path / f"{node}.db")) for node, home in made.items()
        }

    first, _ = train_privately(stays, homes(epsilon=3), masked=True)
    assert all(done.counted for done in first.run.rounds)
    with pytest.raises(MibesError, match="has spent its privacy budget"):
        train_privately(stays, homes(epsilon=3))
    with pytest.raises(MibesError, match="has spent its privacy budget"):
        train_privately(stays, homes())
    train_privately(stays, homes(epsilon=3, budget=5))
    spent = read_ledger(homes()[min(stays.nodes)].memory, "vitals").spent()
    assert spent == pytest.approx(2 * cost_of(3))


def test_a_run_that_failed_early_leaves_the_rest_and_a_damaged_ledger_stops_everything(tmp_path):
    memory = MemoryOnDisk(tmp_path / "A.db")
    assert Allowance(memory, "vitals", run=1, asked=1, budget=1).spend("training", 0.1) == 0.1
    again = Allowance(memory, "vitals", run=2, asked=1, budget=1)
    assert again.spend("training", 1) == pytest.approx(0.9)
    with pytest.raises(BudgetSpent):
        again.spend("training", 0.01)
    memory.write("vitals-ledger.json", b"{")
    with pytest.raises(MibesError, match="damaged"):
        Allowance(memory, "vitals", run=3, asked=1, budget=99).spend("training", 0.1)


@pytest.mark.parametrize("epsilon", [None, 8])
def test_a_node_keeps_to_its_own_epsilon_whatever_the_server_asks(stays, epsilon):
    with pytest.raises(MibesError, match="answers only with a smaller epsilon"):
        train_privately(stays, live_homes(stays.nodes, privacy=PrivacySection(epsilon=3)), epsilon=epsilon)


def test_the_site_file_sets_epsilon_for_tasks_about_people(ward):
    ward.change(privacy={"epsilon": 2})
    config = {"settings": "", "rounds": 0, "hold-out": ""}
    chosen = {
        name: site_plan(ward.site, config | {"task": name}).settings.epsilon for name in ("room", "vitals")
    }
    assert chosen == {"room": None, "vitals": 2}


def test_a_node_with_few_patients_rests(stays):
    def source(context, plan):
        held = holding(stays.nodes[context.node_config["name"]], plan)
        examples = held.examples
        return held._replace(
            examples=examples.select(np.isin(examples.group, np.unique(examples.group)[:20]))
        )

    with pytest.raises(MibesError, match="too few people for differential privacy"):
        train_privately(stays, source=source)


@pytest.mark.slow
def test_the_command_states_its_guarantee_or_says_why_there_can_be_none(
    folder, recording, paper_log, tmp_path
):
    cli("train", "vitals", "--data", folder, "--set", "epsilon=3", "--out", tmp_path)
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["privacy"] == {"epsilon": 3, "delta": 1e-5, "unit": "patient"}
    assert (
        result["methods"]["federated"]["auroc"] > 0.75
    )  # the noise has no seed, and gives about 0.92 ± 0.02
    assert cli("predict", tmp_path, "--data", folder).stdout.count(",urgent") > 100
    for name, data, reason in (("room", recording, "only a few"), ("status", paper_log, "the data has 3")):
        assert (
            reason
            in cli("train", name, "--data", data, "--set", "epsilon=3", "--out", tmp_path, ok=False).stderr
        )


@pytest.mark.slow
def test_the_audit_finds_membership_in_an_overfitted_model_and_not_beyond_epsilon(folder, tmp_path):
    """Outcomes are drawn at random, so that a model can only learn them by heart."""
    stays = shutil.copytree(folder, tmp_path / "stays")
    patients = pd.read_csv(stays / "patients.csv")
    patients["onset_hour"] = np.where(np.random.default_rng(0).random(len(patients)) < 0.4, 10, np.nan)
    patients.to_csv(stays / "patients.csv", index=False)
    cli("study", "vitals", "--data", stays, "--only", "privacy", "--quick", "--out", tmp_path)
    rows = {
        row["name"]: row for row in json.loads((tmp_path / "result.json").read_text())["tables"]["privacy"]
    }
    assert rows["overfitted on purpose"]["advantage_low"] > 0
    for name in ("ε = 3", "as few patients, with ε = 3"):
        assert rows[name]["advantage_low"] < rows[name]["advantage_allowed"]
    assert "The most that ε allows" in (tmp_path / "report.html").read_text()
