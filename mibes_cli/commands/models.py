"""List a site's released models, and choose the ones that it uses."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option, Typer

from mibes.core.errors import MibesError
from mibes.core.registry import working_entries
from mibes_cli.commands.options import LaterSite, SiteOption, TaskArgument

if TYPE_CHECKING:
    from mibes.core.layout import Layout
    from mibes.learning.release.releases import Releases

app = Typer()
models = Typer()
app.add_typer(models, name="models")


@models.callback(invoke_without_command=True)
def list_models(context: Context, site: SiteOption = Path()) -> None:
    """List the released models. Run it on the server."""
    from mibes.site import load_site

    context.obj = site
    if context.invoked_subcommand:
        return
    layout = load_site(site).layout
    lines = [line for task in working_entries() for line in _listing(_releases(site, task), layout)]
    print(*lines or ["No model has been released."], sep="\n")


def _listing(releases: "Releases", layout: "Layout") -> Iterator[str]:
    from mibes.learning.privacy.private_scoring import nodes_scoring
    from mibes.learning.release.released_model import Model

    for number, path in releases.versions().items():
        model = Model(path)
        about = model.about
        metric = nodes_scoring(model.plan).headline
        trained = f"{datetime.fromtimestamp(about['trained_ms'] / 1000):%Y-%m-%d %H:%M}"
        scores = {metric: about["metrics"].get(metric), "rule": about["rule"].get(metric)}
        parts = [
            f"{releases.task:7}{number:3}",
            trained,
            ", ".join(f"{name} {score:.3f}" for name, score in scores.items() if score is not None),
        ]
        if model.plan.settings.epsilon:
            parts.append(f"epsilon {model.plan.settings.epsilon:g}")
        if about["simulated"]:
            parts.append("simulated")
        if number in releases.rolled_back():
            parts.append("rolled back")
        if number != releases.in_use():
            yield "  ".join(parts)
        elif misfit := model.adapt(releases.task, layout):
            yield "  ".join([*parts, f"CANNOT BE USED, as {misfit}"])
        else:
            yield "  ".join([*parts, "IN USE"])
            yield from (f"{'':12}{notice}" for notice in model.notices)


@models.command()
def rollback(
    context: Context,
    task: TaskArgument = "room",
    to: Annotated[int | None, Option(metavar="VERSION", help="The default is the one before.")] = None,
    site: LaterSite = None,
) -> None:
    """Go back to an earlier model or, before the first, to the rule."""
    to = _releases(site or context.obj, task).roll_back(to)
    print(f"{task} now uses {f'version {to}' if to else 'no model'}.")


@models.command()
def add(context: Context, folder: Annotated[Path, Argument(metavar="DIR")], site: LaterSite = None) -> None:
    """Release a model from `mibes train --data`, on your own judgement."""
    from mibes.learning.release.released_model import Model
    from mibes.site import load_site

    model = Model(folder)
    loaded = load_site(site or context.obj)
    if misfit := model.adapt(model.plan.task, loaded.layout):
        raise MibesError(f"{folder}: cannot be used at this site, as {misfit}.")
    if model.about["simulated"] and not loaded.file.simulated:
        raise MibesError(
            f"{folder}: was trained on simulated data, and this site does not say `simulated = true`."
        )
    number = _releases(loaded.root, model.plan.task).add(model.contents)
    print(f"{model.plan.task} now uses version {number}.", *model.notices)


@models.command()
def simulate(
    context: Context, tasks: Annotated[list[str], Argument(metavar="TASK...")], site: LaterSite = None
) -> None:
    """On a simulated site, release a quickly trained model for each of these tasks that has none."""
    from mibes.site import load_site
    from mibes_cli.demo.quick_models import quick_models

    loaded = load_site(site or context.obj)
    if not loaded.file.simulated:
        raise MibesError("Models of simulated data belong in a site that says `simulated = true`.")
    lacking = [task for task in tasks if not _releases(loaded.root, task).versions()]
    for task, contents in quick_models(lacking, seed=42).items():
        print(f"{task} now uses version {_releases(loaded.root, task).add(contents)}.")


def _releases(site: Path, task: str) -> "Releases":
    from mibes.learning.release.releases import Releases
    from mibes.site import load_site

    loaded = load_site(site)
    if loaded.file.kit not in (None, "server"):
        raise MibesError("Models are released on the server. Run this there.")
    return Releases(loaded, task)
