"""Tell someone else, through apprise, when nobody has acknowledged an alarm."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from gateway_bridge.alarms.lifecycle import Alarm, Book
from gateway_bridge.now import Now
from mibes.errors import MibesError
from mibes.site import Site

RETRY_S = 10.0


class _Target:
    """Each has a thread of its own, so that a slow one holds up no other."""

    def __init__(self, service: Any) -> None:
        self.told: set[int] = set()
        self.failing = False
        self._service, self._thread = service, ThreadPoolExecutor(1)
        self._sending: tuple[set[int], Future[Any]] | None = None
        self._retry_s = 0.0

    def tell(self, title: str, alarms: list[Alarm], now: Now) -> None:
        if self._sending and self._sending[1].done():
            (ids, job), self._sending = self._sending, None
            self.failing = job.exception() is not None or not job.result()
            self.told |= set() if self.failing else ids
            self._retry_s = now.monotonic_s + RETRY_S * self.failing
        self.told &= {alarm.id for alarm in alarms}
        due = [alarm for alarm in alarms if alarm.id not in self.told]
        if due and not self._sending and now.monotonic_s >= self._retry_s:
            lines = [a.text if a.kind == "fault" else f"{a.text} Go to {a.whereabouts}." for a in due]
            kind = "warning" if due[0].kind == "fault" else "failure"
            job = self._thread.submit(
                self._service.notify, "\n".join(lines), title, notify_type=kind, body_format="text"
            )
            self._sending = {alarm.id for alarm in due}, job

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)


class Escalation:
    def __init__(self, site: Site, book: Book) -> None:
        self._book, self._title = book, f"MIBES {site.file.name}: nobody has answered"
        urls = [url.get_secret_value() for url in site.file.alarms.notify]
        self._targets = [_Target(_service(url, place)) for place, url in enumerate(urls, start=1)]

    def tick(self, now: Now) -> None:
        if not self._targets:
            return
        due = [alarm for alarm in self._book.ranked() if alarm.state == "escalated" and not alarm.notified]
        for target in self._targets:
            target.tell(self._title, due, now)
        for alarm in due:
            if all(alarm.id in target.told for target in self._targets):
                alarm.notified = True
                self._book.note(alarm, "notified", now)
        failing = [str(place) for place, target in enumerate(self._targets, start=1) if target.failing]
        text = f"Escalations are not reaching notify address {' and '.join(failing)}." if failing else None
        self._book.fault("notify", text, now)

    def close(self) -> None:
        for target in self._targets:
            target.close()


def _service(url: str, place: int) -> Any:
    from apprise import Apprise  # large, and most sites that are being tried out have no use for it

    service = Apprise()
    if not service.add(url):
        raise MibesError(f"alarms.notify: address {place} is not one that apprise understands.")
    return service
