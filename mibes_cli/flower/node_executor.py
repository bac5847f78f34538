"""The process that runs the ClientApp. Its arguments are the site, and then each SuperNode's folder."""

import os
import sys
from pathlib import Path

from flwr.supercore.constant import TaskType
from flwr.supernode.runtime.run_clientapp import run_clientapp

from mibes.site.last_good import working_site
from mibes_cli.flower.app_gate import admit_only
from mibes_cli.flower.approvals import Approvals
from mibes_cli.flower.preloading import preload_client_app
from mibes_cli.flower.warm_executor import Runtime, serve


def main() -> None:
    root, *homes = map(Path, sys.argv[1:])
    site = working_site(root)
    if site.file.kit:
        admit_only(Approvals(site.root))
    preload_client_app(site.file.tasks)
    serve([Runtime(TaskType.CLIENT_APP, home) for home in homes], _run_task)


def _run_task(address: str, token: str) -> None:
    run_clientapp(address, token, insecure=True, parent_pid=os.getppid(), runtime_dependency_install=False)
