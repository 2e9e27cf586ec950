"""Follows tensors entry by entry: each entry of a recorded tensor stands for a node of the scalar program.

Code is recorded on stand-in tensors with a few runs. An entry is a `Cell`: its node, and which of those
runs it belongs to, which is how code that mixes runs is caught. Cells are kept by storage, so views and
in-place changes need no handling of their own.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torch_sarsa.engine.interpreter import LOCAL_CHANGED
from torch_sarsa.engine.program import DTYPES, MixesRuns, Node, Unsupported
from torch_sarsa.engine.weights import SHORTEST_ROW
from torch_sarsa.errors import InputError, users_line

MAX_CONSTANT = 100_000
MIXED = (
    "it combines values of different runs; reduce over the last axis only (dim=-1), and index a Memory once"
)
ON_BOOLEANS = {"add": "or", "mul": "and", "sum": "largest"}

Cells = NDArray[np.object_]


class Cell:
    __slots__ = ("node", "run")

    def __init__(self, node: Node, run: int | None) -> None:
        self.node, self.run = node, run


class _Storage(NamedTuple):
    keep_alive: Tensor
    cells: Cells


class Tracker:
    def __init__(self, runs: int) -> None:
        self.runs = runs
        self._nodes: dict[tuple[Any, ...], Node] = {}
        self._storages: dict[int, _Storage] = {}
        # The block in which each tensor of the step was made, and the blocks that are still open.
        self._made_in: dict[int, tuple[Tensor, object]] = {}
        self._blocks: list[object] = []
        # By storage: copies that no longer stand for their variable; loads from users' memories, each with its
        # memory if torch would have given a view; and where those were changed in place to no effect so far.
        self.retired: set[int] = set()
        self.loads: dict[int, object] = {}
        self.lost: dict[int, str] = {}

    @contextmanager
    def block(self) -> Iterator[None]:
        self._blocks.append(object())
        yield
        self._blocks.pop()

    def note_new(self, tensor: Tensor) -> None:
        self._made_in.setdefault(tensor.untyped_storage().data_ptr(), (tensor, self._blocks[-1]))

    def check_changeable(self, tensor: Tensor) -> None:
        """Refuse a change in place that would not be masked, or would not be made again at each step."""
        if not tensor.numel():
            return
        if tensor.untyped_storage().data_ptr() not in self._made_in:
            raise Unsupported("it changes a tensor from outside in place")
        if tensor.untyped_storage().data_ptr() in self.retired:
            raise InputError(
                "a variable was read before a when or repeat, and is changed after it. Read it again"
            )
        if self._made_in[tensor.untyped_storage().data_ptr()][1] is not self._blocks[-1]:
            raise InputError(LOCAL_CHANGED.format("in place a tensor that was made outside it"))

    def node(self, op: str, dtype: torch.dtype, args: tuple[Node, ...]) -> Node:
        """Return the one node with this meaning."""
        if op == "cast" and args[0].dtype == dtype:
            return args[0]
        if op == "cast" and args[0].op == "const" and (dtype.is_floating_point or abs(args[0].value) < 2**31):
            return self.constant(args[0].value, dtype)
        if op in ("sum", "largest") and len(args) == 1:
            return args[0]
        if dtype == torch.bool:
            op = ON_BOOLEANS.get(op, op)
        key = (op, dtype, args)
        return self._nodes.get(key) or self._nodes.setdefault(key, Node(op, dtype, args))

    def constant(self, value: Any, dtype: torch.dtype) -> Node:
        if dtype.is_floating_point:
            with np.errstate(over="ignore"):
                value = float(np.float32(value) if dtype == torch.float32 else value)
        elif dtype == torch.bool:
            value = bool(value)
        else:
            # Torch wraps a number that is too large for the tensor it meets.
            half = torch.iinfo(dtype).max + 1
            value = (int(value) + half) % (2 * half) - half
        return self._nodes.setdefault((repr(value), dtype), Node("const", dtype, value=value))

    def follows(self, tensor: Tensor) -> bool:
        """Say whether the tensor depends on a run, rather than being a constant."""
        return tensor.untyped_storage().data_ptr() in self._storages

    def cells(self, value: Any, dtype: torch.dtype | None = None) -> Cells:
        """Return the cells of a tensor or a Python number, cast to `dtype`."""
        if not isinstance(value, Tensor):
            assert dtype is not None
            return np.array(Cell(self.constant(value, dtype), None))
        if (dtype or value.dtype) not in DTYPES:
            raise Unsupported(f"it uses {dtype or value.dtype}")
        if not self.follows(value):
            return self._constants(value, dtype or value.dtype)
        if self._made_in[value.untyped_storage().data_ptr()][1] not in self._blocks:
            raise InputError(
                "a tensor made inside a when or repeat is used after it. Keep it in an attribute of self"
            )
        if self.lost and self.loads.get(value.untyped_storage().data_ptr()) is None:
            self.lost.pop(value.untyped_storage().data_ptr(), None)
        cells = self._view(value)
        return cells if dtype in (None, value.dtype) else self.each("cast", dtype or value.dtype, cells)

    def set(self, tensor: Tensor, cells: Cells) -> Tensor:
        """Make `tensor` stand for `cells`."""
        if tensor.dtype not in DTYPES:
            raise Unsupported(f"it uses {tensor.dtype}")
        if not tensor.numel():
            return tensor
        if not self.follows(tensor):
            self.note_new(tensor)
            count = tensor.untyped_storage().nbytes() // tensor.element_size()
            whole = tensor.as_strided((count,), (1,), 0)
            kept = np.empty(count, object) if count == tensor.numel() else self._constants(whole, whole.dtype)
            self._storages[tensor.untyped_storage().data_ptr()] = _Storage(tensor, kept)
        if tensor.untyped_storage().data_ptr() in self.loads:
            self.lost[tensor.untyped_storage().data_ptr()] = users_line()
        self._view(tensor)[...] = cells
        return tensor

    def each(self, op: str, dtype: torch.dtype, *operands: Cells) -> Cells:
        """Apply `op` entry by entry, broadcasting."""
        columns = np.broadcast_arrays(*operands)
        return self._combine(op, dtype, list(zip(*(c.flat for c in columns), strict=True)), columns[0].shape)

    def over_rows(self, op: str, dtype: torch.dtype, rows: Cells) -> Cells:
        """Apply `op` to all the entries of the last axis at once."""
        return self._combine(op, dtype, rows.reshape(-1, rows.shape[-1]).tolist(), rows.shape[:-1])

    def probe(self, nodes: Sequence[Node], shape: Sequence[int]) -> Tensor:
        """Return a tensor [runs, *shape] in which every run's entries stand for `nodes`."""
        cells = np.array([Cell(node, run) for run in range(self.runs) for node in nodes])
        tensor = torch.ones(self.runs, *shape, dtype=nodes[0].dtype)
        return self.set(tensor, cells.reshape(tensor.shape))

    def of_one_run(self, tensor: Tensor) -> list[Node]:
        """Return one run's nodes, having checked that each run computes them from its own values alone."""
        runs = self.cells(tensor).reshape(self.runs, -1).tolist()
        nodes = [cell.node for cell in runs[0]]
        for run, cells in enumerate(runs):
            if any(
                c.node is not node or c.run not in (None, run) for c, node in zip(cells, nodes, strict=True)
            ):
                raise MixesRuns(MIXED)
        return nodes

    def rearranged(self, move: Callable[[Callable[[Tensor], Tensor]], Tensor], dtype: torch.dtype) -> Cells:
        """Return the cells of an operation that only moves entries, by letting it move their positions."""
        pool: list[Cell] = []

        def positions(tensor: Tensor) -> Tensor:
            pool.extend(self.cells(tensor, dtype).ravel().tolist())
            return torch.arange(len(pool) - tensor.numel(), len(pool)).view(tensor.shape)

        moved = move(positions).numpy()
        return np.asarray(np.array(pool)[moved])

    def _combine(
        self, op: str, dtype: torch.dtype, groups: Sequence[Sequence[Cell]], shape: tuple[int, ...]
    ) -> Cells:
        results = []
        for group in groups:
            runs = {cell.run for cell in group} - {None}
            if len(runs) > 1:
                raise MixesRuns(MIXED)
            node = self.node(op, dtype, tuple([cell.node for cell in group]))
            results.append(Cell(node, runs.pop() if runs else None))
        # Of a batch of rows, the last axis but for those of length 1.
        if (length := next((n for n in shape[:0:-1] if n > 1), 0)) >= SHORTEST_ROW:
            for start in range(0, len(results), length):
                peers = tuple([cell.node for cell in results[start : start + length]])
                for node in peers:
                    node.peers = node.peers or (peers if node.args else ())
        return np.array(results, object).reshape(shape)

    def _constants(self, tensor: Tensor, dtype: torch.dtype) -> Cells:
        if tensor.numel() > MAX_CONSTANT or tensor.requires_grad:
            raise Unsupported("it uses a tensor from outside that is large or needs a gradient")
        cells = [Cell(self.constant(value, dtype), None) for value in tensor.flatten().tolist()]
        return np.array(cells, object).reshape(tensor.shape)

    def _view(self, tensor: Tensor) -> Cells:
        cells = self._storages[tensor.untyped_storage().data_ptr()].cells[tensor.storage_offset() :]
        strides = [stride * cells.itemsize for stride in tensor.stride()]
        return np.lib.stride_tricks.as_strided(cells, tensor.shape, strides)
