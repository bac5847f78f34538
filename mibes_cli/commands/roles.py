"""Make a site, and run its three roles."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from mibes.core.logs import log_in_background
from mibes_cli.commands.options import SiteOption

app = Typer()


@app.command()
def init(site: Annotated[Path, Argument(help="The folder to make.")]) -> None:
    """Write a commented site that runs as it is, with its keys and its first login."""
    from gateway_bridge.console.logins import Logins
    from mibes_cli.provisioning.new_site import init_site

    existed = (site / "site.toml").exists()
    made = init_site(site)
    print(f"{'Kept' if existed else 'Wrote'} {made.root / 'site.toml'}. Its keys are in {made.secrets}.")
    if not Logins(made).read():
        password = Logins(made).set("admin", "admin")
        print(
            f"The bridge serves the console at {made.console_url}. Sign in as admin, with the password {password}"
        )


@app.command()
def bridge(
    site: SiteOption = Path(),
    serial: Annotated[str | None, Option(metavar="PORT", help="The gateway's serial port.")] = None,
) -> None:
    """Raise alarms, serve the console, and give each zone its own records."""
    from gateway_bridge.main import run_bridge
    from mibes_cli.processes import stop_on_signals

    run_bridge(site, serial, stop_on_signals(), log_in_background())


@app.command()
def node(
    site: SiteOption = Path(),
    name: Annotated[
        list[str] | None, Option("--name", "--zone", help="The default is every node whose key is here.")
    ] = None,
    anchor_serial: Annotated[
        str | None, Option(metavar="PORT", help="Relay the anchor on this USB port.")
    ] = None,
) -> None:
    """Keep a zone's records, and train when the server asks."""
    from mibes.site.last_good import working_site
    from mibes_cli.flower.supernode import nodes_here, run_nodes
    from mibes_cli.processes import stop_on_signals

    log_in_background()
    loaded = working_site(site)
    run_nodes(loaded, nodes_here(loaded, name or []), anchor_serial, stop_on_signals())


@app.command()
def server(site: SiteOption = Path()) -> None:
    """Run Flower's SuperLink, and register the site's nodes with it."""
    from mibes.site.last_good import working_site
    from mibes_cli.flower.superlink import run_server
    from mibes_cli.processes import stop_on_signals

    log_in_background()
    run_server(working_site(site), stop_on_signals())
