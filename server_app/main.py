"""The ServerApp: one run over the site's registered nodes."""

import time
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from mibes.core.errors import MibesError
from mibes.learning.lookup import make_settings
from mibes.learning.plan import Plan
from mibes.site import load_site
from server_app.checkpoints import (
    read_checkpoint,
    recorded_run,
    save_checkpoint,
    save_model,
    write_checkpoint,
)
from server_app.releases import Releases, starting_point
from server_app.rounds import State, federate

RESUMABLE_S = 2 * 86400

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    config: dict[str, Any] = context.run_config
    if not config["site"]:
        raise MibesError("""Name the site by its absolute path: flwr run . -c 'site="/srv/ward"'.""")
    site = load_site(Path(config["site"]))
    changes = tomllib.loads(f"settings = {{{config['settings']}}}")["settings"]
    if config["rounds"]:
        changes["rounds"] = config["rounds"]
    hold_out = tuple(tomllib.loads(f"groups = [{config['hold-out']}]")["groups"])
    plan = Plan(
        config["task"], site.layout, make_settings(config["task"], changes), hold_out=hold_out or None
    )
    out = Path(config["out"] or site.new_run(plan.task))

    releases, unfinished = Releases(site, plan.task), site.state / "runs" / f"{plan.task}.unfinished"

    def on_round(state: State) -> None:
        save_checkpoint(out, state)
        write_checkpoint(unfinished, state)
        state.run.save(site.models(plan.task), out)
        latest = state.run.rounds[-1]
        print(
            f"Round {latest.number}: {'counted' if latest.counted else 'below quorum'}",
            *latest.remarks(),
            sep="; ",
        )

    releases.folder.mkdir(parents=True, exist_ok=True)
    with recorded_run(plan, site.models(plan.task), out, simulated=site.file.simulated) as run:
        rival = releases.rival(plan)
        plan, start = starting_point(plan, rival)
        resume = _resumable(unfinished, plan)
        state = federate(
            grid, plan, site.layout.nodes, run, on_round, resume=resume, in_use=rival, start=start
        )
        run.release = releases.consider(save_model(state, out), run)
        unfinished.unlink(missing_ok=True)
    print(f"{run.release} The model and run.json are in {out}")


def _resumable(path: Path, plan: Plan[Any]) -> State | None:
    """The last checkpoint of a recent run of the same plan that did not end."""
    if not path.exists() or time.time() - path.stat().st_mtime > RESUMABLE_S:
        return None
    state = read_checkpoint(path)
    same = replace(state.plan, scale=None, repeats=None).as_dict() == plan.as_dict()
    return state if same and any(done.counted for done in state.run.rounds) else None
