"""Download every wheel that a kit needs, for a ward with no internet."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from mibes.core.errors import MibesError
from mibes.site import Site
from mibes_cli.provisioning.wheel import TORCH, TORCH_INDEX, requirements, software

DEBIAN_12_GLIBC = 36
OLDEST_GLIBC = 17


def download_wheels(site: Site, folder: Path, machine: str, python: str) -> None:
    """`machine` and `python` are those of the ward's computers, such as aarch64 and 3.11."""
    platforms = [f"manylinux_2_{glibc}_{machine}" for glibc in range(DEBIAN_12_GLIBC, OLDEST_GLIBC - 1, -1)]
    platforms += [f"manylinux2014_{machine}", f"manylinux1_{machine}"]
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
    download += ["--dest", str(folder.resolve()), "--python-version", python]
    download += [f"--platform={platform}" for platform in platforms]
    index = os.environ.get("TORCH_INDEX", TORCH_INDEX)
    files = software(site)
    with tempfile.TemporaryDirectory() as scratch:
        for name, contents in files.items():
            (Path(scratch) / name).write_bytes(contents)
        steps = (
            ["--no-deps", *(["--index-url", index] if index else []), TORCH],
            [
                "--find-links",
                str(folder.resolve()),
                "--constraint=constraints.txt",
                *requirements(site, files),
            ],
        )
        for options in steps:
            if subprocess.run([*download, *options], cwd=scratch, check=False).returncode:
                raise MibesError(
                    f"pip could not get every wheel for Python {python} on {machine}. It says why above."
                )
    for name in files:
        (folder / name).unlink(missing_ok=True)  # a kit has its own


def copy_wheels(folder: Path, kit: Path) -> None:
    """As links where the disk allows, since every kit has the same ones."""
    (kit / "wheels").mkdir()
    for wheel in folder.glob("*.whl"):
        try:
            (kit / "wheels" / wheel.name).hardlink_to(wheel)
        except OSError:
            shutil.copyfile(wheel, kit / "wheels" / wheel.name)
