"""Write a file so that a reader, or a power cut, sees the old contents or the new, never a part."""

import os
import tempfile
from pathlib import Path


def write_atomically(path: Path, contents: bytes, *, mode: int = 0o644, durable: bool = True) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".part")
    try:
        with open(descriptor, "wb") as file:
            file.write(contents)
            file.flush()
            if durable:
                os.fsync(descriptor)
        os.chmod(name, mode)
        os.replace(name, path)
    finally:
        Path(name).unlink(missing_ok=True)
