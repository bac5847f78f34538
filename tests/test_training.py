import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from mibes import binary_scores
from mibes.settings import Settings
from mibes.tasks.status.networks import NETWORKS
from mibes.training import focal_loss


@pytest.mark.parametrize(("name", "parameters"), [("mlp", 44_801), ("transformer", 150_849)])
def test_the_papers_networks_have_its_parameter_counts(name, parameters):
    assert sum(parameter.numel() for parameter in NETWORKS[name](10, 1).parameters()) == parameters


@pytest.mark.parametrize(
    ("label", "expected"),
    [(1, 0.75 * 0.2**2 * -math.log(0.8)), (0, 0.25 * 0.8**2 * -math.log(0.2))],
)
def test_focal_loss_favours_emergencies(label, expected):
    logit = torch.tensor([[math.log(4)]])  # a probability of 0.8
    assert focal_loss(logit, torch.tensor([label]), Settings()).item() == pytest.approx(expected, rel=1e-5)


@given(st.integers(0, 10**6))
def test_scores_from_summed_histograms_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(400) % 3 == 0).astype(np.int64)
    logits = np.float32(rng.normal(labels - 0.5, 2))
    scores = binary_scores.metrics(sum(binary_scores.histogram(labels[k::2], logits[k::2]) for k in (0, 1)))
    assert scores["mcc"] == pytest.approx(metrics.matthews_corrcoef(labels, logits >= 0))
    assert scores["f1"] == pytest.approx(metrics.f1_score(labels, logits >= 0))
    assert scores["auroc"] == pytest.approx(metrics.roc_auc_score(labels, logits), abs=2e-3)
