"""The shared library: site, records, zone store, tasks, networks and training."""

import os

# Flower reads these when it is first imported, and child processes inherit them.
os.environ.update(
    FLWR_TELEMETRY_ENABLED="0",
    FLWR_DISABLE_UPDATE_CHECK="1",
    FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION="1",
)
# Work is spread over processes. Threads within each would only spin while they wait for one another's cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
