"""List a site's released models, and choose the ones that it uses."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option, Typer

from mibes.core.errors import MibesError
from mibes.core.registry import working_entries
from mibes_cli.commands.options import LaterSite, SiteOption, TaskArgument

if TYPE_CHECKING:
    from server_app.releases import Releases

app = Typer()
models = Typer()
app.add_typer(models, name="models")


@models.callback(invoke_without_command=True)
def list_models(context: Context, site: SiteOption = Path()) -> None:
    """List the released models. Run it on the server."""
    from mibes.learning.lookup import get_task
    from mibes.learning.released_model import Model

    context.obj = site
    if context.invoked_subcommand:
        return
    lines = []
    for task in working_entries():
        releases, metric = _releases(site, task), get_task(task).scoring.headline
        in_use = releases.in_use()
        for number, path in releases.versions().items():
            about = Model(path).about
            scores = ", ".join(
                f"{name} {about[key][metric]:.3f}"
                for name, key in ((metric, "metrics"), ("rule", "rule"))
                if metric in about[key]
            )
            marks = ["simulated"] * about["simulated"] + ["IN USE"] * (number == in_use)
            trained = f"{datetime.fromtimestamp(about['trained_ms'] / 1000):%Y-%m-%d %H:%M}"
            lines.append("  ".join([f"{task:7}{number:3}", trained, scores, *marks]))
    print(*lines or ["No model has been released."], sep="\n")


@models.command()
def rollback(
    context: Context,
    task: TaskArgument = "room",
    to: Annotated[int | None, Option(metavar="VERSION", help="The default is the one before.")] = None,
    site: LaterSite = None,
) -> None:
    """Go back to an earlier model or, before the first, to the rule."""
    releases = _releases(site or context.obj, task)
    if to is None:
        to = releases.roll_back()
    else:
        releases.use(to)
    print(f"{task} now uses {f'version {to}' if to else 'no model'}.")


@models.command()
def add(context: Context, folder: Annotated[Path, Argument(metavar="DIR")], site: LaterSite = None) -> None:
    """Release a model from `mibes train --data`, on your own judgement."""
    from mibes.learning.released_model import Model
    from mibes.site import load_site

    model, loaded = Model(folder), load_site(site or context.obj)
    if misfit := model.misfit(model.plan.task, loaded.layout):
        raise MibesError(f"{folder}: cannot be used at this site, as {misfit}.")
    if model.about["simulated"] and not loaded.file.simulated:
        raise MibesError(
            f"{folder}: was trained on simulated data, and this site does not say `simulated = true`."
        )
    print(
        f"{model.plan.task} now uses version {_releases(loaded.root, model.plan.task).add(model.contents)}."
    )


def _releases(site: Path, task: str) -> "Releases":
    from mibes.site import load_site
    from server_app.releases import Releases

    loaded = load_site(site)
    if loaded.file.kit not in (None, "server"):
        raise MibesError("Models are released on the server. Run this there.")
    return Releases(loaded, task)
