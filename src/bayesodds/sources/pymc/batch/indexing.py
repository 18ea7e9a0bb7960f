"""Rules for reading and writing parts of arrays.

Any index that is not a plain slice is turned into positions in the flattened array.
"""

from typing import Any

import numpy as np
from pytensor.graph.basic import Apply
from pytensor.tensor import subtensor
from scipy.sparse import csr_array

from .elementwise import spread
from .shapes import reshaped
from .tape import Ragged, Tape, Value, VaryingShapeError, batch_size, rule

# The elements of an array, and the terms, up to which a dense product adds into it soonest.
_SHORT, _FEW = 16, 10_000


def _index(op: Any, data: list[Any]) -> tuple[Any, ...]:
    return subtensor.unflatten_index_variables([d[()] for d in data], op.idx_list)


def _is_view(op: Any, indices: tuple[Value, ...]) -> bool:
    basic = isinstance(op, subtensor.Subtensor | subtensor.IncSubtensor)
    return basic and all(index.fixed for index in indices)


def _is_in_range(index: np.ndarray, length: np.ndarray) -> np.ndarray:
    return (-length <= index) & (index < length)


def _positions(op: Any, tape: Tape, shape: tuple[int, ...], indices: tuple[Value, ...]) -> Value:
    """Where each element of ``x[indices]`` lies in ``x.ravel()``."""
    data = [index.data if index.fixed else np.zeros(index.shape, int) for index in indices]
    positions = tape.constant(np.arange(np.prod(shape, dtype=int)).reshape(shape)[_index(op, data)])
    for k, index in enumerate(indices):
        if index.fixed:
            continue
        if k not in op.idx_list or any(i.example.dtype == bool for i in indices):
            raise VaryingShapeError
        # A position is affine in each index. Find which element of the index each result uses.
        axis = op.idx_list.index(k)
        labels = np.arange(index.example.size)
        ruler = labels.reshape(-1, *[1] * (len(shape) - axis - 1))
        ruler = np.broadcast_to(ruler, (*shape[:axis], len(labels), *shape[axis + 1 :]))
        used = ruler[_index(op, [*data[:k], labels.reshape(index.shape), *data[k + 1 :]])]
        stride, length = np.prod(shape[axis + 1 :], dtype=int), shape[axis]
        index = tape.guarded(index, _is_in_range, index, tape.constant(length))
        offsets = tape.emit(
            # The audit refuses an index out of range that has probability, so any element will do.
            lambda i, used=used, stride=stride, length=length: (i[used] % length) * stride,
            reshaped(tape, index, -1),
        )
        positions = tape.emit(np.add, positions, offsets)
    return positions


def _read_ragged(op: Any, tape: Tape, node: Apply, x: Ragged, *indices: Value) -> Value:
    """One step of a loop's trace, or all the steps from a fixed one on."""
    first = op.idx_list[0]
    if not isinstance(op, subtensor.Subtensor):
        raise VaryingShapeError
    if not isinstance(first, slice):
        step = tape.guarded(indices[first], _is_in_range, indices[first], x.length)
        row = tape.emit(lambda i, n: np.where(i < 0, i + n, i), step, x.length)
        return _read(op, tape, node, x.padded, *indices[:first], row, *indices[first + 1 :])
    part = _index(op, [i.data for i in indices])[0]
    if part.stop is not None or part.step is not None or (start := part.start or 0) < 0:
        raise VaryingShapeError
    length = tape.emit(lambda n: np.maximum(n - start, 0), x.length)
    return Ragged(_read(op, tape, node, x.padded, *indices), length)


@rule.register(subtensor.Subtensor)
@rule.register(subtensor.AdvancedSubtensor)
def _read(op: Any, tape: Tape, node: Apply, x: Value, *indices: Value) -> Value:
    if isinstance(x, Ragged):
        return _read_ragged(op, tape, node, x, *indices)
    if _is_view(op, indices):
        index = _index(op, [i.data for i in indices])
        return tape.emit(lambda a: a[index], x)
    positions = _positions(op, tape, x.shape, indices)
    flat = reshaped(tape, x, -1)
    if positions.fixed:
        rows = positions.data
        return tape.emit(lambda a: a.take(rows, axis=0), flat)
    return tape.emit(lambda a, rows: a[rows, np.arange(a.shape[-1])], flat, positions)


@rule.register(subtensor.IncSubtensor)
@rule.register(subtensor.AdvancedIncSubtensor)
def _write(op: Any, tape: Tape, node: Apply, x: Value, y: Value, *indices: Value) -> Value:
    def copy(a: np.ndarray, *others: np.ndarray) -> np.ndarray:
        result = np.empty((*a.shape[:-1], batch_size(a, *others)), a.dtype)
        result[...] = a
        return result

    if _is_view(op, indices):
        index = _index(op, [i.data for i in indices])

        def write_view(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            result = copy(a, b)
            result[index] = b if op.set_instead_of_inc else result[index] + b
            return result

        return tape.emit(write_view, x, y)

    positions = _positions(op, tape, x.shape, indices)
    y = reshaped(tape, spread(tape, y, positions.shape), -1)
    positions, flat = reshaped(tape, positions, -1), reshaped(tape, x, -1)
    accumulates = not (op.set_instead_of_inc or getattr(op, "ignore_duplicates", False))
    if positions.fixed and accumulates and x.is_real:
        count, size = y.shape[0], flat.shape[0]
        sparse = csr_array(
            (np.ones(count, tape.real), (positions.data, np.arange(count))), shape=(size, count)
        )
        dense = sparse.toarray() if size <= _SHORT and count <= _FEW else None

        def add_up(b: np.ndarray) -> np.ndarray:
            """The zeros of a dense matrix would spread an infinity to every element."""
            return sparse @ b if dense is None or not np.isfinite(b.sum()) else dense @ b

        added = tape.emit(add_up, y, work=count)
        is_blank = flat.fixed and not flat.example.any()
        return reshaped(tape, added if is_blank else tape.emit(np.add, flat, added), x.shape)

    def write(a: np.ndarray, b: np.ndarray, rows: np.ndarray) -> np.ndarray:
        result = copy(a, b, rows)
        where = rows[:, 0] if rows.shape[-1] == 1 else (rows, np.arange(result.shape[-1]))
        if accumulates:
            np.add.at(result, where, b)
        else:
            result[where] = b if op.set_instead_of_inc else result[where] + b
        return result

    return reshaped(tape, tape.emit(write, flat, y, positions), x.shape)
