"""Nothing that rests on fewer than five people reaches the server."""

from dataclasses import replace

import numpy as np
import pytest
from tapped import live_homes, step_of, train

from client_app.work import Holding, holding
from mibes.core.errors import MibesError
from mibes.learning.examples import TEST, TRAINING
from mibes.learning.lookup import get_task
from mibes.tasks.vitals.simulation import write_stays
from mibes.tasks.vitals.usual_scale import usual_scale
from mibes_lab.reports.run_report import Result


@pytest.fixture(scope="module")
def stays(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stays")
    write_stays(folder, 1, 200)
    return get_task("vitals").read([folder])


def train_on(stays, patients, *, masked):
    """`patients` has each node's number to train on, and its number to score."""
    counts = dict(zip(stays.nodes, patients, strict=True))

    def source(context, plan):
        name = context.node_config["name"]
        examples, shortage = holding(stays.nodes[name], plan)
        kept = [
            np.unique(examples.group[examples.part == part])[:count]
            for part, count in zip((TRAINING, TEST), counts[name], strict=True)
        ]
        return Holding(examples.select(np.isin(examples.group, np.concatenate(kept))), shortage)

    homes = live_homes(stays.nodes, hides_small_groups=True)
    return train(stays, task="vitals", source=source, homes=homes, masked=masked, hold_out=None, steps=2)


def sent_by(grid, node):
    replies = [reply for name, reply in grid.received if name == node]
    return [
        (step_of(reply), name, array.numpy())
        for reply in replies
        for name, array in reply.content.array_records.get("sums", {}).items()
    ]


def test_without_masks_a_node_with_four_patients_sends_only_zeros(stays):
    state, grid = train_on(stays, [(4, 4), (5, 4), (20, 5), (20, 0)], masked=False)
    few, enough_to_train, enough, _ = stays.nodes
    assert sent_by(grid, few)
    assert not any(values.any() for _, _, values in sent_by(grid, few))
    assert {name for _, name, values in sent_by(grid, enough_to_train) if values.any()} == {
        *("classes", "moments", "move", "move-length", "loss")
    }
    assert any(values.any() for step, _, values in sent_by(grid, enough) if step == "evaluate")
    assert "fewer than 5 people" in state.run.rounds[0].resting[few]
    assert f"The scores of {few}, {enough_to_train} were withheld" in " ".join(
        Result.of_live_run(state.run).notes
    )


def test_a_measure_that_few_of_many_patients_have_is_left_out_of_the_moments(stays):
    def source(context, plan):
        examples, shortage = holding(stays.nodes[context.node_config["name"]], plan)
        rows = examples.source.rows.copy()
        witnesses = np.unique(examples.group[examples.part == TRAINING])[:4]
        rows["value"][examples.index[~np.isin(examples.group, witnesses)], 0] = np.nan
        return Holding(replace(examples, source=replace(examples.source, rows=rows)), shortage)

    homes = live_homes(stays.nodes, hides_small_groups=True)
    _, grid = train(stays, task="vitals", source=source, homes=homes, hold_out=None, rounds=1, steps=1)
    moments = next(values for _, name, values in sent_by(grid, min(stays.nodes)) if name == "moments")
    heart_rate, oxygen = moments.T[:2]
    assert not heart_rate.any()
    assert oxygen.all()


def test_under_masks_small_nodes_train_together_and_show_only_rough_counts(stays):
    state, _ = train_on(stays, [(1, 1), (2, 1), (2, 1), (1, 1)], masked=True)
    nodes = state.run.rounds[-1].nodes.values()
    assert len(nodes) == 4
    assert {(node.examples, node.severe) for node in nodes} <= {(64, 0), (512, 0)}
    assert state.plan.scale == usual_scale(labs=True)
    assert state.run.metrics == {}
    assert len(state.run.closing.unscored) == 4
    assert train_on(stays, [(1, 2), (2, 1), (2, 1), (1, 1)], masked=True)[0].run.metrics


def test_masks_do_not_excuse_a_total_of_four_people(stays):
    with pytest.raises(MibesError, match="together have fewer than 5 people"):
        train_on(stays, [(1, 0), (1, 0), (2, 0), (0, 0)], masked=True)


def test_a_wearers_tag_does_not_leave_as_a_mean(paper_log):
    dataset = get_task("status").read([paper_log])
    homes = live_homes(dataset.nodes, hides_small_groups=True)
    state, grid = train(dataset, task="status", homes=homes, inputs="paper")
    described = [
        values for node in dataset.nodes for step, _, values in sent_by(grid, node) if step == "describe"
    ]
    assert described
    assert not any(values.any() for values in described)
    assert state.run.rounds[-1].counted
