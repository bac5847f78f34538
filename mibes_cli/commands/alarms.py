"""List, acknowledge and close alarms, and manage the console's logins."""

import getpass
import json
import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option, Typer

from mibes_cli.commands.options import JsonOption, LaterSite, SiteOption, moment_ms

app = Typer()
alarms, logins = Typer(), Typer(no_args_is_help=True)
app.add_typer(alarms, name="alarms")
app.add_typer(logins, name="logins", help="Say who may use the console.")

ByOption = Annotated[str, Option(metavar="NAME", help="Who is doing this. It goes in the audit log.")]


@alarms.callback(invoke_without_command=True)
def list_open(context: Context, site: SiteOption = Path(), as_json: JsonOption = False) -> None:
    """List the open alarms, whether or not the bridge runs."""
    from gateway_bridge.alarms.journal import Journal
    from mibes.site import load_site

    context.obj = site
    if context.invoked_subcommand:
        return
    with Journal(load_site(site)) as journal:
        found = journal.open_alarms()
    if as_json:
        print(json.dumps([alarm.model_dump() for alarm in found]))
    elif not found:
        print("No open alarms.")
    for alarm in [] if as_json else found:
        where = "" if alarm.kind == "fault" else f" Now in {alarm.whereabouts}."
        raised = datetime.fromtimestamp(alarm.raised_ms / 1000)
        print(f"{alarm.id:>5}  {raised:%d %b %H:%M:%S}  {alarm.kind:7}{alarm.state:14}{alarm.text}{where}")


@alarms.command("ack", hidden=True)
@alarms.command()
def acknowledge(context: Context, alarm: int, by: ByOption, site: LaterSite = None) -> None:
    """Say that someone is on the way. The alarm stays open."""
    _act(site or context.obj, alarm=alarm, by=by)
    print(f"Alarm {alarm} is acknowledged.")


@alarms.command()
def close(
    context: Context,
    alarm: int,
    by: ByOption,
    outcome: Annotated[str, Option(help="real, false or test.")],
    room: Annotated[str | None, Option(help="Where the resident was found. It becomes a label.")] = None,
    note: str = "",
    site: LaterSite = None,
) -> None:
    """Close an alarm, with its outcome."""
    _act(site or context.obj, alarm=alarm, by=by, outcome=outcome.lower(), room=room, note=note)
    print(f"Alarm {alarm} is closed.")


@alarms.command()
def missed_fall(
    context: Context,
    tag: Annotated[int, Option(min=0, max=65535)],
    at: Annotated[str, Option(metavar="TIME", help="To within 5 minutes, such as 2026-01-31T14:05.")],
    by: ByOption,
    note: str = "",
    site: LaterSite = None,
) -> None:
    """Record a fall that raised no alarm, so that the next training learns from it."""
    from gateway_bridge.alarms.actions import MissedFall
    from gateway_bridge.main import act_on_alarm
    from mibes.site import load_site

    loaded = load_site(site or context.obj)
    fall = MissedFall.near(loaded, tag, moment_ms(at), by, note)
    act_on_alarm(loaded, fall)
    print(f"Recorded as a fall: {fall.words}.")


@alarms.command()
def export(context: Context, site: LaterSite = None) -> None:
    """Print the audit log as CSV."""
    from gateway_bridge.alarms.journal import Journal
    from mibes.site import load_site

    with Journal(load_site(site or context.obj)) as journal:
        journal.export(sys.stdout)


def _act(site: Path, **fields: Any) -> None:
    from gateway_bridge.alarms.actions import Request
    from gateway_bridge.main import act_on_alarm
    from mibes.site import load_site

    act_on_alarm(load_site(site), Request(**fields))


@logins.command("set")
def set_login(
    name: str,
    site: SiteOption = Path(),
    role: Annotated[str | None, Option(help="staff, the default for a new login, or admin.")] = None,
    ask: Annotated[bool, Option("--ask", help="Type a password, instead of having one made.")] = False,
) -> None:
    """Add a login, or give one a new password and sign it out everywhere."""
    from gateway_bridge.console.logins import Logins
    from mibes.site import load_site

    password = Logins(load_site(site)).set(name, role, getpass.getpass() if ask else None)
    print(f"{name} can now sign in" + ("." if ask else f" with the password {password}"))


@logins.command()
def remove(name: str, site: SiteOption = Path()) -> None:
    """Remove a login, and sign it out everywhere."""
    from gateway_bridge.console.logins import Logins
    from mibes.site import load_site

    Logins(load_site(site)).remove(name)


@logins.command("list")
def list_logins(site: SiteOption = Path()) -> None:
    """Show each login's role."""
    from gateway_bridge.console.logins import Logins
    from mibes.site import load_site

    for login in Logins(load_site(site)).read().values():
        print(f"{login.role:7}{login.name}")
