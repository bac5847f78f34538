"""The installed MIBES as a wheel, so that every machine of a site runs the same code."""

import base64
import hashlib
import io
import zipfile
from contextlib import suppress
from importlib import metadata
from importlib.resources import files
from pathlib import Path

from mibes_cli import PACKAGES

WHEEL = "Wheel-Version: 1.0\nGenerator: mibes\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def software() -> dict[str, bytes]:
    """Files for a kit: the wheel, and the versions that it runs with here."""
    distribution = metadata.distribution("mibes")
    info = f"mibes-{distribution.version}.dist-info"
    contents = {
        f"{info}/{name}": (distribution.read_text(name) or "").encode()
        for name in ("METADATA", "entry_points.txt")
    }
    contents[f"{info}/WHEEL"] = WHEEL.encode()
    for package in PACKAGES:
        folder = Path(str(files(package)))
        paths = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.suffix != ".pyc")
        contents |= {path.relative_to(folder.parent).as_posix(): path.read_bytes() for path in paths}
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in contents.items()]
    contents[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in contents.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    pins = []
    for requirement in distribution.requires or []:
        name = requirement.replace(">", "=").partition("=")[0]
        with suppress(metadata.PackageNotFoundError):
            pins += (
                [] if "extra" in requirement else [f"{name}=={metadata.version(name).partition('+')[0]}\n"]
            )
    return {
        f"mibes-{distribution.version}-py3-none-any.whl": wheel.getvalue(),
        "constraints.txt": "".join(pins).encode(),
    }


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
