"""The scalar program of one run: what the recorder writes and the back ends read."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

DTYPES = (torch.bool, torch.int32, torch.int64, torch.float32, torch.float64)


class Unsupported(Exception):
    """The code does something that the fused engine cannot."""

    place = ""


class MixesRuns(Unsupported):
    """The code lets one run depend on another."""


@dataclass(eq=False, slots=True)
class Node:
    """One number, computed without side effects.

    `op` is one of:

    - `const`, whose `value` is a Python number, and `read`, whose `value` is (a `Read`, a position in it);
    - add sub mul div, quot and rem (both toward zero), and or xor shl shr, lt le eq ne;
    - neg abs floor rint sqrt sin cos pow, where, cast, bitcast;
    - over any number of arguments: sum (left to right) and largest;
    - pick and passing, whose first argument is the position or the level. See `rows`.

    `peers` are the entries of the long row in which it was first computed, itself among them.
    """

    op: str
    dtype: torch.dtype
    args: tuple["Node", ...] = ()
    value: Any = None
    peers: tuple["Node", ...] = ()


@dataclass(frozen=True)
class Slot:
    """A tensor that the kernel is given: a variable, or a memory. `size` counts one run's entries.

    Attributes:
        rows: those of `Weights`.
    """

    dtype: torch.dtype
    size: int
    variable: bool
    shared: bool = False
    rows: tuple[int, ...] = ()


@dataclass(eq=False)
class Read:
    """Fill `cells` from a variable, or from row `row` of a memory, rows being as long as `cells`."""

    slot: int
    row: Node | None
    cells: list[Node] = field(default_factory=list)


@dataclass(eq=False)
class Write:
    """Put `cells` into a variable, or into row `row` of a memory."""

    slot: int
    row: Node | None
    cells: list[Node]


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


Statement = Read | Write | Branch


@dataclass(eq=False)
class Program:
    """`problems` are those of its `require`s. If it has any, a last slot holds which one a run met, from 1."""

    slots: list[Slot]
    body: list[Statement]
    problems: list[str] = field(default_factory=list)

    def accesses(self) -> Iterator[Read | Write]:
        pending = list(reversed(self.body))
        while pending:
            statement = pending.pop()
            if isinstance(statement, Branch):
                pending += reversed(statement.head + statement.body)
            else:
                yield statement

    def variables(self) -> dict[int, bool]:
        """Return the slots of the variables in use, and whether each is written."""
        written: dict[int, bool] = {}
        for access in self.accesses():
            if access.row is None:
                written[access.slot] = written.get(access.slot, False) or isinstance(access, Write)
        return written


def in_order(
    node: Node, done: Container[Node], needs: Callable[[Node], Sequence[Node]] = lambda node: node.args
) -> Iterator[Node]:
    """Yield `node` and what it needs, arguments first. The caller adds each to `done` as it comes."""
    pending = [node]
    while pending:
        top = pending[-1]
        missing = [] if top in done else [arg for arg in needs(top) if arg not in done]
        if missing:
            pending += reversed(missing)
        elif pending.pop() not in done:
            yield top
