"""Set up ESP32 boards, and explain what a button sends."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from mibes_cli.commands.options import JsonOption, SiteOption

app = Typer()
device = Typer(no_args_is_help=True)
app.add_typer(device, name="device", help="Set up an ESP32 board over its serial port.")

PortArgument = Annotated[str, Argument(metavar="PORT", help="Such as /dev/ttyUSB0.")]


@device.command()
def configure(
    port: PortArgument,
    site: SiteOption = Path(),
    tag: Annotated[int | None, Option(min=0, max=65535, metavar="ID", help="For a tag.")] = None,
    anchor: Annotated[
        str | None, Option(metavar="NAME", help="For an anchor. A gateway needs neither.")
    ] = None,
) -> None:
    """Write a board's id, network and key from the site file, and read them back."""
    from mibes.site import load_site
    from mibes_cli.provisioning import boards

    answer = boards.configure(load_site(site), port, tag=tag, anchor=anchor)
    _print(f"The {answer.role} has stored:", answer.settings)


@device.command()
def show(port: PortArgument) -> None:
    """Print a board's role and settings, without its secrets."""
    from mibes_cli.provisioning import boards

    answer = boards.show(port)
    _print(f"This {answer.role} has{':' if answer.settings else ' not been configured.'}", answer.settings)


@app.command()
def decode(
    advert: Annotated[
        list[str], Argument(metavar="HEX", help="A whole advert, or its service or maker's data.")
    ],
    key: Annotated[str | None, Option(metavar="HEX", help="For an encrypted BTHome button.")] = None,
    address: Annotated[str | None, Option("--address", "--mac", help="The same button's address.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Say what one raw advert means."""
    from mibes.receivers.explain import bytes_from, explain

    meaning = explain(
        bytes_from("".join(advert), "advert"),
        int.from_bytes(bytes_from(address, "address")) if address else None,
        bytes_from(key, "key") if key else None,
    )
    if as_json:
        print(json.dumps(meaning))
        return
    for name, value in meaning.items():
        if value not in (None, []):
            words = ", ".join(value) if isinstance(value, list) else value
            print(
                f"{name.replace('_', ' '):17}{('yes' if value else 'no') if isinstance(value, bool) else words}"
            )


def _print(title: str, settings: dict[str, str]) -> None:
    print(title, *(f"  {key:10}{value}" for key, value in settings.items()), sep="\n")
