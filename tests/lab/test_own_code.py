"""The Python tutorial as it is printed, and a researcher's code by name and on a live federation."""

import ast
import json
import re
import shlex
import subprocess
import sys

import pandas as pd
import pytest
from helpers import ROOT, cli
from torch import nn

import mibes_lab
from mibes.learning.lookup import make_settings, read_dataset
from mibes.learning.release.released_model import Model
from mibes.learning.release.run_record import load_run
from mibes.learning.simulator import SimulationOptions, get_simulator
from mibes.tasks.radio.simulation.walks import simulate_walks, write_recording
from mibes_lab.api import _named
from mibes_lab.federation.baselines import run_in_process

TUTORIAL = (ROOT / "docs/python.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", TUTORIAL, re.DOTALL)


def write_module(folder):
    folder.mkdir(exist_ok=True)
    (folder / "mine.py").write_text("import mibes_lab\n" + blocks("python")[1])


@pytest.fixture(scope="module")
def stays(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "stays.csv"
    get_simulator("table").write(path, SimulationOptions(people=900))
    return path


@pytest.mark.slow
def test_the_tutorial_runs_as_a_script_of_under_forty_lines(tmp_path):
    code = "".join(blocks("python"))
    assert len([line for line in code.splitlines() if line]) < 40
    (tmp_path / "tutorial.py").write_text(code)
    cli(*shlex.split(blocks("sh")[0])[1:], cwd=tmp_path)
    printed = subprocess.check_output([sys.executable, "tutorial.py"], cwd=tmp_path, text=True)
    verdict = ast.literal_eval(printed.splitlines()[-1])
    assert (verdict["name"], verdict["against"]) == ("mine", "FedAdam")
    assert verdict["low"] < verdict["difference"] < verdict["high"]

    result = json.loads((tmp_path / "out/study/result.json").read_text())
    assert result["methods"]["mine"]["auroc"] > 0.8
    assert result["spreads"]["mine"]["auroc"] > 0
    assert (tmp_path / "out/study/figures/rounds.pdf").read_bytes().startswith(b"%PDF")
    assert r"\toprule" in (tmp_path / "out/study/tables/pairs.tex").read_text()

    write_module(tmp_path)
    cli(*shlex.split(blocks("text")[0])[1:], "--rounds", 2, cwd=tmp_path)
    assert Model(tmp_path / "out/table").plan.settings.network == "mine:narrow"


@pytest.mark.slow
def test_hospitals_train_live_on_their_own_files_with_a_researchers_code(ward, stays, tmp_path):
    ward.change(tasks=["table"], zones={name: {"nodes": ["Main"]} for name in ("North", "South", "East")})
    ward.keep_only_zones("North", "South", "East")
    cli("init", ward.root)
    write_module(ward.root / "code")
    table = pd.read_csv(stays).query("site != 'West'")
    (ward.root / "tables").mkdir()
    for name, own in table.groupby("site"):
        own.drop(columns="site").to_csv(ward.root / f"tables/{name}.Main.csv", index=False)
    ward.start("server")
    ward.start("node")
    own_code = ("--strategy", "mine:RootOfSevere", "--set", "network=mine:narrow")
    columns = ("--set", "group_column=patient", "--set", "severe_class=died")
    cli("train", "table", "--site", ward.root, "--rounds", 3, "--out", tmp_path / "run", *own_code, *columns)

    run = load_run(tmp_path / "run")
    nodes = run.rounds[-1].nodes.values()
    roots = [(node.severe + 1) ** 0.5 for node in nodes]
    assert run.masked
    assert [node.weight for node in nodes] == pytest.approx([root / sum(roots) for root in roots])
    assert run.metrics["auroc"] > 0.75
    assert set(mibes_lab.predict(tmp_path / "run", table)["prediction"]) == {"died", "survived"}


class Lopsided(mibes_lab.Strategy):
    def weights(self, nodes):
        return [-1] * len(nodes)


class Short(mibes_lab.Strategy):
    def step(self, model, move, memory, server_round):
        return model[1:]


class Misspelt(mibes_lab.Strategy):
    def weight(self, nodes):
        return [1] * len(nodes)


@pytest.mark.parametrize(
    ("own", "words"),
    [
        ({"strategy": Misspelt}, "neither `weights` nor `step`"),
        ({"network": nn.Sequential(nn.Linear(8, 1), nn.Sigmoid())}, "Leave out its last layer"),
        ({"strategy": Lopsided}, "a weight of 0 or more"),
        ({"strategy": Short()}, "finite weights"),
        ({"strategy": dict}, "subclass of mibes_lab.Strategy"),
        ({"strategy": "nowhere:Thing"}, "cannot be loaded"),
        ({"network": nn.Linear(2, 1)}, "turns 8 inputs into 1 logits"),
        ({"network": nn.ReLU}, "counts of inputs and of outputs"),
    ],
)
def test_code_that_does_not_fit_is_refused_with_what_is_wanted(stays, own, words):
    settings = make_settings("table", _named(own) | {"rounds": 1, "steps": 1})
    dataset = read_dataset("table", [stays], settings)
    with pytest.raises(mibes_lab.MibesError, match=words):
        run_in_process(dataset.nodes, dataset.plan("table", settings, None))


@pytest.mark.slow
def test_frames_give_what_their_files_do(room_model, tmp_path):
    write_recording(tmp_path, simulate_walks(seed=9, walks=1, minutes=1))
    frames = {path.stem: pd.read_csv(path) for path in tmp_path.glob("*.csv")}
    answers = mibes_lab.predict(room_model, frames)
    assert len(answers) > 50
    pd.testing.assert_frame_equal(answers, mibes_lab.predict(room_model, tmp_path))
