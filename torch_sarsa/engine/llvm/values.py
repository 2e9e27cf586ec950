"""LLVM text for the arithmetic of a program, on vectors of any length."""

import struct
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import torch

ELEMENTS = {
    torch.bool: "i1",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float32: "float",
    torch.float64: "double",
}
ON_FLOATS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "rem": "frem"}
ON_INTEGERS = {"shr": "ashr", "quot": "sdiv", "rem": "srem"}
RELATIONS = {"lt": ("olt", "slt"), "le": ("ole", "sle"), "eq": ("oeq", "eq"), "ne": ("une", "ne")}
INTRINSICS = {"abs": "fabs", **{name: name for name in ("floor", "rint", "sqrt", "pow")}}


class Value(NamedTuple):
    """`size` numbers of one LLVM element type; a size of 1 is a scalar."""

    name: str
    element: str
    size: int = 1

    @property
    def type(self) -> str:
        return type_of(self.element, self.size)

    @property
    def floating(self) -> bool:
        return self.element in ("float", "double")

    @property
    def bits(self) -> int:
        return {"float": 32, "double": 64}.get(self.element) or int(self.element[1:])

    @property
    def suffix(self) -> str:
        """How the names of intrinsics spell this type."""
        return f"v{self.size}" * (self.size > 1) + (f"f{self.bits}" if self.floating else self.element)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def type_of(element: str, size: int) -> str:
    return element if size == 1 else f"<{size} x {element}>"


def constant(number: float, element: str, size: int = 1) -> Value:
    text = f"0x{struct.pack('>d', number).hex()}" if element in ("float", "double") else str(int(number))
    return Value(text if size == 1 else f"splat ({element} {text})", element, size)


def like(value: Value, number: float) -> Value:
    return constant(number, value.element, value.size)


def integers(numbers: Iterable[int], element: str = "i32") -> Value:
    entries = [f"{element} {number}" for number in numbers]
    return Value(f"<{', '.join(entries)}>", element, len(entries))


class Builder:
    """Appends instructions. Nothing is marked fast-math, so every result is the IEEE one that torch gives.

    Attributes:
        contracts: a product and a sum may become one instruction, which rounds once.
    """

    def __init__(self, contracts: bool) -> None:
        self.contracts = contracts
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self._allocations: list[str] = []
        self._count = 0
        # For each position that `passing` gave, whether it lies beyond entry 0, 1 and so on.
        self._beyond: dict[Value, list[Value]] = {}

    def fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def emit(self, text: str, element: str, size: int = 1) -> Value:
        name = "%" + self.fresh()
        self.lines.append(f"{name} = {text}")
        return Value(name, element, size)

    def function(self, header: str) -> str:
        return "\n".join([header + " {", *self._allocations, *self.lines, "}", *self.declarations])

    def allocate(self, type: str) -> Value:
        name = "%" + self.fresh()
        self._allocations.append(f"{name} = alloca {type}, align 64")
        return Value(name, "ptr")

    def call(self, name: str, element: str, size: int, *args: Value, flags: str = "") -> Value:
        result = type_of(element, size)
        self.declarations[f"declare {result} @llvm.{name}({', '.join(arg.type for arg in args)})"] = None
        text = f"call {flags}{result} @llvm.{name}({', '.join(map(str, args))})"
        if element != "void":
            return self.emit(text, element, size)
        self.lines.append(text)
        return Value("", element)

    def intrinsic(self, name: str, first: Value, *rest: Value) -> Value:
        return self.call(f"{name}.{first.suffix}", first.element, first.size, first, *rest)

    def address(self, base: Value, element: str, offset: Value | int) -> Value:
        offset = constant(offset, "i64") if isinstance(offset, int) else offset
        return self.emit(f"getelementptr {element}, {base}, {offset}", "ptr", offset.size)

    def load(self, place: Value, element: str, size: int = 1, flags: str = "") -> Value:
        return self.emit(f"load {flags}{type_of(element, size)}, {place}, align 1", element, size)

    def store(self, value: Value, place: Value) -> None:
        self.lines.append(f"store {value}, {place}, align 1")

    def masked_load(self, place: Value, element: str, mask: Value) -> Value:
        """Load from one place on, or from a place for each entry. Entries outside the mask are 0."""
        blank = constant(0, element, mask.size)
        name = f"load.{blank.suffix}.p0" if place.size == 1 else f"gather.{blank.suffix}.v{mask.size}p0"
        return self.call(f"masked.{name}", element, mask.size, place, constant(1, "i32"), mask, blank)

    def masked_store(self, value: Value, place: Value, mask: Value) -> None:
        name = f"store.{value.suffix}.p0" if place.size == 1 else f"scatter.{value.suffix}.v{mask.size}p0"
        self.call(f"masked.{name}", "void", 1, value, place, constant(1, "i32"), mask)

    def label(self, name: str, fall_in: bool = False) -> None:
        if fall_in:
            self.jump(name)
        self.lines.append(f"{name}:")

    def jump(self, name: str) -> None:
        self.lines.append(f"br label %{name}")

    def fork(self, condition: Value, otherwise: str) -> None:
        """Carry on where the condition holds, else jump."""
        onward = self.fresh()
        self.lines.append(f"br {condition}, label %{onward}, label %{otherwise}")
        self.label(onward)

    def shuffle(self, first: Value, second: Value, picks: Iterable[int]) -> Value:
        order = integers(picks)
        return self.emit(f"shufflevector {first}, {second}, {order}", first.element, order.size)

    def joined(self, vectors: Sequence[Value]) -> Value:
        while len(vectors) > 1:
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [self.shuffle(x, y, range(2 * x.size)) for x, y in pairs]
        return vectors[0]

    def frozen(self, value: Value) -> Value:
        return self.emit(f"freeze {value}", value.element, value.size)

    def right_here(self, number: Value) -> Value:
        """Return a whole number that LLVM must have ready at this place, and cannot put off until it is needed."""
        return self.emit(f'call {number.type} asm sideeffect "", "=r,0"({number})', number.element)

    def vector(self, scalars: Sequence[Value]) -> Value:
        result = Value("poison", scalars[0].element, len(scalars))
        for i, scalar in enumerate(scalars):
            result = self.emit(f"insertelement {result}, {scalar}, i32 {i}", result.element, result.size)
        return result

    def splat(self, scalar: Value, size: int) -> Value:
        if size == 1:
            return scalar
        pair = self.vector([scalar, scalar])
        return self.shuffle(pair, pair, [0] * size)

    def as_bits(self, flags: Value) -> Value:
        """Return a vector of flags as one integer, the first flag lowest."""
        return self.emit(f"bitcast {flags} to i{flags.size}", f"i{flags.size}")

    def unsigned(self, value: Value, element: str) -> Value:
        if value.element == element:
            return value
        verb = "zext" if value.bits < int(element[1:]) else "trunc"
        return self.emit(f"{verb} {value} to {type_of(element, value.size)}", element, value.size)

    def cast(self, x: Value, element: str) -> Value:
        to = Value("", element, x.size)
        if element == x.element:
            return x
        if element == "i1":
            return self.apply("ne", x, like(x, 0))
        if x.floating and to.floating:
            verb = "fpext" if to.bits > x.bits else "fptrunc"
        elif x.floating:
            # Out of range, the conversion is poison, which could undo the bounds check of an index.
            return self.frozen(self.emit(f"fptosi {x} to {to.type}", element, x.size))
        elif to.floating:
            verb = "uitofp" if x.bits == 1 else "sitofp"
        else:
            verb = "zext" if x.bits == 1 else "sext" if to.bits > x.bits else "trunc"
        return self.emit(f"{verb} {x} to {to.type}", element, x.size)

    def select(self, condition: Value, yes: Value, no: Value) -> Value:
        return self.emit(f"select {condition}, {yes}, {no}", yes.element, yes.size)

    def apply(self, op: str, x: Value, y: Value | int | None = None) -> Value:
        """Apply an operation of one or two operands of the same type."""
        y = like(x, y) if isinstance(y, int) else y
        if op == "neg":
            return (
                self.emit(f"fneg {x}", x.element, x.size) if x.floating else self.apply("sub", like(x, 0), x)
            )
        if op == "abs" and not x.floating:
            return self.intrinsic("abs", x, constant(0, "i1"))
        if op in ("sin", "cos"):
            return self._unless_zero(op, x)
        if op in INTRINSICS:
            return self.intrinsic(INTRINSICS[op], x, *([y] if y else []))
        assert y is not None
        if op in RELATIONS:
            if x.element == "i1":
                x, y = self.cast(x, "i32"), self.cast(y, "i32")
            verb = f"fcmp {RELATIONS[op][0]}" if x.floating else f"icmp {RELATIONS[op][1]}"
            return self.emit(f"{verb} {x}, {y.name}", "i1", x.size)
        if op == "shl":
            x = self.select(self.emit(f"icmp ult {y}, {like(y, y.bits).name}", "i1", y.size), x, like(x, 0))
        if op in ("shl", "shr"):
            y = self.intrinsic("umin", y, like(y, y.bits - 1))
        if op in ("quot", "rem") and not x.floating:
            # The processor traps on a divisor of 0, and on the lowest number over -1.
            lowest = self.apply("and", self.apply("eq", x, -(2 ** (x.bits - 1))), self.apply("eq", y, -1))
            y = self.select(self.apply("or", self.apply("eq", y, 0), lowest), like(y, 1), y)
        verb = ON_FLOATS[op] if x.floating else ON_INTEGERS.get(op, op)
        verb += " contract" * (self.contracts and x.floating)
        return self.emit(f"{verb} {x}, {y.name}", x.element, x.size)

    def _unless_zero(self, op: str, x: Value) -> Value:
        """Return sin or cos, calling the C library only if some entry is not 0. `series.sine` leaves few."""
        result, after = self.allocate(x.type), self.fresh()
        self.store(x if op == "sin" else like(x, 1), result)
        needed = self.apply("ne", self.as_bits(self.apply("ne", x, 0)), 0)
        self.fork(self.intrinsic("expect", needed, like(needed, 0)), after)
        self.store(self.intrinsic(op, x), result)
        self.label(after, fall_in=True)
        return self.load(result, x.element, x.size)

    def larger(self, x: Value, y: Value) -> Value:
        return self.select(self.apply("lt", y, x), x, y)

    def operation(self, op: str, element: str, args: Sequence[Value]) -> Value:
        """Return the value of a node, given those of its arguments."""
        first, *rest = args
        match op:
            case "where":
                return self.select(*args)
            case "cast":
                return self.cast(first, element)
            case "bitcast":
                return self.emit(f"bitcast {first} to {type_of(element, first.size)}", element, first.size)
            case "sum":
                return reduce(lambda x, y: self.apply("add", x, y), args)
            case "largest":
                while len(args) > 1:
                    args = [reduce(self.larger, args[i : i + 2]) for i in range(0, len(args), 2)]
                return args[0]
            case "pick":
                # The comparisons that found a position are ready well before it is.
                chosen, beyond = rest[0], self._beyond.get(first, [])
                for i, candidate in enumerate(rest[1:]):
                    later = beyond[i] if i < len(beyond) else self.apply("eq", first, i + 1)
                    chosen = self.select(later, candidate, chosen)
                return chosen
            case "passing":
                position, seen = constant(0, "i32", first.size), like(first, 0)
                beyond = []
                for entry in rest[:-1]:
                    seen = self.apply("add", seen, self.cast(entry, first.element))
                    beyond.append(self.apply("le", seen, first))
                    position = self.apply("add", position, self.cast(beyond[-1], "i32"))
                self._beyond[position] = beyond
                return position
        return self.apply(op, *args)
