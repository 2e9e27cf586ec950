"""Reading a user's text file, and speaking of what is in it."""

from collections.abc import Sequence
from pathlib import Path

from torch_sarsa.errors import InputError


def read_text(path: Path, kind: str, max_megabytes: int) -> str:
    """Return the text of a UTF-8 file, with every line ending as a newline."""
    try:
        if not path.is_file():
            raise InputError(f"There is no file {path}.")
        if (size := path.stat().st_size) > max_megabytes * 10**6:
            raise InputError(
                f"{path} is {size / 10**6:,.1f} MB, and the limit for a {kind} is {max_megabytes} MB."
            )
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise at(path, line, None, "this is not UTF-8 text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise InputError(f"{path} holds NUL characters, so it is not UTF-8 text. Save the file as UTF-8.")
    if not text or text.isspace():
        raise InputError(f"{path} is empty.")
    return text


def at(path: Path, line: int, column: int | str | None, problem: str) -> InputError:
    """Return the error for a place in a file. Lines and columns count from 1."""
    return InputError(f"{path}, line {line}{'' if column is None else f', column {column}'}: {problem}")


def listed(items: Sequence[object], most: int = 5) -> str:
    return ", ".join(map(str, items[:most])) + ", ..." * (len(items) > most)
