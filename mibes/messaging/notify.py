"""Send a message to a person through apprise, within a deadline."""

import threading
from collections.abc import Sequence
from typing import Any
from urllib.parse import parse_qs

from pydantic import SecretStr

from mibes.core.errors import MibesError
from mibes.site.schema import AlarmsSection

# apprise gives up after 4 s. A receiver that is only slow would then be sent each page again and again.
ANSWER_TIMEOUT_S = 25
DEADLINE_S = 30.0
MAX_HUNG_SENDS = 16
FIRST_RETRY_S = 5.0
LAST_RETRY_S = 60.0


class Address:
    """One apprise address. Only one thread may send to it."""

    def __init__(self, url: str, name: str) -> None:
        """`name` stands for the address in messages, because the address itself may hold a password."""
        self.name = name
        self._failures = 0
        self._hung: list[threading.Thread] = []
        self._url = _with_default(url, "rto", str(ANSWER_TIMEOUT_S))
        self._urgent_url = self._url
        if _has_high_priority(self._services(self._url)[0]):
            self._urgent_url = _with_default(self._url, "priority", "high")

    @property
    def is_failing(self) -> bool:
        return self._failures > 0

    @property
    def retry_after_s(self) -> float:
        """The wait doubles with each failure in a row."""
        doublings = min(self._failures - 1, 10)
        return min(FIRST_RETRY_S * 2.0**doublings, LAST_RETRY_S)

    def send(self, title: str, body: str, *, urgent: bool) -> bool:
        delivered = self._send_within_deadline(title, body, urgent=urgent)
        self._failures = 0 if delivered else self._failures + 1
        return delivered

    def _send_within_deadline(self, title: str, body: str, *, urgent: bool) -> bool:
        """A receiver that drips bytes never trips a socket's timeout, so its thread is left behind."""
        self._hung = [thread for thread in self._hung if thread.is_alive()]
        if len(self._hung) >= MAX_HUNG_SENDS:
            return False
        delivered = threading.Event()

        def notify() -> None:
            services = self._services(self._urgent_url if urgent else self._url)
            if services.notify(
                body, title, notify_type="failure" if urgent else "warning", body_format="text"
            ):
                delivered.set()

        thread = threading.Thread(target=notify, name=self.name, daemon=True)
        thread.start()
        thread.join(DEADLINE_S)
        if thread.is_alive():
            self._hung.append(thread)
        return delivered.is_set()

    def _services(self, url: str) -> Any:
        from apprise import (  # large, and a site that is being tried out has no use for it
            Apprise,
            AppriseAsset,
        )

        # With either of these on, apprise sends from threads that Python waits for at exit.
        services = Apprise(asset=AppriseAsset(async_mode=False, service_timeout=0))
        if not services.add(url):
            raise MibesError(f"{self.name} is not one that apprise understands.")
        return services


def addresses(urls: Sequence[SecretStr], key: str) -> list[Address]:
    """`key` is the list's name in the site file."""
    return [
        Address(url.get_secret_value(), f"{key} address {number}") for number, url in enumerate(urls, start=1)
    ]


def check_addresses(settings: AlarmsSection) -> None:
    addresses(settings.notify, "notify")
    addresses(settings.notify_when_down or [], "notify_when_down")


def _has_high_priority(service: Any) -> bool:
    levels = service.template_args.get("priority", {}).get("values") or ()
    return "high" in (levels.values() if isinstance(levels, dict) else levels)


def _with_default(url: str, key: str, value: str) -> str:
    """What the operator wrote in the address is kept."""
    _, mark, query = url.partition("?")
    if key in parse_qs(query.lower()):
        return url
    return f"{url}{'&' if mark else '?'}{key}={value}"
