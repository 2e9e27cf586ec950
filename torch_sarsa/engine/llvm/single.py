"""Lowering with one run at a time, where SIMD works along a long row instead."""

from collections.abc import Sequence

from torch_sarsa.engine.llvm.kernel import Lowering, stored
from torch_sarsa.engine.llvm.values import ELEMENTS, Value, constant, like
from torch_sarsa.engine.program import Node, Program, Read

ROW_OPS = frozenset({"sum", "largest", "pick", "passing"})
LONG_ROW = 12


class Single(Lowering):
    def __init__(self, program: Program) -> None:
        super().__init__(program, lanes=1)

    def enter(self, remaining: Value) -> Value:
        return constant(1, "i1")

    def fetch(self, slot: int, cell: int, mask: Value) -> Value:
        element = stored(self.program.slots[slot])
        return self.build.load(self.build.address(self.bases[slot], element, cell), element)

    def put_back(self, slot: int, cell: int, value: Value, mask: Value) -> None:
        self.build.store(value, self.build.address(self.bases[slot], value.element, cell))

    def load(self, read: Read, offset: Value) -> list[Value]:
        build, element = self.build, stored(self.program.slots[read.slot])
        place = build.address(self.bases[read.slot], element, build.unsigned(offset, "i64"))
        # LLVM drops whichever goes unused of the whole row and its entries.
        self.values[read] = build.load(place, element, len(read.cells))
        return [build.load(build.address(place, element, i), element) for i in range(len(read.cells))]

    def store(self, slot: int, offset: Value, values: list[Value], mask: Value) -> None:
        place = self.build.address(self.bases[slot], values[0].element, self.build.unsigned(offset, "i64"))
        for i, value in enumerate(values):
            self.build.store(value, self.build.address(place, value.element, i))

    def needs(self, node: Node) -> Sequence[Node]:
        return () if self._is_packed(node) else node.args

    def compute(self, node: Node) -> Value:
        if not self._is_packed(node):
            return super().compute(node)
        build = self.build
        if node.op == "passing":
            row, level = self._pack(node.args[1:]), self.value(node.args[0])
            return self._scan(row, level) if row.floating else self._nth(row, level)
        if node.op == "pick":
            row, position = self._pack(node.args[1:]), self.value(node.args[0])
            position = build.intrinsic("umin", position, like(position, row.size - 1))
            return build.emit(f"extractelement {row}, {position}", row.element)
        if node.op == "sum" and all(
            arg.op == "cast" and ELEMENTS[arg.args[0].dtype] == "i1" for arg in node.args
        ):
            count = build.intrinsic("ctpop", build.as_bits(self._pack([arg.args[0] for arg in node.args])))
            return build.cast(build.unsigned(count, "i32"), ELEMENTS[node.dtype])
        row = self._pack(node.args)
        if node.op == "largest":
            return self._largest(row)
        if row.floating:
            return build.call(
                f"vector.reduce.fadd.{row.suffix}", row.element, 1, constant(-0.0, row.element), row
            )
        return build.call(f"vector.reduce.add.{row.suffix}", row.element, 1, row)

    @staticmethod
    def _is_packed(node: Node) -> bool:
        return node.op in ROW_OPS and len(node.args) > LONG_ROW

    def _pack(self, nodes: Sequence[Node]) -> Value:
        """Return the nodes as one vector, computed with vector operations as far back as they are alike."""
        nodes = tuple(nodes)
        if nodes not in self.values:
            self.values[nodes] = self._packed(nodes)
        return self.values[nodes]

    def _packed(self, nodes: tuple[Node, ...]) -> Value:
        build, first = self.build, nodes[0]
        if all(node is first for node in nodes):
            return build.splat(self.value(first), len(nodes))
        if all(node.op == first.op for node in nodes):
            if first.op == "read" and first.value[0] in self.values:
                if all(node.value[0] is first.value[0] for node in nodes):
                    row = self.values[first.value[0]]
                    picked = build.shuffle(row, row, [node.value[1] for node in nodes])
                    return build.cast(picked, ELEMENTS[first.dtype])
            elif first.args and self._alike(nodes):
                columns = [self._pack(column) for column in zip(*(node.args for node in nodes), strict=True)]
                return build.operation(first.op, ELEMENTS[first.dtype], columns)
        return build.vector([self.value(node) for node in nodes])

    @staticmethod
    def _alike(nodes: tuple[Node, ...]) -> bool:
        """Say whether the nodes take the same types, and none feeds another as in a running sum."""
        shapes = {tuple(arg.dtype for arg in node.args) for node in nodes}
        return len(shapes) == 1 and set(nodes).isdisjoint(arg for node in nodes for arg in node.args)

    def _largest(self, row: Value) -> Value:
        build = self.build
        while row.size > 2:
            half = 1 << ((row.size - 1).bit_length() - 1)
            upper = [i if i < row.size else i - half for i in range(half, 2 * half)]
            row = build.larger(build.shuffle(row, row, range(half)), build.shuffle(row, row, upper))
        return build.larger(*(build.emit(f"extractelement {row}, i32 {i}", row.element) for i in (0, 1)))

    def _scan(self, row: Value, level: Value) -> Value:
        """Add the entries up, in a loop, until they pass the level."""
        build = self.build
        entries, sums, positions = map(build.allocate, (row.type, row.element, "i32"))
        again, found = build.fresh(), build.fresh()
        build.store(row, entries)
        build.store(like(level, 0), sums)
        build.store(constant(0, "i32"), positions)
        build.label(again, fall_in=True)
        position = build.load(positions, "i32")
        entry = build.load(build.address(entries, row.element, position), row.element)
        total = build.apply("add", build.load(sums, row.element), entry)
        onward = build.apply("le", total, level), build.apply("lt", position, row.size - 1)
        build.fork(build.apply("and", *onward), found)
        build.store(total, sums)
        build.store(build.apply("add", position, 1), positions)
        build.jump(again)
        build.label(found)
        return position

    def _nth(self, flags: Value, n: Value) -> Value:
        """Find the 64 flags that hold the one wanted, then clear those before it."""
        build = self.build
        words = -(-flags.size // 64)
        bits = build.unsigned(build.as_bits(flags), f"i{64 * words}")
        word, start = build.unsigned(bits, "i64"), like(n, 0)
        for i in range(64, flags.size, 64):
            count = build.unsigned(build.intrinsic("ctpop", word), "i32")
            later = build.apply("le", count, n)
            word = build.select(later, build.unsigned(build.apply("lshr", bits, i), "i64"), word)
            n = build.select(later, build.apply("sub", n, count), n)
            start = build.select(later, like(n, i), start)
        left, remaining = build.allocate("i64"), build.allocate("i32")
        again, found = build.fresh(), build.fresh()
        build.store(word, left)
        build.store(build.intrinsic("smin", n, like(n, 64)), remaining)
        build.label(again, fall_in=True)
        word, n = build.load(left, "i64"), build.load(remaining, "i32")
        build.fork(build.apply("lt", like(n, 0), n), found)
        build.store(build.apply("and", word, build.apply("sub", word, 1)), left)
        build.store(build.apply("sub", n, 1), remaining)
        build.jump(again)
        build.label(found)
        position = build.unsigned(build.intrinsic("cttz", word, constant(0, "i1")), "i32")
        return build.intrinsic("umin", build.apply("add", start, position), like(n, flags.size - 1))
