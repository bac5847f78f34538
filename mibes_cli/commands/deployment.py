"""Put a site on real machines, and check them."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from mibes.core.errors import MibesError
from mibes_cli.commands.options import SiteOption

app = Typer()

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
    wheels: Annotated[
        Path | None,
        Option(metavar="DIR", help="From `mibes wheels`. The kits then install with no internet."),
    ] = None,
) -> None:
    """Write a kit for the server, the bridge and each node. Existing keys are kept."""
    from mibes.site import load_site
    from mibes_cli.provisioning import kits

    loaded = load_site(site)
    if add_zone:
        loaded = kits.add_zone(loaded, add_zone, room or [], anchor)
    if revoke:
        kits.revoke(loaded, revoke)
    print(*kits.provision(loaded, out or loaded.root / "kits", renew=renew, wheels=wheels), sep="\n")
    print("Copy each kit to its machine, and run its install.sh there.")
    if revoke:
        print("The stolen key and password work until the server's and the bridge's kits are installed.")
        print("Every other node needs its new kit too, before it can mask its sums with the new Pi.")
    if not (loaded.file.server.host and loaded.file.bridge.host):
        print("These kits are for one machine. For several, set `host` under [server] and [bridge].")


@app.command("wheels")
def download_wheels(
    folder: Annotated[Path, Argument(metavar="DIR")],
    site: SiteOption = Path(),
    machine: Annotated[str, Option(help="What `uname -m` says on the ward's computers.")] = "aarch64",
    python: Annotated[str, Option(help="3.11 for Raspberry Pi OS 12, and 3.13 for 13.")] = "3.11",
) -> None:
    """Download what the kits need, for a ward with no internet."""
    from mibes.site import load_site
    from mibes_cli.provisioning import wheelhouse

    wheelhouse.download_wheels(load_site(site), folder, machine, python)
    print(f"Now run `mibes provision {site} --wheels {folder}`.")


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
