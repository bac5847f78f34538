"""Say who may use the console."""

import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from mibes_cli.commands.options import SiteOption

if TYPE_CHECKING:
    from gateway_bridge.console.logins import Logins

app = Typer()
logins = Typer(no_args_is_help=True)
app.add_typer(logins, name="logins", help="Say who may use the console.")


@logins.command("set")
def set_login(
    name: str,
    site: SiteOption = Path(),
    role: Annotated[str | None, Option(help="staff, the default for a new login, or admin.")] = None,
    ask: Annotated[bool, Option("--ask", help="Type a password, instead of having one made.")] = False,
) -> None:
    """Add a login, or give one a new password and sign it out everywhere. It also mends damaged logins."""
    password = _logins_of(site).set(name, role, getpass.getpass() if ask else None)
    print(f"{name} can now sign in" + ("." if ask else f" with the password {password}"))


@logins.command()
def remove(name: str, site: SiteOption = Path()) -> None:
    """Remove a login, and sign it out everywhere."""
    _logins_of(site).remove(name)


@logins.command("list")
def list_logins(site: SiteOption = Path()) -> None:
    """Show each login's role."""
    for login in _logins_of(site).read().values():
        print(f"{login.role:7}{login.name}")


def _logins_of(site: Path) -> "Logins":
    from gateway_bridge.console.logins import Logins
    from mibes_cli.commands.bridge_site import bridge_site

    return Logins(bridge_site(site, "Logins"))
