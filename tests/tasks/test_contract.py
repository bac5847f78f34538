"""Every installed task, a plug-in's too, goes through the whole interface on its own simulated data."""

import ast
from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT

from mibes.core.registry import load_part, task_entry, task_names
from mibes.learning.live import Node, get_live_task
from mibes.learning.lookup import get_task, make_settings, plan_from_dict
from mibes.learning.plan import Plan
from mibes.learning.release.released_model import Model
from mibes.learning.simulator import SimulationOptions, get_simulator
from mibes.training.export import export_model
from mibes.zone_store.store import ZoneStore
from mibes_lab.federation.baselines import logits_of, run_in_process


class Trained:
    def __init__(self, name, folder):
        self.task = get_task(name)
        self.path = folder / ("log.csv" if name == "status" else "data")
        get_simulator(name).write(
            self.path, SimulationOptions(people={"vitals": 40, "table": 200}.get(name, 9), walks=3, minutes=4)
        )
        self.dataset = self.task.read([self.path])
        settings = make_settings(name, {"rounds": 1, "steps": 3})
        plan = Plan(name, self.dataset.layout, settings, hold_out=tuple(self.dataset.groups[-1:]))
        self.state = run_in_process(self.dataset.nodes, plan)
        self.plan = self.state.plan
        self.examples = self.task.examples(self.dataset.whole, self.plan)


@pytest.fixture(scope="module", params=task_names())
def each(request, tmp_path_factory):
    return Trained(request.param, tmp_path_factory.mktemp(request.param))


def test_inputs_have_the_stated_width_and_are_numbers(each):
    some = each.examples.select(np.arange(20))
    for rng in (None, np.random.default_rng(0)):
        inputs = each.task.inputs(some, each.plan, rng)
        assert (inputs.shape, inputs.dtype) == ((20, each.task.input_count(each.plan)), np.float32)
        assert np.isfinite(inputs).all()


def test_no_group_is_on_two_sides_of_a_split(each):
    training, validation, held = (
        set(each.examples.group[rows]) for rows in each.task.divide(each.examples, each.plan)
    )
    assert training
    assert held
    assert len(training | validation | held) == len(training) + len(validation) + len(held)


@pytest.mark.parametrize("by", ["model", "rule"])
def test_tallies_add_up_across_groups_and_give_the_headline(each, by):
    scoring = each.task.scoring

    def tally(examples):
        return scoring.tally(examples, logits_of(each.state, examples) if by == "model" else None, each.plan)

    whole = tally(each.examples)
    parts = [
        tally(each.examples.select(each.examples.group == group)) for group in np.unique(each.examples.group)
    ]
    assert whole.shape == (scoring.size(each.plan),)
    assert whole.min() >= 0
    np.testing.assert_allclose(np.sum(parts, axis=0), whole, atol=1e-3)
    assert {scoring.headline, scoring.compared, scoring.recall} <= scoring.metrics(whole, each.plan).keys()
    assert scoring.confusion(whole, each.plan).shape == (len(each.task.classes(each.plan)),) * 2
    assert scoring.metrics(0 * whole, each.plan) == {}


def test_the_released_model_carries_its_plan_and_predicts(each):
    model = Model(export_model(each.plan, each.state.weights, each.state.run))
    assert model.plan.as_dict()["settings"] == plan_from_dict(each.plan.as_dict()).as_dict()["settings"]
    assert model.adapt(each.plan.task, each.dataset.layout) is None
    always_yes = replace(model.plan, thresholds=model.plan.thresholds and {"*": [-99.0, -99.0]})
    rows = list(each.task.predict([each.path], always_yes, model.score))
    assert {len(row) for row in rows} == {len(each.task.predict_columns)}


def test_an_empty_store_gives_no_examples_and_a_reason(each, tmp_path):
    with ZoneStore(tmp_path / "Zone_A.db") as store:
        records = each.task.load(store)
        store.expire(3, 2 * 10**12, 0)
    assert len(each.task.examples(records, each.plan)) == 0
    assert each.task.shortage(records) in each.task.shortages


def test_what_a_study_may_try_are_valid_settings(each):
    hints = each.task.study
    ends = [{name: span.at(share) for name, span in hints.space.items()} for share in (0, 1)]
    for changes in (hints.quick, *hints.variants.values(), *ends):
        assert make_settings(each.plan.task, changes).model_dump(include=set(changes)) == dict(changes)


@pytest.mark.parametrize("name", [name for name in task_names() if task_entry(name).live])
def test_a_watcher_refuses_nonsense_and_the_alarm_names_the_person(name, ward):
    live = get_live_task(name)
    advisories = []
    with ZoneStore(ward.site.store("Zone_A")) as store:
        watcher = load_part(name, live.watcher)(Node(ward.site, store, advisories.append, lambda *_: None))
        with pytest.raises(ValueError, match="JSON"):
            watcher.take(1 if live.is_worn else None, b"nonsense", 0)
        watcher.tick(0)
    assert advisories == []
    assert "Ada" in live.alarm_text("Ada")


@pytest.mark.parametrize("name", ["fall", "vitals"])
def test_no_code_outside_a_live_tasks_folder_compares_anything_with_its_name(name):
    packages = ("client_app", "gateway_bridge", "mibes", "mibes_cli", "mibes_lab", "server_app", "strategies")
    paths = [
        path for package in packages for path in (ROOT / package).rglob("*.py") if path.parent.name != name
    ]
    branches = [
        f"{path}:{inner.lineno}"
        for path in paths
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Compare | ast.MatchValue)
        for inner in ast.walk(node)
        if isinstance(inner, ast.Constant) and inner.value == name
    ]
    assert branches == []
