"""A PyTensor graph as a function of a batch of points.

PyTensor's own backends take seconds to compile a model and then work on one point at a time.
Lowering the graph to NumPy takes milliseconds, and its loops use vector instructions.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from threading import Lock
from typing import Any

import numpy as np
import pytensor
from numpy.typing import DTypeLike
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.type import RandomType

from .batch import Stream, Tape, Value, VaryingShapeError, widen

type Data = Mapping[SharedVariable, Any]

_CACHED_BYTES = 640_000  # an array of this size, and a few like it, stay in cache
_SHORTEST_LOOP = 32  # below this, NumPy's cost for each inner loop outweighs the loop
_LARGEST_ARRAY = 800_000


def snapshot(outputs: Sequence[Variable]) -> dict[SharedVariable, Any]:
    """Copies of the ``pm.Data`` values that ``outputs`` depend on, as they are now."""
    return {
        variable: variable.get_value()
        for variable in graph_inputs(outputs)
        if isinstance(variable, SharedVariable) and not isinstance(variable.type, RandomType)
    }


class Program:
    """Evaluate ``outputs`` at many values of ``inputs``.

    Parameters
    ----------
    inputs : dict
        Each input variable, with an example of its value that fixes its shape.
    outputs : sequence of Variable
        Already stabilised: nothing is rewritten here.
    data : dict
        The values of shared variables. Any that it lacks are read now.
    real : dtype
        In which numbers that depend on the inputs are held.

    Attributes
    ----------
    chunk : int
        How many points are evaluated together.
    work : int
        Roughly how many array elements one point touches, which unlike a timing is repeatable.
    """

    def __init__(
        self,
        inputs: Mapping[Variable, Any],
        outputs: Sequence[Variable],
        data: Data | None = None,
        real: DTypeLike = np.float64,
    ) -> None:
        data = {**snapshot(outputs), **(data or {})}
        tape = Tape(real)
        self._in_single: Callable[[], Program] = cache(
            partial(Program, inputs, outputs, data, np.float32)
        )
        stream = Value(Stream(np.random.default_rng(0), 1), fixed=False)
        values = [tape.input(x) for x in inputs.values()]
        known = {v: stream for v in graph_inputs(outputs) if isinstance(v.type, RandomType)}
        known |= {variable: tape.constant(value) for variable, value in data.items()}
        known |= dict(zip(inputs, values, strict=True))
        with np.errstate(all="ignore"):
            try:
                results = tape.trace(outputs, known)
                self.shapes = [result.shape for result in results]
            except VaryingShapeError:
                self._in_single = lambda: self  # compiling again would gain nothing
                call = _point_by_point(list(inputs), outputs, data)
                failed, *results = tape.emit_many(call, *values, work=50_000)
                results = [tape.guarded(result, np.logical_not, failed) for result in results]
                self.shapes = [result.shape for result in results]
        self._routine = tape.finish([stream, *values], results)
        self._examples = [result.example for result in results]
        self.is_constant = all(result.fixed for result in results)
        self.work = 1 + self._routine.work + 2 * len(self._routine.steps)
        widest = self._routine.widest
        self.chunk = min(max(_CACHED_BYTES // tape.real.itemsize // widest, _SHORTEST_LOOP), 8192)
        if widest * self.chunk > _LARGEST_ARRAY:
            self.chunk = 1

    def __call__(
        self, *arrays: np.ndarray, size: int | None = None, rng: Any = None, errors: Any = None
    ) -> list[np.ndarray]:
        """Arrays in and out have the batch first. ``size`` is needed only if none come in."""
        size = len(arrays[0]) if size is None else size
        results = [np.empty((size, *e.shape[:-1]), e.dtype) for e in self._examples]
        columns = [_batch_last(array) for array in arrays]
        filled = [_batch_last(result) for result in results]
        pieces = -(-size // self.chunk)
        with np.errstate(**errors or {"all": "ignore"}):
            for piece in range(pieces):
                start, stop = piece * size // pieces, (piece + 1) * size // pieces
                chunk = [np.ascontiguousarray(column[..., start:stop]) for column in columns]
                outputs = self._routine(Stream(rng, stop - start), *chunk)
                for result, output in zip(filled, outputs, strict=True):
                    result[..., start:stop] = output
        return results

    def quickly(self, *arrays: np.ndarray, size: int | None = None) -> list[np.ndarray]:
        """In single precision if the arrays are, except at points where that overflows."""
        if not any(array.dtype == np.float32 for array in arrays):
            return self(*arrays, size=size)
        results = self._in_single()(
            *(a.astype(np.float32, copy=False) if a.dtype.kind == "f" else a for a in arrays)
        )
        if not all(np.isfinite(result.sum()) for result in results):
            lost = ~np.isfinite(sum(r.reshape(len(r), -1).sum(axis=1) for r in results))
            for result, again in zip(results, self(*(widen(a[lost]) for a in arrays)), strict=True):
                result[lost] = again
        return results


def _batch_last(array: np.ndarray) -> np.ndarray:
    return array.transpose(*range(1, array.ndim), 0)


def _point_by_point(inputs: list[Variable], outputs: Sequence[Variable], data: Data) -> Any:
    """PyTensor's own backend, for a graph whose shapes depend on the point.

    The first result says at which points it raised. The others are NaN there.
    """
    if any(isinstance(variable.type, RandomType) for variable in graph_inputs(outputs)):
        raise NotImplementedError("Random draws whose shapes vary cannot be batched.")
    givens = {v: pytensor.shared(value, shape=v.type.shape) for v, value in data.items()}
    function = pytensor.function(
        inputs, list(outputs), givens=givens, on_unused_input="ignore", allow_input_downcast=True
    )
    lock = Lock()

    def at(point: list[np.ndarray]) -> list[Any]:
        try:
            return [False, *function(*point)]
        except (AssertionError, IndexError, np.linalg.LinAlgError):
            if any(None in output.type.shape for output in outputs):
                raise
            return [True, *(np.full(output.type.shape, np.nan) for output in outputs)]

    def call(*arrays: np.ndarray) -> list[np.ndarray]:
        with lock:
            points = [at([a[..., i] for a in arrays]) for i in range(arrays[0].shape[-1])]
        return [widen(np.stack(results, axis=-1)) for results in zip(*points, strict=True)]

    return call
