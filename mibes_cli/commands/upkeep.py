"""Past calls, backups, and the way back."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from mibes_cli.commands.options import JsonOption, SiteOption, moment_ms

app = Typer()

BackupFile = Annotated[Path, Argument(metavar="FILE", help="Such as ward.tar.gz.")]


@app.command()
def history(
    site: SiteOption = Path(),
    since: Annotated[
        str | None, Option(metavar="DATE", help="Local, such as 2026-01-31 or 2026-01-31T20:00.")
    ] = None,
    as_json: JsonOption = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
) -> None:
    """List past calls, each with its resident, its room, its wait and who answered."""
    from gateway_bridge.alarms.records import duration_words, local_time
    from gateway_bridge.history.calls import CallIndex, call_record, write_calls
    from mibes_cli.commands.bridge_site import bridge_site

    loaded = bridge_site(site, "Calls")
    floors = loaded.file.floors_by_zone
    index = CallIndex(loaded)
    ids = index.between(moment_ms(since) if since else 0, 2**62)["id"].tolist()
    records = (call_record(alarm, floors) for alarm in index.alarms(ids))
    if as_json:
        print(json.dumps(list(records)))
    elif as_csv:
        write_calls(records, sys.stdout)
    elif not ids:
        print("No calls.")
    else:
        for call in records:
            who = call["resident"] or f"Tag {call['tag']}"
            wait = "" if call["wait_s"] is None else f" after {duration_words(call['wait_s'])}"
            answer = f"answered by {call['answered_by']}{wait}" if call["answered_by"] else "not answered yet"
            where = call["room"] or "an unknown place"
            print(
                f"{call['id']:>5}  {local_time(call['raised_ms'])}  {call['kind']:7}{who} in {where}, {answer}"
            )


@app.command()
def backup(file: BackupFile, site: SiteOption = Path()) -> None:
    """Write a consistent copy of this machine's site, which may be running. It holds keys and residents' records."""
    from mibes.site.last_good import working_site
    from mibes_cli.backup import back_up

    loaded = working_site(site)
    for warning in back_up(loaded, file):
        print(f"WARNING: {warning}", file=sys.stderr)
    print(
        f"Wrote {file}, of {file.stat().st_size / 1e6:.1f} MB. It holds keys and residents' records, so keep it safe."
    )
    if loaded.file.kit:
        print("It has only this machine's part of the site. Back up the others too.")


@app.command()
def restore(
    file: BackupFile, site: Annotated[Path, Option(metavar="NEW", help="A folder that is new or empty.")]
) -> None:
    """Make a site from a backup."""
    from mibes_cli.backup import restore as restore_into

    restore_into(file, site)
    print(f"Restored into {site}. Erase again anyone who was erased after this backup was made.")
