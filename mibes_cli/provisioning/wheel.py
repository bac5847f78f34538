"""Installed packages as wheels, so that every machine of a site runs the same code: MIBES, and the site's plug-ins."""

import base64
import hashlib
import io
import re
import zipfile
from collections.abc import Iterable, Mapping
from importlib import metadata
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from mibes.core.errors import MibesError
from mibes.core.registry import is_built_in, task_entry_points
from mibes.site import Site
from mibes_cli import PACKAGES

WHEEL = "Wheel-Version: 1.0\nGenerator: mibes\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
TORCH = "torch==2.13.0"
TORCH_INDEX = "https://download.pytorch.org/whl/cpu"
COMPILED = (".so", ".pyd", ".dylib")


def software(site: Site) -> dict[str, bytes]:
    """Files for a kit: the wheels, and the versions that MIBES is tested with."""
    distributions = {"mibes": metadata.distribution("mibes")}
    packages = {"mibes": set(PACKAGES)}
    for task in site.file.tasks:
        point = task_entry_points()[task]
        if point.dist and not is_built_in(point):
            distributions[point.dist.name] = point.dist
            packages.setdefault(point.dist.name, _listed_packages(point.dist)).add(
                point.module.partition(".")[0]
            )
    wheels = dict(
        _wheel(distribution, sorted(packages[name])) for name, distribution in distributions.items()
    )
    return wheels | {
        "constraints.txt": files("mibes_cli.provisioning").joinpath("constraints.txt").read_bytes()
    }


def requirements(site: Site, kit_files: Iterable[str]) -> list[str]:
    """What pip is to install. The receivers' libraries come only if the site has any."""
    extra = "[receivers]" if site.file.receivers else ""
    wheels = [name for name in kit_files if name.endswith(".whl")]
    return [f"./{name}{extra if name.startswith('mibes-') else ''}" for name in wheels]


def fingerprint(site: Site, kit_files: Mapping[str, bytes]) -> str:
    """It changes whenever a machine would have to install anything."""
    digests = [_digest(kit_files[name]) for name in sorted(kit_files)]
    return hashlib.sha256(" ".join([*digests, *requirements(site, kit_files)]).encode()).hexdigest()[:12]


def _listed_packages(distribution: metadata.Distribution) -> set[str]:
    """An editable installation lists none."""
    return {file.parts[0] for file in distribution.files or [] if file.parts[1:] == ("__init__.py",)}


def _wheel(distribution: metadata.Distribution, packages: Iterable[str]) -> tuple[str, bytes]:
    """Its file name and its contents, which are the same each time."""
    stem = f"{re.sub(r'[-.]+', '_', distribution.name).lower()}-{distribution.version}"
    info = f"{stem}.dist-info"
    contents = {
        f"{info}/METADATA": (distribution.read_text("METADATA") or "").encode(),
        f"{info}/entry_points.txt": (distribution.read_text("entry_points.txt") or "").encode(),
        f"{info}/WHEEL": WHEEL.encode(),
    }
    for package in packages:
        contents |= _files_of(package)
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in contents.items()]
    contents[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in contents.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return f"{stem}-py3-none-any.whl", wheel.getvalue()


def _files_of(package: str) -> dict[str, bytes]:
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise MibesError(f"The package {package} cannot be found, so it cannot go in a kit.")
    origin = Path(spec.origin)
    root = origin.parent if spec.submodule_search_locations else origin
    paths = [path for path in [root, *sorted(root.rglob("*"))] if path.is_file() and path.suffix != ".pyc"]
    if any(path.suffix in COMPILED for path in paths):
        raise MibesError(
            f"The package {package} has compiled code, which a kit cannot carry to another machine."
        )
    return {path.relative_to(root.parent).as_posix(): path.read_bytes() for path in paths}


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
