"""Look after the residents. Every command here works whether or not the bridge runs, and takes effect at once."""

import getpass
import json
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option, Typer

from mibes.core.errors import MibesError
from mibes_cli.commands.options import JsonOption, LaterSite, SiteOption

if TYPE_CHECKING:
    from gateway_bridge.people.register import Register
    from gateway_bridge.people.register_file import Change
    from mibes.site import Site

app = Typer()
people = Typer()
app.add_typer(people, name="people")

Name = Annotated[str, Argument(metavar="NAME")]
TagOption = Annotated[int, Option(metavar="N", help="The number of the tag that they wear.")]
BedroomOption = Annotated[str | None, Option("--bedroom", "--room", metavar="ROOM")]


@people.callback(invoke_without_command=True)
def list_people(context: Context, site: SiteOption = Path(), as_json: JsonOption = False) -> None:
    """List the residents."""
    context.obj = site
    if context.invoked_subcommand:
        return
    residents = _read(_site(context, None)).residents
    if as_json:
        fields = [
            {
                "name": each.shown_name,
                "tag": each.tag,
                "bedroom": each.bedroom,
                "at_risk": each.at_risk,
                "away": each.away_ms is not None,
            }
            for each in residents
        ]
        print(json.dumps(fields))
        return
    for resident in sorted(residents, key=lambda each: (each.tag is None, each.shown_name.casefold())):
        marks = {"at risk": resident.at_risk, "away": resident.away_ms, "discharged": resident.tag is None}
        details = [resident.bedroom, *(mark for mark, holds in marks.items() if holds)]
        print(
            f"{'' if resident.tag is None else resident.tag:>5}  "
            + ", ".join(filter(None, [resident.shown_name, *details]))
        )
    if not residents:
        print("Nobody has been admitted. See `mibes people admit --help`.")


@people.command()
def admit(
    context: Context,
    name: Name,
    tag: TagOption,
    at_risk: Annotated[
        bool | None, Option("--at-risk/--not-at-risk", help="Leaving by an exit raises an alarm.")
    ] = None,
    bedroom: BedroomOption = None,
    site: LaterSite = None,
) -> None:
    """Admit a resident, or one who has been here before."""
    from gateway_bridge.people.changes import Details

    loaded = _site(context, site)
    details = Details(name=name, tag=tag, at_risk=at_risk, bedroom=bedroom)
    resident = _change(
        loaded, lambda register, now_ms: details.admit(loaded.layout, register, now_ms)
    ).by_tag[tag]
    _record(loaded, resident.id, "admitted them")
    print(f"{resident.shown_name} is admitted, with tag {tag}.")


@people.command()
def discharge(context: Context, name: Name, site: LaterSite = None) -> None:
    """Free their tag. Their records stay."""
    loaded = _site(context, site)
    resident = _change(
        loaded, lambda register, now_ms: register.discharge(register.named(name), now_ms)
    ).named(name)
    _record(loaded, resident.id, "discharged them")
    print(f"{resident.shown_name} is discharged.")


@people.command()
def swap(context: Context, name: Name, tag: TagOption, site: LaterSite = None) -> None:
    """Give a resident another tag."""
    _edit(_site(context, site), name, tag=tag)


@people.command()
def away(context: Context, name: Name, site: LaterSite = None) -> None:
    """Mark a resident as away, so that their tag's silence is no fault."""
    _edit(_site(context, site), name, away=True)


@people.command()
def back(context: Context, name: Name, site: LaterSite = None) -> None:
    """Mark a resident as back."""
    _edit(_site(context, site), name, away=False)


@people.command()
def edit(
    context: Context,
    name: Name,
    rename: Annotated[str | None, Option(metavar="NAME")] = None,
    at_risk: Annotated[bool | None, Option("--at-risk/--not-at-risk")] = None,
    bedroom: BedroomOption = None,
    site: LaterSite = None,
) -> None:
    """Correct a resident's name, bedroom or at-risk mark."""
    _edit(_site(context, site), name, name=rename, at_risk=at_risk, bedroom=bedroom)


@people.command("import")
def import_list(
    context: Context, file: Annotated[Path, Argument(metavar="FILE")], site: LaterSite = None
) -> None:
    """Admit or update everyone in a CSV or .xlsx file of name, tag, bedroom and at_risk. Nobody is discharged."""
    from gateway_bridge.people.lists import imported_words, read_list

    loaded = _site(context, site)
    rows = read_list(file, loaded.layout)
    _change(loaded, lambda register, now_ms: register.with_list(rows, now_ms))
    print(imported_words(rows))


@people.command()
def export(context: Context, name: Name, site: LaterSite = None) -> None:
    """Print all that the site holds about a resident, as JSON."""
    from gateway_bridge.people.export import export_resident

    loaded = _site(context, site)
    records = export_resident(loaded, _read(loaded).named(name), _operator())
    print(json.dumps(records, ensure_ascii=False))
    if waiting := records["waiting_for"]:
        words = "have been asked, and will answer once they and the bridge are up. Export again then."
        print(f"WARNING: This lacks the records of {', '.join(waiting)}. They {words}", file=sys.stderr)


@people.command()
def erase(
    context: Context,
    name: Name,
    yes: Annotated[bool, Option("--yes", help="Confirm it. It cannot be undone.")] = False,
    site: LaterSite = None,
) -> None:
    """Erase a resident from every store. Their calls stay in the statistics, without the name."""
    from gateway_bridge.people.erasure import erase_resident

    loaded = _site(context, site)
    resident = _read(loaded).named(name)
    if not yes:
        raise MibesError(f"This would erase {resident.shown_name} for good. Add --yes to do so.")
    print(
        "Erased. Their calls stay in the statistics, without the name.",
        *erase_resident(loaded, resident),
        sep="\n",
    )


def _site(context: Context, named_later: Path | None) -> "Site":
    from mibes_cli.commands.bridge_site import bridge_site

    return bridge_site(named_later or context.obj, "Residents")


def _read(site: "Site") -> "Register":
    from gateway_bridge.people.register_file import RegisterFile

    file = RegisterFile(site)
    register = file.read()
    if file.trouble:
        print(f"WARNING: {file.trouble}", file=sys.stderr)
    return register


def _change(site: "Site", change: "Change") -> "Register":
    from gateway_bridge.cli_channel import tell_of_residents
    from gateway_bridge.people.register_file import RegisterFile

    register = RegisterFile(site).change(change)
    tell_of_residents(site)
    return register


def _edit(site: "Site", whose: str, /, **fields: Any) -> None:
    from gateway_bridge.people.changes import Details

    details = Details(**fields)
    if not details.words:
        raise MibesError("Say what to change. See `mibes people edit --help`.")
    resident = _read(site).named(whose)
    _change(
        site,
        lambda register, now_ms: details.change(site.layout, register.with_id(resident.id), register, now_ms),
    )
    _record(site, resident.id, details.words)
    print(f"{resident.shown_name}: {details.words}.")


def _record(site: "Site", resident: int, deed: str) -> None:
    from gateway_bridge.people.ward_book import Access, WardBook

    with WardBook(site) as book:
        book.add_access(resident, Access(round(time.time() * 1000), _operator(), deed))


def _operator() -> str:
    try:
        return f"{getpass.getuser()}, at the command line"
    except (KeyError, OSError):  # a container's user may have no name
        return "the command line"
