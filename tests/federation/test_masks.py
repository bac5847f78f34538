"""Masked sums, with the real ClientApp and server on the in-process grid."""

from collections import Counter
from dataclasses import replace
from itertools import combinations, groupby

import numpy as np
import pytest
from flwr.app import Array
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from tapped import live_homes, step_of, train

from client_app import answers
from client_app.handover import Handover
from client_app.request import Answer
from mibes.core.errors import MibesError, Rejected
from mibes.core.registry import task_names
from mibes.learning.lookup import get_task
from mibes.learning.messages.packing import pack
from mibes.learning.simulator import SimulationOptions, get_simulator
from mibes.privacy import fixed_point, masks
from mibes.privacy.masks import Crowd, Member
from mibes_lab.reports.run_report import Result
from server_app.checkpoints import read_checkpoint, write_checkpoint

FOUR = ["A", "B", "C", "D"]


def simulated(task, folder):
    path = folder / ("log.csv" if task == "status" else "data")
    get_simulator(task).write(
        path, SimulationOptions(people={"vitals": 60, "table": 400}.get(task, 12), walks=3, minutes=3)
    )
    return get_task(task).read([path])


@pytest.fixture(scope="module")
def stays(tmp_path_factory):
    """At four nodes, so that three are left when one drops out."""
    dataset = simulated("vitals", tmp_path_factory.mktemp("stays"))
    assert len(dataset.nodes) == 4
    return dataset


def train_stays(stays, *arguments, **options):
    return train(stays, *arguments, task="vitals", hold_out=None, **{"steps": 2, "masked": True, **options})


@pytest.fixture
def secrets(monkeypatch):
    """Each node's words as they were before it masked them, which only a test can know."""
    found = []
    mask = masks.Masker.masked

    def spy(masker, words):
        found.append(np.append(words, np.uint64(0)))
        return mask(masker, words)

    monkeypatch.setattr(masks.Masker, "masked", spy)
    return found


def words_of(reply):
    return reply.content["sums"]["words"].numpy()


def what_the_server_can_work_out(grid):
    """Every sum of one question's masked words, with and without each seal, and the differences between totals."""
    seals = [
        bytes.fromhex(reply.content["note"]["seal"])
        for _, reply in grid.received
        if step_of(reply) == "unseal"
    ]
    totals = []
    for step, replies in groupby((reply for _, reply in grid.received), step_of):
        handed = [words_of(reply) for reply in replies if step == "hand_over"]
        for size in range(1, len(handed) + 1):
            for some in combinations(handed, size):
                candidates = [np.sum(some, axis=0) for _ in range(len(seals) + 1)]
                for candidate, seal in zip(candidates, seals, strict=False):
                    masks._apply(candidate, seal, np.subtract)
                totals += [candidate for candidate in candidates if candidate[-1] == 0]
                yield from candidates
    yield from (one - other for one, other in combinations(totals, 2) if len(one) == len(other))


def assert_nothing_recovered(grid, secrets):
    assert any(secret.any() for secret in secrets)
    for candidate in what_the_server_can_work_out(grid):
        for secret in secrets:
            if len(secret) == len(candidate) and secret.any():
                assert not np.array_equal(candidate, secret)
    for _, reply in grid.received:
        if step_of(reply) == "hand_over":
            bits = np.unpackbits(words_of(reply).view(np.uint8))
            assert abs(bits.mean() - 0.5) < 3 / np.sqrt(len(bits))
        else:
            assert not reply.content.array_records


@given(arrays(np.float64, (3, 5), elements=st.floats(-1e9, 1e9)))
def test_narrow_words_add_up_as_their_values_do(values):
    total = np.sum([fixed_point.encode(row, fixed_point.NARROW) for row in values], axis=0)
    np.testing.assert_allclose(fixed_point.decode(total, fixed_point.NARROW), values.sum(axis=0), atol=1e-6)


@given(arrays(np.float64, 5, elements=st.floats(-1e30, 1e30)))
def test_wide_words_keep_the_very_large_and_the_very_small(values):
    words = fixed_point.encode(values, fixed_point.WIDE)
    np.testing.assert_allclose(fixed_point.decode(words, fixed_point.WIDE), values, rtol=1e-15, atol=1e-31)


def test_the_largest_value_cannot_overflow_at_64_nodes_and_a_larger_one_is_refused():
    largest = np.array([2e9, -2e9])
    total = np.sum([fixed_point.encode(largest, fixed_point.NARROW)] * 64, axis=0)
    assert fixed_point.decode(total, fixed_point.NARROW).tolist() == [128e9, -128e9]
    for value in (2.2e9, -2.2e9, np.nan):
        with pytest.raises(Rejected):
            fixed_point.encode(np.array([0, value]), fixed_point.NARROW)


@pytest.mark.parametrize("task", task_names())
def test_masks_change_nothing_and_hide_every_nodes_sums(task, secrets, tmp_path):
    dataset = simulated(task, tmp_path)
    if len(dataset.nodes) < 3:  # one door's anchors lie in one zone, and the other nodes rest
        dataset = replace(dataset, nodes={"Rest.a": [], "Rest.b": []} | dataset.nodes)
    held_out = dataset.groups[-80:] if task == "table" else dataset.groups[-1:]
    options = {"task": task, "steps": 3, "hold_out": tuple(held_out)}
    options |= {"units": 32} if task == "room" else {}
    masked, grid = train(dataset, masked=True, **options)
    unmasked, _ = train(dataset, **options)

    assert (masked.run.masked, unmasked.run.masked) == (True, False)
    assert np.array_equal(masked.weights, unmasked.weights)
    assert masked.plan.as_dict() == unmasked.plan.as_dict()
    assert masked.run.metrics == unmasked.run.metrics
    assert masked.run.rounds[-1].nodes == unmasked.run.rounds[-1].nodes
    notes = " ".join(Result.of_live_run(masked.run).notes)
    if len(masked.run.rounds[-1].nodes) < 3:
        assert "had anything to train on" in notes
    else:
        assert "saw only their totals" in notes
        # Where one node has all the held-out records, the total of the scores is its own.
        assert_nothing_recovered(grid, [words for words in secrets if len(words) > len(masked.weights)])


def gone_from(node, step, number):
    """A meddler. That node's replies come too late, from its `number`th of that step onwards."""
    seen = Counter()

    def meddle(name, reply):
        seen[name, step_of(reply)] += 1
        return name != node or seen[node, step] < number

    return meddle


def test_a_reply_that_comes_after_its_node_was_given_up_on_opens_nothing(stays, secrets):
    late = list(stays.nodes)[2]
    state, grid = train_stays(stays, gone_from(late, "hand_over", 1))
    assert all(done.counted and late in done.absent for done in state.run.rounds)
    assert [step_of(reply) for name, reply in grid.received if name == late][:2] == ["describe", "hand_over"]
    assert_nothing_recovered(grid, secrets)


def test_that_attack_would_work_if_the_first_seal_were_given_up(stays, secrets, monkeypatch):
    monkeypatch.setattr(masks.Masker, "seal", bytes(32))
    _, grid = train_stays(stays, gone_from(list(stays.nodes)[2], "hand_over", 1))
    with pytest.raises(AssertionError):
        assert_nothing_recovered(grid, secrets)


@pytest.mark.parametrize(
    ("step", "number", "counted"),
    [
        ("train", 2, [True, True, True]),
        ("hand_over", 3, [True, False, True]),
        ("unseal", 3, [True, True, True]),
    ],
)
def test_a_node_that_drops_out_costs_at_most_its_round(stays, step, number, counted):
    first = next(iter(stays.nodes))
    state, _ = train_stays(stays, gone_from(first, step, number), rounds=3)
    assert [done.counted for done in state.run.rounds] == counted
    assert first not in state.run.rounds[-1].nodes
    assert state.run.has_quorum_of_scores


def test_severity_weights_are_those_of_the_nodes_that_answered(stays):
    first = next(iter(stays.nodes))
    masked, unmasked = (
        train_stays(stays, gone_from(first, "train", 2), masked=on)[0] for on in (True, False)
    )
    assert np.array_equal(masked.weights, unmasked.weights)


def test_two_nodes_never_hand_over(stays):
    two = list(stays.nodes)[:2]
    with pytest.raises(MibesError, match="masks need 3 nodes"):
        train_stays(stays, lambda name, reply: name in two)


def test_no_mask_is_used_twice_even_when_a_round_is_run_again(stays, monkeypatch, tmp_path):
    uses = Counter()
    apply = masks._apply

    def spy(words, seed, operation):
        uses[seed, operation] += 1
        apply(words, seed, operation)

    monkeypatch.setattr(masks, "_apply", spy)
    homes = live_homes(stays.nodes)
    train_stays(
        stays,
        homes=homes,
        on_round=lambda state: write_checkpoint(tmp_path / str(len(state.run.rounds)), state),
    )
    in_one_run = len(uses)
    train_stays(stays, homes=homes, resume=read_checkpoint(tmp_path / "1"))
    assert len(uses) > in_one_run > 0
    assert set(uses.values()) == {1}


@pytest.mark.parametrize(("value", "words"), [(np.nan, "NaN"), (1e12, "too large")])
def test_a_node_names_its_own_bad_values_and_the_others_carry_on(stays, monkeypatch, value, words):
    faulty = list(stays.nodes)[1]

    def train_badly(request):
        return answers.train(request) | (
            {"loss": np.array([value])} if request.config["node"] == faulty else {}
        )

    monkeypatch.setitem(answers.QUESTIONS, "train", train_badly)
    state, _ = train_stays(stays)
    assert all(done.counted and words in done.refused[faulty] for done in state.run.rounds)


@pytest.mark.parametrize(("place", "words"), [(-1, "masks that do not cancel"), (5, "the total was refused")])
def test_the_server_checks_the_total(stays, place, words):
    seen = Counter()

    def spoil_round_two(name, reply):
        seen[name, step_of(reply)] += 1
        if name == min(stays.nodes) and step_of(reply) == "hand_over" and seen[name, "hand_over"] == 3:
            spoilt = words_of(reply).copy()
            spoilt[place] += 2**40
            reply.content["sums"]["words"] = Array(spoilt)

    state, _ = train_stays(stays, spoil_round_two)
    assert [done.counted for done in state.run.rounds] == [True, False]
    assert words in state.run.rounds[1].failure


def test_a_node_with_an_old_kit_or_no_keys_is_named(stays):
    odd = list(stays.nodes)[3]
    for keyring, words in ((live_homes(stays.nodes)[odd].keyring, "other mask keys"), (None, "no mask keys")):
        homes = live_homes(stays.nodes)
        homes[odd] = replace(homes[odd], keyring=keyring)
        done = train_stays(stays, homes=homes)[0].run.rounds[-1]
        assert done.counted
        assert words in done.refused[odd]


def test_a_node_that_needs_masks_answers_no_other_way(stays):
    with pytest.raises(MibesError, match="answers only under masks"):
        train_stays(stays, homes=live_homes(stays.nodes, needs_masks=True), masked=False)


class Bench:
    """Four nodes that have each kept an answer, for a server that lies."""

    def __init__(self):
        self.sums = {"gram": np.arange(64.0)}
        self.nodes = {name: Handover(home, "vitals") for name, home in live_homes(FOUR).items()}
        answer = Answer(self.sums, 1, 0, {}, {"training": 2})
        self.members = {
            name: Member(node=name, offer=node.keep(answer)["offer"], weight=0.25, people=answer.people)
            for name, node in self.nodes.items()
        }

    def hand_over(self, node, crowd):
        return self.nodes[node].hand_over(Crowd(members=[self.members[name] for name in crowd]))


@pytest.mark.parametrize("crowd", ["AB", "AAB", "BCD", "ABX"])
def test_a_node_refuses_a_crowd_that_would_not_hide_it(crowd):
    bench = Bench()
    bench.members["X"] = bench.members["C"].model_copy(update={"node": "X"})
    with pytest.raises(Rejected):
        bench.hand_over("A", crowd)


def test_a_node_hands_over_once_and_checks_what_is_said_of_it():
    bench = Bench()
    bench.hand_over("A", "ABCD")
    with pytest.raises(Rejected, match="handed over already"):
        bench.hand_over("A", "ABC")
    bench.members["B"].people = {"training": 5}
    with pytest.raises(Rejected, match="misstates"):
        bench.hand_over("B", "ABCD")


def test_masks_cancel_only_if_all_were_told_of_the_same_crowd():
    def total(crowds):
        bench = Bench()
        words = np.sum([bench.hand_over(node, crowd) for node, crowd in crowds.items()], axis=0)
        opened = masks.opened(words, bytes.fromhex(bench.nodes["A"].unseal()["seal"]))
        return np.array_equal(opened, pack({"gram": 3 * bench.sums["gram"]}))

    assert total({"A": "ABC", "B": "ABC", "C": "ABC"})
    with pytest.raises(Rejected, match="do not cancel"):
        total({"A": "ABC", "B": "ABC", "C": "ACB"})
