"""Lowering with one run in each SIMD lane."""

from collections.abc import Callable, Sequence

from torch_sarsa.engine.llvm.held import MOST_ENTRIES, MOST_ROWS, Held
from torch_sarsa.engine.llvm.kernel import Lowering, stored
from torch_sarsa.engine.llvm.single import Single
from torch_sarsa.engine.llvm.values import ELEMENTS, Value, constant, integers, like, type_of
from torch_sarsa.engine.program import Access, Branch, Node, Program, Read, nested

# Where a vector lies on the stack, and its element type.
Spilled = tuple[Value, str]
# Reads and writes of memory that a step makes in lanes. SARSA on a table makes 9, and 16-step SARSA 14.
FEW_ACCESSES = 13


class Lanes(Lowering):
    """Memory is read with one load a lane for several entries, and then transposed.

    Attributes:
        gathers: single entries are gathered and scattered instead. That takes fewer instructions, but each
            result comes later, so it pays only in a step with many of them.
        held: the smallest memories that every step uses, by their slots.
    """

    def __init__(self, program: Program, lanes: int, quick_gathers: bool = False) -> None:
        super().__init__(program, lanes)
        branches = [each for each in nested(program.body) if isinstance(each, Branch)]
        self._in_loops = {
            x.slot for b in branches if b.loops for x in b.head + b.body if isinstance(x, Access)
        }
        accesses = [x for x in program.accesses() if x.row is not None]
        large = {
            x.slot for x in accesses if program.slots[x.slot].size > min(MOST_ENTRIES, MOST_ROWS * x.width)
        }
        self.held = {
            index: Held(self.build, stored(slot), slot.size, lanes)
            for index, slot in enumerate(program.slots)
            if slot.kind == "memory" and index in self._in_loops - large
        }
        rare = {*nested(each for each in branches if each.kind == "rare")}
        slow = sum(x not in rare and x.slot not in self.held for x in accesses)
        self.gathers = quick_gathers and slow > FEW_ACCESSES

    def enter(self, remaining: Value) -> Value:
        build, order = self.build, integers(range(self.lanes), "i64")
        last = build.splat(build.apply("sub", remaining, 1), self.lanes)
        # A lane without a run reads the last run's memory, and writes nothing.
        self.runs = build.intrinsic("smin", order, last)
        return build.apply("le", order, last)

    def tile_body(self, mask: Value) -> None:
        entries = [(slot, entry) for slot, held in self.held.items() for entry in range(held.size)]
        for slot, entry in entries:
            self.held[slot][entry] = self.fetch(slot, entry, mask)
        super().tile_body(mask)
        for slot, entry in entries:
            self.put_back(slot, entry, self.held[slot][entry], mask)

    def register(self, slot: int, element: str) -> Value:
        """A variable that only branches use stays on the stack. LLVM would copy it about at every step."""
        place = super().register(slot, element)
        if slot not in self._in_loops and element != "i1":
            self._pin(place, type_of(element, self.lanes))
        return place

    def fetch(self, slot: int, cell: int, mask: Value) -> Value:
        element = stored(self.program.slots[slot])
        return self.build.masked_load(self._variable_place(slot, cell), element, mask)

    def put_back(self, slot: int, cell: int, value: Value, mask: Value) -> None:
        self.build.masked_store(value, self._variable_place(slot, cell), mask)

    def load(self, read: Read) -> list[Value]:
        build, element = self.build, stored(self.program.slots[read.slot])
        if held := self.held.get(read.slot):
            return held.load(self.row(read), read.width)
        if self.gathers and read.width == 1 and element != "i8":
            place = build.address(self.bases[read.slot], element, self._in_tile(read))
            return [build.masked_load(place, element, constant(1, "i1", self.lanes))]
        spilled = self._offsets(read)
        places = [self._place(read.slot, spilled, lane) for lane in range(self.lanes)]
        columns: list[Value] = []
        while width := min(4, len(read.cells) - len(columns)):
            rows = [
                self._load_row(build.address(place, element, len(columns)), element, width)
                for place in places
            ]
            columns += self._transposed(rows)[:width]
        return columns

    def store(self, write: Access, values: list[Value], mask: Value) -> None:
        build, element = self.build, values[0].element
        if held := self.held.get(write.slot):
            held.store(self.row(write), values, mask)
            return
        if self.gathers and len(values) <= 2 and element != "i8":
            for i, value in enumerate(values):
                first = build.address(self.bases[write.slot], element, i)
                build.masked_store(value, build.address(first, element, self._in_tile(write)), mask)
            return
        offsets, columns = self._offsets(write), [*map(self._spill, values)]

        def copy(lane: Value | int) -> None:
            place = self._place(write.slot, offsets, lane)
            for i, (cell, column) in enumerate(zip(write.cells, columns, strict=True)):
                value = constant(cell.value, element) if cell.op == "const" else self._lane(column, lane)
                build.store(value, build.address(place, element, i))

        if len(values) > 2:
            self._each_active(mask, copy)
            return
        some, after = build.fresh(), build.fresh()
        build.fork(build.apply("eq", build.as_bits(mask), -1), some)
        for lane in range(self.lanes):
            copy(lane)
        build.jump(after)
        build.label(some)
        self._each_active(mask, copy)
        build.label(after, fall_in=True)

    def body(self, branch: Branch, mask: Value) -> None:
        """A rare body is lowered for one run, and run for each lane that needs it, on the spilled variables."""
        if branch.kind != "rare":
            super().body(branch, mask)
            return
        build, inner = self.build, Program(self.program.slots, branch.body)
        variables = inner.variables()
        spilled = {
            slot: [self._spill(self._register(slot, register)) for register in self.registers[slot]]
            for slot in variables
        }
        self._each_active(mask, lambda lane: _OneLane(self, inner, lane, spilled).run())
        for slot in filter(variables.get, variables):
            for register, (place, element) in zip(self.registers[slot], spilled[slot], strict=True):
                column = build.load(place, element, self.lanes)
                build.store(build.cast(column, ELEMENTS[self.program.slots[slot].dtype]), register)

    def _register(self, slot: int, register: Value) -> Value:
        variable = self.program.slots[slot]
        return self.build.cast(
            self.build.load(register, ELEMENTS[variable.dtype], self.lanes), stored(variable)
        )

    def _each_active(self, mask: Value, emit: Callable[[Value], None]) -> None:
        """Loop over the lanes of a mask that has at least one."""
        build, again, active = self.build, self.build.fresh(), self.build.as_bits(mask)
        pending = build.allocate(active.type)
        build.store(active, pending)
        build.label(again, fall_in=True)
        active = build.load(pending, active.element)
        emit(build.unsigned(build.intrinsic("cttz", active, constant(1, "i1")), "i64"))
        active = build.apply("and", active, build.apply("sub", active, 1))
        build.store(active, pending)
        build.fork(build.apply("eq", active, 0), again)

    def _variable_place(self, slot: int, cell: int) -> Value:
        size = self.program.slots[slot].size
        if size == 1:
            return self.bases[slot]
        offsets = integers(range(cell, size * self.lanes, size), "i64")
        return self.build.address(self.bases[slot], stored(self.program.slots[slot]), offsets)

    def _offsets(self, access: Access) -> Spilled:
        """Memories of one shape, such as weights and their traces, share the offsets of a row."""
        memory = self.program.slots[access.slot]
        key = access.row, access.width, memory.size, memory.shared
        if key not in self.values:
            self.values[key] = self._in_tile(access)
            self.values[key, "spilled"], _ = self._spill(self.values[key])
        return self.values[key, "spilled"], self.values[key].element

    def _in_tile(self, access: Access) -> Value:
        """Return where each run's row starts, from the start of the tile."""
        build, memory, offset = self.build, self.program.slots[access.slot], self.offset(access)
        if memory.shared:
            return offset
        element = "i32" if memory.size * self.lanes < 2**31 else "i64"
        runs = build.unsigned(self.runs, element)
        return build.apply(
            "add", build.unsigned(offset, element), build.apply("mul", runs, like(runs, memory.size))
        )

    def _spill(self, vector: Value) -> Spilled:
        """Put a vector on the stack, where a lane costs one load; taking it from a register costs more."""
        place = self.build.allocate(vector.type)
        self.build.store(vector, place)
        self._pin(place, vector.type)
        return place, vector.element

    def _pin(self, place: Value, type: str) -> None:
        """An empty instruction that may change a place on the stack keeps LLVM from using a register instead."""
        operand = f"ptr elementtype({type}) {place.name}"
        self.build.lines.append(f'call void asm "", "=*m,*m"({operand}, {operand})')

    def _lane(self, spilled: Spilled, lane: Value | int) -> Value:
        return self.build.load(self.build.address(*spilled, lane), spilled[1])

    def _place(self, slot: int, offsets: Spilled, lane: Value | int) -> Value:
        offset = self.build.unsigned(self._lane(offsets, lane), "i64")
        return self.build.address(self.bases[slot], stored(self.program.slots[slot]), offset)

    def _load_row(self, place: Value, element: str, width: int) -> Value:
        if width != 3:
            return self.build.load(place, element, width)
        # The fourth entry, which may lie outside the tensor, is not read.
        return self.build.masked_load(place, element, integers([1, 1, 1, 0], "i1"))

    def _transposed(self, rows: list[Value]) -> list[Value]:
        """Return the columns of a row for each lane, the rows being 1, 2 or 4 long."""
        build, width = self.build, rows[0].size
        if width == 1:
            return [build.vector(rows)]
        if width == 2 or len(rows) < 8:
            whole = build.joined(rows)
            return [build.shuffle(whole, whole, range(i, whole.size, width)) for i in range(width)]
        blocks = [self._transposed_block(rows[i : i + 8]) for i in range(0, len(rows), 8)]
        return [build.joined(parts) for parts in zip(*blocks, strict=True)]

    def _transposed_block(self, rows: list[Value]) -> list[Value]:
        """Transpose 8 rows of 4 in two rounds. Left to itself LLVM takes three; `freeze` keeps them as written."""
        build = self.build
        a, b, c, d = (build.joined([rows[i], rows[i + 2]]) for i in (0, 1, 4, 5))
        even, odd = (
            [
                build.frozen(build.shuffle(x, y, [i + j for i in range(start, 8, 2) for j in (0, 8)]))
                for x, y in ((a, b), (c, d))
            ]
            for start in (0, 1)
        )
        return [
            build.shuffle(first, second, [i + j for i in range(start, 16, 4) for j in (0, 1)])
            for start in (0, 2)
            for first, second in (even, odd)
        ]


class _OneLane(Single):
    """Lowers statements for the run in one lane of a tile, inside the function of the whole tile."""

    def __init__(self, tile: Lanes, program: Program, lane: Value, spilled: dict[int, list[Spilled]]) -> None:
        super().__init__(program)
        self.tile, self.build, self.lane, self.spilled = tile, tile.build, lane, spilled

    def run(self) -> None:
        self.locate(self.lane, self.tile.bases.__getitem__)
        for slot, held in self.tile.held.items():
            self.bases[slot] = self.build.address(held.place, held.element, self.lane)
        self.tile_body(constant(1, "i1"))

    def entry(self, access: Access, position: Value) -> Value:
        apart = self.tile.lanes if access.slot in self.tile.held else 1
        return super().entry(access, self.build.apply("mul", position, apart))

    def fetch(self, slot: int, cell: int, mask: Value) -> Value:
        place, element = self.spilled[slot][cell]
        return self.build.load(self.build.address(place, element, self.lane), element)

    def put_back(self, slot: int, cell: int, value: Value, mask: Value) -> None:
        self.build.store(value, self.build.address(*self.spilled[slot][cell], self.lane))

    def needs(self, node: Node) -> Sequence[Node]:
        return () if node in self.tile.values else super().needs(node)

    def compute(self, node: Node) -> Value:
        if node.op == "const" or node not in self.tile.values:
            return super().compute(node)
        column = self.tile.values[node]
        return self.build.emit(f"extractelement {column}, {self.lane}", column.element)
