"""Look at records, and label them."""

import json
import shlex
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from mibes.core.errors import MibesError
from mibes_cli.commands.options import JsonOption, SiteOption, moment_ms

app = Typer()
labels = Typer(no_args_is_help=True)
app.add_typer(labels, name="labels", help="Tell the zones which room a tag was in.")


@app.command()
def inspect(file: Path, as_json: JsonOption = False) -> None:
    """Summarise a saved gateway CSV, and name every line that cannot be used."""
    from mibes.readers.gateway_log import GatewayLog
    from mibes.readers.simulated import is_simulated

    summary = GatewayLog(file).summary() | ({"data": "simulated"} if is_simulated(file) else {})
    if as_json:
        print(json.dumps(summary))
        return
    for key, value in summary.items():
        text = (
            ", ".join(f"{name} {count}" for name, count in value.items())
            if isinstance(value, dict)
            else value
        )
        print(f"{key.replace('_', ' '):20}{'none' if text in ('', None) else text}")


@labels.command("import")
def import_(
    data: Annotated[Path, Argument(help="A CSV of tag, start, end, room and walk; or a recording.")],
    site: SiteOption = Path(),
    start: Annotated[
        str | None, Option(help="For a recording: the start that `mibes replay` printed.")
    ] = None,
) -> None:
    """Send room labels to the zones that hold the windows they cover. Run it beside the bridge."""
    from gateway_bridge.delivery.label_import import import_labels, read_labels, recording_labels
    from mibes.site import load_site

    loaded = load_site(site)
    if data.is_dir() and start is None:
        raise MibesError("A recording has no dates of its own. Give the --start that `mibes replay` printed.")
    found = (
        recording_labels(data, loaded, moment_ms(start))
        if start and data.is_dir()
        else read_labels(data, loaded)
    )
    covering = import_labels(loaded, found)
    print(f"Imported {len(found)} labels. {covering} cover stored windows; any others wait for theirs.")


@labels.command()
def export(
    out: Annotated[Path, Argument(metavar="DIR", help="A new folder, for the recording.")],
    site: SiteOption = Path(),
    store: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A copy of another machine's zone store. May be repeated."),
    ] = None,
) -> None:
    """Write the survey that this machine's zone stores hold as a recording."""
    from mibes.readers.recording_writer import write_recording
    from mibes.site import load_site
    from mibes.tasks.radio.survey_export import survey_recordings
    from mibes.zone_store.guest import as_guest

    loaded = load_site(site)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise MibesError(f"{out}: already holds something. Choose another place.")
    if missing := [path for path in store or [] if not path.is_file()]:
        raise MibesError(f"{missing[0]}: not found.")
    paths = [*sorted((loaded.state / "zones").glob("*.db")), *(store or [])]
    with ExitStack() as stack:
        stores = [stack.enter_context(as_guest(path)) for path in paths]
        recordings = survey_recordings(stores, loaded.layout, simulated=loaded.file.simulated)
    if not recordings:
        raise MibesError(
            "No zone store here has labelled windows. Run this on a node, or name stores with --store."
        )

    folders = [out, *(out / f"fewer-anchors-{number}" for number in range(1, len(recordings)))]
    for folder, recording in zip(folders, recordings, strict=True):
        write_recording(folder, recording)
    print(f"Wrote {sum(len(recording.walks) for recording in recordings)} walks. To train on them:")
    print("mibes train room", *(f"--data {shlex.quote(str(folder))}" for folder in folders))
    if absent := sorted(set(loaded.layout.nodes) - {path.stem for path in paths}):
        print(f"It lacks what these nodes hold: {', '.join(absent)}.")
