"""A graph with each variable's shape, and its value if that depends on the data alone."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor.scalar as ps
from pytensor.compile.ops import DeepCopyOp, TypeCastingOp, ViewOp
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, extra_ops, subtensor
from pytensor.tensor.elemwise import CAReduce, DimShuffle
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, SpecifyShape

from ....arrays import IntArray
from ..batch import Tape
from ..program import Data
from ..rewrites import scalar_op

_SAME = (
    ViewOp
    | DeepCopyOp
    | TypeCastingOp
    | SpecifyShape
    | basic.ScalarFromTensor
    | basic.TensorFromScalar
    | extra_ops.CpuContiguous
    | Reshape
    | JoinDims
    | SplitDims
)
READS = subtensor.Subtensor | subtensor.AdvancedSubtensor
WRITES = subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor


class Lookup(NamedTuple):
    """A result reads position ``first + steps[k]``, where k is element ``used`` of ``key``."""

    key: Variable
    used: IntArray
    first: IntArray
    steps: IntArray


class Traced:
    """Raises ``VaryingShapeError`` if a shape depends on the ``inputs``, which map to examples."""

    def __init__(
        self, inputs: Mapping[Variable, Any], outputs: Sequence[Variable], data: Data
    ) -> None:
        tape = Tape()
        known = {variable: tape.constant(value) for variable, value in data.items()}
        known |= {v: tape.input(x) for v, x in inputs.items()}
        variables = [*inputs, *ancestors(outputs)]
        with np.errstate(all="ignore"):
            self._values = dict(zip(variables, tape.trace(variables, known), strict=True))
        self.nodes = [n for n in toposort(outputs) if not all(map(self.is_fixed, self.outputs(n)))]

    def outputs(self, node: Apply) -> list[Variable]:
        return [each for each in node.outputs if each in self._values]

    def is_fixed(self, variable: Variable) -> bool:
        return self._values[variable].fixed

    def value(self, variable: Variable) -> Any:
        return self._values[variable].data

    def shape(self, variable: Variable) -> tuple[int, ...]:
        example = self._values[variable].example
        return example.shape[:-1] if isinstance(example, np.ndarray) else ()

    def size(self, variable: Variable) -> int:
        return int(np.prod(self.shape(variable), dtype=int))

    def numbered(self, variable: Variable, shape: tuple[int, ...] | None = None) -> IntArray:
        """Each element's position, broadcast to ``shape``."""
        positions = np.arange(self.size(variable)).reshape(self.shape(variable))
        return positions if shape is None else np.broadcast_to(positions, shape)

    def movement(self, output: Variable) -> tuple[list[Variable], IntArray] | None:
        """If an op only moves elements: its arrays, and where in them each result comes from.

        Positions count through the arrays in turn.
        """
        node, op, shape = output.owner, output.owner.op, self.shape(output)
        first, *others = node.inputs or [output]
        scalar = scalar_op(output)
        is_same = isinstance(scalar, ps.Identity) or (
            isinstance(scalar, ps.Cast) and "float" in output.dtype
        )
        if is_same or isinstance(op, _SAME):
            return [first], self.numbered(first).reshape(shape)
        if isinstance(scalar, ps.Second):
            return others, self.numbered(others[0], shape)
        if isinstance(op, basic.Join | basic.MakeVector):
            starts = np.cumsum([0, *map(self.size, node.inputs)])
            parts = [
                start + self.numbered(x) for start, x in zip(starts, node.inputs, strict=False)
            ]
            return node.inputs, np.concatenate(parts, op.axis) if isinstance(
                op, basic.Join
            ) else np.array(parts)
        if isinstance(op, WRITES) and op.set_instead_of_inc and (index := self.index(node)):
            positions = self.numbered(first)
            positions[index] = self.size(first) + self.numbered(others[0])
            return [first, others[0]], positions
        if not all(map(self.is_fixed, others)):
            return None
        if isinstance(op, basic.Alloc):
            return [first], self.numbered(first, shape)
        if isinstance(op, CheckAndRaise) and all(np.all(self.value(each)) for each in others):
            return [first], self.numbered(first)
        if isinstance(op, READS):
            return [first], np.asarray(self.numbered(first)[self.index(node)])
        if isinstance(op, DimShuffle | basic.Split | basic.ExtractDiag):
            results: list[list[Any]] = [[None] for _ in node.outputs]
            op.perform(node, [self.numbered(first), *map(self.value, others)], results)
            return [first], results[output.index][0]
        return None

    def index(self, node: Apply) -> tuple[Any, ...] | None:
        """The index of a read or a write, unless it depends on the inputs."""
        indices = node.inputs[1 + isinstance(node.op, WRITES) :]
        if not all(map(self.is_fixed, indices)):
            return None
        return subtensor.unflatten_index_variables(
            [self.value(i)[()] for i in indices], node.op.idx_list
        )

    def lookup(self, node: Apply) -> Lookup | None:
        """A read with one index that depends on the inputs."""
        table, *indices = node.inputs
        varying = [k for k, index in enumerate(indices) if not self.is_fixed(index)]
        if (
            not isinstance(node.op, READS)
            or len(varying) != 1
            or varying[0] not in node.op.idx_list
        ):
            return None
        if any(index.dtype == "bool" for index in indices):
            return None
        index, axis, shape = (
            indices[varying[0]],
            node.op.idx_list.index(varying[0]),
            self.shape(table),
        )

        def read(array: IntArray, at: IntArray) -> IntArray:
            values = [at if each is index else self.value(each) for each in indices]
            return array[
                subtensor.unflatten_index_variables([v[()] for v in values], node.op.idx_list)
            ]

        ruler = np.arange(self.size(index)).reshape(-1, *[1] * (len(shape) - axis - 1))
        ruler = np.broadcast_to(ruler, (*shape[:axis], len(ruler), *shape[axis + 1 :]))
        first = read(self.numbered(table), 0 * self.numbered(index))
        steps = np.arange(shape[axis]) * np.prod(shape[axis + 1 :], dtype=int)
        return Lookup(
            index, np.asarray(read(ruler, self.numbered(index))), np.asarray(first), steps
        )

    def destinations(self, output: Variable) -> IntArray:
        """For a reduction, the position of the result that each element goes into."""
        (x,), op = output.owner.inputs[:1], output.owner.op
        axes = range(x.ndim) if op.axis is None else np.atleast_1d(op.axis) % max(x.ndim, 1)
        kept = [1 if axis in axes else length for axis, length in enumerate(self.shape(x))]
        return np.broadcast_to(np.arange(np.prod(kept, dtype=int)).reshape(kept), self.shape(x))


def reduces(variable: Variable, kind: type) -> bool:
    op = variable.owner.op if variable.owner else None
    return isinstance(op, CAReduce) and isinstance(op.scalar_op, kind)
