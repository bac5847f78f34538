"""Pass the reports of an anchor on this Pi's USB port to the bridge, and the bridge's replies back.

They are signed end to end, so the node holds no key. Nothing is queued: the anchor repeats what matters.
"""

import threading
from collections import Counter

from mibes.messaging.connect import open_link
from mibes.site import Site
from mibes.wire.framing import LineFramer
from mibes.wire.ports import SerialPort

BAUD = 115200


def run_relay(site: Site, node: str, stop: threading.Event, *, path: str) -> None:
    framer = LineFramer(Counter())
    with open_link(site, [site.topics.to_node(node, "anchor")]) as link:

        def on_bytes(chunk: bytes) -> None:
            for line in framer.feed(chunk or b"\n"):
                if link.connected and line.startswith("#MA1,"):
                    link.publish(site.topics.from_node(node, "anchor"), line.encode())

        port = SerialPort(path, BAUD, on_bytes, stop)
        reader = threading.Thread(target=port.run, daemon=True)
        reader.start()
        while not stop.is_set():
            if not reader.is_alive() and not stop.is_set():
                raise RuntimeError(f"the thread that reads {path} has died")
            # Only single replies, because the same port also takes commands that reconfigure the board.
            if (message := link.receive(timeout_s=0.2)) and message.payload.startswith(b"#MR1,"):
                port.send(message.payload.splitlines()[0] + b"\n")
        reader.join()
