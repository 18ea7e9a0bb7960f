"""Rules for operations that build arrays or move their elements."""

from typing import Any

import numpy as np
from pytensor.compile.ops import DeepCopyOp, TypeCastingOp, ViewOp
from pytensor.graph.basic import Apply
from pytensor.tensor import basic, extra_ops
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from .elementwise import spread
from .tape import Ragged, Tape, Value, VaryingShapeError, batch_size, rule, widen


def reshaped(tape: Tape, x: Value, shape: Any) -> Value:
    shape = np.empty(x.shape, dtype=[]).reshape(shape).shape  # resolves a -1
    return x if x.shape == shape else tape.emit(lambda a: a.reshape(*shape, a.shape[-1]), x)


@rule.register(ViewOp)
@rule.register(DeepCopyOp)
@rule.register(TypeCastingOp)
@rule.register(SpecifyShape)
@rule.register(basic.ScalarFromTensor)
@rule.register(basic.TensorFromScalar)
@rule.register(extra_ops.CpuContiguous)
def _same(op: Any, tape: Tape, node: Apply, x: Value, *_: Value) -> Value:
    return x


@rule.register(Shape)
def _shape(op: Any, tape: Tape, node: Apply, x: Value) -> Value:
    if isinstance(x, Ragged):
        rest = tape.constant(np.array(x.padded.shape[1:], dtype=int))
        return _joined(tape, node, [reshaped(tape, x.length, 1), rest], 0)
    shape = x.shape if isinstance(x.example, np.ndarray) else x.example.shape  # or sparse
    return tape.constant(np.array(shape, dtype=int))


@rule.register(Shape_i)
def _length(op: Any, tape: Tape, node: Apply, x: Value) -> Value:
    if isinstance(x, Ragged):
        return tape.constant(x.padded.shape[op.i]) if op.i else x.length
    return tape.constant(x.example.shape[op.i])


@rule.register(DimShuffle)
def _dimshuffle(op: Any, tape: Tape, node: Apply, x: Value) -> Value:
    kept = [axis for axis in op.new_order if axis != "x"]
    shape = [1 if axis == "x" else x.shape[axis] for axis in op.new_order]
    if kept != sorted(kept):
        order = [*kept, *op.drop, len(x.shape)]
        x = tape.emit(lambda a: a.transpose(order), x)
    return reshaped(tape, x, shape)


@rule.register(Reshape)
def _reshape(op: Any, tape: Tape, node: Apply, x: Value, shape: Value) -> Value:
    return reshaped(tape, x, shape.data)


@rule.register(JoinDims)
@rule.register(SplitDims)
def _regroup(op: Any, tape: Tape, node: Apply, x: Value, *rest: Value) -> Value:
    (like,) = tape.apply_plainly(node, [tape.constant(x.example[..., 0]), *rest])
    return reshaped(tape, x, like.shape)


@rule.register(basic.Alloc)
def _alloc(op: Any, tape: Tape, node: Apply, x: Value, *shape: Value) -> Value:
    return spread(tape, x, tuple(int(length.data) for length in shape))


@rule.register(basic.AllocEmpty)
def _alloc_empty(op: Any, tape: Tape, node: Apply, *shape: Value) -> Value:
    return tape.constant(np.zeros([int(length.data) for length in shape], dtype=op.dtype))


def _joined(tape: Tape, node: Apply, parts: list[Value], axis: int) -> Value:
    dtype = widen(np.empty(0, node.outputs[0].dtype)).dtype
    dtype = tape.real if dtype.kind == "f" and not all(part.fixed for part in parts) else dtype

    def join(*arrays: np.ndarray) -> np.ndarray:
        size = batch_size(*arrays)
        full = [a if a.shape[-1] == size else np.repeat(a, size, axis=-1) for a in arrays]
        return np.concatenate(full, axis=axis, dtype=dtype)

    return tape.emit(join, *parts) if parts else tape.constant(np.empty(0, dtype))


@rule.register(basic.MakeVector)
def _make_vector(op: Any, tape: Tape, node: Apply, *parts: Value) -> Value:
    return _joined(tape, node, [reshaped(tape, part, 1) for part in parts], 0)


@rule.register(basic.Join)
def _join(op: Any, tape: Tape, node: Apply, *parts: Value) -> Value:
    return _joined(tape, node, list(parts), op.axis)


@rule.register(basic.Split)
def _split(op: Any, tape: Tape, node: Apply, x: Value, lengths: Value) -> list[Value]:
    ends = np.cumsum(lengths.data)
    before = (slice(None),) * op.axis
    return [
        tape.emit(lambda a, part=(*before, slice(end - length, end)): a[part], x)
        for length, end in zip(lengths.data, ends, strict=True)
    ]


@rule.register(basic.ExtractDiag)
def _diagonal(op: Any, tape: Tape, node: Apply, x: Value) -> Value:
    return tape.emit(lambda a: a.diagonal(op.offset, op.axis1, op.axis2).swapaxes(-1, -2), x)


@rule.register(basic.Nonzero)
@rule.register(basic.ARange)
@rule.register(extra_ops.Unique)
def _sized_by_value(op: Any, tape: Tape, node: Apply, *arguments: Value) -> Value | list[Value]:
    if not all(argument.fixed for argument in arguments):
        raise VaryingShapeError
    return tape.apply_plainly(node, arguments)
