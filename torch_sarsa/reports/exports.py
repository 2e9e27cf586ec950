"""The files that users ask for by name. The name's ending chooses the format."""

import codecs
import csv
import io
import json
import math
import os
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from torch_sarsa.envs.logs.log import Log
from torch_sarsa.envs.logs.reading import EXPORTED
from torch_sarsa.envs.model.by_step import ByStep
from torch_sarsa.envs.policy.files import FORMAT
from torch_sarsa.errors import InputError
from torch_sarsa.reports.policy_view import PolicyView
from torch_sarsa.reports.spreadsheet import as_text
from torch_sarsa.storage.files import reason, write_whole

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POLICY, FIGURE, ANIMATION = (".csv", ".tsv", ".json"), (".png", ".pdf", ".svg"), (".gif",)
# Stored in a picture's metadata, which tells it from the user's own.
CREATOR = "Drawn by torch_sarsa"
# A table with any other column holds somebody's own work.
_COLUMN = rb"""(step|seen|run|log|(low|high|q|p)_[^,\r\n]*|"[qp]_([^"]|"")*")"""
_HEADER = rb"(\xef\xbb\xbf)?state,action,value,ties(,%s)*\r?\n" % _COLUMN
# How an earlier export begins. A document that embeds a PDF of ours has its metadata too, but not its header.
EARLIER_EXPORT = {
    ".csv": _HEADER,
    ".tsv": _HEADER.replace(b",", b"\t"),
    ".json": rb'\{\s*"format": "torch_sarsa policy"',
    ".png": b"\x89PNG.{,1000}" + CREATOR.encode(),
    ".pdf": b"%PDF-1.4\n%\xac\xdc \xab\xba\n.*" + CREATOR.encode(),
    ".svg": rb"<\?xml.{,1000}" + CREATOR.encode(),
    ".gif": b"GIF8.{,1000}" + CREATOR.encode(),
}
DELIMITERS = {".csv": ",", ".tsv": "\t"}
MOST_READ, ROWS_AT_ONCE = 2**26, 10_000
# No UTF-8 has this byte.
PADDING = b"\xff"


def check_export(path: Path | None, suffixes: Sequence[str]) -> None:
    """Refuse a name that asks for none of these formats, or that holds anything but an earlier export."""
    if path is None:
        return
    if (suffix := path.suffix.lower()) not in suffixes:
        raise InputError(f"Cannot write {path}: its name must end in {' or '.join(suffixes)}.")
    try:
        with path.open("rb") as file:
            content = file.read(MOST_READ)
    except FileNotFoundError:
        return
    except OSError as error:
        raise InputError(f"Cannot write {path}: {reason(error)}.") from None
    if content and not re.match(EARLIER_EXPORT[suffix], content, re.DOTALL):
        raise InputError(f"{path} holds something else, so it is left alone. Choose another name.")


def write_export(path: Path, content: bytes) -> None:
    """Write to a path that `check_export` has passed."""
    try:
        write_whole(path, content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {reason(error)}.") from None


def export_figure(path: Path, figure: "Figure") -> None:
    check_export(path, FIGURE)
    figure.savefig(buffer := io.BytesIO(), format=path.suffix.lower()[1:], metadata={"Creator": CREATOR})
    write_export(path, buffer.getvalue())


def export_policy(path: str | os.PathLike[str], view: PolicyView) -> None:
    """Write each state's action and values."""
    check_export(path := Path(path), POLICY)
    suffix = path.suffix.lower()
    write_export(path, _json(view) if suffix == ".json" else _table(view, DELIMITERS[suffix]))


def check_log_file(path: Path) -> None:
    """Refuse a name that is in use. A log that we wrote cannot be told from a record that nobody could make again."""
    if path.suffix.lower() not in DELIMITERS:
        raise InputError(f"Cannot write {path}: its name must end in .csv or .tsv.")
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and a log never takes the place of a file. Choose another name.")


def export_log(path: str | os.PathLike[str], log: Log) -> None:
    check_log_file(path := Path(path))
    delimiter = DELIMITERS[path.suffix.lower()]

    def cells(name: str) -> tuple[NDArray[np.uint8], NDArray[np.intp]]:
        """Return a row of bytes for each distinct cell of a column, and which of them each step has."""
        column, end = getattr(log, name), "\r\n" if name == EXPORTED[-1] else delimiter
        distinct, index = _distinct(column)
        if labels := {"state": log.states, "action": log.actions, "next_state": log.states}.get(name):
            texts = [as_text(labels[i], delimiter) for i in distinct.tolist()]
            texts = ['"' + x.replace('"', '""') + '"' if re.search('[,\t\r\n"]', x) else x for x in texts]
        else:
            texts = [repr(x + 0) for x in distinct.tolist()]
        encoded = [(text + end).encode() for text in texts]
        width = max(map(len, encoded))
        padded = np.frombuffer(b"".join([x.ljust(width, PADDING) for x in encoded]), np.uint8)
        return padded.reshape(-1, width), index

    columns, parts = list(map(cells, EXPORTED)), [f"{delimiter.join(EXPORTED)}\r\n".encode()]
    for first in range(0, len(log), ROWS_AT_ONCE):
        rows = np.hstack([table.take(index[first : first + ROWS_AT_ONCE], 0) for table, index in columns])
        parts.append(rows.tobytes().translate(None, PADDING))
    write_export(path, _marked(b"".join(parts)))


def _distinct(column: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Like `np.unique` with its inverse, but without sorting indices or flags."""
    if column.dtype == float:
        return np.unique(column, return_inverse=True)
    seen = np.bincount(column) > 0
    return np.flatnonzero(seen), (seen.cumsum() - 1).take(column)


def _columns(view: PolicyView, actions: Sequence[str]) -> tuple[dict[str, list[Any]], NDArray[Any]]:
    """Return the `action`, `value` and `ties` of each state, and [S, A] q. What is absent is None."""
    acts, first = view.best.any(-1), view.best.argmax(-1)
    # Exact values that are equal in truth may differ by rounding.
    taken = np.take_along_axis(view.q, first[:, None], -1)
    alike = np.isclose(view.q, taken, rtol=1e-10, atol=0) & view.legal & (view.run is None)
    # Only a model can say that a state without an action is an end, and so worth 0.
    values = np.where(acts, view.values.astype(object), np.array(0.0 if view.model else None))
    columns = {
        "action": np.where(acts, np.array(actions, object)[first], np.array(None)).tolist(),
        "value": values.tolist(),
        "ties": (view.best | alike).sum(-1).tolist(),
    }
    return columns, np.where(view.legal, view.q.astype(object), np.array(None))


def _drawn(view: PolicyView) -> NDArray[Any]:
    """Return [S, A] probabilities, or no columns unless the policy draws in a way that its ties do not tell."""
    draws = view.chances is not None and ((view.policy > 0).sum(-1) > 1).any()
    return view.policy if draws else np.empty((len(view.q), 0))


def _edges(view: PolicyView) -> list[list[float]]:
    sides = zip(view.cells.ranges, view.cells.bins, strict=True) if view.cells else ()
    return [np.linspace(low, high, bins + 1).tolist() for (low, high), bins in sides]


def _table(view: PolicyView, delimiter: str) -> bytes:
    columns, q = _columns(view, [as_text(action, delimiter) for action in view.actions])
    states, steps = (
        (view.states.base, view.states.horizon) if isinstance(view.states, ByStep) else (view.states, 0)
    )
    columns = {"state": [as_text(state, delimiter) for state in states] * (steps or 1), **columns}
    columns |= {"step": np.arange(steps).repeat(len(states)).tolist()} if steps else {}
    columns |= {} if view.seen is None else {"seen": np.where(view.seen, "yes", "no").tolist()}
    columns |= {name: [x] * len(q) for name in ("run", "log") if (x := getattr(view, name)) is not None}
    cells = np.unravel_index(np.arange(len(q)), view.cells.bins) if view.cells else ()
    for d, (edges, cell) in enumerate(zip(_edges(view), cells, strict=True)):
        columns |= {f"low_{d}": [edges[i] for i in cell], f"high_{d}": [edges[i + 1] for i in cell]}
    for kind, rows in (("q", q), ("p", _drawn(view))):
        names = (as_text(f"{kind}_{action}", delimiter) for action in view.actions)
        columns |= dict(zip(names, rows.T.tolist(), strict=False))
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter)
    writer.writerows(chain([list(columns)], zip(*columns.values(), strict=True)))
    return _marked(text.getvalue().encode())


def _marked(text: bytes) -> bytes:
    # Excel reads a file as UTF-8 only if it starts with a byte order mark.
    return text if text.isascii() else codecs.BOM_UTF8 + text


def _json(view: PolicyView) -> bytes:
    columns, q = _columns(view, view.actions)
    columns["value"] = list(map(_finite, columns["value"]))
    if view.seen is not None:
        columns["seen"] = view.seen.tolist()
    columns["q"] = [
        {action: _finite(value) for action, value in zip(view.actions, row, strict=True) if value is not None}
        for row in q.tolist()
    ]
    if (drawn := _drawn(view)).size:
        columns["p"] = [
            {action: p for action, p in zip(view.actions, row, strict=True) if p} for row in drawn.tolist()
        ]
    entries = (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
    document = {
        "format": FORMAT,
        "title": view.title,
        "run": view.run,
        "actions": list(view.actions),
        **{name: value for name, value in (("log", view.log), ("edges", _edges(view))) if value},
    }
    # A state takes one line, since Python's quick encoder does not indent.
    encode = json.JSONEncoder(allow_nan=False).encode
    head = "".join(f"  {encode(name)}: {encode(value)},\n" for name, value in document.items())
    states = ",\n".join(
        f"    {encode(name)}: {encode(x)}" for name, x in zip(view.states, entries, strict=True)
    )
    return f'{{\n{head}  "states": {{\n{states}\n  }}\n}}\n'.encode()


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
