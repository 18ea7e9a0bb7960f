"""Write the body of a loop as scalar instructions, for a compiled kernel to run.

NumPy spends a microsecond on each call, which is nearly all the time of a long loop over small
arrays. Here an array that varies holds the numbers of its elements' registers.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import partial, reduce
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import DeepCopyOp, ViewOp
from pytensor.graph.basic import Apply
from pytensor.tensor import basic
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import (
    AdvancedIncSubtensor,
    AdvancedSubtensor,
    IncSubtensor,
    Subtensor,
)

from ....arrays import IntArray
from .tape import Tape, Value

_LARGEST = 256  # elements of an array, beyond which NumPy's own loop is as quick
_CALL_WORK = 15  # of a function from the C library, in passes of plain arithmetic


class Code(IntEnum):
    COPY, ADD, SUB, MUL, DIV, SQRT, MAX, LESS, EQUAL, WHERE = range(10)
    EXP, LOG, POW, LOG1P, EXPM1, TANH, SIN, COS, ERF, ERFC = range(10, 20)


class NotUnrolledError(Exception):
    """The body has an op with no scalar form, or an array that is too large."""


_CODES = {
    ps.Add: Code.ADD,
    ps.Sub: Code.SUB,
    ps.Mul: Code.MUL,
    ps.TrueDiv: Code.DIV,
    ps.Sqrt: Code.SQRT,
    ps.Maximum: Code.MAX,
    ps.LT: Code.LESS,
    ps.EQ: Code.EQUAL,
    ps.Switch: Code.WHERE,
    ps.Exp: Code.EXP,
    ps.Log: Code.LOG,
    ps.Log1p: Code.LOG1P,
    ps.Expm1: Code.EXPM1,
    ps.Tanh: Code.TANH,
    ps.Sin: Code.SIN,
    ps.Cos: Code.COS,
    ps.Erf: Code.ERF,
    ps.Erfc: Code.ERFC,
}
_OF_BOOLEANS = {ps.AND: Code.MUL, ps.OR: Code.MAX, ps.Add: Code.MAX}
# Each moves or adds up the elements of its first inputs, this many of them or else all.
_LINEAR: dict[type, int | None] = {
    **dict.fromkeys([DimShuffle, Reshape, SpecifyShape, ViewOp, DeepCopyOp, basic.Alloc], 1),
    **dict.fromkeys([basic.ScalarFromTensor, basic.TensorFromScalar, basic.ExtractDiag], 1),
    **dict.fromkeys([Subtensor, AdvancedSubtensor, basic.Split], 1),
    **dict.fromkeys([IncSubtensor, AdvancedIncSubtensor], 2),
    **dict.fromkeys([basic.MakeVector, basic.Join]),
}


class Unrolled(Tape):
    """A tape whose values hold registers. ``constants`` has the register of each fixed number."""

    def __init__(self) -> None:
        super().__init__()
        self.count = 0
        self.constants: dict[float, int] = {}
        self._results: dict[tuple[int, ...], int] = {}

    def variable(self, shape: tuple[int, ...]) -> Value:
        """An input, in new registers."""
        start, self.count = self.count, self.count + int(np.prod(shape))
        return _held(np.arange(start, self.count).reshape(shape))

    def registers(self, value: Value) -> IntArray:
        if not isinstance(value.example, np.ndarray) or not 0 < value.example.size <= _LARGEST:
            raise NotUnrolledError
        return _each(self._number, value.data) if value.fixed else value.example[..., 0]

    def instructions(self, needed: Sequence[int]) -> list[tuple[int, ...]]:
        """The code, result and operands of each instruction that these registers need."""
        wanted, kept = set(needed), []
        for (code, *operands), result in reversed(self._results.items()):
            if result in wanted:
                wanted.update(operands)
                kept.append((code, result, *operands))
        return kept[::-1]

    def apply(self, node: Apply, arguments: Sequence[Value]) -> list[Value]:
        op = node.op.scalar_op if isinstance(node.op, Elemwise) else node.op
        if isinstance(op, OpFromGraph | Shape | Shape_i) or all(a.fixed for a in arguments):
            return super().apply(node, arguments)
        if type(op) in _LINEAR:
            return [_held(each) for each in self._linear(node, arguments)]
        given, dtype = [self.registers(a) for a in arguments], node.outputs[0].dtype
        if isinstance(op, CheckParameterValue) and op.can_be_replaced_by_ninf:
            valid = _each(self._scalar(ps.and_, "bool"), self._number(1), *given[1:])
            return [_held(_each(self._scalar(ps.switch), valid, given[0], self._number(-np.inf)))]
        if isinstance(op, CAReduce) and given[0].size:
            return [_held(_reduced(self._scalar(op.scalar_op, dtype), given[0], op.axis))]
        if isinstance(op.core_op if isinstance(op, Blockwise) else op, Dot):
            products = _each(self._scalar(ps.mul), given[0][..., None], given[1][..., None, :, :])
            return [_held(_reduced(self._scalar(ps.add), products, (-2,)))]
        return [_held(_each(self._scalar(op, dtype), *given))]

    def _linear(self, node: Apply, arguments: Sequence[Value]) -> list[IntArray]:
        """The op's own rule, given a batch of unit vectors, says which elements add up where."""
        count = _LINEAR[type(node.op)] or len(arguments)
        if keys := [i for i in range(count, len(arguments)) if not arguments[i].fixed]:
            return self._by_cases(node, arguments, keys[0])
        given = [self.registers(a) for a in arguments[:count]]
        flat = np.concatenate([each.ravel() for each in given])
        units = np.split(np.eye(len(flat)), np.cumsum([each.size for each in given[:-1]]))
        batch = [
            Value(u.reshape(*each.shape, len(flat)), fixed=False)
            for u, each in zip(units, given, strict=True)
        ]
        add, found = partial(self._scalar(ps.add), self._number(0)), []
        for result in Tape().apply(node, [*batch, *arguments[count:]]):
            if np.prod(result.shape) > _LARGEST or result.example.size > Tape.LARGEST_EXAMPLE:
                raise NotUnrolledError
            rows = result.example.reshape(-1, len(flat)).astype(int)
            sums = [add(*flat.repeat(row).tolist()) for row in rows]
            found.append(np.array(sums, dtype=int).reshape(result.shape))
        return found

    def _by_cases(self, node: Apply, arguments: Sequence[Value], key: int) -> list[IntArray]:
        """An index that varies chooses among the results for each value that it could have."""
        places, place = getattr(node.op, "idx_list", ()), key - (_LINEAR[type(node.op)] or 0)
        if arguments[key].shape or place not in places or node.inputs[key].dtype == "bool":
            raise NotUnrolledError
        length, index = arguments[0].shape[places.index(place)], int(arguments[key].example.item())
        is_negative = self._emit(Code.LESS, index, self._number(0))
        index = self._emit(Code.ADD, index, self._emit(Code.MUL, is_negative, self._number(length)))
        found = None
        for k in range(length):
            (case,) = self._linear(
                node, [*arguments[:key], self.constant(k), *arguments[key + 1 :]]
            )
            is_it = self._emit(Code.EQUAL, index, self._number(k))
            found = case if found is None else _each(self._scalar(ps.switch), is_it, case, found)
        assert found is not None
        return [found]

    def _scalar(self, op: Any, dtype: str = "float64") -> Callable[..., int]:
        """``op`` as a function of registers, for a result of this type."""
        emit, zero, one = self._emit, self._number(0), self._number(1)
        code = (_OF_BOOLEANS.get(type(op)) if dtype == "bool" else None) or _CODES.get(type(op))
        if code in (Code.ADD, Code.MUL, Code.MAX):
            return lambda *operands: reduce(partial(emit, code), operands)
        if code:
            return partial(emit, code)
        minus, is_zero = partial(emit, Code.SUB, zero), partial(emit, Code.EQUAL, zero)
        most, less = partial(emit, Code.MAX), partial(emit, Code.LESS)
        composed: dict[type, Callable[..., int]] = {
            ps.Identity: lambda x: x,
            ps.Second: lambda _, x: x,
            ps.Neg: minus,
            ps.Sqr: lambda x: emit(Code.MUL, x, x),
            ps.Reciprocal: partial(emit, Code.DIV, one),
            ps.Abs: lambda x: most(x, minus(x)),
            ps.Sign: lambda x: emit(Code.SUB, less(zero, x), less(x, zero)),
            ps.Minimum: lambda *xs: minus(reduce(most, map(minus, xs))),
            ps.Clip: lambda x, low, high: minus(most(minus(most(x, low)), minus(high))),
            ps.GT: lambda x, y: less(y, x),
            ps.LE: lambda x, y: most(less(x, y), emit(Code.EQUAL, x, y)),
            ps.GE: lambda x, y: most(less(y, x), emit(Code.EQUAL, x, y)),
            ps.NEQ: lambda x, y: is_zero(emit(Code.EQUAL, x, y)),
            ps.IsNan: lambda x: is_zero(emit(Code.EQUAL, x, x)),
            ps.IsInf: lambda x: emit(Code.EQUAL, most(x, minus(x)), self._number(np.inf)),
            ps.Pow: self._power,
            ps.Sigmoid: lambda x: emit(
                Code.DIV, one, emit(Code.ADD, one, emit(Code.EXP, minus(x)))
            ),
            ps.Softplus: lambda x: emit(
                Code.ADD, most(x, zero), emit(Code.LOG1P, emit(Code.EXP, minus(most(x, minus(x)))))
            ),
        }
        composed |= {ps.Invert: is_zero} if dtype == "bool" else {}
        composed |= {ps.Cast: lambda x: x} if dtype.startswith("float") else {}
        if type(op) not in composed:
            raise NotUnrolledError
        return composed[type(op)]

    def _power(self, x: int, exponent: int) -> int:
        for whole in range(1, 5):
            if self.constants.get(whole) == exponent:
                return reduce(partial(self._emit, Code.MUL), [x] * whole)
        is_root = self.constants.get(0.5) == exponent
        return self._emit(Code.SQRT, x) if is_root else self._emit(Code.POW, x, exponent)

    def _number(self, value: float) -> int:
        if value not in self.constants:
            self.constants[value], self.count = self.count, self.count + 1
        return self.constants[value]

    def _emit(self, code: Code, *operands: int) -> int:
        neutral = self.constants.get({Code.ADD: 0, Code.MUL: 1}.get(code, np.nan))
        if neutral in operands:
            return operands[operands[0] == neutral]
        if (code, *operands) not in self._results:
            self._results[code, *operands], self.count = self.count, self.count + 1
        return self._results[code, *operands]


def work_of(program: IntArray) -> int:
    """Of one step, in array elements."""
    return len(program) + _CALL_WORK * int((program[:, 0] >= Code.EXP).sum())


def _held(registers: IntArray) -> Value:
    return Value(registers[..., None], fixed=False)


def _each(function: Callable[..., int], *arrays: Any) -> IntArray:
    arrays = np.broadcast_arrays(*arrays)
    if arrays[0].size > _LARGEST:
        raise NotUnrolledError
    results = list(map(function, *(array.ravel().tolist() for array in arrays)))
    return np.array(results, dtype=int).reshape(arrays[0].shape)


def _reduced(function: Callable[..., int], x: IntArray, axes: Sequence[int] | None) -> IntArray:
    axes = tuple(range(x.ndim) if axes is None else axes)
    x = np.moveaxis(x, axes, range(len(axes)))
    return _each(function, *x.reshape(-1, *x.shape[len(axes) :]))
