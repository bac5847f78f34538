"""Flower's SuperNode, without its fixed sleeps of 3 s between looks for a message and 0.5 s for its reply."""

import sys
import time
from types import SimpleNamespace

from flwr.supernode import start_client_internal
from flwr.supernode.cli import flower_supernode
from setproctitle import setproctitle

from mibes.core.pacing import Patience
from mibes_cli.flower.eager_pulls import wait_less_for_contents

IDLE_S = 3.0
REPLY_POLL_S = 0.02  # that look is only at the SuperNode's own memory


def main() -> None:
    setproctitle(" ".join(["flower-supernode", *sys.argv[1:]]))
    patience = Patience(IDLE_S)

    def sleep(seconds: float) -> None:
        if seconds == IDLE_S:
            time.sleep(patience.pause_s)
        else:
            patience.reset()
            time.sleep(REPLY_POLL_S)

    setattr(start_client_internal, "time", SimpleNamespace(sleep=sleep))  # noqa: B010
    wait_less_for_contents()
    flower_supernode()
