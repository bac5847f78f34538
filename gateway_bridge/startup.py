"""Read what a bridge needs in order to start.

A first start refuses a bad file, as someone is there to mend it. A site that has run before may be restarting at
night with nobody there. It uses its last good copy of the file, or else does without, and raises a fault.
"""

import ssl
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from gateway_bridge.alarms.recall import has_run_before
from mibes.core.errors import MibesError
from mibes.core.files import stamp_of
from mibes.messaging.notify import check_addresses
from mibes.site.folder import Site, read_radio_key
from mibes.site.last_good import LastGood
from mibes.site.schema import SiteFile

T = TypeVar("T")


class Startup:
    def __init__(self, root: Path) -> None:
        self.files = LastGood(root)
        self._missing: dict[str, str] = {}  # by file name: the error, and what cannot be done without it
        self.site_stamp = stamp_of(self.files.root / "site.toml")
        self.site = self.files.read(self.files.root / "site.toml", self._read_site)
        self.file_as_read = self.site.file
        self._has_run_before = has_run_before(self.site)
        self.radio_key = self._radio_key()
        self.console_tls = self._console_tls()
        self._check_broker_certificate()

    def read_again(self) -> SiteFile:
        """After an edit. A good one also becomes the last good copy."""
        path = self.files.root / "site.toml"
        self._read_site(path)
        return self.files.read(path, self._read_site).file

    def faults(self) -> dict[str, str]:
        """By file name. Except for the site file's, they last until a start at which the file is good."""
        on_copies = {
            name: f"The bridge is running on its last good {name}. Mend the file, and restart the bridge. {error}"
            for name, error in list(self.files.errors.items())
        }
        return on_copies | self._missing

    def _read_site(self, path: Path) -> Site:
        site = self.files.parse_site(path)
        try:
            check_addresses(site.file.alarms)
        except MibesError as error:
            raise MibesError(f"{path}: alarms: {error}") from None
        return site

    def _radio_key(self) -> bytes | None:
        path = self.site.radio_key_path
        if not path.exists() and not self.files.has_copy(path):
            return None
        return self._read(path, read_radio_key, "Anchors that report straight to the bridge cannot be heard.")

    def _console_tls(self) -> tuple[Path, Path] | None:
        """The certificate and its key. Without them, a console that needs TLS stays shut."""
        if not self.site.file.console.tls:
            return None
        consequence = "The console cannot be opened. Run `mibes provision --renew`, or restore the file."
        certificate = self._read(self.site.secrets / "console.crt", _checked_certificate, consequence)
        if certificate is None:
            return None

        def checked_key(path: Path) -> Path:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, path)
            return path

        key = self._read(self.site.secrets / "console.key", checked_key, consequence)
        return None if key is None else (certificate, key)

    def _check_broker_certificate(self) -> None:
        broker = self.site.file.broker
        if broker is None or broker.ca_file is None:
            return
        usable = self._read(
            self.site.root / broker.ca_file, _checked_certificate, "The broker cannot be used."
        )
        if usable:
            broker = broker.model_copy(update={"ca_file": usable})
            self.site = replace(self.site, file=self.site.file.model_copy(update={"broker": broker}))

    def _read(self, path: Path, parse: Callable[[Path], T], consequence: str) -> T | None:
        try:
            return self.files.read(path, parse)
        except MibesError as error:
            if not self._has_run_before:
                raise
            self._missing[path.name] = f"{error} {consequence}"
            return None


def _checked_certificate(path: Path) -> Path:
    if not path.exists():
        raise MibesError(f"{path}: not found. Run `mibes init` again to make it.")
    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    return path
