"""Lowering for a step with `Weights`: one run at a time, and its long rows a block of entries at a time."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from torch_sarsa.engine.llvm.single import Single
from torch_sarsa.engine.llvm.values import ELEMENTS, Value, constant, like
from torch_sarsa.engine.program import Branch, Node, Program, Read, Statement, Write
from torch_sarsa.engine.weights import BLOCK, SHORTEST_ROW


class _Reading(NamedTuple):
    """Where in the text some weights were read, in which scope, and how many had been overwritten by then."""

    line: int
    scope: object
    written: int


class Blocks(Single):
    """Loads each weight where it is used: a network has too many to wait in registers."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.build.contracts = True
        self._readings: dict[Read, _Reading] = {}
        self._written = [0] * len(program.slots)
        self._open: set[tuple[Node, ...]] = set()

    def statements(self, statements: list[Statement], mask: Value) -> None:
        for statement in statements:
            if isinstance(statement, Branch) or not self.program.slots[statement.slot].rows:
                super().statements([statement], mask)
            elif isinstance(statement, Write):
                self._write(statement)
            else:
                written = self._written[statement.slot]
                self._readings[statement] = _Reading(len(self.build.lines), self.values.maps[0], written)
                self.build.lines.append("")

    def needs(self, node: Node) -> Sequence[Node]:
        return () if self._block_of(node) or _is_long_sum(node) else super().needs(node)

    def compute(self, node: Node) -> Value:
        build, element = self.build, ELEMENTS[node.dtype]
        if node.op == "read":
            return self._load(node, 1)
        if block := self._block_of(node):
            return build.emit(f"extractelement {self._pack(block)}, i32 {block.index(node)}", element)
        if _is_long_sum(node):
            row, name = self._folded(node), f"vector.reduce.fadd.{constant(0, element, BLOCK).suffix}"
            return build.call(name, element, 1, constant(-0.0, element), row, flags="reassoc ")
        return super().compute(node)

    def _pack(self, nodes: Sequence[Node]) -> Value:
        if len(nodes) == 1:
            return self.value(nodes[0])
        if self._are_adjacent(nodes):
            return self._load(nodes[0], len(nodes))
        return super()._pack(nodes)

    def _packed(self, nodes: tuple[Node, ...]) -> Value:
        build, self._open = self.build, self._open | {nodes}
        if len(nodes) == BLOCK and all(map(self._runs_along_weights, nodes)):
            sums = [self._folded(node) for node in nodes]
            while len(sums) > 1:
                sums = [
                    build.apply("add", *(build.shuffle(x, y, range(i, 2 * BLOCK, 2)) for i in (0, 1)))
                    for x, y in zip(sums[::2], sums[1::2], strict=True)
                ]
            packed = sums[0]
        elif any(map(self._runs_along_weights, nodes)):
            packed = build.vector([self.value(node) for node in nodes])
        else:
            packed = super()._packed(nodes)
        self._open = self._open - {nodes}
        return packed

    def _write(self, write: Write) -> None:
        rows = self.program.slots[write.slot].rows
        for end, length in zip(accumulate(rows), rows, strict=True):
            for start in range(end - length, end, BLOCK):
                block = self._pack(write.cells[start : min(start + BLOCK, end)])
                self.build.store(block, self.build.address(self.bases[write.slot], block.element, start))
                self._written[write.slot] += block.size

    def _load(self, first: Node, size: int) -> Value:
        """Load weights here if they cannot have changed since they were read, and otherwise back there."""
        read, start = first.value
        build, reading, element = self.build, self._readings[read], ELEMENTS[first.dtype]
        place = build.address(self.bases[read.slot], element, start)
        # LLVM would replace a plain load with an earlier one, whose value it must then keep on the stack.
        loaded = build.load(place, element, size, flags="volatile ")
        if self._written[read.slot] - reading.written > start or reading.scope is not self.values.maps[0]:
            build.lines[reading.line] += "\n" + "\n".join(build.lines[-2:])
            build.lines[-2:] = "", ""
        return loaded

    def _folded(self, total: Node) -> Value:
        """Return a block with the same sum as the arguments of `total`."""
        build = self.build
        blocks = [self._pack(total.args[i : i + BLOCK]) for i in range(0, len(total.args), BLOCK)]
        if (last := blocks[-1]).size < BLOCK:
            last = build.splat(last, 2) if last.size == 1 else last
            picks = [i if i < blocks[-1].size else last.size for i in range(BLOCK)]
            blocks[-1] = build.shuffle(last, like(last, 0), picks)
        # Two chains of multiply-adds run side by side.
        chains = [build.operation("sum", last.element, blocks[i::2]) for i in range(min(2, len(blocks)))]
        return build.operation("sum", last.element, chains)

    def _block_of(self, node: Node) -> tuple[Node, ...]:
        """Return the peers that are computed together with this node, unless they are waiting for it."""
        start = node.peers.index(node) // BLOCK * BLOCK if node.peers else 0
        block = node.peers[start : start + BLOCK]
        return () if len(block) < 2 or block in self._open else block

    def _are_adjacent(self, nodes: Sequence[Node]) -> bool:
        read, start = nodes[0].value if nodes[0].op == "read" else (None, 0)
        return read in self._readings and read.cells[start : start + len(nodes)] == list(nodes)

    def _runs_along_weights(self, node: Node) -> bool:
        """Say whether this is a sum of products with weights that lie next to each other."""
        return _is_long_sum(node) and any(
            map(self._are_adjacent, zip(node.args[0].args, node.args[1].args, strict=False))
        )


def _is_long_sum(node: Node) -> bool:
    return node.op == "sum" and node.dtype.is_floating_point and len(node.args) >= SHORTEST_ROW
