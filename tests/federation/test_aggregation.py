"""Expected values are worked out by hand, in the comments."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from mibes.learning.ridge import RidgeSums, solve_ridge
from mibes.learning.scaling import moments, scale_of
from strategies.server_step import ServerState, step
from strategies.weighting import Counts, Weighting, class_repeats, node_weights

# Severe shares 0.05, 0.4 and 0.9; size shares 0.625, 0.28125 and 0.09375.
ONE_EACH = [Counts("A", 2000, 100), Counts("B", 900, 360), Counts("C", 300, 270)]
# Zone A pools 400 examples with 50 severe, and zone B has 100 with 20.
TWO_IN_A = [Counts("A", 100, 50), Counts("A", 300, 0), Counts("B", 100, 20)]


@pytest.mark.parametrize(
    ("counts", "weighting", "expected"),
    [
        (ONE_EACH, Weighting.SIZE, [0.625, 0.28125, 0.09375]),
        (ONE_EACH, Weighting.SIZE_THEN_EQUAL, [1 / 3] * 3),
        (ONE_EACH, Weighting.SEVERITY_THEN_EQUAL, [1 / 3] * 3),
        # 0.035 + 0.1875, 0.28 + 0.084375 and 0.63 + 0.028125, which sum to 1.245
        (ONE_EACH, Weighting.SEVERITY, [0.2225 / 1.245, 0.364375 / 1.245, 0.658125 / 1.245]),
        (TWO_IN_A, Weighting.SIZE_THEN_EQUAL, [0.125, 0.375, 0.5]),
        # Within A, with N = 500: 0.35 + 0.06 and 0 + 0.18
        (TWO_IN_A, Weighting.SEVERITY_THEN_EQUAL, [0.5 * 0.41 / 0.59, 0.5 * 0.18 / 0.59, 0.5]),
        # Within A: 0.35 + 0.075 and 0.225. Between: 0.0875 + 0.24 and 0.14 + 0.06
        (
            TWO_IN_A,
            Weighting.SEVERITY,
            np.array([0.3275 * 0.425 / 0.65, 0.3275 * 0.225 / 0.65, 0.2]) / 0.5275,
        ),
    ],
)
def test_weights(counts, weighting, expected):
    assert node_weights(counts, weighting, beta=0.7) == pytest.approx(expected)


@pytest.mark.parametrize("beta", [0.7, 1.0])
def test_with_nothing_severe_the_weights_are_by_size(beta):
    counts = [Counts("A", 30, 0), Counts("B", 10, 0)]
    assert node_weights(counts, Weighting.SEVERITY, beta=beta) == pytest.approx([0.75, 0.25])


NODES = st.builds(
    lambda zone, n, share: Counts(zone, n, int(n * share)),
    st.sampled_from("ABC"),
    st.integers(1, 10**6),
    st.floats(0, 1),
)


@given(st.lists(NODES, min_size=1, max_size=9), st.sampled_from(Weighting), st.floats(0, 1))
def test_weights_are_shares_that_ignore_order(counts, weighting, beta):
    weights = node_weights(counts, weighting, beta=beta)
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert node_weights(counts[::-1], weighting, beta=beta)[::-1] == pytest.approx(weights)


def two_steps(**options):
    """Two nodes, whose trained models are 4 and 8, and then 6 and 10."""
    model, memory, models = np.float32([0]), ServerState(), []
    for a, b in ((4, 8), (6, 10)):
        mean_move = 0.75 * a + 0.25 * b - model.astype(float)
        model, memory = step(model, mean_move, {"a": 0.75, "b": 0.25}, memory, **options)
        models.append(model.item())
    return models


def test_a_plain_step_is_the_weighted_mean():
    assert two_steps() == [5, 7]


def test_momentum_adds_part_of_the_last_move():
    assert two_steps(momentum=0.5) == [5, 9.5]  # 5 + 0.5 * 5 + (7 - 5)


def test_drift_correction_adds_the_mean_of_all_moves():
    # Drifts (4, 8) give 5 + 5. Then the moves are (-4, 0), so drifts (0, 8) give 7 + 2.
    assert two_steps(drift_correction=True) == [10, 9]


def test_an_absent_nodes_drift_still_counts():
    memory = ServerState(drift=np.array([0.75 * 2 + 0.25 * -6]), shares={"a": 0.75, "b": 0.25})
    model, _ = step(np.float32([10]), np.array([4.0]), {"a": 1.0}, memory, drift_correction=True)
    assert model == 16  # 0.75 * (14 + 6) + 0.25 * (10 - 6)


def test_rare_classes_are_repeated_up_to_a_limit():
    assert class_repeats(np.array([1990.0, 490, 0])).tolist() == [1, 4, 50]


@given(st.integers(0, 10**6), st.sampled_from([0, 1e4]))
def test_summed_moments_give_the_pooled_scale(seed, offset):
    rng = np.random.default_rng(seed)
    parts = [offset + rng.normal(rng.normal(0, 9), 3, (rng.integers(10, 50), 1)) for _ in range(3)]
    scale, pooled = scale_of(sum(map(moments, parts))), np.vstack(parts)
    assert scale.mean[0] == pytest.approx(pooled.mean())
    assert 1 / scale.gain[0] == pytest.approx(pooled.std(), rel=1e-5)


@pytest.mark.parametrize("column", [[-61.0, -70.0], [40321.0] * 500], ids=["too-few", "constant"])
def test_a_column_that_cannot_be_scaled_is_switched_off(column):
    assert scale_of(moments(np.array(column)[:, None])).gain == (0,)


@given(st.integers(0, 10**6))
def test_a_ridge_from_sums_equals_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    features, labels, weights = (
        rng.normal(size=(90, 4)).astype("f4"),
        rng.integers(3, size=90),
        rng.random(90) + 0.1,
    )
    parts = []
    for rows in np.split(np.arange(90), [20, 55]):
        sums = RidgeSums(4, 3)
        sums.add(features[rows], labels[rows], weights[rows])
        parts.append(sums.as_arrays())
    slopes, intercepts = solve_ridge(
        {name: sum(part[name] for part in parts) for name in parts[0]}, strength=0.1
    )
    with_ones = np.hstack([features, np.ones((90, 1))])
    expected = (
        Ridge(0.1 * weights.sum(), fit_intercept=False).fit(with_ones, np.eye(3)[labels], weights).coef_
    )
    np.testing.assert_allclose(np.column_stack([slopes, intercepts]), expected, atol=1e-5)
