"""A ``scan`` as one call of a compiled kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....arrays import FloatArray, IntArray
from .tape import Value, VaryingShapeError, batch_size
from .unrolling import Code, NotUnrolledError, Unrolled

type Groups = Sequence[Sequence[Any]]
type Taps = Sequence[Sequence[int]]


@dataclass(frozen=True, eq=False)
class CompiledLoop:
    """Every array has its rows in one memory, after the registers.

    ``given`` has the number and the first row of each argument that is copied in, and ``results``
    the first row and an example of each output.
    """

    program: IntArray
    constants: tuple[IntArray, FloatArray]
    given: list[tuple[int, int]]
    results: list[tuple[int, np.ndarray]]
    rows: int
    steps: int

    @classmethod
    def of(
        cls, op: Any, steps: int, groups: Groups, reads: Taps, writes: Taps, traces: list[Value]
    ) -> "CompiledLoop | None":
        """None if the body has no scalar form. ``traces`` are like one step's other outputs."""
        sequences, buffers, carried, lengths, constants = groups
        arguments, body = [value for group in groups for value in group], Unrolled()
        if not all(isinstance(value.example, np.ndarray) for value in arguments):
            return None
        places: dict[int, tuple[int, int]] = {}  # each input register's first row and stride
        inputs, given, rows = [], [], 0

        def read(shape: tuple[int, ...], row: int, stride: int) -> None:
            inputs.append(body.variable(shape))
            places.update((r, (row + i, stride)) for i, r in enumerate(inputs[-1].example.flat))

        taps: list[Sequence[int] | None] = [*[[0]] * len(sequences), *reads]
        taps += [None] * (len(arguments) - len(taps))
        starts, results = [], []
        for number, (value, own) in enumerate(zip(arguments, taps, strict=True)):
            is_state = 0 <= number - len(sequences) < len(buffers) + len(carried)
            if number >= len(arguments) - len(constants) - len(lengths) and value.fixed:
                inputs += [value] * (number >= len(arguments) - len(constants))
                continue
            shape = value.shape if own is None else value.shape[1:]
            stride = 0 if own is None else int(np.prod(shape))
            for tap in own or [0]:
                read(shape, rows + tap * stride, stride)
            given.append((number, rows))
            starts += [(rows, stride)] * is_state
            results += [(rows, value.example)] * is_state
            rows += int(np.prod(value.shape))
        targets = [
            (row + tap * stride, stride)
            for (row, stride), own in zip(starts, writes, strict=False)
            for tap in own
        ]
        for i, trace in enumerate(traces):
            targets.append((rows, size := int(np.prod(trace.shape))))
            like = np.broadcast_to(trace.example, (steps, *trace.example.shape))
            results.insert(len(buffers) + i, (rows, like))
            rows += steps * size
        targets += starts[len(buffers) :]
        try:
            outputs = body.trace(op.inner_outputs, dict(zip(op.inner_inputs, inputs, strict=True)))
            stored = {
                (row + i, stride): register
                for (row, stride), output in zip(targets, outputs, strict=True)
                for i, register in enumerate(body.registers(output).ravel().tolist())
            }
        except (NotUnrolledError, VaryingShapeError):
            return None
        fixed = rows + np.array(list(body.constants.values()), dtype=int)
        program, count = _linked(body, places, stored, rows)
        return cls(program, (fixed, np.array([*body.constants])), given, results, count, steps)

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        from .machine import run

        memory = np.empty((self.rows, size := batch_size(*arrays)))
        memory[self.constants[0]] = self.constants[1][:, None]
        for number, row in self.given:
            _rows(memory, row, arrays[number])[...] = arrays[number]
        run(self.program, memory.ravel(), size, self.steps)
        return [_rows(memory, row, x).astype(x.dtype, copy=False) for row, x in self.results]


def _linked(
    body: Unrolled,
    places: dict[int, tuple[int, int]],
    stored: dict[tuple[int, int], int],
    first: int,
) -> tuple[IntArray, int]:
    """The program for a step that ends by storing registers, and the rows that it takes in all.

    An input that is stored is first set aside, since another store may overwrite it.
    """
    passed = sorted(places.keys() & set(stored.values()))
    aside = {register: body.count + i for i, register in enumerate(passed)}
    program = []
    for code, *registers in [
        *body.instructions(list(stored.values())),
        *((Code.COPY, copy, register) for register, copy in aside.items()),
    ]:
        operands = [x for r in registers for x in places.get(r, (first + r, 0))]
        program.append([code, *operands, *[0] * (8 - len(operands))])
    for place, register in stored.items():
        program.append([Code.COPY, *place, first + aside.get(register, register), *[0] * 5])
    return np.array(program, dtype=np.int64).reshape(-1, 9), first + body.count + len(aside)


def _rows(memory: FloatArray, first: int, like: np.ndarray) -> FloatArray:
    shape = (*like.shape[:-1], memory.shape[1])
    return memory[first : first + like.size // max(like.shape[-1], 1)].reshape(shape)
