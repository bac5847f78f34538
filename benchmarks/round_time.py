"""A live round against a tutorial-style Flower app, on the same SuperLink, nodes, model and data."""

import json
import tempfile
from pathlib import Path
from statistics import fmean

import tomli_w
from flwr.cli.build import build_fab_from_files
from rigs.common import finish, target

from mibes.tasks.radio.simulation.walks import as_recording, simulate_walks
from mibes_cli.demo.local_ward import local_ward
from mibes_cli.flower.control_api import Control
from mibes_cli.flower.train_on_site import train_live

ROUNDS = 5
COMPONENTS = {"serverapp": "tutorial_app:server", "clientapp": "tutorial_app:client"}
PROJECT = {
    "project": {"name": "tutorial", "version": "1.0.0"},
    "tool": {
        "flwr": {"app": {"publisher": "mibes", "components": COMPONENTS, "config": {"plan": "", "out": ""}}}
    },
}


def main(out: Path) -> None:
    source = Path(__file__).parent / "rigs" / "tutorial_app.py"
    fab, _ = build_fab_from_files({"pyproject.toml": tomli_w.dumps(PROJECT).encode(), source.name: source})
    with local_ward(as_recording(simulate_walks(42)), out) as (site, _, children), Control(site) as control:
        changes = {"rounds": ROUNDS, "network": "mlp"}
        run = train_live(site, "room", out, changes, ["walk-6"], lambda _: children.check())
        run_id = control.start(fab, {"plan": json.dumps(run.plan), "out": str(out / "tutorial.json")})
        children.wait_until(lambda: control.ending(run_id), "the tutorial app", timeout_s=900)
    tutorial = json.loads((out / "tutorial.json").read_text())
    if tutorial["scored"] != ROUNDS or not all(len(done.nodes) == 3 for done in run.rounds):
        raise SystemExit("A round failed, so the times mean nothing.")
    ours_s, theirs_s = fmean(done.seconds for done in run.rounds), tutorial["seconds"] / ROUNDS
    print(f"Seconds a round: MIBES {ours_s:.1f}, tutorial-style {theirs_s:.1f}")
    target("Ratio", ours_s / theirs_s, at_most=0.65)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
    finish()
