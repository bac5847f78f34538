"""Open the link that a site uses: its broker if it has one, and otherwise a file in the site."""

from collections.abc import Sequence

from mibes.messaging.link import Link, Message
from mibes.messaging.mqtt_link import BrokerLink
from mibes.messaging.sqlite_link import SqliteLink
from mibes.site import Site


def open_link(
    site: Site, subscriptions: Sequence[str], will: Message | None = None, session: str = ""
) -> Link:
    if site.file.broker:
        return BrokerLink(site, subscriptions, will, session)
    return SqliteLink(site, subscriptions)
