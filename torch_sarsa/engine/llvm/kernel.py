"""Lowers a program to one LLVM function that works through tiles of runs.

The function takes a block of 64-bit words: the number of runs, the next run that no thread has claimed, how many
runs a claim takes, how many threads there are and how many have begun, and then an address for each slot.
"""

from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import Any

from torch_sarsa.engine.llvm.values import ELEMENTS, Builder, Value, constant, like, type_of
from torch_sarsa.engine.program import (
    Access,
    Branch,
    Loop,
    Node,
    Program,
    Read,
    Slot,
    Statement,
    in_order,
    used,
)

HEADER_WORDS = 5


def stored(slot: Slot) -> str:
    """Return the element type in memory, where a boolean takes a byte."""
    element = ELEMENTS[slot.dtype]
    return "i8" if element == "i1" else element


def _reads_of_conditions(statements: list[Statement]) -> dict[Branch, list[Node]]:
    """Return the reads that decide each `when`."""
    whens = [x for x in statements if isinstance(x, Branch) and not x.loops and not x.head]
    return {x: [node for node in used([x.condition]) if node.op == "read"] for x in whens}


class Lowering(ABC):
    """What all lane counts share: the loop over tiles, variables, control flow and bounds."""

    def __init__(self, program: Program, lanes: int) -> None:
        self.program, self.lanes = program, lanes
        self.build = Builder(contracts=program.rounds)
        self.values: ChainMap[Any, Value] = ChainMap()
        self.registers: dict[int, list[Value]] = {}
        self.bases: dict[int, Value] = {}

    def text(self) -> str:
        build, block = self.build, Value("%block", "ptr")
        runs, grain = (build.load(build.address(block, "i64", word), "i64") for word in (0, 2))
        tile = build.allocate("i64")
        if self.program.along_rows:
            begun = build.emit(f"atomicrmw add {build.address(block, 'i64', 4)}, i64 1 monotonic", "i64")
            self.thread = build.apply("urem", begun, build.load(build.address(block, "i64", 3), "i64"))
        build.label("claim", fall_in=True)
        claimed = build.emit(f"atomicrmw add {build.address(block, 'i64', 1)}, {grain} monotonic", "i64")
        build.fork(build.apply("lt", claimed, runs), "done")
        stop = build.intrinsic("smin", build.apply("add", claimed, grain), runs)
        build.store(claimed, tile)
        build.label("tile", fall_in=True)
        first = build.load(tile, "i64")
        build.fork(build.apply("lt", first, stop), "claim")
        self.locate(first, lambda slot: build.load(build.address(block, "i64", HEADER_WORDS + slot), "ptr"))
        self.tile_body(self.enter(build.apply("sub", stop, first)))
        build.store(build.apply("add", first, self.lanes), tile)
        build.jump("tile")
        build.label("done")
        build.lines.append("ret void")
        return build.function('define void @kernel(ptr %block) nounwind "prefer-vector-width"="512"')

    def locate(self, run: Value, origin: Callable[[int], Value]) -> None:
        """Note where each slot's part for a run begins, given where it does for run 0."""
        for index in sorted({access.slot for access in self.program.accesses()}):
            slot = self.program.slots[index]
            owner = self.thread if slot.kind == "scratch" else run
            offset = self.build.apply("mul", owner, 0 if slot.shared else slot.size)
            self.bases[index] = self.build.address(origin(index), stored(slot), offset)

    def tile_body(self, mask: Value) -> None:
        """Bring the variables into registers, run the program, and put back those that it changes."""
        build, variables = self.build, self.program.variables()
        for index in variables:
            slot = self.program.slots[index]
            element = ELEMENTS[slot.dtype]
            self.registers[index] = [self.register(index, element) for _ in range(slot.size)]
            for cell, register in enumerate(self.registers[index]):
                build.store(build.cast(self.fetch(index, cell, mask), element), register)
        self.statements(self.program.body, mask)
        for index in filter(variables.get, variables):
            slot = self.program.slots[index]
            for cell, register in enumerate(self.registers[index]):
                value = build.load(register, ELEMENTS[slot.dtype], self.lanes)
                self.put_back(index, cell, build.cast(value, stored(slot)), mask)

    def register(self, slot: int, element: str) -> Value:
        return self.build.allocate(type_of(element, self.lanes))

    def statements(self, statements: list[Statement], mask: Value) -> None:
        build, undecided = self.build, _reads_of_conditions(statements) if self.lanes > 1 else {}
        for place, statement in enumerate(statements):
            for branch in [x for x, reads in undecided.items() if all(map(self.values.__contains__, reads))]:
                # A wrong guess about a branch costs less if the processor need not wait to learn of it.
                taken = build.as_bits(build.apply("and", mask, self.value(branch.condition)))
                self.values[branch] = build.right_here(build.unsigned(taken, "i32"))
                del undecided[branch]
            if isinstance(statement, Branch):
                self._compute_shared(statement, statements[place + 1 :])
                self._branch(statement, mask)
            elif isinstance(statement, Node):
                self.value(statement)
            elif isinstance(statement, Loop):
                self.loop(statement, mask)
            elif statement.row is None:
                self._variable(statement, mask)
            elif isinstance(statement, Read):
                loaded = self.load(statement)
                for cell, value in zip(statement.cells, loaded, strict=True):
                    self.values[cell] = build.cast(value, ELEMENTS[cell.dtype])
            else:
                element = stored(self.program.slots[statement.slot])
                values = [build.cast(self.value(cell), element) for cell in statement.cells]
                self.store(statement, values, mask)

    def _compute_shared(self, branch: Branch, later: list[Statement]) -> None:
        """What a branch computes is lost after it. So what is needed there again is computed before it, once."""
        again = used(later)
        for node in used([branch]):
            ready = node.args and all(arg in self.values for arg in self.needs(node))
            if node.op == "const" or (ready and node in again):
                self.value(node)

    def _variable(self, access: Access, mask: Value) -> None:
        for cell, register in zip(access.cells, self.registers[access.slot], strict=True):
            old = self.build.load(register, ELEMENTS[cell.dtype], self.lanes)
            if isinstance(access, Read):
                self.values[cell] = old
            else:
                self.build.store(self.build.select(mask, self.value(cell), old), register)

    def _branch(self, branch: Branch, outer: Value) -> None:
        build = self.build
        head, after, running = build.fresh(), build.fresh(), build.allocate(outer.type)
        build.store(outer, running)
        build.label(head, fall_in=True)
        self.values = self.values.new_child()
        mask = build.load(running, "i1", self.lanes)
        self.statements(branch.head, mask)
        mask = build.apply("and", mask, self.value(branch.condition))
        build.fork(build.apply("ne", self.values.get(branch) or build.as_bits(mask), 0), after)
        mask = mask if self.lanes > 1 else like(mask, 1)
        build.store(mask, running)
        self.body(branch, mask)
        build.jump(head if branch.loops else after)
        self.values = self.values.parents
        build.label(after)

    def body(self, branch: Branch, mask: Value) -> None:
        self.statements(branch.body, mask)

    def loop(self, loop: Loop, mask: Value) -> None:
        raise NotImplementedError

    def row(self, access: Access) -> Value:
        """Return the number of the row. This is the bounds check of every memory access."""
        assert access.row is not None
        row, last = self.value(access.row), self.program.slots[access.slot].size // len(access.cells) - 1
        return row if access.trusted else self.build.intrinsic("umin", row, like(row, last))

    def offset(self, access: Access) -> Value:
        """Return where the row starts within a run's part."""
        return self.build.apply("mul", self.row(access), 1 if access.trusted else len(access.cells))

    def value(self, node: Node) -> Value:
        for needed in in_order(node, self.values, self.needs):
            self.values[needed] = self.compute(needed)
        return self.values[node]

    def needs(self, node: Node) -> Sequence[Node]:
        return node.args

    def compute(self, node: Node) -> Value:
        if node.op == "const":
            return constant(node.value, ELEMENTS[node.dtype], self.lanes)
        return self.build.operation(node.op, ELEMENTS[node.dtype], [self.values[arg] for arg in node.args])

    @abstractmethod
    def enter(self, remaining: Value) -> Value:
        """Start a tile, with `remaining` runs left to do, and return which lanes hold one."""

    @abstractmethod
    def fetch(self, slot: int, cell: int, mask: Value) -> Value:
        """Load one entry of a variable."""

    @abstractmethod
    def put_back(self, slot: int, cell: int, value: Value, mask: Value) -> None:
        """Store one entry of a variable."""

    @abstractmethod
    def load(self, read: Read) -> list[Value]:
        """Load a row of a memory."""

    @abstractmethod
    def store(self, write: Access, values: list[Value], mask: Value) -> None:
        """Store a row of a memory."""
