"""End this process when the one that started it has gone, even if that one was killed outright.

`python -m mibes.core.tether PARENT_PID SCRIPT ARGUMENTS...` runs an installed console script that way, or a
`module:function`.
"""

import os
import signal
import sys
import threading
import time
from importlib.metadata import entry_points
from pkgutil import resolve_name

GRACE_S = 8.0


def tether(parent_pid: int) -> None:
    def watch() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.5)
        send = os.killpg if os.getpgrp() == os.getpid() else os.kill  # a group's leader takes the group along
        send(os.getpid(), signal.SIGTERM)
        time.sleep(GRACE_S)
        send(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    tether(int(sys.argv[1]))
    sys.argv = sys.argv[2:]
    script = sys.argv[0]
    sys.exit(resolve_name(script if ":" in script else entry_points(group="console_scripts")[script].value)())
