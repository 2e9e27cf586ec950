"""The program of one run: what the recorder writes and the back ends read."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import Tensor

DTYPES = (torch.bool, torch.int32, torch.int64, torch.float32, torch.float64)
# Rows that have no rule for one entry.
STORED = ("read", "table", "join", "sums_of", "products_of")

T = TypeVar("T")


class Unsupported(Exception):
    """The code does something that the fused engine cannot."""

    place = ""


class MixesRuns(Unsupported):
    """The code lets one run depend on another."""


@dataclass(eq=False, slots=True)
class Node:
    """One number, or a row of `size` numbers, computed without side effects.

    These work entry by entry, and take a number for a row that is all the same:

    - add sub mul div, quot and rem (both toward zero), and or xor shl shr, lt le eq ne;
    - neg abs floor rint sqrt sin cos pow, where, cast, bitcast;
    - over any number of arguments: sum (left to right) and largest;
    - pick and passing, whose first argument is the position or the level. See `rows`.

    These work along the row that is their last argument:

    - sum_of, largest_of, pick_of and passing_of; and the running sums_of and products_of;
    - slice, whose `value` is where it starts.

    The rest are const, whose `value` is a Python number; table, whose `value` is the bytes of constants; join,
    which puts its arguments end to end; and read and carried, which a `Read` and a `Loop` fill.
    """

    op: str
    dtype: torch.dtype
    args: tuple["Node", ...] = ()
    value: Any = None
    size: int = 1


@dataclass(frozen=True)
class Slot:
    """A tensor that the kernel is given. `size` counts one run's entries.

    Attributes:
        kind: variable, memory or shared; or for one that the kernel makes itself, table or scratch.
        table: the bytes of a table.
    """

    dtype: torch.dtype
    size: int
    kind: str
    table: bytes = b""

    @property
    def shared(self) -> bool:
        return self.kind in ("shared", "table")


@dataclass(eq=False)
class Access:
    """`cells` are a variable, or row `row` of a memory, rows being as long as all the cells together.

    Attributes:
        trusted: `row` counts entries instead, and is known to be in bounds.
    """

    slot: int
    row: Node | None
    cells: list[Node]
    trusted: bool = False

    @property
    def width(self) -> int:
        return sum(cell.size for cell in self.cells)


class Read(Access):
    """Fill the cells."""


class Write(Access):
    """Store the cells."""


@dataclass(eq=False)
class Branch:
    """Run `head`, then `body` if `condition` holds. `kind` is when, rare (a when that few runs take) or repeat."""

    head: list["Statement"]
    condition: Node
    body: list["Statement"]
    kind: str

    @property
    def loops(self) -> bool:
        return self.kind == "repeat"


@dataclass(eq=False)
class Loop:
    """Goes along a row: runs `body` and moves each carried node on, and again if `condition` held before that.

    Attributes:
        carried: each with its first value and its next. Afterwards it keeps the last.
    """

    body: list["Statement"]
    condition: Node
    carried: dict[Node, tuple[Node, Node]]


# A node is computed where it stands as a statement, or else where it is first needed.
Statement = Node | Access | Branch | Loop


@dataclass(eq=False)
class Program:
    """Attributes:
    problems: those of its `require`s. If it has any, the last slot that it is given holds which one a run met.
    rounds: it may add rows up in any order, and use fused multiply-adds.
    """

    slots: list[Slot]
    body: list[Statement]
    problems: list[str] = field(default_factory=list)
    rounds: bool = False
    along_rows: bool = False

    def accesses(self) -> Iterator[Access]:
        return (each for each in nested(self.body) if isinstance(each, Access))

    def variables(self) -> dict[int, bool]:
        """Return the slots of the variables in use, and whether each is written."""
        written: dict[int, bool] = {}
        for access in self.accesses():
            if access.row is None:
                written[access.slot] = written.get(access.slot, False) or isinstance(access, Write)
        return written

    def own_tensors(self, workers: int, device: torch.device) -> list[Tensor]:
        """Return the tensors of the last slots: the tables, and scratch rows for all who work at the same time."""
        # A copy is aligned, which a buffer need not be.
        return [
            torch.frombuffer(bytearray(slot.table), dtype=slot.dtype).to(device, copy=True)
            if slot.table
            else torch.zeros(workers, slot.size, dtype=slot.dtype, device=device)
            for slot in self.slots
            if slot.kind in ("table", "scratch")
        ]


def nested(statements: Iterable[Statement]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        if isinstance(statement, Branch | Loop):
            yield from nested(statement.head if isinstance(statement, Branch) else ())
            yield from nested(statement.body)


def used(statements: Iterable[Statement]) -> dict[Node, None]:
    """Return the nodes that these statements need, arguments first."""
    found: dict[Node, None] = {}
    for statement in nested(statements):
        if isinstance(statement, Access):
            roots = [statement.row, *(statement.cells if isinstance(statement, Write) else ())]
        else:
            roots = [statement if isinstance(statement, Node) else statement.condition]
        for root in filter(None, roots):
            for node in in_order(root, found):
                found[node] = None
    return found


def in_order(
    node: T, done: Container[T], needs: Callable[[Any], Sequence[T]] = lambda node: node.args
) -> Iterator[T]:
    """Yield `node` and what it needs, arguments first. The caller adds each to `done` as it comes."""
    pending = [node]
    while pending:
        top = pending[-1]
        missing = [] if top in done else [arg for arg in needs(top) if arg not in done]
        if missing:
            pending += reversed(missing)
        elif pending.pop() not in done:
            yield top
