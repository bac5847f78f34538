"""The process that runs the ServerApp. Its arguments are the SuperLink's folder, and the site's CA certificate."""

import os
import sys
from importlib import import_module
from pathlib import Path

from flwr.supercore.constant import TaskType
from flwr.superlink.cli import flwr_serverapp

from mibes_cli.flower.preloading import forget_installed_code
from mibes_cli.flower.warm_executor import Runtime, serve

LIBRARIES = ("numpy", "onnxscript", "pydantic", "safetensors.numpy", "scipy.linalg", "torch", "torch._dynamo")


def main() -> None:
    home, ca_file = map(Path, sys.argv[1:])
    for library in LIBRARIES:
        import_module(library)

    def run_task(address: str, token: str) -> None:
        forget_installed_code()
        sys.argv = [
            "flwr-serverapp",
            *("--runtime-api-address", address, "--root-certificates", str(ca_file)),
            *("--token", token, "--parent-pid", str(os.getppid())),
        ]
        flwr_serverapp()

    serve([Runtime(TaskType.SERVER_APP, home, ca_file)], run_task)
