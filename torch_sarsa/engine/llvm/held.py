"""Keeps a memory of very few rows on the stack while a tile runs, so that no lane needs a load of its own."""

from torch_sarsa.engine.llvm.values import Builder, Value, type_of

# As measured. With more rows, choosing among all of them costs as much as a load for each lane.
MOST_ROWS, MOST_ENTRIES = 4, 64


class Held:
    """Each of the `size` entries of a run's part is a vector, with a lane for each run."""

    def __init__(self, build: Builder, element: str, size: int, lanes: int) -> None:
        self.build, self.element, self.size, self.lanes = build, element, size, lanes
        self.place = build.allocate(f"[{size} x {type_of(element, lanes)}]")

    def __getitem__(self, entry: int) -> Value:
        return self.build.load(self._place_of(entry), self.element, self.lanes)

    def __setitem__(self, entry: int, value: Value) -> None:
        self.build.store(value, self._place_of(entry))

    def load(self, row: Value, width: int) -> list[Value]:
        columns = ([self[entry] for entry in range(i, self.size, width)] for i in range(width))
        return [self.build.operation("pick", self.element, [row, *column]) for column in columns]

    def store(self, row: Value, values: list[Value], mask: Value) -> None:
        build = self.build
        for entry in range(self.size):
            number, i = divmod(entry, len(values))
            here = build.apply("and", mask, build.apply("eq", row, number))
            self[entry] = build.select(here, values[i], self[entry])

    def _place_of(self, entry: int) -> Value:
        return self.build.address(self.place, self.element, entry * self.lanes)
