import copy
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rigs import plain_training
from sklearn import metrics

from mibes.learning import binary_scores
from mibes.learning.lookup import get_task, make_settings
from mibes.learning.plan import Plan
from mibes.learning.release.released_model import Model
from mibes.learning.release.run_record import Run
from mibes.learning.scaling import Scale
from mibes.learning.settings import Settings
from mibes.tasks.status.networks import NETWORKS
from mibes.training import networks
from mibes.training.dropout import Dropout
from mibes.training.export import export_model
from mibes.training.local_round import train_locally
from mibes.training.losses import focal_loss
from mibes.training.network import Network
from mibes.training.transformer import OneTokenEncoder
from mibes_lab.federation.baselines import run_in_process


@pytest.mark.parametrize(("name", "parameters"), [("mlp", 44_801), ("transformer", 150_849)])
def test_the_papers_networks_have_its_parameter_counts(name, parameters):
    assert sum(parameter.numel() for parameter in NETWORKS[name](10, 1).parameters()) == parameters


@pytest.mark.parametrize(
    ("label", "expected"),
    [(1, 0.75 * 0.2**2 * -math.log(0.8)), (0, 0.25 * 0.8**2 * -math.log(0.2))],
)
def test_focal_loss_favours_emergencies(label, expected):
    logit = np.float32([[math.log(4)]])  # a probability of 0.8
    loss = focal_loss(torch.from_numpy(logit), torch.tensor([label]), Settings())
    assert loss.item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("status", {"network": "mlp"}),
        ("status", {"network": "transformer", "clip_norm": 0.05}),
        ("room", {"network": "mlp", "steps": 0, "focal_gamma": 1.5, "final_rate_share": 1}),
    ],
)
def test_a_local_round_equals_a_plain_pytorch_loop(name, changes, paper_log, recording, monkeypatch):
    task = get_task(name)
    dataset = task.read([paper_log if name == "status" else recording])
    settings = make_settings(name, {"epochs": 3, "learning_rate": 1e-3, **changes})
    plan = Plan(name, dataset.layout, settings, Scale(mean=(-70.0,), gain=(0.1,)))
    examples, network = task.examples(dataset.whole, plan).select(np.arange(0, 900, 6)), Network(plan)
    switch_dropout_off(network.module)
    model, start, seen, inputs = copy.deepcopy(network.module), network.weights, [], type(task).inputs

    def recorded(self, drawn, plan, rng):
        seen.append((inputs(self, drawn, plan, rng), drawn.label))
        return seen[-1][0]

    class SameBatches:
        def __iter__(self):
            return zip(*(torch.from_numpy(part).split(64) for part in seen.pop(0)), strict=True)

    monkeypatch.setattr(type(task), "inputs", recorded)
    train_locally(
        network, examples, plan, server_round=1, proximal_mu=0.5, centre=start, rng=np.random.default_rng(0)
    )
    plain_training.train(model, SameBatches(), settings, 0.5)
    expected = torch.nn.utils.parameters_to_vector(model.parameters()).detach().numpy()
    # Queries and keys have no effect, and Adam blows their gradients' rounding noise up into whole steps.
    live = np.concatenate(
        [
            np.arange(p.numel()) >= ("in_proj" in key) * p.numel() * 2 / 3
            for key, p in model.named_parameters()
        ]
    )
    assert np.linalg.norm((network.weights - expected)[live]) < 1e-2 * np.linalg.norm(
        (expected - start)[live]
    )


def test_the_one_token_encoder_equals_torchs_own_layer():
    ours = OneTokenEncoder(64, 8, 256, 0.0).double()
    theirs = torch.nn.TransformerEncoderLayer(64, 8, 256, 0.0, batch_first=True).double()
    theirs.load_state_dict(ours.state_dict())
    rows, slope = torch.randn(2, 20, 64).double()
    ours(rows).backward(slope)
    theirs(rows[:, None])[:, 0].backward(slope)
    torch.testing.assert_close(ours(rows), theirs(rows[:, None])[:, 0], rtol=0, atol=1e-12)
    for our, their in zip(ours.parameters(), theirs.parameters(), strict=True):
        torch.testing.assert_close(our.grad, their.grad, rtol=0, atol=1e-11)


def switch_dropout_off(module):
    for layer in module.modules():
        if isinstance(layer, torch.nn.Dropout):
            layer.p = 0
        elif isinstance(layer, torch.nn.MultiheadAttention):
            layer.dropout = 0.0


def test_dropout_drops_its_share_afresh_each_time_and_keeps_the_mean():
    torch.manual_seed(0)
    layer, ones = Dropout(0.3), torch.ones(64, 256)
    first, second = layer(ones), layer(ones)
    assert ((first == 0).float().mean(), first.mean()) == pytest.approx((0.3, 1), abs=0.02)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.09, abs=0.02)
    assert torch.equal(layer.eval()(ones), ones)


def with_batch_norm(inputs, outputs):
    """Its first layer leaves values far from the mean of 0 and variance of 1 that BatchNorm starts with."""
    first = torch.nn.Linear(inputs, 64)
    torch.nn.init.constant_(first.bias, 20)
    return torch.nn.Sequential(first, torch.nn.BatchNorm1d(64), torch.nn.ReLU(), torch.nn.Linear(64, outputs))


class Negated(torch.nn.Sequential):
    def __init__(self, inputs, outputs):
        super().__init__(torch.nn.Linear(inputs, 64), torch.nn.ReLU(), torch.nn.Linear(64, outputs))

    def forward(self, rows):
        return -super().forward(rows)


@pytest.mark.parametrize("build", [with_batch_norm, Negated])
def test_any_module_trains_and_is_released_as_the_function_that_it_defines(build, recording, monkeypatch):
    monkeypatch.setitem(networks.NETWORKS, "mlp", build)
    dataset = get_task("room").read([recording])
    settings = make_settings("room", {"rounds": 4, "steps": 80, "momentum": 0.3})
    state = run_in_process(dataset.nodes, Plan("room", dataset.layout, settings, hold_out=("walk-4",)))
    assert state.run.metrics["accuracy"] > 0.75
    network = Network(state.plan, state.weights)
    inputs = np.random.default_rng(0).standard_normal((5, network.input_count), np.float32)
    model = Model(export_model(state.plan, state.weights, state.run))
    np.testing.assert_allclose(model.score(inputs), network.score(inputs), atol=1e-3)


def test_a_released_transformer_answers_as_it_did_in_training(paper_log):
    layout = get_task("status").read([paper_log]).layout
    plan = Plan("status", layout, make_settings("status", {"network": "transformer"}))
    inputs, network = np.random.default_rng(0).standard_normal((5, 7), np.float32), Network(plan)
    model = Model(export_model(plan, network.weights, Run(plan={}, simulated=True)))
    np.testing.assert_allclose(model.score(inputs), network.score(inputs), atol=1e-5)


@given(st.integers(0, 10**6))
def test_scores_from_summed_histograms_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(400) % 3 == 0).astype(np.int64)
    logits = np.float32(rng.normal(labels - 0.5, 2))
    scores = binary_scores.metrics(sum(binary_scores.histogram(labels[k::2], logits[k::2]) for k in (0, 1)))
    assert scores["mcc"] == pytest.approx(metrics.matthews_corrcoef(labels, logits >= 0))
    assert scores["f1"] == pytest.approx(metrics.f1_score(labels, logits >= 0))
    assert scores["auroc"] == pytest.approx(metrics.roc_auc_score(labels, logits), abs=2e-3)
