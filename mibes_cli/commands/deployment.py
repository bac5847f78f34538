"""Put a site on real machines, check them, and choose the models that they use."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option, Typer

from mibes.core.errors import MibesError
from mibes_cli.commands.options import LaterSite, SiteOption, TaskArgument

if TYPE_CHECKING:
    from server_app.releases import Releases

app, models = Typer(), Typer()
app.add_typer(models, name="models")

SiteArgument = Annotated[Path, Argument(metavar="SITE")]


@app.command()
def provision(
    site: SiteArgument,
    out: Annotated[Path | None, Option(metavar="DIR", help="The default is SITE/kits.")] = None,
    add_zone: Annotated[str | None, Option(metavar="ZONE", help="Add a zone to the site file first.")] = None,
    room: Annotated[list[str] | None, Option(help="A room of the new zone. May be repeated.")] = None,
    anchor: Annotated[str | None, Option(help="The name of the new zone's anchor.")] = None,
    revoke: Annotated[
        str | None, Option(metavar="NODE", help="Replace a stolen node's key and password.")
    ] = None,
    renew: Annotated[bool, Option("--renew", help="Issue new certificates.")] = False,
) -> None:
    """Write a kit for the server, the bridge and each node. Existing keys are kept."""
    from mibes.site import load_site
    from mibes_cli.provisioning import kits

    loaded = load_site(site)
    if add_zone:
        loaded = kits.add_zone(loaded, add_zone, room or [], anchor)
    if revoke:
        kits.revoke(loaded, revoke)
    print(*kits.provision(loaded, out or loaded.root / "kits", renew=renew), sep="\n")
    print("Copy each kit to its machine, and run its install.sh there.")
    if revoke:
        print("The stolen key and password work until the server's and the bridge's kits are installed.")
    if not (loaded.file.server.host and loaded.file.bridge.host):
        print("These kits are for one machine. For several, set `host` under [server] and [bridge].")


@app.command()
def doctor(site: SiteArgument) -> None:
    """Check a site or a kit on this machine, and say how to mend what is wrong."""
    from mibes.site.last_good import working_site
    from mibes_cli.doctor import examine

    failed = set()
    for level, subject, text in examine(working_site(site)):
        print(f"{level:6}{subject:14}{text}", flush=True)
        failed |= {subject} if level == "FAIL" else set()
    if failed:
        raise MibesError(f"These need attention: {', '.join(sorted(failed))}.")


@models.callback(invoke_without_command=True)
def list_models(context: Context, site: SiteOption = Path()) -> None:
    """List the released models. Run it on the server."""
    from mibes.learning.lookup import TASKS, get_task
    from mibes.learning.released_model import Model

    context.obj = site
    if context.invoked_subcommand:
        return
    lines = []
    for task in TASKS:
        releases, metric = _releases(site, task), get_task(task).headline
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
    from mibes.learning.lookup import get_task
    from mibes.learning.released_model import Model
    from mibes.site import load_site

    model, loaded = Model(folder), load_site(site or context.obj)
    if not get_task(model.plan.task).suits(model.plan.layout, loaded.layout):
        raise MibesError(f"{folder}: was trained for other anchors, rooms or doors than this site's.")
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
