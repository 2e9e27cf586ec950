"""Lowering with one run at a time, where SIMD works along a block of a long row instead."""

from torch_sarsa.engine.llvm.kernel import Lowering, stored
from torch_sarsa.engine.llvm.values import ELEMENTS, Value, constant, like, type_of
from torch_sarsa.engine.program import Access, Loop, Node, Program, Read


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

    def load(self, read: Read) -> list[Value]:
        build, element = self.build, stored(self.program.slots[read.slot])
        place, *others = self._entries(read)
        if place.size > 1:
            return [build.masked_load(place, element, constant(1, "i1", place.size))]
        if (size := read.cells[0].size) > 1:
            # LLVM would replace a plain load of weights with an earlier one, which it must then keep on the stack.
            return [build.load(place, element, size, flags="volatile " * self.program.rounds)]
        return [build.load(each, element) for each in (place, *others)]

    def store(self, write: Access, values: list[Value], mask: Value) -> None:
        for value, place in zip(values, self._entries(write), strict=True):
            self.build.store(value, place)

    def entry(self, access: Access, position: Value) -> Value:
        """Return the address of an entry of the run's part."""
        return self.build.address(self.bases[access.slot], stored(self.program.slots[access.slot]), position)

    def _entries(self, access: Access) -> list[Value]:
        offset = self.build.unsigned(self.offset(access), "i64")
        return [self.entry(access, self.build.apply("add", offset, i)) for i in range(len(access.cells))]

    def loop(self, loop: Loop, mask: Value) -> None:
        build, again = self.build, self.build.fresh()
        places = {node: build.allocate(type_of(ELEMENTS[node.dtype], node.size)) for node in loop.carried}
        for node, (first, _) in loop.carried.items():
            build.store(self.value(first), places[node])
        build.label(again, fall_in=True)
        self.values = self.values.new_child(
            {x: build.load(places[x], ELEMENTS[x.dtype], x.size) for x in places}
        )
        self.statements(loop.body, mask)
        last = {node: self.value(following) for node, (_, following) in loop.carried.items()}
        for node, value in last.items():
            build.store(value, places[node])
        build.fork(build.apply("eq", self.value(loop.condition), 0), again)
        self.values = self.values.parents
        self.values.update(last)

    def compute(self, node: Node) -> Value:
        build, element, args = self.build, ELEMENTS[node.dtype], [self.values[arg] for arg in node.args]
        if node.op == "join":
            return build.vector(args)
        if node.size > 1:
            return build.operation(node.op, element, [build.splat(x, node.size // x.size) for x in args])
        if not node.op.endswith("_of"):
            return super().compute(node)
        first, block = args
        if node.op == "passing_of":
            return self._nth(block, first)
        if node.op == "largest_of":
            return build.larger(first, self._largest(block))
        if block.floating:
            flags, whole = "reassoc " * self.program.rounds, 1 << (block.size - 1).bit_length()
            # LLVM adds entries in halves only if their number is a power of 2.
            picks = [min(i, block.size) for i in range(whole if flags else block.size)]
            block = build.shuffle(block, like(block, -0.0), picks)
            return build.call(f"vector.reduce.fadd.{block.suffix}", element, 1, first, block, flags=flags)
        return build.apply("add", first, build.call(f"vector.reduce.add.{block.suffix}", element, 1, block))

    def _largest(self, row: Value) -> Value:
        build = self.build
        if row.element == "i1":
            return build.apply("ne", build.as_bits(row), 0)
        while row.size > 2:
            half = 1 << ((row.size - 1).bit_length() - 1)
            upper = [i if i < row.size else i - half for i in range(half, 2 * half)]
            row = build.larger(build.shuffle(row, row, range(half)), build.shuffle(row, row, upper))
        return build.larger(*(build.emit(f"extractelement {row}, i32 {i}", row.element) for i in (0, 1)))

    def _nth(self, flags: Value, n: Value) -> Value:
        """Clear the flags before the one wanted."""
        build, bits = self.build, self.build.unsigned(self.build.as_bits(flags), f"i{max(64, flags.size)}")
        left, remaining = build.allocate(bits.type), build.allocate("i32")
        again, found = build.fresh(), build.fresh()
        build.store(bits, left)
        build.store(build.intrinsic("smin", n, like(n, flags.size)), remaining)
        build.label(again, fall_in=True)
        bits, n = build.load(left, bits.element), build.load(remaining, "i32")
        build.fork(build.apply("lt", like(n, 0), n), found)
        build.store(build.apply("and", bits, build.apply("sub", bits, 1)), left)
        build.store(build.apply("sub", n, 1), remaining)
        build.jump(again)
        build.label(found)
        position = build.unsigned(build.intrinsic("cttz", bits, constant(0, "i1")), "i32")
        return build.intrinsic("umin", position, like(n, flags.size - 1))
