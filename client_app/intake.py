"""Take the bridge's deliveries from the broker into this node's store."""

import logging
import sqlite3
import threading

from pydantic import ValidationError

from mibes.broker import BrokerLink
from mibes.deliveries import Delivery, inbox_topic, receipt_topic
from mibes.site import Site
from mibes.store import ZoneStore

log = logging.getLogger(__name__)


def run_intake(site: Site, node: str, stop: threading.Event) -> None:
    """The receipt goes out only once the delivery is on disk. Until then the bridge keeps its copy."""
    refused = 0
    with ZoneStore(site.store(node)) as store, BrokerLink(site, [inbox_topic(site.file.name, node)]) as link:
        while not stop.is_set():
            if (message := link.receive(timeout_s=0.2)) is None:
                continue
            try:
                delivery = Delivery.model_validate_json(message[1])
                store.add(delivery)
            except (ValidationError, OverflowError):
                refused += 1
                if refused.bit_count() == 1:  # the 1st, 2nd, 4th and so on
                    log.warning("Refused a message that is not a delivery (%d so far).", refused)
            except sqlite3.Error as error:
                log.error(
                    "%s: cannot be written: %s. The bridge will send it again.", site.store(node), error
                )
                stop.wait(1)
            else:
                link.publish(receipt_topic(site.file.name, node), delivery.id.encode())
