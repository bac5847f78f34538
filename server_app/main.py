"""The ServerApp: one run over the site's registered nodes."""

import time
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from mibes.core.errors import MibesError
from mibes.learning import own_code
from mibes.learning.lookup import get_task, make_settings
from mibes.learning.plan import Plan
from mibes.learning.release.released_model import Model
from mibes.learning.release.releases import Releases
from mibes.site import Site, load_site
from mibes.training.export import weights_in
from server_app.checkpoints import (
    read_checkpoint,
    recorded_run,
    save_checkpoint,
    save_model,
    write_checkpoint,
)
from server_app.masking import at_site
from server_app.release_check import ReleaseCheck
from server_app.rounds import State, federate
from strategies.server_step import Vector

RESUMABLE_S = 2 * 86400
WARM_RATE_SHARE = 0.05

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    config: Mapping[str, Any] = context.run_config
    if not config["site"]:
        raise MibesError("""Name the site by its absolute path: flwr run . -c 'site="/srv/ward"'.""")
    site = load_site(Path(config["site"]))
    site.remember_building()
    own_code.look_in(site.root / own_code.FOLDER)
    plan = site_plan(site, config)
    out = Path(config["out"] or site.new_run(plan.task))
    unfinished = site.state / "runs" / f"{plan.task}.unfinished"

    def on_round(state: State) -> None:
        save_checkpoint(out, state)
        write_checkpoint(unfinished, state)
        state.run.save(site.models(plan.task), out)
        latest = state.run.rounds[-1]
        print(
            f"Round {latest.number}: {'counted' if latest.counted else 'not counted'}",
            *latest.remarks(),
            sep="; ",
        )

    releases = Releases(site, plan.task)
    releases.folder.mkdir(parents=True, exist_ok=True)
    with recorded_run(plan, site.models(plan.task), out, simulated=site.file.simulated) as run:
        check = ReleaseCheck(releases, site.layout)
        plan, start = starting_point(plan, check.in_use)
        resume = _resumable(unfinished, plan)
        state = federate(
            grid,
            plan,
            site.layout.nodes,
            run,
            on_round,
            resume=resume,
            rivals=check.rivals(),
            start=start,
            masking=partial(at_site, site),
        )
        run.release = check.consider(save_model(state, out), state.plan, run)
        unfinished.unlink(missing_ok=True)
    print(f"{run.release} The model and run.json are in {out}")


def site_plan(site: Site, config: Mapping[str, Any]) -> Plan[Any]:
    """The site's validation groups are never trained on, whichever groups a run is scored on."""
    changes = tomllib.loads(f"settings = {{{config['settings']}}}")["settings"]
    if config["rounds"]:
        changes["rounds"] = config["rounds"]
    if get_task(config["task"]).is_about_people and (
        epsilon := site.file.privacy.epsilon_for(config["task"])
    ):
        changes.setdefault("epsilon", epsilon)
    named = tomllib.loads(f"groups = [{config['hold-out']}]")["groups"]
    listed = site.file.training.validation.get(config["task"], [])
    return Plan(
        config["task"],
        site.layout,
        make_settings(config["task"], changes),
        hold_out=tuple(dict.fromkeys([*named, *listed])) or None,
        spares_standing=not listed,
    )


def starting_point(plan: Plan[Any], in_use: Model | None) -> tuple[Plan[Any], Vector | None]:
    """For a task that goes on from the model in use: that model's weights, and a plan that moves them gently."""
    task = get_task(plan.task)
    # The model in use may have learned from the same people without noise.
    if (
        in_use is None
        or not task.warm_start
        or plan.settings.epsilon
        or own_code.is_own(plan.settings.network)
    ):
        return plan, None
    gentle_rate = WARM_RATE_SHARE * plan.settings.learning_rate
    gentle = plan.with_settings(
        **task.network_sizes(in_use.plan), network=in_use.plan.settings.network, learning_rate=gentle_rate
    )
    return gentle, weights_in(in_use)


def _resumable(path: Path, plan: Plan[Any]) -> State | None:
    """The last checkpoint of a recent run of the same plan that did not end."""
    if not path.exists() or time.time() - path.stat().st_mtime > RESUMABLE_S:
        return None
    state = read_checkpoint(path)
    is_the_same = replace(state.plan, scale=None, repeats=None, facts={}).as_dict() == plan.as_dict()
    return state if is_the_same and any(done.counted for done in state.run.rounds) else None
