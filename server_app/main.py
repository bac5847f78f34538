"""The ServerApp: one run over the site's registered nodes."""

import tomllib
from pathlib import Path
from typing import Any

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from mibes.errors import MibesError
from mibes.plan import Plan
from mibes.site import load_site
from mibes.tasks import make_settings
from server_app.outputs import recorded_run, release, save_checkpoint
from server_app.rounds import State, federate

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

    def on_round(state: State) -> None:
        save_checkpoint(out, state)
        state.run.save(site.models(plan.task), out)
        latest = state.run.rounds[-1]
        print(
            f"Round {latest.number}: {'counted' if latest.counted else 'below quorum'}",
            *latest.remarks(),
            sep="; ",
        )

    with recorded_run(plan, site.models(plan.task), out, simulated=site.file.simulated) as run:
        release(federate(grid, plan, site.layout.nodes, run, on_round), out, site.models(plan.task))
    print(f"Scores on held-back data: {run.metrics or 'none'}. The model and run.json are in {out}")
