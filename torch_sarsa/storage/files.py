"""Writing files so that each is whole or absent, and knowing later that it still is."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError

from torch_sarsa.errors import InputError

PARTIAL = ".partial-"


def write_whole(path: Path, content: bytes | Callable[[Path], object], durable: bool = True) -> None:
    """Write beside `path` and then rename, so that a crash or a full disk leaves the old file as it was.

    A link under either name is replaced, and what it leads to is left alone.

    Args:
        content: the bytes, or a function that writes them to the path that it is given.
        durable: wait until they are on the disk, so that they outlive a power cut too.
    """
    partial = path.with_name(PARTIAL + path.name)
    try:
        partial.unlink(missing_ok=True)
        with partial.open("xb") as new:
            new.write(content if isinstance(content, bytes) else b"")
        if not isinstance(content, bytes):
            mode = partial.stat().st_mode
            content(partial)
            # safetensors makes its files readable by their owner alone.
            partial.chmod(mode)
        if durable:
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    except SafetensorError as error:
        raise OSError(str(error)) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def refuse_link(path: Path) -> None:
    """Refuse a name in a run folder through which a job would write to some other place."""
    # A junction of Windows is no symbolic link, but resolves like one.
    if path.is_symlink() or path.resolve().parent != path.parent.resolve():
        raise InputError(
            f"{path} is a link, and a job writes only inside its own folder. "
            "Delete the link, or put a copy of what it leads to in its place."
        )


def reason(error: OSError) -> str:
    return error.strerror or str(error)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
