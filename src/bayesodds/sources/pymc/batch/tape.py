"""Record a graph as a list of NumPy calls, and replay it on batches.

Every array has one extra, last axis for the batch, so that NumPy's vector loops run along it
however small the model's own axes are. What depends on the data alone is computed while
recording, and has a last axis of length one.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import singledispatch
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.type import TensorType

_FAULTS: ContextVar[list[bool] | None] = ContextVar("faults", default=None)


class VaryingShapeError(NotImplementedError):
    """A shape depends on the parameters, so points cannot share an array."""


@dataclass(frozen=True)
class Stream:
    """Stands for every random generator in a graph."""

    rng: np.random.Generator
    size: int


@dataclass(frozen=True, eq=False)
class Value:
    """A node of the tape. ``example`` is the value itself if ``fixed``, and else has its shape."""

    example: Any
    fixed: bool
    call: Callable[..., Any] | None = None
    arguments: tuple["Value", ...] = ()
    extra_work: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape at one point."""
        return self.example.shape[:-1]

    @property
    def is_real(self) -> bool:
        return isinstance(self.example, np.ndarray) and self.example.dtype.kind == "f"

    @property
    def data(self) -> Any:
        """The value as PyTensor would hold it, for an input that sets a shape."""
        if not self.fixed:
            raise VaryingShapeError
        return self.example[..., 0] if isinstance(self.example, np.ndarray) else self.example


class Ragged(Value):
    """The trace of a loop that each point leaves at its own step. It has no one shape.

    Rules that know of it can read its ``length`` and the rows of ``padded``. Any other raises.
    """

    padded: Value
    length: Value

    def __init__(self, padded: Value, length: Value) -> None:
        vars(self).update(fixed=False, padded=padded, length=length)

    @property
    def example(self) -> Any:
        raise VaryingShapeError


@dataclass(frozen=True, eq=False)
class Routine:
    """A finished tape. ``widest`` and ``work`` count array elements at one point."""

    slots: list[Any]
    steps: list[tuple[Callable[..., Any], list[int], int, list[int]]]
    outputs: list[int]
    widest: int
    work: int

    def __call__(self, *inputs: Any) -> list[Any]:
        slots = [*inputs, *self.slots[len(inputs) :]]
        for call, arguments, result, finished in self.steps:
            slots[result] = call(*[slots[i] for i in arguments])
            for i in finished:
                slots[i] = None
        return [slots[i] for i in self.outputs]


class Tape:
    """Records the calls that rules make. Numbers that vary are held as ``real``."""

    LARGEST_EXAMPLE = 10_000  # elements, beyond which an example keeps only its shape

    def __init__(self, real: DTypeLike = np.float64) -> None:
        self.real = np.dtype(real)
        self._recorded: dict[tuple[Callable[..., Any], tuple[Value, ...]], Value] = {}
        self._rounded: dict[Value, Value] = {}

    @property
    def is_single(self) -> bool:
        return self.real == np.float32

    @staticmethod
    def constant(data: Any) -> Value:
        """A fixed value. Numbers are held in 64 bits, whatever precision the model asked for."""
        if isinstance(data, np.ndarray | np.generic | int | float):
            data = widen(np.asarray(data))[..., None]
        return Value(data, fixed=True)

    def input(self, example: Any) -> Value:
        """A value that varies, with the shape and kind of ``example``."""
        array = widen(np.array(example))[..., None]
        return Value(array.astype(self.real) if array.dtype.kind == "f" else array, fixed=False)

    def emit(self, call: Callable[..., Any], *arguments: Value, work: int = 0) -> Value:
        """Record ``call(*arguments)``. ``work`` is its cost beyond one pass over its result."""
        if all(argument.fixed for argument in arguments):
            return Value(call(*(argument.example for argument in arguments)), fixed=True)
        if self.is_single:
            arguments = tuple(self._real(a) if a.fixed else a for a in arguments)
        # Two random draws with the same arguments are made by different functions.
        if (call, arguments) not in self._recorded:
            example = call(*(argument.example for argument in arguments))
            if isinstance(example, np.ndarray) and example.size > self.LARGEST_EXAMPLE:
                example = np.broadcast_to(example.flat[0], example.shape)
            self._recorded[call, arguments] = Value(example, False, call, arguments, work)
        return self._real(self._recorded[call, arguments])

    def _real(self, value: Value) -> Value:
        if not value.is_real or value.example.dtype == self.real:
            return value
        if value not in self._rounded:
            cast = methodcaller("astype", self.real)
            self._rounded[value] = (
                Value(cast(value.example), fixed=True) if value.fixed else self.emit(cast, value)
            )
        return self._rounded[value]

    def emit_many(self, call: Callable[..., Any], *arguments: Value, work: int = 0) -> list[Value]:
        """Record a call that returns a list."""
        results = self.emit(call, *arguments, work=work)
        return [self.emit(lambda r, i=i: r[i], results) for i in range(len(results.example))]

    def guarded(self, value: Value, holds: Callable[..., Any], *arguments: Value) -> Value:
        """``value``, where PyTensor would raise unless ``holds(*arguments)``.

        A batch has points of no probability, so nothing is raised, and only ``watching`` is told.
        """
        if (faults := _FAULTS.get()) is None:
            return value

        def watch(array: Any, *arrays: Any) -> Any:
            faults.append(not np.all(holds(*arrays)))
            return array

        return self.emit(watch, value, *arguments)

    def trace(self, outputs: Sequence[Variable], known: dict[Variable, Value]) -> list[Value]:
        """Record the graph from the variables of ``known`` to ``outputs``."""
        known = dict(known)

        def value(variable: Variable) -> Value:
            if variable not in known and isinstance(variable, Constant):
                known[variable] = self.constant(variable.data)
            return known[variable]

        for node in toposort(outputs, blockers=list(known)):
            results = self.apply(node, [value(variable) for variable in node.inputs])
            known.update(zip(node.outputs, results, strict=True))
        return [value(variable) for variable in outputs]

    def apply(self, node: Apply, arguments: Sequence[Value]) -> list[Value]:
        """Record one node."""
        results = rule(node.op, self, node, *arguments)
        return [results] if isinstance(results, Value) else results

    def apply_plainly(self, node: Apply, arguments: Sequence[Value]) -> Any:
        """Record one node as if its op had no rule."""
        return rule.dispatch(object)(node.op, self, node, *arguments)

    def finish(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> Routine:
        """Keep the calls that ``outputs`` need, and free each array after its last use."""
        slot = {value: i for i, value in enumerate(inputs)}

        def place(values: Iterable[Value]) -> list[int]:
            return [slot.setdefault(value, len(slot)) for value in values]

        results = place(outputs)
        needed = set(outputs)
        steps, sizes, work = [], [1], 0
        for value in reversed(self._recorded.values()):
            if value in needed and value.call is not None:
                finished = place(a for a in set(value.arguments) - needed if not a.fixed)
                needed.update(value.arguments)
                steps.append((value.call, place(value.arguments), slot[value], finished))
                sizes.append(value.example.size if isinstance(value.example, np.ndarray) else 1)
                work += sizes[-1] + value.extra_work
        slots = [value.example if value.fixed else None for value in slot]
        return Routine(slots, steps[::-1], results, max(sizes), work)


@contextmanager
def watching() -> Iterator[list[bool]]:
    """A list to which each guard that is recorded inside adds whether it failed, on every run."""
    faults: list[bool] = []
    token = _FAULTS.set(faults)
    try:
        yield faults
    finally:
        _FAULTS.reset(token)


def is_watching() -> bool:
    return _FAULTS.get() is not None


def widen(array: np.ndarray) -> np.ndarray:
    """``array`` as float64 or int64, unless it is boolean."""
    kind = {"f": np.float64, "i": np.int64, "u": np.int64}.get(array.dtype.kind, array.dtype)
    return array.astype(kind, copy=False)


def batch_size(*arrays: Any) -> int:
    return max(a.size if isinstance(a, Stream) else a.shape[-1] for a in arrays)


@singledispatch
def rule(op: Any, tape: Tape, node: Apply, *arguments: Value) -> Value | list[Value]:
    """Record ``node`` on ``tape``. An op with no rule of its own runs point by point."""
    if all(argument.fixed for argument in arguments):
        return [tape.constant(result) for result in _perform(node, [a.data for a in arguments])]
    if not all(isinstance(output.type, TensorType) for output in node.outputs):
        raise VaryingShapeError
    like = _attempt(node, _at([a.example for a in arguments], 0))
    like = like or _perform(node, _at([_regular(a) for a in arguments], 0))
    shapes = [result.shape for result in like]
    blank = [np.full_like(r, np.nan if r.dtype.kind in "fc" else 0) for r in like]

    def each_point(*arrays: Any) -> list[np.ndarray]:
        size = batch_size(*(array for array in arrays if isinstance(array, np.ndarray)))
        points = [_attempt(node, _at(arrays, i)) or blank for i in range(size)]
        if any([result.shape for result in point] != shapes for point in points):
            raise VaryingShapeError
        return [widen(np.stack(results, axis=-1)) for results in zip(*points, strict=True)]

    return tape.emit_many(each_point, *arguments, work=20_000)


@rule.register(OpFromGraph)
def _inline(op: Any, tape: Tape, node: Apply, *arguments: Value) -> list[Value]:
    return tape.trace(op.inner_outputs, dict(zip(op.inner_inputs, arguments, strict=True)))


def _at(arrays: Sequence[Any], i: int) -> list[Any]:
    return [a[..., min(i, a.shape[-1] - 1)] if isinstance(a, np.ndarray) else a for a in arrays]


def _regular(value: Value) -> Any:
    """An example with no singular matrix or zero in it, for finding the shape of a result."""
    if value.fixed or not value.is_real:
        return value.example
    diagonal = np.eye(value.shape[-2], value.shape[-1])[..., None] if len(value.shape) > 1 else 0
    return np.full(value.example.shape, 0.5) + diagonal


def _attempt(node: Apply, inputs: list[Any]) -> list[Any] | None:
    """None where the op is undefined. Some then raise, and some give NaN of the wrong shape."""
    try:
        results = _perform(node, inputs)
    except ValueError as error:
        is_finite = all(np.isfinite(a).all() for a in inputs if isinstance(a, np.ndarray))
        if is_finite and not isinstance(error, np.linalg.LinAlgError):
            raise
        return None
    return None if all(r.size and np.isnan(r).all() for r in results) else results


def _perform(node: Apply, inputs: list[Any]) -> list[Any]:
    inputs = [
        np.array(data, dtype=variable.dtype) if isinstance(data, np.ndarray) else data
        for data, variable in zip(inputs, node.inputs, strict=True)
    ]
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, inputs, storage)
    return [cell[0] for cell in storage]
