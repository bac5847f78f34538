"""List and answer alarms. Every command here works whether or not the bridge runs."""

import json
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option, Typer

from mibes.core.registry import working_entries
from mibes_cli.commands.options import JsonOption, LaterSite, SiteOption, moment_ms

if TYPE_CHECKING:
    from gateway_bridge.alarms.actions import Action
    from mibes.site import Site

app = Typer()
alarms = Typer()
app.add_typer(alarms, name="alarms")

ByOption = Annotated[str, Option(metavar="NAME", help="Who is doing this. It goes in the audit log.")]
RoomOption = Annotated[str | None, Option(help="Where the resident was found. It becomes a label.")]
VersionOption = Annotated[
    int | None, Option("--if-version", help="Do nothing unless the alarm still has this `version`.")
]


@alarms.callback(invoke_without_command=True)
def list_open(context: Context, site: SiteOption = Path(), as_json: JsonOption = False) -> None:
    """List the open alarms, and say if the bridge is down."""
    from gateway_bridge.alarms.records import local_time
    from gateway_bridge.cli_channel import list_open_alarms

    context.obj = site
    if context.invoked_subcommand:
        return
    found, warnings = list_open_alarms(_site(context, None))
    for warning in warnings:
        print(f"WARNING: {warning}", file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps([alarm.as_dict() for alarm in found]))
        return
    if not found:
        print("No open alarms.")
    for alarm in found:
        where = alarm.last_heard_words(round(time.time() * 1000)) or f"Now in {alarm.whereabouts}."
        words = alarm.text if alarm.kind == "fault" else f"{alarm.text} {where}"
        state = "to check" if alarm.quiet else alarm.state
        print(f"{alarm.id:>5}  {local_time(alarm.raised_ms)}  {alarm.kind:7}{state:14}{words}")


@alarms.command("ack", hidden=True)
@alarms.command()
def acknowledge(
    context: Context, alarm: int, by: ByOption, version: VersionOption = None, site: LaterSite = None
) -> None:
    """Say that someone is on the way. The alarm stays open."""
    _request(_site(context, site), verb="acknowledge", alarm=alarm, by=by, version=version)
    print(f"Alarm {alarm} is acknowledged.")


@alarms.command()
def unacknowledge(
    context: Context, alarm: int, by: ByOption, version: VersionOption = None, site: LaterSite = None
) -> None:
    """Undo an acknowledgement, so that the alarm sounds again."""
    _request(_site(context, site), verb="unacknowledge", alarm=alarm, by=by, version=version)
    print(f"Alarm {alarm} is waiting for an answer.")


@alarms.command()
def close(
    context: Context,
    alarm: int,
    by: ByOption,
    outcome: Annotated[str, Option(help="real, false or test.")],
    room: RoomOption = None,
    note: str = "",
    retire: Annotated[
        bool, Option("--retire", help="For a silent wearable or bed: it is out of use, so stop watching it.")
    ] = False,
    version: VersionOption = None,
    site: LaterSite = None,
) -> None:
    """Close an alarm, with its outcome."""
    findings = {"outcome": outcome.lower(), "room": room, "note": note, "retire": retire}
    _request(_site(context, site), verb="close", alarm=alarm, by=by, version=version, **findings)
    print(f"Alarm {alarm} is closed.")


@alarms.command()
def reopen(context: Context, alarm: int, by: ByOption, note: str = "", site: LaterSite = None) -> None:
    """Open a call again that was closed by mistake."""
    _request(_site(context, site), verb="reopen", alarm=alarm, by=by, note=note)
    print(f"Alarm {alarm} is open again.")


@alarms.command()
def note(
    context: Context,
    alarm: int,
    by: ByOption,
    text: Annotated[str, Argument(help="What to add.")] = "",
    outcome: Annotated[str | None, Option(help="Correct a closed alarm's outcome.")] = None,
    room: RoomOption = None,
    site: LaterSite = None,
) -> None:
    """Add to an alarm's record, whether it is open or closed."""
    findings = {"outcome": outcome and outcome.lower(), "room": room, "note": text}
    _request(_site(context, site), verb="note", alarm=alarm, by=by, **findings)
    print(f"Added to the record of alarm {alarm}.")


def _add_missed_command(task: str) -> None:
    summary = f"Record a {task} that raised no alarm, so that the next training learns from it."

    @alarms.command(f"missed-{task}", help=summary)
    def missed(
        context: Context,
        tag: Annotated[int, Option(min=0, max=65535)],
        at: Annotated[str, Option(metavar="TIME", help="To within 5 minutes, such as 2026-01-31T14:05.")],
        by: ByOption,
        note: str = "",
        site: LaterSite = None,
    ) -> None:
        from gateway_bridge.alarms.actions import MissedEvent

        loaded = _site(context, site)
        event = MissedEvent.near(loaded, task, tag, moment_ms(at), by, note)
        _act(loaded, event)
        print(f"Recorded as a {task}: {event.words}.")


for name, entry in working_entries().items():
    if entry.can_be_missed:
        _add_missed_command(name)


@alarms.command()
def export(context: Context, site: LaterSite = None) -> None:
    """Print the audit log as CSV."""
    from gateway_bridge.alarms.recall import export_audit

    export_audit(_site(context, site), sys.stdout)


def _site(context: Context, named_later: Path | None) -> "Site":
    from mibes.site.last_good import working_site

    return working_site(named_later or context.obj)


def _request(site: "Site", **fields: Any) -> None:
    from gateway_bridge.alarms.actions import Request

    _act(site, Request(**fields))


def _act(site: "Site", action: "Action") -> None:
    from gateway_bridge.cli_channel import act_on_alarm

    if not act_on_alarm(site, action):
        print("The bridge has done it, and will save it as soon as its disk allows.", file=sys.stderr)
