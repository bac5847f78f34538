"""What noise costs on real ICU stays, and what masks cost a node.

Usage: python benchmarks/privacy.py STAYS
"""

import sys
import time
from pathlib import Path
from statistics import fmean

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from rigs.common import finish, target

from mibes.core.layout import MAX_NODES
from mibes.learning.lookup import get_task, make_settings
from mibes.learning.messages.packing import pack, weighted
from mibes.learning.plan import Plan
from mibes.privacy.keyring import Keyring
from mibes.privacy.masks import Crowd, Masker, Member, offer_of
from mibes.tasks.vitals.usual_scale import usual_scale
from mibes.training.local_round import train_locally
from mibes.training.network import Network
from mibes_lab.federation import baselines

AUROC_BY_EPSILON = {3: 0.78, 1: 0.75}
REPEATS = 3  # as no seed fixes the noise
task = get_task("vitals")


def masking_s(move: np.ndarray) -> float:
    keys = {f"node-{number}": X25519PrivateKey.generate() for number in range(MAX_NODES)}
    offers = {node: X25519PrivateKey.generate() for node in keys}
    crowd = Crowd(
        members=[Member(node=node, offer=offer_of(offers[node]), weight=0.1, people={}) for node in keys]
    )
    keyring = Keyring("node-0", keys["node-0"], {node: key.public_key() for node, key in keys.items()})
    started_s = time.perf_counter()
    Masker(keyring, offers["node-0"], crowd).masked(pack(weighted({"move": move}, 0.1)))
    return time.perf_counter() - started_s


def main(stays: Path) -> None:
    dataset = task.read([stays])
    wide = Plan(
        "vitals",
        dataset.layout,
        make_settings("vitals", {"hidden": 2048, "width": 96}),
        usual_scale(labs=True),
    )
    network = Network(wide)
    examples = task.examples(next(iter(dataset.nodes.values())), wide)
    started_s = time.perf_counter()
    options = {
        "server_round": 1,
        "proximal_mu": 0.02,
        "centre": network.weights,
        "rng": np.random.default_rng(0),
    }
    train_locally(network, examples.select(examples.trainable), wide, **options)
    training_s = time.perf_counter() - started_s
    masks_s = masking_s(network.weights)
    print(f"Masking {len(network.weights):,} values for {MAX_NODES} nodes takes {masks_s:.2f} s")
    target(f"  against the {training_s:.2f} s of training them for a round", masks_s / training_s, at_most=1)

    for epsilon, least in AUROC_BY_EPSILON.items():
        plan = Plan("vitals", dataset.layout, make_settings("vitals", {"epsilon": epsilon}))
        test = baselines.held_out_examples(dataset, plan)
        scores = []
        for _ in range(REPEATS):
            logits = baselines.logits_of(baselines.run_in_process(dataset.nodes, plan), test)
            scores.append(task.scoring.metrics(task.scoring.tally(test, logits, plan), plan))
        aurocs = [each["auroc"] for each in scores]
        print(f"ε = {epsilon}: AUROC", *(f"{auroc:.3f}" for auroc in aurocs), end="; ")
        print(f"mean utility {fmean(each['utility'] for each in scores):.3f}")
        target("  the lowest", min(aurocs), at_least=least)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    finish()
