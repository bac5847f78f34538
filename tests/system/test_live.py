"""Real Flower processes: a SuperLink, SuperNodes, TLS and node keys."""

import json
import os
import shutil
import signal
import subprocess
import uuid
from pathlib import Path

import numpy as np
import pytest
from helpers import BIN, ROOT, cli, eventually, marked_processes
from safetensors.numpy import load_file

from mibes.learning.lookup import make_settings
from mibes.learning.plan import Plan
from mibes.learning.release.run_record import load_run
from mibes.site import load_site
from mibes.tasks.radio.examples import as_dataset as radio_dataset
from mibes.tasks.radio.simulation.buildings import WARD_WITH_EXIT
from mibes.tasks.radio.simulation.walks import as_recording, simulate_walks
from mibes_cli.processes import Child, Children, free_port, is_listening
from mibes_lab.federation.baselines import run_in_process


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out, mark = tmp_path_factory.mktemp("demo"), uuid.uuid4().hex
    done = cli("demo", "--rounds", 3, "--out", out, "--exit", env=os.environ | {"TEST_MARK": mark}, cwd=out)
    return out, done.stdout, marked_processes(mark)


def test_the_demo_shows_its_rounds_reports_and_leaves_nothing_running(demo):
    out, printed, left = demo
    methods = json.loads((out / "result.json").read_text())["methods"]
    assert "Round  3/3: 3 nodes" in printed
    assert methods["federated"]["accuracy"] > methods["rule"]["accuracy"] + 0.1
    assert "No zone has severe examples" not in (out / "report.html").read_text()
    assert "the server saw only their totals" in printed
    assert left == []


def test_live_and_in_process_runs_give_the_same_weights(demo):
    dataset = radio_dataset(as_recording(simulate_walks(42, floor=WARD_WITH_EXIT)))
    plan = Plan("room", dataset.layout, make_settings("room", {"rounds": 3}), hold_out=("walk-6",))
    live = load_file(demo[0] / "checkpoints/round-003.safetensors")["weights"]
    np.testing.assert_allclose(live, run_in_process(dataset.nodes, plan).weights, atol=1e-4, rtol=0)


def test_a_live_run_without_masks_gives_the_same_weights(demo, tmp_path):
    root = demo[0] / "site"
    with (root / "site.toml").open("a") as file:
        file.write("[privacy]\nmasks = false\n")
    with Children(Child("mibes", role, "--site", root) for role in ("server", "node")):
        eventually(lambda: is_listening(load_site(root).file.server.port), 60)
        done = cli("train", "room", "--site", root, "--hold-out", "walk-6", "--out", tmp_path)
    assert "Nothing was masked, as the site file turns masks off." in done.stdout
    masked, unmasked = (
        load_file(out / "checkpoints/round-003.safetensors")["weights"] for out in (demo[0], tmp_path)
    )
    np.testing.assert_allclose(masked, unmasked, atol=1e-4, rtol=0)


def test_live_weights_follow_severity_and_not_size_alone(demo):
    examples, severe, weights = np.array(
        [(n.examples, n.severe, n.weight) for n in load_run(demo[0]).rounds[-1].nodes.values()]
    ).T
    raw = 0.7 * severe / examples + 0.3 * examples / examples.sum()
    assert weights == pytest.approx(raw / raw.sum())
    assert np.abs(weights - examples / examples.sum()).max() > 0.05


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_demo_leaves_nothing_running(recording, tmp_path, ending):
    mark = uuid.uuid4().hex
    command = [BIN / "mibes", "demo", "--recording", recording, "--out", tmp_path]
    with subprocess.Popen(command, env=os.environ | {"TEST_MARK": mark}) as process:
        eventually(lambda: any("flwr-serverapp" in " ".join(line) for line in marked_processes(mark)), 120)
        process.send_signal(ending)
    assert process.returncode != 0
    eventually(lambda: not marked_processes(mark), 2 if ending == signal.SIGINT else 30)


def test_plain_flower_commands_work_and_a_failed_run_fails(ward, paper_log, tmp_path):
    site, port = ward.site, ward.site.file.server.port
    proxy = {
        "https_proxy": f"http://127.0.0.1:{free_port()}",
        "no_proxy": "",
        "NO_PROXY": "",
    }  # that is not there
    ward.start("server", env=proxy)
    ward.start("bridge", "--serial", tmp_path / "tty")
    cli("replay", paper_log, "--port", tmp_path / "tty", "--speed", 0)
    eventually(lambda: is_listening(port), 60)
    failed = cli(
        "train", "room", "--site", ward.root, "--set", "join_timeout_s=1", ok=False, env=os.environ | proxy
    )
    assert "None of Zone_A, Zone_B, Zone_C connected" in failed.stderr

    env = os.environ | {"FLWR_HOME": str(site.state / "flower"), "PATH": f"{BIN}:{os.environ['PATH']}"}
    edited = shutil.copytree(ROOT, tmp_path / "edited", ignore=shutil.ignore_patterns(".*", "tests", "out"))
    with (edited / "client_app/main.py").open("a") as file:
        file.write(f"open({str(tmp_path / 'ran')!r}, 'a').write('+')\n")

    def run(settings):
        config = f"site='{ward.root}' out='{tmp_path}' task='status' rounds=1 settings='epochs=1, {settings}'"
        subprocess.run(["flwr", "run", edited, "--stream", "-c", config], env=env, check=True, timeout=300)
        return load_run(tmp_path)

    ward.children.append(
        Child(
            "flower-supernode",
            *("--superlink", f"127.0.0.1:{port}", "--root-certificates", site.secrets / "ca.crt"),
            *("--auth-supernode-private-key", site.secrets / "nodes/Zone_B.key", "--port", free_port()),
            *("--node-config", f"store='{site.store('Zone_B')}'"),
            env=env,
        )
    )
    done = run("quorum=0.3, join_timeout_s=8")
    assert (done.state, list(done.rounds[0].nodes)) == ("finished", ["Zone_B"])
    assert done.unmasked_because == "masks need 3 nodes, and only 1 had connected"
    assert done.rounds[0].nodes["Zone_B"].examples > 50

    (tmp_path / "ran").unlink()
    ward.start("node", "--name", "Zone_A", "--name", "Zone_C")
    done = run("join_timeout_s=60")
    assert (done.state, done.masked, len(done.rounds[0].nodes)) == ("finished", True, 3)
    # Three questions of three steps each. The last step goes to one node, and every node ran the edited code.
    assert len((tmp_path / "ran").read_text()) == 3 * (3 + 3 + 1)


def test_a_child_that_gives_way_lowers_its_whole_session():
    if not Path("/proc/self/autogroup").exists():
        pytest.skip("this kernel does not share the cores by session")
    with Children(Child("signal:pause") for _ in range(2)) as children:
        for child in children:
            child.give_way(5)
            assert os.getpriority(os.PRIO_PROCESS, child.pid) == 5
            assert Path(f"/proc/{child.pid}/autogroup").read_text().endswith("nice 5\n")
